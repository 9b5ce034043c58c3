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
    pub is_in_backlog: bool,
}

impl StallDetector {
    pub fn new(engine: Handle) -> Self {
        Self { engine, last_pulse: Instant::now(), has_stalled: false, is_in_backlog: false }
    }

    pub fn pulse(&mut self) {
        self.has_stalled |= std::mem::replace(&mut self.last_pulse, Instant::now()).elapsed() > STALL;
    }

    /// The worst health of the sources since the last look, and the present one.
    pub fn look(&mut self, has_room: bool) -> (SourceHealth, SourceHealth) {
        self.pulse();
        let present = match (self.engine.is_ready() && has_room, self.is_in_backlog) {
            (false, _) => SourceHealth::Disconnected,
            (true, true) => SourceHealth::CatchingUp,
            (true, false) => SourceHealth::Current,
        };
        (if std::mem::take(&mut self.has_stalled) { SourceHealth::Disconnected } else { present }, present)
    }
}
