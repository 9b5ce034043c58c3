//! Checks that a node has the expected shape, and reports it when not.

use super::Reader;
use crate::source::Span;
use crate::value::{Text, TypeId, Value};
use crate::yaml::Node;

/// One named definition.
#[derive(Clone, Copy)]
pub struct Named<'a> {
    pub name: &'a Text,
    /// Where the name stands.
    pub span: Span,
    pub body: &'a Node,
}

impl Reader<'_> {
    pub(super) fn expected(&mut self, what: &str, found: &Node) {
        self.problems.error(found.span, format!("expected {what}, found {}", found.noun()));
    }

    /// The entries of a map. An absent or empty section has none.
    pub(super) fn entries<'n>(&mut self, node: Option<&'n Node>) -> Vec<Named<'n>> {
        let Some(node) = node.filter(|node| !node.is_null()) else { return Vec::new() };
        let Some(pairs) = node.pairs() else {
            self.expected("a map", node);
            return Vec::new();
        };
        let named =
            |(key, body): &'n (Node, Node)| Some(Named { name: self.text(key)?, span: key.span, body });
        pairs.iter().filter_map(named).collect()
    }

    pub(super) fn items<'n>(&mut self, node: Option<&'n Node>) -> &'n [Node] {
        let Some(node) = node.filter(|node| !node.is_null()) else { return &[] };
        node.items().unwrap_or_else(|| {
            self.expected("a list", node);
            &[]
        })
    }

    /// A list of one-entry maps, as policies and requirements are. A map says the same.
    pub(super) fn listed_entries<'n>(&mut self, node: Option<&'n Node>) -> Vec<Named<'n>> {
        let Some(items) = node.and_then(Node::items) else { return self.entries(node) };
        let mut all = Vec::new();
        for item in items {
            let entries = self.entries(Some(item));
            if let [first, second, ..] = entries.as_slice() {
                let (first, name) = (first.name, second.name);
                let message = format!("`{name}` stands beside `{first}`; indent it, or begin it with `-`");
                self.problems.error(second.span, message);
            }
            all.extend(entries.first().filter(|first| entries.len() == 1 || !first.body.is_null()));
        }
        all
    }

    pub(super) fn text<'n>(&mut self, node: &'n Node) -> Option<&'n Text> {
        node.text().or_else(|| {
            self.expected("text", node);
            None
        })
    }

    pub(super) fn text_at<'n>(&mut self, node: &'n Node, key: &str) -> Option<&'n Text> {
        self.text(node.get(key)?)
    }

    pub(super) fn require<'n>(&mut self, owner: Named<'n>, key: &str) -> Option<&'n Node> {
        let found = owner.body.get(key);
        // A body of another shape, or a misspelling of the key, has been reported already.
        let keys = owner.body.pairs().unwrap_or_default().iter().filter_map(|(key, _)| key.text());
        let is_map = owner.body.pairs().is_some() || owner.body.is_null();
        if found.is_none() && is_map && crate::source::nearest(key, keys).is_none() {
            self.problems.error(owner.span, format!("`{}` needs the key `{key}`", owner.name));
        }
        found
    }

    /// Reports unknown keys, and checks the two that every definition may have.
    pub(super) fn check_keys(&mut self, node: &Node, known: &[&str]) {
        for entry in self.entries(Some(node)) {
            match &**entry.name {
                name if !known.contains(&name) => self.problems.unknown(entry.span, "key", name, known),
                "description" if !entry.body.is_null() => drop(self.text(entry.body)),
                "metadata" => drop(self.entries(Some(entry.body))),
                _ => {}
            }
        }
    }

    /// A value that is written out, with no function in it.
    pub(super) fn constant(&mut self, node: &Node, ty: TypeId) -> Option<Value> {
        let formula = crate::expr::read_value(node, self.problems);
        if !formula.is_constant() {
            self.problems.error(node.span, "this value must be a constant");
            return None;
        }
        let fitted = formula.fitted(ty, &self.service.types, self.problems);
        fitted.as_value().filter(|value| !value.is_null()).cloned()
    }
}
