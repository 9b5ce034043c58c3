//! What the activities `http`, `request` and `message` send.

use std::fmt;

use crate::tosca::expr::{Formula, Interpolation};
use crate::value::{Table, Text};

/// The name under which `expect` and `outputs` read the reply.
pub const RESPONSE: &str = "response";

pub struct Request {
    /// `None` on NATS.
    pub method: Option<Text>,
    /// A URL or a subject.
    pub address: Interpolation,
    pub headers: Table<Interpolation>,
    pub body: Option<Interpolation>,
    pub json: Option<JsonTemplate>,
    pub expect: Option<Formula>,
    pub outputs: Table<Formula>,
    /// In milliseconds.
    pub timeout: i64,
}

pub struct ChannelPost {
    pub to: Text,
    pub text: Option<Interpolation>,
    pub severity: Option<Interpolation>,
    pub json: Option<JsonTemplate>,
}

pub enum JsonTemplate {
    /// It keeps its type.
    Value(Formula),
    Text(Interpolation),
    List(Vec<Self>),
    Map(Table<Self>),
}

impl JsonTemplate {
    fn formulas(&self) -> Vec<&Formula> {
        match self {
            Self::Value(formula) => vec![formula],
            Self::Text(text) => text.formulas().collect(),
            Self::List(items) => items.iter().flat_map(Self::formulas).collect(),
            Self::Map(entries) => entries.values().flat_map(Self::formulas).collect(),
        }
    }
}

impl Request {
    /// Those that make what is sent. None of that is stored.
    pub fn sent(&self) -> impl Iterator<Item = &Formula> {
        let texts = std::iter::once(&self.address).chain(self.headers.values()).chain(&self.body);
        texts.flat_map(Interpolation::formulas).chain(self.json.iter().flat_map(JsonTemplate::formulas))
    }

    pub fn on_reply(&self) -> impl Iterator<Item = &Formula> {
        self.expect.iter().chain(self.outputs.values())
    }
}

impl ChannelPost {
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        let texts = self.text.iter().chain(&self.severity).flat_map(Interpolation::formulas);
        texts.chain(self.json.iter().flat_map(JsonTemplate::formulas))
    }
}

impl fmt::Display for JsonTemplate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(formula) => formula.fmt(out),
            Self::Text(text) => text.fmt(out),
            Self::List(items) => items.iter().try_for_each(|it| write!(out, "[{it}]")),
            Self::Map(entries) => entries.iter().try_for_each(|(key, it)| write!(out, "{{{key}: {it}}}")),
        }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} within {} ms", self.address, self.timeout)?;
        for (name, it) in &self.headers {
            write!(out, ", {name}: {it}")?;
        }
        if let Some(it) = &self.body {
            write!(out, ", body {it}")?;
        }
        if let Some(it) = &self.json {
            write!(out, ", json {it}")?;
        }
        if let Some(it) = &self.expect {
            write!(out, ", expect {it}")?;
        }
        self.outputs.iter().try_for_each(|(name, it)| write!(out, ", output {name}: {it}"))
    }
}

impl fmt::Display for ChannelPost {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.iter().chain(&self.severity).try_for_each(|it| write!(out, "{it}; "))?;
        self.json.iter().try_for_each(|it| write!(out, "json {it}"))
    }
}
