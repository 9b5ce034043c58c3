//! Policy tests: timelines on a virtual clock, with the decisions that they expect and forbid.

mod course;
mod coverage;
mod file;
mod junit;
mod pattern;
mod step;

pub use course::{Verdict, run};
pub use coverage::Coverage;
pub use file::{Inputs, TestFile};
pub use junit::junit;
