//! Nodes come and go. One that is removed leaves every set at once, and its state goes with its last run.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Arrival, CommandError, Core, RequestId};
use crate::format::{Actor, Addition, Cause, LifecycleState, NewNode, Source, Status};
use crate::graph::{Given, Graph, View, Write};
use crate::tosca::template::NodeId;
use crate::value::{Text, brief};

const MAX_NAME_LENGTH: usize = 320;
const MOST_NAMED: usize = 5;

impl Core {
    pub(super) fn add_nodes(
        &mut self,
        nodes: &[NewNode],
        actor: &Actor,
        request_id: RequestId,
    ) -> Result<(), CommandError> {
        self.check_fleet_may_change()?;
        let checked = nodes.iter().map(|it| self.check_new_node(it)).collect::<Result<Vec<_>, _>>()?;
        self.check_room(nodes, &checked)?;
        let mut added = Vec::new();
        for (new, (prototype, writes)) in nodes.iter().zip(checked) {
            let with_node = |node| writes.into_iter().map(|it| Write { node, ..it }).collect::<Vec<_>>();
            if let Some(node) = self.program.graph.node_named(&new.name) {
                let chain = self.causation_depths.chain_after(None, None);
                self.write_now(&with_node(node), Source::Operator, Some(chain));
                continue;
            }
            let addition =
                Addition { template: new.template.clone(), number: self.next_seq(), is_leaving: false };
            let node = self.graph_mut().add_node(prototype, new.name.clone(), addition);
            self.change_addresses_of(node, |core| {
                core.attribute_store.note_fleet_change(node);
                core.write_now(&with_node(node), Source::Operator, None);
                core.begin_node(node, true);
            });
            self.guards.add_node(node, &new.name);
            self.silences.watch(&self.program, node);
            self.wire(node, request_id);
            added.push(node);
        }
        self.announce_nodes("added", &added, actor, request_id);
        Ok(())
    }

    pub(super) fn remove_nodes(
        &mut self,
        names: &[Text],
        actor: &Actor,
        request_id: RequestId,
    ) -> Result<(), CommandError> {
        self.check_fleet_may_change()?;
        let find = |name: &Text| match self.program.graph.node_named(name) {
            Some(node) if node.is_added() => Ok(node),
            Some(_) => Err(CommandError::NotAdded(name.clone())),
            None => Err(self.unknown_node(name, true)),
        };
        let mut nodes = names.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        nodes.sort_unstable();
        nodes.dedup();
        self.announce_nodes("removed", &nodes, actor, request_id);
        // None of them is told that another one goes.
        nodes.iter().for_each(|node| self.begin_leaving(*node));
        for node in nodes {
            let runs = self.added_node_runs.runs_of(node);
            let is_queued = |seq: &u64| self.run_numbered(*seq).is_some_and(|it| it.status == Status::Queued);
            let queued: Vec<u64> = runs.into_iter().filter(is_queued).collect();
            self.unwire(node, &queued, request_id);
            self.end_waits_on(node);
        }
        Ok(())
    }

    /// What every node gets when it is first known, whether from a template or from a command.
    pub(super) fn begin_node(&mut self, node: NodeId, is_adopted: bool) {
        self.lifecycle_states.changed.insert(node);
        self.attribute_store.temporal.last_seen.begin_node(node, self.header.now.engine);
        if is_adopted {
            self.set_lifecycle_state(node, LifecycleState::Adopted, "started");
        }
    }

    pub(super) fn begin_leaving(&mut self, node: NodeId) {
        self.change_addresses_of(node, |core| core.graph_mut().mark_leaving(node));
        self.attribute_store.note_fleet_change(node);
        self.test_holds(self.header.now.wall);
        self.lifecycle_states.changed.insert(node);
        for trigger in self.program.matcher.triggers.indices() {
            self.end_repeated_decision((trigger, node));
        }
        self.forget_silences_of(node);
        self.forget_spans_of(node);
        self.alerts.forget_node(node);
        self.added_node_runs.note_due(node);
    }

    /// Drops a leaving node that no run needs any more. False when there was nothing to do.
    pub(super) fn advance_departures(&mut self) -> bool {
        let Some(node) = self.added_node_runs.next_due() else { return false };
        let graph = &self.program.graph;
        if graph.addition_of(node).is_some_and(|it| it.is_leaving)
            && self.added_node_runs.runs_of(node).is_empty()
        {
            let (name, relationships) = (graph.name_of(node).clone(), graph.relationships_of(node));
            self.forget(node);
            for entity in relationships.into_iter().chain([node]) {
                self.lifecycle_states.remove(entity);
            }
            self.scheduler.remove_lane(node);
            self.waiting_runs.note_freed(self.guards.remove_node(node, &name));
            // These are stored under its name, which the graph is about to forget.
            let temporal = &mut self.attribute_store.temporal;
            temporal.last_seen.forget_node(node);
            temporal.take_changes(&self.program.graph, &mut self.out.commit.changes.state_entries);
            self.graph_mut().remove_node(node);
            self.attribute_store.note_fleet_change(node);
            self.test_holds(self.header.now.wall);
        }
        true
    }

    /// Only the first change copies the template's graph. No other hold on the copy outlasts an input.
    fn graph_mut(&mut self) -> &mut Graph {
        &mut Arc::make_mut(&mut self.program).graph
    }

    /// Keeps the index of addresses through the coming or the going of a node.
    fn change_addresses_of(&mut self, node: NodeId, change: impl FnOnce(&mut Self)) {
        let kept = self.addresses.take().filter(|(_, reads)| !reads.has_fleet);
        change(self);
        let Some((mut addresses, reads)) = kept else { return };
        let ((), more) = self.view().tracking_reads(|view: &View<'_>| match view.graph.is_removed(node) {
            true => addresses.remove(view, node),
            false => addresses.insert(view, node),
        });
        self.addresses = Some((addresses, reads.with(more)));
    }

    fn check_fleet_may_change(&self) -> Result<(), CommandError> {
        self.check_no_lifecycle()?;
        match self.scheduler.overload() {
            _ if !self.header.is_active => Err(CommandError::NotDeployed),
            Some(limit) => Err(CommandError::OverLimit(format!("{limit} waiting runs"))),
            None => Ok(()),
        }
    }

    /// Its prototype, and its attributes as writes.
    fn check_new_node(
        &self,
        NewNode { name, template, attributes }: &NewNode,
    ) -> Result<(NodeId, Vec<Write>), CommandError> {
        let graph = &self.program.graph;
        let prototype =
            graph.prototype_named(template).ok_or_else(|| match graph.service.nodes_named(template) {
                Some(_) => CommandError::Invalid(format!(
                    "no discovery policy targets `{template}`, so it takes no nodes"
                )),
                None => {
                    let known = graph.service.prototypes.iter().map(|it| graph.name_of(*it));
                    CommandError::Invalid(CommandError::unknown("node template", template, known).to_string())
                }
            })?;
        check_name(name)?;
        let known = graph.keyed(name);
        match known.and_then(|it| graph.addition_of(it)) {
            Some(addition) if addition.is_leaving => return Err(CommandError::Leaving(name.clone())),
            Some(Addition { template: other, .. }) if other != template => {
                return Err(CommandError::OtherTemplate { name: name.clone(), template: other.clone() });
            }
            None if graph.is_name_taken(name) => return Err(CommandError::NameTaken(name.clone())),
            _ => {}
        }
        let (holder, mut writes) = (known.unwrap_or(prototype), Vec::new());
        for (attribute, value) in attributes {
            self.attribute_store
                .check(graph, holder, attribute, Given::Value(value), Source::Operator, &mut writes)
                .map_err(|it| CommandError::Invalid(format!("the node `{name}`: {}", it.reason)))?;
        }
        Ok((prototype, writes))
    }

    fn check_room(&self, nodes: &[NewNode], checked: &[(NodeId, Vec<Write>)]) -> Result<(), CommandError> {
        let (graph, mut names) = (&self.program.graph, HashSet::default());
        let mut counts: HashMap<NodeId, usize> = HashMap::default();
        for (NewNode { name, .. }, (prototype, _)) in nodes.iter().zip(checked) {
            if !names.insert(name) {
                return Err(CommandError::Invalid(format!("the node `{name}` is given twice")));
            }
            *counts.entry(*prototype).or_default() += usize::from(graph.node_named(name).is_none());
        }
        for fleet in &self.program.matcher.fleets {
            let Some(count) = counts.get(&fleet.prototype).copied().filter(|it| *it > 0) else { continue };
            if graph.instance_count(fleet.prototype) + count > fleet.max_nodes {
                let template = graph.name_of(fleet.prototype);
                return Err(CommandError::OverLimit(format!(
                    "{} instances of `{template}`, its `max_nodes`",
                    fleet.max_nodes
                )));
            } else if !graph.has_room_for(fleet.prototype, count) {
                return Err(CommandError::OverLimit(format!(
                    "{} relationships",
                    crate::tosca::template::MAX_RELATIONSHIPS
                )));
            }
        }
        Ok(())
    }

    fn announce_nodes(&mut self, verb: &str, nodes: &[NodeId], actor: &Actor, request_id: RequestId) {
        if nodes.is_empty() {
            return;
        }
        let names: Vec<&str> =
            nodes.iter().take(MOST_NAMED).map(|it| &**self.program.graph.name_of(*it)).collect();
        let more = if nodes.len() > MOST_NAMED {
            format!(" and {} more", nodes.len() - MOST_NAMED)
        } else {
            String::new()
        };
        let reason = actor.reason.as_deref().map(|it| format!(": {}", brief(it))).unwrap_or_default();
        let arrival = Arrival {
            by: Some(actor.by.clone()),
            ..Arrival::internal(self.header.now.wall, Some(request_id))
        };
        self.notice(
            Cause::NodesChanged,
            format!("{} {verb} {}{more}{reason}", actor.by, names.join(", ")),
            &arrival,
        );
    }
}

/// A comma separates names in a header, and two slashes make the stored name of a relationship.
fn check_name(name: &str) -> Result<(), CommandError> {
    let is_odd = |it: char| it.is_whitespace() || it.is_control() || it == ',';
    if name.is_empty()
        || name.len() > MAX_NAME_LENGTH
        || name.contains(is_odd)
        || name.matches('/').count() > 1
    {
        return Err(CommandError::Invalid(format!(
            "`{}` is no name for a node, which has 1 to {MAX_NAME_LENGTH} bytes, no space or comma, and at most one slash",
            brief(name)
        )));
    }
    Ok(())
}
