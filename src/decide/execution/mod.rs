//! From a decision or a command to steps, and on to their results.

mod admission;
pub mod deployment;
mod interventions;
mod invocation;
pub mod jobs;
pub mod join_barriers;
pub mod lifecycle_states;
pub mod outputs;
mod pausing;
pub mod preview;
mod recheck;
pub(super) mod restoration;
mod retries;
pub mod run_groups;
pub mod runs;
pub mod scheduler;
mod steps;
mod updates;
pub mod versions;
pub mod wiring;
pub mod workflows;

#[cfg(test)]
mod scheduler_tests;
