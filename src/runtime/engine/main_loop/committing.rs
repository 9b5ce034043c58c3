//! Hands each batch to the committer. In a backlog that works on another thread, one batch behind the core.

use std::time::Duration;

use anyhow::Result;
use tokio::sync::OwnedMutexGuard;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::{MainLoop, Phase};
use crate::format::Changes;
use crate::runtime::engine::committer::{Committer, Decided};

/// How long a command that owns the instance stays for its messages. What is left waits for the next owner that has some.
const TIME_TO_DELIVER: Duration = Duration::from_secs(5);

/// By then the tables have caught up with its last commit.
const FLOOD_IS_OVER: Duration = Duration::from_millis(1_500);

/// A commit that is being made while the core goes on.
#[derive(Default)]
pub struct BackgroundCommit(Option<JoinHandle<Result<()>>>);

impl BackgroundCommit {
    pub fn is_running(&self) -> bool {
        self.0.is_some()
    }

    /// Returns at once if there is none. It is safe to give up on.
    pub async fn finish(&mut self) -> Result<()> {
        let Some(task) = &mut self.0 else { return Ok(()) };
        let outcome = task.await;
        self.0 = None;
        outcome?
    }
}

impl MainLoop {
    /// Once it has stored every batch that it was given.
    pub(super) async fn committer(&mut self) -> Result<OwnedMutexGuard<Committer>> {
        self.background_commit.finish().await?;
        Ok(self.committer.clone().lock_owned().await)
    }

    /// When it returns, the store has all that the core has decided.
    pub(super) async fn commit(&mut self) -> Result<()> {
        let mut committer = self.committer().await?;
        let decided = self.complete_batch();
        self.commit_here(&mut committer, decided).await
    }

    /// The same, unless more inputs wait. Then the commit may go on in the background.
    pub(super) async fn commit_or_decide_ahead(&mut self) -> Result<()> {
        let decided = self.complete_batch();
        let mut committer = self.committer().await?;
        if !self.may_decide_ahead(&committer, &decided.batch.commit.changes) {
            return self.commit_here(&mut committer, decided).await;
        }
        self.free_memory_at = Some(Instant::now() + FLOOD_IS_OVER);
        let view = self.handle.view.clone();
        let runtime = tokio::runtime::Handle::current();
        let span = tracing::Span::current();
        self.background_commit.0 = Some(tokio::task::spawn_blocking(move || {
            let _entered = span.enter();
            runtime.block_on(committer.commit(decided, |changes| view.set_attributes(changes)))?;
            committer.catch_up_if_due();
            Ok(())
        }));
        self.show_connections();
        self.backpressure.end_batch();
        Ok(())
    }

    /// Reloads, checkpoints and inspections need a core that is level with the store, and so do some changes to the view.
    fn may_decide_ahead(&self, committer: &Committer, changes: &Changes) -> bool {
        let has_more = self.next_delivery.is_some() || !self.lanes.events.is_empty() || self.is_in_backlog;
        has_more
            && self.settings.is_serving
            && self.phase == Phase::Running
            && self.lanes.inspections.is_empty()
            && self.reload.is_none()
            && !self.core.has_deployment()
            && !self.handle.view.needs_graph_for(changes)
            && !self.is_checkpoint_due(&committer.store)
    }

    fn complete_batch(&mut self) -> Decided {
        self.is_in_backlog = self.batch.expects_more;
        let (mut batch, acknowledge) = self.batch.complete(&mut self.core);
        let replies = self.recipients.address(std::mem::take(&mut batch.replies));
        self.handle.metrics.show_open_runs(&self.core);
        Decided { batch, acknowledge, replies }
    }

    async fn commit_here(&mut self, committer: &mut Committer, decided: Decided) -> Result<()> {
        let has_messages = !decided.batch.messages.is_empty();
        let show = |changes: &Changes| {
            if self.settings.is_serving {
                self.show_connections();
                match changes.template {
                    Some(_) => self.handle.view.rebuild(self.core.template(), self.core.view()),
                    None => self.handle.view.update(self.core.view(), changes),
                }
            }
        };
        committer.commit(decided, show).await?;
        if has_messages && !self.settings.is_serving {
            self.delivers_until = Some(Instant::now() + TIME_TO_DELIVER);
        }
        self.backpressure.end_batch();
        Ok(())
    }

    fn show_connections(&self) {
        let connections = self.core.connections();
        let shown = &self.handle.health.connections;
        if connections != *shown.borrow() {
            self.handle.metrics.show_connections(&connections, &shown.borrow());
            shown.send_replace(connections);
        }
    }
}
