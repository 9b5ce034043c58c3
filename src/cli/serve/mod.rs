//! `cuelight serve`.

mod api;
mod clustered;
mod single;

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use futures_util::FutureExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use tracing::info;

use super::Succeeded;
use super::client::Signals;

use super::reading::TemplateChoice;
use super::shared::{Common, Running, duration};
use crate::decide::Settings;
use crate::runtime::nats::Subjects;
use crate::store::{Instance, Ownership, Retention};
use crate::value::{Dimension, Scalar};
use api::Listening;

/// A command, or the last operations of a killed engine, may hold the instance for a moment.
const OWNERSHIP_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    template: TemplateChoice,
    /// Deploy the nodes first, instead of adopting them
    #[arg(long)]
    deploy: bool,
    /// Also take these subjects, each as the event of that name; may be repeated
    #[arg(long, requires = "nats", value_parser = crate::value::check_own_subjects, value_name = "SUBJECT")]
    subscribe: Vec<String>,
    /// The name in this service's subjects [default: default]
    #[arg(long, env = "CUELIGHT_SERVICE", value_parser = Subjects::new, value_name = "NAME")]
    service: Option<Subjects>,
    /// Consume this existing stream, instead of creating one
    #[arg(long, requires = "nats", value_name = "NAME")]
    stream: Option<String>,
    /// As a new instance, also take what the stream already holds
    #[arg(long, requires = "nats")]
    from_start: bool,
    /// How long running operations get to finish after SIGTERM
    #[arg(long, default_value = "30s", value_parser = duration, value_name = "TIME")]
    grace: Duration,
    /// How long an envelope's id is remembered after it was last seen
    #[arg(long, default_value = "24h", value_parser = duration, value_name = "TIME")]
    duplicate_window: Duration,
    /// After this long with no delivery, an alert that has not resolved is unknown [default: 5h]
    #[arg(long, env = "CUELIGHT_ALERT_TIMEOUT", value_parser = duration, value_name = "TIME")]
    alert_timeout: Option<Duration>,
    /// Reload when the template's files change, as on SIGHUP
    #[arg(long)]
    watch: bool,
    /// Drop history and recorded inputs that are older [default: no limit for history, and 7d for inputs]
    #[arg(long, env = "CUELIGHT_KEEP_FOR", value_parser = duration, value_name = "TIME")]
    keep_for: Option<Duration>,
    /// Drop the oldest of those to keep the store under this size, such as 2GB
    #[arg(long, env = "CUELIGHT_KEEP_SIZE", value_parser = size, value_name = "SIZE")]
    keep_size: Option<i64>,
    /// Drop audit records that are older [default: 400d]
    #[arg(long, env = "CUELIGHT_KEEP_AUDIT_FOR", value_parser = duration, value_name = "TIME")]
    keep_audit_for: Option<Duration>,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    api: api::ApiFlags,
    #[command(flatten)]
    cluster: clustered::ClusterFlags,
}

impl Serve {
    pub async fn run(self, common: &Common) -> Result<Succeeded> {
        let instance = common.instance()?;
        // A stream would store the replies that the engine gets, and the engine decide them.
        if let Some(prefix) = self.running.nats.access()?.and_then(|it| it.inbox_prefix) {
            let first = |subject: &str| subject.split('.').next().map(str::to_owned);
            ensure!(
                !self.subscribe.iter().any(|it| first(it) == first(&prefix)),
                "--subscribe must not begin as --nats-inbox-prefix does"
            );
        }
        raise_limit_of_open_files();
        if self.cluster.is_on { self.run_in_cluster(instance).await } else { self.run_alone(instance).await }
            .map(|()| true)
    }

    fn subjects(&self) -> Result<Subjects> {
        self.service.clone().map_or_else(|| Subjects::new("default").map_err(|it| anyhow!(it)), Ok)
    }

    fn settings(&self) -> Settings {
        let duplicate_window = self.duplicate_window.as_millis() as i64;
        let alert_timeout = self.alert_timeout.map(|it| it.as_millis() as i64);
        Settings { workers: self.running.workers(), duplicate_window, is_serving: true, alert_timeout }
    }

    fn retention(&self) -> Retention {
        let [milliseconds, audit_milliseconds] =
            [self.keep_for, self.keep_audit_for].map(|it| it.map(|it| it.as_millis() as i64));
        Retention {
            milliseconds,
            bytes: self.keep_size,
            audit_milliseconds,
            id_milliseconds: Some(self.settings().duplicate_window),
        }
    }
}

/// Ends when running operations have had their time, or at a second signal.
fn grace_period(grace: Duration, signals: &mut Signals) -> impl Future<Output = ()> {
    info!("stopping; running operations have {} s to finish", grace.as_secs_f64());
    tokio::time::timeout(grace, signals.next()).map(drop)
}

/// Each client and each operation takes some, and the usual 1,024 is only a default.
fn raise_limit_of_open_files() {
    const ENOUGH: u64 = 65_536;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(ENOUGH, |it| it.min(ENOUGH));
    if current.is_some_and(|it| it < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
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
            return instance.inspect(u64::MAX).map(|()| owner);
        }
        ensure!(
            started.elapsed() < OWNERSHIP_PATIENCE,
            "another process owns the instance in {}",
            instance.folder().display()
        );
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
