//! The instance graph: links between nodes, their values, and the live attributes.

mod bind;
mod checks;
mod links;
mod live;
mod locate;
mod order;
mod presets;
mod view;

use foldhash::HashMap;

pub use bind::{Binder, Bound, Owner, Place};
pub use live::{Given, Live, Refusal, Write};
pub use locate::Context;
pub use view::View;

use crate::source::{Problems, Span};
use crate::template::{EntityId, NodeId, Selector, Service};
use crate::value::Text;

/// The names of attributes and properties. An index into it is a [`NameId`].
pub type Names = indexmap::IndexSet<Text, foldhash::fast::RandomState>;
pub type NameId = usize;

/// Everything about an instance that events do not change.
pub struct Graph {
    pub service: Service,
    links: Vec<Vec<Link>>,
    /// The source and target of each relationship.
    ends: HashMap<EntityId, (NodeId, NodeId)>,
    presets: Vec<Vec<presets::Preset>>,
}

/// A requirement that is met.
pub struct Link {
    pub requirement: Text,
    pub target: NodeId,
    capability: Option<Text>,
    relationship: EntityId,
    span: Span,
}

impl Graph {
    pub fn build(service: Service, names: &mut Names, problems: &mut Problems) -> Self {
        let mut graph = Self { service, links: Vec::new(), ends: HashMap::default(), presets: Vec::new() };
        graph.link(problems);
        graph.preset(names, problems);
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

    /// The nodes that any of the selectors picks, in template order.
    pub fn select(&self, selectors: &[Selector]) -> Vec<NodeId> {
        let service = &self.service;
        let mut nodes = Vec::new();
        for selector in selectors {
            match *selector {
                Selector::Node(node) => nodes.push(node),
                Selector::Group(group) => nodes.extend(&service.groups[group].nodes),
                Selector::Class(class) => {
                    let is_member = |entity: EntityId| service.derives(service.entities[entity].class, class);
                    nodes.extend(self.nodes().filter(|node| is_member(*node)));
                    nodes.extend(
                        service.groups.values().filter(|it| is_member(it.entity)).flat_map(|it| &it.nodes),
                    );
                }
            }
        }
        nodes.sort_unstable();
        nodes.dedup();
        nodes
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

    pub fn is_compute(&self, node: NodeId) -> bool {
        self.service.derives_from_named(self.service.entities[node].class, "tosca.nodes.Compute")
    }
}
