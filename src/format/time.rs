//! The engine's own clock. Event time is a `Timestamp`, so the two cannot be mixed up.

use std::ops::{Add, Sub};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Milliseconds on a clock that a step of the system's does not move, and that goes on from one
/// owner to the next. Spans are plain milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EngineTime(pub i64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Now {
    pub wall: Timestamp,
    pub engine: EngineTime,
}

impl EngineTime {
    pub const MIN: Self = Self(i64::MIN);
}

impl Add<i64> for EngineTime {
    type Output = Self;

    fn add(self, span: i64) -> Self {
        Self(self.0.saturating_add(span))
    }
}

impl Sub<i64> for EngineTime {
    type Output = Self;

    fn sub(self, span: i64) -> Self {
        Self(self.0.saturating_sub(span))
    }
}

impl Sub for EngineTime {
    type Output = i64;

    fn sub(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0)
    }
}
