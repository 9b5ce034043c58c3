//! The nodes that are added and removed at run time. Each is an instance of a prototype, and shares all
//! that was compiled for that. So a change costs what the node and its relationships hold, and no more.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::initial_values::Setting;
use super::{Graph, Link};
use crate::format::{Addition, NodeRecord};
use crate::tosca::template::{EntityId, MAX_RELATIONSHIPS, NodeId};
use crate::value::{Text, Value};

#[derive(Clone, Default)]
pub(super) struct Fleet {
    nodes: HashMap<NodeId, AddedNode>,
    /// Those that are not leaving, and how many of them each prototype has.
    present: BTreeSet<NodeId>,
    counts: HashMap<NodeId, usize>,
    links: HashMap<EntityId, Link>,
    /// The relationships by their source, and by their target.
    outgoing: BTreeSet<(NodeId, EntityId)>,
    incoming: BTreeSet<(NodeId, EntityId)>,
    by_key: HashMap<Text, EntityId>,
    last_instance: u32,
}

#[derive(Clone)]
struct AddedNode {
    name: Text,
    addition: Addition,
    tosca_id: Setting,
}

fn of_node(node: NodeId) -> RangeInclusive<(NodeId, EntityId)> {
    (node, EntityId::FIRST)..=(node, EntityId::LAST)
}

impl Fleet {
    pub fn name_of(&self, node: NodeId) -> Option<&Text> {
        self.nodes.get(&node).map(|it| &it.name)
    }

    pub fn tosca_id(&self, node: NodeId) -> Option<&Setting> {
        self.nodes.get(&node).map(|it| &it.tosca_id)
    }

    pub fn keyed(&self, key: &str) -> Option<EntityId> {
        self.by_key.get(key).copied()
    }

    pub fn link(&self, relationship: EntityId) -> Option<&Link> {
        self.links.get(&relationship)
    }

    pub fn outgoing(&self, node: NodeId) -> impl Iterator<Item = &Link> + Clone {
        self.outgoing.range(of_node(node)).filter_map(|(_, it)| self.link(*it))
    }

    pub fn incoming(&self, node: NodeId) -> impl Iterator<Item = &Link> + Clone {
        self.incoming.range(of_node(node)).filter_map(|(_, it)| self.link(*it))
    }

    fn next_instance(&mut self, prototype: EntityId) -> EntityId {
        self.last_instance += 1;
        prototype.instance(self.last_instance)
    }
}

impl Graph {
    pub fn has_prototypes(&self) -> bool {
        !self.service.prototypes.is_empty()
    }

    pub fn prototype_named(&self, name: &str) -> Option<NodeId> {
        self.service.nodes_named(name)?.only().filter(|it| self.service.is_prototype(*it))
    }

    /// The instances of a prototype, oldest first. Any other node stands for itself.
    pub fn instances(&self, written: NodeId) -> impl Iterator<Item = NodeId> + Clone {
        let is_prototype = self.service.is_prototype(written);
        let added = is_prototype.then(|| self.fleet.present.range(written..=written.instance(u32::MAX)));
        (!is_prototype).then_some(written).into_iter().chain(added.into_iter().flatten().copied())
    }

    pub fn instance_count(&self, prototype: NodeId) -> usize {
        self.fleet.counts.get(&prototype).copied().unwrap_or_default()
    }

    pub fn node_count(&self) -> usize {
        self.service.nodes.len() - self.service.prototypes.len() + self.fleet.present.len()
    }

    /// `None` for what the template names.
    pub fn addition_of(&self, node: NodeId) -> Option<&Addition> {
        self.fleet.nodes.get(&node).map(|it| &it.addition)
    }

    /// Whether it was added, and has been removed since.
    pub fn is_removed(&self, node: NodeId) -> bool {
        node.is_added() && self.addition_of(node).is_none_or(|it| it.is_leaving)
    }

    /// Whether so many more instances of the prototype, with their relationships, stay within the limits.
    pub fn has_room_for(&self, prototype: NodeId, count: usize) -> bool {
        let peers = |link: &Link| {
            let other = if link.source == prototype { link.target } else { link.source };
            if self.service.is_prototype(other) { self.instance_count(other) + count } else { 1 }
        };
        let links = count * self.prototype_links(prototype).map(peers).sum::<usize>();
        self.positions.len() + self.fleet.links.len() + links <= MAX_RELATIONSHIPS
            && u32::try_from(self.fleet.last_instance as usize + count + links).is_ok()
    }

    /// It gets each relationship that the template gives its prototype, from and to every node that is there.
    pub fn add_node(&mut self, prototype: NodeId, name: Text, addition: Addition) -> NodeId {
        let node = self.fleet.next_instance(prototype);
        let mut ends = Vec::new();
        for link in self.prototype_links(prototype) {
            if link.source == prototype {
                ends.extend(self.instances(link.target).map(|target| (link.clone(), node, target)));
            }
            if link.target == prototype {
                ends.extend(self.instances(link.source).map(|source| (link.clone(), source, node)));
            }
        }
        let tosca_id = Setting::Constant(Value::Text(name.clone()));
        self.fleet.by_key.insert(name.clone(), node);
        self.fleet.nodes.insert(node, AddedNode { name, addition, tosca_id });
        self.fleet.present.insert(node);
        *self.fleet.counts.entry(prototype).or_default() += 1;
        self.every_node.take();
        for (link, source, target) in ends {
            let relationship = self.fleet.next_instance(link.relationship);
            let name =
                format!("{}.{}[{}]", self.name_of(source), link.requirement, self.name_of(target)).into();
            self.fleet.links.insert(relationship, Link { source, target, relationship, name, ..link });
            self.fleet.outgoing.insert((source, relationship));
            self.fleet.incoming.insert((target, relationship));
            self.fleet.by_key.insert(self.key_of(relationship), relationship);
        }
        node
    }

    /// No name, selection or event reaches it from now on. Its relationships stay, to be unwired.
    pub fn mark_leaving(&mut self, node: NodeId) {
        self.fleet.nodes.entry(node).and_modify(|it| it.addition.is_leaving = true);
        if self.fleet.present.remove(&node) {
            self.fleet.counts.entry(node.prototype()).and_modify(|count| *count -= 1);
        }
        self.every_node.take();
    }

    pub fn remove_node(&mut self, node: NodeId) {
        self.mark_leaving(node);
        for relationship in self.relationships_of(node) {
            self.fleet.by_key.remove(&self.key_of(relationship));
            if let Some(Link { source, target, .. }) = self.fleet.links.remove(&relationship) {
                self.fleet.outgoing.remove(&(source, relationship));
                self.fleet.incoming.remove(&(target, relationship));
            }
        }
        if let Some(AddedNode { name, .. }) = self.fleet.nodes.remove(&node) {
            self.fleet.by_key.remove(&name);
        }
    }

    /// Takes stored nodes in. One whose node template is gone, or whose name the template has taken, stays out.
    pub fn restore_nodes(&mut self, records: &[NodeRecord]) {
        let mut added: Vec<_> =
            records.iter().filter_map(|it| Some((&it.node, it.added.as_ref()?))).collect();
        added.sort_unstable_by_key(|(_, addition)| addition.number);
        for (name, addition) in &added {
            if let Some(prototype) =
                self.prototype_named(&addition.template).filter(|_| !self.is_name_taken(name))
            {
                self.add_node(prototype, Text::clone(name), Addition::clone(addition));
            }
        }
        for (name, _) in added.iter().filter(|(_, addition)| addition.is_leaving) {
            self.fleet.keyed(name).into_iter().for_each(|node| self.mark_leaving(node));
        }
    }

    pub fn is_name_taken(&self, name: &str) -> bool {
        self.service.nodes_named(name).is_some()
            || self.service.groups.contains_key(name)
            || self.keyed(name).is_some()
    }

    /// Whether `other`, which is of another version of the template, has the entity or could take it in.
    pub fn has_counterpart(&self, entity: EntityId, other: &Self) -> bool {
        let key = self.key_of(entity.prototype());
        match (entity.is_added(), self.is_node(entity)) {
            (false, _) => other.keyed(&key).is_some(),
            (true, true) => {
                other.prototype_named(&key).is_some() || other.node_named(self.name_of(entity)).is_some()
            }
            (true, false) => other.written_relationship(&key).is_some(),
        }
    }

    /// The template's relationships that have the prototype at one end, or at both.
    fn prototype_links(&self, prototype: NodeId) -> impl Iterator<Item = &Link> {
        let incoming = self.written_incoming(prototype).filter(move |it| it.source != prototype);
        self.written_links(prototype).iter().chain(incoming)
    }

    /// Whether the node's relationships may change at run time.
    pub(super) fn has_changing_links(&self, node: NodeId) -> bool {
        self.has_prototypes()
            && self
                .written_links(node.prototype())
                .iter()
                .chain(self.written_incoming(node.prototype()))
                .any(|it| it.is_prototype)
    }
}
