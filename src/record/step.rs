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
    pub timeout: Duration,
    /// What to mask in its output.
    pub secrets: Arc<Secrets>,
}

#[derive(Debug)]
pub struct Host {
    pub node: Text,
    pub address: Text,
    pub login: Arc<Login>,
}

/// How to reach a node, beyond its address.
#[derive(Debug, Default)]
pub struct Login {
    pub user: Option<Text>,
    pub port: Option<u16>,
    pub identity_file: Option<PathBuf>,
    /// The Ansible inventory that has the node under its own name.
    pub inventory: Option<PathBuf>,
}

impl StepOrder {
    /// The host, unless it is this machine.
    pub fn remote(&self) -> Option<&Host> {
        self.host.as_ref().filter(|host| &*host.address != "localhost")
    }
}

#[derive(Clone, Debug)]
pub enum Executor {
    Process {
        file: PathBuf,
        folder: PathBuf,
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
    /// The step fails with this reason.
    Unsupported {
        reason: String,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StepResult {
    pub status: Status,
    pub reason: Option<String>,
    pub exit_code: Option<i32>,
    pub output: String,
    pub outputs: Table<Value>,
}

impl StepResult {
    pub fn succeeded() -> Self {
        let outputs = Table::default();
        Self { status: Status::Succeeded, reason: None, exit_code: None, output: String::new(), outputs }
    }

    pub fn ended(status: Status, reason: impl Into<String>) -> Self {
        Self { status, reason: Some(reason.into()), ..Self::succeeded() }
    }
}
