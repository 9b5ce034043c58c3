//! The subjects of one service.

use crate::value::{covers, overlap};
use std::fmt::Display;

pub mod headers {
    pub const NODE: &str = "Cuelight-Node";
    pub const ID: &str = "Nats-Msg-Id";
    /// Asks for a report on `cuelight.<service>.reply.<this value>`.
    pub const REPLY: &str = "Cuelight-Reply";
    pub const DRY_RUN: &str = "Cuelight-Dry-Run";
    pub const PREFIX: &str = "Cuelight-";
    /// These mark what is left where messages were removed, and the order for a later message.
    pub const OF_THE_SERVER: [&str; 3] = ["Nats-Marker-Reason", "KV-Operation", "Nats-Schedule"];
}

#[derive(Clone)]
pub struct Subjects {
    pub service: String,
    prefix: String,
    /// Patterns of the user's own subjects, of which none covers another.
    pub subscribed: Vec<String>,
    /// Those are all, and source policies map what comes on them.
    pub is_of_sources: bool,
}

/// One of the three kinds of input subject.
pub enum Channel<'a> {
    Event(&'a str),
    Attributes(&'a str),
    Ingest,
}

impl Subjects {
    pub fn new(service: &str) -> Result<Self, String> {
        if !Self::is_token(service) {
            return Err("use up to 64 letters, digits, `-` and `_`".to_owned());
        }
        Ok(Self {
            service: service.to_owned(),
            prefix: format!("cuelight.{service}."),
            subscribed: Vec::new(),
            is_of_sources: false,
        })
    }

    /// A stream takes no two that overlap, so the sources' become one that is wider. Each source picks its own.
    pub fn subscribe(&mut self, mut pattern: String) {
        let is_merged = |one: &str, other: &str| {
            covers(one, other) || covers(other, one) || (self.is_of_sources && overlap(one, other))
        };
        while let Some(at) = self.subscribed.iter().position(|it| is_merged(it, &pattern)) {
            pattern = covering(&self.subscribed.remove(at), &pattern);
        }
        self.subscribed.push(pattern);
    }

    /// Whether the text is safe as one part of a subject, and in a stream's name.
    pub fn is_token(text: &str) -> bool {
        (1..=64).contains(&text.len())
            && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
    }

    pub fn under(&self, rest: impl Display) -> String {
        format!("{}{rest}", self.prefix)
    }

    pub fn of_sources<'a>(&self, patterns: impl Iterator<Item = &'a str>) -> Self {
        let mut own = Self { subscribed: Vec::new(), is_of_sources: true, ..self.clone() };
        patterns.for_each(|it| own.subscribe(it.to_owned()));
        own
    }

    pub fn inputs(&self) -> Vec<String> {
        ["event.>", "attr.>", "ingest"]
            .into_iter()
            .filter(|_| !self.is_of_sources)
            .map(|rest| self.under(rest))
            .collect()
    }

    pub fn reply(&self, token: &str) -> String {
        self.under(format_args!("reply.{token}"))
    }

    /// `None` for any other subject that a shared stream holds.
    pub fn channel<'a>(&self, subject: &'a str) -> Option<Channel<'a>> {
        let Some(rest) = subject.strip_prefix(&self.prefix) else {
            return self.subscribed.iter().any(|it| covers(it, subject)).then_some(Channel::Event(subject));
        };
        match rest.split_once('.') {
            Some(("event", name)) => Some(Channel::Event(name)),
            Some(("attr", node)) => Some(Channel::Attributes(node)),
            _ => (rest == "ingest").then_some(Channel::Ingest),
        }
    }
}

/// The narrowest pattern that covers two which overlap.
fn covering(one: &str, other: &str) -> String {
    let mut parts = Vec::new();
    for (a, b) in one.split('.').zip(other.split('.')) {
        parts.push(if a == ">" || b == ">" {
            ">"
        } else if a == b {
            a
        } else {
            "*"
        });
    }
    parts.join(".")
}
