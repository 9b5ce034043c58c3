//! An expression as it was written. Its constructors give each meaning one tree, whatever the syntax.

use std::sync::Arc;

use super::{Expr, Function, Kind, Test};
use crate::tosca::diagnostics::Span;
use crate::value::{Operator, Text, Value, brief};

pub type Formula = Expr<Reference>;

#[derive(Clone, Debug, PartialEq)]
pub enum Reference {
    /// A name in a clause: an attribute, or else a property, of the current node.
    Named(Vec<Text>),
    Query(Query),
}

/// Functions that need the template or the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Query {
    Input,
    /// `$value`: what a validation clause judges.
    Subject,
    /// `$self`.
    This,
    /// `SELF`, which differs from `$self` inside a capability: it is the node there.
    Holder,
    /// The node that is being decided, also inside a selection.
    TriggerTarget,
    FromNode,
    FromGroup,
    /// This and the next four take a start, and then the words of a path from it.
    Follow,
    Property,
    Attribute,
    Artifact,
    OperationOutput,
    /// A condition with `period`, `evaluations` and `method`.
    Windowed(Window),
    Over(Method),
    HeldFor,
    EventCount,
    SilentFor,
    AvailableAllocation,
    Nodes,
    Groups,
    Outgoing,
    Incoming,
    NodesOfType,
    GroupMembers,
    IsA,
    HasRelationship,
    NodeIndex,
    RelationshipIndex,
    AllHandlersSucceeded,
    AnyHandlerFailed,
    Now,
    During,
    AlertActive,
    Upstream,
    Downstream,
}

/// How the values written in a period make one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Average,
    Min,
    Max,
    Sum,
    Count,
    Last,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// In milliseconds.
    pub period: i64,
    pub evaluations: u32,
    pub method: Method,
}

impl Method {
    pub const NAMES: [&str; 6] = ["average", "min", "max", "sum", "count", "last"];

    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "average" | "avg" | "mean" => Self::Average,
            "min" | "minimum" => Self::Min,
            "max" | "maximum" => Self::Max,
            "sum" => Self::Sum,
            "count" => Self::Count,
            "last" => Self::Last,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

impl Formula {
    pub fn query(span: Span, query: Query, arguments: Vec<Self>) -> Self {
        Self { span, kind: Kind::Read(Reference::Query(query), arguments) }
    }

    pub fn named(span: Span, path: Vec<Text>) -> Self {
        Self { span, kind: Kind::Read(Reference::Named(path), Vec::new()) }
    }

    pub fn word(span: Span, word: &str) -> Self {
        Self::value(span, Value::text(word))
    }

    pub fn as_query(&self) -> Option<(Query, &[Self])> {
        if let Kind::Read(Reference::Query(query), arguments) = &self.kind {
            Some((*query, arguments))
        } else {
            None
        }
    }

    pub fn test(subject: Self, operator: Operator, operand: Self) -> Self {
        let label = match &subject.kind {
            Kind::Read(Reference::Named(path), _) => path.join("."),
            _ => subject.to_string().trim_start_matches(".:").to_owned(),
        };
        let is_statement = subject.is_condition() && operator == Operator::Equal && is_true(&operand);
        let span = operand.span;
        let test =
            Test { label: brief(&label).into(), is_statement, subject, operator, operand, prepared: None };
        Self { span, kind: Kind::Test(Arc::new(test)) }
    }

    /// *And* or *or* over the parts. One part stands for itself.
    pub(super) fn connected(span: Span, connect: fn(Vec<Self>) -> Kind<Reference>, parts: Vec<Self>) -> Self {
        match <[Self; 1]>::try_from(parts) {
            Ok([only]) => only,
            Err(parts) => Self { span, kind: connect(parts.into_iter().map(Self::into_condition).collect()) },
        }
    }

    pub(super) fn negated(self, span: Span) -> Self {
        Self { span, kind: Kind::Not(Box::new(self.into_condition())) }
    }

    /// The condition as one that must hold over a window of time.
    pub fn over_window(self, window: Window) -> Self {
        Self::query(self.span, Query::Windowed(window), vec![self])
    }

    /// A value where a condition is expected asks whether it is true.
    pub fn into_condition(self) -> Self {
        if matches!(self.kind, Kind::All(_) | Kind::Any(_) | Kind::Not(_) | Kind::Test(_) | Kind::Unset) {
            return self;
        }
        let truth = Self::value(self.span, Value::Plain("true".into()));
        Self::test(self, Operator::Equal, truth)
    }

    /// Whether its form alone shows that it is true or false.
    pub fn is_condition(&self) -> bool {
        use Query::*;
        matches!(
            self.kind,
            Kind::All(_)
                | Kind::Any(_)
                | Kind::Not(_)
                | Kind::Test(_)
                | Kind::Call(Function::Xor | Function::IsSet, _)
        ) || matches!(
            self.as_query(),
            Some((
                IsA | HasRelationship
                    | AllHandlersSucceeded
                    | AnyHandlerFailed
                    | HeldFor
                    | SilentFor
                    | During
                    | AlertActive,
                _
            ))
        )
    }

    /// Goes on from this expression by `words`. A path that goes on from a path is one path.
    pub(super) fn continued(mut self, span: Span, reading: Query, words: Vec<Self>) -> Self {
        let mut words = words.into_iter().map(Self::into_word).peekable();
        if let (Kind::Event(path) | Kind::Read(Reference::Named(path), _), Query::Follow | Query::Attribute) =
            (&mut self.kind, reading)
        {
            while let Some(word) = words.next_if(|word| word.as_text().is_some()) {
                path.extend(word.as_text().cloned());
            }
        }
        if words.peek().is_none() && matches!(reading, Query::Follow | Query::Attribute) {
            return Self { span, ..self };
        }
        let (reading, start) = match (self.kind, reading) {
            (Kind::Read(Reference::Query(Query::Follow), start), _) => (reading, start),
            (Kind::Read(Reference::Query(Query::Attribute), start), Query::Follow | Query::Attribute) => {
                (Query::Attribute, start)
            }
            (kind, _) => (reading, vec![Self { kind, ..self }]),
        };
        Self::query(span, reading, start.into_iter().chain(words).collect())
    }

    /// A name is the same with or without quotes.
    pub(super) fn into_word(self) -> Self {
        match self.kind {
            Kind::Value(Value::Plain(text)) => Self::value(self.span, Value::Text(text)),
            _ => self,
        }
    }

    /// The type's name, if this says `$self is_a` that type.
    pub fn demanded_type(&self) -> Option<&Self> {
        let Kind::Test(test) = &self.kind else { return None };
        let (Query::IsA, [entity, name]) = test.subject.as_query().filter(|_| test.is_statement)? else {
            return None;
        };
        matches!(entity.as_query(), Some((Query::This, _))).then_some(name)
    }

    /// The keys of each read such as `run:outputs.size`, for the name `run`.
    pub fn reads_under(&self, name: &str) -> Vec<(&[Text], Span)> {
        let mut reads = Vec::new();
        self.walk(&mut |part| {
            if let Kind::Read(Reference::Named(path), _) = &part.kind
                && let [first, keys @ ..] = path.as_slice()
                && **first == *name
                && !keys.is_empty()
            {
                reads.push((keys, part.span));
            }
        });
        reads
    }

    pub fn reads_trigger_target(&self) -> bool {
        self.holds(&|kind| matches!(kind, Kind::Read(Reference::Query(Query::TriggerTarget), _)))
    }

    /// Whether it may depend on `$self`. The condition of `$nodes` has a `$self` of its own.
    pub fn may_read_self(&self) -> bool {
        use Query::*;
        match self.as_query() {
            Some((Nodes | Groups, _)) => self.reads_trigger_target(),
            Some((
                This | Holder | TriggerTarget | Outgoing | Incoming | Upstream | Downstream | NodeIndex
                | RelationshipIndex,
                _,
            )) => true,
            _ => self.parts().any(Self::may_read_self),
        }
    }
}

pub(super) fn is_true(formula: &Formula) -> bool {
    matches!(&formula.kind, Kind::Value(Value::Plain(text)) if &**text == "true")
}
