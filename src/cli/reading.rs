//! The flags that say which template to read, and the reading.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use clap::Args;
use tempfile::TempDir;

use super::output::remark;
use super::shared::counted;
use crate::compile::{Program, Purpose};
use crate::format::Bundle;
use crate::runtime::engine::no_instance;
use crate::store::{Instance, Reader};
use crate::tosca::csar;
use crate::tosca::template::{Origin, Sources};
use crate::value::Text;

#[derive(Args, Default)]
pub struct TemplateChoice {
    /// The service template, CSAR or folder [default: the one that the instance has]
    template: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

/// What goes with a template.
#[derive(Args, Default)]
pub struct Reading {
    /// The template's inputs, as YAML or JSON
    #[arg(short, long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// Fetch imports that have an http or https address
    #[arg(long, env = "CUELIGHT_ALLOW_REMOTE_IMPORTS", value_parser = clap::builder::FalseyValueParser::new())]
    allow_remote_imports: bool,
    /// Read imports under this URL, or this profile, from a local place; may be repeated
    #[arg(long, env = "CUELIGHT_IMPORT_MAP", value_delimiter = ',', value_parser = mapping, value_name = "URL=PATH")]
    import_map: Vec<(String, PathBuf)>,
    /// Holds an archive that is only looked at.
    #[arg(skip)]
    unpacked: OnceLock<TempDir>,
}

impl Reading {
    pub fn origin(&self, given: &Path) -> Result<Origin> {
        Ok(Origin::Disk {
            template: self.main_file(given, None)?,
            inputs: self.inputs.clone(),
            sources: self.sources(),
        })
    }

    /// The template itself, or that of a folder or an archive. An archive stays unpacked in `kept_in`.
    fn main_file(&self, given: &Path, kept_in: Option<&Instance>) -> Result<PathBuf> {
        let folder = match kept_in {
            _ if given.is_dir() => given.to_owned(),
            _ if !csar::is_archive(given) => return Ok(given.to_owned()),
            Some(instance) => csar::unpack_once(given, &instance.archives())?,
            None => {
                let fresh = TempDir::new()?;
                let folder = self.unpacked.get_or_init(|| fresh).path();
                csar::unpack(given, folder).map(|()| folder.to_owned())?
            }
        };
        csar::entry_of(&folder).with_context(|| format!("cannot read {}", given.display()))
    }

    fn sources(&self) -> Sources {
        Sources {
            allows_fetching: self.allow_remote_imports,
            map: self.import_map.clone(),
            ..Sources::default()
        }
    }
}

fn mapping(text: &str) -> Result<(String, PathBuf), &'static str> {
    text.rsplit_once('=')
        .map(|(address, path)| (address.to_owned(), path.into()))
        .ok_or("write it as URL=PATH or PROFILE=PATH")
}

impl TemplateChoice {
    pub fn of(template: Option<PathBuf>) -> Self {
        Self { template, ..Self::default() }
    }

    pub fn is_given(&self) -> bool {
        self.template.is_some() || self.reading.inputs.is_some()
    }

    /// Reads the template from disk. What is not given is taken from the instance.
    pub fn compile(&self, instance: &Instance) -> Result<Arc<Program>> {
        self.compile_with(instance, Some(instance))
    }

    /// The same, and the file that the instance's inputs came from is read again, if it is still there.
    pub fn compile_afresh(mut self, instance: &Instance) -> Result<Arc<Program>> {
        let stored = Reader::open(instance)?
            .map(|it| it.template_state())
            .transpose()?
            .and_then(|it| it.template?.inputs);
        let file = stored
            .map(|(path, _)| PathBuf::from(path))
            .filter(|it| it.is_file() && !it.starts_with("/dev") && !it.starts_with("/proc"));
        self.reading.inputs = self.reading.inputs.or(file);
        self.compile(instance)
    }

    /// Reads the template with no regard to any instance.
    pub fn alone(&self) -> Result<Arc<Program>> {
        compile(self.reading.origin(self.template.as_deref().unwrap_or(Path::new(".")))?)
    }

    /// The files and folders that were named.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.template.iter().chain(&self.reading.inputs)
    }

    /// The same as [`Self::compile`], and leaves nothing in the instance's folder.
    pub fn inspect(&self, instance: &Instance) -> Result<Arc<Program>> {
        self.compile_with(instance, None)
    }

    fn compile_with(&self, instance: &Instance, kept_in: Option<&Instance>) -> Result<Arc<Program>> {
        let state =
            Reader::open(instance)?.map(|reader| reader.template_state()).transpose()?.unwrap_or_default();
        let stored = state.template.as_ref().map(|bundle| PathBuf::from(&bundle.root));
        let template = match (&self.template, &stored) {
            (Some(given), _) => self.reading.main_file(given, kept_in)?,
            (None, Some(stored)) => stored.clone(),
            (None, None) => return Err(no_instance(instance)),
        };
        let keeps_inputs = state.header.is_active || stored == Some(std::path::absolute(&template)?);
        let mut sources =
            Sources { has_kept_inputs: self.reading.inputs.is_none(), ..self.reading.sources() };
        if let Some(in_force) = &state.template {
            sources.environment =
                if keeps_inputs { in_force.environment.clone() } else { Default::default() };
            sources.earlier_secrets = secrets_of(in_force);
        }
        compile(match self.reading.inputs.clone() {
            None if keeps_inputs => {
                Origin::DiskWithInputs { template, inputs: state.template.and_then(|it| it.inputs), sources }
            }
            inputs => Origin::Disk { template, inputs, sources },
        })
    }
}

/// The values that are sensitive in it, behind those that were before.
fn secrets_of(bundle: &Bundle) -> Vec<Text> {
    let has_mark = bundle.files.values().any(|it| it.contains("cuelight.sensitive"));
    let program = has_mark.then(|| Program::from_bundle(bundle.clone()).ok()).flatten();
    [bundle.former_secrets.clone(), program.map(|it| it.graph.service.stored_secrets()).unwrap_or_default()]
        .concat()
}

/// Compiles a template for running. Its problems go to standard error.
pub fn compile(origin: Origin) -> Result<Arc<Program>> {
    compile_for(origin, Purpose::Run)
}

pub fn compile_for(origin: Origin, purpose: Purpose) -> Result<Arc<Program>> {
    let (program, findings) = Program::compile(origin, purpose)?;
    for finding in &findings.list {
        remark(findings.render(finding).trim_end());
    }
    program.map(Arc::new).with_context(|| format!("the template has {}", counted(findings.errors(), "error")))
}
