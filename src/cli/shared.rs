//! Flags and steps that several commands have in common.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;

use super::output::{Format, remark};
use crate::client::{Asking, ask};
use crate::engine::no_instance;
use crate::matcher::{Program, Purpose};
use crate::record::{Report, Request};
use crate::store::{Instance, Reader};
use crate::template::{Origin, Sources};
use crate::topology::Live;
use crate::value::parse_duration;

#[derive(Args)]
pub struct Common {
    /// The folder of the stored instance
    #[arg(
        short = 'p',
        long,
        global = true,
        env = "CUELIGHT_INSTANCE_PATH",
        default_value = ".cuelight",
        value_name = "DIR"
    )]
    instance_path: PathBuf,
    /// How to print results
    #[arg(short, long, global = true, value_enum, ignore_case = true, default_value = "text")]
    pub format: Format,
}

/// How operations run when this process owns the instance.
#[derive(Args)]
pub struct Running {
    /// The most runs in progress at once
    #[arg(short, long, default_value = "16", value_name = "N")]
    pub workers: NonZeroUsize,
    /// The NATS server, or several with commas between them
    #[arg(long, env = "CUELIGHT_NATS", hide_env_values = true, value_name = "URL")]
    nats: Option<String>,
}

#[derive(Args)]
pub struct TemplateChoice {
    /// The service template [default: the one that the instance has]
    template: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

/// What goes with a template.
#[derive(Args)]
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
}

impl Reading {
    pub fn origin(&self, template: &Path) -> Origin {
        Origin::Disk { template: template.to_owned(), inputs: self.inputs.clone(), sources: self.sources() }
    }

    fn sources(&self) -> Sources {
        Sources { allows_fetching: self.allow_remote_imports, map: self.import_map.clone() }
    }
}

fn mapping(text: &str) -> Result<(String, PathBuf), &'static str> {
    text.rsplit_once('=')
        .map(|(address, path)| (address.to_owned(), path.into()))
        .ok_or("write it as URL=PATH or PROFILE=PATH")
}

impl Common {
    pub fn instance(&self) -> Result<Instance> {
        Instance::at(&self.instance_path).context("invalid instance path")
    }

    pub fn reader(&self) -> Result<Reader> {
        let instance = self.instance()?;
        Reader::open(&instance)?.ok_or_else(|| no_instance(&instance))
    }

    /// The committed values. Reading needs no owner, and never makes this process one.
    pub fn committed(&self) -> Result<(Arc<Program>, Live)> {
        let state = self.reader()?.state()?;
        let program = Program::from_bundle(state.template.ok_or(no_instance(&self.instance()?))?)?;
        let mut live = Live::new(&program.graph, program.names.clone());
        for record in state.attributes {
            // The owner records a value that no longer fits, and treats it as unset too.
            let _ =
                program.graph.node_named(&record.node).map(|node| live.restore(&program.graph, node, record));
        }
        Ok((program.into(), live))
    }
}

impl Running {
    /// An empty variable counts as unset.
    pub fn nats(&self) -> Option<&str> {
        self.nats.as_deref().filter(|url| !url.is_empty())
    }

    pub async fn ask(
        &self,
        common: &Common,
        request: Request,
        program: Option<Arc<Program>>,
    ) -> Result<Report> {
        let instance = &common.instance()?;
        ask(Asking { instance, request, program, workers: self.workers.get(), nats: self.nats() }).await
    }
}

impl TemplateChoice {
    pub fn is_given(&self) -> bool {
        self.template.is_some() || self.reading.inputs.is_some()
    }

    /// Reads the template from disk. What is not given is taken from the instance.
    pub fn compile(self, instance: &Instance) -> Result<Arc<Program>> {
        let state = Reader::open(instance)?.map(|reader| reader.state()).transpose()?.unwrap_or_default();
        let keeps_inputs = state.header.is_active || self.template.is_none();
        let stored_root = state.template.as_ref().map(|bundle| PathBuf::from(&bundle.root));
        let template = self.template.or(stored_root).ok_or_else(|| no_instance(instance))?;
        compile(match self.reading.inputs {
            None if keeps_inputs => Origin::DiskWithInputs {
                template,
                inputs: state.template.and_then(|it| it.inputs),
                sources: self.reading.sources(),
            },
            _ => self.reading.origin(&template),
        })
    }
}

/// Compiles a template for running. Its problems go to standard error.
pub fn compile(origin: Origin) -> Result<Arc<Program>> {
    compile_for(origin, Purpose::Run)
}

pub fn compile_for(origin: Origin, purpose: Purpose) -> Result<Arc<Program>> {
    let (program, findings) = Program::compile(origin, purpose)?;
    findings.list.iter().for_each(|finding| remark(findings.render(finding).trim_end()));
    program.map(Arc::new).with_context(|| format!("the template has {}", counted(findings.errors(), "error")))
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A number of seconds, or a time with its unit.
pub fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(3650 * 86_400);
    parse_duration(text)
        .filter(|it| *it <= LONGEST)
        .ok_or_else(|| "write a time such as 30s, 5m or 24h".to_owned())
}
