//! What a client asks of the engine, and what it is told.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{AuditRecord, Bundle, Decision, Explanation, NewNode, Notice, Requester, Run, Verb};
use crate::value::{Table, Text, Value};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "there is one for each call of a client, and none is kept")]
pub enum Request {
    Notify {
        envelopes: String,
        mode: Mode,
    },
    /// The engine's own commands have no requester, and leave no audit record.
    Command {
        command: Command,
        template: Option<Bundle>,
        requester: Option<Requester>,
    },
}

impl Request {
    pub fn of_engine(command: Command) -> Self {
        Self::Command { command, template: None, requester: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Deploy {
        adopt: bool,
        #[serde(default)]
        resume: bool,
    },
    /// With `only`, the other nodes stay, and so do the triggers. Logs of format 1 begin an update so.
    Undeploy {
        destroy_adopted: bool,
        #[serde(default)]
        only: Option<Vec<Text>>,
        #[serde(default)]
        caused_by: Option<Text>,
    },
    /// Undeploys the outdated nodes, changes to the template, and deploys what is not up.
    Update {
        outdated: Vec<Text>,
        destroy_adopted: bool,
        resume: bool,
        template: std::sync::Arc<Bundle>,
        /// The id of the run whose operation gave the command.
        caused_by: Option<Text>,
    },
    /// The owner has changed to the update's template, or says why it cannot.
    FinishUpdate {
        refusal: Option<String>,
    },
    /// Drops what is known of every node, and runs nothing.
    Forget,
    /// Runs no lifecycle: added nodes are adopted, and removed ones forgotten.
    Reload,
    Workflow {
        name: String,
        inputs: Table<Value>,
    },
    SetAttribute {
        node: String,
        name: String,
        value: String,
        #[serde(default)]
        caused_by: Option<Text>,
    },
    Intervene {
        action: Verb,
        run: Text,
        #[serde(rename = "signature")]
        actor: Actor,
        /// The report comes when the run has ended, instead of at once.
        waits: bool,
        /// The owner fills this in from its store.
        #[serde(default)]
        ended: Option<Box<EndedRun>>,
    },
    /// Approves or rejects every run that is held because the instance is a restored backup.
    InterveneInRestored {
        action: Verb,
        actor: Actor,
    },
    /// The instance is a backup of this time. An owner says so before anything else, until one has served it.
    Restore {
        backed_up: Timestamp,
    },
    /// The time of the last message that the stream held when a restored backup attached to it.
    EndOfBacklog {
        time: Timestamp,
    },
    Pause {
        scope: Scope,
        until: Option<Timestamp>,
        #[serde(rename = "signature")]
        actor: Actor,
    },
    Resume {
        scope: Scope,
        #[serde(rename = "signature")]
        actor: Actor,
    },
    /// Makes instances of node templates, all or none. A node that is there already gets the attributes.
    AddNodes {
        nodes: Vec<NewNode>,
        actor: Actor,
    },
    RemoveNodes {
        names: Vec<Text>,
        actor: Actor,
    },
    /// What a good reply of a discovery policy's source has changed. A node that does not fit is skipped.
    UpdateFleet {
        policy: Text,
        found: Vec<NewNode>,
        omitted: Vec<Text>,
        skipped: Vec<String>,
    },
    /// Why a policy cannot reach the service that it names, or `None` when it can again.
    NoteTrouble {
        policy: Text,
        trouble: Option<Text>,
    },
    Scale {
        template: Text,
        count: usize,
        actor: Actor,
    },
    /// The channel has taken these messages, or will never take them.
    SettleMessages {
        channel: Text,
        numbers: Vec<u64>,
        refusal: Option<Text>,
    },
    /// So many posts of events were turned away for each reason.
    NoteRefusals {
        counts: Vec<(String, u64)>,
        /// Requests that were refused before they came to the owner. It takes these out, and stores them itself.
        #[serde(default)]
        audit: Vec<AuditRecord>,
    },
    /// The work of this run's step would go on for so long if it were cut off.
    KeepNode {
        run: u64,
        milliseconds: Option<i64>,
    },
    /// In milliseconds. With `None`, the usual one holds.
    SetAlertTimeout {
        timeout: Option<i64>,
    },
    /// This engine of the cluster is known to have no operation running.
    ProcessesEnded {
        engine: u64,
    },
}

/// Who does something, and why.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Actor {
    pub by: Text,
    pub reason: Option<Text>,
}

/// With neither name, everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Scope {
    pub node: Option<Text>,
    pub policy: Option<Text>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EndedRun {
    pub run: Run,
    pub decision: Option<Decision>,
    pub data: Option<(u64, Text)>,
}

impl std::fmt::Display for Scope {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.node, &self.policy) {
            (Some(node), Some(policy)) => write!(out, "the policy {policy} on {node}"),
            (Some(node), None) => write!(out, "the node {node}"),
            (None, Some(policy)) => write!(out, "the policy {policy}"),
            (None, None) => out.write_str("everything"),
        }
    }
}

/// When the sender of an event gets its report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Once it is stored.
    Store,
    /// Once its runs, and those that they lead to, have ended.
    Wait,
    /// At once, with nothing stored or run.
    DryRun,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Progress(Progress),
    Done(Report),
    Refused(Refused),
    /// The engine is stopping, and took nothing. The request can be sent again.
    Stopping,
    /// The same, because it had no room in time or the service had no owner.
    Busy,
}

/// Why a command was not carried out.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}")]
pub struct Refused {
    pub kind: RefusalKind,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RefusalKind {
    /// What the command is about does not exist.
    NotFound,
    /// It could not be carried out in any state.
    Invalid,
    /// It does not fit the present state.
    Conflict,
}

impl Reply {
    pub fn conflict(reason: impl std::fmt::Display) -> Self {
        Self::Refused(Refused { kind: RefusalKind::Conflict, reason: format!("{reason:#}") })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Progress {
    pub line: String,
    /// How many of the request's runs have ended, and how many it has so far.
    pub ended: usize,
    pub runs: usize,
}

/// Everything that followed from one request.
#[derive(Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Report {
    /// How many envelopes were taken, counting duplicates.
    pub accepted: u64,
    pub decisions: Vec<Decision>,
    pub runs: Vec<Run>,
    pub notices: Vec<Notice>,
    /// Of a dry run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<Object>)]
    pub explanations: Vec<Explanation>,
    /// In a dry run, the envelopes that a source has made of its payloads.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<Object>)]
    pub mapped: Vec<Value>,
    /// How many more decisions, runs and notices there were. The history has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_out: Option<u64>,
}
