//! Cooldowns, rate limits and halts.

use crate::compile::{Guard, GuardId, TriggerId};
use crate::decide::Core;
use crate::format::StateEntry;
use crate::tosca::template::NodeId;
use crate::value::spoken_time;

impl Core {
    /// Why the trigger may not fire on the node now.
    pub(in crate::decide) fn objection(
        &self,
        trigger: TriggerId,
        guards: &[GuardId],
        node: NodeId,
    ) -> Option<String> {
        let now = self.header.now.engine;
        let of_guard = |id: &GuardId| {
            let (Guard { name, cooldown, rate_limit, .. }, state) =
                (&self.program.matcher.guards[*id], &self.guards[*id]);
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
                (now - oldest < per).then(|| format!("{name}: rate_limit of {count} in {}", spoken_time(per)))
            };
            self.halt_reason(*id).or_else(cooling).or_else(too_fast)
        };
        self.pause_over(trigger, guards, node).or_else(|| guards.iter().find_map(of_guard))
    }

    pub(in crate::decide) fn halt_reason(&self, guard: GuardId) -> Option<String> {
        let (name, failures) = (&self.program.matcher.guards[guard].name, self.guards[guard].failures);
        self.is_halted(guard)
            .then(|| format!("{name}: max_failures, after {failures} in a row; `cuelight resume` goes on"))
    }

    /// Counts a firing towards the guard's cooldown and rate limit.
    pub(in crate::decide) fn count_firing(&mut self, id: GuardId, node: NodeId) {
        let (program, now) = (self.program.clone(), self.header.now.engine);
        let guard = &program.matcher.guards[id];
        if guard.cooldown.is_some() {
            self.mark(id, node, |marks| marks.fired = Some(now));
        }
        let Some((_, per)) = guard.rate_limit else { return };
        let state_entry =
            |(time, seq): (i64, u64)| StateEntry::Firing { guard: guard.name.clone(), seq, time };
        while let Some(old) = self.guards[id].firings.front().copied().filter(|(time, _)| now - time >= per) {
            self.guards[id].firings.pop_front();
            self.note(state_entry(old).dropped());
        }
        let firing = (now, self.next_seq());
        self.guards[id].firings.push_back(firing);
        self.note(state_entry(firing).kept());
    }
}
