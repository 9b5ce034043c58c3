//! The activities of a trigger's action and of a workflow's step.
//!
//! They form one flat list, in the order in which they are written. An `if`, an `else`, a rung of a ladder, `on_failure`
//! and `always` each open a list: the activities after them that stand at a deeper level.

use std::sync::Arc;

use super::{ClassId, Operation, Parameter};
use crate::format::Lifecycle;
use crate::tosca::diagnostics::Span;
use crate::tosca::expr::{Formula, Interpolation};
use crate::value::{Table, Text};

/// The name under which an activity reads its own run.
pub const RUN: &str = "run";

#[derive(Clone)]
pub struct Activity {
    /// How the history names it.
    pub label: Text,
    pub span: Span,
    /// How many lists it stands in.
    pub level: u8,
    pub reads_run: bool,
    pub kind: ActivityKind,
}

/// Times are in milliseconds.
#[derive(Clone)]
pub enum ActivityKind {
    SetState(Text),
    Call(Call),
    /// An operation that the activity defines itself.
    Perform(Arc<Operation>),
    /// The part of a workflow that concerns the target.
    Delegate(WorkflowCall),
    /// A whole workflow, once for all the targets.
    Inline(WorkflowCall),
    /// Takes the target down with what it hosts, and deploys them again.
    Replace,
    /// The count is a difference, or else the number of instances to have.
    Scale {
        template: Text,
        count: Formula,
        is_relative: bool,
    },
    Set(Table<Parameter>),
    Wait(i64),
    Verify {
        condition: Formula,
        within: i64,
        lasting: i64,
    },
    Request(Arc<super::Request>),
    Message(Arc<super::ChannelPost>),
    Approve {
        within: i64,
        to: Option<Text>,
        text: Option<Interpolation>,
    },
    If(Formula),
    Else,
    /// One list of an `escalate`.
    Rung {
        is_first: bool,
    },
    OnFailure,
    Always,
}

#[derive(Clone)]
pub struct Call {
    pub interface: Text,
    /// The interface type of that name, if there is one.
    pub class: Option<ClassId>,
    pub operation: Text,
    pub inputs: Table<Parameter>,
}

#[derive(Clone)]
pub struct WorkflowCall {
    pub workflow: Text,
    pub inputs: Table<Parameter>,
}

impl Activity {
    pub fn new(label: impl Into<Text>, span: Span, kind: ActivityKind) -> Self {
        // A channel's subject may read it too.
        let reads_run = kind.channel().is_some() || kind.formulas().any(|it| !it.reads_under(RUN).is_empty());
        Self { label: label.into(), span, level: 0, reads_run, kind }
    }

    /// What it says beyond its label and its inputs. Stored runs have a hash of this.
    pub fn settings(&self) -> Option<String> {
        let own = match &self.kind {
            ActivityKind::Verify { condition, within, lasting } => {
                format!("{condition} within {within} ms, for {lasting} ms")
            }
            ActivityKind::Approve { within, to, text } => {
                format!("within {within} ms, to {to:?}: {}", text.clone().unwrap_or_default())
            }
            // As a hash, since it may hold credentials.
            ActivityKind::Request(request) => {
                format!("{:016x}", xxhash_rust::xxh3::xxh3_64(request.to_string().as_bytes()))
            }
            ActivityKind::Message(post) => post.to_string(),
            ActivityKind::If(condition) => condition.to_string(),
            ActivityKind::Scale { count, is_relative, .. } => format!("{count} {is_relative}"),
            _ if self.level == 0 => return None,
            _ => String::new(),
        };
        Some(format!("at level {} {own}", self.level).trim_end().to_owned())
    }

    /// The names in its reads of `run:outputs`. `None` stands for a read of them all.
    pub fn outputs_read(&self) -> impl Iterator<Item = (Option<&Text>, Span)> {
        let reads = self.kind.formulas().filter(|_| self.reads_run).flat_map(|it| it.reads_under(RUN));
        reads.filter(|(keys, _)| *keys[0] == *"outputs").map(|(keys, span)| (keys.get(1), span))
    }
}

impl WorkflowCall {
    /// The lifecycle that it names, if any. Alien4Cloud's templates say `install` and `uninstall`.
    pub fn lifecycle(&self) -> Option<Lifecycle> {
        match &*self.workflow {
            "deploy" | "install" => Some(Lifecycle::Deploy),
            "undeploy" | "uninstall" => Some(Lifecycle::Undeploy),
            _ => None,
        }
    }
}

impl ActivityKind {
    pub fn inputs(&self) -> Option<&Table<Parameter>> {
        match self {
            Self::Call(call) => Some(&call.inputs),
            Self::Perform(operation) => Some(&operation.inputs),
            Self::Delegate(call) | Self::Inline(call) => Some(&call.inputs),
            Self::Set(values) => Some(values),
            _ => None,
        }
    }

    /// The expressions, other than inputs, whose results are stored.
    pub fn expressions(&self) -> Vec<&Formula> {
        match self {
            Self::Verify { condition, .. } | Self::If(condition) => vec![condition],
            Self::Scale { count, .. } => vec![count],
            Self::Message(post) => post.formulas().collect(),
            Self::Request(request) => request.on_reply().collect(),
            Self::Approve { text, .. } => text.iter().flat_map(Interpolation::formulas).collect(),
            _ => Vec::new(),
        }
    }

    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        let inputs = self.inputs().into_iter().flat_map(Table::values).filter_map(|it| it.value.as_deref());
        inputs.chain(self.expressions()).chain(self.request().into_iter().flat_map(super::Request::sent))
    }

    pub fn request(&self) -> Option<&super::Request> {
        if let Self::Request(request) = self { Some(request) } else { None }
    }

    /// The one that it posts to.
    pub fn channel(&self) -> Option<&Text> {
        match self {
            Self::Message(post) => Some(&post.to),
            Self::Approve { to, .. } => to.as_ref(),
            _ => None,
        }
    }

    /// The call, if it runs the steps of a workflow that the template spells out.
    pub fn workflow_call(&self) -> Option<&WorkflowCall> {
        match self {
            Self::Delegate(call) if call.lifecycle().is_none() => Some(call),
            Self::Inline(call) => Some(call),
            _ => None,
        }
    }

    /// It waits for the lifecycle runs of some nodes.
    pub fn redeploys(&self) -> bool {
        matches!(self, Self::Replace | Self::Scale { .. })
    }

    /// It is done once for all the runs of one event and trigger.
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Inline(_) | Self::Scale { .. })
    }

    pub fn opens_list(&self) -> bool {
        matches!(self, Self::If(_) | Self::Else | Self::Rung { .. }) || self.is_handler()
    }

    pub fn is_handler(&self) -> bool {
        matches!(self, Self::OnFailure | Self::Always)
    }

    /// Its list runs only if the one before it did not succeed.
    pub fn is_alternative(&self) -> bool {
        matches!(self, Self::Else | Self::Rung { is_first: false })
    }

    pub fn waits(&self) -> bool {
        matches!(self, Self::Wait(_) | Self::Verify { .. } | Self::Approve { .. })
    }

    /// The engine takes it itself, with no worker and no place in the node's queue.
    pub fn is_internal(&self) -> bool {
        self.opens_list() || self.waits() || matches!(self, Self::Set(_) | Self::Message(_))
    }

    pub fn needs_target(&self) -> bool {
        !(self.opens_list()
            || self.waits()
            || self.is_shared()
            || matches!(self, Self::Request(_) | Self::Message(_)))
    }
}
