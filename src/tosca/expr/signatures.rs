//! Every function by its name, for both syntaxes and for printing.

use super::{Formula, Function, Kind, Method, Query};
use crate::tosca::diagnostics::{Problems, Span};
use crate::value::{Arithmetic, Operator, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Callee {
    Function(Function),
    Query(Query),
    Operator(Operator),
    All,
    Any,
    Not,
    Event,
    /// Reads what only some places have, as `run:id` does in text.
    Local,
}

/// How an argument is read.
#[derive(Clone, Copy, PartialEq)]
pub enum Parameter {
    Value,
    /// A bare word stands for itself.
    Word,
    Condition,
}

#[derive(Clone, Copy)]
pub struct Signature {
    pub name: &'static str,
    pub callee: Callee,
    /// The last one goes for any further arguments.
    parameters: &'static [Parameter],
    least: usize,
    most: usize,
    usage: &'static str,
}

const MANY: usize = usize::MAX;
/// The most words in a path.
pub const LONGEST_PATH: usize = 64;

const SIGNATURES: &[Signature] = {
    use Arithmetic::*;
    use Callee::{Function as F, Query as Q};
    use Parameter::{Condition, Value, Word};
    const fn row(
        name: &'static str,
        callee: Callee,
        parameters: &'static [Parameter],
        (least, most): (usize, usize),
        usage: &'static str,
    ) -> Signature {
        Signature { name, callee, parameters, least, most, usage }
    }
    const FIELD: &str = "an entity and a name, such as [ SELF, port ]";
    const NUMBERS: &str = "numbers, or a selection and a value";
    const FILTER: &str = "at most one condition";
    const OVER: &str = "an attribute and a time";
    const RECENT: &str = "the name of an event and a time";
    const PATH: (usize, usize) = (2, LONGEST_PATH);
    &[
        row("and", Callee::All, &[Condition], (1, MANY), "conditions"),
        row("or", Callee::Any, &[Condition], (1, MANY), "conditions"),
        row("not", Callee::Not, &[Condition], (1, MANY), "a condition"),
        row("xor", F(Function::Xor), &[Condition], (2, 2), "two conditions"),
        row("event", Callee::Event, &[Word], (0, LONGEST_PATH), "keys"),
        row("run", Callee::Local, &[Word], (1, LONGEST_PATH), "keys, such as [ outputs, size ]"),
        row("item", Callee::Local, &[Word], (1, LONGEST_PATH), "keys, such as [ labels, zone ]"),
        row("response", Callee::Local, &[Word], (1, LONGEST_PATH), "keys, such as [ body, id ]"),
        row("subject", Callee::Local, &[Word], (0, 1), "at most the number of a token, from 0"),
        row("header", Callee::Local, &[Word], (1, 1), "the name of a header"),
        row("get_input", Q(Query::Input), &[Word], (1, LONGEST_PATH), "the name of an input"),
        row("value", Q(Query::Subject), &[Word], (0, LONGEST_PATH), "keys"),
        row("self", Q(Query::This), &[Word], (0, LONGEST_PATH), "the steps of a path"),
        row("trigger_target", Q(Query::TriggerTarget), &[Word], (0, LONGEST_PATH), "the steps of a path"),
        row("from_node", Q(Query::FromNode), &[Word], (1, LONGEST_PATH), "the name of a node"),
        row("from_group", Q(Query::FromGroup), &[Word], (1, LONGEST_PATH), "the name of a group"),
        row("get_property", Q(Query::Property), &[Word], PATH, FIELD),
        row("get_attribute", Q(Query::Attribute), &[Word], PATH, FIELD),
        row("get_artifact", Q(Query::Artifact), &[Word], PATH, FIELD),
        row(
            "get_operation_output",
            Q(Query::OperationOutput),
            &[Word],
            (4, 4),
            "an entity, an interface, an operation and an output",
        ),
        row("available_allocation", Q(Query::AvailableAllocation), &[Word], PATH, FIELD),
        row("nodes", Q(Query::Nodes), &[Condition], (0, 1), FILTER),
        row("groups", Q(Query::Groups), &[Condition], (0, 1), FILTER),
        row("outgoing_relationships", Q(Query::Outgoing), &[Condition], (0, 1), FILTER),
        row("incoming_relationships", Q(Query::Incoming), &[Condition], (0, 1), FILTER),
        row("get_nodes_of_type", Q(Query::NodesOfType), &[Word], (1, 1), "the name of a node type"),
        row("group_members", Q(Query::GroupMembers), &[Word], (1, 1), "a group"),
        row("is_a", Q(Query::IsA), &[Value, Word], (2, 2), "an entity and the name of a type"),
        row(
            "has_relationship",
            Q(Query::HasRelationship),
            &[Value, Word, Value],
            (3, 3),
            "a source, a relationship type and a target",
        ),
        row("node_index", Q(Query::NodeIndex), &[Value], (0, 0), "nothing"),
        row("relationship_index", Q(Query::RelationshipIndex), &[Value], (0, 0), "nothing"),
        row("all_handlers_succeeded", Q(Query::AllHandlersSucceeded), &[Value], (0, 0), "nothing"),
        row("any_handler_failed", Q(Query::AnyHandlerFailed), &[Value], (0, 0), "nothing"),
        row("average_over", Q(Query::Over(Method::Average)), &[Value], (2, 2), OVER),
        row("min_over", Q(Query::Over(Method::Min)), &[Value], (2, 2), OVER),
        row("max_over", Q(Query::Over(Method::Max)), &[Value], (2, 2), OVER),
        row("sum_over", Q(Query::Over(Method::Sum)), &[Value], (2, 2), OVER),
        row("count_over", Q(Query::Over(Method::Count)), &[Value], (2, 2), OVER),
        row("held_for", Q(Query::HeldFor), &[Condition, Value], (2, 2), "a condition and a time"),
        row("now", Q(Query::Now), &[Value], (0, 0), "nothing"),
        row(
            "during",
            Q(Query::During),
            &[Value],
            (1, 2),
            "a weekly span and, unless it is in UTC, a time zone",
        ),
        row("alert_active", Q(Query::AlertActive), &[Word], (0, 1), "at most the name of an alert"),
        row("upstream", Q(Query::Upstream), &[Value], (0, 0), "nothing"),
        row("downstream", Q(Query::Downstream), &[Value], (0, 0), "nothing"),
        row("default", F(Function::Default), &[Value], (2, MANY), "a value, and what stands in for it"),
        row("is_set", F(Function::IsSet), &[Value], (1, 1), "a value"),
        row("if", F(Function::If), &[Condition, Value], (3, 3), "a condition and two values"),
        row("from_json", F(Function::FromJson), &[Value], (1, 1), "a text"),
        row(
            "event_count",
            Q(Query::EventCount),
            &[Word, Value, Condition],
            (2, 3),
            "the name of an event, a time and, if wanted, a condition",
        ),
        row("silent_for", Q(Query::SilentFor), &[Word, Value], (2, 2), RECENT),
        row("concat", F(Function::Concat), &[Value], (0, MANY), "a list of values"),
        row("join", F(Function::Join), &[Value], (1, 2), "a list and, if wanted, a delimiter"),
        row("token", F(Function::Token), &[Value], (3, 3), "a text, its separators and an index"),
        row("length", F(Function::Length), &[Value], (1, 1), "a text, a list or a map"),
        row("count", F(Function::Count), &[Value], (1, 1), "a selection"),
        row("union", F(Function::Union), &[Value], (1, MANY), "lists"),
        row("intersection", F(Function::Intersection), &[Value], (1, MANY), "lists"),
        row("sum", F(Function::Arithmetic(Add)), &[Value], (1, MANY), NUMBERS),
        row("difference", F(Function::Arithmetic(Subtract)), &[Value], (2, 2), "two numbers"),
        row("product", F(Function::Arithmetic(Multiply)), &[Value], (1, MANY), "numbers"),
        row("quotient", F(Function::Arithmetic(Divide)), &[Value], (2, 2), "two numbers"),
        row("remainder", F(Function::Arithmetic(Remainder)), &[Value], (2, 2), "two numbers"),
        row("average", F(Function::Average), &[Value], (1, MANY), NUMBERS),
        row("min", F(Function::Min), &[Value], (1, MANY), NUMBERS),
        row("max", F(Function::Max), &[Value], (1, MANY), NUMBERS),
        row("round", F(Function::Round), &[Value], (1, 1), "a number"),
        row("floor", F(Function::Floor), &[Value], (1, 1), "a number"),
        row("ceil", F(Function::Ceil), &[Value], (1, 1), "a number"),
    ]
};

impl Signature {
    pub fn named(name: &str) -> Option<Self> {
        let name = match name {
            "avg" => "average",
            "least" => "min",
            "greatest" => "max",
            other => other,
        };
        let operator = || Operator::named(name).map(Self::of_operator);
        SIGNATURES.iter().find(|it| it.name == name).copied().or_else(operator)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        SIGNATURES.iter().map(|it| it.name).chain(Operator::names())
    }

    pub fn of(callee: Callee) -> Option<Self> {
        SIGNATURES.iter().find(|it| it.callee == callee).copied()
    }

    fn of_operator(operator: Operator) -> Self {
        let callee = Callee::Operator(operator);
        let parameters = &[Parameter::Value];
        Self { name: operator.name(), callee, parameters, least: 2, most: 2, usage: "a list of two values" }
    }

    pub fn parameter(&self, position: usize) -> Parameter {
        self.parameters[position.min(self.parameters.len() - 1)]
    }

    pub fn needs_no_arguments(&self) -> bool {
        self.least == 0 && self.callee != Callee::Function(Function::Concat)
    }

    pub fn call(&self, span: Span, arguments: Vec<Formula>, problems: &mut Problems) -> Formula {
        if self.most == LONGEST_PATH && arguments.len() > LONGEST_PATH {
            problems.error(span, format!("over the limit of {LONGEST_PATH} keys in a path"));
            return Formula::unset(span);
        } else if !(self.least..=self.most).contains(&arguments.len()) {
            problems.error(span, format!("`{}` takes {}", self.name, self.usage));
            return Formula::unset(span);
        }
        let settle = |(position, argument): (usize, Formula)| match self.parameter(position) {
            Parameter::Value => argument,
            Parameter::Word => argument.into_word(),
            Parameter::Condition => argument.into_condition(),
        };
        let mut arguments: Vec<Formula> = arguments.into_iter().enumerate().map(settle).collect();
        match self.callee {
            Callee::Function(function) => Formula { span, kind: Kind::Call(function, arguments) },
            Callee::All => Formula::connected(span, Kind::All, arguments),
            Callee::Any => Formula::connected(span, Kind::Any, arguments),
            Callee::Not => Formula::connected(span, Kind::All, arguments).negated(span),
            Callee::Operator(operator) => Formula::test(arguments.remove(0), operator, arguments.remove(0)),
            Callee::Local => {
                Formula::named(span, vec![self.name.into()]).continued(span, Query::Follow, arguments)
            }
            Callee::Event => {
                Formula { span, kind: Kind::Event(Vec::new()) }.continued(span, Query::Follow, arguments)
            }
            Callee::Query(
                query @ (Query::This | Query::TriggerTarget | Query::FromNode | Query::FromGroup),
            ) => {
                let steps = arguments.split_off(self.least);
                Formula::query(span, query, arguments).continued(span, Query::Follow, steps)
            }
            Callee::Query(
                query @ (Query::Property
                | Query::Attribute
                | Query::Artifact
                | Query::OperationOutput
                | Query::AvailableAllocation),
            ) => start_of_path(arguments.remove(0)).continued(span, query, arguments),
            Callee::Query(query) => Formula::query(span, query, arguments),
        }
    }
}

fn start_of_path(first: Formula) -> Formula {
    let span = first.span;
    let holder = || Formula::query(first.span, Query::Holder, Vec::new());
    match first.as_value().and_then(Value::as_text) {
        Some("SELF") => holder(),
        Some("HOST" | "SOURCE" | "TARGET") => holder().continued(span, Query::Follow, vec![first]),
        Some(_) => Formula::query(span, Query::FromNode, vec![first]),
        None => first,
    }
}
