//! YAML text as a tree that keeps each node's place and each scalar's spelling.

mod build;
mod inputs;
mod lookalikes;
mod paths;

use std::rc::Rc;

use super::diagnostics::Span;
use crate::value::{Text, Value};

pub use build::parse;
pub use inputs::check_inputs;
pub use paths::paths_of;

#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Null,
    /// A scalar without quotes, whose type depends on where it stands.
    Plain(Text),
    Quoted(Text),
    List(Rc<[Node]>),
    Map(Rc<[(Node, Node)]>),
}

impl Node {
    pub fn text(&self) -> Option<&Text> {
        match &self.kind {
            Kind::Plain(text) | Kind::Quoted(text) => Some(text),
            _ => None,
        }
    }

    pub fn items(&self) -> Option<&[Node]> {
        if let Kind::List(items) = &self.kind { Some(items) } else { None }
    }

    /// One item needs no list around it, and nothing stands for an empty list.
    pub fn one_or_many(&self) -> &[Node] {
        if self.is_null() { &[] } else { self.items().unwrap_or(std::slice::from_ref(self)) }
    }

    /// The same, of what stands under a key.
    pub fn all_at(&self, name: &str) -> &[Node] {
        self.get(name).map_or(&[], Self::one_or_many)
    }

    pub fn pairs(&self) -> Option<&[(Node, Node)]> {
        if let Kind::Map(pairs) = &self.kind { Some(pairs) } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Null)
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        let is_named = |key: &Node| key.text().is_some_and(|text| &**text == name);
        self.pairs()?.iter().find(|(key, _)| is_named(key)).map(|(_, value)| value)
    }

    /// A scalar without quotes keeps its spelling until it meets a type.
    pub fn to_value(&self) -> Value {
        match &self.kind {
            Kind::Null => Value::Null,
            Kind::Plain(text) => Value::Plain(text.clone()),
            Kind::Quoted(text) => Value::Text(text.clone()),
            Kind::List(items) => Value::List(items.iter().map(Self::to_value).collect()),
            Kind::Map(pairs) => pairs
                .iter()
                .map(|(key, value)| (key.text().cloned().unwrap_or_default(), value.to_value()))
                .collect(),
        }
    }

    pub fn noun(&self) -> &'static str {
        match self.kind {
            Kind::Null => "nothing",
            Kind::Plain(_) | Kind::Quoted(_) => "text",
            Kind::List(_) => "a list",
            Kind::Map(_) => "a map",
        }
    }
}
