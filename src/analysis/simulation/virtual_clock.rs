//! A core on a clock that its caller moves. Its nodes start adopted, and nothing is stored or run.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::compile::Program;
use crate::decide::{Core, Input, RequestId, Settings};
use crate::format::{EngineTime, Header, Now, SourceHealth, StepResult};

pub struct VirtualClock {
    pub core: Core,
    /// The results on their way, by their time and run.
    results: BTreeMap<(EngineTime, u64), StepResult>,
}

impl VirtualClock {
    pub fn new(program: Arc<Program>, adopted: Timestamp) -> Self {
        let header =
            Header { template: 1, now: Now { wall: adopted, ..Now::default() }, ..Header::default() };
        let mut core = Core::new(program, Settings::default(), header);
        core.adopt_all();
        core.apply(Input::SourceHealth(SourceHealth::Current));
        Self { core, results: BTreeMap::new() }
    }

    pub fn now(&self) -> Now {
        self.core.header().now
    }

    /// The next moment up to `end` at which the core has work, or a result is due.
    pub fn next_moment(&self, end: Now) -> Option<Now> {
        let due = self.core.deadline().into_iter().chain(self.results.keys().next().map(|it| it.0)).min()?;
        let engine = due.max(self.now().engine);
        (due <= end.engine)
            .then(|| Now { wall: end.wall - SignedDuration::from_millis(end.engine - engine), engine })
    }

    pub fn set(&mut self, now: Now, request_id: Option<RequestId>) {
        self.core.apply(Input::Time(now, request_id));
    }

    /// Has the run's step end after so many milliseconds, in the place of any end that it was to have.
    pub fn end_step(&mut self, run: u64, takes: i64, result: StepResult) {
        self.results.retain(|(_, own), _| *own != run);
        self.results.insert((self.now().engine + takes, run), result);
    }

    /// False when no result is due.
    pub fn deliver_result(&mut self) -> bool {
        let now = self.now().engine;
        let due = self.results.first_entry().filter(|it| it.key().0 <= now).map(|it| it.remove_entry());
        due.map(|((_, run), result)| self.core.apply(Input::Result(run, result))).is_some()
    }

    /// Has every step succeed at once, up to the last that follows from those.
    pub fn succeed_all(&mut self) {
        while let steps @ [_, ..] = &self.core.take_steps()[..] {
            for step in steps {
                self.core.apply(Input::Result(step.run, StepResult::succeeded()));
            }
        }
    }
}
