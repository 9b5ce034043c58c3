//! Expressions that come while the service runs: `cuelight query`, and an event's `select`.

use std::fmt;

use super::{AttributeStore, Binder, Bound, Context, Graph, View};
use crate::tosca::diagnostics::{Problems, Severity, Span};
use crate::tosca::expr::{Dialect, EvalError, Formula, Interpolation, Syntax, Truth, explain};
use crate::tosca::template::NodeId;
use crate::tosca::yaml;
use crate::value::{EventData, Value};

pub struct TextExpression<'a> {
    text: &'a str,
    formula: Formula,
}

/// A problem at a column of the text, counted from 1.
#[derive(Debug)]
pub struct QueryError {
    pub column: usize,
    pub message: String,
}

pub struct QueryResult {
    /// Null when it is unknown.
    pub value: Value,
    /// Why a condition is what it is.
    pub reason: Option<String>,
    pub warnings: Vec<QueryError>,
}

impl<'a> TextExpression<'a> {
    /// What the spans of such an expression have for a file.
    pub(super) const FILE: u32 = u32::MAX;

    pub fn parse(text: &'a str) -> Result<Self, QueryError> {
        Self::read(text, |syntax, node| syntax.text(node)).map(|formula| Self { text, formula })
    }

    /// Text with `{{ }}` in it.
    pub fn parse_interpolation(text: &str) -> Result<Interpolation, QueryError> {
        TextExpression::read(text, |syntax, node| syntax.interpolation(node))
    }

    fn read<T>(text: &'a str, read: impl FnOnce(&mut Syntax<'_>, &yaml::Node) -> T) -> Result<T, QueryError> {
        let span = Span { file: Self::FILE, start: 0, end: text.len() as u32 };
        let node = yaml::Node { span, kind: yaml::Kind::Plain(text.into()) };
        let mut problems = Problems::default();
        let parsed = read(
            &mut Syntax { dialect: Dialect { source: text, ..Dialect::default() }, problems: &mut problems },
            &node,
        );
        Self { text, formula: Formula::unset(span) }.warnings(&problems).map(|_| parsed)
    }

    pub fn into_formula(self) -> Formula {
        self.formula
    }

    /// Its value on `node`. With no node, a condition on one selects those that meet it.
    pub fn answer(
        &self,
        graph: &Graph,
        attribute_store: &mut AttributeStore,
        node: Option<NodeId>,
        data: &EventData<'_>,
    ) -> Result<QueryResult, QueryError> {
        let bind = |binder: &mut Binder<'_>| {
            binder.bind_query(&self.formula, &node.map(Context::of).unwrap_or_default())
        };
        let (bound, warnings) = self.bound(graph, attribute_store, bind)?;
        let view =
            View { data: Some(data), ..View::new(graph, attribute_store).on(node.unwrap_or_default()) };
        let mut findings = Vec::new();
        let value = match bound.judge(&view, &mut findings) {
            Truth::Unknown if findings.is_empty() => self.value(&bound, &view)?,
            Truth::Unknown => Value::Null,
            truth => Value::Bool(truth == Truth::True),
        };
        Ok(QueryResult { value, reason: (!findings.is_empty()).then(|| explain(&findings)), warnings })
    }

    /// Fails as [`Self::select`] would for a fault in the expression, and evaluates nothing.
    pub fn check(&self, graph: &Graph, attribute_store: &mut AttributeStore) -> Result<(), QueryError> {
        // Which nodes it reaches would give the value away, bit by bit.
        if graph.service.sensitive.may_be_read_by(&self.formula) {
            return Err(self.fault(self.formula.span, "an event cannot select by a sensitive value"));
        }
        self.bound(graph, attribute_store, |binder| binder.bind_nodes(&self.formula, &Context::default()))
            .map(drop)
    }

    /// The selected nodes, in order, of those `among` if that is given.
    pub fn select(
        &self,
        graph: &Graph,
        attribute_store: &mut AttributeStore,
        among: Option<&[NodeId]>,
        data: &EventData<'_>,
    ) -> Result<Vec<NodeId>, QueryError> {
        let (bound, _) = self
            .bound(graph, attribute_store, |binder| binder.bind_nodes(&self.formula, &Context::default()))?;
        let selection =
            self.value(&bound, &View { data: Some(data), ..View::new(graph, attribute_store) })?;
        let is_among = |node: &NodeId| among.is_none_or(|among| among.binary_search(node).is_ok());
        let mut nodes: Vec<NodeId> = selection.entities().map(|it| it.id).filter(is_among).collect();
        nodes.sort_unstable();
        nodes.dedup();
        Ok(nodes)
    }

    /// Names that it adds are dropped again, or senders could fill memory with them. Nothing was
    /// ever written under those, so the result is good until the next write.
    fn bound(
        &self,
        graph: &Graph,
        attribute_store: &mut AttributeStore,
        bind: impl FnOnce(&mut Binder<'_>) -> Bound,
    ) -> Result<(Bound, Vec<QueryError>), QueryError> {
        let mut problems = Problems::default();
        let bound = attribute_store.names.with_scratch(|names| {
            let mut binder = Binder::new(graph, names, &mut problems);
            let bound = bind(&mut binder);
            binder.finish();
            bound
        });
        Ok((bound, self.warnings(&problems)?))
    }

    fn value(&self, bound: &Bound, view: &View<'_>) -> Result<Value, QueryError> {
        match bound.evaluate(view) {
            Ok(value) => Ok(value),
            Err(EvalError::Unset | EvalError::Pending(_)) => Ok(Value::Null),
            Err(EvalError::Invalid(span, message)) => Err(self.fault(span, &message)),
        }
    }

    fn warnings(&self, problems: &Problems) -> Result<Vec<QueryError>, QueryError> {
        let graded =
            problems.iter().map(|it| (it.severity == Severity::Warning, self.fault(it.span, &it.message)));
        graded.map(|(is_warning, fault)| if is_warning { Ok(fault) } else { Err(fault) }).collect()
    }

    fn fault(&self, span: Span, message: &str) -> QueryError {
        let before =
            self.text.get(..span.start as usize).filter(|_| span.file == Self::FILE).unwrap_or_default();
        QueryError { column: before.chars().count() + 1, message: message.to_owned() }
    }
}

impl fmt::Display for QueryError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "column {}: {}", self.column, self.message)
    }
}
