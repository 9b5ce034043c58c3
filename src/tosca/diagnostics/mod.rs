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

impl Span {
    /// The line of its file's text on which it begins, from 1.
    pub fn line_in(self, text: &str) -> usize {
        text.get(..self.start as usize).unwrap_or_default().matches('\n').count() + 1
    }
}
