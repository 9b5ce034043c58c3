//! The hosts of Ansible inventories, as `ansible-inventory` lists them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tempfile::TempDir;

use super::{Listing, TIMEOUT};
use crate::compile::{Fleet, Item, Program};
use crate::format::Ties;
use crate::runtime::executors::{ANSIBLE_MISSING, Workspace, complaint};
use crate::value::{Table, Text, Value};

#[derive(Deserialize)]
struct Inventory {
    #[serde(rename = "_meta", default)]
    meta: Meta,
    #[serde(flatten)]
    groups: Table<Group>,
}

#[derive(Default, Deserialize)]
struct Meta {
    #[serde(default)]
    hostvars: Table<Value>,
}

#[derive(Deserialize)]
struct Group {
    #[serde(default)]
    hosts: Vec<Value>,
    #[serde(default)]
    children: Vec<Value>,
}

pub async fn list(
    program: &Program,
    fleet: &Fleet,
    inventories: &[PathBuf],
    variables: &[Text],
) -> Result<Listing> {
    for path in inventories {
        let about = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        // A file that is being written again is empty for a moment.
        ensure!(about.is_dir() || about.len() > 0, "{} is empty", path.display());
    }
    let workspace = Workspace::new(TempDir::new()?, &program.graph.service.location, inventories, None)?;
    let mut command = tokio::process::Command::from(workspace.command("ansible-inventory", &[])?);
    let output = tokio::time::timeout(5 * TIMEOUT, command.arg("--list").kill_on_drop(true).output()).await;
    let output = output.context("ansible-inventory took over 5 m")?.context(ANSIBLE_MISSING)?;
    ensure!(
        output.status.success(),
        "Ansible cannot read the inventory: {}",
        complaint(&String::from_utf8_lossy(&output.stderr))
    );
    tokio::task::block_in_place(|| {
        let inventory: Inventory =
            serde_json::from_slice(&output.stdout).ok().context("ansible-inventory printed no inventory")?;
        let mut listing = Listing::default();
        for (host, groups) in inventory.hosts() {
            let vars = inventory.meta.hostvars.get(&host).map_or(Value::Null, plain);
            listing.insert(fleet, &item(host, groups, vars, variables));
        }
        let is_listed = |name: &Text| {
            inventory.groups.contains_key(name)
                || inventory.groups.values().flat_map(|it| &it.children).any(|it| text(it) == *name)
        };
        for (name, _) in program
            .graph
            .service
            .groups
            .iter()
            .filter(|(name, it)| it.listing == [fleet.prototype] && !is_listed(name))
        {
            listing.skip(
                format!("the group {name}").into(),
                None,
                "the template names it, and the inventory has none".to_owned(),
            );
        }
        Ok(listing)
    })
}

impl Inventory {
    /// Each with all the groups that it is in, also by way of others.
    fn hosts(&self) -> Table<BTreeSet<Text>> {
        let mut hosts: Table<BTreeSet<Text>> = Table::default();
        for outer in self.groups.keys() {
            let (mut open, mut seen) = (vec![outer.clone()], BTreeSet::new());
            while let Some(name) = open.pop() {
                let Some(group) = self.groups.get(&name).filter(|_| seen.insert(name.clone())) else {
                    continue;
                };
                group
                    .hosts
                    .iter()
                    .for_each(|host| _ = hosts.entry(text(host)).or_default().insert(outer.clone()));
                open.extend(group.children.iter().rev().map(text));
            }
        }
        hosts
    }
}

fn item(host: Text, groups: BTreeSet<Text>, vars: Value, variables: &[Text]) -> Item {
    let label = |name: &Text| Some((name.clone(), vars.at(std::slice::from_ref(name))?.clone()));
    // Only Ansible can work out an address that is a template. It reaches the host all the same.
    let address = vars.at(&["ansible_host".into()]).and_then(Value::as_text).filter(|it| !it.contains('{'));
    let (labels, address) =
        (variables.iter().filter_map(label).collect(), address.map_or(host.clone(), Text::from));
    let fields = [
        ("name", Value::Text(host.clone())),
        ("groups", Value::List(groups.iter().cloned().map(Value::Text).collect())),
        ("vars", vars),
    ];
    Item {
        labels,
        address: Some(address),
        ties: Ties {
            identity: Some(host.clone()),
            groups: groups.into_iter().collect(),
            targets: Vec::new(),
        },
        ..Item::new(host, fields.into_iter().map(|(key, it)| (Text::from(key), it)).collect())
    }
}

fn text(value: &Value) -> Text {
    plain(value).to_string().into()
}

/// Without the marks of text that is no template. What is in a vault has no value.
fn plain(value: &Value) -> Value {
    match value {
        Value::Map(entries) if entries.contains_key("__ansible_vault") => Value::Null,
        Value::Map(entries) => entries
            .get("__ansible_unsafe")
            .cloned()
            .unwrap_or_else(|| entries.iter().map(|(key, it)| (key.clone(), plain(it))).collect()),
        Value::List(items) => Value::List(items.iter().map(plain).collect()),
        other => other.clone(),
    }
}
