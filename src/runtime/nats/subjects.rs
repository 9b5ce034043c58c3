//! The subjects of one service.

use crate::value::covers;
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
        })
    }

    /// A pattern must begin with a word of the user's, or the engine would hear itself and the server.
    pub fn check_pattern(pattern: &str) -> Result<String, String> {
        let parts: Vec<&str> = pattern.split('.').collect();
        let is_faulty = |part: &&str| {
            part.is_empty()
                || part.contains(char::is_whitespace)
                || (part.len() > 1 && part.contains(['*', '>']))
        };
        if parts.iter().any(is_faulty) || parts[..parts.len() - 1].contains(&">") {
            Err("write a subject such as `telemetry.>` or `app.*.down`".to_owned())
        } else if matches!(parts[0], "*" | ">" | "cuelight" | "_INBOX") || pattern.starts_with('$') {
            Err("begin it with a word of your own, as in `telemetry.>`".to_owned())
        } else {
            Ok(pattern.to_owned())
        }
    }

    pub fn subscribe(&mut self, pattern: String) {
        if !self.subscribed.iter().any(|it| covers(it, &pattern)) {
            self.subscribed.retain(|it| !covers(&pattern, it));
            self.subscribed.push(pattern);
        }
    }

    /// Whether the text is safe as one part of a subject, and in a stream's name.
    pub fn is_token(text: &str) -> bool {
        (1..=64).contains(&text.len())
            && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
    }

    pub fn under(&self, rest: impl Display) -> String {
        format!("{}{rest}", self.prefix)
    }

    pub fn inputs(&self) -> [String; 3] {
        ["event.>", "attr.>", "ingest"].map(|rest| self.under(rest))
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
