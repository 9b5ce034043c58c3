//! Groups, and policies with their targets.

use super::Reader;
use super::catalog::Kind;
use super::shapes::Named;
use crate::source::Span;
use crate::template::{ClassId, EntityId, Policy, Selector, TargetFilter, Trigger, TriggerParts};
use crate::value::{Table, Text};
use crate::yaml::Node;

impl Reader<'_> {
    pub(super) fn groups(&mut self, section: Option<&Node>) {
        const KEYS: [&str; 7] =
            ["type", "description", "metadata", "properties", "attributes", "members", "interfaces"];
        for entry in self.entries(section) {
            self.check_keys(entry.body, &KEYS);
            if self.service.nodes.contains_key(entry.name) {
                self.problems.error(
                    entry.span,
                    format!("a node is also named `{}`, so a target could mean either", entry.name),
                );
            }
            let entity = self.simple_entity(entry, Kind::Group);
            let mut nodes = Vec::new();
            for member in self.items(entry.body.get("members")) {
                let Some(name) = self.text(member) else { continue };
                match self.service.nodes.get_index_of(name) {
                    Some(node) => {
                        self.check_admitted(entity, node, member.span);
                        nodes.push(node);
                    }
                    None => self.problems.unknown(member.span, "node", name, self.service.nodes.keys()),
                }
            }
            self.service.groups.insert(entry.name.clone(), crate::template::Group { entity, nodes });
        }
    }

    pub(super) fn policies(&mut self, section: Option<&Node>) {
        let mut seen: Table<()> = Table::default();
        for entry in self.listed_entries(section) {
            if seen.insert(entry.name.clone(), ()).is_some() {
                self.problems.error(entry.span, format!("duplicate policy `{}`", entry.name));
            }
            self.policy(entry);
        }
    }

    fn policy(&mut self, entry: Named<'_>) {
        self.check_keys(
            entry.body,
            &["type", "description", "metadata", "properties", "targets", "triggers"],
        );
        let entity = self.simple_entity(entry, Kind::Policy);
        let written = self.items(entry.body.get("targets"));
        let mut targets: Vec<Selector> = written.iter().filter_map(|it| self.target(it, entity)).collect();
        let class = self.service.class_of(entity);
        if written.is_empty() {
            targets = class.admits.iter().copied().map(Selector::Class).collect();
        }
        let mut parts = class.triggers.clone();
        self.refine_triggers(&mut parts, entry.body.get("triggers"));
        let triggers = parts.into_iter().filter_map(|(name, parts)| self.trigger(name, parts)).collect();
        // With a target lost to an error, an empty list must not come to mean every node.
        if targets.len() >= written.len() {
            self.service.policies.push(Policy { entity, targets, triggers });
        }
    }

    fn target(&mut self, node: &Node, policy: EntityId) -> Option<Selector> {
        let name = self.text(node)?;
        let class =
            [Kind::Node, Kind::Group].iter().find_map(|kind| self.catalog.find(*kind, name, node.span.file));
        let selector = self.selector(name, node.span, class)?;
        match selector {
            Selector::Node(id) => self.check_admitted(policy, id, node.span),
            Selector::Group(index) => {
                let group = &self.service.groups[index];
                if !self.admits(policy, group.entity) {
                    group.nodes.clone().into_iter().for_each(|id| self.check_admitted(policy, id, node.span));
                }
            }
            Selector::Class(_) => {}
        }
        Some(selector)
    }

    fn selector(&mut self, name: &Text, span: Span, class: Option<ClassId>) -> Option<Selector> {
        let (nodes, groups) = (&self.service.nodes, &self.service.groups);
        let node = nodes.get_index_of(name).map(Selector::Node);
        let found =
            node.or_else(|| groups.get_index_of(name).map(Selector::Group)).or(class.map(Selector::Class));
        if found.is_none() {
            let known = nodes.keys().chain(groups.keys()).chain(self.catalog.names(Kind::Node));
            self.problems.unknown(span, "node, group or type", name, known);
        }
        found
    }

    fn admits(&self, owner: EntityId, entity: EntityId) -> bool {
        let (admitted, class) = (&self.service.class_of(owner).admits, self.service.entities[entity].class);
        admitted.is_empty() || admitted.iter().any(|ancestor| self.service.derives(class, *ancestor))
    }

    fn check_admitted(&mut self, owner: EntityId, node: EntityId, span: Span) {
        if !self.admits(owner, node) && !self.service.is_faulty(node) {
            let (service, class) = (&self.service, self.service.class_of(owner));
            let admitted: Vec<&str> = class.admits.iter().map(|id| &*service.classes[*id].name).collect();
            let (name, own) = (service.name_of(node), &service.class_of(node).name);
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
        let filter = match parts.filter {
            Some(TargetFilter { node, requirement, capability }) => {
                let node = self.selector(&node.name, node.span, node.class)?;
                Some(TargetFilter { node, requirement, capability })
            }
            None => None,
        };
        Some(Trigger {
            name,
            span: parts.span,
            event: parts.event.unwrap_or_default(),
            schedule: parts.schedule.unwrap_or_default(),
            filter,
            condition: parts.condition,
            action: parts.action.unwrap_or_default(),
        })
    }
}
