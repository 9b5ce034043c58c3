//! What differs between two templates, in the shape that xOpera prints, and what must be redeployed.

mod policies;
mod snapshot;

use std::collections::BTreeSet;

use serde_json::{Map, Value as Json, json};

use crate::compile::Program;
use crate::format::Lifecycle;
use crate::graph::{Link, LinkOperation};
use crate::tosca::template::{NodeId, Side};
use crate::value::Text;
use snapshot::{NodeSnapshot, Snapshotter, is_same};

pub struct Comparison {
    /// As `diff` prints it.
    pub differences: Json,
    /// The old nodes that an update takes down.
    pub outdated: Vec<Text>,
}

/// An earlier template, with the nodes that were deployed from it.
pub type Earlier = (Program, BTreeSet<Text>);

/// `old` is the template in force. `is_adopted` nodes stay as they are, so nothing is redeployed for their sake.
pub fn compare(
    old: &Program,
    earlier: &[Earlier],
    new: &Program,
    is_adopted: impl Fn(&str) -> bool,
) -> Comparison {
    let mut earlier: Vec<_> =
        earlier.iter().map(|(program, nodes)| (program, nodes, Snapshotter::new(program))).collect();
    let mut before = Snapshotter::new(old);
    let mut after = Snapshotter::new(new);
    let graph = &old.graph;
    let mut changed = Map::new();
    let mut deleted = Vec::new();
    let mut outdated = BTreeSet::new();
    let mut open = Vec::new();
    // No deployment makes the nodes that are found.
    let is_adopted = |name: &str| {
        is_adopted(name) || graph.prototype_named(name).is_some_and(|it| graph.service.is_found(it))
    };
    for (node, name) in graph.written_nodes().map(|node| (node, graph.name_of(node))) {
        let Some(successor) = new.graph.written_node_named(name) else {
            deleted.push(name.to_string());
            outdated.insert(node);
            continue;
        };
        let mut deployed_from = earlier.iter_mut().filter(|it| it.1.contains(name));
        let (program, own, snapshotter) = deployed_from
            .find_map(|(program, _, snapshotter)| {
                Some((*program, program.graph.written_node_named(name)?, snapshotter))
            })
            .unwrap_or((old, node, &mut before));
        let was = snapshotter.snapshot_of(own);
        let is = after.snapshot_of(successor);
        changed.extend(difference(&was.whole, &is.whole).map(|it| (name.to_string(), it)));
        let is_outdated = || {
            difference(&was.deployed, &is.deployed).is_some()
                || !can_be_rewired((program, own, &was), (new, successor, &is))
        };
        let is_scaled_no_longer =
            graph.service.is_prototype(node) && !new.graph.service.is_prototype(successor);
        if !is_adopted(name)
            && (new.graph.service.is_found(successor) || is_scaled_no_longer || is_outdated())
        {
            open.push(node);
            outdated.insert(node);
        }
    }
    while let Some(node) = open.pop() {
        for dependent in dependents(old, node) {
            let name = graph.name_of(dependent);
            if is_adopted(name) || new.graph.written_node_named(name).is_none() {
                continue;
            }
            let causes = &mut changed.entry(&**name).or_insert_with(|| json!({}))["dependencies"];
            *causes = causes
                .as_array()
                .into_iter()
                .flatten()
                .cloned()
                .chain([json!(graph.name_of(node))])
                .collect();
            open.extend(outdated.insert(dependent).then_some(dependent));
        }
    }
    let added = new
        .graph
        .service
        .nodes
        .keys()
        .filter(|name| graph.written_node_named(name).is_none())
        .map(|it| it.to_string());
    let nodes = listing(added.collect(), deleted, changed).map(|it| ("nodes", it));
    let others = policies::sections(old, &mut before).into_iter().zip(policies::sections(new, &mut after));
    let others = others.filter_map(|((name, was), (_, is))| Some((name, difference(&was, &is)?)));
    Comparison {
        differences: nodes.into_iter().chain(others).collect(),
        outdated: outdated.into_iter().map(|node| graph.name_of(node).clone()).collect(),
    }
}

/// Whether its relationships can become the new ones while it runs. A new one is wired by the deployment,
/// and one to a node that goes is unwired with that. A new host, or another target in the place of one, is a change.
fn can_be_rewired(
    (old, node, was): (&Program, NodeId, &NodeSnapshot),
    (new, successor, is): (&Program, NodeId, &NodeSnapshot),
) -> bool {
    let host =
        |program: &Program, node| program.graph.hosts(node).next().map(|it| program.graph.label(it).clone());
    let is_gained = |link: &&Link| !was.relationships.contains_key(&new.graph.key_of(link.relationship));
    let gained: BTreeSet<&Text> =
        new.graph.written_links(successor).iter().filter(is_gained).map(|it| &it.requirement).collect();
    let stays_or_is_unwired = |link: &Link| {
        let key = old.graph.key_of(link.relationship);
        let needs_unwiring = [Side::Source, Side::Target]
            .iter()
            .any(|it| old.graph.implements(link, LinkOperation::Remove(*it)));
        match was.relationships.get(&key).zip(is.relationships.get(&key)) {
            Some((was, is)) => difference(was, is).is_none(),
            None if gained.contains(&link.requirement) => false,
            None => !needs_unwiring || new.graph.written_node_named(old.graph.label(link.target)).is_none(),
        }
    };
    host(old, node) == host(new, successor) && old.graph.written_links(node).iter().all(stays_or_is_unwired)
}

/// The nodes whose deployment waits for this one's.
fn dependents(program: &Program, node: NodeId) -> BTreeSet<NodeId> {
    let graph = &program.graph;
    let outgoing = graph.written_links(node).iter().map(|it| (it, Side::Source));
    let links = outgoing.chain(graph.written_incoming(node).map(|it| (it, Side::Target)));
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
