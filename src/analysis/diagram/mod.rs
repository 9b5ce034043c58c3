//! The nodes, relationships and triggers of a service, as boxes and arrows.

use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;

use crate::compile::Program;
use crate::tosca::template::{EntityId, NodeId};
use crate::value::Text;

#[derive(Serialize)]
pub struct Diagram {
    nodes: Vec<Node>,
    relationships: Vec<Relationship>,
    triggers: Vec<Trigger>,
    /// With their ends as positions among the nodes and then the triggers.
    #[serde(skip)]
    arrows: Vec<Arrow>,
}

#[derive(Serialize)]
struct Node {
    name: Text,
    #[serde(rename = "type")]
    class: Text,
}

#[derive(Serialize)]
struct Relationship {
    source: Text,
    target: Text,
    requirement: Text,
    #[serde(rename = "type")]
    class: Text,
}

#[derive(Serialize)]
struct Trigger {
    policy: Text,
    name: Text,
    event: Text,
    action: Vec<Text>,
    /// When the targets follow attributes, all that can become one.
    targets: Vec<Text>,
    target_count: usize,
    follows_attributes: bool,
    /// The nodes that it watches, when those are not its targets.
    watches: Vec<Text>,
}

struct Arrow {
    from: usize,
    to: usize,
    label: Text,
    is_dashed: bool,
}

impl Diagram {
    pub fn of(program: &Program) -> Self {
        Self::naming_up_to(program, usize::MAX)
    }

    /// Each trigger has only its first so many targets, and watched nodes.
    pub fn naming_up_to(program: &Program, most: usize) -> Self {
        let graph = &program.graph;
        let service = &program.graph.service;
        let name = |id: EntityId| graph.name_of(id).clone();
        let class = |id: EntityId| service.class_of(id).name.clone();
        // A prototype stands for its instances until there are some.
        let shown = |written: NodeId| {
            let is_empty = service.is_prototype(written) && graph.instance_count(written) == 0;
            graph.instances(written).chain(is_empty.then_some(written))
        };
        let ids: Vec<NodeId> = graph.written_nodes().flat_map(shown).collect();
        let position = |node: NodeId| ids.binary_search(&node).ok();
        let nodes: Vec<Node> = ids.iter().map(|id| Node { name: name(*id), class: class(*id) }).collect();
        let mut relationships = Vec::new();
        let mut triggers = Vec::new();
        let mut arrows = Vec::new();
        let links = ids.iter().flat_map(|node| {
            graph
                .written_links(*node)
                .iter()
                .chain(graph.links(*node).filter(|it| it.relationship.is_added()))
        });
        for link in links {
            let Some((from, to)) = position(link.source).zip(position(link.target)) else { continue };
            let requirement = link.requirement.clone();
            let class = class(link.relationship);
            arrows.push(Arrow { from, to, label: requirement.clone(), is_dashed: false });
            relationships.push(Relationship {
                source: name(link.source),
                target: name(link.target),
                requirement,
                class,
            });
        }
        let mut counts = HashMap::default();
        for (own, trigger) in (nodes.len()..).zip(&program.matcher.triggers) {
            let targets = &trigger.target_set.targets;
            let watched = trigger
                .target_set
                .elsewhere
                .iter()
                .flat_map(|it| it.written.iter().copied().flat_map(shown))
                .take(most);
            let all_targets = targets.written.iter().copied().flat_map(shown);
            let target_nodes = all_targets.clone().take(most);
            // Many triggers share one set.
            let target_count = *counts.entry(Arc::as_ptr(targets)).or_insert_with(|| all_targets.count());
            let acts = Text::from(if targets.follows_attributes() { "when selected" } else { "" });
            arrows.extend(target_nodes.clone().filter_map(position).map(|to| Arrow {
                from: own,
                to,
                label: acts.clone(),
                is_dashed: true,
            }));
            arrows.extend(watched.clone().filter_map(position).map(|from| Arrow {
                from,
                to: own,
                label: "watched".into(),
                is_dashed: true,
            }));
            triggers.push(Trigger {
                policy: name(trigger.policy),
                name: trigger.name.clone(),
                event: trigger.event.clone(),
                action: trigger.action.iter().map(|it| it.label.clone()).collect(),
                targets: target_nodes.map(name).collect(),
                target_count,
                follows_attributes: targets.follows_attributes(),
                watches: watched.map(name).collect(),
            });
        }
        Self { nodes, relationships, triggers, arrows }
    }

    /// The lines of each box, and whether it is a trigger's.
    fn boxes(&self) -> impl Iterator<Item = (Vec<String>, bool)> {
        let nodes =
            self.nodes.iter().map(|node| (vec![node.name.to_string(), node.class.to_string()], false));
        nodes.chain(self.triggers.iter().map(|it| {
            let head = [format!("{}/{}", it.policy, it.name), format!("on {}", it.event)];
            (head.into_iter().chain(it.action.iter().map(Text::to_string)).collect(), true)
        }))
    }

    pub fn dot(&self) -> String {
        let text = |text: &str| {
            text.replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('&', "&amp;")
                .replace(char::is_control, " ")
        };
        let boxes = self.boxes().enumerate().map(|(id, (lines, is_trigger))| {
            let label = lines.iter().map(|it| text(it)).collect::<Vec<_>>().join("\\n");
            format!("  n{id} [label=\"{label}\", shape={}];\n", if is_trigger { "hexagon" } else { "box" })
        });
        let arrows = self.arrows.iter().map(|it| {
            format!(
                "  n{} -> n{} [label=\"{}\"{}];\n",
                it.from,
                it.to,
                text(&it.label),
                if it.is_dashed { ", style=dashed" } else { "" }
            )
        });
        format!("digraph service {{\n  rankdir=LR;\n{}}}", boxes.chain(arrows).collect::<String>())
    }

    pub fn mermaid(&self) -> String {
        // Mermaid reads HTML and Markdown in a label, so every other character is an entity.
        let plain = |it: char| {
            if it.is_alphanumeric() || " -./".contains(it) {
                it.to_string()
            } else {
                format!("#{};", u32::from(it))
            }
        };
        let text = |text: &str| text.chars().map(plain).collect::<String>();
        let boxes = self.boxes().enumerate().map(|(id, (lines, is_trigger))| {
            let label = lines.iter().map(|it| text(it)).collect::<Vec<_>>().join("<br>");
            if is_trigger {
                format!("\n  n{id}{{{{\"{label}\"}}}}")
            } else {
                format!("\n  n{id}[\"{label}\"]")
            }
        });
        let arrows = self.arrows.iter().map(|it| {
            let label =
                if it.label.is_empty() { String::new() } else { format!("|\"{}\"|", text(&it.label)) };
            format!("\n  n{} {}{label} n{}", it.from, if it.is_dashed { "-.->" } else { "-->" }, it.to)
        });
        format!("flowchart LR{}", boxes.chain(arrows).collect::<String>())
    }
}
