//! Timers. Ticks that were missed make one tick, as soon as it can be had.

use crate::compile::TimerSchedule;

use crate::decide::{Core, RequestId};
use crate::format::{EngineTime, SourceHealth, StateEntry};
use crate::value::{Text, Value};

/// What waits for the wall clock looks at it this often, in case it was stepped.
pub const GLANCE_MS: i64 = 60_000;

impl Core {
    /// Timers tick only in a serving engine that is free to decide, and has read its backlog.
    pub(in crate::decide) fn is_on_watch(&self) -> bool {
        self.settings.is_serving
            && self.header.is_active
            && self.active_deployment.is_none()
            && !self.scheduler.is_stopping()
            && self.has_room()
            && self.attribute_store.temporal.last_seen.source_health() != SourceHealth::CatchingUp
    }

    fn clock_of(&self, schedule: &TimerSchedule) -> i64 {
        match schedule {
            TimerSchedule::Every(_) => self.header.now.engine.0,
            TimerSchedule::Cron(..) => self.header.now.wall.as_millisecond(),
        }
    }

    pub(in crate::decide) fn next_tick(&self) -> Option<EngineTime> {
        let deadline = |(timer, due): (&crate::compile::Timer, &Option<i64>)| {
            let left = due.map_or(0, |due| due.saturating_sub(self.clock_of(&timer.schedule)));
            self.header.now.engine
                + if matches!(timer.schedule, TimerSchedule::Cron(..)) { left.min(GLANCE_MS) } else { left }
        };
        self.program.matcher.timers.iter().zip(&self.ticks).map(deadline).min()
    }

    pub(in crate::decide) fn tick(&mut self, request_id: Option<RequestId>) {
        let program = self.program.clone();
        for (index, timer) in program.matcher.timers.iter().enumerate() {
            let clock = self.clock_of(&timer.schedule);
            let last = self.ticks[index];
            let wall = self.header.now.wall;
            if last.is_some_and(|due| due > clock) {
                continue;
            }
            let due = timer.schedule.next(last.unwrap_or(clock), clock).unwrap_or(i64::MAX);
            self.ticks[index] = Some(due);
            self.note(StateEntry::Timer { timer: timer.name.clone(), rule: timer.rule.clone(), due }.kept());
            if last.is_some() {
                let data = [(Text::from("timer"), Value::Text(timer.name.clone()))].into_iter().collect();
                let time = timer.schedule.latest(wall).unwrap_or(wall);
                let chain = self.causation_depths.chain_after(None, request_id);
                self.raise(timer.event.clone(), None, data, time, chain);
            }
        }
    }

    pub(in crate::decide) fn restore_timer(&mut self, name: &Text, rule: &Text, due: i64) -> Option<()> {
        let index = self.program.matcher.timers.iter().position(|it| it.name == *name && it.rule == *rule)?;
        self.ticks[index] = Some(due);
        Some(())
    }
}
