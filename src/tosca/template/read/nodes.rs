//! Node templates and relationship templates.

use std::rc::Rc;

use super::Reader;
use super::catalog::Kind;
use super::early::Indexes;
use super::interfaces::Owner;
use super::shapes::Named;
use crate::tosca::diagnostics::Severity;
use crate::tosca::template::{self, Entity, MAX_NODES, NodeRange};
use crate::tosca::yaml::{self, Node};
use crate::value::{Table, Text};

const MAX_COPY_DEPTH: usize = 16;
const RELATIONSHIP_KEYS: [&str; 7] =
    ["type", "description", "metadata", "properties", "attributes", "interfaces", "copy"];
const NODE_KEYS: [&str; 6] =
    ["/count", "directives", "requirements", "capabilities", "artifacts", "node_filter"];

impl Reader<'_> {
    pub(super) fn nodes(&mut self, topology: &Node) {
        let templates = self.entries(topology.get("node_templates"));
        let bodies = self.with_copies(&templates);
        let templates: Vec<Named<'_>> =
            templates.iter().zip(&bodies).map(|(it, body)| Named { body, ..*it }).collect();
        let keys = [RELATIONSHIP_KEYS.as_slice(), &NODE_KEYS].concat();
        let mut ranges = Vec::with_capacity(templates.len());
        for template in &templates {
            self.check_keys(template.body, &keys);
            let first = self.service.nodes.len();
            self.node(*template);
            ranges.push(NodeRange { start: first, end: self.service.nodes.len() });
        }
        let relationships = self.entries(topology.get("relationship_templates"));
        for (template, body) in relationships.iter().zip(&self.with_copies(&relationships)) {
            self.check_keys(body, &RELATIONSHIP_KEYS);
            self.simple_entity(Named { body, ..*template }, Kind::Relationship);
        }
        for (template, nodes) in templates.into_iter().zip(ranges) {
            for node in nodes.iter() {
                if !self.service.is_faulty(node) {
                    self.requirements(node, template);
                }
            }
        }
    }

    fn node(&mut self, template: Named<'_>) {
        let body = template.body;
        let known_class = self.class_of(template, Kind::Node);
        let class = known_class.unwrap_or_else(|| self.service.type_names.root(Kind::Node));
        let mut entity = self.blank_entity(template.name, class);
        let mut artifacts = self.service.classes[class].artifacts.clone();
        if known_class.is_some() {
            self.assign(&mut entity, body, "");
            self.assign_capabilities(&mut entity, body);
            if !self.is_abstract(template) {
                self.check_required(&entity, template.span, Severity::Error);
            }
            body.get("node_filter").map(|filter| self.node_filter(filter));
            self.artifacts(&mut artifacts, body.get("artifacts"));
            let owner = Owner { is_type: false, runs: true, artifacts: &artifacts };
            entity.interfaces = self.interfaces(&entity.interfaces, body.get("interfaces"), owner);
        }
        let (login, follows) = self.node_metadata(body);
        for (index, name) in self.node_names(template).into_iter().enumerate() {
            if self.service.nodes.contains_key(&name) {
                self.problems.error(
                    template.span,
                    format!("two nodes are named `{name}`; those of a `count` end in their index"),
                );
                continue;
            }
            let id = self.add_entity(Entity { name: name.clone(), ..entity.clone() });
            self.service.faulty_nodes.extend(known_class.is_none().then_some(id));
            let template = template.name.clone();
            let artifacts = artifacts.clone();
            let login = login.clone();
            self.service.nodes.insert(
                name,
                template::Node { template, index, artifacts, requirements: Vec::new(), login, follows },
            );
        }
        if let Some(nodes) = self.service.counted.get_mut(template.name) {
            nodes.end = self.service.nodes.len();
        }
    }

    /// With a `count`, even of one, each name ends in its index: a new count then renames no node.
    fn node_names(&mut self, template: Named<'_>) -> Vec<Text> {
        let Some(written) = template.body.get("count") else { return vec![template.name.clone()] };
        let mut count = self.early_count(written, Indexes::default()).unwrap_or(1);
        let first = self.service.nodes.len();
        if first.saturating_add(count) > MAX_NODES {
            self.problems.error(written.span, format!("over the limit of {MAX_NODES} nodes"));
            count = 1;
        }
        self.service.counted.insert(template.name.clone(), NodeRange { start: first, end: first });
        (0..count).map(|index| format!("{}_{index}", template.name).into()).collect()
    }

    fn assign_capabilities(&mut self, entity: &mut Entity, body: &Node) {
        for capability in self.entries(body.get("capabilities")) {
            let known = &self.service.classes[entity.class].capabilities;
            if known.contains_key(capability.name) {
                self.check_keys(
                    capability.body,
                    &["properties", "attributes", "occurrences/", "/directives"],
                );
                self.assign(entity, capability.body, &format!("{}.", capability.name));
            } else {
                self.problems.unknown(capability.span, "capability", capability.name, known.keys());
            }
        }
    }

    /// Whether a directive says that the node, with its properties, is to be found elsewhere.
    fn is_abstract(&mut self, template: Named<'_>) -> bool {
        let mut is_selected = false;
        for directive in self.items(template.body.get("directives")) {
            if let Some(word @ ("select" | "selectable" | "substitute" | "substitutable")) =
                self.text(directive).map(|it| &**it)
            {
                is_selected |= word.starts_with("select");
                let message = format!("`{word}` is not followed: the node is taken as it is written here");
                self.problems.warning(directive.span, message);
            }
        }
        is_selected
    }

    /// Each template's body, laid over the one that its `copy` names.
    fn with_copies(&mut self, templates: &[Named<'_>]) -> Vec<Node> {
        let by_name: Table<&Node> = templates.iter().map(|it| (it.name.clone(), it.body)).collect();
        let mut resolve = |template: &Named<'_>| {
            let mut body = template.body.clone();
            let mut link = template.body.get("copy");
            for _ in 0..=MAX_COPY_DEPTH {
                let Some((name, span)) = link.and_then(|it| Some((self.text(it)?, it.span))) else {
                    return body;
                };
                let Some(original) = by_name.get(name) else {
                    self.problems.unknown(span, "template", name, by_name.keys());
                    return body;
                };
                body = overlay(original, &body);
                link = original.get("copy");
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
    let is_data = |node: &Node| !crate::tosca::expr::is_call(node);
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
