//! Node templates and relationship templates.

use std::rc::Rc;

use super::Reader;
use super::catalog::Kind;
use super::interfaces::Owner;
use super::shapes::Named;
use crate::source::Severity;
use crate::template;
use crate::value::Table;
use crate::yaml::{self, Node};

const MAX_COPY_DEPTH: usize = 16;
const RELATIONSHIP_KEYS: [&str; 7] =
    ["type", "description", "metadata", "properties", "attributes", "interfaces", "copy"];
const NODE_KEYS: [&str; 5] = ["directives", "requirements", "capabilities", "artifacts", "node_filter"];

impl Reader<'_> {
    pub(super) fn nodes(&mut self, topology: &Node) {
        let templates = self.entries(topology.get("node_templates"));
        let bodies = self.with_copies(&templates);
        let keys = [RELATIONSHIP_KEYS.as_slice(), &NODE_KEYS].concat();
        for (template, body) in templates.iter().zip(&bodies) {
            self.check_keys(body, &keys);
            self.node(Named { body, ..*template });
        }
        let relationships = self.entries(topology.get("relationship_templates"));
        for (template, body) in relationships.iter().zip(&self.with_copies(&relationships)) {
            self.check_keys(body, &RELATIONSHIP_KEYS);
            self.simple_entity(Named { body, ..*template }, Kind::Relationship);
        }
        for (node, body) in bodies.iter().enumerate() {
            if !self.service.is_faulty(node) {
                self.requirements(node, body.get("requirements"));
            }
        }
    }

    fn node(&mut self, template: Named<'_>) {
        let (body, known_class) = (template.body, self.class_of(template, Kind::Node));
        let class = known_class.unwrap_or_else(|| self.catalog.root(Kind::Node));
        let mut entity = self.blank_entity(template.name, class);
        let mut interfaces = self.service.classes[class].interfaces.clone();
        if known_class.is_some() {
            self.assign(&mut entity, body, "");
            for capability in self.entries(body.get("capabilities")) {
                let known = &self.service.classes[class].capabilities;
                if known.contains_key(capability.name) {
                    self.check_keys(capability.body, &["properties", "attributes", "occurrences"]);
                    self.assign(&mut entity, capability.body, &format!("{}.", capability.name));
                } else {
                    self.problems.unknown(capability.span, "capability", capability.name, known.keys());
                }
            }
            self.check_required(&entity, template.span, Severity::Error);
            self.items(body.get("directives"));
            body.get("node_filter").map(|filter| self.node_filter(filter));
            let mut artifacts = self.service.classes[class].artifacts.clone();
            self.artifacts(&mut artifacts, body.get("artifacts"));
            let owner = Owner { is_type: false, runs: true, artifacts: &artifacts };
            interfaces = self.interfaces(&interfaces, body.get("interfaces"), owner);
        } else {
            self.service.faulty_nodes.push(self.service.entities.len());
        }
        self.add_entity(entity);
        self.service
            .nodes
            .insert(template.name.clone(), template::Node { requirements: Vec::new(), interfaces });
    }

    /// Each template's body, laid over the one that its `copy` names.
    fn with_copies(&mut self, templates: &[Named<'_>]) -> Vec<Node> {
        let by_name: Table<&Node> = templates.iter().map(|it| (it.name.clone(), it.body)).collect();
        let mut resolve = |template: &Named<'_>| {
            let (mut body, mut link) = (template.body.clone(), template.body.get("copy"));
            for _ in 0..=MAX_COPY_DEPTH {
                let Some((name, span)) = link.and_then(|it| Some((self.text(it)?, it.span))) else {
                    return body;
                };
                let Some(original) = by_name.get(name) else {
                    self.problems.unknown(span, "template", name, by_name.keys());
                    return body;
                };
                (body, link) = (overlay(original, &body), original.get("copy"));
            }
            self.problems.error(
                template.span,
                format!("`copy` leads in a circle, or through over {MAX_COPY_DEPTH} templates"),
            );
            body
        };
        templates.iter().map(&mut resolve).collect()
    }
}

fn overlay(under: &Node, over: &Node) -> Node {
    let is_data = |node: &Node| !crate::expr::is_call(node);
    let (Some(below), Some(above), true) = (under.pairs(), over.pairs(), is_data(under) && is_data(over))
    else {
        return over.clone();
    };
    let find = |node: &'_ Node, key: &Node| node.get(key.text()?).cloned();
    let kept = below.iter().filter(|(key, _)| find(over, key).is_none()).cloned();
    let merged = above.iter().map(|(key, value)| {
        (key.clone(), find(under, key).map_or_else(|| value.clone(), |old| overlay(&old, value)))
    });
    Node { span: over.span, kind: yaml::Kind::Map(kept.chain(merged).collect::<Rc<[_]>>()) }
}
