//! Imperative workflows.

use std::sync::Arc;

use super::{Activity, HostChoice, Parameter, Selector};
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
