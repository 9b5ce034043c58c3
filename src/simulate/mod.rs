//! The decision core on a virtual clock. Nodes start adopted, and operations succeed at once.

use std::sync::Arc;

use jiff::Timestamp;

use crate::decide::{Arrival, Core, Settings};
use crate::matcher::Program;
use crate::record::{Envelope, Header, Mode, Now, Reply, Report, Source, StepResult};
use crate::topology::Live;

pub struct Simulation {
    core: Core,
    /// The time of envelopes that give none, until one does.
    start: Timestamp,
    latest: Option<Timestamp>,
}

impl Simulation {
    pub fn new(program: Arc<Program>, start: Timestamp) -> Self {
        // Adoption precedes every envelope, whatever its time.
        let header = Header { now: Now { wall: Timestamp::MIN, engine: 0 }, ..Header::default() };
        let mut core = Core::new(program, Settings::default(), header);
        core.adopt_all();
        Self { core, start, latest: None }
    }

    pub fn into_attributes(self) -> Live {
        self.core.into_attributes()
    }

    /// Decides an envelope, and all that its runs lead to.
    pub fn feed(&mut self, envelope: &Envelope<'_>) -> Report {
        // The clock never runs back, so an envelope out of order is a late one.
        self.latest = self.latest.max(envelope.time);
        let wall = self.latest.unwrap_or(self.start);
        self.core.advance_to(Now { wall, engine: wall.as_millisecond() });
        self.core.open_report(0, Mode::Wait);
        let arrival = Arrival { source: Some(Source::Notify), stored: wall, sequence: None, ticket: Some(0) };
        self.core.handle_envelope(envelope, &arrival);
        self.core.release_report(0);
        loop {
            let batch = self.core.take();
            let done = batch
                .replies
                .into_iter()
                .find_map(|(_, reply)| if let Reply::Done(it) = reply { Some(it) } else { None });
            if done.is_some() || batch.steps.is_empty() {
                return done.unwrap_or_default();
            }
            batch.steps.iter().for_each(|step| self.core.handle_result(step.run, StepResult::succeeded()));
        }
    }
}
