//! Envelopes on a virtual clock that follows their times. Operations succeed at once.

mod virtual_clock;

use std::sync::Arc;

use jiff::Timestamp;

pub use virtual_clock::VirtualClock;

use crate::compile::Program;
use crate::decide::{Arrival, GraphReplica, Input, RequestId};
use crate::format::{Envelope, Mode, Now, Report, Row, Source};

const REQUEST_ID: RequestId = 0;

pub struct Simulation {
    clock: VirtualClock,
    /// The time of envelopes that give none, until one does.
    start: Timestamp,
    latest: Option<Timestamp>,
    has_begun: bool,
    inputs: usize,
}

impl Simulation {
    pub fn new(program: Arc<Program>, start: Timestamp) -> Self {
        // Adoption precedes every envelope, whatever its time.
        Self {
            clock: VirtualClock::new(program, Timestamp::MIN),
            start,
            latest: None,
            has_begun: false,
            inputs: 0,
        }
    }

    pub fn into_replica(self) -> GraphReplica {
        self.clock.core.into_replica()
    }

    /// Decides what falls due before the envelope, then the envelope, with all that their runs lead to.
    pub fn feed(&mut self, envelope: &Envelope<'_>, visit: &mut impl FnMut(Report)) {
        let now = self.time_of(envelope.time);
        while let Some(due) = self.clock.next_moment(now) {
            visit(self.report_on(|clock| clock.set(due, Some(REQUEST_ID))));
        }
        visit(self.report_on(|clock| {
            clock.set(now, Some(REQUEST_ID));
            clock.core.apply(Input::Envelope(envelope, &arrival(now, Some(REQUEST_ID))));
        }));
    }

    /// The same with no reports, so a reason is put into words only for [`Self::take_history`].
    pub fn decide(&mut self, envelope: &Envelope<'_>) {
        let now = self.pass_time(envelope.time);
        self.clock.core.apply(Input::Envelope(envelope, &arrival(now, None)));
        self.clock.succeed_all();
    }

    pub fn pass_time(&mut self, time: Option<Timestamp>) -> Now {
        if self.has_begun && time <= self.latest {
            return self.clock.now();
        }
        let now = self.time_of(time);
        while let Some(due) = self.clock.next_moment(now) {
            self.clock.set(due, None);
            self.clock.succeed_all();
        }
        self.clock.set(now, None);
        now
    }

    pub fn take_history(&mut self) -> Vec<Row> {
        self.clock.core.take().commit.changes.history
    }

    /// The clock never runs back, so an envelope out of order is a late one. No time passes before
    /// the first envelope that gives one.
    fn time_of(&mut self, time: Option<Timestamp>) -> Now {
        let earlier = self.latest;
        self.latest = self.latest.max(time);
        let wall = self.latest.unwrap_or(self.start);
        let passed = earlier.map_or(0, |it| wall.as_millisecond() - it.as_millisecond());
        let now = Now { wall, engine: self.clock.now().engine + passed };
        if !std::mem::replace(&mut self.has_begun, true) {
            self.clock.set(now, None);
        }
        now
    }

    fn report_on(&mut self, input: impl FnOnce(&mut VirtualClock)) -> Report {
        // Nothing is stored, so what would be is only dropped now and then.
        self.inputs += 1;
        if self.inputs.is_multiple_of(4096) {
            self.clock.core.take();
        }
        let earlier = self.clock.core.header().last_seq;
        self.clock.core.open_report(REQUEST_ID, Mode::Wait);
        input(&mut self.clock);
        self.clock.core.release_report(REQUEST_ID);
        self.clock.succeed_all();
        self.clock.core.dismiss_clients_after(earlier);
        self.clock.core.take_report().unwrap_or_default()
    }
}

fn arrival(now: Now, request_id: Option<RequestId>) -> Arrival {
    Arrival { source: Some(Source::Notify), stored: now.wall, sequence: None, request_id, by: None }
}
