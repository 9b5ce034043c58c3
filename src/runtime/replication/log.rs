//! A service's log: one replicated stream.

use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::context::{CreateStreamErrorKind, GetStreamErrorKind};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{Config, DiscardPolicy, Info, RawMessageErrorKind, State, Stream};
use bytes::Bytes;

use super::entry::{Entry, EntryHeader};
use super::key::Unopened;
use super::{Cluster, SUBJECTS};
use crate::format::Mark;
use crate::runtime::nats::{NatsError, Storage, required_max_bytes};

pub(super) const STREAMS: &str = "cuelight_log_";

/// How many of someone else's entries are passed over in the search for the cluster's last.
const MOST_LOOKED_BACK: usize = 1_000;
const NOT_MIGRATED: &str = "the log is of format 1, which has no key; an engine that has its instance from before the upgrade must start first";

#[derive(Clone)]
pub struct Log {
    pub(super) cluster: Cluster,
    pub(super) service: String,
    pub(super) stream: Stream,
}

/// What a copy of the instance must do before it can follow.
pub enum Beginning {
    Follow,
    /// The entries that it lacks are gone, or were never there.
    Restore {
        origin: u64,
        snapshot: u64,
    },
    /// The log has no entry of a cluster's yet, up to this one.
    Bootstrap {
        end: u64,
    },
    /// The log is that of another instance.
    Foreign,
}

/// What became of an append that was not confirmed.
pub(super) enum AppendOutcome {
    Stored,
    Open,
    Overtaken,
    /// Something has taken its place that this engine cannot open.
    Displaced(Unopened),
}

impl Log {
    /// `None` while the service has none.
    pub async fn find(cluster: &Cluster, service: &str) -> Result<Option<Self>, NatsError> {
        match cluster.jetstream.get_stream(format!("{STREAMS}{service}")).await {
            Ok(stream) => Ok(Some(Self { cluster: cluster.clone(), service: service.to_owned(), stream })),
            Err(error) => match error.kind() {
                GetStreamErrorKind::JetStream(it) if it.error_code() == ErrorCode::STREAM_NOT_FOUND => {
                    Ok(None)
                }
                _ => Err(NatsError::Passing(format!("JetStream does not answer: {error}"))),
            },
        }
    }

    pub async fn create(cluster: &Cluster, service: &str) -> Result<Self, NatsError> {
        let config = Config {
            name: format!("{STREAMS}{service}"),
            subjects: vec![format!("{SUBJECTS}.log.{service}")],
            num_replicas: cluster.replicas(),
            discard: DiscardPolicy::New,
            max_bytes: required_max_bytes(&cluster.jetstream, cluster.replicas()).await,
            deny_delete: true,
            ..Config::default()
        };
        let stream = cluster.jetstream.create_stream(config).await.map_err(|error| {
            let what = format!("cannot create the log with --replicas {}", cluster.replicas());
            match error.kind() {
                CreateStreamErrorKind::JetStream(cause) => NatsError::of_creation(&what, &cause),
                _ => NatsError::Passing(format!("{what}: {error}")),
            }
        })?;
        Ok(Self { cluster: cluster.clone(), service: service.to_owned(), stream })
    }

    /// Whether it begins with an entry in clear.
    pub async fn has_format_1(&self) -> Result<bool, NatsError> {
        let state = self.state().await?;
        Ok(state.messages > 0 && Entry::of_format_1(&self.message(state.first_sequence).await?).is_some())
    }

    pub(super) fn open(
        &self,
        message: &[u8],
        sequence: u64,
        takes_format_1: bool,
    ) -> Result<Entry, Unopened> {
        let opened = Entry::open(message, &self.cluster.key, &self.service, sequence);
        opened.or_else(|cause| Entry::of_format_1(message).filter(|_| takes_format_1).ok_or(cause))
    }

    async fn message(&self, sequence: u64) -> Result<Bytes, NatsError> {
        Ok(self.stream.get_raw_message(sequence).await.map_err(NatsError::passing)?.payload)
    }

    /// The head of the cluster's last entry. `None` when the log has held nothing but forgeries.
    async fn last_head(&self, state: &State, takes_format_1: bool) -> Result<Option<EntryHeader>, NatsError> {
        let mut foreign = None;
        for sequence in (state.first_sequence.max(1)..=state.last_sequence).rev().take(MOST_LOOKED_BACK) {
            let message = self.message(sequence).await?;
            match self.open(&message, sequence, takes_format_1) {
                Ok(entry) => return Ok(Some(entry.head)),
                Err(Unopened::OtherKey) => foreign = foreign.or(Some(other_key(sequence))),
                Err(Unopened::Forged) if Entry::of_format_1(&message).is_some() => {
                    foreign = foreign.or(Some(NatsError::passing(NOT_MIGRATED)))
                }
                Err(Unopened::Forged) => {}
            }
        }
        match foreign {
            Some(cause) => Err(cause),
            None if state.first_sequence > 1 || state.messages > MOST_LOOKED_BACK as u64 => {
                Err(NatsError::passing("the log ends with no entry of the cluster's"))
            }
            None => Ok(None),
        }
    }

    pub async fn beginning_for(
        &self,
        copy: Option<Mark>,
        takes_format_1: bool,
    ) -> Result<Beginning, NatsError> {
        let state = self.state().await?;
        let Some(EntryHeader { origin, snapshot, .. }) = self.last_head(&state, takes_format_1).await? else {
            return Ok(Beginning::Bootstrap { end: state.last_sequence });
        };
        let restore = snapshot.map(|snapshot| Beginning::Restore { origin, snapshot });
        match copy {
            Some(mark) if mark.origin != origin => Ok(Beginning::Foreign),
            Some(mark) if mark.sequence > state.last_sequence => Err(NatsError::Passing(lost_writes(mark))),
            Some(mark) if mark.sequence.max(1) >= state.first_sequence => Ok(Beginning::Follow),
            None if restore.is_none() && state.first_sequence == 1 => Ok(Beginning::Follow),
            _ => restore
                .filter(|_| snapshot.unwrap_or(0).max(1) >= state.first_sequence)
                .ok_or_else(|| NatsError::passing("the log has lost entries that no snapshot covers")),
        }
    }

    pub fn storage(&self) -> Storage {
        Storage::new(&self.cluster.bus, &self.stream.cached_info().config.name)
    }

    pub async fn info(&self) -> Result<Info, NatsError> {
        self.stream.get_info().await.map_err(NatsError::passing)
    }

    /// The fence: JetStream takes it only as the entry after `last`. It has no message id, because
    /// a duplicate would be confirmed without being stored.
    pub(super) async fn append(&self, last: u64, entry: Bytes) -> Result<(), NatsError> {
        let mut message = PublishMessage::build().payload(entry);
        if super::is_fenced() {
            message = message.expected_last_sequence(last);
        }
        let sent = self.cluster.jetstream.send_publish(self.subject(), message).await;
        let stored = sent.map_err(NatsError::passing)?.await.map(drop).map_err(NatsError::passing);
        if stored
            .as_ref()
            .is_err_and(|cause| ["resource", "maximum bytes"].iter().any(|it| cause.to_string().contains(it)))
        {
            self.cluster.bus.note_shortage();
        }
        stored
    }

    /// After a timeout or a refusal, which may answer a repeat of an append that was stored.
    pub(super) async fn fate_of(&self, last: u64, entry: &Bytes) -> AppendOutcome {
        match self.stream.get_raw_message(last + 1).await {
            Ok(found) if found.payload == entry => AppendOutcome::Stored,
            Ok(found) => self
                .open(&found.payload, last + 1, false)
                .map_or_else(AppendOutcome::Displaced, |_| AppendOutcome::Overtaken),
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => match self.state().await {
                Ok(state) if state.last_sequence < last || state.first_sequence > last + 1 => {
                    AppendOutcome::Overtaken
                }
                _ => AppendOutcome::Open,
            },
            Err(_) => match Self::find(&self.cluster, &self.service).await {
                Ok(None) => AppendOutcome::Overtaken,
                _ => AppendOutcome::Open,
            },
        }
    }

    pub(super) fn lease(&self) -> Duration {
        self.cluster.lease
    }

    async fn state(&self) -> Result<State, NatsError> {
        Ok(self.info().await?.state)
    }

    fn subject(&self) -> String {
        format!("{SUBJECTS}.log.{}", self.service)
    }
}

pub fn other_key(sequence: u64) -> NatsError {
    NatsError::Lasting(format!(
        "entry {sequence} of the log was written with another key, or by a newer Cuelight; give this engine the cluster's key"
    ))
}

pub(super) fn warn_of_forgery(sequence: u64) {
    tracing::warn!(
        "entry {sequence} of the log was not written with this cluster's key, so it is passed over"
    );
}

pub(super) fn lost_writes(copy: Mark) -> String {
    format!(
        "NATS has lost entry {} of the log, which this engine has; the manual's page on clusters says how to recover",
        copy.sequence
    )
}
