//! Questions to a template or to the past. They use the core, and run no operation.

pub mod diagram;
pub mod diff;
pub mod policy_test;
pub mod replay;
pub mod simulation;
