//! An Ansible inventory as nodes and groups to adopt.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value as Json, json};

use crate::format::Location;
use crate::runtime::executors::{ANSIBLE_MISSING, Connection, Inventory};

/// The variables that can give each part of a login. The last one that is set wins, as in Ansible.
const TRANSPORT: &[&str] = &["ansible_connection"];
const ADDRESS: &[&str] = &["ansible_host", "ansible_ssh_host"];
const USER: &[&str] = &["ansible_user", "ansible_ssh_user"];
const PORT: &[&str] = &["ansible_port", "ansible_ssh_port"];
const KEY: &[&str] = &["ansible_private_key_file", "ansible_ssh_private_key_file"];
const HOST_TYPE: &str = "InventoryHost";

/// Other variables stay in the inventory, since they may be secrets. `references` are how the
/// template, which will be in `folder`, names the inventories.
pub fn template_from_inventory(
    folder: PathBuf,
    inventories: &[PathBuf],
    references: &[&Path],
) -> Result<Json> {
    let (mut command, workspace) =
        Inventory::command(inventories, &Location { folder, artifact_cache: None })?;
    let output = command.arg("--playbook-dir=.").output().context(ANSIBLE_MISSING)?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "Ansible cannot read the inventory:\n{}", complaint.trim());
    let inventory = Inventory::parse(&output.stdout)?;
    let mut hosts = inventory.hosts();
    hosts.sort_keys();
    ensure!(!hosts.is_empty(), "the inventory has no hosts");

    // Asking costs a process for each host, so it is done only where something must be evaluated.
    let is_open = |host: &&str| {
        [TRANSPORT, ADDRESS, USER, PORT, KEY]
            .iter()
            .any(|names| inventory.last_set(host, names) == Some(None))
    };
    let open: Vec<&str> = hosts.keys().map(|it| &**it).filter(is_open).collect();
    let evaluated = if open.is_empty() { Vec::new() } else { workspace.connections(&open)? };
    let evaluated: BTreeMap<&str, &Connection> = evaluated.iter().map(|it| (&*it.host, it)).collect();
    let source = if let [only] = references { json!(only) } else { json!(references) };
    let nodes = hosts
        .keys()
        .map(|name| (&**name, node_of(name, &inventory, evaluated.get(&**name).copied(), &source)));

    let mut members: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (host, groups) in &hosts {
        for group in groups.iter().filter(|it| &***it != "ungrouped") {
            members.entry(group).or_default().insert(host);
        }
    }
    let groups = members.into_iter().map(|(name, members)| {
        // TOSCA has one set of names for nodes and groups, and Ansible two.
        let own_name = if hosts.contains_key(name) { format!("{name}_group") } else { name.to_owned() };
        (own_name, json!({ "type": "tosca.groups.Root", "members": members }))
    });
    Ok(json!({
        "tosca_definitions_version": "tosca_simple_yaml_1_3",
        "node_types": { HOST_TYPE: { "derived_from": "tosca.nodes.Compute" } },
        "topology_template": { "node_templates": nodes.collect::<Json>(), "groups": groups.collect::<Json>() },
    }))
}

/// `connection` is Ansible's answer, for a host whose login it had to evaluate.
fn node_of(host: &str, inventory: &Inventory, connection: Option<&Connection>, source: &Json) -> Json {
    let value = |names: &[&str], asked: fn(&Connection) -> Option<String>| {
        inventory.last_set(host, names)?.or_else(|| asked(connection?))
    };
    let transport = value(TRANSPORT, |it| it.is_local().then(|| "local".to_owned()));
    let mut address = "localhost".to_owned();
    let mut metadata = json!({ "cuelight.inventory": source });
    if transport.is_none_or(|it| it.rsplit('.').next() != Some("local")) {
        address = value(ADDRESS, |it| Some(it.address.clone())).unwrap_or_else(|| host.to_owned());
        let login = [
            ("cuelight.ssh_user", value(USER, |it| it.user.clone())),
            ("cuelight.ssh_port", value(PORT, |it| it.port.map(|it| it.to_string()))),
            ("cuelight.ssh_identity_file", value(KEY, |it| it.identity_file.clone())),
        ];
        for (key, value) in login {
            if let Some(value) = value {
                metadata[key] = value.into();
            }
        }
    }
    json!({ "type": HOST_TYPE, "metadata": metadata, "attributes": { "private_address": address } })
}
