//! `cuelight info`, with xOpera's fields.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::Succeeded;
use super::output::Printer;
use super::shared::{Common, Destination};
use crate::compile::Program;
use crate::format::{Changes, Entry, Lifecycle, LifecycleState};
use crate::store::Reader;
use crate::text::read_text;
use crate::tosca::diagnostics::Problems;
use crate::tosca::template::Input;
use crate::tosca::{csar, yaml};
use crate::value::{MASK, Table, Text, Value};

const MAX_TEMPLATE_SIZE: usize = 64 << 20;

#[derive(Args)]
pub struct Info {
    /// A CSAR or a folder to describe, where the instance does not say otherwise
    #[arg(value_name = "CSAR")]
    archive: Option<PathBuf>,
    #[command(flatten)]
    destination: Destination,
}

#[derive(Default, Serialize)]
struct Facts {
    service_template: Option<PathBuf>,
    content_root: Option<PathBuf>,
    inputs: Option<Table<Value>>,
    status: Option<&'static str>,
    csar_metadata: Option<Table<String>>,
    service_template_metadata: Option<Table<Text>>,
    csar_valid: Option<bool>,
}

impl Info {
    pub fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let mut facts = Facts::default();
        if let Some(given) = &self.archive {
            anyhow::ensure!(given.exists(), "there is no {}", given.display());
            facts = of_archive(given).unwrap_or(Facts { csar_valid: Some(false), ..facts });
        }
        let instance = common.instance()?;
        let state = Reader::open(&instance)?.map(|it| it.state()).transpose()?.unwrap_or_default();
        if let Some(bundle) = &state.template {
            let program = Program::from_bundle(bundle.clone())?;
            let given =
                bundle.inputs.as_ref().and_then(|(_, text)| yaml::parse(text, 0, &mut Problems::default()));
            let inputs = program.graph.service.inputs.iter().filter(|(name, _)| {
                given.as_ref().is_some_and(|it| it.get(name).is_some())
                    || bundle.environment.contains_key(*name)
            });
            let shown = |it: &Input| {
                if it.is_sensitive {
                    Value::text(MASK)
                } else {
                    program.graph.service.secrets.masked(it.value.as_ref().unwrap_or(&Value::Null))
                }
            };
            facts.inputs = Some(inputs.map(|(name, it)| (name.clone(), shown(it))).collect());
            facts.status = Some(status(&state, &program));
            facts.service_template = Some(bundle.root.clone().into());
            facts.service_template_metadata = bundle.files.get(&bundle.root).and_then(|text| metadata(text));
            let unpacked =
                Path::new(&bundle.root).ancestors().find(|it| it.parent() == Some(&instance.archives()));
            if let Some(top) = unpacked.or(bundle.content_root.as_deref().map(Path::new)) {
                facts.csar_metadata = csar::meta(top)?;
                facts.csar_valid = Some(csar::entry_of(top).is_ok());
                facts.content_root = Some(top.to_owned());
            }
        }
        out.document(&facts, self.destination.output.as_deref()).map(|()| true)
    }
}

fn of_archive(given: &Path) -> Result<Facts> {
    let unpacked = tempfile::tempdir()?;
    let top = if given.is_dir() {
        given
    } else {
        csar::unpack(given, unpacked.path()).map(|()| unpacked.path())?
    };
    let entry = csar::entry_of(top)?;
    Ok(Facts {
        service_template: Some(entry.strip_prefix(top).unwrap_or(&entry).to_owned()),
        content_root: Some(given.to_owned()),
        csar_metadata: csar::meta(top)?,
        service_template_metadata: metadata(&read_text(&entry, MAX_TEMPLATE_SIZE)?),
        csar_valid: Some(true),
        ..Facts::default()
    })
}

fn metadata(template: &str) -> Option<Table<Text>> {
    let tree = yaml::parse(template, 0, &mut Problems::default())?;
    let pairs = tree.get("metadata")?.pairs()?.iter();
    Some(pairs.filter_map(|(key, value)| Some((key.text()?.clone(), value.text()?.clone()))).collect())
}

fn status(state: &Changes, program: &Program) -> &'static str {
    let nodes = || {
        state
            .nodes
            .iter()
            .filter(|it| it.added.is_some() || program.graph.written_node_named(&it.node).is_some())
    };
    let active_deployment = state
        .history
        .iter()
        .find_map(|row| if let Entry::Run(run) = &row.entry { run.lifecycle } else { None });
    match active_deployment {
        Some(Lifecycle::Deploy) => "deploying",
        Some(Lifecycle::Undeploy) => "undeploying",
        None if nodes().any(|it| it.has_failed) => "error",
        None if state.header.is_active && nodes().all(|it| it.lifecycle_state.is_up()) => "deployed",
        None if nodes().any(|it| it.lifecycle_state != LifecycleState::Absent) => "unknown",
        None if !state.header.was_active => "initialized",
        None => "undeployed",
    }
}
