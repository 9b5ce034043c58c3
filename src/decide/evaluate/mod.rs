//! From an envelope, a timer or a silence to decisions.

pub mod active_alerts;
pub mod alerts;
pub mod decision_log;
mod engine_events;
pub mod envelopes;
pub mod firing;
mod new_runs;
pub mod seen;
pub mod silences;
pub mod spans;
pub(super) mod spooled;
pub mod timers;
pub mod trace;
pub mod triggers;
