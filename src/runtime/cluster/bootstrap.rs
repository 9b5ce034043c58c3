//! How a service enters a cluster, and what a template on the command line does after that.

use std::time::Duration;

use anyhow::Result;
use tracing::{Instrument, error, warn};

use super::local_copy::LocalCopy;
use super::service_replica::ServiceReplica;
use crate::format::{Command, Mark, Reply, Request};
use crate::runtime::engine::fingerprint;
use crate::runtime::engine::{Clock, Handle};
use crate::runtime::nats::NatsError;
use crate::runtime::replication::{EntryHeader, Log, Writer};

impl ServiceReplica {
    /// Begins the log, from the stored instance or else from the template. `None` if another engine was first.
    pub async fn bootstrap(
        &self,
        local_copy: &mut LocalCopy,
        log: Option<Log>,
        end: u64,
    ) -> Result<Option<(Log, Writer)>> {
        let service = self.service();
        let origin = self.identity;
        let first = Mark { origin, sequence: 0, leadership: 0, is_sealed: true };
        if local_copy.mark.is_some_and(|it| (it.origin, it.sequence) != (origin, 0)) {
            let cause =
                "NATS has no log for this instance; the manual's page on clusters says how to recover";
            return Err(NatsError::Lasting(cause.to_owned()).into());
        } else if local_copy.program().is_none() && self.service_config.template.is_none() {
            return Err(NatsError::Passing(format!("the cluster has no service `{service}` yet")).into());
        }
        let log = match log {
            Some(log) => log,
            None => Log::create(&self.member.cluster, service).await?,
        };
        let mut snapshot = None;
        if local_copy.program().is_some() {
            // From here on nothing else may change it.
            local_copy.store.set_mark(Some(*local_copy.mark.insert(first)))?;
            let uploaded = log.upload_snapshot(&self.owner.instance).await;
            uploaded.map_err(|cause| {
                NatsError::Passing(format!("cannot store the instance in NATS: {cause:#}"))
            })?;
            snapshot = Some(first.sequence);
        }
        let epoch = local_copy.header.epoch + 1;
        let engine_time = Clock::resume(local_copy.header).now().engine;
        let head =
            EntryHeader { origin, epoch, engine: origin, engine_time, snapshot, leadership: 0, lease_ms: 0 };
        Ok(Writer::claim(&log, 0, end, head).await.ok().map(|writer| (log, writer)))
    }

    pub fn refuse_foreign_instance(&self, local_copy: &mut LocalCopy) -> Result<NatsError> {
        // It lost the race to begin the log, and is still what it was.
        if local_copy.mark.take_if(|it| it.sequence == 0 && it.origin == self.identity).is_some() {
            local_copy.store.set_mark(None)?;
        }
        Ok(NatsError::Lasting(format!(
            "the cluster has this service already, and {} holds another instance; join with an empty instance path",
            self.owner.instance.folder().display()
        )))
    }

    /// Reloads only a template that has changed since this engine's last start. Otherwise an engine
    /// that comes back with an old one would undo what was reloaded meanwhile.
    pub fn offer_template(&self) {
        let (Some(given), Some(in_force)) = (self.service_config.template.clone(), self.front.view.program())
        else {
            return;
        };
        let front = self.front.clone();
        let note = self.owner.instance.given();
        let content = fingerprint(&given);
        let is_edited = std::fs::read_to_string(&note).is_ok_and(|earlier| earlier != content);
        let differs = content != fingerprint(&in_force.bundle);
        if differs && !is_edited {
            warn!(
                "the cluster runs another template than the one given; `cuelight reload TEMPLATE` replaces it"
            );
        }
        let request = Request::Command {
            command: Command::Reload,
            template: Some(given),
            requester: Some(self.member.requester.clone()),
        };
        let offer = async move {
            if differs
                && is_edited
                && let Err(reason) = reload(&front, request).await
            {
                return error!("not reloaded, so the old template goes on: {reason}");
            }
            let _ = std::fs::write(note, content);
        };
        tokio::spawn(offer.in_current_span());
    }
}

/// It asks again until there is an answer, as a second reload of the same changes nothing.
async fn reload(front: &Handle, request: Request) -> Result<(), String> {
    loop {
        match front.request(request.clone()).await.last().await {
            Some(Reply::Done(_)) => return Ok(()),
            Some(Reply::Refused(reason)) => return Err(reason.to_string()),
            _ => tokio::time::sleep(Duration::from_secs(1)).await,
        }
    }
}
