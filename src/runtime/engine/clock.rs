//! Wall time, and engine time, which only moves forward and goes on from where it was stored.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::format::{EngineTime, Header, Now};

#[derive(Clone, Copy)]
pub struct Clock {
    started: Instant,
    engine_at_start: EngineTime,
}

impl Clock {
    /// Only the system's clock can tell how long the engine was down.
    pub fn resume(stored: Header) -> Self {
        let down = (Timestamp::now().as_millisecond() - stored.now.wall.as_millisecond()).max(0);
        Self::starting_at(stored.now.engine + down)
    }

    pub fn starting_at(engine_time: EngineTime) -> Self {
        Self { started: Instant::now(), engine_at_start: engine_time }
    }

    pub fn now(&self) -> Now {
        Now {
            wall: Timestamp::now(),
            engine: self.engine_at_start + self.started.elapsed().as_millis() as i64,
        }
    }

    pub fn instant_of(&self, engine_time: EngineTime) -> Instant {
        self.started + Duration::from_millis((engine_time - self.engine_at_start).max(0).unsigned_abs())
    }
}
