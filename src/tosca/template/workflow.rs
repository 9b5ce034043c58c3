//! Imperative workflows, and the activities that they share with triggers.

use std::sync::Arc;

use super::{ClassId, HostChoice, Operation, Parameter, Selector};
use crate::format::Lifecycle;
use crate::tosca::diagnostics::Span;
use crate::tosca::expr::Formula;
use crate::value::{Table, Text};

#[derive(Clone)]
pub struct Workflow {
    pub inputs: Table<Parameter>,
    pub preconditions: Vec<Precondition>,
    pub steps: Table<WorkflowStep>,
    /// Why it cannot be run, though it is valid.
    pub obstacle: Option<&'static str>,
}

/// Nodes, or with a requirement's name, their relationships of that name.
#[derive(Clone)]
pub struct Subjects {
    pub nodes: Option<Selector>,
    pub requirement: Option<Text>,
}

#[derive(Clone)]
pub struct Precondition {
    /// With `None` the condition names its own nodes.
    pub subjects: Option<Subjects>,
    pub condition: Formula,
}

#[derive(Clone)]
pub struct WorkflowStep {
    pub span: Span,
    pub subjects: Subjects,
    pub host: Option<HostChoice>,
    pub filter: Option<Formula>,
    pub activities: Arc<[Activity]>,
    /// Indexes of steps.
    pub on_success: Vec<usize>,
    pub on_failure: Vec<usize>,
}

pub struct Activity {
    /// How the history names it.
    pub label: Text,
    pub span: Span,
    pub kind: ActivityKind,
}

pub enum ActivityKind {
    SetState(Text),
    Call(Call),
    /// An operation that the trigger defines itself, as in TOSCA 1.1.
    Perform(Arc<Operation>),
    /// The part of a workflow that concerns the target.
    Delegate(WorkflowCall),
    /// A whole workflow, once for all the targets.
    Inline(WorkflowCall),
}

pub struct Call {
    pub interface: Text,
    /// The interface type of that name, if there is one.
    pub class: Option<ClassId>,
    pub operation: Text,
    pub inputs: Table<Parameter>,
}

pub struct WorkflowCall {
    pub workflow: Text,
    pub inputs: Table<Parameter>,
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
            Self::SetState(_) => None,
            Self::Call(call) => Some(&call.inputs),
            Self::Perform(operation) => Some(&operation.inputs),
            Self::Delegate(call) | Self::Inline(call) => Some(&call.inputs),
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
}
