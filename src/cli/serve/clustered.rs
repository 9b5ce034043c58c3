//! `cuelight serve --cluster`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tracing::error;

use super::{Listening, Serve, grace_period, own, size};
use crate::cli::client::Signals;
use crate::cli::credentials::ClusterKeyFlag;
use crate::cli::reading::TemplateChoice;
use crate::cli::reload::keep_current;
use crate::cli::shared::{duration, requester};
use crate::format::Intake;
use crate::http::Services;
use crate::runtime::cluster::{Member, ServiceConfig, ServiceReplicas, ShutdownPhase};
use crate::runtime::nats::{Bus, ConnectMode, Subjects};
use crate::runtime::replication::{Cluster, Membership, check_servers};
use crate::store::Instance;

const DISCOVERY: Duration = Duration::from_secs(2);

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// Share the service with other engines through NATS: one owns it, and the rest stand by
    #[arg(long = "cluster", requires = "nats")]
    pub is_on: bool,
    #[command(flatten)]
    key: ClusterKeyFlag,
    /// Serve this service too, from DIR/services/NAME; may be repeated
    #[arg(long, requires = "is_on", value_parser = further_service, value_name = "NAME[=TEMPLATE]")]
    also: Vec<(Subjects, Option<PathBuf>)>,
    /// Serve every service that the cluster has, or gets later
    #[arg(long, requires = "is_on")]
    all: bool,
    /// This engine's name in `cuelight status` [default: its host and port]
    #[arg(long, env = "CUELIGHT_NAME")]
    name: Option<String>,
    /// How long a silent owner keeps its service
    #[arg(long, requires = "is_on", default_value = "3s", value_parser = lease, value_name = "TIME")]
    lease: Duration,
    /// How many NATS servers keep each new stream [default: 3, or 1 on a lone server]
    #[arg(long, requires = "is_on", value_parser = clap::value_parser!(u8).range(1..=5), value_name = "N")]
    replicas: Option<u8>,
    /// Make a snapshot and cut the log when it has this size
    #[arg(long, requires = "is_on", default_value = "32MB", value_parser = size, value_name = "SIZE")]
    log_size: i64,
}

/// A service before it has its replica.
struct Wanted {
    instance: Instance,
    choice: TemplateChoice,
    service_config: ServiceConfig,
}

struct Host {
    service_replicas: ServiceReplicas,
    services: Services,
    watches: bool,
}

impl Serve {
    pub(super) async fn run_in_cluster(mut self, instance: Instance) -> Result<()> {
        let key = self.cluster.key.key()?;
        let wanted = self.wanted(&instance)?;
        let rules = self.api.rules()?;
        let access = self.running.nats.access()?.context("a cluster needs --nats")?;
        let listener = self.api.bind(&self.api.addresses(&rules).await?).await?;
        let mut signals = Signals::listen()?;
        check_servers(&access).await?;
        let flags = &self.cluster;
        let bus = Bus::connect(&access, ConnectMode::Roam).await?;
        let address = format!(
            "{}:{}",
            rustix::system::uname().nodename().to_string_lossy(),
            listener.local_addr()?.port()
        );
        let member = Arc::new(Member {
            cluster: Cluster::new(bus, key, flags.replicas.map(usize::from), flags.lease),
            membership: Membership::new(flags.name.clone().unwrap_or(address), flags.lease),
            settings: self.settings(),
            retention: self.retention(),
            requester: requester("serve --cluster"),
            log_bytes: flags.log_size.unsigned_abs(),
            shutdown_phase: watch::Sender::new(ShutdownPhase::Serving),
            handover: Default::default(),
        });
        let first = wanted.first().filter(|it| it.instance.folder() == instance.folder());
        let services = Services::new(
            rules,
            first.map(|it| &*it.service_config.subjects.service),
            listener.local_addr()?,
        );
        let api = Listening::start(listener, services.clone())?;
        let own = member.clone();
        tokio::spawn(async move {
            tokio::join!(own.membership.keep(&own.cluster), own.cluster.avoid_isolation())
        });
        let mut host =
            Host { service_replicas: ServiceReplicas::new(member.clone()), services, watches: self.watch };
        let mut outcome = tokio::select! {
            fault = host.serve(wanted, flags.all.then_some(&member.cluster), &instance) => fault,
            () = signals.next() => Ok(()),
        };
        member.shutdown_phase.send_replace(ShutdownPhase::Stopping);
        let mut grace = std::pin::pin!(grace_period(self.grace, &mut signals));
        loop {
            let is_patient = *member.shutdown_phase.borrow() == ShutdownPhase::Stopping;
            tokio::select! {
                ended = host.service_replicas.next_end() => match ended {
                    Some(ended) => outcome = outcome.and(ended),
                    None => break,
                },
                () = &mut grace, if is_patient => drop(member.shutdown_phase.send_replace(ShutdownPhase::CuttingOff)),
            }
        }
        api.close().await;
        outcome
    }

    fn wanted(&mut self, instance: &Instance) -> Result<Vec<Wanted>> {
        let flags = &self.cluster;
        let choice = std::mem::take(&mut self.template);
        let mut wanted = Vec::new();
        if choice.is_given()
            || self.service.is_some()
            || instance.exists()
            || (flags.also.is_empty() && !flags.all)
        {
            let mut first = Wanted::new(self.subjects()?, instance.clone(), choice)?;
            let intake = Intake { stream: self.stream.clone(), subscribed: self.subscribe.clone() };
            first.service_config.intake = Some(intake).filter(|it| *it != Intake::default());
            wanted.push(first);
        }
        for (subjects, template) in flags.also.clone() {
            let name = &subjects.service;
            let choice = TemplateChoice::of(template);
            ensure!(
                wanted.iter().all(|it| it.service_config.subjects.service != *name),
                "the service `{name}` is named twice"
            );
            wanted.push(Wanted::new(subjects.clone(), instance.of_service(name), choice)?);
        }
        for it in &mut wanted {
            (it.service_config.deploys, it.service_config.from_start) = (self.deploy, self.from_start);
        }
        Ok(wanted)
    }
}

impl Wanted {
    fn new(subjects: Subjects, instance: Instance, choice: TemplateChoice) -> Result<Self> {
        let template = choice.is_given().then(|| choice.compile(&instance)?.portable_bundle()).transpose()?;
        let service_config = ServiceConfig {
            subjects,
            template,
            intake: None,
            from_start: false,
            deploys: false,
            is_required: true,
        };
        Ok(Self { instance, choice, service_config })
    }
}

impl Host {
    /// Returns when a replica cannot begin. With `discovers`, it takes on that cluster's other services.
    async fn serve(
        &mut self,
        wanted: Vec<Wanted>,
        discovers: Option<&Cluster>,
        instance: &Instance,
    ) -> Result<()> {
        for service in wanted {
            self.add(service).await?;
        }
        let mut refused = BTreeSet::new();
        loop {
            let names = if let Some(cluster) = discovers {
                cluster.services().await.unwrap_or_default()
            } else {
                Vec::new()
            };
            for name in names {
                if !self.services.has(&name)
                    && !refused.contains(&name)
                    && let Err(cause) = self.add_discovered(&name, instance).await
                {
                    error!("cannot serve `{name}`: {cause:#}");
                    refused.insert(name);
                }
            }
            tokio::select! {
                Some(ended) = self.service_replicas.next_end() => return ended,
                () = tokio::time::sleep(DISCOVERY) => {}
            }
        }
    }

    async fn add_discovered(&mut self, name: &str, instance: &Instance) -> Result<()> {
        let subjects = Subjects::new(name).map_err(|it| anyhow!(it))?;
        let mut service = Wanted::new(subjects, instance.of_service(name), TemplateChoice::default())?;
        service.service_config.is_required = false;
        self.add(service).await
    }

    async fn add(&mut self, Wanted { instance, choice, service_config }: Wanted) -> Result<()> {
        let name = service_config.subjects.service.clone();
        let hangups = signal(SignalKind::hangup())?;
        let front = self.service_replicas.add(own(&instance).await?, service_config)?;
        self.services.add(&name, front.clone());
        if choice.is_given() {
            tokio::spawn(keep_current(choice, front, hangups, self.watches));
        }
        Ok(())
    }
}

fn further_service(text: &str) -> Result<(Subjects, Option<PathBuf>), String> {
    let (name, template) =
        text.split_once('=').map_or((text, None), |(name, path)| (name, Some(path.into())));
    Ok((Subjects::new(name)?, template))
}

fn lease(text: &str) -> Result<Duration, &'static str> {
    let range = Duration::from_secs(1)..=Duration::from_secs(300);
    duration(text).ok().filter(|it| range.contains(it)).ok_or("write a time from 1s to 5m")
}
