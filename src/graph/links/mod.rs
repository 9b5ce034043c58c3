//! Makes the relationships. They are made once, from the values that the template gives.

mod rounds;
mod search;

use foldhash::{HashMap, HashSet};
use index_vec::Idx;

use super::choices::{Choice, ChoiceRule};
use super::{Binder, Graph, Link, Names, Pairing};
use crate::tosca::diagnostics::Problems;
use crate::tosca::template::{Candidates, MAX_RELATIONSHIPS, NodeId, Requirement, WantedCapability};
use crate::value::Text;
use search::{Met, Search};

/// A node, and the place of one of its requirements.
type Need = (NodeId, usize);

impl Graph {
    pub(super) fn link(&mut self, names: &mut Names, problems: &mut Problems) {
        self.links = self.written_nodes().map(|_| Vec::new()).collect();
        let needs = self.written_nodes().flat_map(|node| {
            (0..self.service.nodes[node.index()].requirements.len()).map(move |at| (node, at))
        });
        let (open, plain): (Vec<Need>, Vec<Need>) = needs.partition(|need| {
            let requirement = self.requirement(*need);
            matches!(requirement.candidates, Candidates::Selection(_))
                || !requirement.filters.is_empty()
                || !requirement.allocation.is_empty()
        });
        self.meet(plain, names, problems);
        for round in self.rounds(open, problems) {
            // The last of these passes, with every link, reports what is wrong with the values.
            self.initial_value(names, &mut Problems::default());
            self.meet(round, names, problems);
        }
        self.choices.sort_by_key(|it| (it.source, it.order));
        let derived = if self.choices.is_empty() { HashSet::default() } else { self.derived_names() };
        for choice in &mut self.choices {
            if let ChoiceRule::Selection(selection, dependencies) = &mut choice.rule {
                dependencies.add_selection(selection, &derived);
            }
        }
    }

    fn requirement(&self, (node, at): Need) -> &Requirement {
        &self.service.nodes[node.index()].requirements[at]
    }

    fn meet(&mut self, mut needs: Vec<Need>, names: &mut Names, problems: &mut Problems) {
        // Capacity goes first to those that must have it, and to those that have no choice.
        needs.sort_by_key(|need| {
            let requirement = self.requirement(*need);
            (
                requirement.is_optional,
                !matches!(&requirement.candidates, Candidates::Named(nodes) if nodes.only().is_some()),
            )
        });
        let mut search = Search::new(self, Binder::new(self, names, problems));
        let mut found = Vec::new();
        let mut room = MAX_RELATIONSHIPS.saturating_sub(self.positions.len());
        for need in needs {
            let met = search.meet(need.0, self.requirement(need));
            let Some(left) = room.checked_sub(met.len()) else {
                search.binder.problems.error(
                    self.requirement(need).span,
                    format!("over the limit of {MAX_RELATIONSHIPS} relationships"),
                );
                found.clear();
                break;
            };
            room = left;
            found.push((need, met, search.rule.take()));
        }
        self.allocated = search.allocated;
        for (need, met, rule) in found {
            self.add_links(need, met, rule);
        }
        self.index_links();
    }

    fn add_links(&mut self, (source, order): Need, met: Vec<Met>, rule: Option<ChoiceRule>) {
        let Requirement { name, span, relationship: first, count: asked, .. } =
            self.requirement((source, order)).clone();
        let mut candidates = HashMap::default();
        let fixed = met.iter().filter(|it| it.pairing != Pairing::Chosen).count();
        for (count, Met { target, capability, pairing }) in met.into_iter().enumerate() {
            let is_prototype = self.service.is_prototype(source)
                || self.service.is_prototype(target)
                || pairing == Pairing::Chosen;
            let entities = &mut self.service.entities;
            let relationship = if count == 0 { first } else { entities.push(entities[first].clone()) };
            let requirement = name.clone();
            let name = name.clone();
            self.links[source].push(Link {
                requirement,
                source,
                target,
                relationship,
                capability,
                name,
                index: 0,
                repeat: 0,
                order,
                span,
                is_prototype,
                pairing,
                number: 0,
                is_leaving: false,
            });
            candidates.extend((pairing == Pairing::Chosen).then_some((target, relationship)));
        }
        if !candidates.is_empty() {
            let rule = rule.unwrap_or(ChoiceRule::Oldest);
            let most = match rule {
                _ if self.service.is_hosting(&name, first) => 1_usize.saturating_sub(fixed),
                ChoiceRule::Found => usize::MAX,
                _ if asked == usize::MAX => asked,
                _ => asked.saturating_sub(fixed),
            };
            let follows =
                self.service.nodes[source.index()].follows && matches!(rule, ChoiceRule::Selection(..));
            self.choices.push(Choice { source, order, requirement: name, rule, most, follows, candidates });
        }
    }

    fn index_links(&mut self) {
        let service = &self.service;
        let mut forms = HashSet::default();
        self.incoming.clear();
        self.link_samples.clear();
        for links in &mut self.links {
            links.sort_by_key(|link| link.order);
            let mut counts: HashMap<Text, usize> = HashMap::default();
            let mut repeats: HashMap<(Text, NodeId), usize> = HashMap::default();
            for (at, link) in links.iter_mut().enumerate() {
                link.index =
                    *counts.entry(link.requirement.clone()).and_modify(|count| *count += 1).or_default();
                link.repeat = *repeats
                    .entry((link.requirement.clone(), link.target))
                    .and_modify(|count| *count += 1)
                    .or_default();
                let entity = &service.entities[link.relationship];
                if let Some(template) = service
                    .other_entities
                    .get(&entity.name)
                    .filter(|it| service.entities[**it].class == entity.class)
                {
                    self.first_uses.entry(*template).or_insert(link.relationship);
                }
                let suffix = if link.index == 0 { String::new() } else { format!("[{}]", link.index) };
                link.name =
                    format!("{}.{}{suffix}", service.entities[link.source].name, link.requirement).into();
                self.positions.insert(link.relationship, (link.source, at));
                self.incoming.entry(link.target).or_default().push(link.relationship);
                let classes =
                    [link.source, link.relationship, link.target].map(|it| service.entities[it].class);
                if forms.insert((classes, link.requirement.clone(), link.capability.clone())) {
                    self.link_samples.push(link.relationship);
                }
            }
        }
    }

    /// The node's capability that is wanted.
    pub(super) fn offered(&self, wanted: Option<&WantedCapability>, node: NodeId) -> Option<&Text> {
        let mut capabilities = self.service.class_of(node).capabilities.iter();
        let found = match wanted? {
            WantedCapability::Named(wanted) => capabilities.find(|(name, _)| *name == wanted),
            WantedCapability::OfClass(wanted) => {
                capabilities.find(|(_, own)| self.service.derives(**own, *wanted))
            }
        };
        found.map(|(name, _)| name)
    }
}
