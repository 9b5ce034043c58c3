//! One expression tree for values and conditions, however they were written.
//!
//! `R` is how the tree refers to the graph: by name as written ([`Reference`]), or by index once
//! it is bound. The graph itself is seen only through [`Scope`].

mod apply;
mod evaluate;
mod fit;
mod formula;
mod interpolation;
mod judge;
mod print;
mod rule;
mod signatures;
mod syntax;
mod tree;
mod typing;

use std::sync::Arc;

use super::diagnostics::Span;
use crate::value::{Arithmetic, Constraint, Operator, Text, Value};

pub use apply::look_up;
pub use evaluate::{EvalError, Scope};
pub use formula::{Formula, Method, Query, Reference, Window};
pub use interpolation::{Interpolation, Piece};
pub use judge::{Finding, Truth, explain};
pub use rule::Validation;
pub use syntax::{Dialect, Syntax, is_call};

#[derive(Clone, Debug)]
pub struct Expr<R> {
    pub span: Span,
    pub kind: Kind<R>,
}

#[derive(Clone, Debug)]
pub enum Kind<R> {
    Value(Value),
    /// A value that is not there, such as an input that was not given.
    Unset,
    /// Something that only the scope knows, with its arguments.
    Read(R, Vec<Expr<R>>),
    /// The event's data under a path.
    Event(Vec<Text>),
    Call(Function, Vec<Expr<R>>),
    All(Vec<Expr<R>>),
    Any(Vec<Expr<R>>),
    Not(Box<Expr<R>>),
    Test(Arc<Test<R>>),
}

/// Functions of their arguments alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    List,
    /// Keys and values in turn.
    Map,
    /// A collection, then the keys that lead into it.
    Index,
    Concat,
    Join,
    Token,
    Length,
    Count,
    Union,
    Intersection,
    Arithmetic(Arithmetic),
    Average,
    Min,
    Max,
    Round,
    Floor,
    Ceil,
    Xor,
    Default,
    IsSet,
    If,
    FromJson,
}

#[derive(Debug)]
pub struct Test<R> {
    /// How a reason names the subject.
    pub label: Text,
    /// The label is a statement, such as `. is_a Database`, and the test asks whether it is true.
    pub is_statement: bool,
    pub subject: Expr<R>,
    pub operator: Operator,
    pub operand: Expr<R>,
    /// The typed and compiled form, when the operand is constant.
    pub prepared: Option<Constraint>,
}

impl Function {
    /// Whether it can have a result although an argument has no value.
    pub fn takes_missing_values(self) -> bool {
        matches!(self, Self::Default | Self::IsSet | Self::If)
    }

    /// Whether it also takes a selection and the value to read on each of its members.
    pub fn aggregates(self) -> bool {
        matches!(self, Self::Arithmetic(Arithmetic::Add) | Self::Average | Self::Min | Self::Max)
    }
}

impl<R> Expr<R> {
    pub fn value(span: Span, value: Value) -> Self {
        Self { span, kind: Kind::Value(value) }
    }

    pub fn unset(span: Span) -> Self {
        Self { span, kind: Kind::Unset }
    }

    pub fn as_value(&self) -> Option<&Value> {
        if let Kind::Value(value) = &self.kind { Some(value) } else { None }
    }

    pub fn as_text(&self) -> Option<&Text> {
        if let Kind::Value(Value::Text(text) | Value::Plain(text)) = &self.kind { Some(text) } else { None }
    }

    /// The expressions directly inside this one.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let (listed, pair): (&[Self], _) = match &self.kind {
            Kind::Value(_) | Kind::Unset | Kind::Event(_) => (&[], None),
            Kind::Read(_, parts) | Kind::Call(_, parts) | Kind::All(parts) | Kind::Any(parts) => {
                (parts, None)
            }
            Kind::Not(inner) => (std::slice::from_ref(inner), None),
            Kind::Test(test) => (&[], Some([&test.subject, &test.operand])),
        };
        listed.iter().chain(pair.into_iter().flatten())
    }

    /// Calls `visit` on this expression and on every one inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.parts().for_each(|part| part.walk(visit));
    }

    /// Whether `is_wanted` holds for this expression or for one inside it.
    pub fn holds(&self, is_wanted: &impl Fn(&Kind<R>) -> bool) -> bool {
        is_wanted(&self.kind) || self.parts().any(|part| part.holds(is_wanted))
    }

    /// The conditions that must all hold for this one to hold.
    pub fn conjuncts(&self) -> Vec<&Self> {
        match &self.kind {
            Kind::All(parts) => parts.iter().flat_map(Self::conjuncts).collect(),
            _ => vec![self],
        }
    }

    pub fn is_constant(&self) -> bool {
        !self.holds(&|kind| matches!(kind, Kind::Unset | Kind::Read(..) | Kind::Event(_)))
    }

    pub fn reads_event(&self) -> bool {
        self.holds(&|kind| matches!(kind, Kind::Event(_)))
    }
}

#[cfg(test)]
mod tests;
