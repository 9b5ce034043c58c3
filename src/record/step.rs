//! An operation to run, and how it went.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Status;
use crate::value::{Table, Text, Value};

#[derive(Debug)]
pub struct StepOrder {
    /// The run's `seq`.
    pub run: u64,
    pub run_id: Text,
    pub node: Text,
    pub operation: Text,
    pub event: Option<Text>,
    pub data: Text,
    /// Null for an input that has no value.
    pub inputs: Table<Value>,
    pub executor: Executor,
    pub timeout: Duration,
}

#[derive(Clone, Debug)]
pub enum Executor {
    Process {
        file: PathBuf,
        folder: PathBuf,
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
