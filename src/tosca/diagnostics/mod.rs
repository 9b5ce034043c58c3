//! Places in the user's files, and the problems found there.

mod nearest;
mod problems;

pub use nearest::{did_you_mean, nearest};
pub use problems::{Problems, Severity};

/// A stretch of bytes in one file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub file: u32,
    pub start: u32,
    pub end: u32,
}
