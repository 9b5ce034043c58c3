//! The slots of `max_concurrent` and `max_unavailable`.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::{Governed, Group, GuardState, Guards, Pool};
use crate::compile::GuardId;
use crate::format::{EngineTime, Status};
use crate::graph::View;
use crate::tosca::template::NodeId;

/// Those of one pool.
#[derive(Clone, Default)]
pub struct Slots {
    /// How many runs have a slot on each node.
    runs: HashMap<NodeId, usize>,
    /// The nodes that count towards `max_concurrent`, and towards `max_unavailable`.
    busy: HashSet<NodeId>,
    unavailable: HashSet<NodeId>,
    /// How many removed nodes are down.
    pub removed_down: usize,
}

impl Slots {
    /// How many nodes are down, with no run at work on them.
    pub fn idle_down(&self) -> usize {
        self.unavailable.len() - self.busy.len() + self.removed_down
    }
}

impl GuardState {
    pub(super) fn change_slots(&mut self, group: &Group, change: impl FnOnce(&mut Slots)) {
        let slots = self.slots.entry(group.clone()).or_default();
        change(slots);
        if slots.unavailable.is_empty() && slots.runs.is_empty() && slots.removed_down == 0 {
            self.slots.remove(group);
        }
    }

    pub(super) fn count_slots(&mut self, node: NodeId, group: &Group) {
        let marks = self.marks.get(&node).filter(|it| it.group == *group);
        let (lingers, is_down) = marks.map(|it| (it.busy_until.is_some(), it.is_down)).unwrap_or_default();
        self.change_slots(group, |slots| {
            let is_busy = lingers || slots.runs.contains_key(&node);
            for (nodes, is_in) in [(&mut slots.busy, is_busy), (&mut slots.unavailable, is_busy || is_down)] {
                _ = if is_in { nodes.insert(node) } else { nodes.remove(&node) };
            }
        });
    }
}

impl Guards {
    /// A busy node's slot serves a further run only if that `is_first` in line, or it would starve the others.
    pub fn lack_of_slot(&self, pool: &Pool, node: NodeId, is_first: bool, view: &View<'_>) -> Option<String> {
        let guard = self.rules(pool.guard);
        let state = self.slots_of(pool)?;
        let limits = [
            ("max_unavailable", guard.max_unavailable, &state.unavailable, state.removed_down),
            ("max_concurrent", guard.max_concurrent, &state.busy, 0),
        ];
        limits.into_iter().find_map(|(name, share, taken, of_removed)| {
            let slots = share?.of(|| self.size_of(pool, view));
            let has_own = taken.contains(&node) && (is_first || !state.busy.contains(&node));
            (taken.len() + of_removed >= slots && !has_own)
                .then(|| format!("{}: waits under {name} of {slots}", self.label(pool)))
        })
    }

    pub fn take_slots(&mut self, run: Governed<'_>) {
        for Pool { guard, group } in self.pools_with_slots(run) {
            self.states[guard].change_slots(&group, |slots| *slots.runs.entry(run.node).or_default() += 1);
            self.states[guard].count_slots(run.node, &group);
        }
    }

    /// Returns the pools that may have a slot free now.
    pub fn free_slots(&mut self, run: Governed<'_>) -> Vec<Pool> {
        let pools = self.pools_with_slots(run);
        for Pool { guard, group } in &pools {
            self.states[*guard].change_slots(group, |slots| match slots.runs.get_mut(&run.node) {
                Some(runs @ 2..) => *runs -= 1,
                _ => _ = slots.runs.remove(&run.node),
            });
            self.states[*guard].count_slots(run.node, group);
        }
        pools
    }

    pub fn is_any_busy(&self, pool: &Pool) -> bool {
        self.slots_of(pool).is_some_and(|it| !it.busy.is_empty())
    }

    pub fn busy_nodes(&self, pool: &Pool) -> BTreeSet<NodeId> {
        self.slots_of(pool).into_iter().flat_map(|it| &it.busy).copied().collect()
    }

    /// In all of the guard's groups.
    pub fn unavailable_nodes(&self, guard: GuardId) -> BTreeSet<NodeId> {
        self.states[guard].slots.values().flat_map(|it| &it.unavailable).copied().collect()
    }

    /// Those that are down, with no run at work on them.
    pub fn idle_down_nodes(&self, pool: &Pool) -> BTreeSet<NodeId> {
        let slots = self.slots_of(pool).filter(|it| it.unavailable.len() > it.busy.len());
        slots.into_iter().flat_map(|it| it.unavailable.difference(&it.busy)).copied().collect()
    }

    /// An operation that was cut off may be running until `busy_until`. Returns the pools of other groups
    /// in which the node was down until now.
    pub fn judge_attempt(
        &mut self,
        run: Governed<'_>,
        status: Status,
        busy_until: Option<EngineTime>,
    ) -> Vec<Pool> {
        let mut left = Vec::new();
        for Pool { guard, group } in self.pools_with_slots(run) {
            let is_down = status != Status::Succeeded && self.rules(guard).max_unavailable.is_some();
            left.extend(Some(self.marked_pool(guard, run.node)).filter(|it| it.group != group));
            self.mark(guard, run.node, |marks| {
                (marks.is_down, marks.busy_until, marks.group) = (is_down, busy_until, group)
            });
            self.lingering.extend(busy_until.map(|until| (until, guard, run.node)));
        }
        left
    }

    /// `None` when it was not down.
    pub fn mark_up(&mut self, guard: GuardId, node: NodeId) -> Option<Pool> {
        self.mark(guard, node, |marks| marks.is_down = false).then(|| self.marked_pool(guard, node))
    }

    /// `None` when no operation that was cut off kept a slot there.
    pub fn end_lingering(&mut self, guard: GuardId, node: NodeId) -> Option<Pool> {
        self.mark(guard, node, |marks| marks.busy_until = None).then(|| self.marked_pool(guard, node))
    }

    /// Frees one slot whose operation can no longer be running.
    pub(super) fn expire_lingering(&mut self, now: EngineTime) -> Option<Pool> {
        self.lingering.first().filter(|(until, ..)| *until <= now)?;
        let (_, guard, node) = self.lingering.pop_first()?;
        self.mark(guard, node, |marks| marks.busy_until = marks.busy_until.filter(|until| *until > now));
        Some(self.marked_pool(guard, node))
    }

    fn marked_pool(&self, guard: GuardId, node: NodeId) -> Pool {
        Pool { guard, group: self.states[guard].marks_of(node).group }
    }

    fn slots_of(&self, pool: &Pool) -> Option<&Slots> {
        self.states[pool.guard].slots.get(&pool.group)
    }

    fn pools_with_slots(&self, run: Governed<'_>) -> Vec<Pool> {
        self.pools(run).filter(|it| self.rules(it.guard).limits_slots()).collect()
    }
}
