//! Types other than data types. Each starts as a copy of its parent.

use super::Reader;
use super::catalog::Kind;
use super::interfaces::Owner;
use super::shapes::Named;
use crate::template::{Class, ClassId, Field, RequirementRule};
use crate::value::{Table, Text, TypeId, Value};
use crate::yaml::Node;

const COMMON_KEYS: [&str; 4] = ["derived_from", "version", "metadata", "description"];

fn own_keys(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Artifact => &["properties", "mime_type", "file_ext"],
        Kind::Capability => &["properties", "attributes", "valid_source_types"],
        Kind::Relationship => &["properties", "attributes", "interfaces", "valid_target_types"],
        Kind::Node => {
            &["properties", "attributes", "requirements", "capabilities", "interfaces", "artifacts"]
        }
        Kind::Group => &["properties", "attributes", "members", "requirements", "capabilities", "interfaces"],
        Kind::Policy => &["properties", "targets", "triggers"],
        Kind::Data | Kind::Interface => &[],
    }
}

impl Reader<'_> {
    pub(super) fn classes(&mut self) {
        self.service.classes = vec![Class::default(); self.catalog.declarations.len()];
        for kind in Kind::ALL.into_iter().filter(|kind| *kind != Kind::Data) {
            for lineage in self.lineages(kind) {
                let id = lineage[0];
                self.service.classes[id] = self.class(kind, lineage);
            }
        }
        let names =
            self.catalog.names(Kind::Node).flat_map(|name| [name.clone(), format!("tosca:{name}").into()]);
        let resolve = |name: Text| self.catalog.find(Kind::Node, &name, self.files.root).map(|id| (name, id));
        self.service.node_classes = names.filter_map(resolve).collect();
    }

    fn class(&mut self, kind: Kind, lineage: Vec<ClassId>) -> Class {
        let (id, declaration) = (lineage[0], self.catalog.declarations[lineage[0]].clone());
        let parent = lineage.get(1).map(|parent| self.service.classes[*parent].clone());
        let mut class = Class { name: declaration.name, lineage, ..parent.unwrap_or_default() };
        let body = &declaration.body;
        if kind == Kind::Interface {
            class.interfaces = self.interface_type(id, &class, body);
            return class;
        }
        self.check_keys(body, &[&COMMON_KEYS, own_keys(kind)].concat());
        if let Some(version) = body.get("version") {
            self.constant(version, TypeId::VERSION);
        }
        self.refine_fields(&mut class.properties, body.get("properties"), "", true);
        self.refine_fields(&mut class.attributes, body.get("attributes"), "", true);
        for capability in self.entries(body.get("capabilities")) {
            self.capability_definition(&mut class, capability);
        }
        for requirement in self.listed_entries(body.get("requirements")) {
            let rule = self.requirement_rule(requirement, class.requirements.get(requirement.name));
            class.requirements.insert(requirement.name.clone(), rule);
        }
        self.artifacts(&mut class.artifacts, body.get("artifacts"));
        let owner = Owner { is_type: true, runs: kind == Kind::Node, artifacts: &class.artifacts };
        class.interfaces = self.interfaces(&class.interfaces, body.get("interfaces"), owner);
        self.classes_named(body.get("valid_source_types"), &[Kind::Node]);
        self.classes_named(body.get("valid_target_types"), &[Kind::Capability, Kind::Node]);
        if let Some(admitted) = body.get("members").or_else(|| body.get("targets")) {
            class.admits = self.classes_named(Some(admitted), &[Kind::Node, Kind::Group]);
        }
        self.refine_triggers(&mut class.triggers, body.get("triggers"));
        class
    }

    /// A list of types, each of one of the given kinds.
    fn classes_named(&mut self, list: Option<&Node>, kinds: &[Kind]) -> Vec<ClassId> {
        let mut classes = Vec::new();
        for item in self.items(list) {
            let find = |kind: &Kind| self.catalog.find(*kind, item.text()?, item.span.file);
            classes.extend(kinds.iter().find_map(find).or_else(|| self.class_named(item, kinds[0])));
        }
        classes
    }

    fn capability_definition(&mut self, class: &mut Class, entry: Named<'_>) {
        const KEYS: [&str; 6] =
            ["type", "description", "properties", "attributes", "valid_source_types", "occurrences"];
        let inherited = class.capabilities.get(entry.name).copied();
        let type_name = if entry.body.text().is_some() {
            Some(entry.body)
        } else {
            self.check_keys(entry.body, &KEYS);
            if inherited.is_some() { entry.body.get("type") } else { self.require(entry, "type") }
        };
        let named = type_name.and_then(|name| self.class_named(name, Kind::Capability));
        let id = named.or(inherited).unwrap_or_else(|| self.catalog.root(Kind::Capability));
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
        self.classes_named(entry.body.get("valid_source_types"), &[Kind::Node]);
        self.most_occurrences(entry.body);
    }

    fn requirement_rule(&mut self, entry: Named<'_>, inherited: Option<&RequirementRule>) -> RequirementRule {
        let (body, old) = (entry.body, inherited.cloned().unwrap_or_default());
        if body.text().is_some() {
            return RequirementRule { capability: self.class_named(body, Kind::Capability), ..old };
        }
        self.check_keys(body, &["capability", "node", "relationship", "occurrences", "description"]);
        if inherited.is_none() {
            self.require(entry, "capability");
        }
        let mut relationship = body.get("relationship");
        if let Some(long_form) = relationship.filter(|it| it.pairs().is_some()) {
            self.check_keys(long_form, &["type", "interfaces"]);
            self.warn_of_unrun_interfaces(long_form.get("interfaces"));
            relationship = long_form.get("type");
        }
        let node = self.class_at(body, "node", Kind::Node).or(old.node);
        // With a node type given, many templates name its capability instead of the type.
        let capability = body.get("capability").filter(|name| {
            let declared = node.and_then(|id| self.catalog.declarations[id].body.get("capabilities"));
            declared.zip(name.text()).is_none_or(|(declared, name)| declared.get(name).is_none())
        });
        RequirementRule {
            capability: capability.and_then(|it| self.class_named(it, Kind::Capability)).or(old.capability),
            node,
            relationship: relationship
                .and_then(|it| self.class_named(it, Kind::Relationship))
                .or(old.relationship),
            at_most: self.most_occurrences(body).or(old.at_most),
        }
    }

    pub(super) fn most_occurrences(&mut self, definition: &Node) -> Option<usize> {
        match self.constant(definition.get("occurrences")?, TypeId::primitive("range")?)? {
            Value::Range(_, most) => usize::try_from(most).ok(),
            _ => None,
        }
    }
}
