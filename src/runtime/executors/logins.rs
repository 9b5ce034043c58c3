//! Logs in to some of the hosts on which operations would run, and runs only `true` there.

use std::collections::BTreeSet;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::ansible::{Workspace, add_login};
use super::check::uses;
use super::environment;
use super::ssh::{Route, Ssh};
use crate::compile::Program;
use crate::format::{Executor, Host, NewNode};
use crate::graph::{AttributeStore, View};
use crate::tosca::template::PRIVATE_ADDRESS;
use crate::value::Text;

/// Of the written hosts, and of each fleet.
const MOST_TRIED: usize = 5;

pub fn check_logins(program: &Program, found: &[NewNode]) -> Vec<(Text, Result<()>)> {
    let graph = &program.graph;
    let attribute_store = AttributeStore::new(program.names.clone());
    let mut nodes = BTreeSet::new();
    for (owner, label, operation) in uses(program) {
        if matches!(operation.implementation, Some(Executor::Process { .. } | Executor::Playbook { .. })) {
            nodes.extend(graph.place(owner, operation.host, &label).ok().and_then(|it| it.host));
        }
    }
    let (fleets, written): (Vec<_>, Vec<_>) =
        nodes.into_iter().partition(|it| graph.service.is_prototype(*it));
    let view = View::new(graph, &attribute_store);
    let mut hosts: Vec<Host> =
        written.into_iter().filter_map(|it| view.host(it).ok()).take(MOST_TRIED).collect();
    for fleet in fleets {
        let host_of = |node: &NewNode| {
            view.host_at(
                fleet,
                (&node.name, node.ties.as_ref().and_then(|it| it.identity.as_ref())),
                node.attributes.get(PRIVATE_ADDRESS)?.as_text()?,
            )
            .ok()
        };
        hosts.extend(
            found
                .iter()
                .filter(|it| it.template == *graph.name_of(fleet))
                .filter_map(host_of)
                .take(MOST_TRIED),
        );
    }
    hosts.into_iter().map(|host| (host.node.clone(), log_in(program, &host))).collect()
}

fn log_in(program: &Program, host: &Host) -> Result<()> {
    if host.login.inventories.is_empty() {
        return if host.is_this_machine() { Ok(()) } else { follow(&Route::to(host), host) };
    }
    let workspace =
        Workspace::new(TempDir::new()?, &program.graph.service.location, &host.login.inventories, None)?;
    let connections = workspace.connections_with(&[&host.node], |command| add_login(command, host))?;
    let connection =
        connections.iter().find(|it| *it.host == *host.node).context("the inventory has no such host")?;
    // Only SSH has a login to try.
    connection.route(&workspace.folder).map_or(Ok(()), |route| follow(&route, host))
}

fn follow(route: &Route, host: &Host) -> Result<()> {
    let mut command = environment::command(&route.program);
    let ssh = Ssh::default();
    command
        .args(["-o", "BatchMode=yes", "-o", "ControlMaster=no"])
        .args(&route.arguments)
        .args(ssh.options(Some(host))?);
    command.args(["--", &route.address, "true"]).stdin(Stdio::null());
    if let Some(folder) = &route.folder {
        command.current_dir(folder);
    }
    let output = command.output().context("cannot run ssh")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
