//! Cooldowns, rate limits and halts.

use super::Guards;
use crate::compile::{Guard, GuardId};
use crate::format::{EngineTime, StateEntry, Status};
use crate::tosca::template::NodeId;
use crate::value::spoken_time;

impl Guards {
    /// Why a trigger under these guards may not fire on the node now.
    pub fn objection(&self, guards: &[GuardId], node: NodeId, now: EngineTime) -> Option<String> {
        guards.iter().find_map(|id| {
            let (Guard { name, cooldown, rate_limit, .. }, state) = (self.rules(*id), &self.states[*id]);
            let cooling = || {
                let (cooldown, since) = cooldown.zip(state.marks_of(node).fired.map(|it| now - it))?;
                (since < cooldown).then(|| {
                    format!(
                        "{name}: cooldown of {}, with {} left",
                        spoken_time(cooldown),
                        spoken_time(cooldown - since)
                    )
                })
            };
            let too_fast = || {
                let (count, per) = (*rate_limit)?;
                let (oldest, _) = state.firings.iter().nth_back(count - 1)?;
                (now - *oldest < per)
                    .then(|| format!("{name}: rate_limit of {count} in {}", spoken_time(per)))
            };
            self.halt_reason(*id).or_else(cooling).or_else(too_fast)
        })
    }

    /// Until when, and why, a run must wait because the one before it on the node started late.
    pub fn cooling(&self, guards: &[GuardId], node: NodeId, now: EngineTime) -> Option<(EngineTime, String)> {
        let end =
            |id: &GuardId| Some((self.states[*id].marks_of(node).started? + self.rules(*id).cooldown?, *id));
        let (until, id) = guards.iter().filter_map(end).max().filter(|(until, _)| *until > now)?;
        Some((until, format!("{}: waits out the cooldown since the last run started", self.rules(id).name)))
    }

    pub fn halt_reason(&self, guard: GuardId) -> Option<String> {
        let (Guard { name, max_failures, .. }, failures) = (self.rules(guard), self.states[guard].failures);
        max_failures
            .is_some_and(|most| failures >= most)
            .then(|| format!("{name}: max_failures, after {failures} in a row; `cuelight resume` goes on"))
    }

    /// The halts and kept slots, in words.
    pub fn brakes(&self) -> impl Iterator<Item = String> {
        self.states.iter_enumerated().flat_map(|(id, state)| {
            let (name, down) =
                (&self.rules(id).name, state.unavailable.len() - state.busy.len() + state.removed_down);
            let halt = self.halt_reason(id).map(|_| format!("{name} is halted"));
            halt.into_iter().chain((down > 0).then(|| format!("{name} counts {down} as unavailable")))
        })
    }

    /// Counts a firing towards the guard's cooldown and rate limit.
    pub fn count_firing(&mut self, id: GuardId, node: NodeId, now: EngineTime, last_seq: &mut u64) {
        if self.rules(id).cooldown.is_some() {
            self.mark(id, node, |marks| marks.fired = Some(now));
        }
        let Some((_, per)) = self.rules(id).rate_limit else { return };
        let (guard, firings) = (self.rules(id).name.clone(), &mut self.states[id].firings);
        let state_entry =
            |(time, seq): (EngineTime, u64)| StateEntry::Firing { guard: guard.clone(), seq, time };
        while let Some(old) = firings.front().copied().filter(|(time, _)| now - *time >= per) {
            firings.pop_front();
            self.changes.push(state_entry(old).dropped());
        }
        *last_seq += 1;
        firings.push_back((now, *last_seq));
        self.changes.push(state_entry((now, *last_seq)).kept());
    }

    pub fn count_start(&mut self, guards: &[GuardId], node: NodeId, now: EngineTime) {
        for id in guards {
            if self.rules(*id).cooldown.is_some() {
                self.mark(*id, node, |marks| marks.started = Some(now));
            }
        }
    }

    /// Counts a run's end towards `max_failures`. Returns the reason if that halts the guard.
    pub fn count_end(&mut self, id: GuardId, status: Status) -> Option<String> {
        if self.rules(id).max_failures.is_none()
            || status == Status::Cancelled
            || self.halt_reason(id).is_some()
        {
            return None;
        }
        self.set_failures(id, if status == Status::Succeeded { 0 } else { self.states[id].failures + 1 });
        self.halt_reason(id)
    }

    pub fn set_failures(&mut self, guard: GuardId, count: u64) {
        if std::mem::replace(&mut self.states[guard].failures, count) != count {
            let (guard, halted) = (self.rules(guard).name.clone(), Some(self.halt_reason(guard).is_some()));
            self.changes.push(StateEntry::Failures { guard, count, halted }.kept_if(count > 0));
        }
    }
}
