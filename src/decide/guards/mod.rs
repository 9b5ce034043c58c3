//! Guards at work: what may fire, what must wait, and what follows a failure.

mod gate;
mod interventions;
mod limits;
mod pauses;
mod recheck;
mod results;

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

pub use gate::{Gate, Wait};
pub use pauses::Pauses;

use super::Core;
use crate::compile::{GuardId, Trigger};
use crate::format::{GuardMarks, StateEntry};
use crate::tosca::template::NodeId;

/// What one guard remembers.
#[derive(Clone, Default)]
pub struct GuardState {
    marks: HashMap<NodeId, GuardMarks>,
    /// The time and number of each recent firing, oldest first.
    firings: VecDeque<(i64, u64)>,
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

impl Core {
    /// The guards that govern the trigger on this node, with the attributes as they are.
    pub(super) fn guards_over(&self, trigger: &Trigger, node: NodeId) -> Vec<GuardId> {
        let governs = |id: &GuardId| {
            let targets = &self.program.matcher.guards[*id].targets;
            targets.contains(node) && targets.holds_now(node, &self.view())
        };
        trigger.guards.iter().copied().filter(governs).collect()
    }

    fn mark(&mut self, guard: GuardId, node: NodeId, change: impl FnOnce(&mut GuardMarks)) {
        let state = &mut self.guards[guard];
        let before = state.marks_of(node);
        let marks = state.marks.entry(node).or_default();
        change(marks);
        let marks = *marks;
        if marks != before {
            state.count_slots(node);
            let (guard, node) =
                (self.program.matcher.guards[guard].name.clone(), self.program.graph.key_of(node));
            self.note(StateEntry::Guarded { guard, node, marks }.kept_if(marks != GuardMarks::default()));
        }
    }

    fn set_failures(&mut self, guard: GuardId, count: u64) {
        if std::mem::replace(&mut self.guards[guard].failures, count) != count {
            let guard = self.program.matcher.guards[guard].name.clone();
            self.note(StateEntry::Failures { guard, count }.kept_if(count > 0));
        }
    }

    fn is_halted(&self, guard: GuardId) -> bool {
        self.program.matcher.guards[guard]
            .max_failures
            .is_some_and(|most| self.guards[guard].failures >= most)
    }

    /// `None` when the template has no place for the entry any more.
    pub(super) fn restore_guard_state_entry(&mut self, state_entry: &StateEntry) -> Option<()> {
        let (graph, matcher) = (&self.program.graph, &self.program.matcher);
        match state_entry {
            StateEntry::Guarded { guard, node, marks } => {
                let (guard, node) = (matcher.guard_named(guard)?, graph.node_named(node)?);
                self.guards[guard].marks.insert(node, *marks);
                self.guards[guard].count_slots(node);
                self.gate.lingering.extend(marks.busy_until.map(|until| (until, guard, node)));
            }
            StateEntry::Firing { guard, seq, time } => {
                let guard =
                    matcher.guard_named(guard).filter(|it| matcher.guards[*it].rate_limit.is_some())?;
                self.guards[guard].firings.push_back((*time, *seq));
            }
            StateEntry::Failures { guard, count } => {
                self.guards[matcher.guard_named(guard)?].failures = *count
            }
            _ => return None,
        }
        Some(())
    }

    /// Follows the last of [`Self::restore_guard_state_entry`].
    pub(super) fn order_firings(&mut self) {
        self.guards.iter_mut().for_each(|it| it.firings.make_contiguous().sort_unstable());
    }
}
