//! Follows the log, and claims the service when it has no owner.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::info;

use super::local_copy::Replica;
use super::service_replica::Seat;
use crate::runtime::nats::{Claim, Claimant, Fault};
use crate::runtime::replication::{Beginning, Follower, Head, Log, Tip, Writer};

/// Each standby gives those that own less this much of a start.
const TURN: Duration = Duration::from_millis(250);
/// An owner that is heard, but writes nothing, gets this much longer. NATS may be electing a leader.
const ELECTION: Duration = Duration::from_secs(12);
const LOOK_AGAIN: Duration = Duration::from_millis(20);
const CATCH_UP_EVERY: Duration = Duration::from_secs(1);

pub struct Won {
    pub log: Log,
    pub writer: Writer,
    /// Keeps a single engine off the service.
    pub claim: Claim,
}

impl Seat {
    pub async fn stand_by(&mut self, replica: &mut Replica) -> Result<Won> {
        let cluster = self.member.cluster.clone();
        cluster.connected().await?;
        let claim = Claim::make(&cluster.bus, &self.charge.subjects, Claimant::Cluster).await?;
        loop {
            let connection = cluster.connected().await?;
            let attempt = tokio::select! {
                attempt = self.attach_and_follow(replica) => attempt,
                () = cluster.bus.broken_since(connection) => Err(Fault::passing("the connection to NATS was lost").into()),
            };
            match attempt {
                Ok(Some((log, writer))) => return Ok(Won { log, writer, claim }),
                Ok(None) => {}
                Err(cause) if matches!(cause.downcast_ref(), Some(Fault::Passing(_))) => {
                    self.note_trouble(&cause);
                    sleep(Duration::from_millis(fastrand::u64(100..300))).await;
                }
                Err(cause) => return Err(cause),
            }
        }
    }

    /// `None` when things have changed, and it is time to look again.
    async fn attach_and_follow(&mut self, replica: &mut Replica) -> Result<Option<(Log, Writer)>> {
        let Some(log) = Log::find(&self.member.cluster, self.service()).await? else {
            return self.found(replica, None).await;
        };
        match log.beginning_for(replica.mark).await? {
            Beginning::Found => self.found(replica, Some(log)).await,
            Beginning::Foreign => Err(self.refuse_foreign_instance(replica)?.into()),
            _ if replica.mark.is_none() && replica.program().is_some() => {
                Err(self.refuse_foreign_instance(replica)?.into())
            }
            Beginning::Restore { origin, snapshot } => {
                let file = log.download_snapshot(origin, snapshot, &self.owner.instance).await;
                let file =
                    file.map_err(|cause| Fault::Passing(format!("cannot fetch the snapshot: {cause:#}")))?;
                replica.restore(self, file.path())?;
                info!(snapshot, "restored the cluster's snapshot");
                Ok(None)
            }
            Beginning::Follow => Ok(self.follow(&log, replica).await?.map(|writer| (log, writer))),
        }
    }

    async fn follow(&mut self, log: &Log, replica: &mut Replica) -> Result<Option<Writer>> {
        let mut follower = Follower::open(log, replica.mark).await?;
        let (mut tip, mut catch_up_at) = (None, Instant::now());
        loop {
            let look_at = tip.map(|it| self.vacant_from(&it).max(Instant::now() + LOOK_AGAIN));
            tokio::select! {
                biased;
                next = follower.next() => {
                    let (newest, commit) = next?;
                    commit.into_iter().try_for_each(|it| replica.apply(&it, newest.head.mark(newest.sequence)))?;
                    self.note_progress(replica, tip.insert(newest));
                }
                () = sleep_until(look_at.unwrap_or_else(Instant::now)), if look_at.is_some() => {
                    let Some(tip) = tip.filter(|it| self.may_own(replica, it) && self.has_turn(it)) else { continue };
                    let (epoch, engine_time) = (tip.head.epoch + 1, tip.engine_time());
                    let head = Head { epoch, engine: self.identity, engine_time, ..tip.head };
                    // If it is refused, the log says who was first.
                    return Ok(Writer::claim(log, tip.sequence, head).await.ok());
                }
            }
            if catch_up_at <= Instant::now() {
                replica.catch_up()?;
                catch_up_at = Instant::now() + CATCH_UP_EVERY;
            }
        }
    }

    fn note_progress(&mut self, replica: &Replica, tip: &Tip) {
        let sequence = replica.mark.map_or(0, |it| it.sequence);
        self.shared.sequence.send_replace(sequence);
        // Until a position is stored, a new owner would begin at the stream's end.
        if tip.is_last && replica.position.is_some() && self.may_own(replica, tip) && !self.front.is_ready() {
            info!(epoch = tip.head.epoch, "standing by");
            self.become_ready();
        }
        self.member.roster.update(self.service(), |it| {
            (it.is_fit, it.epoch, it.sequence) = (self.front.is_ready(), tip.head.epoch, sequence);
            it.position.clone_from(&replica.position);
        });
    }

    /// Before the first commit, only an engine that has the template's files can run it.
    fn may_own(&self, replica: &Replica, tip: &Tip) -> bool {
        match replica.program() {
            Some(program) => program.bundle.artifacts.is_some() || tip.head.origin == self.identity,
            None => self.charge.template.is_some(),
        }
    }

    /// This engine's own lease binds nobody once it holds the lock and is standing by.
    fn is_given_up(&self, tip: &Tip) -> bool {
        tip.is_last && (tip.is_released || tip.head.engine == self.identity)
    }

    fn vacant_from(&self, tip: &Tip) -> Instant {
        if self.is_given_up(tip) { tip.heard } else { tip.lease_ends() }
    }

    fn has_turn(&self, tip: &Tip) -> bool {
        let (roster, service) = (&self.member.roster, self.service());
        let is_heard = !self.is_given_up(tip)
            && roster.others(service).iter().any(|it| it.is_owner && it.epoch == tip.head.epoch);
        let wait = if is_heard { ELECTION } else { Duration::ZERO } + TURN * roster.rank(service) as u32;
        self.vacant_from(tip) + wait <= Instant::now()
    }
}
