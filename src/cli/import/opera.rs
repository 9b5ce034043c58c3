//! Takes over the folder in which xOpera keeps a deployment. Its own files are only read.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::Deserialize;

use crate::compile::{Program, Purpose};
use crate::format::{AttributeRecord, Changes, Commit, Header, LifecycleState, NodeRecord, Now, Source};
use crate::graph::{AttributeStore, Graph, LinkOperation, View};
use crate::store::{Instance, Reader, Store};
use crate::text::read_text;
use crate::tosca::template::{EntityId, Origin, Side, Sources};
use crate::value::{Table, Text, Value};

const ROOT_FILE: &str = "root_file";
const MAX_FILE_SIZE: usize = 64 << 20;

#[derive(Deserialize)]
struct Stored {
    is_set: bool,
    data: Value,
}

pub fn is_of_opera(folder: &Path) -> bool {
    folder.join(ROOT_FILE).is_file()
}

/// Does nothing unless the folder is xOpera's and has not been taken over yet.
pub fn take_over(instance: &Instance) -> Result<()> {
    let is_due = || {
        anyhow::Ok(
            is_of_opera(instance.folder())
                && Reader::open(instance)?
                    .map(|it| it.state())
                    .transpose()?
                    .is_none_or(|it| it.template.is_none()),
        )
    };
    if !is_due()? {
        return Ok(());
    }
    let changes = read(instance.folder())
        .with_context(|| format!("cannot take over xOpera's {}", instance.folder().display()))?;
    let owner = instance.try_own()?.context("another process is taking over this folder; try again")?;
    if is_due()? {
        Store::open(&owner, 0)?.commit(&Commit { changes, ..Commit::default() }.encode()?.0, None)?;
    }
    Ok(())
}

fn read(folder: &Path) -> Result<Changes> {
    let inputs = Some(folder.join("inputs")).filter(|it| it.is_file());
    let origin = Origin::Disk { template: template_of(folder)?, inputs, sources: Sources::default() };
    let (program, findings) = Program::compile(origin, Purpose::Run)?;
    let Some(program) = program else {
        bail!("its template has errors:\n{}", findings.render_errors());
    };
    let graph = &program.graph;
    let now = Timestamp::now();
    let attribute_store = AttributeStore::new(program.names.clone());
    let mut changes = Changes::default();
    let name = |node| format!("{}_0", graph.name_of(node));
    let mut take = |entity: EntityId, file: String| {
        let values =
            values_in(&folder.join("instances").join(&file)).with_context(|| format!("instances/{file}"))?;
        let state = values.get("state").and_then(Value::as_text).unwrap_or("initial").to_owned();
        let written = values
            .into_iter()
            .filter(|(name, value)| is_written(View::new(graph, &attribute_store), entity, name, value));
        let record = |(name, value)| AttributeRecord {
            node: graph.key_of(entity),
            name,
            value,
            time: now,
            seq: 0,
            source: Source::Operation,
        };
        changes.attributes.extend(written.map(record));
        anyhow::Ok(state)
    };
    anyhow::ensure!(!graph.is_dynamic(), "xOpera cannot have deployed a template with a discovery policy");
    let mut records = Vec::new();
    for node in graph.nodes() {
        let (lifecycle_state, has_failed) = standing_of(&take(node, name(node))?);
        records.push(NodeRecord {
            node: graph.key_of(node),
            lifecycle_state,
            has_failed,
            ..NodeRecord::default()
        });
    }
    for link in graph.nodes().flat_map(|node| graph.links(node)) {
        take(link.relationship, format!("{}--{}", name(link.source), name(link.target)))?;
        let ends = [Side::Source, Side::Target]
            .map(|side| (side, records[index_vec::Idx::index(link.end(side))].lifecycle_state));
        records.push(NodeRecord {
            node: graph.key_of(link.relationship),
            done: done(ends),
            ..NodeRecord::default()
        });
    }
    let is_active = records.iter().any(|it| it.lifecycle_state != LifecycleState::Absent);
    let header = Header {
        now: Now { wall: now, ..Now::default() },
        is_active,
        was_active: folder.join("instances").exists(),
        ..Header::default()
    };
    Ok(Changes { header, nodes: records, template: Some(program.bundle), ..changes })
}

/// xOpera stores the path as it was typed, in a folder that it does not record.
fn template_of(folder: &Path) -> Result<PathBuf> {
    let written = read_text(&folder.join(ROOT_FILE), MAX_FILE_SIZE)?;
    let bases = [folder.parent().unwrap_or(folder).to_owned(), PathBuf::from(".")];
    let found = bases
        .into_iter()
        .chain(folder.ancestors().skip(2).map(Path::to_owned))
        .map(|it| it.join(written.trim()))
        .find(|it| it.is_file());
    found.with_context(|| {
        format!("its template `{}` is not there; run this where xOpera was run", written.trim())
    })
}

fn values_in(file: &Path) -> Result<Table<Value>> {
    if !file.exists() {
        return Ok(Table::default());
    }
    let stored: Table<Stored> = serde_json::from_str(&read_text(file, MAX_FILE_SIZE)?)?;
    Ok(stored.into_iter().filter(|(_, it)| it.is_set).map(|(name, it)| (name, it.data)).collect())
}

/// xOpera also stores what the template gives, with its functions not evaluated.
fn is_written(view: View<'_>, entity: EntityId, name: &str, value: &Value) -> bool {
    let graph: &Graph = view.graph;
    let is_attribute = graph.service.class_of(entity).attributes.contains_key(name);
    is_attribute
        && !matches!(name, "tosca_id" | "tosca_name")
        && !holds_function(value)
        && view.attribute_named(entity, name) != *value
}

fn holds_function(value: &Value) -> bool {
    let is_function = |key: &str| key.starts_with("get_") || matches!(key, "concat" | "join" | "token");
    match value {
        Value::Map(map) => {
            (map.len() == 1 && map.keys().all(|key| is_function(key))) || map.values().any(holds_function)
        }
        Value::List(items) => items.iter().any(holds_function),
        _ => false,
    }
}

/// With whether a step was left unfinished.
fn standing_of(state: &str) -> (LifecycleState, bool) {
    match state {
        "initial" => (LifecycleState::Absent, false),
        "created" => (LifecycleState::Created, false),
        "configuring" => (LifecycleState::Created, true),
        "configured" => (LifecycleState::Configured, false),
        "starting" => (LifecycleState::Configured, true),
        "started" => (LifecycleState::Started, false),
        "stopping" => (LifecycleState::Started, true),
        "deleting" => (LifecycleState::Stopped, true),
        // `error` does not say how far the node had come.
        _ => (LifecycleState::Creating, true),
    }
}

/// The operations that count as done, so that none runs on a relationship that stands.
fn done(ends: [(Side, LifecycleState); 2]) -> Vec<Text> {
    let stands = ends.iter().all(|(_, lifecycle_state)| lifecycle_state.is_up());
    let configured =
        ends.into_iter().filter(|(_, it)| matches!(it, LifecycleState::Configured | LifecycleState::Started));
    let operations = configured.flat_map(|(side, _)| LinkOperation::deploying(side));
    operations
        .filter(|it| stands || !matches!(it, LinkOperation::Add(_)))
        .map(|it| it.name().into())
        .collect()
}
