//! The nodes that are added and removed at run time. Each is an instance of a prototype, and shares all
//! that was compiled for that. So a change costs what the node and its relationships hold, and no more.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::initial_values::Setting;
use super::{Choice, Graph, Link, Pairing};
use crate::format::{Addition, ChosenLink, NodeRecord};
use crate::tosca::template::{EntityId, MAX_RELATIONSHIPS, NodeId};
use crate::value::{DenseMap, Text, Value};

#[derive(Clone, Default)]
pub(super) struct Fleet {
    nodes: DenseMap<NodeId, AddedNode>,
    /// Those that are not leaving, and how many of them each prototype has.
    present: BTreeSet<NodeId>,
    counts: HashMap<NodeId, usize>,
    links: HashMap<EntityId, Link>,
    /// The relationships by their source, and by their target.
    outgoing: BTreeSet<(NodeId, EntityId)>,
    incoming: BTreeSet<(NodeId, EntityId)>,
    by_key: HashMap<Text, EntityId>,
    /// The names of the targets that found items give, each with the node that gives it.
    named: BTreeSet<(Text, NodeId)>,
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

    fn index_targets(&mut self, node: NodeId, is_there: bool) {
        let ties = self.nodes.get(&node).and_then(|it| it.addition.ties.clone());
        for (_, name) in ties.iter().flat_map(|it| &it.targets) {
            let entry = (name.clone(), node);
            if is_there {
                self.named.insert(entry)
            } else {
                self.named.remove(&entry)
            };
        }
    }

    fn next_instance(&mut self, prototype: EntityId) -> EntityId {
        self.last_instance += 1;
        prototype.instance(self.last_instance)
    }
}

impl Graph {
    pub fn is_dynamic(&self) -> bool {
        self.is_dynamic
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

    /// In no order.
    pub fn leaving_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.fleet.nodes.iter().filter(|it| it.1.addition.is_leaving).map(|it| *it.0)
    }

    /// Whether it was added, and has been removed since.
    pub fn is_removed(&self, node: NodeId) -> bool {
        node.is_added() && self.addition_of(node).is_none_or(|it| it.is_leaving)
    }

    /// Whether so many more instances of the prototype, with their relationships, stay within the limits.
    pub fn has_room_for(&self, prototype: NodeId, count: usize) -> bool {
        let peers = |link: &Link| {
            let other = if link.source == prototype { link.target } else { link.source };
            let is_many = link.pairing == Pairing::All && self.service.is_prototype(other);
            if is_many { self.instance_count(other) + count } else { 1 }
        };
        let links =
            count * self.prototype_links(prototype).filter(|it| !it.is_chosen()).map(peers).sum::<usize>();
        self.positions.len() + self.fleet.links.len() + links <= MAX_RELATIONSHIPS
            && u32::try_from(self.fleet.last_instance as usize + count + links).is_ok()
    }

    /// It gets each relationship that the template gives its prototype, from and to every node that is there.
    pub fn add_node(&mut self, prototype: NodeId, name: Text, addition: Addition) -> NodeId {
        let node = self.fleet.next_instance(prototype);
        let mut ends = Vec::new();
        for link in self.prototype_links(prototype).filter(|it| !it.is_chosen()) {
            let peers = |other: NodeId| match link.pairing {
                Pairing::SameInstance => {
                    Vec::from_iter(addition.index.and_then(|it| self.scaled_part(other, it)))
                }
                _ => self.instances(other).collect(),
            };
            if link.source == prototype {
                ends.extend(peers(link.target).into_iter().map(|target| (link.clone(), node, target)));
            }
            if link.target == prototype {
                ends.extend(peers(link.source).into_iter().map(|source| (link.clone(), source, node)));
            }
        }
        let tosca_id = Setting::Constant(Value::Text(name.clone()));
        self.fleet.by_key.insert(name.clone(), node);
        self.fleet.nodes.insert(node, AddedNode { name, addition, tosca_id });
        self.fleet.present.insert(node);
        *self.fleet.counts.entry(prototype).or_default() += 1;
        self.every_node.take();
        self.fleet.index_targets(node, true);
        for (link, source, target) in ends {
            self.add_link(link, source, target);
        }
        node
    }

    fn add_link(&mut self, prototype: Link, source: NodeId, target: NodeId) -> EntityId {
        let relationship = self.fleet.next_instance(prototype.relationship);
        let name =
            format!("{}.{}[{}]", self.name_of(source), prototype.requirement, self.name_of(target)).into();
        self.fleet.links.insert(relationship, Link { source, target, relationship, name, ..prototype });
        self.fleet.by_key.insert(self.key_of(relationship), relationship);
        self.set_link_leaving(relationship, false);
        relationship
    }

    pub fn change_addition(&mut self, node: NodeId, change: impl FnOnce(&mut Addition)) {
        self.fleet.index_targets(node, false);
        self.fleet.nodes.entry(node).and_modify(|it| change(&mut it.addition));
        self.fleet.index_targets(node, true);
    }

    /// The node that a scaled template's instance of this number has of that part.
    pub fn scaled_part(&self, part: NodeId, index: u32) -> Option<NodeId> {
        self.fleet.keyed(&format!("{}_{index}", self.name_of(part))).filter(|it| it.prototype() == part)
    }

    pub(super) fn sources_naming<'a>(&'a self, name: &Text) -> impl Iterator<Item = NodeId> + use<'a> {
        self.fleet.named.range((name.clone(), NodeId::FIRST)..=(name.clone(), NodeId::LAST)).map(|it| it.1)
    }

    /// It may be leaving.
    pub(super) fn chosen_link(&self, choice: &Choice, source: NodeId, target: NodeId) -> Option<&Link> {
        let prototype = self.link_of(*choice.candidates.get(&target.prototype())?)?;
        self.fleet.link(self.fleet.keyed(&self.key_between(prototype, source, target))?)
    }

    /// Makes the relationship, or keeps the one that was leaving. `None` past the limit.
    pub fn choose_link(
        &mut self,
        choice: usize,
        (source, target): (NodeId, NodeId),
        number: u64,
    ) -> Option<EntityId> {
        let choice = &self.choices[choice];
        if let Some(relationship) = self.chosen_link(choice, source, target).map(|it| it.relationship) {
            self.set_link_leaving(relationship, false);
            return Some(relationship);
        }
        let prototype =
            Link { number, ..self.link_of(*choice.candidates.get(&target.prototype())?)?.clone() };
        let has_room = self.positions.len() + self.fleet.links.len() < MAX_RELATIONSHIPS
            && self.fleet.last_instance < u32::MAX;
        has_room.then(|| self.add_link(prototype, source, target))
    }

    /// No expression finds one that is leaving. It stays for the runs that unwire it.
    pub fn set_link_leaving(&mut self, relationship: EntityId, is_leaving: bool) {
        let Fleet { links, outgoing, incoming, .. } = &mut self.fleet;
        let Some(link) = links.get_mut(&relationship) else { return };
        link.is_leaving = is_leaving;
        for (index, end) in [(outgoing, link.source), (incoming, link.target)] {
            if is_leaving {
                index.remove(&(end, relationship))
            } else {
                index.insert((end, relationship))
            };
        }
    }

    pub fn remove_link(&mut self, relationship: EntityId) {
        self.set_link_leaving(relationship, true);
        if self.fleet.links.contains_key(&relationship) {
            self.fleet.by_key.remove(&self.key_of(relationship));
            self.fleet.links.remove(&relationship);
        }
    }

    /// What is stored of a relationship that was chosen.
    pub fn chosen_record(&self, relationship: EntityId) -> Option<Box<ChosenLink>> {
        let link = self.fleet.link(relationship).filter(|it| it.is_chosen())?;
        let [source, target] = [link.source, link.target].map(|it| self.name_of(it).clone());
        let Link { repeat, number, is_leaving, .. } = *link;
        Some(Box::new(ChosenLink {
            source,
            requirement: link.requirement.clone(),
            target,
            repeat,
            number,
            is_leaving,
        }))
    }

    fn restore_link(&mut self, stored: &ChosenLink) -> Option<()> {
        let source = self.keyed(&stored.source)?;
        let target = self.keyed(&stored.target)?;
        let is_meant = |choice: &usize| {
            let prototype =
                self.choices[*choice].candidates.get(&target.prototype()).and_then(|it| self.link_of(*it));
            prototype.is_some_and(|it| it.requirement == stored.requirement && it.repeat == stored.repeat)
        };
        let relationship =
            self.choose_link(self.choices_of(source).find(is_meant)?, (source, target), stored.number)?;
        self.set_link_leaving(relationship, stored.is_leaving);
        Some(())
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
        for it in self.relationships_of(node) {
            self.remove_link(it);
        }
        self.fleet.index_targets(node, false);
        if let Some(AddedNode { name, .. }) = self.fleet.nodes.swap_remove(&node) {
            self.fleet.by_key.remove(&name);
        }
    }

    /// Takes stored nodes in. One whose node template is gone, or whose name the template has taken, stays out.
    pub fn restore_nodes(&mut self, records: &[NodeRecord]) {
        let mut added: Vec<_> =
            records.iter().filter_map(|it| Some((&it.node, it.added.as_ref()?))).collect();
        added.sort_unstable_by_key(|(_, addition)| addition.number);
        for (name, addition) in &added {
            let is_scaled = addition.index.is_some();
            let prototype =
                self.prototype_named(&addition.template).filter(|it| self.service.is_found(*it) != is_scaled);
            if let Some(known) = self.fleet.keyed(name) {
                self.change_addition(known, |it| it.clone_from(addition));
            } else if let Some(prototype) = prototype.filter(|_| !self.is_name_taken(name)) {
                self.add_node(prototype, Text::clone(name), Addition::clone(addition));
            }
        }
        let mut chosen: Vec<&ChosenLink> = records.iter().filter_map(|it| it.chosen.as_deref()).collect();
        chosen.sort_by_key(|it| (it.number, &it.source, &it.target));
        for it in chosen {
            self.restore_link(it);
        }
        for (name, _) in added.iter().filter(|(_, addition)| addition.is_leaving) {
            if let Some(node) = self.fleet.keyed(name) {
                self.mark_leaving(node);
            }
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
            (false, _) => other
                .keyed(&key)
                .or(other.prototype_named(&key).filter(|it| !other.service.is_found(*it)))
                .is_some(),
            (true, true) => {
                other.prototype_named(&key).is_some() || other.node_named(self.name_of(entity)).is_some()
            }
            (true, false) => other.written_relationship(&key).is_some(),
        }
    }

    /// The template's relationships that have the prototype at one end, or at both.
    pub fn prototype_links(&self, prototype: NodeId) -> impl Iterator<Item = &Link> {
        let incoming = self.written_incoming(prototype).filter(move |it| it.source != prototype);
        self.written_links(prototype).iter().chain(incoming)
    }

    /// Whether the node's relationships may change at run time.
    pub(super) fn has_changing_links(&self, node: NodeId) -> bool {
        self.is_dynamic()
            && self
                .written_links(node.prototype())
                .iter()
                .chain(self.written_incoming(node.prototype()))
                .any(|it| it.is_prototype)
    }
}
