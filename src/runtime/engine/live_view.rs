//! The committed attributes, for the API to read while the core writes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use dashmap::DashMap;
use foldhash::HashSet;
use serde::Serialize;
use tokio::sync::watch;

use crate::compile::Program;
use crate::format::Changes;
use crate::graph::{NameId, Reads, View};
use crate::tosca::template::{LABELS, NodeId};
use crate::value::{Text, Value};

/// Senders choose the names of undeclared attributes, so there may be any number of different lists.
const MOST_NAME_LISTS: usize = 1_024;

#[derive(Default)]
pub struct LiveView {
    program: watch::Sender<Option<Arc<Program>>>,
    has_derived: AtomicBool,
    /// The nodes that have an attribute which follows those of other entities.
    following_others: DashMap<NodeId, Reads, foldhash::fast::RandomState>,
    nodes: DashMap<Text, Box<NodeView>, foldhash::fast::RandomState>,
    index: Mutex<Index>,
    /// The lists of attribute names that nodes have had lately.
    name_lists: Mutex<HashSet<Arc<[Text]>>>,
}

/// What lets a page or a summary cost the same in a fleet of any size.
#[derive(Default)]
struct Index {
    names: BTreeMap<NodeId, Text>,
    /// By type and state.
    counts: BTreeMap<(Text, Text), usize>,
}

impl Index {
    fn add(&mut self, node: &NodeView) {
        self.names.insert(node.index, node.name.clone());
        *self.counts.entry(node.group()).or_default() += 1;
    }

    fn remove(&mut self, node: &NodeView) {
        self.names.remove(&node.index);
        self.counts.entry(node.group()).and_modify(|it| *it = it.saturating_sub(1));
    }
}

#[derive(Clone, Serialize, utoipa::ToSchema)]
#[schema(as = Node)]
pub struct NodeView {
    #[serde(skip)]
    index: NodeId,
    name: Text,
    #[serde(rename = "type")]
    class: Text,
    #[schema(value_type = Object)]
    attributes: Attributes,
}

/// Nodes with the same attributes share the list of their names.
#[derive(Clone)]
struct Attributes {
    names: Arc<[Text]>,
    values: Box<[Value]>,
}

impl Serialize for Attributes {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.names.iter().zip(&self.values))
    }
}

impl NodeView {
    fn get(&self, name: &str) -> Option<&Value> {
        let Attributes { names, values } = &self.attributes;
        values.get(names.iter().position(|it| **it == *name)?)
    }

    fn group(&self) -> (Text, Text) {
        let state = self.get("state").and_then(Value::as_text).unwrap_or("unknown");
        (self.class.clone(), state.into())
    }

    /// Whether each word, which is in lower case, is part of its name, its type, its state or a label's value.
    pub fn fits(&self, words: &[String]) -> bool {
        let (class, state) = self.group();
        let labels = self.get(LABELS).map(Value::to_string).unwrap_or_default();
        let text = format!("{} {class} {state} {labels}", self.name).to_lowercase();
        words.iter().all(|it| text.contains(it))
    }
}

impl LiveView {
    fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many nodes have each type and state.
    pub fn counts(&self) -> Vec<(Text, Text, usize)> {
        let index = self.index();
        index
            .counts
            .iter()
            .filter(|it| *it.1 > 0)
            .map(|((class, state), count)| (class.clone(), state.clone(), *count))
            .collect()
    }

    /// The template in force, without added nodes. `None` until an engine that joins a cluster has the template.
    pub fn program(&self) -> Option<Arc<Program>> {
        self.program.borrow().clone()
    }

    pub fn programs(&self) -> watch::Receiver<Option<Arc<Program>>> {
        self.program.subscribe()
    }

    pub fn node(&self, name: &str) -> Option<NodeView> {
        self.nodes.get(name).map(|it| NodeView::clone(it.value()))
    }

    /// In template order, from the first or from the one after that node. `None` if that is unknown.
    pub fn names(&self, after: Option<&str>) -> Option<impl Iterator<Item = Text>> {
        const AT_A_TIME: usize = 256;
        let mut start = match after {
            Some(name) => Bound::Excluded(self.nodes.get(name)?.index),
            None => Bound::Unbounded,
        };
        // The engine waits for the lock, so it is never held for long.
        let piece = move || {
            let piece: Vec<(NodeId, Text)> = self
                .index()
                .names
                .range((start, Bound::Unbounded))
                .take(AT_A_TIME)
                .map(|(id, name)| (*id, name.clone()))
                .collect();
            start = Bound::Excluded(piece.last()?.0);
            Some(piece)
        };
        Some(std::iter::from_fn(piece).flatten().map(|it| it.1))
    }

    pub fn rebuild(&self, program: &Arc<Program>, view: View<'_>) {
        self.nodes.retain(|name, _| view.graph.node_named(name).is_some());

        self.following_others.clear();
        self.has_derived.store(
            view.graph.written_nodes().any(|it| view.graph.has_derived_attributes(it)),
            Ordering::Relaxed,
        );

        // Positions may have changed, so the index is made apart and takes the old one's place whole.
        let mut index = Index::default();
        for node in view.graph.nodes().filter_map(|node| self.look_at(view, node)) {
            index.add(&node);
            self.nodes.insert(node.name.clone(), node);
        }
        *self.index() = index;
        self.program.send_replace(Some(program.clone()));
    }

    /// When not, [`Self::set_attributes`] does all that [`Self::update`] would.
    pub fn needs_graph_for(&self, changes: &Changes) -> bool {
        changes.template.is_some()
            || !changes.forgotten.is_empty()
            || !changes.dropped_attributes.is_empty()
            || changes.nodes.iter().any(|it| it.added.is_some())
            || (self.has_derived.load(Ordering::Relaxed) && !changes.attributes.is_empty())
    }

    pub fn set_attributes(&self, changes: &Changes) {
        let Some(program) = self.program() else { return };
        for record in &changes.attributes {
            let Some(mut node) = self.nodes.get_mut(&record.node) else { continue };
            let value = program.graph.service.secrets.masked(&record.value);
            if &*record.name == "state" {
                let mut index = self.index();
                index.remove(&node);
                self.set(&mut node.attributes, &record.name, value);
                index.add(&node);
            } else {
                self.set(&mut node.attributes, &record.name, value);
            }
        }
    }

    fn set(&self, Attributes { names, values }: &mut Attributes, name: &Text, value: Value) {
        match names.iter().position(|it| it == name) {
            Some(at) => values[at] = value,
            None => {
                *names = self.shared(&[names, std::slice::from_ref(name)].concat());
                *values = std::mem::take(values).into_iter().chain([value]).collect();
            }
        }
    }

    fn shared(&self, names: &[Text]) -> Arc<[Text]> {
        let mut lists = self.name_lists.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = lists.get(names) {
            return known.clone();
        } else if lists.len() == MOST_NAME_LISTS {
            lists.clear();
        }
        let list: Arc<[Text]> = names.into();
        lists.insert(list.clone());
        list
    }

    pub fn update(&self, view: View<'_>, changes: &Changes) {
        let graph = view.graph;
        let added = || changes.nodes.iter().filter(|it| it.added.is_some()).map(|it| &it.node);
        let mut outdated = BTreeSet::new();
        for name in
            changes.forgotten.iter().chain(added()).chain(changes.dropped_attributes.iter().map(|it| &it.0))
        {
            let node = graph.node_named(name);
            if let Some((_, gone)) = self.nodes.remove_if(name, |_, _| node.is_none()) {
                self.following_others.remove(&gone.index);
                self.index().remove(&gone);
            }
            outdated.extend(node);
        }
        self.set_attributes(changes);
        if self.has_derived.load(Ordering::Relaxed) {
            let names = &view.attribute_store.names;
            let written = changes
                .attributes
                .iter()
                .filter_map(|it| view.graph.keyed(&it.node).zip(names.id_of(&it.name)));
            let written: Vec<(NodeId, NameId)> = written.collect();
            outdated.extend(
                written
                    .iter()
                    .map(|it| it.0)
                    .filter(|it| graph.is_node(*it) && graph.has_derived_attributes(*it)),
            );
            let is_touched = |reads: &Reads| {
                !changes.forgotten.is_empty()
                    || (reads.has_fleet && added().next().is_some())
                    || written.iter().any(|(entity, name)| reads.may_include(*entity, *name))
            };
            outdated
                .extend(self.following_others.iter().filter(|it| is_touched(it.value())).map(|it| *it.key()));
        }

        for node in outdated {
            self.refresh(view, node);
        }
    }

    fn refresh(&self, view: View<'_>, id: NodeId) {
        let Some(node) = self.look_at(view, id) else { return };
        let mut entry = self.nodes.entry(node.name.clone());
        let mut index = self.index();
        if let dashmap::Entry::Occupied(earlier) = &mut entry {
            index.remove(earlier.get());
        }
        index.add(&node);
        entry.insert(node);
    }

    fn look_at(&self, view: View<'_>, index: NodeId) -> Option<Box<NodeView>> {
        if view.graph.is_removed(index) {
            self.following_others.remove(&index);
            return None;
        }
        let service = &view.graph.service;
        let name = view.graph.name_of(index).clone();
        let class = service.class_of(index).name.clone();
        let (attributes, reads) = view.tracking_reads(|view| view.attributes(index));
        if !reads.is_within(index) {
            self.following_others.insert(index, reads);
        }
        let names: Vec<Text> = attributes.keys().cloned().collect();
        let values = attributes.values().map(|it| service.secrets.masked(it)).collect();
        let attributes = Attributes { names: self.shared(&names), values };
        Some(Box::new(NodeView { index, name, class, attributes }))
    }
}
