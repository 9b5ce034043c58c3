//! Outside events, on their way to the loop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_nats::Subject;
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::replies::Client;
use crate::format::{Message, Mode, Position, Source, Topic, Word};
use crate::value::Text;

/// This many unread messages make a backlog.
pub const BACKLOG: u64 = 1_000;

pub enum Delivery {
    Direct { direct_message: DirectMessage, stored: Timestamp, mode: Mode, client: Client },
    Stream(Chunk),
}

/// A message that comes by no stream.
#[derive(Clone, Serialize, Deserialize)]
pub struct DirectMessage {
    pub source: Source,
    pub body: Bytes,
    /// Set for a group of alerts: the label that names the node.
    pub node_label: Option<Text>,
    pub cloud_headers: Option<String>,
    pub by: Option<Text>,
    /// Set for a payload: the source policy that maps it, and the subject that it is to read.
    #[serde(default)]
    pub hook: Option<(Text, Text)>,
    #[serde(skip)]
    pub claim: Claim,
}

/// Settles whether the engine takes a message, or its sender gives up on it first.
#[derive(Clone, Default)]
pub struct Claim(Arc<AtomicBool>);

impl Claim {
    /// True for the first to ask.
    pub fn win(&self) -> bool {
        !self.0.swap(true, Ordering::Relaxed)
    }
}

impl DirectMessage {
    pub fn new(source: Source, body: Bytes) -> Self {
        Self {
            source,
            body,
            node_label: None,
            cloud_headers: None,
            by: None,
            hook: None,
            claim: Claim::default(),
        }
    }

    pub(super) fn message(&self, stored: Timestamp) -> Message<'_> {
        Message {
            topic: match (&self.hook, &self.node_label) {
                (Some((source, subject)), _) => Topic::Hook { source, subject },
                (_, label) => label.as_deref().map_or(Topic::Envelopes, Topic::Alerts),
            },
            cloud_headers: self.cloud_headers.as_deref().map(|it| Word(it.into())),
            by: self.by.as_deref(),
            ..Message::envelopes(self.source, &self.body, stored)
        }
    }
}

/// Consecutive messages of the stream.
pub struct Chunk {
    /// Each [`crate::runtime::nats::Received`] in turn, in postcard's encoding. So one allocation passes
    /// between the threads, not several for each message.
    pub messages: Bytes,
    /// The last one, which may be a message that is no input.
    pub end: Position,
    pub acknowledge: Option<Subject>,
    /// How many more the stream holds.
    pub behind: u64,
    /// Its stream is one that source policies read.
    pub is_of_sources: bool,
}

impl Chunk {
    pub fn is_in_backlog(&self) -> bool {
        self.behind >= BACKLOG
    }
}

impl Delivery {
    /// About what it takes in memory.
    pub(super) fn size(&self) -> usize {
        let (Self::Direct { direct_message: DirectMessage { body: bytes, .. }, .. }
        | Self::Stream(Chunk { messages: bytes, .. })) = self;
        bytes.len() + 256
    }
}
