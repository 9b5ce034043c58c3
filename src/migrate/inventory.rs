//! An Ansible inventory as nodes and groups to adopt. Ansible reads it, so every kind works.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

/// Each key of a node's metadata, with the variables that can give it.
const LOGIN: [(&str, [&str; 2]); 3] = [
    ("cuelight.ssh_user", ["ansible_user", "ansible_ssh_user"]),
    ("cuelight.ssh_port", ["ansible_port", "ansible_ssh_port"]),
    ("cuelight.ssh_identity_file", ["ansible_ssh_private_key_file", "ansible_private_key_file"]),
];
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

/// Other variables stay in the inventory, since they may be secrets. `reference` is how the
/// template names the inventory.
pub fn template_from_inventory(inventory: &Path, reference: &Path) -> Result<Json> {
    let listing = list(inventory)?;
    let hosts: BTreeSet<&String> = listing.groups.values().flat_map(|it| &it.hosts).collect();
    ensure!(!hosts.is_empty(), "{} has no hosts", inventory.display());
    let node = |name: &&String| {
        // What Ansible would still have to evaluate means nothing outside a playbook.
        let variable = |names: &[&str]| {
            let value = names.iter().find_map(|it| listing.meta.hostvars.get(*name)?.get(*it))?;
            let value = value.get("__ansible_unsafe").unwrap_or(value);
            Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
                .filter(|it| !it.contains("{{"))
        };
        let is_local =
            variable(&["ansible_connection"]).is_some_and(|it| it.rsplit('.').next() == Some("local"));
        let address = if is_local {
            Some("localhost".to_owned())
        } else {
            variable(&["ansible_host", "ansible_ssh_host"])
        };
        let mut metadata = json!({ "cuelight.inventory": reference });
        for (key, value) in LOGIN.iter().filter_map(|(key, names)| Some((key, variable(names)?))) {
            metadata[key] = value.into();
        }
        let attributes = json!({ "private_address": address.as_ref().unwrap_or(name) });
        ((*name).clone(), json!({ "type": HOST_TYPE, "metadata": metadata, "attributes": attributes }))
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

fn list(inventory: &Path) -> Result<Listing> {
    ensure!(inventory.exists(), "there is no inventory {}", inventory.display());
    let output = Command::new("ansible-inventory")
        .args(["--list", "--inventory"])
        .arg(std::path::absolute(inventory)?)
        .env("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "true")
        .stdin(Stdio::null())
        .output()
        .context("cannot run ansible-inventory; install it with `pip install ansible-core`")?;
    ensure!(
        output.status.success(),
        "Ansible cannot read {}:\n{}",
        inventory.display(),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    serde_json::from_slice(&output.stdout).context("ansible-inventory printed no inventory")
}

impl Listing {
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
