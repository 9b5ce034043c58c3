//! From a place in the text to its path, such as `topology_template.policies[0].heal`.
//! Paths are found only for problems, so no reader has to carry one along.

use std::collections::BTreeMap;

use super::{Kind, Node};
use crate::tosca::diagnostics::Span;

/// The path of the innermost node around each span.
pub fn paths_of(root: &Node, spans: impl IntoIterator<Item = Span>) -> BTreeMap<Span, String> {
    let mut paths = spans.into_iter().map(|span| (span, String::new())).collect();
    descend(root, "", &mut paths);
    paths
}

fn descend(node: &Node, path: &str, paths: &mut BTreeMap<Span, String>) {
    match &node.kind {
        Kind::List(items) => {
            for (index, item) in items.iter().enumerate() {
                claim(item, item.span, &format!("{path}[{index}]"), paths);
            }
        }
        Kind::Map(pairs) => {
            for (key, value) in pairs.iter() {
                let name = key.text().map_or("?", |name| name);
                let dot = if path.is_empty() { "" } else { "." };
                let entry = Span { end: value.span.end.max(key.span.end), ..key.span };
                claim(value, entry, &format!("{path}{dot}{name}"), paths);
            }
        }
        _ => {}
    }
}

fn claim(node: &Node, within: Span, path: &str, paths: &mut BTreeMap<Span, String>) {
    let first = Span { end: 0, ..within };
    let last = Span { start: within.end.max(within.start), end: u32::MAX, ..within };
    let mut holds_any = false;
    for (_, found) in paths.range_mut(first..=last).filter(|(span, _)| span.end <= within.end) {
        path.clone_into(found);
        holds_any = true;
    }
    if holds_any {
        descend(node, path, paths);
    }
}
