//! Firings and the results of runs are numbered and stored with their commit, until NATS has confirmed them.

use std::time::Duration;

use async_nats::Subject;
use async_nats::connection::State;
use foldhash::HashMap;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tracing::{Instrument, warn};

use super::publisher::{Outgoing, Progress, Publisher, Record};
use crate::decide::Batch;
use crate::format::{Entry, OutboxChange, OutboxCursor, Outcome, Reply, StoredRow};
use crate::runtime::nats::{Bus, Publication, Subjects};
use crate::store::Instance;

/// How many commits may wait while NATS is away or slow.
const CAPACITY: usize = 4096;
/// With so many records waiting, the engine gives NATS time to take them. Past the second number they wait only in the store.
const MANY_RECORDS: usize = 16_384;
const MOST_RECORDS: usize = 65_536;
const MAX_WAIT: Duration = Duration::from_secs(1);
/// How long an engine that ends waits for the last confirmation.
const LAST_WAIT: Duration = Duration::from_millis(500);

pub struct Outbox {
    /// As of the last commit.
    stored: OutboxCursor,
    progress: Progress,
    /// With none, the records wait for an owner that has one.
    publisher: Option<(Bus, mpsc::Sender<Outgoing>)>,
    is_overflowing: bool,
}

impl Outbox {
    pub fn new(stored: OutboxCursor) -> Self {
        let [last, confirmed] = [stored.last, stored.confirmed].map(watch::Sender::new);
        Self {
            stored,
            progress: Progress { last, confirmed, queued: watch::Sender::new(0) },
            publisher: None,
            is_overflowing: false,
        }
    }

    /// The task ends once the outbox is dropped and its queue is empty.
    pub fn publish_on(
        &mut self,
        bus: Bus,
        subjects: Subjects,
        own_stream: String,
        instance: Instance,
    ) -> JoinHandle<()> {
        let (queue, waiting) = mpsc::channel(CAPACITY);
        self.publisher = Some((bus.clone(), queue));
        tokio::spawn(
            Publisher::new(bus, subjects, own_stream, instance, self.progress.clone())
                .run(waiting)
                .in_current_span(),
        )
    }

    /// Before the commit. The history has each of them as JSON already, so they are named by their rows.
    pub fn number(&mut self, batch: &mut Batch) {
        let mut ended = Vec::new();
        let mut firings = HashMap::default();
        for (place, row) in batch.commit.changes.history.iter().enumerate() {
            match &row.entry {
                Entry::Run(_) if !row.is_open => ended.push(place),
                firing if is_firing(firing) => _ = firings.entry(firing.seq()).or_insert(place),
                _ => {}
            }
        }
        let mut ended = ended.into_iter();
        let row_of = |entry: &Entry| {
            if is_firing(entry) {
                firings.get(&entry.seq()).copied()
            } else {
                entry.as_run().and_then(|_| ended.next())
            }
        };
        let rows: Vec<usize> = batch.publications.iter().filter_map(row_of).collect();
        self.stored = OutboxCursor {
            last: self.stored.last + rows.len() as u64,
            confirmed: *self.progress.confirmed.borrow(),
        };
        batch.commit.changes.outbox = Some(OutboxChange { cursor: self.stored, rows });
    }

    /// After it.
    pub fn post(
        &mut self,
        batch: &mut Batch,
        history: &[StoredRow],
        acknowledge: Option<Subject>,
        replies: Vec<(String, Reply)>,
    ) {
        let Some((_, queue)) = self
            .publisher
            .as_ref()
            .filter(|_| acknowledge.is_some() || !batch.publications.is_empty() || !replies.is_empty())
        else {
            return;
        };
        let mut is_overflowing = *self.progress.queued.borrow() >= MOST_RECORDS;
        let records = if is_overflowing { Vec::new() } else { records_of(batch, history) };
        match queue.try_reserve() {
            Ok(room) => {
                self.progress.queued.send_modify(|it| *it += records.len());
                room.send(Outgoing { acknowledge, records, replies });
            }
            Err(_) => is_overflowing = true,
        }
        self.progress.last.send_replace(self.stored.last);
        if is_overflowing && !self.is_overflowing {
            warn!(
                "NATS is not taking decisions; until it does, those that ran nothing are only in the history"
            );
        }
        self.is_overflowing = is_overflowing;
    }

    /// Lets a flood of decisions go at the pace of NATS, unless that is away or stuck.
    pub async fn wait_for_room(&self) {
        let is_connected =
            || self.publisher.iter().any(|(bus, _)| bus.client.connection_state() == State::Connected);
        if *self.progress.queued.borrow() >= MANY_RECORDS && !self.is_overflowing && is_connected() {
            let _ =
                timeout(MAX_WAIT, self.progress.queued.subscribe().wait_for(|it| *it < MANY_RECORDS)).await;
        }
    }

    pub fn has_unconfirmed(&self) -> bool {
        self.publisher.is_some() && self.stored.confirmed < self.stored.last
    }

    /// Whether a commit would spare the next owner some sending.
    pub fn has_news(&self) -> bool {
        *self.progress.confirmed.borrow() > self.stored.confirmed
    }

    pub async fn wait_for_confirmation(&self) {
        if self.has_unconfirmed() {
            let _ = timeout(
                LAST_WAIT,
                self.progress.confirmed.subscribe().wait_for(|it| *it >= self.stored.last),
            )
            .await;
        }
    }
}

fn is_firing(entry: &Entry) -> bool {
    matches!(entry, Entry::Decision(it) if it.outcome == Outcome::Fired)
}

fn records_of(batch: &mut Batch, history: &[StoredRow]) -> Vec<Record> {
    let mut numbered = batch.commit.changes.outbox.iter().flat_map(OutboxChange::numbered_rows);
    let record_of = |entry: Entry| match entry {
        Entry::Decision(decision) if decision.outcome != Outcome::Fired => {
            Some(Record::Inaction(decision.into()))
        }
        _ => {
            let (number, row) = numbered.next()?;
            Some(Record::Kept(
                number,
                Publication::of(&batch.commit.changes.history[row].entry, history[row].record.clone())?,
            ))
        }
    };
    batch.publications.drain(..).filter_map(record_of).collect()
}
