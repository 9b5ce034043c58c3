//! What an operation inherits of the engine's environment.

use std::ffi::{OsStr, OsString};
use std::process::Command;
use std::sync::LazyLock;

use crate::tosca::template::environment::input_variables;
use crate::value::{Secrets, Value};

/// The engine's own credentials, and the names of the files that hold them.
const CREDENTIALS: [&str; 11] = [
    "CUELIGHT_CLUSTER_KEY",
    "CUELIGHT_CLUSTER_KEY_FILE",
    "CUELIGHT_TOKENS",
    "CUELIGHT_GRAFANA_SECRET",
    "CUELIGHT_NATS",
    "CUELIGHT_NATS_TOKEN",
    "CUELIGHT_NATS_CREDS",
    "CUELIGHT_NATS_CERT",
    "CUELIGHT_NATS_KEY",
    "CUELIGHT_NATS_CA",
    "CREDENTIALS_DIRECTORY",
];

static INPUTS: LazyLock<Vec<OsString>> = LazyLock::new(|| input_variables().map(|(name, _)| name).collect());

/// The engine has no use for the sidecar's token, so one that is set is meant for its scripts.
pub static INHERITED_SECRETS: LazyLock<Secrets> = LazyLock::new(|| {
    let mut secrets = Secrets::default();
    if let Ok(token) = std::env::var("CUELIGHT_TOKEN") {
        secrets.add(&Value::text(&token));
    }
    secrets
});

/// Every program that runs for an operation is made here.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for name in CREDENTIALS.iter().map(OsStr::new).chain(INPUTS.iter().map(OsString::as_os_str)) {
        command.env_remove(name);
    }
    command
}
