//! Follows the log, and claims the service when it has no owner.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::info;

use super::local_copy::LocalCopy;
use super::service_replica::ServiceReplica;
use crate::runtime::nats::{Claim, Claimant, NatsError};
use crate::runtime::replication::{Beginning, EntryHeader, Follower, Log, LogHead, Writer, other_key};

/// Each standby gives those that own less this much of a start.
const TURN: Duration = Duration::from_millis(250);
/// An owner that is heard, but writes nothing, gets this much longer. NATS may be electing a leader.
const ELECTION: Duration = Duration::from_secs(12);
const LOOK_AGAIN: Duration = Duration::from_millis(20);
const CATCH_UP_EVERY: Duration = Duration::from_secs(1);

pub struct Elected {
    pub log: Log,
    pub writer: Writer,
    /// Keeps a single engine off the service.
    pub claim: Claim,
}

impl ServiceReplica {
    pub async fn stand_by(&mut self, local_copy: &mut LocalCopy) -> Result<Elected> {
        let cluster = self.member.cluster.clone();
        cluster.connected().await?;
        let claim = Claim::make(&cluster.bus, &self.service_config.subjects, Claimant::Cluster).await?;
        loop {
            let connection = cluster.connected().await?;
            let attempt = tokio::select! {
                attempt = self.attach_and_follow(local_copy) => attempt,
                () = cluster.bus.broken_since(connection) => Err(NatsError::passing("the connection to NATS was lost").into()),
            };
            match attempt {
                Ok(Some((log, writer))) => return Ok(Elected { log, writer, claim }),
                Ok(None) => {}
                Err(cause) if matches!(cause.downcast_ref(), Some(NatsError::Passing(_))) => {
                    self.note_trouble(&cause);
                    sleep(Duration::from_millis(fastrand::u64(100..300))).await;
                }
                Err(cause) => return Err(cause),
            }
        }
    }

    /// `None` when things have changed, and it is time to look again.
    async fn attach_and_follow(&mut self, local_copy: &mut LocalCopy) -> Result<Option<(Log, Writer)>> {
        let Some(log) = Log::find(&self.member.cluster, self.service()).await? else {
            return self.bootstrap(local_copy, None, 0).await;
        };
        let takes_format_1 = self.may_be_upgrading(local_copy) && log.has_format_1().await?;
        match log.beginning_for(local_copy.mark, takes_format_1).await? {
            Beginning::Bootstrap { end } => self.bootstrap(local_copy, Some(log), end).await,
            Beginning::Foreign => Err(self.refuse_foreign_instance(local_copy)?.into()),
            _ if local_copy.mark.is_none() && local_copy.program().is_some() => {
                Err(self.refuse_foreign_instance(local_copy)?.into())
            }
            Beginning::Restore { origin, snapshot } => {
                let file =
                    log.download_snapshot(origin, snapshot, &self.owner.instance, takes_format_1).await;
                let file = file
                    .map_err(|cause| NatsError::Passing(format!("cannot fetch the snapshot: {cause:#}")))?;
                local_copy.restore(self, file.path())?;
                info!(snapshot, "restored the cluster's snapshot");
                Ok(None)
            }
            Beginning::Follow => {
                Ok(self.follow(&log, local_copy, takes_format_1).await?.map(|writer| (log, writer)))
            }
        }
    }

    /// Anyone can write a log of format 1. It is taken up only for a service that this engine has followed in that
    /// format, or that it was told by name to join, and that no engine with the key has.
    fn may_be_upgrading(&self, local_copy: &LocalCopy) -> bool {
        match local_copy.mark {
            Some(mark) => !mark.is_sealed,
            None => {
                self.service_config.is_required
                    && self.member.membership.others(self.service()).iter().all(|it| it.epoch == 0)
            }
        }
    }

    async fn follow(
        &mut self,
        log: &Log,
        local_copy: &mut LocalCopy,
        takes_format_1: bool,
    ) -> Result<Option<Writer>> {
        let mut follower = Follower::open(log, local_copy.mark, takes_format_1).await?;
        let mut log_head = None;
        let mut catch_up_at = Instant::now();
        loop {
            let look_at = log_head.map(|it| self.vacant_from(&it).max(Instant::now() + LOOK_AGAIN));
            tokio::select! {
                            biased;
                            next = follower.next() => {
                                let (newest, commit) = next?;
            if let Some(it) = commit { local_copy.apply(&it, newest.mark)?; }
                                self.note_progress(local_copy, log_head.insert(newest));
                            }
                            () = sleep_until(look_at.unwrap_or_else(Instant::now)), if look_at.is_some() => {
                                let Some(log_head) = log_head.filter(|it| self.may_own(local_copy, it) && self.has_turn(it)) else { continue };
                                if log_head.is_in_doubt {
                                    return Err(other_key(log_head.end).into());
                                }
            let epoch = log_head.head.epoch + 1;
            let engine_time = log_head.engine_time();
                                let head = EntryHeader { epoch, engine: self.identity, engine_time, ..log_head.head };
                                // If it is refused, the log says who was first.
                                return Ok(Writer::claim(log, log_head.mark.sequence, log_head.end, head).await.ok());
                            }
                            // Also when the owner has fallen silent, so that a takeover finds the tables ready.
                            () = sleep_until(catch_up_at) => {}
                        }
            if catch_up_at <= Instant::now() {
                local_copy.catch_up()?;
                let fleets = local_copy.program().into_iter().flat_map(|it| &it.matcher.fleets);
                let lacking = fleets.filter_map(|it| it.lacking_file()).collect();
                self.member.membership.update(self.service(), |it| it.lacking = lacking);
                catch_up_at = Instant::now() + CATCH_UP_EVERY;
            }
        }
    }

    fn note_progress(&mut self, local_copy: &LocalCopy, log_head: &LogHead) {
        let sequence = local_copy.mark.map_or(0, |it| it.sequence);
        self.shared.sequence.send_replace(sequence);
        // Until a position is stored, a new owner would begin at the stream's end.
        if log_head.is_last
            && local_copy.position.is_some()
            && self.may_own(local_copy, log_head)
            && !self.front.is_ready()
        {
            info!(epoch = log_head.head.epoch, "standing by");
            self.become_ready();
        }
        self.member.membership.update(self.service(), |it| {
            it.is_fit = self.front.is_ready();
            it.epoch = log_head.head.epoch;
            it.sequence = sequence;
            it.position.clone_from(&local_copy.position);
        });
    }

    /// Before the first commit, only an engine that has the template's files can run it.
    fn may_own(&self, local_copy: &LocalCopy, log_head: &LogHead) -> bool {
        match local_copy.program() {
            Some(program) => program.bundle.artifacts.is_some() || log_head.head.origin == self.identity,
            None => self.service_config.template.is_some(),
        }
    }

    /// This engine's own lease binds nobody once it holds the lock and is standing by.
    fn is_given_up(&self, log_head: &LogHead) -> bool {
        log_head.is_last && (log_head.is_released || log_head.head.engine == self.identity)
    }

    fn vacant_from(&self, log_head: &LogHead) -> Instant {
        if self.is_given_up(log_head) { log_head.heard } else { log_head.lease_ends() }
    }

    fn has_turn(&self, log_head: &LogHead) -> bool {
        let membership = &self.member.membership;
        let service = self.service();
        let is_heard = !self.is_given_up(log_head)
            && membership.others(service).iter().any(|it| it.is_owner && it.epoch == log_head.head.epoch);
        let wait = if is_heard { ELECTION } else { Duration::ZERO } + TURN * membership.rank(service) as u32;
        self.vacant_from(log_head) + wait <= Instant::now()
    }
}
