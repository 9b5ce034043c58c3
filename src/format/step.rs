//! An operation to run, and how it went.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Status;
use crate::value::{Secrets, Table, Text, Value};

#[derive(Debug)]
pub struct StepOrder {
    /// The run's `seq`.
    pub run: u64,
    pub run_id: Text,
    /// From 1.
    pub attempt: usize,
    pub epoch: u64,
    pub node: Text,
    pub operation: Text,
    pub event: Option<Text>,
    pub data: Text,
    /// Null for an input that has no value.
    pub inputs: Table<Value>,
    /// The inputs that the template alone decides. Only these may be evaluated by Ansible.
    pub trusted_inputs: Vec<Text>,
    pub executor: Executor,
    pub dependencies: Vec<Text>,
    pub artifacts: Arc<Table<Text>>,
    /// With `None` it runs on the orchestrator.
    pub host: Option<Host>,
    pub location: Arc<Location>,
    pub timeout: Duration,
    /// What to mask in its output.
    pub secrets: Arc<Secrets>,
    /// Those among them that the environment gave, which it must not hand back.
    pub unstored_secrets: Arc<Secrets>,
}

/// Where a template's files are on this machine.
#[derive(Debug, Default)]
pub struct Location {
    /// The main file's folder, which another engine of a cluster may lack.
    pub folder: PathBuf,
    /// In a cluster, the folder under which the files that travel lie by their whole paths.
    pub artifact_cache: Option<PathBuf>,
}

#[derive(Debug)]
pub struct Host {
    pub node: Text,
    pub address: Text,
    pub port: Option<u16>,
    pub login: Arc<Login>,
}

/// How to reach a node, beyond its address.
#[derive(Debug, Default)]
pub struct Login {
    pub user: Option<Text>,
    pub port: Option<u16>,
    pub identity_file: Option<PathBuf>,
    /// The Ansible inventories that together have the node under its own name.
    pub inventories: Vec<PathBuf>,
}

impl StepOrder {
    /// The host, unless it is this machine.
    pub fn remote(&self) -> Option<&Host> {
        self.host.as_ref().filter(|host| !host.is_this_machine())
    }
}

impl Host {
    /// With a port, `localhost` is a tunnel or a virtual machine.
    pub fn is_this_machine(&self) -> bool {
        self.port.is_none() && self.address.trim_end_matches('.').eq_ignore_ascii_case("localhost")
    }
}

impl Executor {
    pub fn is_request(&self) -> bool {
        matches!(self, Self::Webhook { .. } | Self::Nats { .. } | Self::Request(_))
    }
}

#[derive(Clone, Debug)]
pub enum Executor {
    Process {
        file: PathBuf,
    },
    Playbook {
        file: PathBuf,
    },
    Webhook {
        url: Text,
    },
    Nats {
        subject: Text,
    },
    /// That of an `http` or a `request`.
    Request(Arc<OutgoingRequest>),
    /// The step fails with this reason.
    Unsupported {
        reason: String,
    },
}

pub struct OutgoingRequest {
    /// `None` on NATS.
    pub method: Option<Text>,
    /// A URL or a subject.
    pub address: String,
    pub headers: Vec<(Text, String)>,
    pub body: String,
    /// Takes what `response:` reads, and gives the outputs. So the reply itself is never stored.
    pub judge: Box<Judge>,
}

pub type Judge = dyn Fn(&Value) -> Result<Table<Value>, String> + Send + Sync;

/// Its address and its headers may hold credentials.
impl std::fmt::Debug for OutgoingRequest {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("OutgoingRequest").finish_non_exhaustive()
    }
}

impl OutgoingRequest {
    pub fn result_of(&self, status: Option<u16>, headers: Value, body: Value) -> StepResult {
        let status = status.map_or(Value::Null, |it| Value::Int(it.into()));
        let response = RESPONSE_PARTS.into_iter().map(Text::from).zip([status, headers, body]).collect();
        match (self.judge)(&response) {
            Ok(outputs) => StepResult { outputs, ..StepResult::succeeded() },
            Err(why) => StepResult::ended(Status::Failed, why),
        }
    }
}

pub const RESPONSE_PARTS: [&str; 3] = ["status", "headers", "body"];

#[derive(Debug, Serialize, Deserialize)]
pub struct StepResult {
    pub status: Status,
    pub reason: Option<String>,
    pub exit_code: Option<i32>,
    pub output: String,
    pub outputs: Table<Value>,
    /// How many milliseconds the receiver asked to be left alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<i64>,
    /// For how many milliseconds its work may go on although it was cut off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub busy_for: Option<i64>,
}

impl StepResult {
    pub fn succeeded() -> Self {
        let outputs = Table::default();
        Self {
            status: Status::Succeeded,
            reason: None,
            exit_code: None,
            output: String::new(),
            outputs,
            retry_after: None,
            busy_for: None,
        }
    }

    pub fn ended(status: Status, reason: impl Into<String>) -> Self {
        Self { status, reason: Some(reason.into()), ..Self::succeeded() }
    }
}
