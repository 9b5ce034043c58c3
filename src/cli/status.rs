//! `cuelight status`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Display, Formatter};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use futures_util::future::join_all;
use serde::Serialize;

use super::Succeeded;
use super::credentials::{ClusterKeyFlag, NatsFlags};
use super::output::{Printer, remark};
use super::shared::{Common, counted};
use crate::format::Connection;
use crate::runtime::nats::{Bus, ConnectMode};
use crate::runtime::replication::{Cluster, Heartbeat, Membership};

/// How long the engines get to answer.
const TIMEOUT: Duration = Duration::from_millis(700);

#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    nats: NatsFlags,
    #[command(flatten)]
    key: ClusterKeyFlag,
}

#[derive(Serialize)]
struct Service {
    service: String,
    owner: Option<String>,
    epoch: Option<u64>,
    /// The messages in its stream that have not been decided.
    lag: Option<u64>,
    standbys: Vec<Standby>,
    connections: Vec<Connection>,
}

#[derive(Serialize)]
struct Standby {
    name: String,
    ready: bool,
    /// The entries of the log that it has yet to apply.
    lag: u64,
    trouble: Option<String>,
    /// The files of sources that it would need as the owner.
    lacking: Vec<String>,
}

impl Status {
    /// It fails when a service has no owner. On one instance, it fails when a connection does.
    pub async fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let Some(access) = self.nats.access()? else { return of_instance(common, out) };
        let key = self.key.key()?;
        let cluster = Cluster::new(Bus::connect(&access, ConnectMode::FailFast).await?, key, None, TIMEOUT);
        let (engines, logs) = tokio::join!(Membership::ask(&cluster, TIMEOUT, None), cluster.services());
        let engines = engines?;
        // The positions are read after the ends, or all that arrived between would count as waiting.
        let ends = ends_of_streams(&engines, &cluster).await;
        let engines = Membership::ask(&cluster, TIMEOUT, Some(&engines)).await?;
        let logs =
            logs.inspect_err(|cause| remark(format_args!("warning: JetStream does not answer: {cause}")));
        let mut is_well = logs.is_ok();
        let names = engines.iter().flat_map(|it| it.services.keys().cloned());
        let names: BTreeSet<String> = logs.unwrap_or_default().into_iter().chain(names).collect();
        if names.is_empty() {
            remark("no service is clustered on this NATS");
        }
        for name in names {
            let service = Service::of(name, &engines, &ends);
            is_well &= service.owner.is_some();
            out.record(&service, || &service)?;
        }
        Ok(is_well)
    }
}

fn of_instance(common: &Common, out: &mut Printer) -> Result<Succeeded> {
    anyhow::ensure!(
        common.instance()?.exists(),
        "there is no instance here; for a cluster, give --nats, or set CUELIGHT_NATS"
    );
    let connections = common.committed()?.program.connections(&common.reader()?.troubles()?);
    if connections.is_empty() {
        remark("no policy of the template connects to another service; for a cluster, give --nats");
    } else if !common.instance()?.is_owned() {
        remark("no engine is running, so this is how the last one left them");
    }
    for connection in &connections {
        out.record(connection, || connection)?;
    }
    Ok(connections.iter().all(|it| it.trouble.is_none()))
}

/// The last message of each stream that the engines read, where JetStream says.
async fn ends_of_streams(engines: &[Heartbeat], cluster: &Cluster) -> BTreeMap<String, u64> {
    let positions = engines.iter().flat_map(|it| it.services.values()).flat_map(|it| &it.position);
    let streams: BTreeSet<&str> = positions.map(|it| &*it.stream).collect();
    let end_of = async |stream: &str| Some((stream.to_owned(), cluster.end_of(stream).await.ok()?));
    join_all(streams.into_iter().map(end_of)).await.into_iter().flatten().collect()
}

impl Service {
    fn of(service: String, engines: &[Heartbeat], ends: &BTreeMap<String, u64>) -> Self {
        let service_replicas =
            || engines.iter().filter_map(|engine| Some((engine, engine.services.get(&service)?)));
        let epoch = service_replicas().map(|it| it.1.epoch).max();
        // One that was cut off may not know yet that it has been replaced.
        let owner = service_replicas().find(|(_, it)| it.is_owner && Some(it.epoch) == epoch).map(|it| it.0);
        let newest = service_replicas().map(|it| it.1).max_by_key(|it| it.sequence);
        let position = newest.and_then(|it| it.position.as_ref());
        let lag = position.and_then(|it| Some(ends.get(&*it.stream)?.saturating_sub(it.sequence)));
        let others = service_replicas().filter(|(engine, _)| owner.is_none_or(|owner| owner.id != engine.id));
        let standbys = others.map(|(engine, it)| Standby {
            name: engine.name.clone(),
            ready: it.is_fit,
            lag: newest.map_or(0, |newest| newest.sequence - it.sequence),
            trouble: it.trouble.clone(),
            lacking: it.lacking.clone(),
        });
        let connections = owner
            .and_then(|it| it.services.get(&service))
            .map(|it| it.connections.clone())
            .unwrap_or_default();
        Self {
            owner: owner.map(|it| it.name.clone()),
            connections,
            epoch,
            lag,
            standbys: standbys.collect(),
            service,
        }
    }
}

impl Display for Service {
    fn fmt(&self, out: &mut Formatter<'_>) -> std::fmt::Result {
        match self.owner.as_ref().zip(self.epoch) {
            Some((owner, epoch)) => write!(out, "{}: owned by {owner} in epoch {epoch}", self.service)?,
            None => write!(out, "{}: no owner", self.service)?,
        }
        if let Some(lag) = &self.lag {
            write!(out, ", {} waiting", counted(*lag as usize, "message"))?;
        }
        for connection in &self.connections {
            write!(out, "\n  {connection}")?;
        }
        for Standby { name, ready, lag, trouble, lacking } in &self.standbys {
            match trouble {
                Some(trouble) => write!(out, "\n  {name}: not ready: {trouble}")?,
                None if *ready => write!(out, "\n  {name}: standing by, {lag} behind in the log")?,
                None => write!(out, "\n  {name}: not ready, {lag} behind in the log")?,
            }
            for it in lacking {
                write!(out, "; {it}")?;
            }
        }
        Ok(())
    }
}
