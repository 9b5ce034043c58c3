//! How far each node and each relationship has come in its lifecycle.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::decide::Core;
use crate::format::{DeployedVersions, Lifecycle, LifecycleState, NodeRecord};
use crate::graph::{Act, EntityMap, Link, LinkOperation};
use crate::tosca::template::{EntityId, NodeId, Phase};
use crate::value::Text;

#[derive(Clone, Copy, Default)]
struct NodeState {
    state: LifecycleState,
    has_failed: bool,
    versions: Option<DeployedVersions>,
}

#[derive(Default)]
pub struct LifecycleStates {
    nodes: EntityMap<NodeState>,
    /// The operations of each relationship that have succeeded.
    done: HashMap<EntityId, Vec<Text>>,
    /// Nodes and relationships whose record must be stored again.
    pub changed: BTreeSet<EntityId>,
}

impl LifecycleStates {
    pub fn state(&self, node: NodeId) -> LifecycleState {
        self.nodes[node].state
    }

    pub fn has_failed(&self, node: NodeId) -> bool {
        self.nodes[node].has_failed
    }

    /// Format 1 does not say what a node was deployed from, so that is taken to be `template`.
    pub fn restore_node(&mut self, node: NodeId, record: &NodeRecord, template: u64) {
        let is_created = !matches!(record.lifecycle_state, LifecycleState::Absent | LifecycleState::Adopted);
        let versions = record.deployed.or(is_created.then_some(DeployedVersions::both(template)));
        self.nodes[node] =
            NodeState { state: record.lifecycle_state, has_failed: record.has_failed, versions };
        if (is_created && record.deployed.is_none()) || record.added.is_some() != node.is_added() {
            self.changed.insert(node);
        }
    }

    pub fn restore_relationship(&mut self, relationship: EntityId, done: Vec<Text>) {
        self.done.insert(relationship, done);
    }

    /// For what is gone from the graph.
    pub fn remove(&mut self, entity: EntityId) {
        self.nodes.take(entity);
        self.done.remove(&entity);
        self.changed.remove(&entity);
    }

    /// What is left to do. A second attempt so skips what the first one finished.
    pub fn phases(&self, node: NodeId, lifecycle: Lifecycle) -> &'static [Phase] {
        use LifecycleState::*;
        match (lifecycle, self.state(node)) {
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

    pub fn are_both(&self, link: &Link, test: impl Fn(LifecycleState) -> bool) -> bool {
        test(self.state(link.source)) && test(self.state(link.target))
    }
}

impl Core {
    /// Takes every node that is not running yet as started, and runs nothing.
    pub fn adopt_all(&mut self) {
        self.store_deployment();
        self.header.is_active = true;
        self.populate(true);
        for node in self.program.clone().graph.nodes() {
            self.clear_failure(node);
            if !self.lifecycle_states.state(node).is_up() {
                self.set_lifecycle_state(node, LifecycleState::Adopted, "started");
            }
        }
        for follows in [false, true] {
            self.review_links(follows);
        }
        self.update_links(crate::decide::fleets::Wiring::Assume);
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
        let lifecycle_state =
            if phase == Phase::Create { LifecycleState::Creating } else { self.lifecycle_states.state(node) };
        self.lifecycle_states.nodes[node].has_failed = false;
        self.set_lifecycle_state(node, lifecycle_state, state);
    }

    pub(in crate::decide) fn leave_act(&mut self, node: NodeId, act: Act) {
        match act {
            Act::Phase(Phase::Create) => {
                self.forget_failed_runs(node);
                self.set_lifecycle_state(node, LifecycleState::Created, "created")
            }
            Act::Phase(Phase::Configure) => {
                self.set_lifecycle_state(node, LifecycleState::Configured, "configured")
            }
            Act::Phase(Phase::Start) => self.set_lifecycle_state(node, LifecycleState::Started, "started"),
            Act::Phase(Phase::Stop) => self.set_lifecycle_state(node, LifecycleState::Stopped, "configured"),
            Act::Phase(Phase::Delete) => {
                self.set_lifecycle_state(node, LifecycleState::Absent, "initial");
                for relationship in self.program.graph.relationships_of(node) {
                    let LifecycleStates { done, changed, .. } = &mut self.lifecycle_states;
                    changed.extend(done.remove(&relationship).map(|_| relationship));
                }
            }
            Act::Link(_, LinkOperation::TargetChanged) => {}
            Act::Link(relationship, operation) => {
                let done = self.lifecycle_states.done.entry(relationship).or_default();
                done.retain(|it| Some(&**it) != operation.undoes().map(LinkOperation::name));
                done.push(operation.name().into());
                self.lifecycle_states.changed.insert(relationship);
            }
        }
    }

    pub(in crate::decide) fn mark_failed(&mut self, node: NodeId) {
        self.lifecycle_states.nodes[node].has_failed = true;
        self.set_lifecycle_state(node, self.lifecycle_states.state(node), "error");
    }

    pub(in crate::decide) fn clear_failure(&mut self, node: NodeId) {
        if std::mem::take(&mut self.lifecycle_states.nodes[node].has_failed) {
            let lifecycle_state = self.lifecycle_states.state(node);
            let state = match lifecycle_state {
                LifecycleState::Absent | LifecycleState::Creating => "initial",
                LifecycleState::Created => "created",
                LifecycleState::Configured | LifecycleState::Stopped => "configured",
                LifecycleState::Started | LifecycleState::Adopted => "started",
            };
            self.set_lifecycle_state(node, lifecycle_state, state);
        }
    }

    pub(in crate::decide) fn set_lifecycle_state(
        &mut self,
        node: NodeId,
        lifecycle_state: LifecycleState,
        state: &str,
    ) {
        let NodeState { state: own, versions: version, .. } = &mut self.lifecycle_states.nodes[node];
        let has_turned = std::mem::replace(own, lifecycle_state).is_up() != lifecycle_state.is_up();
        let is_created = !matches!(lifecycle_state, LifecycleState::Absent | LifecycleState::Adopted);
        *version = is_created.then(|| version.unwrap_or(DeployedVersions::both(self.header.template)));
        self.lifecycle_states.changed.insert(node);
        if has_turned {
            self.note_lifecycle_for_links(node);
        }
        // A type that constrains `state` to words of its own keeps the one that it has.
        let _ = self.set_state(node, state, None);
    }

    /// The versions of the template whose scripts made a node that is still there.
    pub fn creating_versions(&self) -> BTreeSet<u64> {
        self.lifecycle_states.nodes.values().filter_map(|it| it.versions).map(|it| it.created).collect()
    }

    pub(super) fn note_deployed_version(&mut self, node: NodeId) {
        if let Some(version) = self.lifecycle_states.nodes[node]
            .versions
            .as_mut()
            .filter(|it| it.current != self.header.template)
        {
            version.current = self.header.template;
            self.lifecycle_states.changed.insert(node);
        }
    }

    /// Drops all that is known of the node and its relationships.
    pub(in crate::decide) fn forget(&mut self, node: NodeId) {
        self.lifecycle_states.nodes.take(node);
        // A leaving node has been taken out of the index.
        self.addresses.take_if(|_| !self.program.graph.is_removed(node));
        self.lifecycle_states.changed.insert(node);
        for entity in self.program.graph.relationships_of(node).into_iter().chain([node]) {
            // Its record goes with the rest, and is stored again unless its node is gone.
            let is_chosen = self.program.graph.link_of(entity).is_some_and(Link::is_chosen);
            self.lifecycle_states.changed.extend(is_chosen.then_some(entity));
            if self.attribute_store.forget(entity) | self.lifecycle_states.done.remove(&entity).is_some()
                || entity == node
                || is_chosen
            {
                self.out.commit.changes.forgotten.push(self.program.graph.key_of(entity));
            }
        }
    }

    pub(in crate::decide) fn flush_lifecycle_states(&mut self) {
        self.lifecycle_states.changed.extend(self.scheduler.take_changed_lanes());
        // A step with no target borrows the first node's queue, and that may be a prototype's.
        for entity in std::mem::take(&mut self.lifecycle_states.changed)
            .into_iter()
            .filter(|it| !self.program.graph.service.is_prototype(*it))
        {
            let record = self.node_record(entity);
            self.out.commit.changes.nodes.push(record);
        }
    }

    pub(super) fn node_record(&self, entity: EntityId) -> NodeRecord {
        let NodeState { state, has_failed, versions } = self.lifecycle_states.nodes[entity];
        NodeRecord {
            node: self.program.graph.key_of(entity),
            lifecycle_state: state,
            held_until: self.scheduler.held_until(entity),
            process: self.scheduler.process(entity),
            has_failed,
            deployed: versions,
            done: self.lifecycle_states.done.get(&entity).cloned().unwrap_or_default(),
            added: self.program.graph.addition_of(entity).cloned(),
            chosen: self.program.graph.chosen_record(entity),
        }
    }
}
