//! How far each node and each relationship has come in its lifecycle.

use foldhash::HashMap;

use crate::decide::Core;
use crate::format::{Lifecycle, NodeRecord, Standing};
use crate::graph::{Act, Link, LinkOperation};
use crate::tosca::template::{EntityId, NodeId, Phase};
use crate::value::Text;

pub struct Standings {
    pub nodes: Vec<Standing>,
    pub has_failed: Vec<bool>,
    /// The operations of each relationship that have succeeded.
    pub done: HashMap<EntityId, Vec<Text>>,
}

impl Standings {
    pub fn new(nodes: usize) -> Self {
        Self {
            nodes: vec![Standing::Absent; nodes],
            has_failed: vec![false; nodes],
            done: HashMap::default(),
        }
    }

    /// What is left to do. A second attempt so skips what the first one finished.
    pub fn phases(&self, node: NodeId, lifecycle: Lifecycle) -> &'static [Phase] {
        use Standing::*;
        match (lifecycle, self.nodes[node]) {
            (Lifecycle::Deploy, Absent | Creating) => Phase::DEPLOYING,
            (Lifecycle::Deploy, Created) => &[Phase::Configure, Phase::Start],
            (Lifecycle::Deploy, Configured | Stopped) => &[Phase::Start],
            (Lifecycle::Undeploy, Started | Adopted) => Phase::UNDEPLOYING,
            (Lifecycle::Undeploy, Creating | Created | Configured | Stopped) => &[Phase::Delete],
            (Lifecycle::Deploy, Started | Adopted) | (Lifecycle::Undeploy, Absent) => &[],
        }
    }

    pub fn has_done(&self, link: &Link, operation: LinkOperation) -> bool {
        self.done.get(&link.relationship).is_some_and(|done| done.iter().any(|it| &**it == operation.name()))
    }

    pub fn are_both(&self, link: &Link, test: impl Fn(Standing) -> bool) -> bool {
        test(self.nodes[link.source]) && test(self.nodes[link.target])
    }
}

impl Core {
    /// Takes every node that is not running yet as started, and runs nothing.
    pub fn adopt_all(&mut self) {
        self.header.is_active = true;
        for node in self.program.graph.nodes() {
            self.clear_failure(node);
            if !self.standings.nodes[node].is_up() {
                self.stand(node, Standing::Adopted, "started");
            }
        }
    }

    pub(in crate::decide) fn enter_act(&mut self, node: NodeId, act: Act) {
        let Act::Phase(phase) = act else { return };
        let state = match phase {
            Phase::Create => "creating",
            Phase::Configure => "configuring",
            Phase::Start => "starting",
            Phase::Stop => "stopping",
            Phase::Delete => "deleting",
        };
        // A create that fails halfway may leave something for delete to remove.
        let standing = if phase == Phase::Create { Standing::Creating } else { self.standings.nodes[node] };
        self.standings.has_failed[node] = false;
        self.stand(node, standing, state);
    }

    pub(in crate::decide) fn leave_act(&mut self, node: NodeId, act: Act) {
        match act {
            Act::Phase(Phase::Create) => self.stand(node, Standing::Created, "created"),
            Act::Phase(Phase::Configure) => self.stand(node, Standing::Configured, "configured"),
            Act::Phase(Phase::Start) => self.stand(node, Standing::Started, "started"),
            Act::Phase(Phase::Stop) => self.stand(node, Standing::Stopped, "configured"),
            Act::Phase(Phase::Delete) => {
                self.stand(node, Standing::Absent, "initial");
                for relationship in self.relationships_of(node) {
                    self.scheduler
                        .changed_records
                        .extend(self.standings.done.remove(&relationship).map(|_| relationship));
                }
            }
            Act::Link(_, LinkOperation::TargetChanged) => {}
            Act::Link(relationship, operation) => {
                let done = self.standings.done.entry(relationship).or_default();
                done.retain(|it| Some(&**it) != operation.undoes().map(LinkOperation::name));
                done.push(operation.name().into());
                self.scheduler.changed_records.insert(relationship);
            }
        }
    }

    pub(in crate::decide) fn mark_failed(&mut self, node: NodeId) {
        self.standings.has_failed[node] = true;
        self.stand(node, self.standings.nodes[node], "error");
    }

    pub(in crate::decide) fn clear_failure(&mut self, node: NodeId) {
        if std::mem::take(&mut self.standings.has_failed[node]) {
            let standing = self.standings.nodes[node];
            let state = match standing {
                Standing::Absent | Standing::Creating => "initial",
                Standing::Created => "created",
                Standing::Configured | Standing::Stopped => "configured",
                Standing::Started | Standing::Adopted => "started",
            };
            self.stand(node, standing, state);
        }
    }

    pub(in crate::decide) fn stand(&mut self, node: NodeId, standing: Standing, state: &str) {
        self.standings.nodes[node] = standing;
        self.scheduler.changed_records.insert(node);
        // A type that constrains `state` to words of its own keeps the one that it has.
        let _ = self.set_state(node, state, None);
    }

    /// Drops all that is known of the node and its relationships.
    pub(in crate::decide) fn forget(&mut self, node: NodeId) {
        (self.standings.nodes[node], self.standings.has_failed[node]) = (Standing::Absent, false);
        self.addresses = None;
        self.scheduler.changed_records.insert(node);
        for entity in self.relationships_of(node).into_iter().chain([node]) {
            if self.live.forget(entity) | self.standings.done.remove(&entity).is_some() || entity == node {
                self.out.commit.changes.forgotten.push(self.program.graph.key_of(entity));
            }
        }
    }

    fn relationships_of(&self, node: NodeId) -> Vec<EntityId> {
        let graph = &self.program.graph;
        graph.links(node).iter().chain(graph.incoming(node)).map(|link| link.relationship).collect()
    }

    pub(in crate::decide) fn flush_standings(&mut self) {
        for entity in std::mem::take(&mut self.scheduler.changed_records) {
            let mut record = NodeRecord { node: self.program.graph.key_of(entity), ..NodeRecord::default() };
            if let Some(standing) = self.standings.nodes.get(entity) {
                (record.standing, record.has_failed) = (*standing, self.standings.has_failed[entity]);
                record.held_until = self.scheduler.held_until(entity);
                record.process = self.scheduler.process(entity);
            }
            record.done = self.standings.done.get(&entity).cloned().unwrap_or_default();
            self.out.commit.changes.nodes.push(record);
        }
    }
}
