//! The instance graph: links between nodes, their values, and the live attributes.

mod access;
mod addresses;
mod attributes;
mod bind;
mod checks;
mod entities;
mod initial_values;
mod iteration;
mod links;
mod locate;
mod missing;
mod placement;
mod plan;
mod query;
mod questions;
mod reads;
mod selections;
mod settle;
mod temporal;
mod validations;
mod view;
mod workflows;

use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};

pub use access::{Access, Bound, TemporalOp};
pub use addresses::Addresses;
pub use attributes::{AttributeStore, Given, Refusal, Write, Written};
pub use bind::{Binder, Context};
pub use placement::Placement;
pub use plan::{Act, LinkOperation, Plan, Scope};
pub use query::{QueryError, TextExpression};
pub use reads::Reads;
pub use temporal::TemporalState;
pub use view::{Staleness, View};

use crate::tosca::diagnostics::{Problems, Span};
use crate::tosca::template::{ClassId, EntityId, NodeId, Service, Side};
use crate::value::{Text, Value};

/// The names of attributes and properties. An index into it is a [`NameId`].
pub type Names = indexmap::IndexSet<Text, foldhash::fast::RandomState>;
pub type NameId = usize;

/// Everything about an instance that events do not change.
#[derive(Default)]
pub struct Graph {
    pub service: Service,
    links: Vec<Vec<Link>>,
    /// For each relationship, its source and its place among the source's links.
    positions: HashMap<EntityId, (NodeId, usize)>,
    incoming: HashMap<NodeId, Vec<EntityId>>,
    /// The first relationship that each relationship template makes.
    first_uses: HashMap<EntityId, EntityId>,
    by_key: OnceLock<HashMap<Text, EntityId>>,
    /// How much relationships take from a node's property.
    allocated: HashMap<(NodeId, Text), Value>,
    /// One node of each type, and one relationship of each form. Expressions are checked on these.
    node_samples: Vec<NodeId>,
    link_samples: Vec<EntityId>,
    every_node: OnceLock<Value>,
    initial_values: Vec<Vec<initial_values::InitialValue>>,
    /// The properties that follow attributes on some entity.
    live_properties: HashSet<NameId>,
    /// For each group, the members that it names, in order, and its selections.
    groups: Vec<(Vec<NodeId>, Vec<usize>)>,
    selections: Vec<selections::Selected>,
    /// The validation clauses of a type's fields that read more than the value.
    validations: HashMap<ClassId, Vec<(Text, Bound)>>,
}

/// One relationship.
pub struct Link {
    pub requirement: Text,
    pub source: NodeId,
    pub target: NodeId,
    pub relationship: EntityId,
    capability: Option<Text>,
    /// Such as `app.database`, and `app.database[1]` for the second.
    name: Text,
    index: usize,
    /// How many before it have the same requirement and target.
    repeat: usize,
    /// Where its requirement stands among the source's.
    order: usize,
    span: Span,
}

impl Link {
    pub fn end(&self, side: Side) -> NodeId {
        if side == Side::Source { self.source } else { self.target }
    }
}

impl Graph {
    pub fn build(service: Service, names: &mut Names, problems: &mut Problems) -> Self {
        let mut graph = Self { service, ..Self::default() };
        graph.node_samples = graph.one_of_each_type(graph.nodes());
        graph.gather_groups();
        graph.link(names, problems);
        graph.initial_value(names, problems);
        graph.validate(names, problems);
        graph.check(names, problems);
        graph
    }

    pub fn nodes(&self) -> std::ops::Range<NodeId> {
        0..self.service.nodes.len()
    }

    pub fn node_named(&self, name: &str) -> Option<NodeId> {
        self.service.nodes.get_index_of(name)
    }

    pub fn links(&self, node: NodeId) -> &[Link] {
        self.links.get(node).map_or(&[], Vec::as_slice)
    }

    pub fn link_of(&self, relationship: EntityId) -> Option<&Link> {
        self.positions.get(&relationship).map(|(source, at)| &self.links[*source][*at])
    }

    pub fn incoming(&self, node: NodeId) -> impl Iterator<Item = &Link> {
        self.incoming.get(&node).into_iter().flatten().filter_map(|it| self.link_of(*it))
    }

    pub fn one_of_each_type(&self, nodes: impl Iterator<Item = NodeId>) -> Vec<NodeId> {
        let mut classes = HashSet::default();
        nodes.filter(|node| classes.insert(self.service.entities[*node].class)).collect()
    }

    /// The node that hosts this one, then its host, and so on.
    pub fn hosts(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        const MOST_HOSTS: usize = 64;
        let is_hosting = |link: &&Link| {
            let class = self.service.entities[link.relationship].class;
            &*link.requirement == "host"
                || self.service.derives_from_named(class, "tosca.relationships.HostedOn")
        };
        let host_of = move |node: &NodeId| self.links(*node).iter().find(is_hosting).map(|link| link.target);
        std::iter::successors(host_of(&node), host_of).take(MOST_HOSTS)
    }

    /// TOSCA 2.0 has no normative types, so a template's own `Compute` counts too.
    pub fn is_compute(&self, node: NodeId) -> bool {
        let mut names = self.service.class_of(node).lineage.iter().map(|it| &*self.service.classes[*it].name);
        names.any(|name| matches!(name.rsplit(':').next(), Some("tosca.nodes.Compute" | "Compute")))
    }

    /// The name under which a node or a relationship is stored, which a change elsewhere in the
    /// template leaves as it is.
    pub fn key_of(&self, entity: EntityId) -> Text {
        let name = |entity| self.service.name_of(entity);
        let link = if self.nodes().contains(&entity) { None } else { self.link_of(entity) };
        let Some(Link { source, requirement, target, repeat, .. }) = link else {
            return name(entity).clone();
        };
        let suffix = if *repeat == 0 { String::new() } else { format!("/{repeat}") };
        format!("{}/{requirement}/{}{suffix}", name(*source), name(*target)).into()
    }

    pub fn keyed(&self, key: &str) -> Option<EntityId> {
        let index = || self.positions.keys().map(|it| (self.key_of(*it), *it)).collect();
        self.node_named(key).or_else(|| self.by_key.get_or_init(index).get(key).copied())
    }
}
