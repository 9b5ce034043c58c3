//! An engine in a cluster. It has a replica for each service, and in each it is the owner or stands by.

mod bootstrap;
mod forwarder;
mod leadership;
mod local_copy;
mod service_replica;
mod standby;

use std::sync::Arc;

use anyhow::{Result, ensure};
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;

pub use service_replica::ServiceConfig;

use super::engine::Handle;
use super::replication::{Cluster, Membership};
use crate::decide::Settings;
use crate::format::Requester;
use crate::store::{Ownership, Retention};

/// Each has threads and open files of its own.
const MAX_SERVICES: usize = 128;

/// What all the replicas of an engine share.
pub struct Member {
    pub cluster: Cluster,
    pub membership: Membership,
    pub settings: Settings,
    pub retention: Retention,
    /// Who has started this engine.
    pub requester: Requester,
    /// A log that is larger, and larger than the last snapshot, is cut.
    pub log_bytes: u64,
    pub shutdown_phase: watch::Sender<ShutdownPhase>,
    /// Held while a service is handed over, so that shares change one at a time.
    pub handover: Mutex<()>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ShutdownPhase {
    Serving,
    /// Running operations may finish.
    Stopping,
    CuttingOff,
}

pub struct ServiceReplicas {
    member: Arc<Member>,
    threads: JoinSet<Result<()>>,
}

impl Member {
    async fn reached(&self, shutdown_phase: ShutdownPhase) {
        let _ = self.shutdown_phase.subscribe().wait_for(|it| *it >= shutdown_phase).await;
    }
}

impl ServiceReplicas {
    pub fn new(member: Arc<Member>) -> Self {
        Self { member, threads: JoinSet::new() }
    }

    /// Returns what this process's clients of the service use.
    pub fn add(&mut self, owner: Ownership, service_config: ServiceConfig) -> Result<Handle> {
        ensure!(self.threads.len() < MAX_SERVICES, "an engine takes up to {MAX_SERVICES} services");
        let (front, ended) = service_replica::start(self.member.clone(), owner, service_config)?;
        self.threads.spawn(async { ended.await? });
        Ok(front)
    }

    /// A replica ends when the engine stops, or when it cannot begin. `None` once all have.
    pub async fn next_end(&mut self) -> Option<Result<()>> {
        Some(self.threads.join_next().await?.unwrap_or_else(|cause| Err(cause.into())))
    }
}
