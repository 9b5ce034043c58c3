//! The committed attributes, for the API to read while the core writes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use dashmap::DashMap;
use serde::Serialize;
use tokio::sync::watch;

use crate::compile::Program;
use crate::format::Changes;
use crate::graph::{NameId, Reads, View};
use crate::tosca::template::NodeId;
use crate::value::{Table, Text, Value};

#[derive(Default)]
pub struct LiveView {
    program: watch::Sender<Option<Arc<Program>>>,
    has_derived: AtomicBool,
    /// The nodes that have an attribute which follows those of other entities.
    following_others: DashMap<NodeId, Reads, foldhash::fast::RandomState>,
    nodes: DashMap<Text, NodeView, foldhash::fast::RandomState>,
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
    attributes: Table<Value>,
}

impl LiveView {
    /// The template in force, without added nodes. `None` until an engine that joins a cluster has the template.
    pub fn program(&self) -> Option<Arc<Program>> {
        self.program.borrow().clone()
    }

    pub fn programs(&self) -> watch::Receiver<Option<Arc<Program>>> {
        self.program.subscribe()
    }

    pub fn node(&self, name: &str) -> Option<NodeView> {
        self.nodes.get(name).map(|it| it.value().clone())
    }

    /// In template order.
    pub fn names(&self) -> Vec<Text> {
        let mut nodes: Vec<(NodeId, Text)> =
            self.nodes.iter().map(|it| (it.index, it.name.clone())).collect();
        nodes.sort_unstable_by_key(|(index, _)| *index);
        nodes.into_iter().map(|(_, name)| name).collect()
    }

    pub fn rebuild(&self, program: &Arc<Program>, view: View<'_>) {
        self.nodes.retain(|name, _| view.graph.node_named(name).is_some());

        self.following_others.clear();
        self.has_derived.store(
            view.graph.written_nodes().any(|it| view.graph.has_derived_attributes(it)),
            Ordering::Relaxed,
        );

        view.graph.nodes().for_each(|node| self.refresh(view, node));
        self.program.send_replace(Some(program.clone()));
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
            }
            outdated.extend(node);
        }
        for record in &changes.attributes {
            if let Some(mut node) = self.nodes.get_mut(&record.node) {
                node.attributes.insert(record.name.clone(), view.graph.service.secrets.masked(&record.value));
            }
        }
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

        outdated.into_iter().for_each(|node| self.refresh(view, node));
    }

    fn refresh(&self, view: View<'_>, index: NodeId) {
        if view.graph.is_removed(index) {
            self.following_others.remove(&index);
            return;
        }
        let service = &view.graph.service;
        let (name, class) = (view.graph.name_of(index).clone(), service.class_of(index).name.clone());
        let (mut attributes, reads) = view.tracking_reads(|view| view.attributes(index));
        if !reads.is_within(index) {
            self.following_others.insert(index, reads);
        }
        attributes.values_mut().for_each(|it| *it = service.secrets.masked(it));
        self.nodes.insert(name.clone(), NodeView { index, name, class, attributes });
    }
}
