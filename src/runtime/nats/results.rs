//! Sends firings and the results of runs so that their arrival is known: by the acknowledgement of a
//! stream that captures them, or else by an answer of the server that follows them.

use std::time::Duration;

use anyhow::{Result, ensure};
use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::Context;
use async_nats::jetstream::context::{GetStreamByNameErrorKind, PublishAckFuture};
use async_nats::{HeaderMap, Subject};
use bytes::Bytes;
use foldhash::HashMap;
use serde::de::IgnoredAny;
use tokio::time::Instant;
use tracing::warn;

use super::{Bus, Subjects};
use crate::format::{Entry, Status};
use crate::value::Text;

/// For so long it is taken to be known which stream captures a subject; and that the server will not say.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const DENIED_FOR: Duration = Duration::from_secs(600);

/// For the headers, which count towards a limit of size.
const HEADROOM: usize = 128;

pub struct Publication {
    topic: Topic,
    id: String,
    record: Bytes,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Topic {
    Firing,
    Run(Status),
    /// That of a channel's message.
    Subject(Text),
}

pub struct ResultSender {
    bus: Bus,
    jetstream: Context,
    subjects: Subjects,
    /// The stream of inputs, about which the engine may always ask.
    own_stream: String,
    destinations: HashMap<Topic, Destination>,
    connection: u64,
    acknowledgements: Vec<PublishAckFuture>,
    needs_answer: bool,
}

#[derive(Clone)]
struct Destination {
    subject: Subject,
    is_acknowledged: bool,
    most_bytes: usize,
    until: Instant,
}

impl Publication {
    /// `record` is the entry as JSON.
    pub fn of(entry: &Entry, record: Box<[u8]>) -> Option<Self> {
        let (topic, id) = match entry {
            Entry::Decision(decision) => (Topic::Firing, format!("{}.fired", decision.run.as_ref()?.id)),
            // A run that a person retries ends again.
            Entry::Run(run) => (Topic::Run(run.status), format!("{}.{}", run.id, run.attempts.len() + 1)),
            Entry::Notice(_) => return None,
        };
        Some(Self { topic, id, record: record.into() })
    }

    pub fn on(subject: Text, id: String, body: String) -> Self {
        Self { topic: Topic::Subject(subject), id, record: body.into() }
    }
}

impl ResultSender {
    pub fn new(bus: Bus, subjects: Subjects, own_stream: String) -> Self {
        let (destinations, acknowledgements) = Default::default();
        Self {
            jetstream: bus.jetstream(true),
            bus,
            subjects,
            own_stream,
            destinations,
            connection: 0,
            acknowledgements,
            needs_answer: false,
        }
    }

    /// Before the first of those that are confirmed together.
    pub async fn begin(&mut self) {
        self.connection = self.bus.connected().await;
    }

    /// On all that is not confirmed.
    pub fn give_up(&mut self) {
        self.acknowledgements.clear();
        self.destinations.clear();
    }

    /// False for one that is too large, and is left out.
    pub async fn send(&mut self, Publication { topic, id, mut record }: Publication) -> Result<bool> {
        self.check_connection()?;
        let Destination { subject, is_acknowledged, most_bytes, .. } = match self.destinations.get(&topic) {
            Some(known) if known.until > Instant::now() => known.clone(),
            _ => self.look_up(&topic).await?,
        };
        if record.len() > most_bytes && matches!(topic, Topic::Run(_)) {
            record = without_output(&record)?;
        }
        if record.len() > most_bytes {
            warn!("{id} is too large for {subject}, so it is only in the history");
            return Ok(false);
        }
        let mut headers = HeaderMap::new();
        headers.insert(NATS_MESSAGE_ID, id);
        if is_acknowledged {
            self.acknowledgements.push(self.jetstream.publish_with_headers(subject, headers, record).await?);
        } else {
            self.needs_answer = true;
            self.bus.client.publish_with_headers(subject, headers, record).await?;
        }
        Ok(true)
    }

    /// Succeeds when all that was sent has arrived.
    pub async fn confirm(&mut self) -> Result<()> {
        for acknowledgement in std::mem::take(&mut self.acknowledgements) {
            acknowledgement.await?;
        }
        // The client's own flush ends at its socket.
        if std::mem::take(&mut self.needs_answer) {
            self.ask_about_own_stream().await?;
            self.check_connection()?;
        }
        Ok(())
    }

    fn check_connection(&self) -> Result<()> {
        ensure!(!self.bus.is_broken_since(self.connection), "the connection was lost");
        Ok(())
    }

    async fn ask_about_own_stream(&self) -> Result<IgnoredAny> {
        Ok(self.jetstream.request(format!("STREAM.INFO.{}", self.own_stream), &serde_json::json!({})).await?)
    }

    async fn look_up(&mut self, topic: &Topic) -> Result<Destination> {
        let subject = match topic {
            Topic::Firing => self.subjects.under("decision.fired"),
            Topic::Run(status) => self.subjects.under(format_args!("run.{status}")),
            Topic::Subject(subject) => subject.to_string(),
        };
        let mut found = self.jetstream.stream_by_subject(&subject).await;
        if found.as_ref().is_err_and(|it| it.kind() == GetStreamByNameErrorKind::Request) {
            // Only a user who may not ask gets no answer to this question, just after one to another.
            self.jetstream.get_stream(&self.own_stream).await?;
            found = self.jetstream.stream_by_subject(&subject).await;
        }
        let (stream, trusted_for) = match found {
            Ok(stream) => (Some(stream), TRUSTED_FOR),
            Err(error) => match error.kind() {
                GetStreamByNameErrorKind::NotFound => (None, TRUSTED_FOR),
                GetStreamByNameErrorKind::Request => (None, DENIED_FOR),
                _ => return Err(error.into()),
            },
        };
        let mut is_acknowledged = stream.is_some();
        let mut most_bytes = self.bus.client.max_payload();
        if let Some(name) = stream
            && let Ok(stream) = self.jetstream.get_stream(name).await
        {
            let config = &stream.cached_info().config;
            is_acknowledged = !config.no_ack;
            most_bytes = usize::try_from(config.max_message_size)
                .ok()
                .filter(|it| *it > 0)
                .map_or(most_bytes, |it| it.min(most_bytes));
        }
        let most_bytes = most_bytes.saturating_sub(HEADROOM);
        let destination = Destination {
            subject: subject.into(),
            is_acknowledged,
            most_bytes,
            until: Instant::now() + trusted_for,
        };
        self.destinations.retain(|_, it| it.until > Instant::now());
        self.destinations.insert(topic.clone(), destination.clone());
        Ok(destination)
    }
}

fn without_output(record: &[u8]) -> Result<Bytes> {
    let mut entry: Entry = serde_json::from_slice(record)?;
    if let Entry::Run(run) = &mut entry {
        for step in &mut run.steps {
            step.output = Text::default();
        }
    }
    Ok(serde_json::to_vec(&entry)?.into())
}
