//! Tracks whether event sources are connected, so that an outage of ours is not reported as a silent node.

use std::time::Duration;

use tokio::time::Instant;

use super::Handle;
use crate::format::SourceHealth;

pub const PULSE: Duration = Duration::from_secs(1);
/// With no pulse for this long, the process was frozen or stuck, and senders may have given up on it.
const STALL: Duration = Duration::from_secs(3);

pub struct StallDetector {
    engine: Handle,
    last_pulse: Instant,
    has_stalled: bool,
    /// When the last message of a backlog was taken, or last could not be.
    last_of_backlog: Option<Instant>,
    /// The same in the streams of source policies, whose backlogs end only by time.
    last_of_other_backlog: Option<Instant>,
}

impl StallDetector {
    pub fn new(engine: Handle) -> Self {
        Self {
            engine,
            last_pulse: Instant::now(),
            has_stalled: false,
            last_of_backlog: None,
            last_of_other_backlog: None,
        }
    }

    pub fn set_backlog(&mut self, is_in_backlog: bool) {
        self.last_of_backlog = is_in_backlog.then(Instant::now);
    }

    pub fn note_other_backlog(&mut self) {
        self.last_of_other_backlog = Some(Instant::now());
    }

    /// When to look again. A backlog that was purged has no last message to say that it is over.
    pub fn end_of_backlog(&self) -> Option<Instant> {
        self.last_of_backlog.max(self.last_of_other_backlog).map(|it| it + STALL)
    }

    pub fn pulse(&mut self) {
        self.has_stalled |= std::mem::replace(&mut self.last_pulse, Instant::now()).elapsed() > STALL;
    }

    /// The worst health of the sources since the last look, and the present one.
    pub fn look(&mut self, has_room: bool) -> (SourceHealth, SourceHealth) {
        self.pulse();
        let is_listening = self.engine.is_ready() && has_room && self.engine.health.hears_all_sources();
        if !is_listening || self.has_stalled {
            self.set_backlog(self.last_of_backlog.is_some());
        }
        self.last_of_backlog.take_if(|it| it.elapsed() >= STALL);
        self.last_of_other_backlog.take_if(|it| it.elapsed() >= STALL);
        let present = match (is_listening, self.end_of_backlog().is_some()) {
            (false, _) => SourceHealth::Disconnected,
            (true, true) => SourceHealth::CatchingUp,
            (true, false) => SourceHealth::Current,
        };
        (if std::mem::take(&mut self.has_stalled) { SourceHealth::Disconnected } else { present }, present)
    }
}
