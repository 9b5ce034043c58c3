//! The ways to write an expression: YAML values and calls, the clauses of TOSCA 1.x, and text.

mod clauses;
mod positions;
mod text;
mod values;

use std::ops::RangeInclusive;

pub use text::is_literal;
pub use values::is_call;

use crate::tosca::diagnostics::Problems;
use crate::value::Table;

/// What the file that holds an expression says about it.
#[derive(Clone, Copy, Default)]
pub struct Dialect<'a> {
    /// As in TOSCA 2.0: every function has a `$`, and whatever has one is a function.
    pub needs_dollar: bool,
    /// The functions that the template declares, with how many arguments each signature takes.
    pub functions: Option<&'a Table<Vec<RangeInclusive<usize>>>>,
    /// The file's text, for finding a column inside a string.
    pub source: &'a str,
}

pub struct Syntax<'a> {
    pub dialect: Dialect<'a>,
    pub problems: &'a mut Problems,
}
