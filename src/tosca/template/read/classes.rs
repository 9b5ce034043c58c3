//! Types other than data types. Each starts as a copy of its parent.

use std::sync::Arc;

use super::Reader;
use super::catalog::Kind;
use super::interfaces::Owner;
use super::shapes::Named;
use crate::tosca::diagnostics::Severity;
use crate::tosca::template::{Class, ClassId, Field, Files, Partners, RequirementRule};
use crate::tosca::yaml::Node;
use crate::value::{Table, Text, TypeId, Value};

const COMMON_KEYS: [&str; 4] = ["derived_from", "version", "metadata", "description"];

const SOURCES: &str = "valid_source_types/valid_source_node_types";
const CAPABILITIES: &str = "valid_target_types/valid_capability_types";
const COUNT_RANGE: &str = "occurrences/count_range";

fn own_keys(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Artifact => &["properties", "mime_type", "file_ext"],
        Kind::Capability => &["properties", "attributes", SOURCES, "/valid_relationship_types"],
        Kind::Relationship => &[
            "properties",
            "attributes",
            "interfaces",
            CAPABILITIES,
            "/valid_source_node_types",
            "/valid_target_node_types",
        ],
        Kind::Node => {
            &["properties", "attributes", "requirements", "capabilities", "interfaces", "artifacts"]
        }
        Kind::Group => {
            &["properties", "attributes", "members", "requirements/", "capabilities/", "interfaces/"]
        }
        Kind::Policy => &["properties", "targets", "triggers"],
        Kind::Data | Kind::Interface => &[],
    }
}

impl Reader<'_> {
    pub(super) fn classes(&mut self) {
        self.service.classes = index_vec::index_vec![Class::default(); self.catalog.declarations.len()];
        for kind in Kind::ALL.into_iter().filter(|kind| *kind != Kind::Data) {
            for lineage in self.lineages(kind) {
                let id = lineage[0];
                self.service.classes[id] = self.class(kind, lineage);
            }
        }
    }

    fn class(&mut self, kind: Kind, lineage: Vec<ClassId>) -> Class {
        let id = lineage[0];
        let declaration = self.catalog.declarations[lineage[0]].clone();
        let parent = lineage.get(1).map(|parent| self.service.classes[*parent].clone());
        let mut class =
            Class { name: declaration.name, kind: kind.entity(), lineage, ..parent.unwrap_or_default() };
        let body = &declaration.body;
        if kind == Kind::Interface {
            class.interfaces = self.interface_type(id, &class, body);
            return class;
        }
        self.check_keys(body, &[&COMMON_KEYS, own_keys(kind)].concat());
        if let Some(version) = body.get("version") {
            self.constant(version, TypeId::VERSION);
        }
        self.declare_own_settings(&mut class, body.get("properties"));
        self.refine_fields(&mut class.properties, body.get("properties"), "", true);
        self.refine_fields(&mut class.attributes, body.get("attributes"), "", true);
        for capability in self.entries(body.get("capabilities")) {
            self.capability_definition(&mut class, capability);
        }
        for requirement in self.sequence_entries(body.get("requirements")) {
            let mut rule = self.requirement_rule(requirement, class.requirements.get(requirement.name));
            self.relationship_details(&mut rule, requirement, &class.artifacts);
            class.requirements.insert(requirement.name.clone(), rule);
        }
        self.artifacts(&mut class.artifacts, body.get("artifacts"));
        let owner = Owner { is_type: true, runs: kind != Kind::Group, artifacts: &class.artifacts };
        class.interfaces = self.interfaces(&class.interfaces, body.get("interfaces"), owner);
        self.partners(&mut class.valid, body);
        if kind == Kind::Relationship {
            self.orders(&mut class, body);
        }
        if let Some(admitted) = body.get("members").or_else(|| body.get("targets")) {
            class.admits = self.classes_named(Some(admitted), &[Kind::Node, Kind::Group]);
        }
        self.refine_triggers(&mut class.triggers, body.get("triggers"));
        class
    }

    /// Only TOSCA 2.0's lists are enforced: published 1.x templates contradict theirs.
    fn partners(&mut self, valid: &mut Partners, body: &Node) {
        let lists: [(_, _, &[Kind]); 4] = [
            (&mut valid.sources, SOURCES, &[Kind::Node]),
            (&mut valid.targets, "valid_target_node_types", &[Kind::Node]),
            (&mut valid.capabilities, CAPABILITIES, &[Kind::Capability, Kind::Node]),
            (&mut valid.relationships, "valid_relationship_types", &[Kind::Relationship]),
        ];
        for (list, key, kinds) in lists {
            let classes = self.classes_named(self.get(body, key), kinds);
            if self.is_modern(body.span) && !classes.is_empty() {
                *list = classes;
            }
        }
    }

    /// A list of types, each of one of the given kinds.
    fn classes_named(&mut self, list: Option<&Node>, kinds: &[Kind]) -> Vec<ClassId> {
        let mut classes = Vec::new();
        for item in self.items(list) {
            let find = |kind: &Kind| self.service.type_names.find(*kind, item.text()?, item.span.file);
            classes.extend(kinds.iter().find_map(find).or_else(|| self.class_named(item, kinds[0])));
        }
        classes
    }

    fn capability_definition(&mut self, class: &mut Class, entry: Named<'_>) {
        const KEYS: [&str; 8] = [
            "type",
            "description",
            "/metadata",
            "properties",
            "attributes",
            SOURCES,
            "/valid_relationship_types",
            "occurrences/",
        ];
        let inherited = class.capabilities.get(entry.name).copied();
        let type_name = if entry.body.text().is_some() {
            Some(entry.body)
        } else {
            self.check_keys(entry.body, &KEYS);
            if inherited.is_some() { entry.body.get("type") } else { self.require(entry, "type") }
        };
        let named = type_name.and_then(|name| self.class_named(name, Kind::Capability));
        let id = named.or(inherited).unwrap_or_else(|| self.service.type_names.root(Kind::Capability));
        self.check_narrows(named, inherited, entry);
        let prefix = format!("{}.", entry.name);
        if inherited != Some(id) {
            let copy = |into: &mut Table<Field>, from: &Table<Field>| {
                into.extend(
                    from.iter().map(|(name, field)| (format!("{prefix}{name}").into(), field.clone())),
                );
            };
            copy(&mut class.properties, &self.service.classes[id].properties);
            copy(&mut class.attributes, &self.service.classes[id].attributes);
        }
        class.capabilities.insert(entry.name.clone(), id);
        self.refine_fields(&mut class.properties, entry.body.get("properties"), &prefix, true);
        self.refine_fields(&mut class.attributes, entry.body.get("attributes"), &prefix, true);
        self.partners(&mut Partners::default(), entry.body);
        self.count_range(entry.body);
    }

    /// In TOSCA 2.0 a refinement or an assignment may only make a type more particular.
    pub(super) fn check_narrows(&mut self, new: Option<ClassId>, old: Option<ClassId>, entry: Named<'_>) {
        let Some((new, old)) = new.zip(old).filter(|_| self.is_modern(entry.span)) else { return };
        let [given, declared] = [new, old].map(|it| self.catalog.declarations[it].clone());
        if declared.span.file != Files::BUILT_IN && !self.lineage(new).contains(&old) {
            let message = format!(
                "`{}` takes a {}, and {} does not derive from that",
                entry.name, declared.name, given.name
            );
            self.problems.error(entry.span, message);
        }
    }

    fn requirement_rule(&mut self, entry: Named<'_>, inherited: Option<&RequirementRule>) -> RequirementRule {
        let body = entry.body;
        let old = inherited.cloned().unwrap_or_default();
        if body.text().is_some() {
            return RequirementRule { capability: self.class_named(body, Kind::Capability), ..old };
        }
        self.check_keys(
            body,
            &["capability", "node", "relationship", COUNT_RANGE, "description", "/metadata", "/node_filter"],
        );
        if inherited.is_none() {
            self.require(entry, "capability");
        }
        let mut relationship = body.get("relationship");
        if let Some(long_form) = relationship.filter(|it| it.pairs().is_some()) {
            self.check_keys(
                long_form,
                &["type", "interfaces", "/description", "/metadata", "/properties", "/attributes"],
            );

            relationship = long_form.get("type");
        }
        let node = self.class_at(body, "node", Kind::Node).or(old.node);
        // With a node type given, many templates name its capability instead of the type.
        let capability = body.get("capability").filter(|name| {
            let declared = node.and_then(|id| self.catalog.declarations[id].body.get("capabilities"));
            declared.zip(name.text()).is_none_or(|(declared, name)| declared.get(name).is_none())
        });
        let (at_least, at_most) = self.count_range(body).unzip();
        RequirementRule {
            capability: capability.and_then(|it| self.class_named(it, Kind::Capability)).or(old.capability),
            node,
            relationship: relationship
                .and_then(|it| self.class_named(it, Kind::Relationship))
                .or(old.relationship),
            relationship_details: old.relationship_details,
            filter: body.get("node_filter").map(|filter| Arc::new(self.node_filter(filter))).or(old.filter),
            // Before TOSCA 2.0 a template may leave a requirement out, whatever its type says.
            at_least: at_least.filter(|_| self.is_modern(body.span)).unwrap_or(old.at_least),
            at_most: at_most.or(old.at_most),
        }
    }

    /// A requirement's definition may give its relationship operations, and inputs for them.
    fn relationship_details(
        &mut self,
        rule: &mut RequirementRule,
        entry: Named<'_>,
        artifacts: &Arc<Table<Text>>,
    ) {
        let class = rule.relationship.unwrap_or_else(|| self.service.type_names.root(Kind::Relationship));
        rule.relationship_details.take_if(|inherited| inherited.class != class);
        let Some(section) = entry.body.get("relationship").and_then(|it| it.get("interfaces")) else {
            return;
        };
        let mut details = rule
            .relationship_details
            .as_deref()
            .cloned()
            .unwrap_or_else(|| self.blank_entity(entry.name, class));
        // A stored template may have slips here, from when these were not read.
        let earlier = std::mem::take(self.problems);
        details.interfaces = self.interfaces(
            &details.interfaces,
            Some(section),
            Owner { is_type: true, runs: true, artifacts },
        );
        let found = std::mem::replace(self.problems, earlier);
        for problem in found.iter() {
            let severity =
                if problem.severity == Severity::Warning { Severity::Warning } else { Severity::Ambiguous };
            self.problems.report(severity, problem.span, &*problem.message);
        }
        rule.relationship_details = Some(Arc::new(details));
    }

    pub(super) fn count_range(&mut self, definition: &Node) -> Option<(usize, usize)> {
        match self.constant(self.get(definition, COUNT_RANGE)?, TypeId::RANGE)? {
            Value::Range(least, most) => usize::try_from(least).ok().zip(usize::try_from(most).ok()),
            _ => None,
        }
    }
}
