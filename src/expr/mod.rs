//! One expression tree for values and conditions, however they were written.
//!
//! `R` is how the tree refers to the graph: by name as written ([`Reference`]), or by index once
//! it is bound. The graph itself is seen only through [`Scope`].

mod clauses;
mod evaluate;
mod fit;
mod functions;
mod judge;
mod text;

use std::fmt;
use std::sync::Arc;

use crate::source::Span;
use crate::value::{Constraint, Operator, Text, Value};

pub use clauses::{read_condition, read_constraints};
pub use evaluate::{Gap, Scope};
pub use functions::{is_call, read_value};
pub use judge::{Finding, Truth, explain};

/// An expression as the template wrote it.
pub type Formula = Expr<Reference>;

#[derive(Clone)]
pub struct Expr<R> {
    pub span: Span,
    pub kind: Kind<R>,
}

#[derive(Clone)]
pub enum Kind<R> {
    Value(Value),
    /// A value that is not there, such as an input that was not given.
    Unset,
    Read(R),
    /// The event's data under a path.
    Event(Vec<Text>),
    Call(Function, Vec<Expr<R>>),
    All(Vec<Expr<R>>),
    Any(Vec<Expr<R>>),
    Not(Box<Expr<R>>),
    Test(Arc<Test<R>>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Function {
    List,
    /// Keys and values in turn.
    Map,
    /// A collection, then the keys that lead into it.
    Index,
    Concat,
    Join,
    Token,
}

pub struct Test<R> {
    /// How a reason names the subject.
    pub label: Text,
    pub subject: Expr<R>,
    pub operator: Operator,
    pub operand: Expr<R>,
    /// The typed and compiled form, when the operand is constant.
    pub prepared: Option<Constraint>,
}

#[derive(Clone)]
pub enum Reference {
    Input(Vec<Text>),
    /// A name in a clause: an attribute, or else a property, of the watched node.
    Named(Vec<Text>),
    Property(Text, Vec<Text>),
    Attribute(Text, Vec<Text>),
    NodesOfType(Text),
}

impl<R> Expr<R> {
    pub fn value(span: Span, value: Value) -> Self {
        Self { span, kind: Kind::Value(value) }
    }

    pub fn as_value(&self) -> Option<&Value> {
        if let Kind::Value(value) = &self.kind { Some(value) } else { None }
    }

    /// Calls `visit` on this expression and on every one inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        match &self.kind {
            Kind::Value(_) | Kind::Unset | Kind::Read(_) | Kind::Event(_) => {}
            Kind::Call(_, parts) | Kind::All(parts) | Kind::Any(parts) => {
                parts.iter().for_each(|part| part.walk(visit));
            }
            Kind::Not(inner) => inner.walk(visit),
            Kind::Test(test) => {
                test.subject.walk(visit);
                test.operand.walk(visit);
            }
        }
    }

    pub fn reads(&self) -> Vec<&R> {
        let mut reads = Vec::new();
        self.walk(&mut |part| {
            if let Kind::Read(place) = &part.kind {
                reads.push(place);
            }
        });
        reads
    }

    pub fn is_constant(&self) -> bool {
        let mut is_constant = true;
        self.walk(&mut |part| {
            is_constant &= !matches!(part.kind, Kind::Unset | Kind::Read(_) | Kind::Event(_));
        });
        is_constant
    }
}

impl Formula {
    pub fn test(subject: Formula, operator: Operator, operand: Formula) -> Self {
        let (label, span) = (subject.to_string().into(), operand.span);
        let test = Test { label, subject, operator, operand, prepared: None };
        Self { span, kind: Kind::Test(Arc::new(test)) }
    }
}

/// A short name for the value, as a reason shows it.
impl fmt::Display for Formula {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Reference::*;
        match &self.kind {
            Kind::Value(value) => out.write_str(&value.brief()),
            Kind::Event(path) => write!(out, "event:{}", path.join(".")),
            Kind::Read(Named(path)) => out.write_str(&path.join(".")),
            Kind::Read(Input(path)) => write!(out, "input {}", path.join(".")),
            Kind::Read(Property(entity, path) | Attribute(entity, path)) => {
                write!(out, "{entity}.{}", path.join("."))
            }
            Kind::Call(Function::Concat, _) => out.write_str("concat(…)"),
            Kind::Call(Function::Join, _) => out.write_str("join(…)"),
            Kind::Call(Function::Token, _) => out.write_str("token(…)"),
            _ => out.write_str("the value"),
        }
    }
}
