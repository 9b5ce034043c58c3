//! Groups, and policies with their targets.

use super::Reader;
use super::catalog::Kind;
use super::shapes::Named;
use crate::tosca::diagnostics::{Span, nearest};
use crate::tosca::template::{
    ClassId, DISCOVERY_TYPE, EntityId, Group, NodeRange, Policy, SCALING_TYPE, Selection, Selector,
    TargetFilter, Trigger, TriggerParts,
};
use crate::tosca::yaml::Node;
use crate::value::{Table, Text};

impl Reader<'_> {
    pub(super) fn groups(&mut self, section: Option<&Node>) {
        const KEYS: [&str; 7] =
            ["type", "description", "metadata", "properties", "attributes", "members", "interfaces/"];
        for entry in self.entries(section) {
            self.check_keys(entry.body, &KEYS);
            if self.service.nodes_named(entry.name).is_some() {
                self.problems.error(
                    entry.span,
                    format!("a node is also named `{}`, so a target could mean either", entry.name),
                );
            }
            let entity = self.simple_entity(entry, Kind::Group);
            let members =
                entry.body.all_at("members").iter().filter_map(|it| self.member(it, entity)).collect();
            self.service.groups.insert(entry.name.clone(), Group { entity, members, listing: Vec::new() });
        }
    }

    fn member(&mut self, node: &Node, group: EntityId) -> Option<Selector> {
        let Some(name) = self.name_in(node) else { return Some(self.selection(node, group)) };
        let Some(nodes) = self.service.nodes_named(name) else {
            self.problems.unknown(node.span, "node", name, self.service.node_names());
            return None;
        };
        nodes.iter().take(1).for_each(|first| self.check_admitted(group, first, node.span));
        Some(Selector::Nodes(nodes))
    }

    /// The name that a member or target is, as opposed to an expression.
    fn name_in<'n>(&self, node: &'n Node) -> Option<&'n Text> {
        let is_known =
            |name: &str| self.service.nodes_named(name).is_some() || self.service.groups.contains_key(name);
        node.text().filter(|name| {
            is_known(name) || !name.contains(|it: char| it.is_whitespace() || "($=<>!".contains(it))
        })
    }

    fn selection(&mut self, node: &Node, owner: EntityId) -> Selector {
        let formula = self.syntax(node).selection(node);
        self.service.selections.push(Selection { owner, formula });
        Selector::Selection(self.service.selections.len() - 1)
    }

    pub(super) fn policies(&mut self, section: Option<&Node>) {
        let (mut seen, mut policies): (Table<()>, _) = Default::default();
        for entry in self.sequence_entries(section) {
            if seen.insert(entry.name.clone(), ()).is_some() {
                self.problems.error(entry.span, format!("duplicate policy `{}`", entry.name));
            }
            self.check_keys(
                entry.body,
                &["type", "description", "metadata", "properties", "targets", "triggers"],
            );
            Vec::push(&mut policies, (entry, self.simple_entity(entry, Kind::Policy)));
        }
        // What these make of their node templates holds for the policies before them too.
        for (entry, entity) in policies.iter().copied() {
            let class = self.service.entities[entity].class;
            if self.service.derives_from_named(class, DISCOVERY_TYPE) {
                self.discovery(entry, entity);
            } else if self.service.derives_from_named(class, SCALING_TYPE) {
                self.scaling(entry, entity);
            }
        }
        self.finish_scaling();
        for group in self.service.groups.values_mut().filter(|it| it.members.is_empty()) {
            group.listing.clone_from(&self.inventory_fleets);
        }
        for (entry, entity) in policies {
            self.policy(entry, entity);
        }
    }

    fn policy(&mut self, entry: Named<'_>, entity: EntityId) {
        let written = entry.body.all_at("targets");
        let mut targets: Vec<Selector> = written.iter().filter_map(|it| self.target(it, entity)).collect();

        let class = self.service.class_of(entity);
        if written.is_empty() && entry.body.get("targets").is_some() {
            targets.push(Selector::Nodes(NodeRange::default()));
        } else if written.is_empty() {
            targets = class.admits.iter().copied().map(Selector::Class).collect();
        }
        let mut parts = class.triggers.clone();
        self.refine_triggers(&mut parts, entry.body.get("triggers"));
        let triggers = parts.into_iter().filter_map(|(name, parts)| self.trigger(name, parts)).collect();
        // With a target lost to an error, an empty list must not come to mean every node.
        if targets.len() >= written.len() {
            self.service.policies.push(Policy { entity, span: entry.span, targets, triggers });
        }
    }

    /// An inventory's groups need not be declared. A name that is near one of the template's is taken for a slip.
    fn inventory_group(&mut self, name: &Text) -> Option<Selector> {
        let is_slip = nearest(name, self.service.node_names()).is_some();
        if self.inventory_fleets.is_empty() || is_slip {
            return None;
        }
        let entity = self.add_entity(self.blank_entity(name, self.service.type_names.root(Kind::Group)));
        let group = Group { entity, members: Vec::new(), listing: self.inventory_fleets.clone() };
        Some(Selector::Group(self.service.groups.insert_full(name.clone(), group).0))
    }

    fn target(&mut self, node: &Node, policy: EntityId) -> Option<Selector> {
        let Some(name) = self.name_in(node) else { return Some(self.selection(node, policy)) };
        let class = [Kind::Node, Kind::Group]
            .iter()
            .find_map(|kind| self.service.type_names.find(*kind, name, node.span.file));
        let selector = self.selector(name, node.span, class)?;
        let named = match &selector {
            Selector::Group(index) if !self.admits(policy, self.service.groups[*index].entity) => {
                self.service.groups[*index].members.clone()
            }
            other => vec![other.clone()],
        };
        for selector in named {
            if let Selector::Nodes(nodes) = selector {
                nodes.iter().take(1).for_each(|first| self.check_admitted(policy, first, node.span));
            }
        }
        Some(selector)
    }

    fn selector(&mut self, name: &Text, span: Span, class: Option<ClassId>) -> Option<Selector> {
        let groups = &self.service.groups;
        let node = self.service.nodes_named(name).map(Selector::Nodes);
        let found =
            node.or_else(|| groups.get_index_of(name).map(Selector::Group)).or(class.map(Selector::Class));
        let found = found.or_else(|| self.inventory_group(name));
        let groups = &self.service.groups;
        if found.is_none() {
            let known = self
                .service
                .node_names()
                .chain(groups.keys())
                .chain(self.service.type_names.known(Kind::Node, span.file));
            self.problems.unknown(span, "node, group or type", name, known);
        }
        found
    }

    fn admits(&self, owner: EntityId, entity: EntityId) -> bool {
        self.service
            .derives_from_any(self.service.entities[entity].class, &self.service.class_of(owner).admits)
    }

    fn check_admitted(&mut self, owner: EntityId, node: EntityId, span: Span) {
        if !self.admits(owner, node) && !self.service.is_faulty(node) {
            let service = &self.service;
            let class = self.service.class_of(owner);
            let admitted: Vec<&str> = class.admits.iter().map(|id| &*service.classes[*id].name).collect();
            let name = service.name_of(node);
            let own = &service.class_of(node).name;
            self.problems.error(
                span,
                format!("`{name}` is a {own}, but `{}` takes only: {}", class.name, admitted.join(", ")),
            );
        }
    }

    fn trigger(&mut self, name: Text, parts: TriggerParts) -> Option<Trigger> {
        for (key, is_missing) in [("event", parts.event.is_none()), ("action", parts.action.is_none())] {
            if is_missing && !parts.is_faulty {
                self.problems.error(parts.span, format!("the trigger `{name}` needs the key `{key}`"));
            }
        }
        let condition = self.windowed(&parts);
        let filter = match parts.filter {
            Some(TargetFilter { node, requirement, capability }) => {
                let node = self.selector(&node.name, node.span, node.class)?;
                Some(TargetFilter { node, requirement, capability })
            }
            None => None,
        };
        let action = match (parts.action.unwrap_or_default(), parts.on_failure, parts.always) {
            (action, None, None) => action,
            (action, on_failure, always) => {
                [action, on_failure.unwrap_or_default(), always.unwrap_or_default()].concat().into()
            }
        };
        Some(Trigger {
            name,
            span: parts.span,
            event: parts.event.unwrap_or_default(),
            schedule: parts.schedule.unwrap_or_default(),
            filter,
            condition,
            action,
        })
    }
}
