//! Flags and steps that several commands have in common.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use jiff::Timestamp;

use super::client::{OwnerRequest, ask};
use super::credentials::NatsFlags;
use super::import;
use super::output::Format;
use crate::compile::Program;
use crate::decide::{GraphReplica, Settings};
use crate::format::{Actor, Bundle, Command, Report, Request, Requester};

use crate::runtime::engine::no_instance;
use crate::store::{Instance, Reader};
use crate::value::{parse_duration, parse_timestamp};

#[derive(Args)]
pub struct Common {
    /// The folder of the stored instance [default: .cuelight, or xOpera's .opera if only that is there]
    #[arg(short = 'p', long, global = true, env = "CUELIGHT_INSTANCE_PATH", value_name = "DIR")]
    instance_path: Option<PathBuf>,
    /// How to print results
    #[arg(short, long, global = true, value_enum, ignore_case = true, default_value = "text")]
    pub format: Format,
    /// Also show what each operation printed
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// Write the log as JSON Lines
    #[arg(long, global = true, env = "CUELIGHT_LOG_JSON", value_parser = clap::builder::FalseyValueParser::new())]
    pub log_json: bool,
}

/// Where xOpera has `-f` for `--force`. Only `--clean-state` ever asks, so it is mostly just accepted.
#[derive(Args)]
pub struct Forcing {
    /// Ask no questions
    #[arg(short, long)]
    pub force: bool,
    /// How to print results
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
}

/// xOpera's `--output`.
#[derive(Args)]
pub struct Destination {
    /// Write the result to this file
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

/// How operations run when this process owns the instance.
#[derive(Args)]
pub struct Running {
    /// The most runs in progress at once [default: 16, and 1 for deploy, undeploy and update]
    #[arg(short, long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    #[command(flatten)]
    pub nats: NatsFlags,
}

/// What the history keeps of a person's order, beside their name.
#[derive(Args)]
pub struct ActorFlags {
    /// Why, for the history
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl ActorFlags {
    pub fn actor(&self) -> Actor {
        Actor { by: requester("the command line").by, reason: self.reason.as_deref().map(Into::into) }
    }
}

/// The user of this process. Only one who may write the instance can give a command, so the name is taken on trust.
pub fn requester(way: &str) -> Requester {
    let uid = format!("uid {}", rustix::process::getuid().as_raw());
    let name = ["SUDO_USER", "USER", "LOGNAME"]
        .iter()
        .find_map(|it| std::env::var(it).ok().filter(|it| !it.is_empty()));
    let run = calling_run().map(|it| format!(", in the run {it}")).unwrap_or_default();
    let via = format!("{way}, as {uid} on {}{run}", rustix::system::uname().nodename().to_string_lossy());
    Requester { by: name.unwrap_or(uid).into(), via: via.into() }
}

pub fn request_for(command: Command, template: Option<Bundle>) -> Request {
    Request::Command { command, template, requester: Some(requester("the command line")) }
}

/// The id of the run whose operation has started this process.
pub fn calling_run() -> Option<crate::value::Text> {
    std::env::var("CUELIGHT_RUN_ID").ok().map(Into::into)
}

impl Common {
    /// One of xOpera's is taken over first.
    pub fn instance(&self) -> Result<Instance> {
        let instance = self.instance_as_it_is()?;
        import::take_over(&instance).map(|()| instance)
    }

    pub fn instance_as_it_is(&self) -> Result<Instance> {
        let own = Path::new(".cuelight");
        let of_opera = Path::new(".opera");
        let default = if !own.exists() && import::is_of_opera(of_opera) { of_opera } else { own };
        Instance::at(self.instance_path.as_deref().unwrap_or(default)).context("invalid instance path")
    }

    pub fn reader(&self) -> Result<Reader> {
        let instance = self.instance()?;
        Reader::open(&instance)?.ok_or_else(|| no_instance(&instance))
    }

    /// The committed values. Reading needs no owner, and never makes this process one.
    pub fn committed(&self) -> Result<GraphReplica> {
        let mut state = self.reader()?.state_with_alerts()?;
        let program = Program::from_bundle(state.template.take().ok_or(no_instance(&self.instance()?))?)?;
        Ok(GraphReplica::of_stored(program.into(), state))
    }
}

impl Running {
    pub async fn ask(
        &self,
        common: &Common,
        request: Request,
        program: Option<Arc<Program>>,
    ) -> Result<Report> {
        let instance = &common.instance()?;
        // As in xOpera, whose templates may count on it.
        let is_lifecycle = matches!(
            request,
            Request::Command {
                command: Command::Deploy { .. } | Command::Undeploy { .. } | Command::Update { .. },
                ..
            }
        );
        let workers = if is_lifecycle && self.workers.is_none() { 1 } else { self.workers() };
        ask(OwnerRequest { instance, request, program, workers, nats: self.nats.access()? }).await
    }

    /// A command on the template that the instance has.
    pub async fn command(&self, common: &Common, command: Command) -> Result<Report> {
        self.ask(common, request_for(command, None), None).await
    }

    pub fn workers(&self) -> usize {
        self.workers.map_or(Settings::default().workers, NonZeroUsize::get)
    }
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

/// A timestamp, or a time ago.
pub fn past_time(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || duration(text).ok().map(|it| Timestamp::now() - it);
    parse_timestamp(text)
        .or_else(ago)
        .ok_or("write a timestamp such as 2030-01-31T03:00:00Z, or a time ago such as 8h")
}
