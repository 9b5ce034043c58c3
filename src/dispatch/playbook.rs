//! An operation as an Ansible playbook, by xOpera's conventions.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::process::Command;

use super::parcel::{OWN, Parcel, base_name};
use super::process::read_outputs;
use super::{Dispatcher, launch, ssh};
use crate::record::{Status, StepOrder, StepResult};
use crate::value::{Table, Text, Value};

const CALLBACK: &str = include_str!("outputs_callback.py");
const MOST_REASON: usize = 400;
const MISSING: &str = "cannot run ansible-playbook; install it with `pip install ansible-core`";

/// What the callback writes.
#[derive(Deserialize)]
struct Account {
    outputs: Table<Value>,
    failure: Option<String>,
    hosts: usize,
}

impl Dispatcher {
    pub(super) async fn run_playbook(&self, order: &StepOrder, file: &Path) -> Result<StepResult> {
        let folder = self.folder_for_step()?;
        let (own, mut parcel) = (folder.path().join(OWN), Parcel::of(order, file)?);
        parcel.add("variables.json", variables(order, &parcel).to_string());
        parcel
            .add("inventory.json", json!({ "all": { "hosts": { "opera": connection(order) } } }).to_string());
        parcel.add("event", launch::event_file(&order.data));
        // Ansible looks beside the playbook. A path in the environment would hide the user's own callbacks.
        parcel.add_at("callback_plugins/cuelight_outputs.py", CALLBACK);
        parcel.unpack_in(folder.path()).await?;

        let mut command = Command::new("ansible-playbook");
        match order.host.as_ref().and_then(|host| Some((host.login.inventory.as_ref()?, &host.node))) {
            Some((inventory, name)) => {
                command.envs(order.host.as_ref().and_then(ssh::user).map(|it| ("ANSIBLE_REMOTE_USER", it)));
                command.envs(
                    order
                        .host
                        .as_ref()
                        .and_then(ssh::identity_file)
                        .map(|it| ("ANSIBLE_PRIVATE_KEY_FILE", it)),
                );
                // As a name it could also be a group's. Without a comma, Ansible splits at colons.
                command.arg("--inventory").arg(inventory).arg(format!("--limit=~^{}$,", regex::escape(name)))
            }
            None => command.arg("--inventory").arg(own.join("inventory.json")),
        };
        let options: Vec<String> =
            self.ssh.options(order.host.as_ref())?.iter().map(|it| ssh::quoted(it)).collect();

        command
            .arg(format!("--extra-vars=@{OWN}/variables.json"))
            .arg(format!("./{}", base_name(file)))
            .current_dir(folder.path())
            .envs(launch::identity(order))
            .env("CUELIGHT_EVENT_FILE", own.join("event"))
            .env("CUELIGHT_OUTPUTS", own.join("outputs"))
            .env("ANSIBLE_SSH_ARGS", options.join(" "))
            // A retry after a lost connection would run the task again.
            .env("ANSIBLE_SSH_RETRIES", "0")
            .env("ANSIBLE_HOST_KEY_CHECKING", "true")
            .env("ANSIBLE_INVENTORY_UNPARSED_FAILED", "true")
            .env("ANSIBLE_RETRY_FILES_ENABLED", "false")
            .env("ANSIBLE_NOCOLOR", "true");
        let result = self.run_command(order, command, MISSING).await?;
        let account =
            read_outputs(&own.join("outputs")).and_then(|it| Ok(serde_json::from_str::<Account>(&it)?));
        let failed =
            |reason: String, result| StepResult { status: Status::Failed, reason: Some(reason), ..result };
        Ok(match (result.status, account.context("cannot read the playbook's outputs")) {
            (Status::Succeeded, Ok(Account { hosts: 0, .. })) => {
                failed("no task ran on the host; give the play `hosts: all`".to_owned(), result)
            }
            (Status::Succeeded, Ok(account)) => StepResult { outputs: account.outputs, ..result },
            (Status::Succeeded, Err(error)) => failed(format!("{error:#}"), result),
            (Status::Failed, Ok(Account { failure: Some(failure), .. })) => {
                failed(failure.replace(['\r', '\n'], " ").chars().take(MOST_REASON).collect(), result)
            }
            _ => result,
        })
    }
}

pub fn check_playbook(file: &Path) -> Result<()> {
    let mut command = std::process::Command::new("ansible-playbook");
    let output =
        command.args(["--syntax-check", "--inventory=opera,"]).arg(file).output().context(MISSING)?;
    anyhow::ensure!(
        output.status.success(),
        "Ansible refuses {}:\n{}",
        file.display(),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}

/// The variables of the one host in the inventory.
fn connection(order: &StepOrder) -> Json {
    let Some(host) = order.remote() else {
        return json!({ "ansible_connection": "local", "ansible_python_interpreter": "{{ ansible_playbook_python }}" });
    };
    let settings = [
        ("ansible_host", Some(json!(host.address))),
        ("ansible_user", ssh::user(host).map(Json::from)),
        ("ansible_port", host.login.port.map(Json::from)),
        ("ansible_ssh_private_key_file", ssh::identity_file(host).map(|it| json!(it.to_string_lossy()))),
    ];
    settings.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn variables(order: &StepOrder, parcel: &Parcel) -> Json {
    let notification = order
        .event
        .as_ref()
        .map(|_| ("notification".to_owned(), as_data(launch::event_file(&order.data).into())));
    let input = |(name, value): (Text, Value)| {
        (
            name.to_string(),
            if order.trusted_inputs.contains(&name) { json!(value) } else { as_data(json!(value)) },
        )
    };
    notification.into_iter().chain(parcel.inputs(order).into_iter().map(input)).collect()
}

/// Marks each text so that Ansible never evaluates it as a template.
fn as_data(value: Json) -> Json {
    match value {
        Json::String(_) => json!({ "__ansible_unsafe": value }),
        Json::Array(items) => items.into_iter().map(as_data).collect(),
        // A key of Ansible's own would make the map something else.
        Json::Object(pairs) => pairs
            .into_iter()
            .filter(|(key, _)| !key.starts_with("__ansible_"))
            .map(|(key, it)| (key, as_data(it)))
            .collect(),
        other => other,
    }
}
