//! The committed attributes, for the API to read while the core writes.

use std::sync::Arc;

use dashmap::DashMap;
use serde::Serialize;
use tokio::sync::watch;

use crate::compile::Program;
use crate::format::Changes;
use crate::graph::View;
use crate::tosca::template::NodeId;
use crate::value::{Table, Text, Value};

#[derive(Default)]
pub struct LiveView {
    /// With the nodes that have an attribute which follows others.
    program: watch::Sender<Option<(Arc<Program>, Vec<NodeId>)>>,
    nodes: DashMap<Text, NodeView, foldhash::fast::RandomState>,
}

#[derive(Clone, Serialize)]
pub struct NodeView {
    #[serde(skip)]
    index: NodeId,
    name: Text,
    #[serde(rename = "type")]
    class: Text,
    attributes: Table<Value>,
}

impl LiveView {
    /// `None` until an engine that joins a cluster has the template.
    pub fn program(&self) -> Option<Arc<Program>> {
        self.program.borrow().as_ref().map(|it| it.0.clone())
    }

    pub fn node(&self, name: &str) -> Option<NodeView> {
        self.nodes.get(name).map(|it| it.value().clone())
    }

    /// In template order.
    pub fn nodes(&self) -> Vec<NodeView> {
        let mut nodes: Vec<NodeView> = self.nodes.iter().map(|it| it.value().clone()).collect();
        nodes.sort_unstable_by_key(|node| node.index);
        nodes
    }

    pub fn rebuild(&self, program: &Arc<Program>, view: View<'_>) {
        self.nodes.retain(|name, _| view.graph.node_named(name).is_some());
        view.graph.nodes().for_each(|node| self.refresh(view, node));
        self.program.send_replace(Some((program.clone(), view.graph.nodes_with_derived_attributes())));
    }

    pub fn update(&self, view: View<'_>, changes: &Changes) {
        for record in &changes.attributes {
            if let Some(mut node) = self.nodes.get_mut(&record.node) {
                node.attributes.insert(record.name.clone(), view.graph.service.secrets.masked(&record.value));
            }
        }
        let forgotten = changes.forgotten.iter().filter_map(|name| view.graph.node_named(name));
        let program = self.program.borrow();
        let derived =
            program.iter().filter(|_| !changes.attributes.is_empty()).flat_map(|it| it.1.iter().copied());
        forgotten.chain(derived).for_each(|node| self.refresh(view, node));
    }

    fn refresh(&self, view: View<'_>, index: NodeId) {
        let service = &view.graph.service;
        let (name, class) = (service.name_of(index).clone(), service.class_of(index).name.clone());
        let mut attributes = view.attributes(index);
        attributes.values_mut().for_each(|it| *it = service.secrets.masked(it));
        self.nodes.insert(name.clone(), NodeView { index, name, class, attributes });
    }
}
