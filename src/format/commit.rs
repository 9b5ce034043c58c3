//! What one batch of inputs changed. It is stored whole or not at all.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::run::is_zero;
use super::{AuditRecord, EngineTime, Now, Packed, Row, RuntimeState, Source, StateChange};
use crate::value::{Text, Value};

#[derive(Debug, Default)]
pub struct Commit {
    pub changes: Changes,
    /// Hashes of the envelope ids that were seen.
    pub ids: Vec<u128>,
    /// Those among them whose envelope has fired.
    pub fired_ids: Vec<u128>,
    /// Each [`super::Input`] in turn, in postcard's encoding. The pieces are cut between inputs.
    pub inputs: Vec<Packed>,
    /// The checkpoint that the owner made just before, for its standbys to make too.
    pub checkpoint: Option<(RuntimeState, Now)>,
}

/// How far a copy of a clustered instance has followed the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// The engine that began the log.
    pub origin: u64,
    pub sequence: u64,
    /// Tells this entry from another that has its number after NATS lost writes.
    #[serde(rename = "tenure")]
    pub leadership: u64,
    /// The entry was encrypted, so none after it can be of format 1.
    #[serde(default)]
    pub is_sealed: bool,
}

/// Where a clustered service takes its events from, so that each owner takes the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intake {
    /// The user's own.
    pub stream: Option<String>,
    pub subscribed: Vec<String>,
}

/// Changes to the state. The whole state has the same form: the changes from nothing.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Changes {
    pub header: Header,
    pub template: Option<Bundle>,
    pub position: Option<Position>,
    /// In the streams that source policies read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub source_positions: Vec<Position>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intake: Option<Intake>,
    /// Nodes whose record and attributes are dropped, before the rest is applied.
    pub forgotten: Vec<Text>,
    pub nodes: Vec<NodeRecord>,
    /// Nodes with the name of an attribute whose record is dropped, also before the rest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dropped_attributes: Vec<(Text, Text)>,
    pub attributes: Vec<AttributeRecord>,
    /// It is stored apart, as [`super::StoredRow`].
    #[serde(skip)]
    pub history: Vec<Row>,
    /// The data of events, once for all the runs that wait to read it.
    pub event_data: Vec<(u64, Text)>,
    #[serde(rename = "handlings")]
    pub run_groups: Vec<RunGroup>,
    #[serde(rename = "facts")]
    pub state_entries: Vec<StateChange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub audit: Vec<AuditRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outbox: Option<OutboxChange>,
}

/// The firings and the results of runs are numbered, and kept until NATS has them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OutboxCursor {
    pub last: u64,
    pub confirmed: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct OutboxChange {
    pub cursor: OutboxCursor,
    /// Where the new ones stand in the commit's history.
    pub rows: Vec<usize>,
}

impl OutboxChange {
    /// Each new one's number, with its place in the history.
    pub fn numbered_rows(&self) -> impl Iterator<Item = (u64, usize)> {
        (self.cursor.last + 1 - self.rows.len() as u64..).zip(self.rows.iter().copied())
    }
}

/// What a backup's original may have acted on, without this instance knowing.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Restoration {
    pub backed_up: Timestamp,
    /// When the backup was first served.
    pub served: Option<Timestamp>,
    /// When the stream stored the last message that it held then, by its own clock.
    pub end_of_backlog: Option<Timestamp>,
}

/// The runs that one event started, kept until the last of them ends.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunGroup {
    /// The `seq` of the first run.
    pub key: u64,
    pub event: Text,
    pub event_id: Option<Text>,
    pub runs: u64,
    pub succeeded: u64,
    pub failed: u64,
    /// Only the first few.
    pub failed_nodes: Vec<Text>,
}

impl RunGroup {
    pub fn is_over(&self) -> bool {
        self.succeeded + self.failed >= self.runs
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    /// A random number that tells this instance from others.
    pub instance: u64,
    pub now: Now,
    pub last_seq: u64,
    /// The version of the template, which counts from 1.
    pub template: u64,
    /// Triggers act from deployment until undeployment begins.
    pub is_active: bool,
    /// It has been active at some time.
    pub was_active: bool,
    /// Counts the owners that it has had in a cluster.
    pub epoch: u64,
    /// The engine that owns it in a cluster.
    pub engine: Option<u64>,
    /// The [`RULES`] of the release that opened it last.
    pub rules: u32,
    /// How many decisions it has made, which says what a replay costs.
    pub decisions: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restoration: Option<Restoration>,
    /// For how many milliseconds of engine time it could not hear its sources.
    #[serde(skip_serializing_if = "is_zero")]
    pub deaf_time: i64,
    /// In milliseconds. An alert that has not been delivered for so long may have been silenced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alert_timeout: Option<i64>,
}

/// Grows with each release that decides some input otherwise. A replay must not run across that
/// change, so the engine makes a checkpoint there.
pub const RULES: u32 = 2;

/// A template's files and inputs, by absolute path or URL, as they were when it was read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bundle {
    pub root: String,
    pub files: BTreeMap<String, Text>,
    pub inputs: Option<(String, Text)>,
    /// The file that stands for each mapped URL and each profile.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub located: BTreeMap<String, String>,
    /// The top folder of the archive that the template came in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_root: Option<String>,
    /// In a cluster, the files that its operations name travel with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifacts: Option<BTreeMap<String, Artifact>>,
    /// A hash of each file that its operations name. Format 1 has none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub scripts: BTreeMap<String, u64>,
    /// The inputs that the environment gave. The value of a sensitive one is never here.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: BTreeMap<Text, Option<Text>>,
    /// The values that sensitive inputs had in earlier versions. Attributes may still hold them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_secrets: Vec<Text>,
}

impl Bundle {
    pub fn of_text(text: &str) -> Self {
        let root = "/service.yaml".to_owned();
        Self { files: [(root.clone(), text.into())].into(), root, ..Self::default() }
    }

    /// Whether this is the other one as format 1 stored it.
    pub fn lacks_only_scripts_of(&self, other: &Self) -> bool {
        self.scripts.is_empty() && *other == Self { scripts: other.scripts.clone(), ..self.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    pub is_executable: bool,
    /// In Base64.
    pub content: Text,
}

/// The last message taken from a stream. Its time tells a reused sequence number from the original.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub stream: Text,
    pub sequence: u64,
    pub time: Timestamp,
}

/// How far a node has come, or a relationship that has operations.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeRecord {
    /// A relationship is named `source/requirement/target`.
    pub node: Text,
    #[serde(rename = "standing")]
    pub lifecycle_state: LifecycleState,
    /// Until when an operation that may still be running keeps the node.
    pub held_until: Option<EngineTime>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<Process>,
    /// A step of its lifecycle failed or was cut off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_failed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deployed: Option<DeployedVersions>,
    /// A relationship's operations that have succeeded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub done: Vec<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added: Option<super::Addition>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chosen: Option<Box<super::ChosenLink>>,
}

/// The versions of the template behind a node that Cuelight has created.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DeployedVersions {
    /// Its scripts made the node, which may still run from them.
    pub created: u64,
    /// The last that an update found the node to match. `diff` compares with this one.
    pub current: u64,
}

impl DeployedVersions {
    pub fn both(version: u64) -> Self {
        Self { created: version, current: version }
    }
}

/// An operation's process on an engine of a cluster. No other engine can see it end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub engine: u64,
    /// Its timeout.
    pub until: EngineTime,
}

/// How far a node's lifecycle has come. The `state` attribute cannot say: triggers also write it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LifecycleState {
    #[default]
    Absent,
    Creating,
    Created,
    Configured,
    Started,
    Stopped,
    Adopted,
}

impl LifecycleState {
    pub fn is_up(self) -> bool {
        matches!(self, Self::Started | Self::Adopted)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttributeRecord {
    pub node: Text,
    pub name: Text,
    pub value: Value,
    pub time: Timestamp,
    pub source: Source,
    /// The number of the last record before it, if a `verify` was waiting then.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub seq: u64,
}
