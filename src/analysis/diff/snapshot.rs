//! A node as plain data that can be compared.

use std::path::Path;

use foldhash::HashMap;
use serde_json::{Map, Value as Json, json};
use xxhash_rust::xxh3::Xxh3;

use crate::compile::Program;
use crate::format::Executor;
use crate::graph::{AttributeStore, Context, View};
use crate::tosca::expr::Formula;
use crate::tosca::template::{EntityId, Interface, NodeId, Operation};
use crate::value::{EventData, Text, TypeId};

/// Begins the list that stands for a file, before its name and the hash of its content.
const FILE_MARK: &str = "\0file";

pub struct NodeSnapshot {
    pub whole: Json,
    /// Without its relationships, and the interfaces that no deployment calls.
    pub deployed: Json,
    /// By `source/requirement/target`.
    pub relationships: HashMap<Text, Json>,
}

pub struct Snapshotter<'a> {
    program: &'a Program,
    attribute_store: AttributeStore,
    files: HashMap<String, Json>,
}

impl<'a> Snapshotter<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self {
            program,
            attribute_store: AttributeStore::new(program.names.clone()),
            files: HashMap::default(),
        }
    }

    pub fn snapshot_of(&mut self, node: NodeId) -> NodeSnapshot {
        let graph = &self.program.graph;
        let mut whole = self.entity(node);
        let mut requirements = Map::new();
        let mut relationships = HashMap::default();
        for link in graph.written_links(node) {
            let name = &graph.label(link.relationship)[graph.label(node).len() + 1..];
            let snapshot =
                json!({ "target": graph.label(link.target), "relationship": self.entity(link.relationship) });
            relationships.insert(graph.key_of(link.relationship), snapshot.clone());
            requirements.insert(name.to_owned(), snapshot);
        }

        whole["artifacts"] = graph
            .service
            .node(node)
            .into_iter()
            .flat_map(|it| it.artifacts.iter())
            .map(|(name, file)| (name.to_string(), self.file(file)))
            .collect();
        let mut deployed = whole.clone();
        whole["requirements"] = requirements.into();
        if let Some(interfaces) = deployed["interfaces"].as_object_mut() {
            interfaces.retain(|name, _| {
                graph.service.is_interface(
                    name,
                    &graph.service.entities[node].interfaces[name.as_str()],
                    "Standard",
                )
            });
        }
        NodeSnapshot { whole, deployed, relationships }
    }

    pub fn entity(&mut self, entity: EntityId) -> Json {
        let graph = &self.program.graph;
        let class = self.program.graph.service.class_of(entity);
        let mut snapshot = json!({ "properties": {}, "capabilities": {} });
        snapshot["types"] = class.lineage.iter().map(|it| json!(graph.service.classes[*it].name)).collect();
        for name in class.properties.keys() {
            let value = json!(View::new(graph, &self.attribute_store).attribute_named(entity, name));
            match name.split_once('.').filter(|(capability, _)| class.capabilities.contains_key(*capability))
            {
                _ if value.is_null() => {}
                Some((capability, name)) => snapshot["capabilities"][capability]["properties"][name] = value,
                None => snapshot["properties"][&**name] = value,
            }
        }
        let interfaces = graph.service.entities[entity].interfaces.iter();
        let implemented =
            interfaces.filter(|(_, it)| it.operations.values().any(|it| it.implementation.is_some()));
        snapshot["interfaces"] =
            implemented.map(|(name, it)| (name.to_string(), self.interface(entity, it))).collect();
        snapshot
    }

    fn interface(&mut self, entity: EntityId, interface: &Interface) -> Json {
        let operations = interface
            .operations
            .iter()
            .filter_map(|(name, it)| Some((name.to_string(), self.operation(entity, interface, it)?)));
        json!({ "operations": operations.collect::<Json>() })
    }

    pub fn executor(&mut self, executor: &Executor) -> Json {
        match executor {
            Executor::Process { file } | Executor::Playbook { file } => self.file(&file.to_string_lossy()),
            Executor::Nats { subject } => json!(format!("nats:{subject}")),
            Executor::Webhook { url } => json!(url),
            // Only an activity makes one, and its settings are compared there.
            Executor::Request(_) | Executor::Unsupported { .. } => Json::Null,
        }
    }

    fn operation(&mut self, entity: EntityId, interface: &Interface, operation: &Operation) -> Option<Json> {
        let primary = self.executor(operation.implementation.as_ref()?);
        let inputs = interface.inputs.iter().chain(&operation.inputs);
        let inputs: Json = inputs
            .filter_map(|(name, it)| Some((name.to_string(), self.value(entity, it.value.as_ref()?))))
            .collect();
        let dependencies: Json =
            operation.dependencies.iter().map(|file| (base_name(file), self.file(file))).collect();
        Some(json!({ "primary": primary, "inputs": inputs, "dependencies": dependencies }))
    }

    /// What has no value before the service runs stands as it is written.
    fn value(&mut self, entity: EntityId, formula: &Formula) -> Json {
        let graph = &self.program.graph;
        let value = self.attribute_store.work_out(
            graph,
            formula,
            TypeId::ANY,
            &Context::of(entity),
            &EventData::default(),
        );
        match value.ok().filter(|it| !it.is_null()) {
            Some(value) => match value.as_text().filter(|text| {
                graph
                    .service
                    .node(entity)
                    .is_some_and(|node| node.artifacts.values().any(|it| **it == **text))
            }) {
                Some(artifact) => self.file(artifact),
                None => json!(value),
            },
            None => json!(formula.to_string()),
        }
    }

    fn file(&mut self, path: &str) -> Json {
        let describe = || {
            let as_it_stands = || {
                let mut hash = Xxh3::new();
                std::io::copy(&mut std::fs::File::open(path).ok()?, &mut hash).ok().map(|_| hash.digest())
            };
            json!([
                FILE_MARK,
                base_name(path),
                self.program.script_hash(Path::new(path)).or_else(as_it_stands)
            ])
        };
        self.files.entry(path.to_owned()).or_insert_with(describe).clone()
    }
}

fn base_name(path: &str) -> String {
    Path::new(path).file_name().map_or(path.into(), |it| it.to_string_lossy()).into_owned()
}

fn as_file(value: &Json) -> Option<(&Json, &Json)> {
    match value.as_array()?.as_slice() {
        [mark, name, hash] if mark == FILE_MARK => Some((name, hash)),
        _ => None,
    }
}

/// Files are the same by their content, wherever they lie.
pub fn is_same(old: &Json, new: &Json) -> bool {
    match as_file(old).zip(as_file(new)) {
        Some(((_, old), (_, new))) if !old.is_null() && !new.is_null() => old == new,
        Some(((old, _), (new, _))) => old == new,
        None => old == new,
    }
}

pub fn shown(value: &Json) -> &Json {
    as_file(value).map_or(value, |(name, _)| name)
}
