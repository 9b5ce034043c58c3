//! The hosts of Ansible inventories, as `ansible-inventory` lists them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{Listing, TIMEOUT};
use crate::compile::{Fleet, Item, Program};
use crate::format::Ties;
use crate::runtime::executors::{ANSIBLE_MISSING, Inventory, complaint};
use crate::value::{Text, Value};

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
    let (command, _workspace) = Inventory::command(inventories, &program.graph.service.location)?;
    let mut command = tokio::process::Command::from(command);
    let output = tokio::time::timeout(5 * TIMEOUT, command.kill_on_drop(true).output()).await;
    let output = output.context("ansible-inventory took over 5 m")?.context(ANSIBLE_MISSING)?;
    ensure!(
        output.status.success(),
        "Ansible cannot read the inventory: {}",
        complaint(&String::from_utf8_lossy(&output.stderr))
    );
    tokio::task::block_in_place(|| {
        let inventory = Inventory::parse(&output.stdout)?;
        let mut listing = Listing::default();
        for (host, groups) in inventory.hosts() {
            let vars = inventory.variables(&host);
            listing.insert(fleet, &item(host, groups, vars, variables));
        }
        let groups = program.graph.service.groups.iter();
        for (name, _) in
            groups.filter(|(name, it)| it.listing == [fleet.prototype] && !inventory.has_group(name))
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

fn item(host: Text, groups: BTreeSet<Text>, vars: Value, variables: &[Text]) -> Item {
    let label = |name: &Text| Some((name.clone(), vars.at(std::slice::from_ref(name))?.clone()));
    // Only Ansible can work out an address that is a template. It reaches the host all the same.
    let address = vars.at(&["ansible_host".into()]).and_then(Value::as_text).filter(|it| !it.contains('{'));
    let labels = variables.iter().filter_map(label).collect();
    let address = address.map_or(host.clone(), Text::from);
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
