//! Checks that a node has the expected shape, and reports it when not.

use super::Reader;
use crate::tosca::diagnostics::Span;
use crate::tosca::expr::{Dialect, Formula, Syntax};
use crate::tosca::yaml::Node;
use crate::value::{Fitter, Text, TypeId, Value};

/// One named definition.
#[derive(Clone, Copy)]
pub struct Named<'a> {
    pub name: &'a Text,
    /// Where the name stands.
    pub span: Span,
    pub body: &'a Node,
}

/// A key's spelling in one version and in the other. Keys that differ are given as
/// `"older/newer"`, with one side empty where that version has none.
fn spellings(key: &str, is_modern: bool) -> (&str, &str) {
    match key.split_once('/') {
        Some((older, newer)) if is_modern => (newer, older),
        other => other.unwrap_or((key, "")),
    }
}

impl Reader<'_> {
    /// Whether the place is in a TOSCA 2.0 file.
    pub(super) fn is_modern(&self, span: Span) -> bool {
        self.service.type_names.bare_files.contains(&span.file)
    }

    /// The value under a key, in the spelling of its file's version.
    pub(super) fn get<'n>(&self, node: &'n Node, key: &str) -> Option<&'n Node> {
        node.get(spellings(key, self.is_modern(node.span)).0)
    }

    pub(super) fn syntax(&mut self, node: &Node) -> Syntax<'_> {
        let needs_dollar = self.is_modern(node.span);
        let source = self.files.text(node.span.file);
        Syntax {
            dialect: Dialect { needs_dollar, functions: Some(&self.functions), source },
            problems: self.problems,
        }
    }

    pub(super) fn fitted(&mut self, formula: Formula, ty: TypeId) -> Formula {
        let fitter = Fitter { is_strict: self.is_modern(formula.span), ..self.service.types.fitter() };
        formula.fitted(ty, fitter, self.problems)
    }

    /// TOSCA 2.0 wants a section with nothing in it left out.
    pub(super) fn check_not_empty(&mut self, owner: &Node) {
        let sections = if self.is_modern(owner.span) { owner.pairs().unwrap_or_default() } else { &[] };
        for (key, _) in sections.iter().filter(|(_, section)| section.is_null()) {
            let name = key.text().map_or("", |name| name);
            self.problems.error(key.span, format!("`{name}` is empty; fill it or leave it out"));
        }
    }

    /// A list of one-entry maps, which TOSCA 2.0 does not take as a map.
    pub(super) fn sequence_entries<'n>(&mut self, node: Option<&'n Node>) -> Vec<Named<'n>> {
        if let Some(map) = node.filter(|it| it.pairs().is_some() && self.is_modern(it.span)) {
            self.expected("a list", map);
        }
        self.listed_entries(node)
    }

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
        let named = |(key, body): &'n (Node, Node)| {
            let name = self.text(key)?;
            if name.is_empty() {
                self.problems.error(key.span, "a name cannot be empty");
            }
            Some(Named { name, span: key.span, body })
        };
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
                let first = first.name;
                let name = second.name;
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
        if found.is_none() && is_map && crate::tosca::diagnostics::nearest(key, keys).is_none() {
            self.problems.error(owner.span, format!("`{}` needs the key `{key}`", owner.name));
        }
        found
    }

    /// Reports unknown keys, and checks the two that every definition may have.
    pub(super) fn check_keys(&mut self, node: &Node, known: &[&str]) {
        let is_modern = self.is_modern(node.span);
        let known = || known.iter().map(|key| spellings(key, is_modern));
        for entry in self.entries(Some(node)) {
            match &**entry.name {
                name if !known().any(|(own, _)| own == name) => {
                    let version = if is_modern { "TOSCA 2.0" } else { "TOSCA 1.x" };
                    match known().find(|(_, other)| *other == name) {
                        Some(("", _)) => {
                            self.problems.error(entry.span, format!("{version} has no key `{name}` here"))
                        }
                        Some((own, _)) => {
                            self.problems.error(entry.span, format!("{version} spells `{name}` as `{own}`"))
                        }
                        None => self.problems.unknown(entry.span, "key", name, known().map(|(own, _)| own)),
                    }
                }
                "description" if !entry.body.is_null() => drop(self.text(entry.body)),
                "metadata" => drop(self.entries(Some(entry.body))),
                _ => {}
            }
        }
    }

    /// A value that is written out, with no function in it.
    pub(super) fn constant(&mut self, node: &Node, ty: TypeId) -> Option<Value> {
        let formula = self.syntax(node).value(node);
        if !formula.is_constant() {
            if !matches!(formula.kind, crate::tosca::expr::Kind::Unset) {
                self.problems.error(node.span, "this value must be a constant");
            }
            return None;
        }
        let fitted = self.fitted(formula, ty);
        fitted.as_value().filter(|value| !value.is_null()).cloned()
    }
}
