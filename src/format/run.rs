//! A run and its steps, as the history shows them and as an engine takes them up again.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{EngineTime, EventCause, Lifecycle, Parent, Resumption, Status, Verb};
use crate::value::{Table, Text, Value};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunSummary {
    pub id: Text,
    pub status: Status,
    /// It is running, and has no operation in progress. So it goes on with the next owner.
    #[serde(default, rename = "between_steps", skip_serializing_if = "std::ops::Not::not")]
    #[schema(ignore)]
    pub is_between_steps: bool,
}

/// One node's part of a trigger's action, of a workflow's step, or of a deployment.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: Text,
    pub status: Status,
    pub node: Text,
    pub event: Option<Text>,
    pub policy: Option<Text>,
    pub trigger: Option<Text>,
    pub lifecycle: Option<Lifecycle>,
    /// The workflow and its step, as `backup/dump`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workflow: Option<Text>,
    pub reason: Option<String>,
    pub steps: Vec<Step>,
    pub seq: u64,
    /// When it was queued.
    pub time: Timestamp,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub depth: u32,
    /// Shared by the runs of one event, when a trigger waits for the end of them all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "handling")]
    #[schema(ignore, value_type = u64)]
    pub run_group: Option<u64>,
    /// Shared by the runs that have one `inline` workflow between them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "cohort")]
    #[schema(ignore, value_type = u64)]
    pub join_barrier: Option<u64>,
    /// A hash of its trigger as written, which tells when that has been edited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(ignore, value_type = u64)]
    pub definition: Option<u32>,
    /// The same for the operations, scripts and workflows that it calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(ignore, value_type = u64)]
    pub code: Option<u32>,
    /// The version of the template that it runs under, or 0 if that was not recorded.
    #[serde(default)]
    pub template: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(ignore, value_type = Object)]
    pub parent: Option<Parent>,
    /// The scaling or the replacement that it is a part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(ignore, value_type = u64)]
    pub redeployment: Option<u64>,
    /// The time of its next attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(ignore, value_type = u64)]
    pub retry_at: Option<EngineTime>,
    /// The attempts before the present one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Attempt>,
    /// What people did to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub interventions: Vec<Intervention>,
    /// The guards that govern it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guards: Vec<Text>,
    /// Set while it waits for an approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// The identity of the alert that fired it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alert: Option<Text>,
    /// The nodes that its event named, when its trigger watches others than its targets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(ignore, value_type = Object)]
    pub watched: Option<Arc<[Text]>>,
    /// What a run that has begun waits for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<Text>,
    /// The latest upstream nodes and storms that have held it back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<Hold>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(ignore, value_type = Object)]
    pub wait: Option<Box<StepWait>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(ignore, value_type = Object)]
    pub stand_down: Option<Box<StandDown>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(ignore, value_type = Object)]
    pub ending: Option<Box<Ending>>,
    #[serde(default, skip_serializing_if = "FailureKind::is_ordinary")]
    #[schema(ignore, value_type = String)]
    pub failure_kind: FailureKind,
    /// Those of its steps' outputs that a later step reads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub outputs: Option<Arc<Table<Value>>>,
    /// Its group and its keys, under each guard that has such.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<GuardScope>,
    /// It follows from an event of the engine's that is about no node, so its notices raise no further event.
    #[serde(default, rename = "quiet", skip_serializing_if = "std::ops::Not::not")]
    #[schema(ignore)]
    pub is_quiet: bool,
    /// The data of its event, such as an alert's labels and annotations. It stays last, as anyone can write it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub cause: Option<EventCause>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    pub time: Timestamp,
    pub reason: Text,
}

/// Where the step that a run waits at stands. The times of a `verify` leave out those in which the engine could not hear.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepWait {
    pub until: EngineTime,
    /// The number of the record after which a write is fresh.
    #[serde(default)]
    pub after_seq: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub true_since: Option<EngineTime>,
}

/// How far a run has come through the guards `storm` and `root_cause`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StandDown {
    /// The end of its settling. It has none while an obstacle stands.
    pub until: Option<EngineTime>,
    /// The node that it waits for.
    pub upstream: Option<Text>,
    /// It has not yet met cooldowns and rate limits.
    pub awaits_release: bool,
}

/// How a run's action went, while its `on_failure` and `always` run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub status: Status,
    pub reason: Option<String>,
    /// So many of the run's interventions have had their effect.
    pub interventions: usize,
}

/// What may follow a failure, from the most to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    #[default]
    Ordinary,
    /// Nobody knows how far the step came, so no further rung is tried.
    CutOff,
    /// A person did not agree, so there is no retry either.
    Refused,
}

impl FailureKind {
    pub fn is_ordinary(&self) -> bool {
        *self == Self::Ordinary
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct GuardScope {
    pub guard: Text,
    /// Each is empty where its expression has no value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate_key: Option<Text>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    pub status: Status,
    pub reason: Option<String>,
    pub ended: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Intervention {
    pub action: Verb,
    pub by: Text,
    pub reason: Option<Text>,
    pub time: Timestamp,
    /// The position of the `approve` step that it answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    pub expires: Timestamp,
    #[schema(ignore, value_type = u64)]
    pub expires_engine_time: EngineTime,
    /// The instance is a restored backup, whose original may have done this already.
    #[serde(default, rename = "restored", skip_serializing_if = "std::ops::Not::not")]
    pub is_restored: bool,
}

impl Approval {
    /// It never expires.
    pub const RESTORED: Self =
        Self { expires: Timestamp::MAX, expires_engine_time: EngineTime(i64::MAX), is_restored: true };
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Step {
    /// Such as `Standard.start`, `run prune.sh` or `rung 2 of 3`.
    pub operation: Text,
    /// Set when the operation is a relationship's, as `source/requirement/target`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relationship: Option<Text>,
    /// The node that it ran on, unless that was the orchestrator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<Text>,
    pub status: Status,
    pub exit_code: Option<i32>,
    /// Standard output and standard error, as they interleaved.
    pub output: Text,
    /// Why it did not succeed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
    /// How many lists it stands in, such as rungs and the branches of an `if`.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub level: u8,
    /// The engine takes it itself, so a crash does not cut it off.
    #[serde(default, rename = "internal", skip_serializing_if = "std::ops::Not::not")]
    pub is_internal: bool,
    /// A `delegate` of a lifecycle before it has added it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_planned: bool,
    /// While it counts as running, it only waits for other runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub calls_workflow: bool,
    /// How far its workflow had come when that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(ignore, value_type = Object)]
    pub resumption: Option<Arc<Resumption>>,
}

pub(super) fn is_zero<T: Default + PartialEq>(number: &T) -> bool {
    *number == T::default()
}

impl Step {
    pub fn end(&mut self, status: Status, now: Timestamp) {
        self.status = status;
        self.ended = self.started.map(|_| now);
    }
}

impl Run {
    /// What an activity can read of its own run, as `run:id`.
    pub const READABLE: [&str; 3] = ["id", "reason", "outputs"];
    /// The low bits of an id are the run's `seq`.
    pub const SEQ_BITS: u32 = 44;

    /// An operation of its own has been sent out, and has not ended.
    pub fn is_outside(&self) -> bool {
        self.steps
            .iter()
            .any(|step| step.status == Status::Running && !step.calls_workflow && !step.is_internal)
    }

    pub fn summary(&self) -> RunSummary {
        let is_between_steps = self.status == Status::Running && !self.is_outside();
        RunSummary { id: self.id.clone(), status: self.status, is_between_steps }
    }

    /// The last rung that it has come to.
    pub fn rung(&self) -> Option<&Step> {
        self.steps
            .iter()
            .rfind(|it| it.is_internal && it.started.is_some() && it.operation.starts_with("rung "))
    }

    pub fn seq_in(id: &str) -> Option<u64> {
        ulid::Ulid::from_string(id.trim()).ok().map(|it| it.random() as u64 & ((1 << Self::SEQ_BITS) - 1))
    }
}
