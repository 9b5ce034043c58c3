//! `cuelight serve`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tracing::info;

use super::Succeeded;
use super::credentials::{file_or_variable, secret};
use super::output::remark_on_failures;
use super::reading::TemplateChoice;
use super::reload::keep_current;
use super::shared::{Common, Running, duration};
use crate::api::{self, Api, Tokens};
use crate::bus::{Bus, Patience, StreamChoice, Subjects};
use crate::client::Signals;
use crate::decide::Settings;
use crate::engine::{Engine, Handle, Intent, Options, no_instance};
use crate::record::{Command, Reply, Request};
use crate::store::{Instance, Ownership, Retention};
use crate::value::{Dimension, Scalar};

/// A command, or the last operations of a killed engine, may hold the instance for a moment.
const OWNERSHIP_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    template: TemplateChoice,
    /// Deploy the nodes first, instead of adopting them
    #[arg(long)]
    deploy: bool,
    /// The address of the HTTP API; beyond loopback it needs tokens
    #[arg(long, default_value = "127.0.0.1:8620", value_name = "ADDR")]
    listen: String,
    /// The API's tokens, one NAME:ROLE:TOKEN to a line [env: CUELIGHT_TOKENS, with the entries themselves]
    #[arg(long, value_name = "FILE")]
    tokens: Option<PathBuf>,
    /// The label of an alert that names its node, before `instance` does
    #[arg(long, env = "CUELIGHT_NODE_LABEL", default_value = "node", value_name = "LABEL")]
    node_label: String,
    /// Require Grafana's signature, by the secret in this file [env: CUELIGHT_GRAFANA_SECRET, with the secret itself]
    #[arg(long, value_name = "FILE")]
    grafana_secret_file: Option<PathBuf>,
    /// Also take these subjects, each as the event of that name; may be repeated
    #[arg(long, requires = "nats", value_parser = Subjects::check_pattern, value_name = "SUBJECT")]
    subscribe: Vec<String>,
    /// The name in this service's subjects
    #[arg(long, env = "CUELIGHT_SERVICE", default_value = "default", value_parser = Subjects::new, value_name = "NAME")]
    service: Subjects,
    /// Consume this existing stream, instead of creating one
    #[arg(long, requires = "nats", value_name = "NAME")]
    stream: Option<String>,
    /// As a new instance, also take what the stream already holds
    #[arg(long, requires = "nats")]
    from_start: bool,
    /// How long running operations get to finish after SIGTERM
    #[arg(long, default_value = "30s", value_parser = duration, value_name = "TIME")]
    grace: Duration,
    /// How long an envelope's id is remembered after its last sighting
    #[arg(long, default_value = "24h", value_parser = duration, value_name = "TIME")]
    duplicate_window: Duration,
    /// Reload when the template's files change, as on SIGHUP
    #[arg(long)]
    watch: bool,
    /// Drop history and recorded inputs that are older [default: no limit for history, and 7d for inputs]
    #[arg(long, env = "CUELIGHT_KEEP_FOR", value_parser = duration, value_name = "TIME")]
    keep_for: Option<Duration>,
    /// Drop the oldest of those to keep the store under this size, such as 2GB
    #[arg(long, env = "CUELIGHT_KEEP_SIZE", value_parser = size, value_name = "SIZE")]
    keep_size: Option<i64>,
    #[command(flatten)]
    running: Running,
}

impl Serve {
    pub async fn run(mut self, common: &Common) -> Result<Succeeded> {
        let instance = common.instance()?;
        let program = self.template.is_given().then(|| self.template.compile(&instance)).transpose()?;
        if program.is_none() && !instance.exists() {
            return Err(no_instance(&instance));
        }
        let addresses: Vec<_> = tokio::net::lookup_host(&self.listen)
            .await
            .with_context(|| format!("invalid --listen address {}", self.listen))?
            .collect();
        let tokens =
            file_or_variable(self.tokens.as_deref(), "CUELIGHT_TOKENS")?.map(|it| Tokens::parse(&it));
        let place =
            || self.tokens.as_ref().map_or("CUELIGHT_TOKENS".to_owned(), |it| it.display().to_string());
        let tokens = tokens.transpose().with_context(place)?;
        let grafana_secret = secret(self.grafana_secret_file.as_deref(), "CUELIGHT_GRAFANA_SECRET")?;
        ensure!(
            tokens.is_some() || addresses.iter().all(|address| address.ip().is_loopback()),
            "listening beyond loopback needs a token; give --tokens FILE or CUELIGHT_TOKENS"
        );
        self.subscribe.into_iter().for_each(|pattern| self.service.subscribe(pattern));
        let owner = own(&instance).await?;
        let listener = TcpListener::bind(addresses.as_slice())
            .await
            .with_context(|| format!("cannot listen on {}", self.listen))?;
        let (mut signals, hangups) = (Signals::listen()?, signal(SignalKind::hangup())?);
        let bus = match self.running.nats.access()? {
            Some(access) => Some(Bus::connect(&access, Patience::Wait).await?),
            None => None,
        };
        let stream = StreamChoice::new(&self.service, self.stream, self.from_start);
        let duplicate_window = self.duplicate_window.as_millis() as i64;
        let settings = Settings { workers: self.running.workers(), duplicate_window, resumes_backlog: true };
        let retention =
            Retention { milliseconds: self.keep_for.map(|it| it.as_millis() as i64), bytes: self.keep_size };
        let intent = if self.deploy { Intent::ServeAndDeploy } else { Intent::Serve };
        let mut engine = Engine::start(
            owner,
            Options {
                settings,
                intent,
                program,
                retention: Some(retention),
                bus,
                service: Some((self.service, stream)),
            },
        )?;

        info!("listening on http://{}", listener.local_addr()?);
        let (stop_api, api_stopped) = oneshot::channel::<()>();
        tokio::spawn(keep_current(
            Arc::new(self.template),
            instance.clone(),
            engine.handle.clone(),
            hangups,
            self.watch,
        ));
        let api = Api {
            engine: engine.handle.clone(),
            instance,
            tokens,
            node_label: self.node_label.into(),
            grafana_secret,
        };
        let api = tokio::spawn(api::serve(listener, api, api_stopped));
        let serve = async {
            if self.deploy
                && let Err(error) = deploy(&engine.handle).await
            {
                return error;
            }
            engine.serve().await
        };
        let outcome = tokio::select! {
            error = serve => Err(error),
            () = signals.next() => Ok(true),
        };

        info!("stopping; running operations have {} s to finish", self.grace.as_secs_f64());
        engine.stop();
        engine.finish(async { drop(tokio::time::timeout(self.grace, signals.next()).await) }).await?;
        drop(stop_api);
        let _ = tokio::time::timeout(Duration::from_secs(1), api).await;
        outcome
    }
}

fn size(text: &str) -> Result<i64, &'static str> {
    Scalar::parse(text, &Dimension::Size)
        .map(|it| it.base as i64)
        .filter(|it| *it >= 1_000_000)
        .ok_or("write a size from 1MB, such as 2GB")
}

async fn own(instance: &Instance) -> Result<Ownership> {
    let started = Instant::now();
    loop {
        if let Some(owner) = instance.try_own()? {
            return Ok(owner);
        }
        ensure!(
            started.elapsed() < OWNERSHIP_PATIENCE,
            "another process owns the instance in {}",
            instance.folder().display()
        );
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

async fn deploy(engine: &Handle) -> Result<()> {
    let mut replies = engine
        .request(Request::Command {
            command: Command::Deploy { adopt: false, resume: false },
            template: None,
        })
        .await;
    loop {
        match replies.recv().await {
            Some(Reply::Progress(progress)) => info!("{}", progress.line),
            Some(Reply::Done(report)) if remark_on_failures(&report.runs) => return Ok(()),
            Some(Reply::Refused(reason)) => bail!("{reason}"),
            _ => bail!("the deployment failed"),
        }
    }
}
