//! What comes in from outside.

use std::borrow::Cow;

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The most that one envelope or NATS message may hold.
pub const MAX_EVENT_SIZE: usize = 1 << 20;

/// Who wrote a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Nats,
    Http,
    /// `notify` on the instance path, and `replay`.
    Notify,
    /// `attr set`.
    Operator,
    Operation,
}

/// A message as it arrived, before it is decoded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub source: Source,
    pub topic: Topic,
    pub nodes: Option<Vec<String>>,
    pub id: Option<String>,
    pub body: Bytes,
    /// When JetStream or the API stored it.
    #[serde(with = "jiff::fmt::serde::timestamp::nanosecond::required")]
    pub stored: Timestamp,
    /// Its place in the stream, when it came from one.
    pub sequence: Option<u64>,
}

/// What a message's body holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Topic {
    Event(String),
    Attributes(String),
    Envelopes,
}

/// One decoded input. It borrows from its message, and its JSON values are not parsed yet.
#[derive(Debug, Default)]
pub struct Envelope<'a> {
    pub event: Option<Cow<'a, str>>,
    pub nodes: Option<Vec<Cow<'a, str>>>,
    /// Empty, JSON or else text.
    pub data: &'a str,
    pub attributes: Vec<Update<'a>>,
    pub id: Option<Cow<'a, str>>,
    pub time: Option<Timestamp>,
    /// `event` may also be the name of a trigger.
    pub or_trigger: bool,
    /// The id of the run whose operation sent it.
    pub caused_by: Option<Cow<'a, str>>,
}

/// New values for one node, each as JSON text.
#[derive(Debug)]
pub struct Update<'a> {
    pub node: Cow<'a, str>,
    pub values: Vec<(Cow<'a, str>, &'a str)>,
}

impl Message {
    pub fn envelopes(source: Source, body: Bytes, stored: Timestamp) -> Self {
        Self { source, topic: Topic::Envelopes, nodes: None, id: None, body, stored, sequence: None }
    }
}
