//! What differs between two templates, in the shape that xOpera prints, and what must be redeployed.

mod policies;
mod snapshot;

use std::collections::BTreeSet;

use serde_json::{Map, Value as Json, json};

use crate::compile::Program;
use crate::format::Lifecycle;
use crate::tosca::template::{NodeId, Side};
use crate::value::Text;
use snapshot::{Snapshotter, is_same};

pub struct Comparison {
    /// As `diff` prints it.
    pub differences: Json,
    /// The old nodes that an update takes down.
    pub outdated: Vec<Text>,
}

/// `is_adopted` nodes stay as they are, so nothing is redeployed for their sake.
pub fn compare(old: &Program, new: &Program, is_adopted: impl Fn(&str) -> bool) -> Comparison {
    let (mut before, mut after) = (Snapshotter::new(old), Snapshotter::new(new));
    let (graph, mut changed) = (&old.graph, Map::new());
    let (mut deleted, mut outdated, mut open) = (Vec::new(), BTreeSet::new(), Vec::new());
    for (node, name) in graph.service.nodes.keys().enumerate() {
        let Some(successor) = new.graph.node_named(name) else {
            deleted.push(name.to_string());
            outdated.insert(node);
            continue;
        };
        let (was, is) = (before.snapshot_of(node), after.snapshot_of(successor));
        changed.extend(difference(&was.whole, &is.whole).map(|it| (name.to_string(), it)));
        if !is_adopted(name) && difference(&was.deployed, &is.deployed).is_some() {
            open.push(node);
            outdated.insert(node);
        }
    }
    while let Some(node) = open.pop() {
        for dependent in dependents(old, node) {
            let name = graph.service.name_of(dependent);
            if is_adopted(name) || new.graph.node_named(name).is_none() {
                continue;
            }
            let causes = &mut changed.entry(&**name).or_insert_with(|| json!({}))["dependencies"];
            *causes = causes
                .as_array()
                .into_iter()
                .flatten()
                .cloned()
                .chain([json!(graph.service.name_of(node))])
                .collect();
            open.extend(outdated.insert(dependent).then_some(dependent));
        }
    }
    let added = new
        .graph
        .service
        .nodes
        .keys()
        .filter(|name| graph.node_named(name).is_none())
        .map(|it| it.to_string());
    let nodes = listing(added.collect(), deleted, changed).map(|it| ("nodes", it));
    let others = policies::sections(old, &mut before).into_iter().zip(policies::sections(new, &mut after));
    let others = others.filter_map(|((name, was), (_, is))| Some((name, difference(&was, &is)?)));
    Comparison {
        differences: nodes.into_iter().chain(others).collect(),
        outdated: outdated.into_iter().map(|node| graph.service.name_of(node).clone()).collect(),
    }
}

/// The nodes whose deployment waits for this one's.
fn dependents(program: &Program, node: NodeId) -> BTreeSet<NodeId> {
    let graph = &program.graph;
    let links = graph
        .links(node)
        .iter()
        .map(|it| (it, Side::Source))
        .chain(graph.incoming(node).map(|it| (it, Side::Target)));
    let led =
        links.filter(|(link, side)| graph.order(link, Lifecycle::Deploy).iter().any(|it| it.leader == *side));
    led.map(|(link, side)| link.end(side.other())).collect()
}

/// Two maps differ key by key, and anything else as the pair of the old and the new.
fn difference(old: &Json, new: &Json) -> Option<Json> {
    let (Json::Object(old), Json::Object(new)) = (old, new) else {
        return (!is_same(old, new)).then(|| json!([snapshot::shown(old), snapshot::shown(new)]));
    };
    let only_in = |one: &Map<String, Json>, other: &Map<String, Json>| {
        one.keys().filter(|it| !other.contains_key(*it)).cloned().collect()
    };
    let changed =
        old.iter().filter_map(|(key, value)| Some((key.clone(), difference(value, new.get(key)?)?)));
    listing(only_in(new, old), only_in(old, new), changed.collect())
}

/// With nothing added or deleted, the changes stand alone.
fn listing(added: Vec<String>, deleted: Vec<String>, changed: Map<String, Json>) -> Option<Json> {
    let lists = [("added", added), ("deleted", deleted)].into_iter().filter(|(_, names)| !names.is_empty());
    let mut listing: Map<String, Json> = lists.map(|(key, names)| (key.to_owned(), names.into())).collect();
    if listing.is_empty() {
        listing = changed;
    } else if !changed.is_empty() {
        listing.insert("changed".to_owned(), changed.into());
    }
    (!listing.is_empty()).then(|| listing.into())
}
