//! This engine's time as the owner of a service.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::forwarder::answer_calls;
use super::local_copy::LocalCopy;
use super::service_replica::ServiceReplica;
use super::standby::Elected;
use super::{Member, ShutdownPhase};
use crate::compile::Program;
use crate::format::{Command, Request};
use crate::runtime::engine::{Engine, Handle, Intent, Leadership, Options};
use crate::runtime::nats::{NatsError, StreamChoice};
use crate::runtime::replication::{Fenced, Log, Writer};
use crate::store::Instance;

const PULSE: Duration = Duration::from_millis(100);
/// Cutting a shorter log makes no room worth a snapshot.
const LEAST_LOG_BYTES: u64 = 256 << 10;
/// How long runs may be held back for a handover, and how long after a failed one the next is tried.
const HANDOVER: Duration = Duration::from_secs(2);
const NEXT_HANDOVER: Duration = Duration::from_secs(10);

impl ServiceReplica {
    pub async fn own(
        &mut self,
        local_copy: LocalCopy,
        Elected { log, writer, claim: _claim }: Elected,
    ) -> Result<()> {
        let member = self.member.clone();
        let service = self.service().to_owned();
        let epoch = writer.head.epoch;
        member.membership.update(&service, |it| (it.is_owner, it.is_fit, it.epoch) = (true, false, epoch));
        info!(epoch, "owning the service");
        let deploys = self.service_config.deploys && !local_copy.header.was_active;
        let ended = match self.start_engine(local_copy, &writer) {
            Ok(engine) => self.run_engine(engine, &log, &writer, deploys).await,
            Err(cause) => Err(NatsError::Lasting(format!("{cause:#}")).into()),
        };
        member.membership.update(&service, |it| (it.is_owner, it.commits) = (false, None));
        writer.release().await;
        self.front.metrics.stand_by();
        self.front.health.connections.send_replace(Vec::new());
        ended
    }

    fn start_engine(&self, mut local_copy: LocalCopy, writer: &Writer) -> Result<Engine> {
        let member = &self.member;
        let service_config = &self.service_config;
        local_copy.catch_up()?;
        let intake = service_config.intake.clone().map_or_else(|| local_copy.store.intake(), Ok)?;
        let mut subjects = service_config.subjects.clone();
        for pattern in &intake.subscribed {
            subjects.subscribe(pattern.clone());
        }
        let stream = StreamChoice::new(&subjects, intake.stream.clone(), service_config.from_start);
        let stream = StreamChoice { replicas: Some(member.cluster.replicas()), ..stream };
        let (program, intent) = self.program_to_run(&local_copy)?;
        let LocalCopy { store, ready_state, .. } = local_copy;
        let ready_state = ready_state.filter(|it| {
            it.is_complete()
                && program.as_ref().is_some_and(|own| Arc::ptr_eq(own, &it.template) && !own.lacks_secrets())
        });
        let options = Options {
            settings: member.settings,
            intent,
            program,
            retention: None,
            requester: Some(member.requester.clone()),
            bus: Some(member.cluster.bus.clone()),
            service: Some((subjects, stream)),
            leadership: Some(Leadership {
                log: writer.clone(),
                front: self.front.clone(),
                intake,
                store,
                ready_state,
            }),
        };
        Engine::start(self.owner.share()?, options)
    }

    /// Only the first owner brings a template, and adopts its nodes.
    fn program_to_run(&self, local_copy: &LocalCopy) -> Result<(Option<Arc<Program>>, Intent)> {
        let (bundle, adopts) = match (local_copy.program(), &self.service_config.template) {
            (Some(program), _) if program.bundle.artifacts.is_some() => {
                return Ok((Some(program.clone()), Intent::ServeAsStored));
            }
            (_, Some(given)) => (Some(given.clone()), !self.service_config.deploys),
            (stored, None) => (stored.map(|it| it.portable_bundle()).transpose()?, false),
        };
        let program =
            bundle.map(|it| Program::for_running(it, &self.owner.instance.artifact_caches())).transpose()?;
        Ok((program.map(Arc::new), if adopts { Intent::Serve } else { Intent::ServeAsStored }))
    }

    async fn run_engine(
        &mut self,
        mut engine: Engine,
        log: &Log,
        writer: &Writer,
        deploys: bool,
    ) -> Result<()> {
        let member = self.member.clone();
        let service = self.service().to_owned();
        let handle = engine.handle.clone();
        let shared = self.shared.clone();
        let instance = self.owner.instance.clone();
        member.membership.update(&service, |it| it.commits = Some(handle.commits()));
        shared.engine.send_replace(Some((handle.clone(), writer.lease.clone())));
        tokio::spawn(answer_calls(
            member.cluster.clone(),
            service.clone(),
            handle.clone(),
            writer.lease.clone(),
        ));
        let serve = async {
            if deploys && let Err(cause) = handle.deploy(member.requester.clone()).await {
                return Some(NatsError::Lasting(format!("{cause:#}")).into());
            }
            engine.serve().await
        };
        let fault = tokio::select! {
            fault = serve => fault,
            () = writer.fenced() => Some(Fenced.into()),
            () = member.reached(ShutdownPhase::Stopping) => None,
            never = self.keep_watch(&handle, writer) => match never {},
            never = even_out(&member, &service, &handle) => match never {},
            never = bound_log(&member, log, writer, (&handle, &instance)) => match never {},
        };
        engine.stop();
        let cut_off = async {
            tokio::select! {
                () = writer.fenced() => {}
                () = member.reached(ShutdownPhase::CuttingOff) => {}
            }
        };
        let ended = engine.finish(cut_off).await;
        shared.engine.send_replace(None);
        ended.and(fault.map_or(Ok(()), Err))
    }

    /// Keeps the readiness true, and frees what is kept for the processes of those that stand by.
    async fn keep_watch(&mut self, engine: &Handle, writer: &Writer) -> Infallible {
        let mut idle = BTreeSet::new();
        let began = Instant::now();
        loop {
            match (engine.is_ready(), writer.lease.is_held()) {
                (true, true) => self.become_ready(),
                // A standby that takes over stays ready while it attaches to the stream.
                (false, true) if began.elapsed() < self.member.cluster.lease => {}
                _ => self.front.set_ready(false),
            }
            self.member
                .membership
                .update(self.service(), |it| it.connections.clone_from(&engine.health.connections.borrow()));
            for other in self.member.membership.others(self.service()) {
                // One that has read this epoch's claim ended its operations before it began to read.
                if !other.is_owner
                    && other.epoch == writer.head.epoch
                    && other.engine != self.identity
                    && idle.insert(other.engine)
                {
                    let command = Command::ProcessesEnded { engine: other.engine };
                    engine.request(Request::of_engine(command)).await;
                }
            }
            sleep(PULSE).await;
        }
    }
}

async fn even_out(member: &Member, service: &str, engine: &Handle) -> Infallible {
    loop {
        sleep(Duration::from_millis(fastrand::u64(1_000..2_000))).await;
        if member.membership.is_better_elsewhere(service)
            && let Ok(turn) = member.handover.try_lock()
        {
            info!("handing over to an engine that owns less");
            engine.hand_over(HANDOVER);
            sleep(HANDOVER + Duration::from_secs(1)).await;
            drop(turn);
            sleep(NEXT_HANDOVER).await;
        }
    }
}

/// Leaves nothing in NATS that is in clear, or under a key that is being replaced.
async fn seal_afresh(member: &Member, log: &Log, writer: &Writer, instance: &Instance) -> Result<()> {
    if member.cluster.key.has_several() || log.has_format_1().await? {
        log.compact(instance, writer).await?;
        info!("the whole log is now under the first key");
    }
    Ok(())
}

/// A snapshot costs what the store holds, so a larger store waits for a longer log.
async fn bound_log(
    member: &Member,
    log: &Log,
    writer: &Writer,
    (engine, instance): (&Handle, &Instance),
) -> Infallible {
    // The entry that a snapshot stands at stays, so it must be one of this owner's.
    let _ = engine.commits().wait_for(|(sequence, _)| *sequence > 0).await;
    while let Err(cause) = seal_afresh(member, log, writer, instance).await {
        warn!("cannot put the whole log under the first key: {cause:#}; trying again");
        sleep(Duration::from_secs(2)).await;
    }
    let mut storage = log.storage();
    let mut snapshot_bytes = 0;
    loop {
        sleep(Duration::from_secs(1)).await;
        let Ok(info) = log.info().await else { continue };
        let bytes = info.state.bytes;
        if bytes > snapshot_bytes
            && (bytes > member.log_bytes || (bytes > LEAST_LOG_BYTES && storage.is_short(&info).await))
        {
            match log.compact(instance, writer).await {
                Ok(size) => snapshot_bytes = size,
                Err(cause) => {
                    warn!("cannot make a snapshot, so the log goes on growing: {cause:#}");
                    sleep(Duration::from_secs(10)).await;
                }
            }
        }
    }
}
