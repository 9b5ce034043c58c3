//! Since when each condition under `held_for` has been true. It is tested after each write that
//! could change it, so a dip between two events is not missed.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::format::{StateChange, StateEntry};
use crate::graph::access::Owner;
use crate::graph::{Access, Affected, AttributeStore, Bound, Dependencies, Graph, NameId, View};
use crate::tosca::expr::{Kind, Truth};
use crate::tosca::template::{EntityId, NodeId};
use crate::value::{Table, Text};

#[derive(Clone, Default)]
pub struct Holds {
    /// By the condition's text.
    conditions: Table<Hold>,
    /// The conditions and nodes to test again. With `None`, all of its nodes.
    due: Vec<(usize, Option<NodeId>)>,
    changed: HashSet<(usize, NodeId)>,
    /// Each `stale_after` of the template, in milliseconds.
    stale_limits: Vec<i64>,
    /// The values that were just replaced, each with the age that it had reached.
    aged: Vec<(EntityId, NameId, i64)>,
    /// The nodes on which a span has begun since [`Self::take_begun`].
    begun: Vec<NodeId>,
}

#[derive(Clone, Default)]
struct Hold {
    /// By node or prototype.
    tests: HashMap<NodeId, Arc<Bound>>,
    dependencies: Dependencies,
    since: HashMap<NodeId, i64>,
    /// For a node and a `stale_after`, when a value that was stale by that limit was last replaced.
    refreshed: HashMap<(NodeId, i64), i64>,
}

impl Holds {
    /// `derived` are the names whose values follow other attributes.
    pub fn keep(&mut self, name: &Text, node: NodeId, test: &Arc<Bound>, derived: &HashSet<NameId>) {
        let hold = self.conditions.entry(name.clone()).or_default();
        hold.tests.insert(node, test.clone());
        hold.dependencies.add(test, derived);
    }

    /// With `None`, the change is on every node.
    pub fn note_write(&mut self, entity: Option<EntityId>, name: NameId) {
        for (index, hold) in self.conditions.values().enumerate() {
            match hold.dependencies.affected_by(name) {
                // A node that has gone is no longer among all.
                Affected::All if name == NameId::PRESENCE => {
                    self.due.extend([(index, entity), (index, None)])
                }
                Affected::All => self.due.push((index, None)),
                Affected::ThatNode => self.due.push((index, entity)),
                Affected::None => {}
            }
        }
    }

    pub fn track_staleness(&mut self, limits: impl Iterator<Item = i64>) {
        self.stale_limits = limits.filter(|_| !self.conditions.is_empty()).collect();
        self.stale_limits.sort_unstable();
        self.stale_limits.dedup();
    }

    pub fn tracks_staleness(&self) -> bool {
        !self.stale_limits.is_empty()
    }

    pub fn note_age(&mut self, entity: EntityId, name: NameId, age: i64) {
        if self.stale_limits.first().is_some_and(|least| age > *least) {
            self.aged.push((entity, name, age));
        }
    }

    pub fn test_all(&mut self) {
        self.due.extend((0..self.conditions.len()).map(|index| (index, None)));
        self.begun.extend(self.conditions.values().flat_map(|it| it.since.keys()));
    }

    /// Under a `stale_after`, a value that went stale was unknown meanwhile, which ended the span.
    pub fn since(&self, name: &str, node: NodeId, stale_after: Option<i64>) -> Option<i64> {
        let hold = self.conditions.get(name)?;
        let refreshed = stale_after.and_then(|limit| hold.refreshed.get(&(node, limit)));
        Some(*hold.since.get(&node)?).max(refreshed.copied())
    }

    pub fn take_begun(&mut self) -> Vec<NodeId> {
        std::mem::take(&mut self.begun)
    }

    pub fn restore(&mut self, name: &str, node: NodeId, since: i64, refreshed: &[(i64, i64)]) -> Option<()> {
        let hold = self.conditions.get_mut(name).filter(|it| it.tests.contains_key(&node.prototype()))?;
        hold.since.insert(node, since);
        hold.refreshed.extend(refreshed.iter().map(|(limit, time)| ((node, *limit), *time)));
        Some(())
    }

    pub fn take_changes(&mut self, graph: &Graph, state_entries: &mut Vec<StateChange>) {
        for (index, node) in std::mem::take(&mut self.changed) {
            let Some((name, hold)) = self.conditions.get_index(index) else { continue };
            let condition = name.clone();
            let since = hold.since.get(&node).copied();
            let refreshed = self
                .stale_limits
                .iter()
                .filter_map(|limit| Some((*limit, *hold.refreshed.get(&(node, *limit))?)))
                .collect();
            let state_entry = StateEntry::Held {
                condition,
                node: graph.key_of(node),
                since: since.unwrap_or_default(),
                refreshed,
            };
            state_entries.push(state_entry.kept_if(since.is_some()));
        }
    }
}

impl AttributeStore {
    /// Follows a set of writes that belong together, and were made at this event time.
    pub fn test_holds(&mut self, graph: &Graph, time: i64) {
        if self.temporal.holds.due.is_empty() {
            return self.temporal.holds.aged.clear();
        }
        let mut holds = std::mem::take(&mut self.temporal.holds);
        holds.due.sort_unstable();
        holds.due.dedup();
        for (index, only) in holds.due.drain(..) {
            let Hold { tests, since, refreshed, dependencies: Dependencies { own, reads_all, .. } } =
                &mut holds.conditions[index];
            let mut test = |node: &NodeId, test: &Arc<Bound>| {
                let is_true = !graph.is_removed(*node)
                    && test.judge(&View::new(graph, self).on(*node), &mut Vec::new()) == Truth::True;
                let is_read = |(entity, name, _): &&(EntityId, NameId, i64)| {
                    (*reads_all && entity == node) || reads(test, *node, *entity, *name)
                };
                match (
                    is_true,
                    since.contains_key(node),
                    holds.aged.iter().filter(is_read).map(|it| it.2).max(),
                ) {
                    (false, false, _) | (true, true, None) => return,
                    (false, true, _) => {
                        since.remove(node);
                        for limit in &holds.stale_limits {
                            refreshed.remove(&(*node, *limit));
                        }
                    }
                    // A late sample says nothing of the time before the other values were written.
                    (true, false, _) => {
                        let written = self.last_write(*node, |name| own.contains(&name));
                        since.insert(*node, written.map_or(time, |it| it.max(time)));
                    }
                    (true, true, Some(age)) => {
                        let passed = holds.stale_limits.iter().filter(|limit| age > **limit);
                        refreshed.extend(passed.map(|limit| ((*node, *limit), time)));
                    }
                }
                holds.changed.insert((index, *node));
                holds.begun.extend(is_true.then_some(*node));
            };
            match only {
                Some(node) => tests.get(&node.prototype()).into_iter().for_each(|it| test(&node, it)),
                None => {
                    for (written, it) in tests.iter() {
                        graph.instances(*written).for_each(|node| test(&node, it));
                    }
                }
            }
        }
        holds.aged.clear();
        self.temporal.holds = holds;
    }
}

/// Whether the test on `node` may read that value of `entity`.
fn reads(test: &Bound, node: NodeId, entity: EntityId, name: NameId) -> bool {
    test.holds(&|kind| match kind {
        Kind::Read(Access::Field(place), _) if place.names().any(|it| it == name) => match place.owner {
            Owner::This | Owner::Watched => entity == node,
            Owner::Entity(owner) => entity == owner,
            Owner::Given(_) => true,
        },
        _ => false,
    })
}
