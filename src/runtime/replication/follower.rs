//! Reads a service's log in order, and puts its commits together.

use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, pull};
use tokio::time::Instant;

use super::entry::{self, Body, EntryHeader};
use super::log::{Log, lost_writes};
use crate::format::{EncodedCommit, Mark};
use crate::runtime::nats::{Consumer, NatsError};

/// The newest entry that has been read.
#[derive(Clone, Copy)]
pub struct LogHead {
    pub sequence: u64,
    pub head: EntryHeader,
    pub is_released: bool,
    /// The log held no more.
    pub is_last: bool,
    pub heard: Instant,
}

pub struct Follower {
    consumer: Consumer,
    /// The entry that the copy has, which is read again to see that it is the same.
    known: Option<Mark>,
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
    pub async fn open(log: &Log, copy: Option<Mark>) -> Result<Self, NatsError> {
        let known = copy.filter(|it| it.sequence > 0);
        let next = known.map_or(1, |it| it.sequence);
        let config = pull::Config {
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: next },
            ack_policy: AckPolicy::None,
            ..pull::Config::default()
        };
        let consumer = Consumer::open(&log.cluster.bus, &log.stream, config).await?;
        Ok(Self { consumer, known, next, parts: Vec::new() })
    }

    /// The next entry, and the commit that it completes. It is safe to give up on.
    pub async fn next(&mut self) -> Result<(LogHead, Option<EncodedCommit>), NatsError> {
        let delivered = self.consumer.next().await?;
        let ((head, body), sequence) = (entry::decode(&delivered.message.payload)?, delivered.sequence);
        if sequence != self.next {
            return Err(NatsError::passing("the log was cut ahead of this engine"));
        }
        self.next += 1;
        let (is_released, is_last) = (matches!(body, Body::Release), delivered.behind == 0);
        let log_head = LogHead { sequence, head, is_released, is_last, heard: Instant::now() };
        match (self.known.take(), body) {
            (Some(known), _) if known != head.mark(sequence) => {
                return Err(NatsError::Lasting(lost_writes(known)));
            }
            (Some(_), _) => {}
            (None, Body::Part { bytes, is_last }) => {
                self.parts.extend(bytes);
                if is_last {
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
