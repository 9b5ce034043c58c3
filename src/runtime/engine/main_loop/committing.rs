//! A batch goes to the cluster's log, if there is one, then to the store, and only then has effects.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::time::{Instant, sleep};
use tracing::{error, info};

use super::MainLoop;
use crate::format::{EncodedCommit, Mark};

/// How long the tables may lag behind the journal.
pub const CATCH_UP_AFTER: Duration = Duration::from_secs(1);
/// Under a steady load they catch up by this many records, so that no event waits long for that.
/// A flood is past it at once, and has a record that changes again and again written once.
const SMALL_STEP: Range<usize> = 48..256;
/// How long an engine that has to end still tries to reach the log.
const LAST_CHANCE: Duration = Duration::from_secs(3);

/// How long a command that owns the instance stays for its messages. What is left waits for the next owner that has some.
const TIME_TO_DELIVER: Duration = Duration::from_secs(5);

impl MainLoop {
    pub(super) async fn commit(&mut self) -> Result<()> {
        let (mut batch, acknowledge) = self.batch.complete(&mut self.core);
        self.outbox.iter_mut().for_each(|outbox| outbox.number(&mut batch));
        let started = Instant::now();
        let (encoded, history) = batch.commit.encode()?;
        let sequence = self.keep(&encoded).await?.map_or(0, |mark| mark.sequence);
        let position = batch.commit.changes.position.clone();
        self.effects.handle.committed.send_modify(|it| *it = (sequence, position.or(it.1.take())));
        self.effects.handle.metrics.count(&batch, &self.core, started.elapsed());
        if !batch.messages.is_empty() && !self.settings.is_serving {
            self.delivers_until = Some(Instant::now() + TIME_TO_DELIVER);
        }
        let replies = self.effects.apply(&mut batch, &self.core);
        if let Some(outbox) = &mut self.outbox {
            outbox.post(&mut batch, &history, acknowledge, replies);
        }
        self.effects.handle.feed.add(&history);
        self.store.absorb(batch.commit.changes, history);
        let due = self.catch_up_at.get_or_insert_with(|| Instant::now() + CATCH_UP_AFTER);
        if SMALL_STEP.contains(&self.store.records_behind()) || self.store.has_much_behind() {
            *due = Instant::now();
        }
        self.backpressure.end_batch();
        if let Some(outbox) = &self.outbox {
            outbox.wait_for_room().await;
        }
        Ok(())
    }

    /// Memory is ahead of the disk until this succeeds, so nothing else happens meanwhile.
    async fn keep(&mut self, commit: &EncodedCommit) -> Result<Option<Mark>> {
        let Some(log) = &self.log else { return self.store_until_it_holds(commit).await.map(|()| None) };
        let given_up = async {
            let _ = self.aborted.wait_for(|is_aborted| *is_aborted).await;
            sleep(LAST_CHANCE).await;
        };
        let mark = tokio::select! {
            mark = log.commit(commit) => mark?,
            () = given_up => bail!("NATS did not take the last commit, so the next owner decides its events"),
        };
        // Waiting for room on this disk would keep the service from an engine that has some.
        self.store.commit(commit, Some(mark)).context("cannot write to the store")?;
        Ok(Some(mark))
    }

    async fn store_until_it_holds(&mut self, commit: &EncodedCommit) -> Result<()> {
        let mut has_failed = false;
        while let Err(cause) = self.store.commit(commit, None) {
            // A command has a person waiting, who can try again.
            if *self.aborted.borrow() || !self.settings.is_serving {
                return Err(cause.context("cannot write to the store"));
            } else if !std::mem::replace(&mut has_failed, true) {
                self.effects.handle.set_stuck(true);
                let cause = crate::store::naming_shortage(cause);
                error!(
                    "cannot write to the store: {cause:#}; nothing is acknowledged or started until it works"
                );
            }
            sleep(Duration::from_millis(500)).await;
        }
        if has_failed {
            info!("the store takes writes again");
            self.effects.handle.set_stuck(false);
        }
        Ok(())
    }
}
