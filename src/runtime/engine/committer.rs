//! A batch goes to the cluster's log, if there is one, then to the store, and only then has effects.
//! Nothing here reads the core, so that can decide the next batch meanwhile.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_nats::Subject;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tracing::{error, info};

use super::effects::Effects;
use super::outbox::Outbox;
use super::recipients::Recipient;
use crate::decide::Batch;
use crate::format::{Changes, EncodedCommit, Mark, Reply};
use crate::runtime::replication::Writer;
use crate::store::Store;

/// How long the tables may lag behind the journal.
const CATCH_UP_AFTER: Duration = Duration::from_secs(1);
/// Under a steady load they catch up by this many records, so that no event waits long for that.
/// A flood is past it at once, and has a record that changes again and again written once.
const SMALL_STEP: Range<usize> = 48..256;
/// How long an engine that has to end still tries to reach the log.
const LAST_CHANCE: Duration = Duration::from_secs(3);

pub struct Committer {
    pub store: Store,
    pub outbox: Option<Outbox>,
    log: Option<Writer>,
    effects: Effects,
    aborted: watch::Receiver<bool>,
    catch_up_at: Option<Instant>,
}

/// A batch that has been decided, with those who wait for it.
pub struct Decided {
    pub batch: Batch,
    /// The last message of the stream that it holds.
    pub acknowledge: Option<Subject>,
    pub replies: Vec<(Recipient, Reply)>,
}

impl Committer {
    pub fn new(
        store: Store,
        log: Option<Writer>,
        outbox: Option<Outbox>,
        effects: Effects,
        aborted: watch::Receiver<bool>,
    ) -> Self {
        Self { store, outbox, log, effects, aborted, catch_up_at: None }
    }

    /// `show` gets the changes once they are stored, before anybody is told of them.
    pub async fn commit(&mut self, decided: Decided, show: impl FnOnce(&Changes)) -> Result<()> {
        let Decided { mut batch, acknowledge, replies } = decided;
        if let Some(outbox) = &mut self.outbox {
            outbox.number(&mut batch);
        }
        let started = Instant::now();
        let (encoded, history) = batch.commit.encode()?;
        let sequence = self.keep(&encoded).await?.map_or(0, |mark| mark.sequence);
        let position = batch.commit.changes.position.clone();
        self.effects.handle.committed.send_modify(|it| *it = (sequence, position.or(it.1.take())));
        self.effects.handle.metrics.count(&batch, started.elapsed());
        show(&batch.commit.changes);
        let replies_over_nats = self.effects.apply(&mut batch, replies);
        if let Some(outbox) = &mut self.outbox {
            outbox.post(&mut batch, &history, acknowledge, replies_over_nats);
        }
        self.effects.handle.feed.add(&history);
        self.store.absorb(batch.commit.changes, history);
        let due = self.catch_up_at.get_or_insert_with(|| Instant::now() + CATCH_UP_AFTER);
        if SMALL_STEP.contains(&self.store.records_behind()) || self.store.has_much_behind() {
            *due = Instant::now();
        }
        if let Some(outbox) = &self.outbox {
            outbox.wait_for_room().await;
        }
        Ok(())
    }

    pub fn catch_up_if_due(&mut self) {
        if self.catch_up_at.take_if(|due| *due <= Instant::now()).is_some() {
            match self.store.catch_up().and_then(|()| self.store.used_bytes()) {
                Ok(bytes) => self.effects.handle.metrics.store_bytes.set(bytes),
                // The journal still has it all, and the next commit brings another try.
                Err(cause) => error!("cannot update the store's tables: {cause:#}"),
            }
        }
    }

    /// Whether a commit is wanted with no input, to record what NATS has confirmed since the last.
    pub fn has_confirmations_to_store(&self) -> bool {
        self.catch_up_at.is_none()
            && self.outbox.as_ref().is_some_and(|it| it.has_unconfirmed() && it.has_news())
    }

    /// When an idle engine must come back for [`Self::catch_up_if_due`] and [`Self::has_confirmations_to_store`].
    pub fn next_look(&mut self) -> Option<Instant> {
        if self.outbox.as_ref().is_some_and(Outbox::has_unconfirmed) {
            self.catch_up_at.get_or_insert_with(|| Instant::now() + CATCH_UP_AFTER);
        }
        self.catch_up_at
    }

    /// Memory is ahead of the disk until this succeeds, so nothing has any effect meanwhile.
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
            if *self.aborted.borrow() || !self.effects.is_serving {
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
