//! What the log of inputs holds, and what else a core needs to decide them again.

use serde::{Deserialize, Serialize};

use super::{EngineTime, Message, Now};
use crate::value::Text;

/// An input as the log keeps it. The encoding is positional, so variants are only ever appended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Input<'a> {
    /// The time of the inputs that follow.
    Time(Now),
    Message(#[serde(borrow)] Message<'a>),
    /// A [`super::Command`], as JSON.
    Command(&'a str),
    /// A run's `seq` and its [`super::StepResult`], as JSON.
    Result(&'a str),
    SourceHealth(SourceHealth),
    /// A process has become the owner.
    Startup(Startup),
    /// The owner has taken this version of the template over, with its runs in progress.
    Reload {
        template: u64,
        adopts: bool,
    },
    /// The state as it stands here has been stored.
    Checkpoint,
    StreamChanged(&'a str),
    /// No more runs start.
    Stop,
    /// Runs start again.
    GoOn,
    /// There is room for more of the envelopes that wait.
    Continue,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The most runs in progress at once.
    pub workers: usize,
    /// How long an envelope's id is remembered, in milliseconds.
    pub duplicate_window: i64,
    /// Whether runs that an earlier owner left queued start without a new run behind them.
    #[serde(rename = "resumes_backlog")]
    pub is_serving: bool,
    /// What `serve` was told. The core learns it from a command, since this record cannot grow.
    #[serde(skip)]
    pub alert_timeout: Option<i64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { workers: 16, duplicate_window: 24 * 3_600_000, is_serving: true, alert_timeout: None }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Startup {
    pub settings: Settings,
    pub now: Now,
    pub instance: u64,
    pub template: u64,
    /// Nodes that are not known yet are taken as started.
    pub adopts: bool,
    /// In a cluster, the new epoch and its engine.
    pub epoch: Option<(u64, u64)>,
}

/// What a running core knows beyond its stored state.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RuntimeState {
    pub settings: Settings,
    #[serde(rename = "sight")]
    pub source_health: SourceHealth,
    pub listening_since: EngineTime,
    /// The events whose silence is judged.
    pub events: Vec<Text>,
    /// When each event was last heard: from a node, or from all.
    pub heard: Vec<(Text, Option<Text>, EngineTime)>,
    pub is_stopping: bool,
}

/// Whether the engine gets its sources' events as they come. Silence is judged only then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SourceHealth {
    /// Events may be going unheard.
    #[default]
    #[serde(rename = "Blind")]
    Disconnected,
    /// Events wait in the stream, and will be heard.
    #[serde(rename = "Behind")]
    CatchingUp,
    #[serde(rename = "Clear")]
    Current,
}
