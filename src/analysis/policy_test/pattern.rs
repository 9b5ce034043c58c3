//! What a test expects or forbids.

use std::fmt;

use super::file::{ParseError, check_keys, node_name, parsed, text};
use crate::compile::Program;
use crate::decide::TraceOptions;
use crate::format::{
    Cause, ChannelMessage, Decision, Executor, Outcome, Purpose, Run, Status, StepOrder, variant_named,
};
use crate::tosca::diagnostics::{Span, did_you_mean};
use crate::tosca::yaml::Node;
use crate::value::Text;

const SENDING: [&str; 3] = ["http", "request", "message"];

pub struct Pattern {
    pub span: Span,
    /// It stands for a notice with this cause, and for no decision.
    pub notice: Option<Cause>,
    /// It stands for the start of this operation, and for no decision.
    operation: Option<Text>,
    /// A part of what that sends.
    with: Option<Text>,
    pub count: Option<usize>,
    subject: TraceOptions,
    event: Option<Text>,
    outcome: Outcome,
    /// A part of the reason.
    reason: Option<Text>,
    status: Option<Status>,
    /// A part of what the run waits for, at a step or at the gate.
    waiting_for: Option<Text>,
}

/// An operation that has started.
pub struct Started {
    pub node: Text,
    pub operation: Text,
    file: Option<std::path::PathBuf>,
    /// A request's address and body, or a message's text.
    pub sent: String,
}

impl Started {
    pub fn of(order: &StepOrder) -> Self {
        let file = match &order.executor {
            Executor::Process { file } | Executor::Playbook { file } => Some(file.clone()),
            _ => None,
        };
        let sent = if let Executor::Request(it) = &order.executor {
            format!("{} {}", it.address, it.body)
        } else {
            String::new()
        };
        Self {
            node: order.node.clone(),
            operation: order.operation.clone(),
            file,
            sent: order.secrets.mask(&sent).into_owned(),
        }
    }

    pub fn of_message(message: &ChannelMessage) -> Self {
        let resolves = (message.purpose == Purpose::Resolve).then_some("(resolved)");
        let parts = [message.subject.as_deref(), message.json.as_deref(), resolves, Some(&message.text)];
        let sent = parts.into_iter().flatten().collect::<Vec<_>>().join(" ");
        Self {
            node: message.node.clone(),
            operation: format!("message {}", message.channel).into(),
            file: None,
            sent,
        }
    }

    /// An operation goes by its step's name, or by its file's. What is sent also goes by its activity's.
    pub fn is_called(&self, name: &str) -> bool {
        *self.operation == *name
            || (SENDING.contains(&name) && self.operation.split(' ').next() == Some(name))
            || self.file.as_ref().is_some_and(|it| it.ends_with(name))
    }
}

impl Pattern {
    /// A misspelt name is an error, as it would forbid nothing.
    pub fn read(node: &Node, program: &Program) -> Result<Self, ParseError> {
        let keys = [
            "trigger",
            "node",
            "event",
            "outcome",
            "reason",
            "status",
            "waiting_for",
            "count",
            "notice",
            "operation",
        ];
        match (node.get("notice"), node.get("operation")) {
            (Some(_), _) => check_keys(node, &["notice", "count"]),
            (_, Some(_)) => check_keys(node, &["operation", "node", "with", "count"]),
            _ => check_keys(node, &keys),
        }?;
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
            operation: parsed(node, "operation", |name| known_operation(name, program))?,
            waiting_for: text(node, "waiting_for")?.cloned(),
            with: text(node, "with")?.cloned(),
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
        self.notice.is_none() && self.operation.is_none() && self.subject.covers(decision)
    }

    pub fn is_about_operations(&self) -> bool {
        self.operation.is_some()
    }

    /// Whether it asks how a run has gone, which may have fired in an earlier step.
    pub fn is_about_run(&self) -> bool {
        self.status.is_some() || self.waiting_for.is_some()
    }

    pub fn matches_operation(&self, started: &Started) -> bool {
        self.operation.as_ref().is_some_and(|it| started.is_called(it))
            && self.with.as_ref().is_none_or(|it| started.sent.contains(&**it))
            && self.subject.node.as_ref().is_none_or(|it| *it == started.node)
    }

    pub fn matches(&self, decision: &Decision, run: Option<&Run>) -> bool {
        let waits_for = run
            .filter(|it| it.status.is_open())
            .and_then(|it| it.waiting_for.as_deref().or(it.reason.as_deref()));
        self.is_about(decision)
            && self
                .waiting_for
                .as_ref()
                .is_none_or(|wanted| waits_for.is_some_and(|it| it.contains(&**wanted)))
            && self.outcome == decision.outcome
            && self.event.as_ref().is_none_or(|it| *it == decision.event)
            && self.reason.as_ref().is_none_or(|it| decision.reason.contains(&**it))
            && (self.status.is_none() || self.status == run.map(|it| it.status))
    }
}

fn known_operation(name: &str, program: &Program) -> Result<Text, String> {
    let service = &program.graph.service;
    let interfaces = service.entities.iter().flat_map(|it| it.interfaces.iter());
    let declared = interfaces
        .flat_map(|(interface, it)| it.operations.keys().map(move |name| format!("{interface}.{name}")));
    let files = service.operations().filter_map(|it| match &it.implementation {
        Some(Executor::Process { file } | Executor::Playbook { file }) => Some(file),
        _ => None,
    });
    let files: std::collections::BTreeSet<_> = files.collect();
    let mut known: std::collections::BTreeSet<String> =
        declared.chain(service.activities().map(|it| it.label.to_string())).collect();
    known.extend(program.matcher.channels.iter().map(|it| format!("message {}", it.name)));
    known.extend(
        SENDING
            .into_iter()
            .filter(|word| known.iter().any(|it| it.split(' ').next() == Some(word)))
            .map(str::to_owned)
            .collect::<Vec<_>>(),
    );
    known.extend(files.iter().filter_map(|it| Some(it.file_name()?.to_string_lossy().into_owned())));
    match known.contains(name) || files.iter().any(|it| it.ends_with(name)) {
        true => Ok(name.into()),
        false => Err(format!("unknown operation `{name}`{}", did_you_mean(name, known))),
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(cause) = self.notice {
            write!(out, "the notice {cause}")?;
        } else if let Some(operation) = &self.operation {
            write!(
                out,
                "the operation {operation} on {}",
                self.subject.node.as_deref().unwrap_or("any node")
            )?;
        } else {
            let trigger = self.subject.trigger.as_deref();
            let node = self.subject.node.as_deref();
            write!(
                out,
                "{} on {}: {}",
                trigger.unwrap_or("any trigger"),
                node.unwrap_or("any node"),
                self.outcome
            )?;
        }
        if let Some(it) = &self.with {
            write!(out, ", with \"{it}\"")?;
        }
        if let Some(event) = &self.event {
            write!(out, ", for `{event}`")?;
        }
        if let Some(it) = &self.reason {
            write!(out, ", with \"{it}\" in its reason")?;
        }
        if let Some(status) = &self.status {
            write!(out, ", run {status}")?;
        }
        if let Some(waiting_for) = &self.waiting_for {
            write!(out, ", waiting for \"{waiting_for}\"")?;
        }
        self.count.iter().try_for_each(|it| write!(out, ", exactly {it} times"))
    }
}
