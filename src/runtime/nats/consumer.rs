//! Reads the stream in order, with no gap. The stored position is the only cursor, so on any
//! doubt the consumer is made anew from it: JetStream would redeliver out of order.

use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, pull};
use async_nats::jetstream::stream::{ConsumerError, ConsumerErrorKind, Stream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use jiff::Timestamp;

use super::{Bus, NatsError, Resumption, StreamChoice, Subjects};
use crate::format::Position;
use crate::value::covers;

/// The most that one pull asks for. Only a backlog fills it, and then about one and a half are on their way at a time.
const PULL_MESSAGES: usize = 4_096;
const PULL_BYTES: usize = 2 << 20;
const NANOSECONDS: u64 = 1_000_000_000;
/// The server removes a consumer with no durable name that has not pulled for this long.
const ABANDONED: Duration = Duration::from_secs(60);

pub struct Consumer {
    messages: pull::Stream,
    delivered: u64,
    last_sequence: u64,
    end_of_name: Option<usize>,
    pub name: String,
    /// How many messages there were for it when it was made.
    pub pending: u64,
}

pub struct Delivered {
    pub message: async_nats::Message,
    pub sequence: u64,
    pub stored: Timestamp,
    /// How many messages the stream holds behind this one.
    pub behind: u64,
}

impl Consumer {
    pub async fn of_inputs(
        bus: &Bus,
        subjects: &Subjects,
        choice: &StreamChoice,
        stored: Option<Position>,
    ) -> Result<(Self, Resumption), NatsError> {
        let (stream, is_new) = choice.open(bus, subjects).await?;
        let mut resumption = choice.resumption(&stream, is_new, stored).await?;
        let name =
            format!("cuelight-{}{}", subjects.service, if subjects.is_of_sources { "+sources" } else { "" });
        let ours = match (&subjects.subscribed[..], subjects.is_of_sources) {
            ([], false) => Some(subjects.under(">")),
            ([only], true) if choice.is_users => Some(only.clone()),
            _ => None,
        };
        // NATS 2.9 takes one filter, and only one that lies within a subject of the stream.
        let filter =
            ours.filter(|ours| stream.cached_info().config.subjects.iter().any(|own| covers(own, ours)));
        let is_shared = filter.is_some();
        let mut config = Self::config(resumption.policy, filter.unwrap_or_default());
        // A replicated consumer would make the servers agree on each delivery.
        if choice.replicas.is_none() && stream.cached_info().config.num_replicas == 1 {
            // If this fails for any reason but absence, the next request fails too, or finds a gap.
            let _ = stream.delete_consumer(&name).await;
            config.durable_name = Some(name.clone());
        } else {
            config.name = Some(format!("{name}-{:016x}", fastrand::u64(..)));
        }
        resumption.next.take_if(|_| is_shared);
        match Self::open(bus, &stream, config.clone()).await {
            // The stream may have no place for a second consumer, and a former owner's stays for a minute.
            Err(NatsError::Lasting(_)) if remove_former(&stream, &name).await? => {
                Self::open(bus, &stream, config).await
            }
            opened => opened,
        }
        .map(|consumer| (consumer, resumption))
    }

    pub fn config(deliver_policy: DeliverPolicy, filter_subject: String) -> pull::Config {
        pull::Config {
            deliver_policy,
            ack_policy: AckPolicy::All,
            // Messages may wait long behind a full queue, and must not be sent again meanwhile.
            ack_wait: Duration::from_secs(30 * 86_400),
            max_ack_pending: -1,
            // It is made anew after every fault, so the server need not keep its state on disk.
            memory_storage: true,
            filter_subject,
            ..pull::Config::default()
        }
    }

    /// One with no durable name is this engine's alone, so a former owner cannot disturb it.
    pub async fn open<T>(bus: &Bus, stream: &Stream<T>, mut config: pull::Config) -> Result<Self, NatsError> {
        let mut heartbeat = Duration::from_secs(5);
        if config.durable_name.is_none() {
            config.name.get_or_insert_with(|| format!("cuelight-{:016x}", fastrand::u64(..)));
            config.num_replicas = 1;
            config.memory_storage = true;
            config.inactive_threshold = ABANDONED;
            // It lives on one server, whose loss only its silence shows.
            heartbeat = Duration::from_secs(1);
        }
        let last_sequence = match config.deliver_policy {
            DeliverPolicy::ByStartSequence { start_sequence } => start_sequence.saturating_sub(1),
            _ => 0,
        };
        let mut created = stream.create_consumer(config.clone()).await;
        if code_of(&created) == Some(ErrorCode::CONSUMER_INACTIVE_THRESHOLD_EXCESS) {
            // With none given, the stream's own limit holds.
            created =
                stream.create_consumer(pull::Config { inactive_threshold: Duration::ZERO, ..config }).await;
        }
        let is_at_limit = code_of(&created) == Some(ErrorCode::MAXIMUM_CONSUMERS_LIMIT);
        let consumer = created.map_err(|error| match is_at_limit {
            true => {
                NatsError::Lasting(format!("the stream or the account allows no more consumers: {error}"))
            }
            false => NatsError::passing(error),
        })?;
        // A server's `max_request_batch` shows here, and it refuses a larger pull.
        let allowed = usize::try_from(consumer.cached_info().config.max_batch).ok().filter(|it| *it > 0);
        let pulls = consumer
            .stream()
            .max_messages_per_batch(allowed.map_or(PULL_MESSAGES, |it| it.min(PULL_MESSAGES)))
            .heartbeat(heartbeat);
        let pulls = pulls.max_bytes_per_batch(PULL_BYTES.max(2 * bus.client.max_payload()));
        Ok(Self {
            messages: pulls.messages().await.map_err(NatsError::passing)?,
            delivered: 0,
            last_sequence,
            end_of_name: None,
            name: consumer.cached_info().name.clone(),
            pending: consumer.cached_info().num_pending,
        })
    }

    /// After an error this consumer is spent.
    pub async fn next(&mut self) -> Result<Delivered, NatsError> {
        let message = self
            .messages
            .next()
            .await
            .ok_or_else(|| NatsError::passing("the consumer ended"))?
            .map_err(NatsError::passing)?;
        let subject = message.reply.as_deref().unwrap_or_default();
        let numbers = subject
            .as_bytes()
            .get(*self.end_of_name.get_or_insert_with(|| end_of_name(subject))..)
            .and_then(numbers_in);
        let [sequence, delivery, nanoseconds, behind] =
            numbers.ok_or_else(|| NatsError::passing("a message came without its place"))?;
        let stored = Timestamp::new((nanoseconds / NANOSECONDS) as i64, (nanoseconds % NANOSECONDS) as i32)
            .unwrap_or_default();
        self.delivered += 1;
        if delivery != self.delivered || sequence <= self.last_sequence {
            return Err(NatsError::passing("a delivery was missed or repeated"));
        }
        self.last_sequence = sequence;
        Ok(Delivered { behind, message: message.message, sequence, stored })
    }

    /// The next message, if it has arrived already.
    pub fn next_if_ready(&mut self) -> Option<Result<Delivered, NatsError>> {
        self.next().now_or_never()
    }
}

fn code_of<T>(created: &Result<T, ConsumerError>) -> Option<ErrorCode> {
    match created.as_ref().err()?.kind() {
        ConsumerErrorKind::JetStream(cause) => Some(cause.error_code()),
        _ => None,
    }
}

/// Removes the consumers through which this service was read before. False when there are none.
async fn remove_former(stream: &Stream, name: &str) -> Result<bool, NatsError> {
    let is_random = |suffix: &str| suffix.len() == 16 && suffix.bytes().all(|it| it.is_ascii_hexdigit());
    let is_former = |other: &&String| {
        other
            .strip_prefix(name)
            .is_some_and(|rest| rest.is_empty() || rest.strip_prefix('-').is_some_and(is_random))
    };
    let all: Vec<String> = stream.consumer_names().try_collect().await.map_err(NatsError::passing)?;
    for former in all.iter().filter(is_former) {
        // It may have gone by itself meanwhile.
        let _ = stream.delete_consumer(former).await;
    }
    Ok(all.iter().any(|it| is_former(&it)))
}

/// The stream's sequence, the consumer's, the time and the number pending, from the subject for the
/// acknowledgement. They follow the consumer's name and the count of deliveries. The client's own
/// `info` reads them too, at a twentieth of the engine's time.
fn numbers_in(after_name: &[u8]) -> Option<[u64; 4]> {
    let mut numbers = [0u64; 5];
    let mut parts = 0;
    for byte in after_name {
        match numbers.get_mut(parts) {
            Some(_) if *byte == b'.' => parts += 1,
            Some(number) if byte.is_ascii_digit() => {
                *number = number.wrapping_mul(10).wrapping_add((byte - b'0').into())
            }
            Some(_) => return None,
            None => break,
        }
    }
    let [_, numbers @ ..] = numbers;
    (parts >= 4).then_some(numbers)
}

/// The subject has 9 parts, or 11 and more when it names a domain and an account.
fn end_of_name(subject: &str) -> usize {
    subject.split('.').take(if subject.split('.').count() == 9 { 4 } else { 6 }).map(|it| it.len() + 1).sum()
}

#[test]
fn both_forms_of_the_acknowledgement_subject_are_read() {
    for subject in ["$JS.ACK.s.c.1.20.3.400.5", "$JS.ACK._.hash.s.c.1.20.3.400.5.more"] {
        assert_eq!(numbers_in(&subject.as_bytes()[end_of_name(subject)..]), Some([20, 3, 400, 5]));
    }
}
