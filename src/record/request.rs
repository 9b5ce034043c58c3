//! What a client asks of the engine, and what it is told.

use serde::{Deserialize, Serialize};

use super::{Bundle, Decision, Notice, Run};
use crate::value::{Table, Text, Value};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Notify { envelopes: String, mode: Mode },
    Command { command: Command, template: Option<Bundle> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Deploy {
        adopt: bool,
        #[serde(default)]
        resume: bool,
    },
    /// With `only`, the other nodes stay, and so do the triggers.
    Undeploy {
        destroy_adopted: bool,
        #[serde(default)]
        only: Option<Vec<Text>>,
    },
    /// Drops what is known of every node, and runs nothing.
    Forget,
    Workflow {
        name: String,
        inputs: Table<Value>,
    },
    SetAttribute {
        node: String,
        name: String,
        value: String,
    },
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
    Refused(String),
    /// The engine is stopping, and took nothing. The request can be sent again.
    Stopping,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Progress {
    pub line: String,
    /// How many of the request's runs have ended, and how many it has so far.
    pub ended: usize,
    pub runs: usize,
}

/// Everything that followed from one request.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// How many envelopes were taken, counting duplicates.
    pub accepted: u64,
    pub decisions: Vec<Decision>,
    pub runs: Vec<Run>,
    pub notices: Vec<Notice>,
}
