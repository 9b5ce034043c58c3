//! From a decision or a command to steps, and on to their results.

pub mod deployment;
pub mod invocation;
pub mod jobs;
pub mod join_barriers;
pub mod lifecycle_states;
pub mod outputs;
pub mod preview;
pub mod run_groups;
pub mod runs;
pub mod scheduler;
pub mod steps;
pub mod workflows;
