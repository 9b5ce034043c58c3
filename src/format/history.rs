//! What the engine decided, ran and refused.

use std::fmt::Display;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};
use utoipa::ToSchema;

use super::{Run, RunSummary, Source};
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
    /// Only a step: it stands in a list that was not needed.
    Skipped,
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
    /// A source has listed something that cannot be a node.
    Skipped,
    /// A policy cannot reach the service that it names, or can again.
    Unreachable,
    Reachable,
    /// Messages to a channel were given up.
    Undelivered,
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

impl Status {
    pub const OF_RUNS: [Self; 7] = [
        Self::Queued,
        Self::Running,
        Self::Succeeded,
        Self::Failed,
        Self::TimedOut,
        Self::Interrupted,
        Self::Cancelled,
    ];

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut | Self::Interrupted)
    }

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
                | Reachable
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
