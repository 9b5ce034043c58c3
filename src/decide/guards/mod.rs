//! What guards and pauses remember, and what they allow. Nothing here knows of runs beyond their numbers.

mod limits;
mod pauses;
mod removed;
mod slots;
mod waiting;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use index_vec::{IndexVec, index_vec};

pub use pauses::Pauses;
pub use waiting::{Due, Wait, WaitingRuns};

use crate::compile::{Guard, GuardId, Matcher, Trigger};
use crate::format::{EngineTime, GuardMarks, StateChange, StateEntry};
use crate::graph::{Graph, View};
use crate::tosca::template::NodeId;
use crate::value::Text;

#[derive(Clone)]
pub struct Guards {
    matcher: Arc<Matcher>,
    states: IndexVec<GuardId, GuardState>,
    /// When the cooldown of each removed node ends.
    removed_cooldowns: BTreeSet<(EngineTime, GuardId, Text)>,
    changed_marks: BTreeSet<(NodeId, GuardId)>,
    /// The slots that operations which may still be running keep, by the end of that.
    lingering: BTreeSet<(EngineTime, GuardId, NodeId)>,
    changes: Vec<StateChange>,
}

/// What one guard remembers.
#[derive(Clone, Default)]
struct GuardState {
    marks: HashMap<NodeId, GuardMarks>,
    /// Those of removed nodes by name, and how many of them are down.
    removed: HashMap<Text, GuardMarks>,
    removed_down: usize,
    /// The time and number of each recent firing, oldest first.
    firings: VecDeque<(EngineTime, u64)>,
    failures: u64,
    /// How many runs have a slot on each node.
    runs: HashMap<NodeId, usize>,
    /// The nodes that count towards `max_concurrent`, and towards `max_unavailable`.
    busy: HashSet<NodeId>,
    unavailable: HashSet<NodeId>,
}

impl GuardState {
    fn marks_of(&self, node: NodeId) -> GuardMarks {
        self.marks.get(&node).copied().unwrap_or_default()
    }

    fn count_slots(&mut self, node: NodeId) {
        let marks = self.marks_of(node);
        let is_busy = self.runs.contains_key(&node) || marks.busy_until.is_some();
        for (nodes, is_in) in [(&mut self.busy, is_busy), (&mut self.unavailable, is_busy || marks.is_down)] {
            _ = if is_in { nodes.insert(node) } else { nodes.remove(&node) };
        }
    }
}

impl Guards {
    pub fn new(matcher: Arc<Matcher>) -> Self {
        let states = index_vec![GuardState::default(); matcher.guards.len()];
        let (lingering, removed_cooldowns, changed_marks, changes) = Default::default();
        Self { matcher, states, lingering, removed_cooldowns, changed_marks, changes }
    }

    /// The guards that govern the trigger on this node, with the attributes as they are.
    pub fn over(&self, trigger: &Trigger, node: NodeId, view: &View<'_>) -> Vec<GuardId> {
        let governs = |id: &GuardId| {
            let targets = &self.rules(*id).targets;
            targets.contains(node) && targets.holds_now(node, view)
        };
        trigger.guards.iter().copied().filter(governs).collect()
    }

    pub fn take_changes(&mut self, graph: &Graph) -> Vec<StateChange> {
        for (node, guard) in std::mem::take(&mut self.changed_marks) {
            self.store_marks(guard, graph.key_of(node), self.states[guard].marks_of(node));
        }
        std::mem::take(&mut self.changes)
    }

    /// `None` when the template has no place for the entry any more.
    pub fn restore(&mut self, graph: &Graph, state_entry: &StateEntry) -> Option<()> {
        let matcher = &self.matcher;
        match state_entry {
            StateEntry::Guarded { guard, node, marks } if marks.is_removed && graph.keyed(node).is_none() => {
                self.keep_removed(matcher.guard_named(guard)?, node, *marks);
            }
            StateEntry::Guarded { guard, node, marks } => {
                let (guard, node) = (matcher.guard_named(guard)?, graph.keyed(node)?);
                self.states[guard].marks.insert(node, GuardMarks { is_removed: false, ..*marks });
                self.states[guard].count_slots(node);
                self.lingering.extend(marks.busy_until.map(|until| (until, guard, node)));
            }
            StateEntry::Firing { guard, seq, time } => {
                let guard =
                    matcher.guard_named(guard).filter(|it| matcher.guards[*it].rate_limit.is_some())?;
                self.states[guard].firings.push_back((*time, *seq));
            }
            StateEntry::Failures { guard, count, .. } => {
                self.states[matcher.guard_named(guard)?].failures = *count
            }
            _ => return None,
        }
        Some(())
    }

    /// Follows the last of [`Self::restore`].
    pub fn order_firings(&mut self) {
        self.states.iter_mut().for_each(|it| it.firings.make_contiguous().sort_unstable());
    }

    fn rules(&self, guard: GuardId) -> &Guard {
        &self.matcher.guards[guard]
    }

    /// False when nothing changed.
    fn mark(&mut self, guard: GuardId, node: NodeId, change: impl FnOnce(&mut GuardMarks)) -> bool {
        let before = self.states[guard].marks_of(node);
        let mut marks = before;
        change(&mut marks);
        if marks != before {
            self.states[guard].marks.insert(node, marks);
            self.states[guard].count_slots(node);
            self.changed_marks.insert((node, guard));
        }
        marks != before
    }

    fn store_marks(&mut self, guard: GuardId, node: Text, marks: GuardMarks) {
        let guard = self.rules(guard).name.clone();
        self.changes.push(StateEntry::Guarded { guard, node, marks }.kept_if(marks != GuardMarks::default()));
    }
}

#[cfg(test)]
mod tests;
