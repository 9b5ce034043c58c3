//! Inventories, as `ansible-inventory` lists them. Ansible reads them, so every kind works.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::Workspace;
use crate::format::Location;
use crate::value::{Table, Text, Value};

#[derive(Deserialize)]
pub struct Inventory {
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

impl Inventory {
    /// The command that prints them. It needs the workspace for as long as it runs.
    pub fn command(sources: &[PathBuf], location: &Location) -> Result<(Command, Workspace)> {
        for source in sources {
            check_source(source)?;
        }
        let workspace = Workspace::new(tempfile::tempdir()?, location, sources, None)?;
        let mut command = workspace.command("ansible-inventory", &[])?;
        command.arg("--list");
        Ok((command, workspace))
    }

    pub fn parse(printed: &[u8]) -> Result<Self> {
        serde_json::from_slice(printed).ok().context("ansible-inventory printed no inventory")
    }

    /// Each with all the groups that it is in, also by way of others.
    pub fn hosts(&self) -> Table<BTreeSet<Text>> {
        let mut hosts: Table<BTreeSet<Text>> = Table::default();
        for outer in self.groups.keys() {
            let mut open = vec![outer.clone()];
            let mut seen = BTreeSet::new();
            while let Some(name) = open.pop() {
                let Some(group) = self.groups.get(&name).filter(|_| seen.insert(name.clone())) else {
                    continue;
                };
                for host in &group.hosts {
                    hosts.entry(text(host)).or_default().insert(outer.clone());
                }
                open.extend(group.children.iter().rev().map(text));
            }
        }
        hosts
    }

    /// An empty group is listed only as its parent's child.
    pub fn has_group(&self, name: &Text) -> bool {
        self.groups.contains_key(name)
            || self.groups.values().flat_map(|it| &it.children).any(|it| text(it) == *name)
    }

    /// As they are written, with no template evaluated. What is in a vault is null.
    pub fn variables(&self, host: &str) -> Value {
        self.meta.hostvars.get(host).map_or(Value::Null, plain)
    }

    /// The host's last variable with one of these names. It is `Some(None)` where only Ansible can work it out.
    pub fn last_set(&self, host: &str, names: &[&str]) -> Option<Option<String>> {
        let variables = self.meta.hostvars.get(host)?;
        Some(match plain(names.iter().rev().find_map(|it| variables.at(&[Text::from(*it)]))?) {
            Value::Null | Value::Map(_) => None,
            value => Some(value.to_string()).filter(|it| !it.contains("{{") && !it.contains("{%")),
        })
    }
}

/// Ansible takes a byte order mark in an INI file for a part of the first host's name.
fn check_source(inventory: &Path) -> Result<()> {
    ensure!(inventory.exists(), "there is no inventory {}", inventory.display());
    for file in walkdir::WalkDir::new(inventory).follow_links(true).max_depth(1) {
        let file = file?.into_path();
        let mut start = [0; 3];
        let is_yaml =
            file.extension().is_some_and(|it| ["yml", "yaml", "json"].iter().any(|ending| it == *ending));
        let is_read =
            !is_yaml && file.is_file() && std::fs::File::open(&file)?.read_exact(&mut start).is_ok();
        ensure!(
            !is_read || encoding_rs::Encoding::for_bom(&start).is_none(),
            "{} begins with a byte order mark, which Ansible misreads; save it as UTF-8 without one",
            file.display()
        );
    }
    Ok(())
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
