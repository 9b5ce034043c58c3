//! Substitution mappings. They are checked, but a service never stands in for another's node.

use super::Reader;
use super::catalog::Kind;
use super::shapes::Named;
use crate::tosca::diagnostics::Severity;
use crate::tosca::template::{Class, ClassId};
use crate::tosca::yaml::Node;
use crate::value::Text;

const KEYS: [&str; 7] = [
    "node_type",
    "substitution_filter",
    "properties",
    "attributes",
    "capabilities",
    "requirements",
    "interfaces",
];

impl Reader<'_> {
    /// Nothing that runs depends on them, and published TOSCA 1.x files have many slips there.
    pub(super) fn substitution_mappings(&mut self, mappings: &Node, workflows: &[Named<'_>]) {
        let earlier = std::mem::take(self.problems);
        self.check_mappings(mappings, workflows);
        let found = std::mem::replace(self.problems, earlier);
        let least = if self.is_modern(mappings.span) { Severity::Error } else { Severity::Warning };
        for it in found.iter() {
            self.problems.report(it.severity.max(least), it.span, &*it.message);
        }
    }

    fn check_mappings(&mut self, mappings: &Node, workflows: &[Named<'_>]) {
        self.check_keys(mappings, &KEYS);
        let owner = Named { name: &"substitution_mappings".into(), span: mappings.span, body: mappings };
        let Some(id) = self.require(owner, "node_type").and_then(|it| self.class_named(it, Kind::Node))
        else {
            return;
        };
        let class = self.service.classes[id].clone();
        mappings.get("substitution_filter").map(|filter| self.node_filter(filter));
        for (section, noun, fields, sought) in [
            ("properties", "property", &class.properties, "input"),
            ("attributes", "attribute", &class.attributes, "output"),
        ] {
            for (key, target) in self.mapped_pairs(mappings.all_at(section)) {
                // A list is a path into a capability or a relationship.
                if key.text().is_some() {
                    self.check_among(noun, key, fields.keys().chain(class.properties.keys()));
                }
                self.check_parameter(target, sought);
            }
        }
        for entry in self.entries(mappings.get("capabilities")) {
            self.check_declared("capability", entry, class.capabilities.keys());
            self.check_pair(entry.body.get("mapping").unwrap_or(entry.body), "capability", |class| {
                class.capabilities.keys().cloned().collect()
            });
        }
        for (key, target) in self.mapped_pairs(mappings.all_at("requirements")) {
            let name = key.items().and_then(<[_]>::first).unwrap_or(key);
            self.check_among("requirement", name, class.requirements.keys());
            let target = target.get("mapping").unwrap_or(target);
            let several = target.items().filter(|items| items.iter().all(|it| it.items().is_some()));
            for target in several.unwrap_or(std::slice::from_ref(target)) {
                self.check_pair(target, "requirement", |class| class.requirements.keys().cloned().collect());
            }
        }
        self.check_interfaces(mappings.get("interfaces"), id, workflows);
    }

    /// The pairs of a map, or of a list of maps. A key may be a list.
    fn mapped_pairs<'n>(&mut self, maps: &'n [Node]) -> Vec<(&'n Node, &'n Node)> {
        maps.iter()
            .filter(|it| it.pairs().is_none() && !it.is_null())
            .for_each(|it| self.expected("a map", it));
        maps.iter().filter_map(Node::pairs).flatten().map(|(key, value)| (key, value)).collect()
    }

    fn check_among<'k>(&mut self, noun: &str, written: &Node, known: impl Iterator<Item = &'k Text> + Clone) {
        if let Some(name) = self.text(written) {
            self.check_declared(noun, Named { name, span: written.span, body: written }, known);
        }
    }

    fn check_declared<'k>(
        &mut self,
        noun: &str,
        entry: Named<'_>,
        known: impl Iterator<Item = &'k Text> + Clone,
    ) {
        if !known.clone().any(|it| it == entry.name) {
            self.problems.unknown(entry.span, noun, entry.name, known);
        }
    }

    /// TOSCA 1.x also maps to a constant or to a node's own value, so only `[ name ]` is sure there.
    fn check_parameter(&mut self, target: &Node, noun: &str) {
        let target = target.get("mapping").unwrap_or(target);
        let name = match target.items() {
            Some([only]) => only,
            None if self.is_modern(target.span) => target,
            _ => return,
        };
        let known: Vec<Text> = if noun == "input" {
            self.service.inputs.keys().cloned().collect()
        } else {
            self.service.outputs.keys().cloned().collect()
        };
        self.check_among(noun, name, known.iter());
    }

    /// A node, or a node and one of its capabilities or requirements.
    fn check_pair(&mut self, target: &Node, noun: &str, parts_of: fn(&Class) -> Vec<Text>) {
        let (node, part) = match target.items() {
            Some([node, part, ..]) => (node, Some(part)),
            None if target.pairs().is_some() => return,
            None if noun == "requirement" => (target, None),
            _ => return self.expected(&format!("a node and its {noun}, as a list"), target),
        };
        let Some(name) = self.text(node) else { return };
        let Some(nodes) = self.service.nodes_named(name) else {
            return self.problems.unknown(node.span, "node", name, self.service.node_names());
        };
        if let Some((id, part)) = nodes.iter().find(|it| !self.service.is_faulty(*it)).zip(part) {
            let known = parts_of(self.service.class_of(id));
            self.check_among(noun, part, known.iter());
        }
    }

    fn check_interfaces(&mut self, section: Option<&Node>, class: ClassId, workflows: &[Named<'_>]) {
        let interfaces = self.service.classes[class].interfaces.clone();
        for entry in self.entries(section) {
            self.check_declared("interface", entry, interfaces.keys());
            // Some tools for TOSCA 1.x map a whole interface to a node's, as `[ node, interface ]`.
            let is_whole = entry.body.items().is_some() && !self.is_modern(entry.span);
            let Some(interface) = interfaces.get(entry.name).filter(|_| !is_whole) else { continue };
            for operation in self.entries(Some(entry.body)) {
                self.check_declared("operation", operation, interface.operations.keys());
                self.check_among("workflow", operation.body, workflows.iter().map(|it| it.name));
            }
        }
    }
}
