//! Timers. Ticks that were missed make one tick, as soon as it can be had.

use crate::compile::Rhythm;
use crate::decide::chains::Chain;
use crate::decide::{Core, Ticket};
use crate::format::{Fact, Sight};
use crate::value::{Text, Value};

/// What waits for the wall clock looks at it this often, in case it was stepped.
pub const GLANCE_MS: i64 = 60_000;

impl Core {
    /// Timers tick only in a serving engine that is free to decide, and has read its backlog.
    pub(in crate::decide) fn is_on_watch(&self) -> bool {
        self.settings.resumes_backlog
            && self.header.is_active
            && self.underway.is_none()
            && !self.scheduler.is_stopping
            && self.scheduler.has_room()
            && self.live.past.hearing.sight() != Sight::Behind
    }

    fn clock_of(&self, rhythm: &Rhythm) -> i64 {
        match rhythm {
            Rhythm::Every(_) => self.header.now.engine,
            Rhythm::Cron(..) => self.header.now.wall.as_millisecond(),
        }
    }

    pub(in crate::decide) fn next_tick(&self) -> Option<i64> {
        let deadline = |(timer, due): (&crate::compile::Timer, &Option<i64>)| {
            let left = due.map_or(0, |due| due.saturating_sub(self.clock_of(&timer.rhythm)));
            self.header.now.engine
                + if matches!(timer.rhythm, Rhythm::Cron(..)) { left.min(GLANCE_MS) } else { left }
        };
        self.program.matcher.timers.iter().zip(&self.ticks).map(deadline).min()
    }

    pub(in crate::decide) fn tick(&mut self, ticket: Option<Ticket>) {
        let program = self.program.clone();
        for (index, timer) in program.matcher.timers.iter().enumerate() {
            let (clock, last, wall) = (self.clock_of(&timer.rhythm), self.ticks[index], self.header.now.wall);
            if last.is_some_and(|due| due > clock) {
                continue;
            }
            let due = timer.rhythm.next(last.unwrap_or(clock), clock).unwrap_or(i64::MAX);
            self.ticks[index] = Some(due);
            self.note(Fact::Timer { timer: timer.name.clone(), rule: timer.rule.clone(), due }.kept());
            if last.is_some() {
                let data = [(Text::from("timer"), Value::Text(timer.name.clone()))].into_iter().collect();
                let time = timer.rhythm.latest(wall).unwrap_or(wall);
                self.raise(timer.event.clone(), None, data, time, Chain { depth: 0, ticket });
            }
        }
    }

    pub(in crate::decide) fn restore_timer(&mut self, name: &Text, rule: &Text, due: i64) -> Option<()> {
        let index = self.program.matcher.timers.iter().position(|it| it.name == *name && it.rule == *rule)?;
        self.ticks[index] = Some(due);
        Some(())
    }
}
