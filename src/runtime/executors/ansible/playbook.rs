//! An operation as an Ansible playbook.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};
use tokio::task::spawn_blocking;

use super::connection::add_login;
use super::{MISSING, Workspace, async_tasks, complaint};
use crate::format::{Status, StepOrder, StepResult};
use crate::runtime::executors::outputs::read_outputs;
use crate::runtime::executors::staging::StagingDir;
use crate::runtime::executors::{Dispatcher, launch, ssh};
use crate::value::{Table, Text, Value};

const CALLBACK: &str = include_str!("callback.py");
/// Ansible loads the callbacks beside each playbook that it is given. A path in the environment
/// would hide the user's own.
const FIRST_PLAYBOOK: &str = "- { name: Cuelight, hosts: all, gather_facts: false, tasks: [] }\n";
/// The host's name for a node that is in no inventory, as in xOpera.
const LONE_HOST: &str = "opera";
const ASYNC_FILE: &str = "async";
const MOST_REASON: usize = 400;
/// How ssh says that it never got in.
const NO_LOGIN: [&str; 6] = [
    "connect to host",
    "Could not resolve hostname",
    "Permission denied",
    "Host key verification failed",
    "kex_exchange_identification",
    "Connection closed by UNKNOWN",
];

/// What the callback writes.
#[derive(Deserialize)]
struct Report {
    outputs: Box<RawValue>,
    failure: Option<String>,
    is_unreachable: bool,
    hosts: usize,
    /// How many have ended well.
    tasks: usize,
}

impl Dispatcher {
    pub(super) async fn workspace(&self, order: &StepOrder, playbook: Option<&Path>) -> Result<Workspace> {
        let playbook =
            playbook.map(|file| anyhow::Ok((file.to_owned(), StagingDir::of(order, file)?))).transpose()?;
        let temporary = self.folder_for_step()?;
        let location = order.location.clone();
        let login = order.host.as_ref().map(|it| it.login.clone()).unwrap_or_default();
        let playbook = move || {
            Workspace::new(
                temporary,
                &location,
                &login.inventories,
                playbook.as_ref().map(|(file, staging_dir)| (file.as_path(), staging_dir)),
            )
        };
        spawn_blocking(playbook).await?
    }

    pub(in crate::runtime::executors) async fn run_playbook(
        &self,
        order: &StepOrder,
        file: &Path,
        keep_node: &(dyn Fn(Option<i64>) + Sync),
    ) -> Result<StepResult> {
        let workspace = self.workspace(order, Some(file)).await?;
        let command =
            self.playbook_command(order, &StagingDir::of(order, file)?.inputs(order), &workspace)?;
        if order.host.as_ref().map(|it| self.ssh.is_connected(it)).transpose()? == Some(true) {
            workspace.write("connected", "")?;
        }
        let async_file = workspace.own(ASYNC_FILE);
        let result = tokio::select! {
            result = self.run_command(order, command.into(), MISSING) => result?,
            never = async_tasks::follow(&async_file, keep_node) => match never {},
        };
        let report =
            read_outputs(&workspace.own("outputs")).and_then(|it| Ok(serde_json::from_str::<Report>(&it)?));
        let ended = |status, reason: &str, result| {
            let reason =
                order.secrets.mask(reason).replace(['\r', '\n'], " ").chars().take(MOST_REASON).collect();
            StepResult { status, reason: Some(reason), ..result }
        };
        let result = match (result.status, report.context("cannot read the playbook's outputs")) {
            (Status::Succeeded, Ok(Report { hosts: 0, .. })) => {
                ended(Status::Failed, "no task ran on the host; give the play `hosts: all`", result)
            }
            (Status::Succeeded, Ok(report)) => match Value::from_json(report.outputs.get()) {
                Ok(Value::Map(outputs)) => StepResult { outputs: Table::clone(&outputs), ..result },
                _ => ended(Status::Failed, "cannot read the playbook's outputs", result),
            },
            (Status::Succeeded, Err(error)) => ended(Status::Failed, &format!("{error:#}"), result),
            (Status::Failed, Ok(Report { failure: Some(failure), is_unreachable, tasks, .. })) => {
                let never_got_in = tasks == 0
                    && !workspace.own("connected").exists()
                    && NO_LOGIN.iter().any(|it| failure.contains(it));
                ended(
                    if is_unreachable && !never_got_in { Status::Interrupted } else { Status::Failed },
                    &failure,
                    result,
                )
            }
            // Ansible itself was killed, perhaps in the middle of a task.
            (Status::Failed, _) if result.exit_code.is_none() => {
                StepResult { status: Status::Interrupted, ..result }
            }
            (Status::Failed, _) => {
                let reason = complaint(&result.output).to_owned();
                ended(Status::Failed, &reason, result)
            }
            _ => result,
        };
        let is_cut_off = matches!(result.status, Status::TimedOut | Status::Interrupted);
        Ok(StepResult { busy_for: async_tasks::time_left(&async_file).filter(|_| is_cut_off), ..result })
    }

    fn playbook_command(
        &self,
        order: &StepOrder,
        inputs: &Table<Value>,
        workspace: &Workspace,
    ) -> Result<Command> {
        let listed = order.host.as_ref().filter(|it| !it.login.inventories.is_empty());
        let mut options = self.ssh.options(order.host.as_ref())?;
        // ssh runs this once it has logged in.
        options.extend(
            ["-o", "PermitLocalCommand=yes", "-o", "LocalCommand=touch \"$CUELIGHT_CONNECTED\""]
                .map(str::to_owned),
        );
        let mut command = workspace.command("ansible-playbook", listed.map(|it| &*it.node).as_slice())?;
        match listed {
            Some(host) => add_login(&mut command, host),
            None => {
                // Only an inventory can have a password to give.
                options.extend(["-o", "BatchMode=yes"].map(str::to_owned));
                let inventory = json!({ "all": { "hosts": { LONE_HOST: connection(order) } } });
                command
                    .env("ANSIBLE_INVENTORY_ENABLED", "yaml")
                    .arg("--inventory")
                    .arg(workspace.write("inventory.json", inventory.to_string())?);
            }
        }
        let is_trusted = |name: &Text| order.trusted_inputs.contains(name);
        let for_callback = json!({
            "host": listed.map_or(LONE_HOST, |it| &it.node),
            "template_in_key": inputs.iter().find(|(name, value)| !is_trusted(name) && has_template_in_key(value)).map(|it| it.0),
            "async_file": workspace.own(ASYNC_FILE),
            "timeout": order.timeout.as_secs(),
            "ssh_args": shlex::try_join(options.iter().map(String::as_str))?,
        });
        let event = launch::event_file(&order.data);
        let notification =
            order.event.as_ref().map(|_| ("notification".into(), as_data(&Value::text(&event))));
        let inputs = inputs.iter().map(|(name, value)| {
            (name.clone(), if is_trusted(name) { value.clone() } else { as_data(value) })
        });
        // A retry after a lost connection would run the task again.
        let no_retries = ("ansible_ssh_retries".into(), Value::Int(0));
        // A task ends with its connection only if it has a terminal, which pipelining does without.
        let terminal =
            [("ansible_pipelining", false), ("ansible_ssh_pipelining", false), ("ansible_ssh_use_tty", true)];
        let terminal = terminal
            .into_iter()
            .filter(|_| order.remote().is_some())
            .map(|(name, it)| (name.into(), Value::Bool(it)));
        let variables: Value =
            notification.into_iter().chain(inputs).chain([no_retries]).chain(terminal).collect();
        workspace.write("first/callback_plugins/cuelight_outputs.py", CALLBACK)?;
        command
            .arg(format!(
                "--extra-vars=@{}",
                workspace.write("variables.json", variables.to_string())?.display()
            ))
            .arg(workspace.write("first/playbook.yaml", FIRST_PLAYBOOK)?)
            .args(&workspace.playbook)
            .envs(launch::identity(order))
            .env("CUELIGHT_EVENT_FILE", workspace.write("event", event)?)
            .env("CUELIGHT_OUTPUTS", workspace.own("outputs"))
            .env("CUELIGHT_CONNECTED", workspace.own("connected"))
            .env("CUELIGHT_PLAYBOOK", for_callback.to_string())
            .env("ANSIBLE_HOST_KEY_CHECKING", "true")
            .env("ANSIBLE_RETRY_FILES_ENABLED", "false");
        Ok(command)
    }
}

/// The variables of the one host in the inventory.
fn connection(order: &StepOrder) -> Json {
    let Some(host) = order.remote() else {
        return json!({ "ansible_connection": "local", "ansible_python_interpreter": "{{ ansible_playbook_python }}" });
    };
    let settings = [
        ("ansible_host", Some(json!(host.address))),
        ("ansible_user", ssh::user(host).map(Json::from)),
        ("ansible_port", host.port.map(Json::from)),
        ("ansible_ssh_private_key_file", ssh::identity_file(host).map(|it| json!(it.to_string_lossy()))),
    ];
    settings.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

/// Marks each text so that Ansible never evaluates it as a template.
fn as_data(value: &Value) -> Value {
    match value {
        Value::Text(_) | Value::Plain(_) if json!(value).is_string() => {
            [("__ansible_unsafe".into(), value.clone())].into_iter().collect()
        }
        Value::List(items) => Value::List(items.iter().map(as_data).collect()),
        // A key of Ansible's own would make the map something else.
        Value::Map(pairs) => pairs
            .iter()
            .filter(|(key, _)| !key.starts_with("__ansible_"))
            .map(|(key, it)| (key.clone(), as_data(it)))
            .collect(),
        other => other.clone(),
    }
}

/// A key cannot be marked as text. One that ends in `{` could begin a template with the next.
fn has_template_in_key(value: &Value) -> bool {
    let is_template =
        |key: &str| ["{{", "{%", "{#", "#jinja2"].iter().any(|it| key.contains(it)) || key.ends_with('{');
    match value {
        Value::List(items) => items.iter().any(has_template_in_key),
        Value::Map(pairs) => pairs.iter().any(|(key, it)| is_template(key) || has_template_in_key(it)),
        _ => false,
    }
}
