//! Workflows and deployments in progress, and events that wait for room. Their runs are in the history.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Bundle, FailureKind, Lifecycle, Source, Status};
use crate::value::{Table, Text, Value};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WorkflowRecord {
    /// It is drawn like a run's `seq`, so it lies between those of its callers and of its own runs.
    pub id: u64,
    pub name: Text,
    /// The version of the template that it began under.
    pub template: u64,
    pub inputs: Table<Value>,
    /// The runs that wait for its end.
    pub callers: Vec<u64>,
    /// Steps on other nodes are passed over.
    pub only: Option<Text>,
    pub event: Option<Text>,
    pub depth: u32,
    pub lifecycle: Option<Lifecycle>,
    pub steps: Vec<StepProgress>,
    pub failure: Option<String>,
    #[serde(default, skip_serializing_if = "FailureKind::is_ordinary")]
    pub failure_kind: FailureKind,
    /// No further step begins.
    pub is_halted: bool,
    /// It was open in a backup, so its runs are held until a person has approved one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_restored: bool,
    pub resumption: Resumption,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepProgress {
    /// The steps that name it in `on_success` and have not succeeded.
    pub waits_for: usize,
    pub has_begun: bool,
    pub has_failed: bool,
    pub has_ended: bool,
    /// An `on_failure` led to it, so it runs again if a retry fails again.
    pub is_recovery: bool,
}

/// What a retry of a workflow need not do again, by the names of steps.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Resumption {
    pub succeeded: BTreeSet<Text>,
    /// For each step that failed, the subjects on which it did.
    pub unfinished: BTreeMap<Text, BTreeMap<Text, RunProgress>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunProgress {
    /// For each activity, how it ended, or `queued` if it is to be taken again.
    pub statuses: Vec<Status>,
    /// Of the workflows that those called, by position.
    pub nested: Vec<(usize, Arc<Resumption>)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Arc<Table<Value>>>,
}

/// Where a run stands in a workflow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parent {
    pub workflow: u64,
    pub step: usize,
    /// The node or relationship, unless the step has no target.
    pub subject: Option<Text>,
}

/// What a serving engine was told to deploy, undeploy or update. The nodes' records say how far it has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeploymentRecord {
    pub stage: DeploymentStage,
    pub destroy_adopted: bool,
    pub resume: bool,
    /// The nodes that an update replaces or removes.
    pub outdated: Option<Vec<Text>>,
    /// What an update goes on to, until that is in force.
    pub template: Option<Arc<Bundle>>,
    /// The nodes that the steps of its workflow have come to, each with whether a filter let any of those run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub workflow_targets: BTreeMap<Text, bool>,
}

/// An update goes through all three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeploymentStage {
    Undeploying,
    ChangingTemplate,
    Deploying,
}

/// An accepted envelope whose turn has not come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeferredEnvelope {
    pub number: u64,
    /// An [`super::Envelope`] in postcard's encoding, in Base64.
    pub envelope: Text,
    pub source: Option<Source>,
    pub stored: Timestamp,
    pub sequence: Option<u64>,
    pub by: Option<Text>,
}
