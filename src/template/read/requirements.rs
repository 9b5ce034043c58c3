//! The requirements that a node template assigns.

use super::Reader;
use super::catalog::Kind;
use super::interfaces::Owner;
use super::shapes::Named;
use crate::expr::{self, Formula, Reference, read_constraints};
use crate::source::Severity;
use crate::template::{Entity, NodeId, Requirement, RequirementRule, WantedCapability};
use crate::value::{Table, Text};
use crate::yaml::Node;

impl Reader<'_> {
    pub(super) fn requirements(&mut self, node: NodeId, section: Option<&Node>) {
        let mut counts: Table<usize> = Table::default();
        for entry in self.listed_entries(section) {
            let class = self.service.class_of(node);
            let Some(rule) = class.requirements.get(entry.name).cloned() else {
                let hint = self.problems.suggest(entry.name, class.requirements.keys());
                let message = format!("`{}` declares no requirement `{}`{hint}", class.name, entry.name);
                self.problems.error(entry.span, message);
                continue;
            };
            let count = counts.entry(entry.name.clone()).or_default();
            *count += 1;
            if let Some(most) = rule.at_most.filter(|most| *count > *most) {
                self.problems.error(entry.span, format!("`{}` may occur at most {most} times", entry.name));
            }
            let requirement = self.requirement(entry, &rule);
            self.service.nodes[node].requirements.extend(requirement);
        }
    }

    fn requirement(&mut self, entry: Named<'_>, rule: &RequirementRule) -> Option<Requirement> {
        let body = entry.body;
        let mut target = Some(body);
        if body.text().is_none() {
            self.check_keys(body, &["node", "capability", "relationship", "node_filter", "occurrences"]);
            self.most_occurrences(body);
            target = body.get("node");
        }
        let capability = self.text_at(body, "capability").map(|name| {
            let class = self.catalog.find(Kind::Capability, name, body.span.file);
            class.map_or_else(|| WantedCapability::Named(name.clone()), WantedCapability::OfClass)
        });
        let relationship = self.relationship(entry, rule);
        let mut requirement = Requirement {
            name: entry.name.clone(),
            span: entry.span,
            node: None,
            node_class: rule.node,
            capability: capability.or(rule.capability.map(WantedCapability::OfClass)),
            filter: body.get("node_filter").map(|filter| self.node_filter(filter)),
            relationship: self.add_entity(relationship),
        };
        if let Some(target) = target {
            let name = self.text(target)?;
            requirement.node = self.service.nodes.get_index_of(name);
            if requirement.node.is_none() {
                requirement.node_class = self.catalog.find(Kind::Node, name, target.span.file);
            }
            if requirement.node.is_none() && requirement.node_class.is_none() {
                self.problems.unknown(target.span, "node", name, self.service.nodes.keys());
                return None;
            }
        }
        Some(requirement)
    }

    fn relationship(&mut self, requirement: Named<'_>, rule: &RequirementRule) -> Entity {
        let written = requirement.body.get("relationship");
        let long_form = written.filter(|it| it.text().is_none());
        let name = long_form.map_or(written, |it| it.get("type"));
        let template = name.and_then(|name| self.service.other_entities.get(name.text()?));
        let mut entity = if let Some(template) = template {
            self.service.entities[*template].clone()
        } else {
            let class =
                name.and_then(|name| self.class_named(name, Kind::Relationship)).or(rule.relationship);
            self.blank_entity(
                requirement.name,
                class.unwrap_or_else(|| self.catalog.root(Kind::Relationship)),
            )
        };
        if let Some(long_form) = long_form {
            self.check_keys(long_form, &["type", "properties", "attributes", "interfaces"]);
            self.assign(&mut entity, long_form, "");
            let interfaces = self.service.classes[entity.class].interfaces.clone();
            let owner = Owner { is_type: false, runs: false, artifacts: &Table::default() };
            self.interfaces(&interfaces, long_form.get("interfaces"), owner);
        }
        self.check_required(&entity, requirement.span, Severity::Warning);
        entity
    }

    /// The filter as one condition on a candidate's properties.
    pub(super) fn node_filter(&mut self, filter: &Node) -> Formula {
        self.check_keys(filter, &["properties", "capabilities"]);
        let mut tests = self.property_tests(filter, None);
        for capability in self.listed_entries(filter.get("capabilities")) {
            self.check_keys(capability.body, &["properties"]);
            tests.extend(self.property_tests(capability.body, Some(capability.name)));
        }
        Formula { span: filter.span, kind: expr::Kind::All(tests) }
    }

    fn property_tests(&mut self, owner: &Node, capability: Option<&Text>) -> Vec<Formula> {
        let mut tests = Vec::new();
        for property in self.listed_entries(owner.get("properties")) {
            let path = capability.into_iter().chain([property.name]).cloned().collect();
            let subject = Formula { span: property.span, kind: expr::Kind::Read(Reference::Named(path)) };
            let test = |(operator, operand)| Formula::test(subject.clone(), operator, operand);
            tests.extend(read_constraints(property.body, self.problems).into_iter().map(test));
        }
        tests
    }
}
