//! Expressions that come while the service runs: `cuelight query`, and an event's `select`.

use std::fmt;

use super::{Binder, Bound, Context, Graph, Live, View};
use crate::tosca::diagnostics::{Problems, Severity, Span};
use crate::tosca::expr::{Dialect, Formula, Gap, Syntax, Truth, explain};
use crate::tosca::template::NodeId;
use crate::tosca::yaml;
use crate::value::{EntityRef, EventData, Value};

pub struct TextExpression<'a> {
    text: &'a str,
    formula: Formula,
}

/// A problem at a column of the text, counted from 1.
#[derive(Debug)]
pub struct Fault {
    pub column: usize,
    pub message: String,
}

pub struct Answer {
    /// Null when it is unknown.
    pub value: Value,
    /// Why a condition is what it is.
    pub reason: Option<String>,
    pub warnings: Vec<Fault>,
}

impl<'a> TextExpression<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Fault> {
        let span = Span { file: u32::MAX, start: 0, end: text.len() as u32 };
        let (node, mut problems) =
            (yaml::Node { span, kind: yaml::Kind::Plain(text.into()) }, Problems::default());
        let formula =
            Syntax { dialect: Dialect { source: text, ..Dialect::default() }, problems: &mut problems }
                .text(&node);
        let expression = Self { text, formula };
        expression.warnings(&problems).map(|_| expression)
    }

    pub fn into_formula(self) -> Formula {
        self.formula
    }

    /// Its value on `node`. With no node, a condition on one selects those that meet it.
    pub fn answer(
        &self,
        graph: &Graph,
        live: &mut Live,
        node: Option<NodeId>,
        data: &EventData<'_>,
    ) -> Result<Answer, Fault> {
        let bind = |binder: &mut Binder<'_>| {
            binder.bind_query(&self.formula, &node.map(Context::of).unwrap_or_default())
        };
        let (bound, warnings) = self.bound(graph, live, bind)?;
        let view = View { data: Some(data), ..View::new(graph, live).on(node.unwrap_or_default()) };
        let mut findings = Vec::new();
        let value = match bound.judge(&view, &mut findings) {
            Truth::Unknown if findings.is_empty() => self.value(&bound, &view)?,
            Truth::Unknown => Value::Null,
            truth => Value::Bool(truth == Truth::True),
        };
        Ok(Answer { value, reason: (!findings.is_empty()).then(|| explain(&findings)), warnings })
    }

    /// Fails as [`Self::select`] would for a fault in the expression, and evaluates nothing.
    pub fn check(&self, graph: &Graph, live: &mut Live) -> Result<(), Fault> {
        self.bound(graph, live, |binder| binder.bind_nodes(&self.formula, &Context::default())).map(drop)
    }

    /// The selected nodes, in order, of those `among` if that is given.
    pub fn select(
        &self,
        graph: &Graph,
        live: &mut Live,
        among: Option<&[NodeId]>,
        data: &EventData<'_>,
    ) -> Result<Vec<NodeId>, Fault> {
        let (bound, _) =
            self.bound(graph, live, |binder| binder.bind_nodes(&self.formula, &Context::default()))?;
        let selection = self.value(&bound, &View { data: Some(data), ..View::new(graph, live) })?;
        let is_among = |node: &NodeId| among.is_none_or(|among| among.binary_search(node).is_ok());
        let mut nodes: Vec<NodeId> = selection.entities().map(EntityRef::index).filter(is_among).collect();
        nodes.sort_unstable();
        nodes.dedup();
        Ok(nodes)
    }

    /// Names that it adds are dropped again, or senders could fill memory with them. Nothing was
    /// ever written under those, so the result is good until the next write.
    fn bound(
        &self,
        graph: &Graph,
        live: &mut Live,
        bind: impl FnOnce(&mut Binder<'_>) -> Bound,
    ) -> Result<(Bound, Vec<Fault>), Fault> {
        let (known, mut problems) = (live.names.len(), Problems::default());
        let mut binder = Binder::new(graph, &mut live.names, &mut problems);
        let bound = bind(&mut binder);
        binder.finish();
        live.names.truncate(known);
        Ok((bound, self.warnings(&problems)?))
    }

    fn value(&self, bound: &Bound, view: &View<'_>) -> Result<Value, Fault> {
        match bound.evaluate(view) {
            Ok(value) => Ok(value),
            Err(Gap::Unset | Gap::Pending(_)) => Ok(Value::Null),
            Err(Gap::Invalid(span, message)) => Err(self.fault(span, &message)),
        }
    }

    fn warnings(&self, problems: &Problems) -> Result<Vec<Fault>, Fault> {
        let graded =
            problems.iter().map(|it| (it.severity == Severity::Warning, self.fault(it.span, &it.message)));
        graded.map(|(is_warning, fault)| if is_warning { Ok(fault) } else { Err(fault) }).collect()
    }

    fn fault(&self, span: Span, message: &str) -> Fault {
        let before =
            self.text.get(..span.start as usize).filter(|_| span.file == u32::MAX).unwrap_or_default();
        Fault { column: before.chars().count() + 1, message: message.to_owned() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "column {}: {}", self.column, self.message)
    }
}
