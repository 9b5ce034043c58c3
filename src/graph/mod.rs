//! The instance graph: links between nodes, their values, and the live attributes.

mod access;
mod activities;
mod addresses;
mod attributes;
mod bind;
mod changes;
mod checks;
mod choices;
mod dependencies;
mod detached;
mod entities;
mod entity_map;
mod fleet;
mod freshness;
mod initial_values;
mod iteration;
mod links;
mod locate;
mod missing;
mod names;
mod placement;
mod plan;
mod provenance;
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

use either::Either;
use foldhash::{HashMap, HashSet};
use index_vec::IndexVec;

pub use access::{Access, Bound, TemporalOp};
pub use addresses::{Addresses, host_in};
pub use attributes::{AttributeStore, Given, Refusal, Write, Written};
pub use bind::{Binder, Context};
pub use changes::Change;
pub use choices::Choice;
pub use dependencies::{Affected, Dependencies};
pub use detached::Detached;
pub use entity_map::EntityMap;
pub use freshness::{Freshness, Watch};
pub use names::{NameId, Names};
pub use placement::Placement;
pub use plan::{Act, LinkOperation, Plan, Scope};
pub use query::{QueryError, TextExpression};
pub use reads::Reads;
pub use temporal::TemporalState;
pub use view::{Staleness, View};

use crate::tosca::diagnostics::{Problems, Span};
use crate::tosca::template::{ClassId, EntityId, NodeId, Service, Side};
use crate::value::{Text, Value};

/// The nodes and relationships of an instance, with the values that its template gives them.
#[derive(Clone, Default)]
pub struct Graph {
    pub service: Service,
    fleet: fleet::Fleet,
    /// In the order of their sources.
    pub choices: Vec<Choice>,
    /// Nodes or relationships come and go at run time.
    is_dynamic: bool,
    /// The attribute in which added nodes differ from their prototype.
    tosca_id: Option<NameId>,
    links: IndexVec<NodeId, Vec<Link>>,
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
    initial_values: IndexVec<EntityId, Vec<initial_values::InitialValue>>,
    /// The properties that follow attributes on some entity.
    live_properties: HashSet<NameId>,
    groups: Vec<selections::Members>,
    selections: Vec<selections::Selected>,
    /// The validation clauses of a type's fields that read more than the value.
    validations: HashMap<ClassId, Vec<(Text, Bound)>>,
}

/// One relationship.
#[derive(Clone)]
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
    /// It only stands for the relationships that are made from it at run time.
    is_prototype: bool,
    pairing: Pairing,
    /// Those of a [`crate::format::ChosenLink`].
    number: u64,
    pub is_leaving: bool,
}

/// Which instances of its two ends a relationship of the template leads from and to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pairing {
    All,
    /// The two parts of each instance of a scaled template.
    SameInstance,
    Chosen,
}

impl Link {
    pub fn is_chosen(&self) -> bool {
        self.pairing == Pairing::Chosen
    }

    pub fn end(&self, side: Side) -> NodeId {
        if side == Side::Source { self.source } else { self.target }
    }
}

impl Graph {
    pub fn build(service: Service, names: &mut Names, problems: &mut Problems) -> Self {
        let is_dynamic = !service.prototypes.is_empty() || service.nodes.values().any(|it| it.follows);
        let mut graph = Self { service, is_dynamic, ..Self::default() };
        graph.node_samples = graph.one_of_each_type(graph.written_nodes());
        graph.tosca_id = Some(names.intern("tosca_id".into()));
        graph.gather_groups();
        graph.link(names, problems);
        graph.initial_value(names, problems);
        graph.validate(names, problems);
        graph.check(names, problems);
        graph
    }

    /// The nodes that there are now, in order.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + Clone {
        self.written_nodes().flat_map(|it| self.instances(it))
    }

    /// The template's nodes and prototypes.
    pub fn written_nodes(&self) -> impl ExactSizeIterator<Item = NodeId> + Clone + use<> {
        self.service.written_nodes().iter()
    }

    pub fn is_node(&self, entity: EntityId) -> bool {
        self.service.written_nodes().contains(entity)
    }

    pub fn name_of(&self, entity: EntityId) -> &Text {
        let added = entity.is_added().then(|| self.fleet.name_of(entity)).flatten();
        added.unwrap_or(&self.service.entities[entity].name)
    }

    pub fn node_names(&self) -> impl Iterator<Item = &Text> + Clone {
        self.nodes().map(|it| self.name_of(it))
    }

    pub fn node_named(&self, name: &str) -> Option<NodeId> {
        match self.written_node_named(name) {
            Some(node) => (!self.service.is_prototype(node)).then_some(node),
            None => self.fleet.keyed(name).filter(|it| self.is_node(*it) && !self.is_removed(*it)),
        }
    }

    pub fn written_node_named(&self, name: &str) -> Option<NodeId> {
        self.service.nodes.get_index_of(name).map(index_vec::Idx::from_usize)
    }

    /// The node of this name, or all those of the node template of this name.
    pub fn nodes_named(&self, name: &str) -> Option<Vec<NodeId>> {
        let of_template =
            || self.service.counted.get(name).map(|it| it.iter().flat_map(|it| self.instances(it)).collect());
        self.node_named(name).map(|node| vec![node]).or_else(of_template)
    }

    /// The relationships that the node has now. For a prototype, those that its instances get.
    pub fn links(&self, node: NodeId) -> impl Iterator<Item = &Link> + Clone {
        let is_prototype = self.service.is_prototype(node);
        let written = self.written_links(node).iter().filter(move |it| is_prototype || !it.is_prototype);
        written.chain(self.fleet.outgoing(node))
    }

    /// With those that lead to prototypes.
    pub fn written_links(&self, node: NodeId) -> &[Link] {
        self.links.get(node).filter(|_| !node.is_added()).map_or(&[], Vec::as_slice)
    }

    pub fn link_of(&self, relationship: EntityId) -> Option<&Link> {
        if relationship.is_added() {
            return self.fleet.link(relationship);
        }
        self.positions.get(&relationship).map(|(source, at)| &self.links[*source][*at])
    }

    pub fn incoming(&self, node: NodeId) -> impl Iterator<Item = &Link> {
        let is_prototype = self.service.is_prototype(node);
        self.written_incoming(node)
            .filter(move |it| is_prototype || !it.is_prototype)
            .chain(self.fleet.incoming(node))
    }

    pub fn written_incoming(&self, node: NodeId) -> impl Iterator<Item = &Link> {
        self.incoming.get(&node).into_iter().flatten().filter_map(|it| self.link_of(*it))
    }

    /// All that the node requires at any depth, or with `Side::Source`, all that requires it. They are in order.
    pub fn reachable(&self, node: NodeId, side: Side) -> Vec<NodeId> {
        let mut seen = HashSet::from_iter([node]);
        let mut open = vec![node];
        while let Some(next) = open.pop() {
            let links = match side {
                Side::Target => Either::Left(self.links(next)),
                Side::Source => Either::Right(self.incoming(next)),
            };
            open.extend(links.map(|it| it.end(side)).filter(|it| !self.is_removed(*it) && seen.insert(*it)));
        }
        let mut nodes: Vec<NodeId> = seen.into_iter().filter(|it| *it != node).collect();
        nodes.sort_unstable();
        nodes
    }

    pub fn relationships_of(&self, node: NodeId) -> Vec<EntityId> {
        self.links(node).chain(self.incoming(node)).map(|link| link.relationship).collect()
    }

    pub fn one_of_each_type(&self, nodes: impl Iterator<Item = NodeId>) -> Vec<NodeId> {
        let mut classes = HashSet::default();
        nodes.filter(|node| classes.insert(self.service.entities[*node].class)).collect()
    }

    /// The node that hosts this one, then its host, and so on.
    pub fn hosts(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        const MOST_HOSTS: usize = 64;
        let host_of = move |node: &NodeId| {
            let mut links = self.links(*node);
            links.find(|it| self.service.is_hosting(&it.requirement, it.relationship)).map(|link| link.target)
        };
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
        let link = if self.is_node(entity) { None } else { self.link_of(entity) };
        link.map_or_else(|| self.name_of(entity).clone(), |it| self.key_between(it, it.source, it.target))
    }

    fn key_between(&self, Link { requirement, repeat, .. }: &Link, source: NodeId, target: NodeId) -> Text {
        let suffix = if *repeat == 0 { String::new() } else { format!("/{repeat}") };
        format!("{}/{requirement}/{}{suffix}", self.name_of(source), self.name_of(target)).into()
    }

    /// It also finds a node that is leaving.
    pub fn keyed(&self, key: &str) -> Option<EntityId> {
        let written = || {
            self.written_relationship(key).filter(|it| self.link_of(*it).is_some_and(|it| !it.is_prototype))
        };
        self.node_named(key).or_else(|| self.fleet.keyed(key)).or_else(written)
    }

    fn written_relationship(&self, key: &str) -> Option<EntityId> {
        let index = || self.positions.keys().map(|it| (self.key_of(*it), *it)).collect();
        self.by_key.get_or_init(index).get(key).copied()
    }
}
