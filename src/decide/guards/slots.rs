//! The slots of `max_concurrent` and `max_unavailable`.

use std::collections::BTreeSet;

use super::Guards;
use crate::compile::GuardId;
use crate::format::{EngineTime, Status};
use crate::graph::View;
use crate::tosca::template::NodeId;

impl Guards {
    /// A busy node's slot serves a further run only if that `is_first` in line, or it would starve the others.
    pub fn lack_of_slot(&self, id: GuardId, node: NodeId, is_first: bool, view: &View<'_>) -> Option<String> {
        let (guard, state) = (self.rules(id), &self.states[id]);
        let limits = [
            ("max_unavailable", guard.max_unavailable, &state.unavailable, state.removed_down),
            ("max_concurrent", guard.max_concurrent, &state.busy, 0),
        ];
        limits.into_iter().find_map(|(name, share, taken, of_removed)| {
            let slots = guard.slots(share?, view);
            let has_own = taken.contains(&node) && (is_first || !state.busy.contains(&node));
            (taken.len() + of_removed >= slots && !has_own)
                .then(|| format!("{}: waits under {name} of {slots}", guard.name))
        })
    }

    pub fn take_slot(&mut self, id: GuardId, node: NodeId) {
        if self.rules(id).limits_slots() {
            *self.states[id].runs.entry(node).or_default() += 1;
            self.states[id].count_slots(node);
        }
    }

    /// False when the guard has no slots.
    pub fn free_slot(&mut self, id: GuardId, node: NodeId) -> bool {
        let state = &mut self.states[id];
        match state.runs.get_mut(&node) {
            None => return false,
            Some(1) => _ = state.runs.remove(&node),
            Some(runs) => *runs -= 1,
        }
        state.count_slots(node);
        true
    }

    pub fn is_any_busy(&self, id: GuardId) -> bool {
        !self.states[id].busy.is_empty()
    }

    pub fn busy_nodes(&self, id: GuardId) -> BTreeSet<NodeId> {
        self.states[id].busy.iter().copied().collect()
    }

    pub fn unavailable_nodes(&self, id: GuardId) -> BTreeSet<NodeId> {
        self.states[id].unavailable.iter().copied().collect()
    }

    /// Those that are down, with no run at work on them.
    pub fn idle_down_nodes(&self, id: GuardId) -> BTreeSet<NodeId> {
        let state = &self.states[id];
        if state.unavailable.len() == state.busy.len() {
            return BTreeSet::new();
        }
        state.unavailable.difference(&state.busy).copied().collect()
    }

    /// An operation that was cut off may be running until `busy_until`.
    pub fn judge_attempt(
        &mut self,
        guards: &[GuardId],
        node: NodeId,
        status: Status,
        busy_until: Option<EngineTime>,
    ) {
        for id in guards {
            if self.rules(*id).limits_slots() {
                let is_down = status != Status::Succeeded && self.rules(*id).max_unavailable.is_some();
                self.mark(*id, node, |marks| (marks.is_down, marks.busy_until) = (is_down, busy_until));
                self.lingering.extend(busy_until.map(|until| (until, *id, node)));
            }
        }
    }

    /// False when it was not down.
    pub fn mark_up(&mut self, id: GuardId, node: NodeId) -> bool {
        self.mark(id, node, |marks| marks.is_down = false)
    }

    /// False when no operation that was cut off kept a slot there.
    pub fn end_lingering(&mut self, id: GuardId, node: NodeId) -> bool {
        self.mark(id, node, |marks| marks.busy_until = None)
    }

    pub fn deadline(&self) -> Option<EngineTime> {
        self.lingering.first().map(|it| it.0)
    }

    /// Frees one slot whose operation can no longer be running, and returns its guard.
    pub fn expire_next(&mut self, now: EngineTime) -> Option<GuardId> {
        self.deadline().filter(|until| *until <= now)?;
        let (_, guard, node) = self.lingering.pop_first()?;
        self.mark(guard, node, |marks| marks.busy_until = marks.busy_until.filter(|until| *until > now));
        Some(guard)
    }
}
