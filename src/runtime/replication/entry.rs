//! One message of a service's log: a byte for the format, then postcard's encoding.

use anyhow::Result;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::format::Mark;
use crate::runtime::nats::NatsError;

/// Format 1 has the same layout, and its commits have fewer kinds of record.
const FORMAT: u8 = 2;

/// Each entry says all of this, so the last one alone is enough to take over.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct EntryHeader {
    /// The engine that began the log.
    pub origin: u64,
    pub epoch: u64,
    /// Random, and the same in all that one owner writes.
    pub leadership: u64,
    pub engine: u64,
    /// The next owner goes on from this, and so needs no machine's wall clock.
    pub engine_time: crate::format::EngineTime,
    pub lease_ms: u64,
    /// The entry up to which the newest snapshot goes.
    pub snapshot: Option<u64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Body<'a> {
    /// Begins an epoch, and voids a commit whose last part has not come.
    Claim,
    Renewal,
    /// Of a [`crate::format::EncodedCommit`].
    Part {
        #[serde(with = "serde_bytes")]
        bytes: &'a [u8],
        is_last: bool,
    },
    Release,
}

impl EntryHeader {
    pub fn mark(&self, sequence: u64) -> Mark {
        Mark { origin: self.origin, sequence, leadership: self.leadership }
    }
}

pub fn encode(head: &EntryHeader, body: Body<'_>) -> Result<Bytes> {
    Ok(postcard::to_io(&(head, body), vec![FORMAT])?.into())
}

pub fn decode(message: &[u8]) -> Result<(EntryHeader, Body<'_>), NatsError> {
    match message {
        [1..=FORMAT, rest @ ..] => postcard::from_bytes(rest).ok(),
        _ => None,
    }
    .ok_or_else(|| {
        NatsError::Lasting(format!(
            "the log has an entry that is damaged or from a newer Cuelight; this one reads up to format {FORMAT}"
        ))
    })
}
