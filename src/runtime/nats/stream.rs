//! Finds or creates the stream, and works out where in it to go on.

use std::fmt::Display;
use std::ops::Range;
use std::time::Duration;

use async_nats::datetime::{DateTime, from_nanos};
use async_nats::jetstream::consumer::DeliverPolicy;
use async_nats::jetstream::context::{CreateStreamErrorKind, GetStreamErrorKind};
use async_nats::jetstream::response::Response;
use async_nats::jetstream::stream::{Config, DiscardPolicy, RawMessageErrorKind, RetentionPolicy, Stream};
use async_nats::jetstream::{self, Context, ErrorCode};
use jiff::Timestamp;
use serde_json::{Value as Json, json};

use super::{Bus, Storage, Subjects, required_max_bytes};
use crate::format::Position;
use crate::value::overlap;

/// How long the engine's own stream keeps a message, and so how long the engine may be down.
const MAX_AGE: Duration = Duration::from_secs(7 * 86_400);

/// The least that a server takes. The engine remembers ids itself, and knows, as the stream does
/// not, that a dry run or a refused event uses none up.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(100);
const SERVERS_DUPLICATE_WINDOW: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct StreamChoice {
    pub name: String,
    /// The user's stream is never created or changed.
    pub is_users: bool,
    pub from_start: bool,
    /// Set in a cluster: how many servers keep each message.
    pub replicas: Option<usize>,
}

#[derive(Debug, thiserror::Error)]
pub enum NatsError {
    /// Trying again will not help.
    #[error("{0}")]
    Lasting(String),
    #[error("{0}")]
    Passing(String),
}

/// Where consumption goes on.
pub struct Resumption {
    pub position: Position,
    pub policy: DeliverPolicy,
    /// What became of the stream while the engine was away, if anything.
    pub surprise: Option<String>,
    /// The number of the next message, where a higher one would mean that some were lost.
    pub next: Option<u64>,
    /// When the stream stored its last message.
    pub newest: Timestamp,
}

impl NatsError {
    /// A limit of the account or the server stays until a person changes it.
    pub fn of_creation(what: &str, cause: &jetstream::Error) -> Self {
        const LIMITS: [ErrorCode; 5] = [
            ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED,
            ErrorCode::STREAM_MAX_BYTES_REQUIRED,
            ErrorCode::STREAM_MAX_STREAM_BYTES_EXCEEDED,
            ErrorCode::STORAGE_RESOURCES_EXCEEDED,
            ErrorCode::MAXIMUM_STREAMS_LIMIT,
        ];
        let text = format!("{what}: {cause}");
        if LIMITS.contains(&cause.error_code()) { Self::Lasting(text) } else { Self::Passing(text) }
    }

    pub fn passing(error: impl Display) -> Self {
        Self::Passing(error.to_string())
    }
}

impl StreamChoice {
    pub fn new(subjects: &Subjects, users: Option<String>, from_start: bool) -> Self {
        Self {
            is_users: users.is_some(),
            name: users.unwrap_or_else(|| format!("cuelight-{}", subjects.service)),
            from_start,
            replicas: None,
        }
    }

    /// The stream, and whether it was created just now.
    pub(super) async fn open(&self, bus: &Bus, subjects: &Subjects) -> Result<(Stream, bool), NatsError> {
        let context = bus.jetstream(self.replicas.is_some());
        let name = &self.name;
        let error = match context.get_stream(name).await {
            Ok(stream) => {
                let config = &stream.cached_info().config;
                self.check(config, subjects)?;
                let ours = config.subjects.iter().filter(|it| it.starts_with("cuelight."));
                let wanted: Vec<String> = ours.chain(&subjects.subscribed).cloned().collect();
                let num_replicas = config.num_replicas.max(self.replicas.unwrap_or_default());
                if self.is_users && num_replicas > config.num_replicas {
                    tracing::warn!(
                        "the stream `{name}` has fewer than {num_replicas} replicas, so the loss of a server can lose events"
                    );
                }
                let mut changes = json!({ "subjects": wanted, "num_replicas": num_replicas });
                if config.duplicate_window == SERVERS_DUPLICATE_WINDOW {
                    changes["duplicate_window"] = json!(DUPLICATE_WINDOW.as_nanos() as u64);
                }
                let is_as_wanted = wanted == config.subjects && num_replicas == config.num_replicas;
                if self.is_users || (is_as_wanted && config.duplicate_window != SERVERS_DUPLICATE_WINDOW) {
                    return Ok((stream, false));
                }
                match self.update(&context, changes, subjects).await {
                    Err(cause) if is_as_wanted => {
                        tracing::warn!("{cause}; a dry run will use up its id for 2 minutes")
                    }
                    updated => updated?,
                }
                return context.get_stream(name).await.map(|it| (it, false)).map_err(NatsError::passing);
            }
            Err(error) => error,
        };
        match error.kind() {
            GetStreamErrorKind::JetStream(cause) if cause.error_code() == ErrorCode::STREAM_NOT_FOUND => {}
            GetStreamErrorKind::EmptyName | GetStreamErrorKind::InvalidStreamName => {
                return Err(NatsError::Lasting(format!("`{name}` is not a valid name for a stream")));
            }
            _ => {
                return Err(NatsError::Passing(format!(
                    "JetStream does not answer ({error}); is it enabled, as with `nats-server -js`, or does it need --nats-domain or --nats-inbox-prefix?"
                )));
            }
        }
        if self.is_users {
            let setting = if subjects.is_of_sources { "`stream`" } else { "--stream" };
            return Err(NatsError::Lasting(format!(
                "there is no stream `{name}`; create it, or leave out {setting}"
            )));
        }
        let num_replicas = self.replicas.unwrap_or_default();
        let max_bytes = required_max_bytes(&context, num_replicas).await;
        let config = Config {
            name: name.clone(),
            subjects: [&subjects.inputs()[..], &subjects.subscribed].concat(),
            max_age: MAX_AGE,
            duplicate_window: DUPLICATE_WINDOW,
            num_replicas,
            max_bytes,
            // A full stream must refuse an event, not drop one that it has confirmed.
            discard: if max_bytes > 0 { DiscardPolicy::New } else { DiscardPolicy::Old },
            ..Config::default()
        };
        context.create_stream(config).await.map(|stream| (stream, true)).map_err(|error| match error.kind() {
            CreateStreamErrorKind::JetStream(cause) => self.fault(&cause, subjects),
            _ => NatsError::Passing(format!("cannot set up the stream `{name}`: {error}")),
        })
    }

    /// As JSON, since the client's own type would reset every setting that it does not know.
    async fn update(&self, context: &Context, changes: Json, subjects: &Subjects) -> Result<(), NatsError> {
        let ask = async |verb: &str, body: &Json| match context
            .request(format!("STREAM.{verb}.{}", self.name), body)
            .await
        {
            Ok(Response::<Json>::Ok(answer)) => Ok(answer),
            Ok(Response::Err { error }) => Err(self.fault(&error, subjects)),
            Err(error) => {
                Err(NatsError::Passing(format!("cannot change the stream `{}`: {error}", self.name)))
            }
        };
        let Some(Json::Object(mut config)) = ask("INFO", &json!({})).await?.get_mut("config").map(Json::take)
        else {
            return Err(NatsError::passing("the server did not send the stream's settings"));
        };
        config.extend(changes.as_object().cloned().unwrap_or_default());
        ask("UPDATE", &config.into()).await.map(drop)
    }

    fn fault(&self, cause: &jetstream::Error, subjects: &Subjects) -> NatsError {
        let own = Vec::from_iter((!subjects.is_of_sources).then(|| subjects.under(">")));
        let name = &self.name;
        let wanted = [&own[..], &subjects.subscribed].concat().join(", ");
        let setting = if subjects.is_of_sources { "`stream`" } else { "--stream" };
        match cause.error_code() {
            ErrorCode::STREAM_SUBJECT_OVERLAP => NatsError::Lasting(format!(
                "another stream captures some of {wanted}; name it with {setting}"
            )),
            ErrorCode::STREAM_INVALID_CONFIG => {
                NatsError::Lasting(format!("the stream `{name}` cannot capture {wanted}: {cause}"))
            }
            _ => NatsError::of_creation(&format!("cannot set up the stream `{name}`"), cause),
        }
    }

    /// When room is short, removes the messages before the last one that is decided and stored.
    pub async fn make_room(
        &self,
        bus: &Bus,
        storage: &mut Storage,
        decided: &Position,
    ) -> Result<(), NatsError> {
        let stream = bus
            .jetstream(self.replicas.is_some())
            .get_stream(&self.name)
            .await
            .map_err(NatsError::passing)?;
        let info = stream.cached_info();
        // In a stream that was made again, that number may be of a message that is not decided.
        if info.state.first_sequence.max(1) < decided.sequence
            && storage.is_short(info).await
            && time_of(&stream, decided.sequence).await? == Some(decided.time)
        {
            stream.purge().sequence(decided.sequence).await.map_err(NatsError::passing)?;
        }
        Ok(())
    }

    /// Says whether the stream would do, or could be made, and changes nothing.
    pub async fn look_at(&self, bus: &Bus, subjects: &Subjects) -> Result<String, NatsError> {
        let context = bus.jetstream(false);
        let name = &self.name;
        let account = context
            .query_account()
            .await
            .map_err(|it| NatsError::Passing(format!("JetStream does not answer: {it}")))?;
        let is_at = |used: u64, most: Option<i64>| most.is_some_and(|it| it > 0 && used >= it.unsigned_abs());
        if is_at(account.storage, account.limits.max_storage) {
            return Err(NatsError::passing("the account's storage is full"));
        }
        match context.get_stream(name).await {
            Ok(stream) => {
                self.check(&stream.cached_info().config, subjects)?;
                Ok(format!("`{name}` holds {} messages", stream.cached_info().state.messages))
            }
            Err(cause) if self.is_users => Err(NatsError::Passing(format!("cannot open `{name}`: {cause}"))),
            Err(_) if is_at(account.streams as u64, account.limits.max_streams) => {
                Err(NatsError::passing("the account allows no more streams"))
            }
            Err(_) => Ok(format!("`{name}` will be made at the first start")),
        }
    }

    fn check(&self, config: &Config, subjects: &Subjects) -> Result<(), NatsError> {
        let name = &self.name;
        if config.retention != RetentionPolicy::Limits {
            return Err(NatsError::Lasting(format!(
                "the stream `{name}` needs `limits` retention: any other drops events while the consumer is made anew"
            )));
        }
        let overlaps = |input: &String| config.subjects.iter().any(|own| overlap(own, input));
        let missing: Vec<String> = subjects.inputs().into_iter().filter(|input| !overlaps(input)).collect();
        let unheard = subjects.subscribed.iter().find(|it| self.is_users && !overlaps(it));
        // A mirror, or a stream with sources, has no subjects of its own.
        match (missing.len(), unheard) {
            _ if config.subjects.is_empty() || config.sources.is_some() => {}
            (_, Some(pattern)) => {
                return Err(NatsError::Lasting(format!("the stream `{name}` does not capture {pattern}")));
            }
            (0, _) => {}
            (3, _) if subjects.subscribed.is_empty() => {
                return Err(NatsError::Lasting(format!(
                    "the stream `{name}` captures none of: {}",
                    missing.join(", ")
                )));
            }
            _ => tracing::warn!(
                "the stream `{name}` does not capture {}, so nothing arrives there",
                missing.join(" or ")
            ),
        }
        Ok(())
    }

    pub(super) async fn resumption(
        &self,
        stream: &Stream,
        is_new: bool,
        stored: Option<Position>,
    ) -> Result<Resumption, NatsError> {
        let state = &stream.cached_info().state;
        let before_first = state.first_sequence.saturating_sub(1);
        let newest = instant(state.last_timestamp).unwrap_or_default();
        let Some(position) = stored else {
            let mut position = Position {
                stream: self.name.as_str().into(),
                sequence: before_first,
                time: Timestamp::default(),
            };
            if !is_new && !self.from_start && state.last_sequence > 0 {
                let time = time_of(stream, state.last_sequence).await?.or(instant(state.last_timestamp));
                position.sequence = state.last_sequence;
                position.time = time.unwrap_or_default();
            }
            let next = Some(position.sequence + 1);
            return Ok(Resumption { policy: after(&position), position, surprise: None, next, newest });
        };
        let name = &self.name;
        let last = position.sequence;
        let time_there = if last == 0 { None } else { time_of(stream, last).await? };
        if state.last_sequence < last || time_there.is_some_and(|time| time != position.time) {
            let start_time = from_nanos(position.time.as_nanosecond() + 1).map_err(NatsError::passing)?;
            let surprise = format!(
                "the stream `{name}` was made again or lost writes; resuming after {} instead of message {last}",
                position.time
            );
            return Ok(Resumption {
                position,
                policy: DeliverPolicy::ByStartTime { start_time },
                surprise: Some(surprise),
                next: None,
                newest,
            });
        }
        let surprise = (before_first > last).then(|| self.loss_of(last + 1..state.first_sequence));
        Ok(Resumption {
            policy: after(&position),
            position,
            surprise,
            next: Some(last.max(before_first) + 1),
            newest,
        })
    }

    pub fn loss_of(&self, messages: Range<u64>) -> String {
        let name = &self.name;
        let first = messages.start;
        let last = messages.end - 1;
        format!("messages {first} to {last} left the stream `{name}` before they were read")
    }
}

fn after(position: &Position) -> DeliverPolicy {
    DeliverPolicy::ByStartSequence { start_sequence: position.sequence + 1 }
}

fn instant(time: DateTime) -> Option<Timestamp> {
    Timestamp::new(time.unix_timestamp(), time.nanosecond() as i32).ok()
}

async fn time_of(stream: &Stream, sequence: u64) -> Result<Option<Timestamp>, NatsError> {
    match stream.get_raw_message(sequence).await {
        Ok(message) => Ok(instant(message.time)),
        Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
        Err(error) => Err(NatsError::passing(error)),
    }
}
