//! Flags and steps that several commands have in common.

use std::num::NonZeroUsize;
use std::path::PathBuf;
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
use crate::template::Origin;
use crate::value::{Dimension, Scalar};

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
    /// The template's inputs, as YAML or JSON [default: those that the instance has]
    #[arg(short, long, value_name = "FILE")]
    inputs: Option<PathBuf>,
}

impl Common {
    pub fn instance(&self) -> Result<Instance> {
        Instance::at(&self.instance_path).context("invalid instance path")
    }

    pub fn reader(&self) -> Result<Reader> {
        let instance = self.instance()?;
        Reader::open(&instance)?.ok_or_else(|| no_instance(&instance))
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
        self.template.is_some() || self.inputs.is_some()
    }

    /// Reads the template from disk. What is not given is taken from the instance.
    pub fn compile(self, instance: &Instance) -> Result<Arc<Program>> {
        let state = Reader::open(instance)?.map(|reader| reader.state()).transpose()?.unwrap_or_default();
        let keeps_inputs = state.header.is_active || self.template.is_none();
        let stored_root = state.template.as_ref().map(|bundle| PathBuf::from(&bundle.root));
        let template = self.template.or(stored_root).ok_or_else(|| no_instance(instance))?;
        compile(match self.inputs {
            None if keeps_inputs => {
                Origin::DiskWithInputs { template, inputs: state.template.and_then(|it| it.inputs) }
            }
            inputs => Origin::Disk { template, inputs },
        })
    }
}

/// Compiles a template for running. Its problems go to standard error.
pub fn compile(origin: Origin) -> Result<Arc<Program>> {
    let (program, findings) = Program::compile(origin, Purpose::Run)?;
    findings.list.iter().for_each(|finding| remark(findings.render(finding).trim_end()));
    program.map(Arc::new).with_context(|| format!("the template has {}", counted(findings.errors(), "error")))
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A number of seconds, or a time with its unit.
pub fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: f64 = 3650.0 * 86_400.0;
    let seconds = text.parse().ok().or_else(|| Scalar::parse(text, Dimension::Time).map(|time| time.base));
    let duration = seconds.filter(|it| *it <= LONGEST).and_then(|it| Duration::try_from_secs_f64(it).ok());
    duration.ok_or_else(|| "write a time such as 30s, 5m or 24h".to_owned())
}
