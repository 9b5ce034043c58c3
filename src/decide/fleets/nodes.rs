//! Nodes come and go. One that is removed leaves every set at once, and its state goes with its last run.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Wiring;
use crate::compile::Fleet;
use crate::decide::{Arrival, CommandError, Core, RequestId};
use crate::format::{Actor, Addition, Cause, LifecycleState, NewNode, Source, Status};
use crate::graph::{Given, Graph, View, Write};
use crate::tosca::template::{MAX_RELATIONSHIPS, NodeId};
use crate::value::{Text, Value, brief};

const MAX_NAME_LENGTH: usize = 320;
const MOST_NAMED: usize = 5;

impl Core {
    pub(in crate::decide) fn add_nodes(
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
            added.extend(self.put_node(new, prototype, writes, Some(request_id)));
        }
        self.welcome(&added, actor, Some(request_id));
        Ok(())
    }

    /// Returns the node if it is new. One that is there gets what has changed.
    pub(super) fn put_node(
        &mut self,
        new: &NewNode,
        prototype: NodeId,
        mut writes: Vec<Write>,
        request_id: Option<RequestId>,
    ) -> Option<NodeId> {
        if let Some(node) = self.program.graph.node_named(&new.name) {
            writes.retain(|it| new.digest == 0 || self.view().attribute_named(node, &it.name) != it.value);
            let chain = self.causation_depths.chain_after(None, None);
            self.write_now(&writes, Source::Operator, Some(chain));
            if new.digest != 0 || new.ties.is_some() {
                self.change_addition(node, |it| (it.digest, it.ties) = (new.digest, new.ties.clone()));
                self.attribute_store.note_fleet_change(node);
            }
            return None;
        }
        let is_of_events = self.program.matcher.fleet_of(prototype).is_some_and(|it| it.pattern().is_some());
        let addition = Addition {
            template: new.template.clone(),
            digest: new.digest,
            ties: new.ties.clone(),
            last_named: is_of_events.then_some(self.header.now.engine),
            ..Addition::default()
        };
        writes.retain(|it| new.digest == 0 || !it.value.is_null());
        let node = self.make_node(prototype, new.name.clone(), addition, writes, true);
        self.watch_for_silence(node);
        self.wire(node, request_id);
        Some(node)
    }

    pub(in crate::decide) fn make_node(
        &mut self,
        prototype: NodeId,
        name: Text,
        addition: Addition,
        mut writes: Vec<Write>,
        is_adopted: bool,
    ) -> NodeId {
        let addition = Addition { number: self.next_seq(), ..addition };
        let node = self.graph_mut().add_node(prototype, name.clone(), addition);
        for write in &mut writes {
            write.node = node;
        }
        self.change_addresses_of(node, |core| {
            core.attribute_store.note_fleet_change(node);
            core.write_now(&writes, Source::Operator, None);
            core.begin_node(node, is_adopted);
        });
        self.guards.add_node(node, &name);
        self.silences.watch(&self.program, node);
        node
    }

    /// Follows the coming of these nodes.
    pub(super) fn welcome(&mut self, added: &[NodeId], actor: &Actor, request_id: Option<RequestId>) {
        self.update_links(Wiring::Run);
        self.announce_nodes("added", added, actor, request_id);
        if !added.is_empty() {
            self.decide_early_alerts();
        }
    }

    pub(super) fn change_addition(&mut self, node: NodeId, change: impl FnOnce(&mut Addition)) {
        self.graph_mut().change_addition(node, change);
        self.lifecycle_states.changed.insert(node);
    }

    pub(in crate::decide) fn remove_nodes(
        &mut self,
        names: &[Text],
        actor: &Actor,
        request_id: RequestId,
    ) -> Result<(), CommandError> {
        self.check_fleet_may_change()?;
        let find = |name: &Text| match self.program.graph.node_named(name) {
            Some(node) if self.program.graph.service.is_found(node) => Ok(node),
            Some(node) if node.is_added() => Err(CommandError::Scaled(name.clone())),
            Some(_) => Err(CommandError::NotAdded(name.clone())),
            None => Err(self.unknown_node(name, true)),
        };
        let mut nodes = names.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        nodes.sort_unstable();
        nodes.dedup();
        self.dismiss(&nodes, actor, Some(request_id));
        Ok(())
    }

    /// Removes nodes on which nothing is to run any more.
    pub(super) fn dismiss(&mut self, nodes: &[NodeId], actor: &Actor, request_id: Option<RequestId>) {
        self.announce_nodes("removed", nodes, actor, request_id);
        // None of them is told that another one goes.
        for node in nodes {
            self.begin_leaving(*node);
        }
        for node in nodes {
            self.unwire(*node, &self.queued_runs_of(*node), request_id);
            self.end_waits_on(*node);
        }
    }

    pub(in crate::decide) fn queued_runs_of(&self, node: NodeId) -> Vec<u64> {
        let is_queued = |seq: &u64| self.run_numbered(*seq).is_some_and(|it| it.status == Status::Queued);
        self.added_node_runs.runs_of(node).into_iter().filter(is_queued).collect()
    }

    /// What every node gets when it is first known, whether from a template or from a command.
    pub(in crate::decide) fn begin_node(&mut self, node: NodeId, is_adopted: bool) {
        self.lifecycle_states.changed.insert(node);
        self.attribute_store.temporal.last_seen.begin_node(node, self.header.now.engine);
        if is_adopted {
            self.set_lifecycle_state(node, LifecycleState::Adopted, "started");
        }
    }

    pub(in crate::decide) fn begin_leaving(&mut self, node: NodeId) {
        self.stop_watching_for_silence(node);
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
    pub(in crate::decide) fn advance_departures(&mut self) -> bool {
        let Some(node) = self.added_node_runs.next_due() else { return false };
        let graph = &self.program.graph;
        if !self.added_node_runs.runs_of(node).is_empty() || self.redeployments.has_node(node) {
            return true;
        } else if graph.link_of(node).is_some_and(|it| it.is_leaving) {
            self.drop_link(node);
        } else if graph.addition_of(node).is_some_and(|it| it.is_leaving) {
            let name = graph.name_of(node).clone();
            let relationships = graph.relationships_of(node);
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
    pub(super) fn graph_mut(&mut self) -> &mut Graph {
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

    pub(super) fn check_fleet_may_change(&self) -> Result<(), CommandError> {
        self.check_no_deployment()?;
        match self.scheduler.overload() {
            _ if !self.header.is_active => Err(CommandError::NotDeployed),
            Some(limit) => Err(CommandError::OverLimit(format!("{limit} waiting runs"))),
            None => Ok(()),
        }
    }

    /// Its prototype, and its attributes as writes.
    pub(super) fn check_new_node(
        &self,
        NewNode { name, template, attributes, .. }: &NewNode,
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
        if !graph.service.is_found(prototype) {
            return Err(CommandError::Scaled(template.clone()));
        }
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
        let holder = known.unwrap_or(prototype);
        let mut writes = Vec::new();
        for (attribute, value) in attributes {
            let mut check = |it: &Value| {
                self.attribute_store.check(
                    graph,
                    holder,
                    attribute,
                    Given::Value(it),
                    Source::Operator,
                    &mut writes,
                )
            };
            // A label is text, also where it holds a number.
            check(value)
                .or_else(|refusal| {
                    if let Value::Text(text) = value {
                        check(&Value::Plain(text.clone()))
                    } else {
                        Err(refusal)
                    }
                })
                .map_err(|it| CommandError::Invalid(format!("the node `{name}`: {}", it.reason)))?;
        }
        Ok((prototype, writes))
    }

    fn check_room(&self, nodes: &[NewNode], checked: &[(NodeId, Vec<Write>)]) -> Result<(), CommandError> {
        let graph = &self.program.graph;
        let mut names = HashSet::default();
        let mut counts: HashMap<NodeId, usize> = HashMap::default();
        for (NewNode { name, .. }, (prototype, _)) in nodes.iter().zip(checked) {
            if !names.insert(name) {
                return Err(CommandError::Invalid(format!("the node `{name}` is given twice")));
            }
            *counts.entry(*prototype).or_default() += usize::from(graph.node_named(name).is_none());
        }
        let fleets = self.program.matcher.fleets.iter();
        fleets
            .filter_map(|it| Some((it, *counts.get(&it.prototype)?)))
            .try_for_each(|(fleet, count)| self.check_room_in(fleet, count))
    }

    pub(super) fn check_room_in(&self, fleet: &Fleet, count: usize) -> Result<(), CommandError> {
        let graph = &self.program.graph;
        let Fleet { prototype, max_nodes, .. } = fleet;
        if count > 0 && graph.instance_count(*prototype) + count > *max_nodes {
            let template = graph.name_of(*prototype);
            return Err(CommandError::OverLimit(format!(
                "{max_nodes} instances of `{template}`, its `max_nodes`"
            )));
        } else if count > 0 && !graph.has_room_for(*prototype, count) {
            return Err(CommandError::OverLimit(format!("{MAX_RELATIONSHIPS} relationships")));
        }
        Ok(())
    }

    /// `verb` is `added` or `removed`.
    pub(in crate::decide) fn announce_nodes(
        &mut self,
        verb: &str,
        nodes: &[NodeId],
        actor: &Actor,
        request_id: Option<RequestId>,
    ) {
        for node in nodes {
            self.raise_about_node(verb, *node, actor);
        }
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
        let arrival =
            Arrival { by: Some(actor.by.clone()), ..Arrival::internal(self.header.now.wall, request_id) };
        self.notice(
            Cause::NodesChanged,
            format!("{} {verb} {}{more}{reason}", actor.by, names.join(", ")),
            &arrival,
        );
    }
}

/// A comma separates names in a header, and two slashes make the stored name of a relationship. A script may
/// put the name into a path, or onto a command line.
fn check_name(name: &str) -> Result<(), CommandError> {
    let is_odd = |it: char| it.is_whitespace() || it.is_control() || it == ',';
    let is_sound =
        |part: &str| !matches!(part, "" | "." | "..") && !part.starts_with('-') && !part.contains(is_odd);
    if name.len() > MAX_NAME_LENGTH || name.split('/').count() > 2 || !name.split('/').all(is_sound) {
        return Err(CommandError::Invalid(format!(
            "`{}` is no name for a node, which has 1 to {MAX_NAME_LENGTH} bytes, no space or comma, at most one slash, \
             and no part that is `.` or `..` or begins with `-`",
            brief(name)
        )));
    }
    Ok(())
}
