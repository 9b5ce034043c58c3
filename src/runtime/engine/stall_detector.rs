//! Whether the engine can tell a node's silence from its own deafness.

use std::time::Duration;

use tokio::time::Instant;

use super::Handle;
use crate::format::Sight;

pub const PULSE: Duration = Duration::from_secs(1);
/// With no pulse for this long, the process was frozen or stuck, and senders may have given up on it.
const STALL: Duration = Duration::from_secs(3);

pub struct Vigil {
    engine: Handle,
    last_pulse: Instant,
    has_stalled: bool,
    pub is_in_backlog: bool,
}

impl Vigil {
    pub fn new(engine: Handle) -> Self {
        Self { engine, last_pulse: Instant::now(), has_stalled: false, is_in_backlog: false }
    }

    pub fn pulse(&mut self) {
        self.has_stalled |= std::mem::replace(&mut self.last_pulse, Instant::now()).elapsed() > STALL;
    }

    /// The worst sight since the last look, and the present one.
    pub fn look(&mut self, has_room: bool) -> (Sight, Sight) {
        self.pulse();
        let present = match (self.engine.is_ready() && has_room, self.is_in_backlog) {
            (false, _) => Sight::Blind,
            (true, true) => Sight::Behind,
            (true, false) => Sight::Clear,
        };
        (if std::mem::take(&mut self.has_stalled) { Sight::Blind } else { present }, present)
    }
}
