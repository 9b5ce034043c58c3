//! Publishes what has been committed. The history is the record; this is its echo on the bus.

use std::time::Duration;

use async_nats::Subject;
use bytes::Bytes;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tracing::warn;

use super::{Bus, Subjects};
use crate::format::{Entry, Reply};
use crate::value::Text;

/// How many commits may wait while NATS is away or slow.
const CAPACITY: usize = 4096;
/// With so many publications waiting, the engine gives NATS time to take them. Past the second number they are left out.
const MANY_PUBLICATIONS: usize = 16_384;
const MOST_PUBLICATIONS: usize = 65_536;
const MAX_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Outgoing {
    /// Acknowledges this message and all before it.
    pub acknowledge: Option<Subject>,
    pub publications: Vec<Entry>,
    /// By the token that the sender gave.
    pub replies: Vec<(String, Reply)>,
}

pub struct Outbox {
    queue: mpsc::Sender<Outgoing>,
    publications: watch::Sender<usize>,
    bus: Bus,
    is_overflowing: bool,
}

impl Outbox {
    /// The task ends once the outbox is dropped and empty.
    pub fn open(bus: Bus, subjects: Subjects) -> (Self, JoinHandle<()>) {
        let (queue, mut waiting) = mpsc::channel(CAPACITY);
        let outbox =
            Self { queue, publications: watch::Sender::new(0), bus: bus.clone(), is_overflowing: false };
        let publications = outbox.publications.clone();
        let task = tokio::spawn(async move {
            while let Some(outgoing) = waiting.recv().await {
                let count = outgoing.publications.len();
                bus.connected().await;
                if let Err(error) = send(&bus, &subjects, outgoing).await {
                    warn!("cannot publish: {error}");
                }
                publications.send_modify(|it| *it -= count);
            }
            let _ = tokio::time::timeout(Duration::from_millis(500), bus.client.flush()).await;
        });
        (outbox, task)
    }

    /// Lets a flood of decisions go at the pace of NATS, unless that is away or stuck.
    pub async fn wait_for_room(&self) {
        if *self.publications.borrow() >= MANY_PUBLICATIONS
            && !self.is_overflowing
            && self.bus.client.connection_state() == async_nats::connection::State::Connected
        {
            let mut waiting = self.publications.subscribe();
            let _ = tokio::time::timeout(MAX_WAIT, waiting.wait_for(|it| *it < MANY_PUBLICATIONS)).await;
        }
    }

    pub fn post(&mut self, mut outgoing: Outgoing) {
        if outgoing.acknowledge.is_none() && outgoing.publications.is_empty() && outgoing.replies.is_empty() {
            return;
        }
        let mut is_overflowing = *self.publications.borrow() >= MOST_PUBLICATIONS;
        if is_overflowing {
            outgoing.publications = Vec::new();
        }
        match self.queue.try_reserve() {
            Ok(room) => {
                self.publications.send_modify(|it| *it += outgoing.publications.len());
                room.send(outgoing);
            }
            Err(_) => is_overflowing = true,
        }
        if is_overflowing && !self.is_overflowing {
            warn!("NATS is not taking decisions and results; until it does, they are only in the history");
        }
        self.is_overflowing = is_overflowing;
    }
}

async fn send(bus: &Bus, subjects: &Subjects, outgoing: Outgoing) -> anyhow::Result<()> {
    let (client, limit) = (&bus.client, bus.client.max_payload());
    if let Some(subject) = outgoing.acknowledge {
        client.publish(subject, Bytes::new()).await?;
    }
    for mut entry in outgoing.publications {
        let mut body = Vec::with_capacity(1024);
        serde_json::to_writer(&mut body, &entry)?;
        let subject = match &mut entry {
            Entry::Decision(decision) => subjects.under(format_args!("decision.{}", decision.outcome)),
            Entry::Run(run) if body.len() > limit => {
                run.steps.iter_mut().for_each(|step| step.output = Text::default());
                let subject = subjects.under(format_args!("run.{}", run.status));
                body = serde_json::to_vec(&entry)?;
                subject
            }
            Entry::Run(run) => subjects.under(format_args!("run.{}", run.status)),
            Entry::Notice(_) => continue,
        };
        if let Err(error) = client.publish(subject, body.into()).await {
            warn!("cannot publish record {}: {error}", entry.seq());
        }
    }
    // A report may be larger than a message, so it goes in parts, and an empty one ends it.
    for (token, reply) in outgoing.replies {
        for part in serde_json::to_vec(&reply)?.chunks(limit.max(1)).chain([[].as_slice()]) {
            client.publish(subjects.reply(&token), Bytes::copy_from_slice(part)).await?;
        }
    }
    Ok(())
}
