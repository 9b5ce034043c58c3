//! An Ansible inventory as nodes and groups to adopt. Ansible reads it, so every kind works.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use crate::format::Location;
use crate::runtime::executors::{Connection, Workspace};
use crate::text::text_of;

/// The variables that can give each part of a login. The last one that is set wins, as in Ansible.
const TRANSPORT: &[&str] = &["ansible_connection"];
const ADDRESS: &[&str] = &["ansible_host", "ansible_ssh_host"];
const USER: &[&str] = &["ansible_user", "ansible_ssh_user"];
const PORT: &[&str] = &["ansible_port", "ansible_ssh_port"];
const KEY: &[&str] = &["ansible_private_key_file", "ansible_ssh_private_key_file"];
const HOST_TYPE: &str = "InventoryHost";

#[derive(Deserialize)]
struct Listing {
    #[serde(rename = "_meta")]
    meta: Meta,
    #[serde(flatten)]
    groups: BTreeMap<String, Group>,
}

#[derive(Deserialize)]
struct Meta {
    hostvars: BTreeMap<String, Map<String, Json>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    hosts: Vec<String>,
    children: Vec<String>,
}

/// Other variables stay in the inventory, since they may be secrets. `references` are how the
/// template, which will be in `folder`, names the inventories.
pub fn template_from_inventory(
    folder: PathBuf,
    inventories: &[PathBuf],
    references: &[&Path],
) -> Result<Json> {
    inventories.iter().try_for_each(|it| check_source(it))?;
    let workspace =
        Workspace::new(tempfile::tempdir()?, &Location { folder, artifact_cache: None }, inventories, None)?;
    let listing = list(&workspace)?;
    let hosts: BTreeSet<&String> = listing.groups.values().flat_map(|it| &it.hosts).collect();
    ensure!(!hosts.is_empty(), "the inventory has no hosts");
    // Asking costs a process for each host, so it is done only where something must be evaluated.
    let is_open = |host: &&str| {
        [TRANSPORT, ADDRESS, USER, PORT, KEY].iter().any(|names| listing.variable(host, names) == Some(None))
    };
    let open: Vec<&str> = hosts.iter().map(|it| it.as_str()).filter(is_open).collect();
    let evaluated = if open.is_empty() { Vec::new() } else { workspace.connections(&open)? };
    let evaluated: BTreeMap<&str, &Connection> = evaluated.iter().map(|it| (&*it.host, it)).collect();
    let source = if let [only] = references { json!(only) } else { json!(references) };
    let node = |name: &&String| {
        let connection = evaluated.get(name.as_str());
        let value = |names: &[&str], asked: fn(&Connection) -> Option<String>| {
            listing.variable(name, names)?.or_else(|| asked(connection?))
        };
        let transport = value(TRANSPORT, |it| it.is_local().then(|| "local".to_owned()));
        let (mut address, mut metadata) = ("localhost".to_owned(), json!({ "cuelight.inventory": source }));
        if transport.is_none_or(|it| it.rsplit('.').next() != Some("local")) {
            address = value(ADDRESS, |it| Some(it.address.clone())).unwrap_or_else(|| (*name).clone());
            let login = [
                ("cuelight.ssh_user", value(USER, |it| it.user.clone())),
                ("cuelight.ssh_port", value(PORT, |it| it.port.map(|it| it.to_string()))),
                ("cuelight.ssh_identity_file", value(KEY, |it| it.identity_file.clone())),
            ];
            login
                .into_iter()
                .filter_map(|(key, value)| Some((key, value?)))
                .for_each(|(key, value)| metadata[key] = value.into());
        }
        (
            (*name).clone(),
            json!({ "type": HOST_TYPE, "metadata": metadata, "attributes": { "private_address": address } }),
        )
    };
    let group = |name: &String| {
        // TOSCA has one set of names for nodes and groups, and Ansible two.
        let own_name = if hosts.contains(name) { format!("{name}_group") } else { name.clone() };
        let members = listing.members(name);
        (name != "ungrouped" && !members.is_empty())
            .then(|| (own_name, json!({ "type": "tosca.groups.Root", "members": members })))
    };
    Ok(json!({
        "tosca_definitions_version": "tosca_simple_yaml_1_3",
        "node_types": { HOST_TYPE: { "derived_from": "tosca.nodes.Compute" } },
        "topology_template": {
            "node_templates": hosts.iter().map(node).collect::<Json>(),
            "groups": listing.groups.keys().filter_map(group).collect::<Json>(),
        },
    }))
}

/// Ansible takes a byte order mark in an INI file for a part of the first host's name.
fn check_source(inventory: &Path) -> Result<()> {
    ensure!(inventory.exists(), "there is no inventory {}", inventory.display());
    for file in walkdir::WalkDir::new(inventory).follow_links(true).max_depth(1) {
        let (file, mut start) = (file?.into_path(), [0; 3]);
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

fn list(workspace: &Workspace) -> Result<Listing> {
    let output = workspace
        .command("ansible-inventory", &[])?
        .args(["--list", "--playbook-dir=."])
        .output()
        .context("cannot run ansible-inventory; install it with `pip install ansible-core`")?;
    ensure!(
        output.status.success(),
        "Ansible cannot read the inventory:\n{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    serde_json::from_str(&text_of(&output.stdout)?).context("ansible-inventory printed no inventory")
}

impl Listing {
    /// `Some(None)` for a template, or a value from a vault, which only Ansible can work out.
    fn variable(&self, host: &str, names: &[&str]) -> Option<Option<String>> {
        let value = names
            .iter()
            .rev()
            .find_map(|it| self.meta.hostvars.get(host)?.get(*it))
            .filter(|it| !it.is_null())?;
        Some(match value.get("__ansible_unsafe").unwrap_or(value) {
            Json::String(text) => Some(text.clone()).filter(|it| !it.contains("{{") && !it.contains("{%")),
            Json::Object(_) => None,
            other => Some(other.to_string()),
        })
    }
    /// With those of its children.
    fn members<'a>(&'a self, group: &'a String) -> BTreeSet<&'a String> {
        let (mut members, mut seen, mut open) = (BTreeSet::new(), BTreeSet::new(), vec![group]);
        while let Some(name) = open.pop() {
            if let Some(group) = self.groups.get(name).filter(|_| seen.insert(name)) {
                members.extend(&group.hosts);
                open.extend(&group.children);
            }
        }
        members
    }
}
