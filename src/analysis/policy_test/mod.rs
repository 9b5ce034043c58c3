//! Policy tests: timelines on a virtual clock, with the decisions that they expect and forbid.

mod coverage;
mod file;
mod junit;
mod pattern;
mod runner;
mod step;

pub use coverage::Coverage;
pub use file::{Inputs, TestFile};
pub use junit::junit;
pub use runner::{Verdict, run};
