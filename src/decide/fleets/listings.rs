//! What the core makes of a source's replies. A node is removed only by a good reply that comes when it has been
//! missing for long enough, so a source that fails removes none.

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::compile::Fleet;
use crate::decide::guards::Due;
use crate::decide::{Arrival, CommandError, Core};
use crate::format::{Actor, Cause, EngineTime, NewNode, Source};
use crate::graph::Write;
use crate::tosca::template::{MISSING, NodeId};
use crate::value::{Text, Value, brief};

/// What a source must know of a node, to tell whether it has news of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KnownNode {
    /// With its digest.
    Listed(u64),
    Missing,
    Overdue,
    /// It is being torn down.
    Leaving,
}

/// Tells whether two sets of nodes have the same names and digests, in any order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FleetSummary(u64);

impl FleetSummary {
    pub fn of<'a>(nodes: impl Iterator<Item = (&'a Text, u64)>) -> Self {
        Self(
            nodes.map(|(name, digest)| xxh3_64_with_seed(name.as_bytes(), digest)).fold(0, u64::wrapping_add),
        )
    }
}

impl Core {
    /// Of the nodes that its source has listed. `None` when a missing one is due to be removed.
    pub fn fleet_summary(&self, policy: &str, now: EngineTime) -> Option<FleetSummary> {
        let graph = &self.program.graph;
        let fleet = self.program.matcher.fleets.iter().find(|it| *it.policy == *policy)?;
        let mut has_overdue = false;
        let listed = |node: NodeId| {
            has_overdue |= self.is_overdue(node, fleet, now);
            let addition = graph.addition_of(node).filter(|it| it.missing_since.is_none())?;
            Some((graph.name_of(node), addition.digest))
        };
        let summary = FleetSummary::of(graph.instances(fleet.prototype).filter_map(listed));
        (!has_overdue).then_some(summary)
    }

    /// `None` while the fleet cannot change.
    pub fn known_nodes(&self, policy: &str, now: EngineTime) -> Option<HashMap<Text, KnownNode>> {
        let graph = &self.program.graph;
        let fleet = self.program.matcher.fleets.iter().find(|it| *it.policy == *policy)?;
        self.check_fleet_may_change().ok()?;
        let known = |node: NodeId| match graph.addition_of(node) {
            Some(addition) if addition.missing_since.is_none() => KnownNode::Listed(addition.digest),
            _ if self.is_overdue(node, fleet, now) => KnownNode::Overdue,
            _ => KnownNode::Missing,
        };
        let leaving = graph.leaving_nodes().map(|it| (it, KnownNode::Leaving));
        Some(
            graph
                .instances(fleet.prototype)
                .map(|it| (it, known(it)))
                .chain(leaving)
                .map(|(node, it)| (graph.name_of(node).clone(), it))
                .collect(),
        )
    }

    pub(in crate::decide) fn update_fleet(
        &mut self,
        policy: &Text,
        found: &[NewNode],
        omitted: &[Text],
        skipped: &[String],
    ) -> Result<(), CommandError> {
        self.check_fleet_may_change()?;
        let matcher = self.program.matcher.clone();
        let fleet = matcher.fleets.iter().find(|it| it.policy == *policy);
        let fleet = fleet.ok_or_else(|| CommandError::unknown("discovery policy", policy, [""; 0]))?;
        let own = |core: &Self, name: &str| {
            core.program.graph.node_named(name).filter(|it| it.prototype() == fleet.prototype)
        };
        for reason in skipped {
            self.skip_item(policy, reason);
        }

        let mut gone: Vec<NodeId> = omitted.iter().filter_map(|name| own(self, name)).collect();
        for node in &gone {
            self.set_missing(*node, true);
        }
        gone.retain(|node| self.is_overdue(*node, fleet, self.header.now.engine));
        self.dismiss(&gone, &actor(policy, Some("its source no longer lists it")), None);
        let is_other = |new: &NewNode, node: &NodeId| {
            let identities =
                self.program.graph.addition_of(*node).and_then(|it| it.identity()).zip(new.ties.as_ref());
            identities.is_some_and(|(known, ties)| ties.identity.as_ref() != Some(known))
        };
        let replaced: Vec<NodeId> =
            found.iter().filter_map(|new| own(self, &new.name).filter(|it| is_other(new, it))).collect();
        self.dismiss(&replaced, &actor(policy, Some("another object has taken its name")), None);
        while self.advance_departures() {}

        let mut added = Vec::new();
        for new in found {
            match self.take_found(new, fleet) {
                Ok(node) => added.extend(node),
                // The source offers it again.
                Err(CommandError::Leaving(_)) => {}
                Err(cause) => self.skip_item(policy, &format!("`{}`: {cause}", brief(&new.name))),
            }
        }
        self.welcome(&added, &actor(policy, None), None);
        Ok(())
    }

    /// Returns the node if it is new.
    pub(super) fn take_found(
        &mut self,
        new: &NewNode,
        fleet: &Fleet,
    ) -> Result<Option<NodeId>, CommandError> {
        let (prototype, writes) = self.check_new_node(new)?;
        let known = self.program.graph.node_named(&new.name);
        self.check_room_in(fleet, usize::from(known.is_none()))?;
        let added = self.put_node(new, prototype, writes, None);
        if let Some(node) = known {
            self.set_missing(node, false);
        }
        Ok(added)
    }

    pub(super) fn skip_item(&mut self, policy: &Text, reason: &str) {
        let arrival = Arrival::of_policy(policy, self.header.now.wall);
        self.notice(Cause::Skipped, format!("{policy} skips {reason}"), &arrival);
    }

    pub(in crate::decide) fn is_missing(&self, node: NodeId) -> bool {
        node.is_added() && self.program.graph.addition_of(node).is_some_and(|it| it.missing_since.is_some())
    }

    fn is_overdue(&self, node: NodeId, fleet: &Fleet, now: EngineTime) -> bool {
        let since = self.program.graph.addition_of(node).and_then(|it| it.missing_since);
        since.zip(fleet.remove_after).is_some_and(|(since, most)| now - since >= most)
    }

    fn set_missing(&mut self, node: NodeId, is_missing: bool) {
        if self.is_missing(node) == is_missing {
            return;
        }
        let now = self.header.now.engine;
        let chain = self.causation_depths.chain_after(None, None);
        self.change_addition(node, |it| it.missing_since = is_missing.then_some(now));
        self.write_now(
            &[Write { node, name: MISSING.into(), value: Value::Bool(is_missing) }],
            Source::Operator,
            Some(chain),
        );
        if !is_missing {
            for seq in self.queued_runs_of(node) {
                self.waiting_runs.note(Due::Run(seq));
            }
        }
    }
}

pub(super) fn actor(policy: &Text, reason: Option<&str>) -> Actor {
    Actor { by: policy.clone(), reason: reason.map(Text::from) }
}
