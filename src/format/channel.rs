//! Messages that wait for their channel, and how the policies that reach other services fare.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::value::Text;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChannelMessage {
    /// It is drawn like a run's `seq`.
    pub number: u64,
    pub channel: Text,
    /// The kind of channel for which its text is escaped.
    pub medium: Text,
    pub purpose: Purpose,
    pub text: Text,
    pub severity: Option<Severity>,
    pub node: Text,
    pub run: Text,
    pub time: Timestamp,
    /// The same for all that is about one alert, or else about one run.
    pub incident: Text,
    /// On NATS.
    pub subject: Option<Text>,
    pub json: Option<Text>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    #[default]
    Tell,
    /// It links to its run, and is never part of a digest.
    Ask,
    Resolve,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Info,
    Warning,
    Error,
    Critical,
}

/// A discovery policy, a source, a probe or a channel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    pub policy: Text,
    pub kind: Text,
    pub trouble: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<usize>,
    /// How many messages wait for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<usize>,
}

impl std::fmt::Display for Connection {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} ({})", self.policy, self.kind)?;
        if let Some(it) = &self.nodes {
            write!(out, ", nodes: {it}")?;
        }
        if let Some(it) = &self.waiting {
            write!(out, ", messages waiting: {it}")?;
        }
        self.trouble.iter().try_for_each(|it| write!(out, ", failing: {it}"))
    }
}
