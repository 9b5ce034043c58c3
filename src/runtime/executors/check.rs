//! `validate --executors`: finds what would keep an operation from running, and reaches no host.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::ansible::{MISSING, Workspace};
use super::launch::interpreter_of;
use super::ssh;
use super::staging::StagingDir;
use crate::compile::Program;
use crate::format::{Executor, Host, Location};
use crate::graph::{AttributeStore, Graph, View};
use crate::tosca::template::{ActivityKind, EntityId, Operation};
use crate::value::{Table, Text};

/// What an inventory must be able to do: for each host, whether a script runs there.
type Demands = BTreeMap<Text, bool>;

#[derive(Default)]
struct Check {
    problems: BTreeSet<String>,
    /// Each operation is checked once for each way of reaching a host.
    seen: BTreeSet<(*const Operation, bool, Vec<PathBuf>)>,
    inventories: BTreeMap<Vec<PathBuf>, Demands>,
}

/// Every problem, each in its own words.
pub fn check_operations(program: &Program) -> Vec<String> {
    let graph = &program.graph;
    let mut check = Check::default();
    let attribute_store = AttributeStore::new(program.names.clone());
    for (owner, label, operation) in uses(program) {
        let node = graph.place(owner, operation.host, &label).ok().and_then(|it| it.host);
        // A deployment may yet give the host its address.
        let host = node.map(|node| {
            View::new(graph, &attribute_store).host(node).ok().filter(|_| !graph.service.is_prototype(node))
        });
        let login = node.and_then(|it| graph.service.node(it)?.login.as_ref());
        let inventories = login.map(|it| it.inventories.clone()).unwrap_or_default();
        check.operation(graph, (owner, operation), inventories, host.as_ref().map(Option::as_ref));
    }
    for (inventories, demands) in std::mem::take(&mut check.inventories) {
        check.note(check_inventory(&graph.service.location, &inventories, &demands));
    }
    check.problems.into_iter().collect()
}

/// Each operation, with what it runs for and its label.
pub(super) fn uses(program: &Program) -> Vec<(EntityId, String, &Operation)> {
    let graph = &program.graph;
    let mut uses = Vec::new();
    let relationships =
        graph.written_nodes().flat_map(|node| graph.written_links(node)).map(|it| it.relationship);
    for owner in graph.written_nodes().chain(relationships) {
        for (interface, offered) in graph.service.entities[owner].interfaces.iter() {
            let implemented = offered.operations.iter().filter(|(_, it)| it.implementation.is_some());
            uses.extend(implemented.map(|(name, it)| (owner, format!("{interface}.{name}"), &**it)));
        }
    }
    let actions =
        program.matcher.triggers.iter().map(|it| (&it.action, it.target_set.targets.written.clone()));
    let steps = graph.service.workflows.values().flat_map(|it| it.steps.values());
    let steps = steps.map(|it| (&it.activities, graph.select(it.subjects.nodes.as_slice())));
    for (activities, nodes) in actions.chain(steps) {
        for activity in activities.iter() {
            if let ActivityKind::Perform(operation) = &activity.kind {
                uses.extend(nodes.iter().map(|node| (*node, activity.label.to_string(), &**operation)));
            }
        }
    }
    uses
}

impl Check {
    fn note(&mut self, outcome: Result<()>) {
        self.problems.extend(outcome.err().map(|it| format!("{it:#}")));
    }

    /// `host` is `None` on the orchestrator, and `Some(None)` on a host that has no address yet.
    fn operation(
        &mut self,
        graph: &Graph,
        (owner, operation): (EntityId, &Operation),
        inventories: Vec<PathBuf>,
        host: Option<Option<&Host>>,
    ) {
        let (file, is_script) = match &operation.implementation {
            Some(Executor::Process { file }) => (file, true),
            Some(Executor::Playbook { file }) => (file, false),
            Some(Executor::Unsupported { reason }) => {
                self.problems.insert(reason.clone());
                return;
            }
            _ => return,
        };
        let is_local = host.is_none_or(|it| it.is_some_and(Host::is_this_machine));

        if let Some(host) = host.flatten() {
            if !inventories.is_empty() {
                *self
                    .inventories
                    .entry(inventories.clone())
                    .or_default()
                    .entry(host.node.clone())
                    .or_default() |= is_script;
            } else if let Some(key) =
                ssh::identity_file(host).filter(|it| !is_local && !it.starts_with("~") && !it.is_file())
            {
                self.problems.insert(format!("there is no key {}", key.display()));
            }
        }
        if !self.seen.insert((operation, is_local, inventories.clone())) {
            return;
        }
        let artifacts: Arc<Table<Text>> =
            graph.service.node(owner).map(|it| it.artifacts.clone()).unwrap_or_default();
        self.note(StagingDir::new(file, &operation.dependencies, &artifacts).and_then(|staging_dir| {
            match is_script {
                true => check_script(file, is_local),
                false => check_playbook(&graph.service.location, &inventories, file, &staging_dir),
            }
        }));
    }
}

fn check_script(file: &Path, is_local: bool) -> Result<()> {
    let words = interpreter_of(file)?;
    if !is_local {
        ensure!(is_installed("ssh"), "cannot run ssh; install the OpenSSH client");
        return Ok(());
    }
    ensure!(
        !words.is_empty() || is_executable(file),
        "{} has no `#!` line, and may not be executed",
        file.display()
    );
    let through_env = words.get(1).filter(|it| words[0].ends_with("/env") && !it.starts_with('-'));
    for program in words.first().into_iter().chain(through_env) {
        ensure!(is_installed(program), "{} needs `{program}`, which is not installed", file.display());
    }
    Ok(())
}

fn is_installed(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|folder| is_executable(&folder.join(program)))
}

fn is_executable(file: &Path) -> bool {
    file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

/// Listing the hosts reads the whole playbook with its roles, as a check of the syntax does.
fn check_playbook(
    location: &Location,
    inventories: &[PathBuf],
    file: &Path,
    staging_dir: &StagingDir,
) -> Result<()> {
    let workspace = Workspace::new(TempDir::new()?, location, inventories, Some((file, staging_dir)))?;
    let mut command = workspace.command("ansible-playbook", &[])?;
    if inventories.is_empty() {
        command.arg("--inventory=opera,").env("ANSIBLE_INVENTORY_ENABLED", "host_list");
    }
    let output = command.arg("--list-hosts").args(&workspace.playbook).output().context(MISSING)?;
    let listed = String::from_utf8_lossy(&output.stdout);
    let said = String::from_utf8_lossy(&output.stderr);
    // Which hosts a play has may depend on the operation's inputs.
    if !output.status.success() && said.contains("hosts") && said.contains("undefined") {
        return Ok(());
    }
    ensure!(output.status.success(), "Ansible refuses {}:\n{}", file.display(), said.trim());
    let has_host =
        listed.lines().any(|line| line.trim().strip_prefix("hosts (").is_some_and(|count| count != "0):"));
    ensure!(has_host, "no play of {} would run on its node; give the play `hosts: all`", file.display());
    Ok(())
}

/// This also opens the vaults, and evaluates the addresses.
fn check_inventory(location: &Location, inventories: &[PathBuf], demands: &Demands) -> Result<()> {
    let workspace = Workspace::new(TempDir::new()?, location, inventories, None)?;
    let connections = workspace.connections(&demands.keys().map(|it| &**it).collect::<Vec<_>>())?;
    let connections: BTreeMap<&str, _> = connections.iter().map(|it| (&*it.host, it)).collect();
    for (host, runs_script) in demands {
        match connections.get(&**host) {
            Some(connection) if *runs_script && !connection.is_local() => {
                drop(connection.route(&workspace.folder)?)
            }
            Some(_) => {}
            None => bail!("the inventory has no host `{host}`"),
        }
    }
    Ok(())
}
