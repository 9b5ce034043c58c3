//! What comes in from outside.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The most that one envelope or NATS message may hold.
pub const MAX_EVENT_SIZE: usize = 1 << 20;

/// Who wrote a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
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
pub struct Message<'a> {
    pub source: Source,
    pub topic: Topic<'a>,
    /// Names with commas between them.
    #[serde(borrow)]
    pub nodes: Option<Word<'a>>,
    pub id: Option<&'a str>,
    /// The attributes of a CloudEvent that came as headers, or the headers that a source policy reads, as a JSON object.
    pub cloud_headers: Option<Word<'a>>,
    /// The name of the sender's token.
    pub by: Option<&'a str>,
    #[serde(with = "serde_bytes")]
    pub body: &'a [u8],
    /// When JetStream or the API stored it.
    #[serde(with = "jiff::fmt::serde::timestamp::nanosecond::required")]
    pub stored: Timestamp,
    /// Its place in the stream, when it came from one.
    pub sequence: Option<u64>,
}

/// What a message's body holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Topic<'a> {
    Event(&'a str),
    Attributes(&'a str),
    Envelopes,
    /// A group of alerts, whose node is named by this label.
    Alerts(&'a str),
    /// Nothing that may be decided, because this header cannot be read.
    FaultyHeader(&'a str),
    /// A payload for the source policy of this name.
    Hook {
        source: &'a str,
        subject: &'a str,
    },
    /// A payload for those that listen on this subject: in this stream of the user's, or with no name in the engine's.
    Published {
        stream: &'a str,
        subject: &'a str,
    },
}

/// A string that is borrowed where it can be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Word<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// One decoded input. It borrows from its message, and its JSON values are not parsed yet.
/// One that has to wait is stored in a positional encoding.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Envelope<'a> {
    pub event: Option<Cow<'a, str>>,
    pub nodes: Option<Vec<Cow<'a, str>>>,
    /// A text expression that narrows the nodes.
    pub select: Option<Cow<'a, str>>,
    /// Empty, JSON or else text.
    pub data: Cow<'a, str>,
    #[serde(borrow)]
    pub attributes: Vec<Update<'a>>,
    pub id: Option<Cow<'a, str>>,
    pub time: Option<Timestamp>,
    /// `event` may also be the name of a trigger.
    pub or_trigger: bool,
    /// The id of the run whose operation sent it.
    pub caused_by: Option<Cow<'a, str>>,
    pub alert: Option<Box<Alert>>,
    pub spool: Option<SpoolPlace>,
    /// Its data is a payload, of which a source policy has yet to make envelopes.
    #[serde(skip)]
    pub origin: Option<Box<PayloadOrigin>>,
    /// A source policy has made it.
    #[serde(skip)]
    pub is_mapped: bool,
}

#[derive(Debug)]
pub struct PayloadOrigin {
    pub source: String,
    pub subject: String,
    /// A JSON object, whose keys are in lower case.
    pub headers: String,
}

/// Where an envelope stands in a sidecar's spool. It is written as `spool/number/confirmed`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SpoolPlace {
    pub spool: u64,
    pub number: u64,
    /// Those up to this number have left the spool, and never come again.
    pub confirmed: u64,
}

impl SpoolPlace {
    pub fn parse(text: &str) -> Result<Self, String> {
        match text.split('/').map(str::parse).collect::<Result<Vec<u64>, _>>().as_deref() {
            Ok(&[spool, number, confirmed]) => Ok(Self { spool, number, confirmed }),
            _ => Err("`spool` is for `notify --spool` to set".to_owned()),
        }
    }
}

impl std::fmt::Display for SpoolPlace {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}/{}/{}", self.spool, self.number, self.confirmed)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Alert {
    /// The same in every repeat, and when it is resolved.
    pub identity: String,
    pub is_resolved: bool,
    pub began: Timestamp,
    /// A node's name or address.
    pub place: Option<String>,
}

/// New values for one node, each as JSON text.
#[derive(Debug, Serialize, Deserialize)]
pub struct Update<'a> {
    pub node: Cow<'a, str>,
    #[serde(borrow)]
    pub values: Vec<(Cow<'a, str>, &'a str)>,
}

impl<'a> Message<'a> {
    pub fn envelopes(source: Source, body: &'a [u8], stored: Timestamp) -> Self {
        Self {
            source,
            topic: Topic::Envelopes,
            nodes: None,
            id: None,
            cloud_headers: None,
            by: None,
            body,
            stored,
            sequence: None,
        }
    }
}

/// Follows the identity of an alert in that of its end.
pub const RESOLVED: &str = " resolved";

/// The part of an alert's identity that its labels decide.
pub fn fingerprint_of(identity: &str) -> &str {
    identity.rsplit_once('@').map_or(identity, |it| it.0)
}
