//! The requirements that a node template assigns, and those that follow from its type.

use std::sync::Arc;

use index_vec::Idx;

use super::Reader;
use super::catalog::Kind;
use super::early::Indexes;
use super::interfaces::{Owner, refined};
use super::shapes::Named;
use crate::tosca::diagnostics::{Severity, Span};
use crate::tosca::expr::{self, Formula, Query};
use crate::tosca::template::{
    Candidates, Entity, MAX_RELATIONSHIPS, NodeId, NodeRange, Requirement, RequirementRule, WantedCapability,
};
use crate::tosca::yaml::{self, Node};
use crate::value::{Table, Text};

const KEYS: [&str; 10] = [
    "node",
    "targets",
    "capability",
    "relationship",
    "node_filter",
    "occurrences/",
    "/count",
    "/allocation",
    "/optional",
    "/directives",
];

impl Reader<'_> {
    pub(super) fn requirements(&mut self, node: NodeId, template: Named<'_>) {
        let mut counts: Table<usize> = Table::default();
        for entry in self.sequence_entries(template.body.get("requirements")) {
            let class = self.service.class_of(node);
            let Some(rule) = class.requirements.get(entry.name).cloned() else {
                let hint = self.problems.suggest(entry.name, class.requirements.keys());
                let message = format!("`{}` declares no requirement `{}`{hint}", class.name, entry.name);
                self.problems.error(entry.span, message);
                continue;
            };
            let so_far = counts.entry(entry.name.clone()).or_default();
            let added = self.assignment(node, entry, &rule);
            *so_far = so_far.saturating_add(added);
            if let Some(most) = rule.at_most.filter(|most| *so_far > *most) {
                self.problems.error(entry.span, format!("`{}` may occur at most {most} times", entry.name));
            }
        }
        let class = self.service.class_of(node);
        let short = class.requirements.iter().filter(|(name, rule)| {
            counts.get(*name).is_none_or(|it| *it < rule.at_least) && rule.at_least > 0
        });
        for (name, rule) in short.map(|(name, rule)| (name.clone(), rule.clone())).collect::<Vec<_>>() {
            let entry = Named {
                name: &name,
                span: template.span,
                body: &Node { span: template.span, kind: yaml::Kind::Null },
            };
            if counts.contains_key(&name) {
                self.problems
                    .error(template.span, format!("`{name}` must occur at least {} times", rule.at_least));
            } else {
                let requirement = Requirement { count: rule.at_least, ..self.requirement(entry, &rule) };
                self.service.nodes[node.index()].requirements.push(requirement);
            }
        }
        self.property_relationships(node, template.span);
    }

    /// A property that names a relationship type is a requirement for the nodes that it holds.
    fn property_relationships(&mut self, node: NodeId, span: Span) {
        let properties = self.service.class_of(node).properties.iter();
        let relating: Vec<_> =
            properties.filter_map(|(name, it)| Some((name.clone(), it.relationship?))).collect();
        for (name, class) in relating {
            let rule = RequirementRule { relationship: Some(class), ..RequirementRule::default() };
            let path = vec![Formula::query(span, Query::Holder, Vec::new()), Formula::word(span, &name)];
            let candidates = Candidates::Selection(Arc::new(Formula::query(span, Query::Property, path)));
            let entry = Named { name: &name, span, body: &Node { span, kind: yaml::Kind::Null } };
            let requirement = Requirement {
                candidates,
                count: usize::MAX,
                is_optional: true,
                ..self.requirement(entry, &rule)
            };
            self.service.nodes[node.index()].requirements.push(requirement);
        }
    }

    /// Returns how many relationships it asks for. The graph counts those of a selection.
    fn assignment(&mut self, node: NodeId, entry: Named<'_>, rule: &RequirementRule) -> usize {
        let body = entry.body;
        let indexes = Indexes { node: self.service.nodes[node.index()].index, relationship: 0 };
        let mut target = Some(body).filter(|it| !it.is_null());
        if body.pairs().is_some() {
            self.check_keys(body, &KEYS);
            self.count_range(body);
            self.items(body.get("directives"));
            target = body.get("node");
        }
        let count = body.get("count").and_then(|it| self.early_count(it, indexes));
        let mut requirement = Requirement {
            count: count.unwrap_or(1),
            has_count: count.is_some(),
            ..self.requirement(entry, rule)
        };
        for taken in self.entries(body.get("allocation")) {
            requirement
                .allocation
                .extend(self.early_value(taken.body, indexes).map(|it| (taken.name.clone(), it)));
        }
        if let Some(selection) = body.get("targets") {
            requirement.candidates =
                Candidates::Selection(Arc::new(self.syntax(selection).selection(selection)));
            requirement.count = count.unwrap_or(usize::MAX);
            if let Some(target) = target {
                self.problems.error(target.span, "give `node` or `targets`, not both");
            }
            self.service.nodes[node.index()].requirements.push(requirement);
            return count.unwrap_or(rule.at_least);
        }
        let asked = requirement.count;
        let (name, index) = match target.and_then(Node::items) {
            Some([name, index]) => (Some(name), Some(index)),
            _ => (target, None),
        };
        if name.is_some_and(|name| !self.aim(&mut requirement, name, entry, rule)) {
            return asked;
        }
        match (index, requirement.candidates.clone()) {
            (Some(index), Candidates::Named(nodes)) => {
                self.one_for_each_index(node, &requirement, nodes, index)
            }
            (Some(index), _) => self.problems.error(index.span, "only a node template takes an index"),
            (None, _) => self.service.nodes[node.index()].requirements.push(requirement),
        }
        asked
    }

    /// The index may differ for each relationship, so each becomes a requirement for one node.
    fn one_for_each_index(
        &mut self,
        node: NodeId,
        requirement: &Requirement,
        targets: NodeRange,
        index: &Node,
    ) {
        self.indexed_relationships = self.indexed_relationships.saturating_add(requirement.count);
        if self.indexed_relationships > MAX_RELATIONSHIPS {
            return self
                .problems
                .error(requirement.span, format!("over the limit of {MAX_RELATIONSHIPS} relationships"));
        }
        for relationship in 0..requirement.count {
            let indexes = Indexes { node: self.service.nodes[node.index()].index, relationship };
            let Some(at) = self.early_count(index, indexes) else { return };
            let candidates = Candidates::Named(targets.iter().nth(at).map(NodeRange::of).unwrap_or_default());
            let relationship = self.add_entity(self.service.entities[requirement.relationship].clone());
            let one =
                Requirement { candidates, count: 1, has_count: true, relationship, ..requirement.clone() };
            self.service.nodes[node.index()].requirements.push(one);
        }
    }

    /// Points the requirement at a node template or a node type. False when there is none.
    fn aim(
        &mut self,
        requirement: &mut Requirement,
        written: &Node,
        entry: Named<'_>,
        rule: &RequirementRule,
    ) -> bool {
        let Some(name) = self.text(written) else { return false };
        let class = if let Some(nodes) = self.service.nodes_named(name) {
            requirement.candidates = Candidates::Named(nodes);
            requirement.node_class = None;
            nodes
                .iter()
                .take(1)
                .find(|it| !self.service.is_faulty(*it))
                .map(|it| self.service.entities[it].class)
        } else if let Some(class) = self.service.type_names.find(Kind::Node, name, written.span.file) {
            requirement.node_class = Some(class);
            Some(class)
        } else {
            self.problems.unknown(written.span, "node", name, self.service.node_names());
            return false;
        };
        self.check_narrows(class, rule.node, entry);
        true
    }

    /// For one relationship to any node that fits.
    pub(super) fn requirement(&mut self, entry: Named<'_>, rule: &RequirementRule) -> Requirement {
        let capability = self.text_at(entry.body, "capability").map(|name| {
            let class = self.service.type_names.find(Kind::Capability, name, entry.span.file);
            class.map_or_else(|| WantedCapability::Named(name.clone()), WantedCapability::OfClass)
        });
        let relationship = self.relationship(entry, rule);
        let filter = entry.body.get("node_filter").map(|filter| Arc::new(self.node_filter(filter)));
        Requirement {
            name: entry.name.clone(),
            span: entry.span,
            candidates: Candidates::Any,
            has_count: false,
            count: 1,
            is_optional: self.flag(entry.body, "optional").unwrap_or(false),
            node_class: rule.node,
            capability: capability.or(rule.capability.map(WantedCapability::OfClass)),
            filters: rule.filter.iter().cloned().chain(filter).collect(),
            has_untyped_filters: !self.is_modern(entry.span),
            allocation: Vec::new(),
            relationship: self.add_entity(relationship),
        }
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
                class.unwrap_or_else(|| self.service.type_names.root(Kind::Relationship)),
            )
        };
        self.check_narrows(Some(entity.class), rule.relationship, requirement);
        if let Some(details) =
            rule.relationship_details.as_ref().filter(|it| self.service.derives(entity.class, it.class))
        {
            entity.interfaces = refined(
                &entity.interfaces,
                &details.interfaces,
                &self.service.classes[details.class].interfaces,
            );
        }
        if let Some(long_form) = long_form {
            self.check_keys(long_form, &["type", "properties", "attributes", "interfaces"]);
            self.assign(&mut entity, long_form, "");
            let owner = Owner { is_type: false, runs: true, artifacts: &Table::default() };
            entity.interfaces = self.interfaces(&entity.interfaces, long_form.get("interfaces"), owner);
        }
        self.check_required(&entity, requirement.span, Severity::Warning);
        entity
    }

    /// The filter as one condition on a candidate.
    pub(super) fn node_filter(&mut self, filter: &Node) -> Formula {
        if self.is_modern(filter.span) || filter.text().is_some() || expr::is_call(filter) {
            return self.syntax(filter).clause(filter);
        }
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
            let subject = Formula::named(property.span, path);
            let test = |(operator, operand)| Formula::test(subject.clone(), operator, operand);
            tests.extend(self.syntax(owner).constraints(property.body).into_iter().map(test));
        }
        tests
    }
}
