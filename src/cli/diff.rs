//! `cuelight diff`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use clap::Args;
use foldhash::HashSet;
use serde_json::json;

use super::Succeeded;
use super::output::Printer;
use super::reading::TemplateChoice;
use super::shared::{Common, Destination};
use crate::analysis::diff::{Comparison, Earlier, compare};
use crate::compile::Program;
use crate::format::{Changes, LifecycleState};
use crate::store::Reader;
use crate::value::Text;

#[derive(Args)]
pub struct Diff {
    #[command(flatten)]
    template: TemplateChoice,
    /// Compare the templates alone, and leave out nodes that have not started
    #[arg(short, long)]
    template_only: bool,
    #[command(flatten)]
    destination: Destination,
}

impl Diff {
    pub fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let reader = common.reader()?;
        let new = self.template.inspect(&common.instance()?)?;
        let state = reader.state()?;
        let mut differences = compare_with_instance(reader, &state, &new, false)?.differences;
        let unfinished = state.nodes.iter().filter(|it| {
            !self.template_only && !it.lifecycle_state.is_up() && new.graph.node_named(&it.node).is_some()
        });
        for record in unfinished {
            let nodes = &mut differences["nodes"];
            let changed = if nodes["added"].is_array() || nodes["deleted"].is_array() {
                &mut nodes["changed"]
            } else {
                nodes
            };
            let state = match record.lifecycle_state {
                _ if record.has_failed => json!("error"),
                LifecycleState::Absent => json!("initial"),
                lifecycle_state => json!(lifecycle_state),
            };
            changed[&*record.node]["state"] = json!([state, "started"]);
        }
        out.document(&differences, self.destination.output.as_deref()).map(|()| true)
    }
}

pub fn compare_with_instance(
    reader: Reader,
    state: &Changes,
    new: &Program,
    destroys_adopted: bool,
) -> Result<Comparison> {
    let old = Program::from_bundle(state.template.clone().context("nothing has been deployed")?)?;
    let adopted: HashSet<&str> = state
        .nodes
        .iter()
        .filter(|it| it.lifecycle_state == LifecycleState::Adopted)
        .map(|it| &*it.node)
        .collect();
    let mut versions: BTreeMap<u64, BTreeSet<Text>> = BTreeMap::new();
    for record in &state.nodes {
        if let Some(version) = record.deployed.map(|it| it.current).filter(|it| *it != state.header.template)
        {
            versions
                .entry(version)
                .or_default()
                .insert(record.added.as_ref().map_or(&record.node, |it| &it.template).clone());
        }
    }
    let compile = |(version, nodes)| Ok((Program::from_bundle(reader.template(version)?)?, nodes));
    let earlier = versions.into_iter().map(compile).collect::<Result<Vec<Earlier>>>()?;
    let mut comparison = compare(&old, &earlier, new, |name| !destroys_adopted && adopted.contains(name));
    let programs = earlier.iter().map(|it| &it.0).chain([&old, new]);
    for secrets in programs.map(|it| &it.graph.service.secrets).filter(|it| !it.is_empty()) {
        comparison.differences = json!(secrets.masked(&serde_json::from_value(comparison.differences)?));
    }
    Ok(comparison)
}
