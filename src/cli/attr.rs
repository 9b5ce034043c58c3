//! `cuelight attr` and `cuelight outputs`: the instance's values.

use std::fs::{File, Permissions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, bail};
use clap::Subcommand;
use serde::Serialize;

use super::Succeeded;
use super::output::Printer;
use super::shared::{Common, Destination, Running};
use crate::decide::GraphReplica;
use crate::format::Command;
use crate::graph::{Context as Place, View};
use crate::tosca::diagnostics::did_you_mean;
use crate::value::{EventData, MASK, Table, Text, Value};

#[derive(Subcommand)]
pub enum Attr {
    /// Print one attribute of a node, or all of them
    Get { node: String, attr: Option<String> },
    /// Write an attribute. Lists and maps are JSON, and `null` unsets it
    Set {
        node: String,
        attr: String,
        #[arg(allow_hyphen_values = true)]
        value: String,
        #[command(flatten)]
        running: Box<Running>,
    },
}

#[derive(Serialize)]
struct Output {
    description: Text,
    value: Value,
}

impl Attr {
    pub async fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        match self {
            Self::Get { node, attr } => get(common, &node, attr.as_deref(), out)?,
            Self::Set { node, attr, value, running } => {
                let command = Command::SetAttribute {
                    node,
                    name: attr,
                    value,
                    caused_by: super::shared::calling_run(),
                };
                running.command(common, command).await?;
            }
        }
        Ok(true)
    }
}

fn get(common: &Common, node_name: &str, name: Option<&str>, out: &mut Printer) -> Result<()> {
    let GraphReplica { program, attribute_store, .. } = common.committed()?;
    let graph = &program.graph;
    let unknown = || format!("unknown node `{node_name}`{}", did_you_mean(node_name, graph.node_names()));
    let node = graph.node_named(node_name).with_context(unknown)?;
    let view = View::new(graph, &attribute_store);
    let all = view.attributes(node);
    let Some(name) = name else {
        let all: Table<Value> =
            all.iter().map(|(name, it)| (name.clone(), graph.service.secrets.masked(it))).collect();
        let line = |(name, value): (&Text, &Value)| format!("{name}: {value}");
        return out.value(&all, || all.iter().map(line).collect::<Vec<_>>().join("\n"));
    };
    let properties = &graph.service.class_of(node).properties;
    if !all.contains_key(name) && !properties.contains_key(name) {
        bail!(
            "`{node_name}` has no attribute `{name}`{}",
            did_you_mean(name, all.keys().chain(properties.keys()))
        );
    }
    let value = view.attribute_named(node, name);
    out.bare_value(&value)
}

pub fn print_outputs(destination: &Destination, common: &Common, out: &mut Printer) -> Result<Succeeded> {
    let GraphReplica { program, mut attribute_store, .. } = common.committed()?;
    let graph = &program.graph;
    let mut outputs = Table::default();
    for (name, output) in &graph.service.outputs {
        let value = attribute_store.work_out(
            graph,
            &output.value,
            output.ty,
            &Place::default(),
            &EventData::default(),
        );
        let value = match value {
            _ if graph.service.unstored.is_read_by(&output.value) => Value::text(MASK),
            // A file is private, and what is printed may go into a log.
            Ok(value) if destination.output.is_some() => value,
            Ok(value) => graph.service.secrets.masked(&value),
            Err(cause) => bail!("the output `{name}`: {}", graph.service.secrets.mask(&cause)),
        };
        outputs.insert(name.clone(), Output { description: output.description.clone(), value });
    }
    let has_secret = outputs.values().any(|it| graph.service.secrets.masked(&it.value) != it.value);
    if let Some(file) = destination.output.as_deref().filter(|_| has_secret) {
        make_private(file).with_context(|| format!("cannot write {}", file.display()))?;
    }
    out.document(&outputs, destination.output.as_deref()).map(|()| true)
}

/// Before anything is written to it. A device such as /dev/stdout is left as it is.
fn make_private(file: &Path) -> std::io::Result<()> {
    let file = File::options().create(true).append(true).mode(0o600).open(file)?;
    if file.metadata()?.is_file() { file.set_permissions(Permissions::from_mode(0o600)) } else { Ok(()) }
}
