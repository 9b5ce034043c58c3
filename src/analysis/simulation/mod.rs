//! The decision core on a virtual clock. Nodes start adopted, and operations succeed at once.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::compile::Program;
use crate::decide::{Arrival, Core, Input, RequestId, Settings};
use crate::format::{Envelope, Header, Mode, Now, Report, Row, Source, SourceHealth, StepResult};
use crate::graph::AttributeStore;

const REQUEST_ID: RequestId = 0;

pub struct Simulation {
    core: Core,
    /// The time of envelopes that give none, until one does.
    start: Timestamp,
    latest: Option<Timestamp>,
    now: Option<Now>,
    inputs: usize,
}

impl Simulation {
    pub fn new(program: Arc<Program>, start: Timestamp) -> Self {
        // Adoption precedes every envelope, whatever its time.
        let header =
            Header { template: 1, now: Now { wall: Timestamp::MIN, engine: 0 }, ..Header::default() };
        let mut core = Core::new(program, Settings::default(), header);
        core.adopt_all();
        Self { core, start, latest: None, now: None, inputs: 0 }
    }

    pub fn into_attributes(self) -> AttributeStore {
        self.core.into_attributes()
    }

    /// Decides what falls due before the envelope, then the envelope, with all that their runs lead to.
    pub fn feed(&mut self, envelope: &Envelope<'_>, visit: &mut impl FnMut(Report)) {
        let now = self.move_clock(envelope.time);
        while let Some(due) = self.due_before(now) {
            visit(self.report_on(|core| core.apply(Input::Time(due, Some(REQUEST_ID)))));
        }
        visit(self.report_on(|core| {
            core.apply(Input::Time(now, Some(REQUEST_ID)));
            core.apply(Input::Envelope(envelope, &arrival(now, Some(REQUEST_ID))));
        }));
    }

    /// The same with no reports, so a reason is put into words only for [`Self::take_history`].
    pub fn decide(&mut self, envelope: &Envelope<'_>) {
        let now = self.pass_time(envelope.time);
        self.core.apply(Input::Envelope(envelope, &arrival(now, None)));
        self.finish_runs();
    }

    pub fn pass_time(&mut self, time: Option<Timestamp>) -> Now {
        let (earlier, now) = (self.now, self.move_clock(time));
        if earlier != Some(now) {
            while let Some(due) = self.due_before(now) {
                self.core.apply(Input::Time(due, None));
                self.finish_runs();
            }
            self.core.apply(Input::Time(now, None));
        }
        now
    }

    pub fn take_history(&mut self) -> Vec<Row> {
        self.core.take().commit.changes.history
    }

    /// The clock never runs back, so an envelope out of order is a late one. No time passes before
    /// the first envelope that gives one.
    fn move_clock(&mut self, time: Option<Timestamp>) -> Now {
        let (earlier, engine) = (self.latest, self.now.map_or(0, |it| it.engine));
        self.latest = self.latest.max(time);
        let wall = self.latest.unwrap_or(self.start);
        let now = Now {
            wall,
            engine: engine + earlier.map_or(0, |it| wall.as_millisecond() - it.as_millisecond()),
        };
        if self.now.replace(now).is_none() {
            self.core.apply(Input::Time(now, None));
            self.core.apply(Input::SourceHealth(SourceHealth::Current));
        }
        now
    }

    fn due_before(&self, now: Now) -> Option<Now> {
        let engine = self.core.deadline().filter(|due| *due <= now.engine)?;
        Some(Now { wall: now.wall - SignedDuration::from_millis(now.engine - engine), engine })
    }

    fn report_on(&mut self, input: impl FnOnce(&mut Core)) -> Report {
        // Nothing is stored, so what would be is only dropped now and then.
        self.inputs += 1;
        if self.inputs.is_multiple_of(4096) {
            self.core.take();
        }
        self.core.open_report(REQUEST_ID, Mode::Wait);
        input(&mut self.core);
        self.core.release_report(REQUEST_ID);
        self.finish_runs();
        self.core.take_report().unwrap_or_default()
    }

    fn finish_runs(&mut self) {
        while self.core.running() > 0 {
            let steps = self.core.take_steps();
            if steps.is_empty() {
                return;
            }
            steps.iter().for_each(|step| self.core.apply(Input::Result(step.run, StepResult::succeeded())));
        }
    }
}

fn arrival(now: Now, request_id: Option<RequestId>) -> Arrival {
    Arrival { source: Some(Source::Notify), stored: now.wall, sequence: None, request_id, by: None }
}
