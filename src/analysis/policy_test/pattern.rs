//! What a test expects or forbids.

use std::fmt;

use super::file::{ParseError, check_keys, node_name, parsed, text};
use crate::compile::Program;
use crate::decide::TraceOptions;
use crate::format::{Cause, Decision, Outcome, Status, variant_named};
use crate::tosca::diagnostics::{Span, did_you_mean};
use crate::tosca::yaml::Node;
use crate::value::Text;

pub struct Pattern {
    pub span: Span,
    /// It stands for a notice with this cause, and for no decision.
    pub notice: Option<Cause>,
    pub count: Option<usize>,
    subject: TraceOptions,
    event: Option<Text>,
    outcome: Outcome,
    /// A part of the reason.
    reason: Option<Text>,
    status: Option<Status>,
}

impl Pattern {
    /// A misspelt name is an error, as it would forbid nothing.
    pub fn read(node: &Node, program: &Program) -> Result<Self, ParseError> {
        let keys = ["trigger", "node", "event", "outcome", "reason", "status", "count", "notice"];
        check_keys(node, if node.get("notice").is_some() { &["notice", "count"] } else { &keys })?;
        let matcher = &program.matcher;
        let trigger = parsed(node, "trigger", |name| match matcher.called(name) {
            [] => Err(format!(
                "unknown trigger `{name}`{}",
                did_you_mean(name, matcher.triggers.iter().map(|it| &it.name))
            )),
            _ => Ok(name.into()),
        })?;
        Ok(Self {
            span: node.span,
            notice: parsed(node, "notice", variant_named)?,
            count: parsed(node, "count", str::parse)?,
            subject: TraceOptions {
                trigger,
                node: node_name(node, "node", program)?,
                ..TraceOptions::default()
            },
            event: text(node, "event")?.cloned(),
            outcome: parsed(node, "outcome", variant_named)?.unwrap_or(Outcome::Fired),
            reason: text(node, "reason")?.cloned(),
            status: parsed(node, "status", variant_named)?,
        })
    }

    pub fn is_about(&self, decision: &Decision) -> bool {
        self.notice.is_none() && self.subject.covers(decision)
    }

    pub fn matches(&self, decision: &Decision) -> bool {
        self.is_about(decision)
            && self.outcome == decision.outcome
            && self.event.as_ref().is_none_or(|it| *it == decision.event)
            && self.reason.as_ref().is_none_or(|it| decision.reason.contains(&**it))
            && (self.status.is_none() || self.status == decision.run.as_ref().map(|it| it.status))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(cause) = self.notice {
            write!(out, "the notice {cause}")?;
        } else {
            let (trigger, node) = (self.subject.trigger.as_deref(), self.subject.node.as_deref());
            write!(
                out,
                "{} on {}: {}",
                trigger.unwrap_or("any trigger"),
                node.unwrap_or("any node"),
                self.outcome
            )?;
        }
        self.event.iter().try_for_each(|it| write!(out, ", for `{it}`"))?;
        self.reason.iter().try_for_each(|it| write!(out, ", with \"{it}\" in its reason"))?;
        self.status.iter().try_for_each(|it| write!(out, ", run {it}"))?;
        self.count.iter().try_for_each(|it| write!(out, ", exactly {it} times"))
    }
}
