//! What the engine decided, ran and refused.

use std::fmt::Display;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};
use utoipa::ToSchema;

use super::{EngineTime, Parent, Resumption, Source};
use crate::value::Text;

/// The reason of a run that was in progress when its engine died.
pub const CUT_OFF: &str = "the engine stopped while it was running";

/// In the notice of a pause's end, it stands before the brakes that still hold.
pub const STILL_IN_FORCE: &str = "; still in force: ";

/// One of the words that people and JSON have for the variants of an enum, in any letter case.
pub fn variant_named<T: VariantArray + Display + Copy>(word: &str) -> Result<T, String> {
    let found = T::VARIANTS.iter().find(|it| it.to_string().eq_ignore_ascii_case(word.trim()));
    let all = || T::VARIANTS.iter().map(T::to_string).collect::<Vec<_>>().join(", ");
    found.copied().ok_or_else(|| format!("`{word}` is none of {}", all()))
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Fired,
    ConditionFalse,
    ConditionUnknown,
    Pending,
    OutOfSchedule,
    NotApplicable,
    Guarded,
    Shadow,
    AwaitingApproval,
    /// Only in explanations: the event made no decision there.
    NotReached,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    True,
    False,
    Unknown,
    Pending,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Decision,
    Run,
    Notice,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Queued,
    Running,
    Succeeded,
    Failed,
    TimedOut,
    Interrupted,
    Cancelled,
}

/// Why an input, or a part of one, had no effect; or what was done to the triggers as a whole.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Malformed,
    UnknownNode,
    AmbiguousNode,
    InvalidValue,
    Protected,
    Duplicate,
    Stale,
    NoTrigger,
    ChainStopped,
    Overloaded,
    NotDeployed,
    /// The stream no longer holds what the stored position points at.
    StreamChanged,
    /// The sender left alerts out of a group.
    Truncated,
    Paused,
    Resumed,
    /// A guard has met its `max_failures`.
    Halted,
    Reloaded,
    /// The HTTP API turned a post of events away.
    Refused,
    /// Nodes were added or removed at run time.
    NodesChanged,
    /// A backup has become the instance.
    Restored,
}

/// What a person can do to a run.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verb {
    Approve,
    Reject,
    Retry,
    Cancel,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Lifecycle {
    Deploy,
    Undeploy,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[allow(
    clippy::large_enum_variant,
    reason = "entries live for one batch, and a box would cost each run an allocation"
)]
pub enum Entry {
    Decision(Decision),
    Run(Run),
    Notice(Notice),
}

/// When a record was made, and how often it has been repeated since.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Tally {
    pub seq: u64,
    pub time: Timestamp,
    pub first_time: Timestamp,
    pub count: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Decision {
    pub event: Text,
    pub policy: Text,
    pub trigger: Text,
    pub node: Text,
    pub outcome: Outcome,
    pub reason: String,
    pub run: Option<RunSummary>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event_id: Option<Text>,
    /// The name of the token that the event came with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Text>,
    /// The version of the template that made it.
    #[serde(default)]
    pub template: u64,
    #[serde(flatten)]
    pub tally: Tally,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunSummary {
    pub id: Text,
    pub status: Status,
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
    /// `Standard.start`, or `set_state <state>`.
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

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Notice {
    pub cause: Cause,
    pub reason: String,
    pub source: Option<Source>,
    /// Where the input stands in the stream.
    pub sequence: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Text>,
    #[serde(flatten)]
    pub tally: Tally,
}

impl Run {
    /// The low bits of an id are the run's `seq`.
    pub const SEQ_BITS: u32 = 44;

    /// An operation of its own has been sent out, and has not ended.
    pub fn is_outside(&self) -> bool {
        self.steps.iter().any(|step| step.status == Status::Running && !step.calls_workflow)
    }

    pub fn seq_in(id: &str) -> Option<u64> {
        ulid::Ulid::from_string(id.trim()).ok().map(|it| it.random() as u64 & ((1 << Self::SEQ_BITS) - 1))
    }
}

impl Status {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }
}

impl Cause {
    /// Whether the sender made a mistake, as opposed to sending something with no effect.
    pub fn is_fault(self) -> bool {
        use Cause::*;
        !matches!(
            self,
            Duplicate
                | Stale
                | NoTrigger
                | StreamChanged
                | Paused
                | Resumed
                | Halted
                | Reloaded
                | NodesChanged
                | Restored
        )
    }

    pub fn is_worth_a_warning(self) -> bool {
        !matches!(self, Self::Duplicate | Self::Stale | Self::NoTrigger | Self::Reloaded | Self::NodesChanged)
    }
}

impl Entry {
    pub fn as_run(&self) -> Option<&Run> {
        if let Self::Run(run) = self { Some(run) } else { None }
    }

    /// When it began, and when it last changed.
    pub fn times(&self) -> (Timestamp, Timestamp) {
        match self {
            Self::Decision(Decision { tally, .. }) | Self::Notice(Notice { tally, .. }) => {
                (tally.first_time, tally.time)
            }
            Self::Run(run) => (run.time, run.ended.unwrap_or(run.time)),
        }
    }

    pub fn seq(&self) -> u64 {
        match self {
            Self::Decision(Decision { tally, .. }) | Self::Notice(Notice { tally, .. }) => tally.seq,
            Self::Run(run) => run.seq,
        }
    }
}
