//! From a decision or a command to steps, and on to their results.

mod admission;
mod approvals;
pub mod deployment;
mod endings;
mod internal_steps;
mod interventions;
mod invocation;
pub mod jobs;
pub mod join_barriers;
pub mod lifecycle_states;
mod lists;
pub mod outputs;
mod pausing;
pub mod preview;
mod recheck;
pub mod redeployments;
pub(super) mod restoration;
mod retries;
pub mod run_groups;
pub mod runs;
pub mod scheduler;
mod sending;
pub mod serial_runs;
mod standing_down;
pub mod step_waits;
mod steps;
mod updates;
mod verification;
pub mod versions;
pub mod wiring;
pub mod workflows;

#[cfg(test)]
mod scheduler_tests;
