//! Take what is waiting, decide it, commit once, and only then act.

mod commands;
mod committing;
mod inputs;
mod reloading;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{Mutex, OwnedSemaphorePermit};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tracing::error;

use super::backpressure::{Backpressure, has_full_batch};
use super::batch::BatchBuilder;
use super::clock::Clock;
use super::committer::Committer;
use super::memory::free_memory;
use super::recipients::Recipients;
use super::stall_detector::{PULSE, StallDetector};
use super::startup::Opened;
use super::{Control, Delivery, Handle, Lanes};
use crate::compile::Program;
use crate::decide::{self, Core, Settings};
use crate::format::{Input, Reply};
use committing::BackgroundCommit;

/// In a backlog, a batch stays open this long for messages that are known to be on their way.
const BACKLOG_WAIT: Duration = Duration::from_millis(50);
/// An idle owner in a cluster commits this often, which shows that it is not stuck.
const SIGN_OF_LIFE: Duration = Duration::from_secs(15);

pub struct MainLoop {
    core: Core,
    clock: Clock,
    committer: Arc<Mutex<Committer>>,
    background_commit: BackgroundCommit,
    settings: Settings,
    lanes: Lanes,
    handle: Handle,
    recipients: Recipients,
    /// The longest that it goes without a commit.
    longest_idle: Duration,
    reload: Option<reloading::Reload>,
    /// The template of the update in progress, compiled.
    update: Option<Arc<Program>>,
    may_have_old_artifacts: bool,
    phase: Phase,
    /// Out of its lane but not yet taken, such as the rest of a chunk when the core filled up.
    next_delivery: Option<(Delivery, OwnedSemaphorePermit)>,
    batch: BatchBuilder,
    /// When to give back the memory that a flood has left free, unless the flood goes on.
    free_memory_at: Option<Instant>,
    /// The last batch ended with more of the stream on its way.
    is_in_backlog: bool,
    delivers_until: Option<Instant>,
    backpressure: Backpressure,
    stall_detector: StallDetector,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    Draining,
    /// No run starts until then.
    HandingOver(Instant),
    Stopping,
}

impl MainLoop {
    pub fn new(
        Opened { core, clock, settings, batch }: Opened,
        committer: Committer,
        handle: Handle,
        lanes: Lanes,
    ) -> Self {
        let pruning = committer.store.retention().interval();
        Self {
            longest_idle: if core.header().engine.is_some() { SIGN_OF_LIFE.min(pruning) } else { pruning },
            stall_detector: StallDetector::new(handle.clone()),
            core,
            clock,
            committer: Arc::new(Mutex::new(committer)),
            background_commit: BackgroundCommit::default(),
            settings,
            reload: None,
            update: None,
            may_have_old_artifacts: false,
            lanes,
            handle,
            recipients: Recipients::default(),
            phase: Phase::Running,
            next_delivery: None,
            batch,
            free_memory_at: None,
            is_in_backlog: false,
            delivers_until: None,
            backpressure: Backpressure::default(),
        }
    }

    pub async fn run(mut self) -> Result<()> {
        let ended = self.decide_until_done().await;
        // After a failure, no commit may go on behind the next owner's back.
        let _ = self.background_commit.finish().await;
        ended?;
        self.stop().await
    }

    async fn decide_until_done(&mut self) -> Result<()> {
        self.read_clock();
        self.commit().await?;
        self.update_if_possible().await?;
        while !self.is_done() {
            self.take_batch().await?;
            self.end_handover_if_late();
            // The batch may have filled the queue, emptied it, or ended a backlog.
            if self.core.needs_source_health() {
                self.read_clock();
            }
            self.commit_or_decide_ahead().await?;
            if !self.background_commit.is_running() {
                self.update_if_possible().await?;
                self.reload_if_possible().await?;
                let store = &mut self.committer().await?.store;
                if let Err(cause) = self.remove_old_artifacts(store) {
                    error!("cannot remove the artifacts of earlier templates: {cause:#}");
                }
                self.make_checkpoint_if_due(store);
            }
        }
        Ok(())
    }

    async fn stop(&mut self) -> Result<()> {
        if let Some(reload) = self.reload.take() {
            let _ = reload.client.send(Reply::Stopping);
        }
        self.refuse_events();
        self.lanes.control.close();
        while let Ok(control) = self.lanes.control.try_recv() {
            if let Control::Command(.., client) | Control::Reload(.., client) = control {
                let _ = client.send(Reply::Stopping);
            }
        }
        self.core.close_reports();
        if let Some(outbox) = &self.committer().await?.outbox {
            outbox.wait_for_confirmation().await;
        }
        self.commit().await?;
        self.committer().await?.store.catch_up()
    }

    fn is_done(&self) -> bool {
        match self.phase {
            Phase::Running => false,
            Phase::Draining => {
                let is_delivering = self.delivers_until.is_some_and(|it| Instant::now() < it)
                    && self.core.awaited_channels().next().is_some();
                self.core.is_idle()
                    && self.lanes.events.is_empty()
                    && !self.core.can_continue()
                    && !is_delivering
            }
            Phase::HandingOver(_) => self.core.is_idle() && self.can_hand_over(),
            Phase::Stopping => self.core.running() == 0,
        }
    }

    /// Their clients wait at this engine.
    fn can_hand_over(&self) -> bool {
        self.reload.is_none() && !self.core.has_deployment()
    }

    fn end_handover_if_late(&mut self) {
        if matches!(self.phase, Phase::HandingOver(end) if end <= Instant::now()) {
            self.phase = Phase::Running;
            self.batch.log(&Input::GoOn);
            self.core.apply(decide::Input::GoOn);
        }
    }

    fn takes_events(&self) -> bool {
        self.phase != Phase::Stopping && self.backpressure.has_room(&self.core) && !self.batch.is_full()
    }

    fn can_continue(&self) -> bool {
        self.phase != Phase::Stopping && self.core.can_continue()
    }

    async fn take_batch(&mut self) -> Result<()> {
        self.handle.health.set_blocked(!self.core.has_room());
        let first = self.wait_for_input().await?;
        self.handle.health.set_blocked(true);
        self.renew_secrets().await?;
        self.read_clock();
        if let Some(control) = first {
            self.take_control(control).await?;
        }
        let closes = Instant::now() + BACKLOG_WAIT;
        loop {
            for _ in 0..self.lanes.control.len() {
                let Ok(control) = self.lanes.control.try_recv() else { break };
                self.take_control(control).await?;
            }
            while self.can_continue() && !has_full_batch(&self.core) {
                self.batch.log(&Input::Continue);
                self.core.apply(decide::Input::Continue);
            }
            if !self.takes_events() {
                return Ok(());
            }
            let mut next = self.next_delivery.take().or_else(|| self.lanes.events.try_recv().ok());
            if next.is_none() && self.batch.expects_more {
                next = timeout_at(closes, self.lanes.events.recv()).await.ok().flatten();
            }
            let Some(next) = next else { return Ok(()) };
            self.take_delivery(next);
        }
    }

    /// Returns when there is something to do. An event is left in `next_delivery`.
    async fn wait_for_input(&mut self) -> Result<Option<Control>> {
        let latest = match self.phase {
            Phase::HandingOver(end) => end,
            _ => Instant::now() + self.longest_idle,
        };
        let latest =
            self.delivers_until.filter(|it| *it > Instant::now()).map_or(latest, |it| it.min(latest));
        loop {
            let is_committing = self.background_commit.is_running();
            let mut next_look = None;
            if !is_committing {
                let mut committer = self.committer().await?;
                for _ in 0..self.lanes.inspections.len() {
                    if let Ok(read) = self.lanes.inspections.try_recv() {
                        read(&mut self.core, &committer.store, self.clock.now());
                    }
                }
                committer.catch_up_if_due();
                if committer.has_confirmations_to_store() {
                    return Ok(None);
                }
                if self.free_memory_at.take_if(|due| *due <= Instant::now()).is_some() {
                    free_memory().await;
                }
                next_look = committer.next_look().into_iter().chain(self.free_memory_at).min();
            }
            let look_again = self.backpressure.next_change().into_iter().chain(next_look).min();
            let takes_events = self.takes_events();
            if (takes_events && self.next_delivery.is_some()) || self.can_continue() {
                return Ok(None);
            }
            let deadline = self
                .core
                .deadline()
                .map(|time| self.clock.instant_of(time))
                .into_iter()
                .chain([latest])
                .chain(self.stall_detector.end_of_backlog())
                .min();
            tokio::select! {
                biased;
                outcome = self.background_commit.finish(), if is_committing => outcome?,
                control = self.lanes.control.recv() => return Ok(control),
                delivery = self.lanes.events.recv(), if takes_events => self.next_delivery = delivery,
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => return Ok(None),
                Some(read) = self.lanes.inspections.recv(), if !is_committing => {
                    let committer = self.committer().await?;
                    read(&mut self.core, &committer.store, self.clock.now());
                }
                () = sleep_until(look_again.unwrap_or_else(Instant::now)), if look_again.is_some() => {}
                () = sleep(PULSE), if self.core.needs_source_health() => {}
            }
            self.stall_detector.pulse();
        }
    }

    /// Messages of the stream stay there for the next owner.
    fn refuse_events(&mut self) {
        self.lanes.events.close();
        let waiting = std::iter::from_fn(|| self.lanes.events.try_recv().ok());
        for (delivery, _) in self.next_delivery.take().into_iter().chain(waiting) {
            if let Delivery::Direct { client, .. } = delivery {
                let _ = client.send(Reply::Stopping);
            }
        }
    }
}
