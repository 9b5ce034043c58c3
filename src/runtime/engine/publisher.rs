//! Sends what follows each commit to NATS, in order. A firing or a result that does not get through
//! is read from the store, and sent again. The rest may be lost.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_nats::Subject;
use bytes::Bytes;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use crate::format::{Decision, Entry, Reply};
use crate::runtime::nats::{Bus, Publication, ResultSender, Subjects};
use crate::store::{Instance, Reader, Unconfirmed};

/// One confirmation serves all that was sent in this time, or so many records. Each delays the events that pass it.
const CONFIRM_AFTER: Duration = Duration::from_millis(200);
/// The client stalls at 5,000 awaited acknowledgements.
const MOST_UNCONFIRMED: u64 = 2_048;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Outgoing {
    /// Acknowledges this message and all before it.
    pub acknowledge: Option<Subject>,
    pub records: Vec<Record>,
    /// By the token that the sender gave.
    pub replies: Vec<(String, Reply)>,
}

pub enum Record {
    /// With its number in the outbox.
    Kept(u64, Publication),
    Inaction(Box<Decision>),
}

/// What the loop and the publisher tell each other.
#[derive(Clone)]
pub struct Progress {
    /// The numbers of the last record that is committed, and of the last that NATS has confirmed.
    pub last: watch::Sender<u64>,
    pub confirmed: watch::Sender<u64>,
    /// How many records are in the queue.
    pub queued: watch::Sender<usize>,
}

pub struct Publisher {
    bus: Bus,
    subjects: Subjects,
    sender: ResultSender,
    instance: Instance,
    progress: Progress,
    sent: u64,
    /// The next to send is not in the queue.
    is_behind: bool,
    confirm_at: Option<Instant>,
    retry_at: Instant,
    pause: Duration,
}

impl Publisher {
    pub fn new(
        bus: Bus,
        subjects: Subjects,
        own_stream: String,
        instance: Instance,
        progress: Progress,
    ) -> Self {
        let sender = ResultSender::new(bus.clone(), subjects.clone(), own_stream);
        let sent = *progress.confirmed.borrow();
        Self {
            bus,
            subjects,
            sender,
            instance,
            progress,
            sent,
            is_behind: false,
            confirm_at: None,
            retry_at: Instant::now(),
            pause: FIRST_PAUSE,
        }
    }

    /// Ends once the queue is closed and empty.
    pub async fn run(mut self, mut queue: mpsc::Receiver<Outgoing>) {
        let mut committed = self.progress.last.subscribe();
        loop {
            let last = *committed.borrow_and_update();
            self.is_behind = self.sent < last && (self.is_behind || queue.is_empty());
            if let Err(cause) = self.keep_up().await {
                self.go_back(&cause);
            }
            let due = self.confirm_at.into_iter().chain(self.is_behind.then_some(self.retry_at)).min();
            tokio::select! {
                biased;
                outgoing = queue.recv() => {
                    let Some(outgoing) = outgoing else { break };
                    let count = outgoing.records.len();
                    if let Err(cause) = self.send(outgoing).await {
                        warn!("cannot publish: {cause}");
                    }
                    self.progress.queued.send_modify(|it| *it -= count);
                }
                _ = committed.changed() => {}
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            }
        }
        let _ = tokio::time::timeout(Duration::from_millis(500), self.bus.client.flush()).await;
    }

    async fn send(&mut self, outgoing: Outgoing) -> Result<()> {
        self.bus.connected().await;
        if let Some(subject) = outgoing.acknowledge {
            self.bus.client.publish(subject, Bytes::new()).await?;
        }
        for record in outgoing.records {
            match record {
                Record::Kept(number, publication)
                    if number == self.sent + 1 && self.retry_at <= Instant::now() =>
                {
                    if let Err(cause) = self.send_kept(number, publication).await {
                        self.go_back(&cause);
                    }
                }
                Record::Kept(number, _) => self.is_behind |= number > self.sent,
                Record::Inaction(decision) => {
                    let subject = self.subjects.under(format_args!("decision.{}", decision.outcome));
                    let seq = decision.tally.seq;
                    let mut body = Vec::with_capacity(1024);
                    serde_json::to_writer(&mut body, &Entry::Decision(*decision))?;
                    if let Err(error) = self.bus.client.publish(subject, body.into()).await {
                        warn!("cannot publish record {seq}: {error}");
                    }
                }
            }
        }
        // A report may be larger than a message, so it goes in parts, and an empty one ends it.
        for (token, reply) in outgoing.replies {
            for part in serde_json::to_vec(&reply)?
                .chunks(self.bus.client.max_payload().max(1))
                .chain([[].as_slice()])
            {
                self.bus.client.publish(self.subjects.reply(&token), Bytes::copy_from_slice(part)).await?;
            }
        }
        Ok(())
    }

    async fn send_kept(&mut self, number: u64, publication: Publication) -> Result<()> {
        if self.confirm_at.is_none() {
            self.sender.begin().await;
            self.confirm_at = Some(Instant::now() + CONFIRM_AFTER);
        }
        self.sender.send(publication).await?;
        self.sent = number;
        let unconfirmed = number - *self.progress.confirmed.borrow();
        if unconfirmed >= MOST_UNCONFIRMED { self.confirm().await } else { Ok(()) }
    }

    /// Sends a page from the store, and asks for a confirmation, where those are due.
    async fn keep_up(&mut self) -> Result<()> {
        if self.is_behind && self.retry_at <= Instant::now() {
            self.bus.connected().await;
            let instance = self.instance.clone();
            let sent = self.sent;
            for (number, publication) in
                tokio::task::spawn_blocking(move || stored_after(sent, &instance)).await??
            {
                self.send_kept(number, publication).await?;
            }
        }
        if self.confirm_at.is_some_and(|it| it <= Instant::now()) { self.confirm().await } else { Ok(()) }
    }

    async fn confirm(&mut self) -> Result<()> {
        self.confirm_at = None;
        self.sender.confirm().await?;
        self.progress.confirmed.send_replace(self.sent);
        if std::mem::replace(&mut self.pause, FIRST_PAUSE) > 2 * FIRST_PAUSE {
            info!("NATS takes firings and results again");
        }
        Ok(())
    }

    /// To the last that was confirmed.
    fn go_back(&mut self, cause: &anyhow::Error) {
        if self.pause == 2 * FIRST_PAUSE {
            warn!("NATS is not taking firings and results: {cause:#}; they are kept until it does");
        }
        self.sender.give_up();
        self.sent = *self.progress.confirmed.borrow();
        self.is_behind = true;
        self.confirm_at = None;
        (self.retry_at, self.pause) = (Instant::now() + self.pause, LONGEST_PAUSE.min(2 * self.pause));
    }
}

fn stored_after(sent: u64, instance: &Instance) -> Result<Vec<(u64, Publication)>> {
    let records = Reader::open(instance)?.context("nothing is stored")?.unconfirmed_after(sent)?;
    ensure!(!records.is_empty(), "the store lacks those after number {sent}");
    let numbered = |(number, record): Unconfirmed| {
        let entry: Entry = serde_json::from_slice(&record)?;
        Ok((number, Publication::of(&entry, record).context("a stored result is damaged")?))
    };
    records.into_iter().map(numbered).collect()
}
