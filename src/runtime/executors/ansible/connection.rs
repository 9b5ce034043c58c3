//! How Ansible reaches an inventory's host, so that a script takes the same way as a playbook.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::{MISSING, Workspace, complaint};
use crate::format::{Host, Status, StepOrder, StepResult};
use crate::runtime::executors::Dispatcher;
use crate::runtime::executors::ssh::{self, Route};
use crate::text::read_text;

const ACTION: &str = include_str!("connection.py");
const MAX_REPORT_SIZE: usize = 256 << 20;

/// What the action reports, with templates evaluated and vaults opened.
#[derive(Deserialize)]
pub struct Connection {
    pub host: String,
    transport: String,
    pub address: String,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub identity_file: Option<String>,
    program: String,
    first_arguments: Vec<String>,
    last_arguments: Vec<String>,
}

impl Connection {
    pub fn is_local(&self) -> bool {
        self.transport == "local"
    }

    /// The arguments come in Ansible's order, as ssh takes the first value of each option.
    pub(in crate::runtime::executors) fn route(&self, folder: &Path) -> Result<Route> {
        ensure!(
            matches!(&*self.transport, "ssh" | "paramiko"),
            "Ansible reaches `{}` by `{}`, and a script can go only by SSH; use a playbook",
            self.host,
            self.transport
        );
        let login = [
            self.port.map(|it| format!("Port={it}")),
            self.identity_file.as_ref().map(|it| format!("IdentityFile=\"{it}\"")),
            self.user.as_ref().map(|it| format!("User=\"{it}\"")),
        ];
        let login = login.into_iter().flatten().flat_map(|it| ["-o".to_owned(), it]);
        let arguments =
            self.first_arguments.iter().cloned().chain(login).chain(self.last_arguments.clone()).collect();
        Ok(Route {
            program: self.program.clone(),
            arguments,
            address: self.address.clone(),
            folder: Some(folder.to_owned()),
        })
    }
}

impl Workspace {
    /// Asks Ansible how it would reach these hosts. Those that it does not have are left out.
    pub fn connections(&self, hosts: &[&str]) -> Result<Vec<Connection>> {
        self.connections_with(hosts, |_| {})
    }

    pub fn connections_with(
        &self,
        hosts: &[&str],
        prepare: impl FnOnce(&mut Command),
    ) -> Result<Vec<Connection>> {
        let mut inquiry = self.inquiry(hosts)?;
        prepare(&mut inquiry);
        let output = inquiry.output().context(MISSING)?;
        let said = String::from_utf8_lossy(&output.stderr) + String::from_utf8_lossy(&output.stdout);
        ensure!(output.status.success(), "Ansible cannot say how to reach the hosts: {}", complaint(&said));
        self.reported()
    }

    fn inquiry(&self, hosts: &[&str]) -> Result<Command> {
        self.write("action_plugins/cuelight_connection.py", ACTION)?;
        let mut command = self.command("ansible", hosts)?;
        command.args(["all", "--module-name=cuelight_connection", "--playbook-dir=."]);
        command
            .env("ANSIBLE_ACTION_PLUGINS", self.own("action_plugins"))
            .env("CUELIGHT_OUTPUTS", self.write("connections", "")?);
        Ok(command)
    }

    fn reported(&self) -> Result<Vec<Connection>> {
        let text = read_text(&self.own("connections"), MAX_REPORT_SIZE)?;
        text.lines()
            .map(serde_json::from_str)
            .collect::<Result<_, _>>()
            .context("Ansible's answer cannot be read")
    }
}

/// The login that the template or the environment gives, for a host whose variables give none.
pub fn add_login(command: &mut Command, host: &Host) {
    command.envs(ssh::user(host).map(|it| ("ANSIBLE_REMOTE_USER", it)));
    command.envs(ssh::identity_file(host).map(|it| ("ANSIBLE_PRIVATE_KEY_FILE", it)));
}

impl Dispatcher {
    pub(in crate::runtime::executors) async fn run_on_inventory_host(
        &self,
        order: &StepOrder,
        file: &Path,
        host: &Host,
    ) -> Result<StepResult> {
        let workspace = self.workspace(order, None).await?;
        let mut inquiry = workspace.inquiry(&[&host.node])?;
        add_login(&mut inquiry, host);
        let asked = self.run_command(order, inquiry.into(), MISSING).await?;
        match asked.status {
            Status::Succeeded => {}
            Status::Failed => {
                bail!("Ansible cannot say how to reach `{}`: {}", host.node, complaint(&asked.output))
            }
            _ => return Ok(asked),
        }
        match workspace.reported()?.iter().find(|it| *it.host == *host.node) {
            Some(connection) if connection.is_local() => self.run_process(order, file).await,
            Some(connection) => {
                self.run_remote(order, file, host, &connection.route(&workspace.folder)?).await
            }
            None => bail!("the inventory has no host `{}`", host.node),
        }
    }
}
