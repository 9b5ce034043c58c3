//! Reads a service's log in order, and puts its commits together.

use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, pull};
use tokio::time::Instant;

use super::entry::{Body, Entry, EntryHeader};
use super::key::Unopened;
use super::log::{Log, lost_writes, other_key, warn_of_forgery};
use crate::format::{EncodedCommit, Mark};
use crate::runtime::nats::{Consumer, NatsError};

/// The cluster's newest entry that has been read.
#[derive(Clone, Copy)]
pub struct LogHead {
    pub mark: Mark,
    pub head: EntryHeader,
    pub is_released: bool,
    /// The last message that has been read, which may be someone else's.
    pub end: u64,
    /// The log held no more.
    pub is_last: bool,
    /// A later one may be from an engine with another key, which would then be the owner.
    pub is_in_doubt: bool,
    pub heard: Instant,
}

pub struct Follower {
    log: Log,
    consumer: Consumer,
    /// The entry that the copy has, which is read again to see that it is the same.
    known: Option<Mark>,
    newest: Option<LogHead>,
    takes_format_1: bool,
    next: u64,
    parts: Vec<u8>,
}

impl LogHead {
    pub fn lease_ends(&self) -> Instant {
        self.heard + Duration::from_millis(self.head.lease_ms)
    }

    /// Never later than it really is, so no guard's time is cut short.
    pub fn engine_time(&self) -> crate::format::EngineTime {
        self.head.engine_time + self.heard.elapsed().as_millis() as i64
    }
}

impl Follower {
    pub async fn open(log: &Log, copy: Option<Mark>, takes_format_1: bool) -> Result<Self, NatsError> {
        let known = copy.filter(|it| it.sequence > 0);
        let next = known.map_or(1, |it| it.sequence);
        let config = pull::Config {
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: next },
            ack_policy: AckPolicy::None,
            ..pull::Config::default()
        };
        let consumer = Consumer::open(&log.cluster.bus, &log.stream, config).await?;
        Ok(Self { log: log.clone(), consumer, known, newest: None, takes_format_1, next, parts: Vec::new() })
    }

    /// The next entry, and the commit that it completes. It is safe to give up on.
    pub async fn next(&mut self) -> Result<(LogHead, Option<EncodedCommit>), NatsError> {
        loop {
            let delivered = self.consumer.next().await?;
            let sequence = delivered.sequence;
            let is_last = delivered.behind == 0;
            if sequence != self.next {
                return Err(NatsError::passing("the log was cut ahead of this engine"));
            }
            self.next += 1;
            match (self.log.open(&delivered.message.payload, sequence, self.takes_format_1), &mut self.newest)
            {
                (Ok(entry), _) => return self.take(entry, sequence, is_last),
                (Err(_), _) if self.known.is_some() => return Err(other_key(sequence)),
                (Err(cause), newest) => {
                    warn_of_forgery(sequence);
                    let Some(newest) = newest else { continue };
                    newest.end = sequence;
                    newest.is_last = is_last;
                    newest.is_in_doubt |= cause == Unopened::OtherKey;
                    return Ok((*newest, None));
                }
            }
        }
    }

    fn take(
        &mut self,
        entry: Entry,
        sequence: u64,
        is_last: bool,
    ) -> Result<(LogHead, Option<EncodedCommit>), NatsError> {
        let mark = entry.mark(sequence);
        let is_released = matches!(entry.body, Body::Release);
        let last_read = self.newest.map_or(0, |it| it.mark.sequence);
        if let Some(missed) = entry.previous.filter(|it| self.known.is_none() && *it != last_read) {
            return Err(other_key(missed));
        }
        self.takes_format_1 &= !mark.is_sealed;
        let log_head = LogHead {
            mark,
            head: entry.head,
            is_released,
            end: sequence,
            is_last,
            is_in_doubt: false,
            heard: Instant::now(),
        };
        self.newest = Some(log_head);
        match (self.known.take(), entry.body) {
            (Some(known), _) if known != mark => return Err(NatsError::Lasting(lost_writes(known))),
            (Some(_), _) => {}
            (None, Body::Part { bytes, is_last }) => {
                self.parts.extend_from_slice(&bytes);
                if is_last {
                    // A commit of format 1 lacks the last field, which this byte makes an empty one.
                    self.parts.extend((!mark.is_sealed).then_some(0));
                    let damaged = |cause| {
                        NatsError::Lasting(format!("entry {sequence} of the log is damaged: {cause}"))
                    };
                    return Ok((
                        log_head,
                        Some(postcard::from_bytes(&std::mem::take(&mut self.parts)).map_err(damaged)?),
                    ));
                }
            }
            (None, _) => self.parts.clear(),
        }
        Ok((log_head, None))
    }
}
