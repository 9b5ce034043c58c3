//! One message of a service's log: postcard's encoding, sealed for its place there.

use anyhow::Result;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::key::{ClusterKey, Unopened};
use crate::format::Mark;

/// An entry of format 1 is this byte, and then the head and the body in clear.
const FORMAT_1: u8 = 1;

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

#[derive(Clone, Serialize, Deserialize)]
pub enum Body {
    /// Begins an epoch, and voids a commit whose last part has not come.
    Claim,
    Renewal,
    /// Of a [`crate::format::EncodedCommit`].
    Part {
        bytes: Bytes,
        is_last: bool,
    },
    Release,
}

pub struct Entry {
    pub head: EntryHeader,
    pub body: Body,
    /// The cluster's last entry before it. Any in between are someone else's. Format 1 does not say.
    pub previous: Option<u64>,
}

impl EntryHeader {
    pub fn mark(&self, sequence: u64) -> Mark {
        Mark { origin: self.origin, sequence, leadership: self.leadership, is_sealed: true }
    }
}

impl Entry {
    pub fn mark(&self, sequence: u64) -> Mark {
        Mark { is_sealed: self.previous.is_some(), ..self.head.mark(sequence) }
    }

    pub fn seal(&self, key: &ClusterKey, service: &str, sequence: u64) -> Result<Bytes> {
        let plain = postcard::to_stdvec(&(&self.head, &self.body, self.previous))?;
        Ok(key.seal(&place(service, sequence), &plain)?.into())
    }

    pub fn open(message: &[u8], key: &ClusterKey, service: &str, sequence: u64) -> Result<Self, Unopened> {
        let (head, body, previous) = postcard::from_bytes(&key.open(&place(service, sequence), message)?)
            .map_err(|_| Unopened::OtherKey)?;
        Ok(Self { head, body, previous })
    }

    /// Anyone could have written it.
    pub fn of_format_1(message: &[u8]) -> Option<Self> {
        let (head, body) = postcard::from_bytes(message.strip_prefix(&[FORMAT_1])?).ok()?;
        Some(Self { head, body, previous: None })
    }
}

fn place(service: &str, sequence: u64) -> String {
    format!("log {service} {sequence}")
}
