//! `max_failures`.

use super::{Group, Guards, Pool};
use crate::compile::GuardId;
use crate::format::{StateEntry, Status};

impl Guards {
    /// A halt outlasts a reload that gives the guard groups, or takes them away.
    pub fn halt_reason(&self, pool: &Pool) -> Option<String> {
        let most = self.rules(pool.guard).max_failures?;
        let failures = &self.states[pool.guard].failures;
        let count = match pool.group {
            Some(_) => failures.get(&pool.group).max(failures.get(&None)),
            None => failures.values().max(),
        };
        let count = count.filter(|it| **it >= most)?;
        Some(format!("{}: max_failures, after {count} in a row; `cuelight resume` goes on", self.label(pool)))
    }

    /// The halts and kept slots, in words.
    pub fn brakes(&self) -> impl Iterator<Item = String> {
        self.states.iter_enumerated().flat_map(|(guard, state)| {
            let name = &self.rules(guard).name;
            let down = state.slots.values().map(|it| it.idle_down()).sum::<usize>();
            let halt = self.halt_reason(&Pool { guard, group: None }).map(|_| format!("{name} is halted"));
            halt.into_iter().chain((down > 0).then(|| format!("{name} counts {down} as unavailable")))
        })
    }

    /// Counts a run's end. Returns the reason if that halts the pool.
    pub fn count_end(&mut self, pool: &Pool, status: Status) -> Option<String> {
        if self.rules(pool.guard).max_failures.is_none()
            || status == Status::Cancelled
            || self.halt_reason(pool).is_some()
        {
            return None;
        }
        let before = self.states[pool.guard].failures.get(&pool.group).copied().unwrap_or_default();
        self.set_failures(pool.guard, &pool.group, if status == Status::Succeeded { 0 } else { before + 1 });
        self.halt_reason(pool)
    }

    pub fn forget_failures(&mut self, guard: GuardId) {
        for group in self.states[guard].failures.keys().cloned().collect::<Vec<_>>() {
            self.set_failures(guard, &group, 0);
        }
    }

    fn set_failures(&mut self, id: GuardId, group: &Group, count: u64) {
        let failures = &mut self.states[id].failures;
        let before = if count == 0 { failures.remove(group) } else { failures.insert(group.clone(), count) };
        if before.unwrap_or_default() != count {
            let guard = self.rules(id).name.clone();
            let halted = self.rules(id).max_failures.map(|most| count >= most);
            self.changes
                .push(StateEntry::Failures { guard, group: group.clone(), count, halted }.kept_if(count > 0));
        }
    }
}
