//! One service on one engine, on a thread of its own: a standby and the owner in turn.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{oneshot, watch};
use tracing::{Instrument, error, info_span, warn};

use super::forwarder::RequestForwarder;
use super::local_copy::LocalCopy;
use super::{Member, ShutdownPhase};
use crate::decide::STACK_BYTES;
use crate::format::{Bundle, Intake};
use crate::runtime::engine::{Handle, Socket};
use crate::runtime::nats::{NatsError, Subjects};
use crate::runtime::replication::{Fenced, Lease};
use crate::store::Ownership;

/// What the command line says of a service.
pub struct ServiceConfig {
    pub subjects: Subjects,
    /// With its artifacts.
    pub template: Option<Bundle>,
    /// With `None`, the cluster's holds.
    pub intake: Option<Intake>,
    pub from_start: bool,
    pub deploys: bool,
    /// The engine ends if the service cannot begin.
    pub is_required: bool,
}

/// What a replica's thread and its forwarder both see.
#[derive(Default)]
pub struct Shared {
    /// Set while this engine is the owner.
    pub engine: watch::Sender<Option<(Handle, Lease)>>,
    /// The last commit in this engine's copy.
    pub sequence: watch::Sender<u64>,
}

pub struct ServiceReplica {
    pub member: Arc<Member>,
    pub owner: Ownership,
    pub identity: u64,
    pub service_config: ServiceConfig,
    pub front: Handle,
    pub shared: Arc<Shared>,
    /// It has been ready, so a fault is no mistake on the command line.
    pub has_begun: bool,
    pub trouble: Option<String>,
}

pub fn start(
    member: Arc<Member>,
    owner: Ownership,
    service_config: ServiceConfig,
) -> Result<(Handle, oneshot::Receiver<Result<()>>)> {
    let (front, lanes) = Handle::new(owner.instance.clone())?;
    let shared = Arc::<Shared>::default();
    let service = service_config.subjects.service.clone();
    let identity = owner.identity()?;
    let span = info_span!("service", name = service);
    let forwarder = RequestForwarder { cluster: member.cluster.clone(), service, shared: shared.clone() };
    tokio::spawn(forwarder.serve(lanes).instrument(span.clone()));
    front.open_for_events();
    let socket = Socket::listen(front.clone())?;
    let runtime = tokio::runtime::Handle::current();
    let mut service_replica = ServiceReplica {
        member,
        owner,
        identity,
        service_config,
        front: front.clone(),
        shared,
        has_begun: false,
        trouble: None,
    };
    let (report_end, ended) = oneshot::channel();
    std::thread::Builder::new().name("seat".into()).stack_size(STACK_BYTES).spawn(move || {
        let keep = async {
            let ended = service_replica.keep().await;
            service_replica.stand_down();
            let _ = tokio::time::timeout(Duration::from_secs(1), socket.close()).await;
            ended
        };
        let _ = report_end.send(runtime.block_on(keep.instrument(span)));
    })?;
    Ok((front, ended))
}

impl ServiceReplica {
    pub fn service(&self) -> &str {
        &self.service_config.subjects.service
    }

    async fn keep(&mut self) -> Result<()> {
        let member = self.member.clone();
        member.membership.update(self.service(), |it| it.engine = self.identity);
        while *member.shutdown_phase.borrow() == ShutdownPhase::Serving {
            let turn = async {
                let mut local_copy = LocalCopy::open(self)?;
                let elected = tokio::select! {
                    elected = self.stand_by(&mut local_copy) => elected?,
                    () = member.reached(ShutdownPhase::Stopping) => return Ok(()),
                };
                self.own(local_copy, elected).await
            };
            match turn.await {
                Ok(()) => {}
                Err(cause) if cause.is::<Fenced>() => warn!("{cause}; standing by"),
                Err(cause) if *member.shutdown_phase.borrow() != ShutdownPhase::Serving => return Err(cause),
                Err(cause) if self.is_hopeless(&cause) => {
                    return Err(cause.context(format!("cannot serve `{}`", self.service())));
                }
                Err(cause) => {
                    self.note_trouble(&cause);
                    // Long enough for another engine to take over.
                    let _ =
                        tokio::time::timeout(member.cluster.lease, member.reached(ShutdownPhase::Stopping))
                            .await;
                }
            }
        }
        Ok(())
    }

    fn is_hopeless(&self, cause: &anyhow::Error) -> bool {
        self.service_config.is_required
            && !self.has_begun
            && matches!(cause.downcast_ref(), Some(NatsError::Lasting(_)))
    }

    pub fn note_trouble(&mut self, cause: &anyhow::Error) {
        let trouble = Some(format!("{cause:#}"));
        if self.trouble != trouble {
            match cause.downcast_ref() {
                Some(NatsError::Passing(_)) => warn!("{cause:#}; trying again"),
                _ => error!("{cause:#}; trying again"),
            }
            self.trouble = trouble;
        }
        self.stand_down();
    }

    fn stand_down(&self) {
        self.front.set_ready(false);
        self.member
            .membership
            .update(self.service(), |it| (it.is_fit, it.trouble) = (false, self.trouble.clone()));
    }

    /// The template is the cluster's.
    pub fn become_ready(&mut self) {
        self.front.set_ready(true);
        if self.trouble.take().is_some() {
            self.member.membership.update(self.service(), |it| it.trouble = None);
        }
        if !std::mem::replace(&mut self.has_begun, true) {
            self.offer_template();
        }
    }
}
