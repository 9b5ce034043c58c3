//! The decision core on a virtual clock. Nodes start adopted, and operations succeed at once.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::decide::{Arrival, Core, Settings, Ticket};
use crate::matcher::Program;
use crate::record::{Envelope, Header, Mode, Now, Reply, Report, Sight, Source, StepResult};
use crate::topology::Live;

const TICKET: Ticket = 0;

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

    pub fn into_attributes(self) -> Live {
        self.core.into_attributes()
    }

    /// Decides what falls due before the envelope, then the envelope, with all that their runs lead to.
    pub fn feed(&mut self, envelope: &Envelope<'_>, visit: &mut impl FnMut(Report)) {
        let now = self.time_of(envelope);
        if self.now.replace(now).is_none() {
            self.core.advance_to(now);
            self.core.handle_sight(Sight::Clear);
        }
        while let Some(engine) = self.core.deadline().filter(|due| *due <= now.engine) {
            let wall = now.wall - SignedDuration::from_millis(now.engine - engine);
            visit(self.report_on(|core| core.advance_for(Now { wall, engine }, Some(TICKET))));
        }
        let arrival = Arrival {
            source: Some(Source::Notify),
            stored: now.wall,
            sequence: None,
            ticket: Some(TICKET),
            by: None,
        };
        visit(self.report_on(|core| {
            core.advance_for(now, Some(TICKET));
            core.handle_envelope(envelope, &arrival);
        }));
    }

    /// The clock never runs back, so an envelope out of order is a late one. No time passes before
    /// the first envelope that gives one.
    fn time_of(&mut self, envelope: &Envelope<'_>) -> Now {
        let (earlier, engine) = (self.latest, self.now.map_or(0, |it| it.engine));
        self.latest = self.latest.max(envelope.time);
        let wall = self.latest.unwrap_or(self.start);
        Now { wall, engine: engine + earlier.map_or(0, |it| wall.as_millisecond() - it.as_millisecond()) }
    }

    fn report_on(&mut self, input: impl FnOnce(&mut Core)) -> Report {
        // Nothing is stored, so what would be is only dropped now and then.
        self.inputs += 1;
        if self.inputs.is_multiple_of(4096) {
            self.core.take();
        }
        self.core.open_report(TICKET, Mode::Wait);
        input(&mut self.core);
        self.core.release_report(TICKET);
        let mut report = Report::default();
        loop {
            let batch = self.core.take_effects();
            for (_, reply) in batch.replies {
                if let Reply::Done(done) = reply {
                    report = done;
                }
            }
            if batch.steps.is_empty() {
                return report;
            }
            batch.steps.iter().for_each(|step| self.core.handle_result(step.run, StepResult::succeeded()));
        }
    }
}
