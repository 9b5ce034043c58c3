//! Every declared type, under each name that a file may call it by.

use foldhash::HashMap;

use super::Reader;
use crate::source::Span;
use crate::template::{ClassId, Files};
use crate::value::{Table, Text, TypeId};
use crate::yaml::Node;

const MAX_ANCESTORS: usize = 64;

/// In the order of reading: a kind's definitions draw only on those of the kinds before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Data,
    Artifact,
    Interface,
    Capability,
    Relationship,
    Node,
    Group,
    Policy,
}

#[derive(Clone)]
pub struct Declaration {
    pub kind: Kind,
    pub name: Text,
    pub span: Span,
    pub body: Node,
}

/// A declaration's index is also its [`ClassId`].
#[derive(Default)]
pub struct Catalog {
    pub declarations: Vec<Declaration>,
    /// What each data type resolved to. `None` while it is being resolved.
    pub data_types: HashMap<ClassId, Option<TypeId>>,
    names: [Table<ClassId>; 8],
    /// From the short names of built-in types to their full ones.
    short_names: [Table<Text>; 8],
    by_place: HashMap<Span, ClassId>,
    prefixes: HashMap<u32, String>,
}

impl Kind {
    pub const ALL: [Self; 8] = [
        Self::Data,
        Self::Artifact,
        Self::Interface,
        Self::Capability,
        Self::Relationship,
        Self::Node,
        Self::Group,
        Self::Policy,
    ];
    /// The section of a file, the noun, and the namespace of the built-in types.
    const WORDS: [(&str, &str, &str); 8] = [
        ("data_types", "data type", "tosca.datatypes."),
        ("artifact_types", "artifact type", "tosca.artifacts."),
        ("interface_types", "interface type", "tosca.interfaces."),
        ("capability_types", "capability type", "tosca.capabilities."),
        ("relationship_types", "relationship type", "tosca.relationships."),
        ("node_types", "node type", "tosca.nodes."),
        ("group_types", "group type", "tosca.groups."),
        ("policy_types", "policy type", "tosca.policies."),
    ];

    pub fn section(self) -> &'static str {
        Self::WORDS[self as usize].0
    }

    pub fn noun(self) -> &'static str {
        Self::WORDS[self as usize].1
    }

    fn namespace(self) -> &'static str {
        Self::WORDS[self as usize].2
    }
}

impl Catalog {
    /// Looks in the namespace of `file`, then in those around it, then among the short names.
    pub fn find(&self, kind: Kind, name: &str, file: u32) -> Option<ClassId> {
        let names = &self.names[kind as usize];
        let short =
            || names.get(self.short_names[kind as usize].get(name.strip_prefix("tosca:").unwrap_or(name))?);
        if file == Files::BUILT_IN {
            return short().copied();
        }
        let prefix = self.prefixes.get(&file).map_or("", String::as_str);
        let mut scopes = prefix.rmatch_indices(':').filter_map(|(end, _)| prefix.get(..=end));
        let scoped = scopes.find_map(|scope| names.get(format!("{scope}{name}").as_str()));
        scoped.or_else(|| names.get(name)).or_else(short).copied()
    }

    pub fn root(&self, kind: Kind) -> ClassId {
        self.find(kind, "Root", Files::BUILT_IN).unwrap_or_default()
    }

    pub fn names(&self, kind: Kind) -> impl Iterator<Item = &Text> {
        self.names[kind as usize].keys().chain(self.short_names[kind as usize].keys())
    }

    /// The declarations in force. One that a user's file replaced is left out.
    pub fn in_force(&self, kind: Kind) -> Vec<ClassId> {
        let mut ids: Vec<ClassId> = self.names[kind as usize].values().copied().collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    fn add_short_names(&mut self, kind: Kind, full: &Text) {
        let Some(short) = full.strip_prefix(kind.namespace()) else { return };
        let names = &mut self.short_names[kind as usize];
        names.insert(short.into(), full.clone());
        for group in ["network.", "node.lifecycle.", "relationship.", "Storage."] {
            if let Some(shorter) = short.strip_prefix(group) {
                names.insert(shorter.into(), full.clone());
                // The storage types had these full names up to TOSCA 1.1.
                names.insert(format!("{}{shorter}", kind.namespace()).into(), full.clone());
            }
        }
    }
}

impl Reader<'_> {
    pub(super) fn declare_types(&mut self, document: &Node, file: u32, prefix: &str) {
        self.catalog.prefixes.entry(file).or_insert_with(|| prefix.to_owned());
        for kind in Kind::ALL {
            for entry in self.entries(document.get(kind.section())) {
                let catalog = &mut self.catalog;
                let id = *catalog.by_place.entry(entry.span).or_insert_with(|| {
                    let (name, body) = (entry.name.clone(), entry.body.clone());
                    catalog.declarations.push(Declaration { kind, name, span: entry.span, body });
                    catalog.declarations.len() - 1
                });
                if file == Files::BUILT_IN {
                    catalog.add_short_names(kind, entry.name);
                }
                let name = format!("{prefix}{}", entry.name);
                let earlier = catalog.names[kind as usize].insert(name.into(), id);
                // A file may bring its own copy of a built-in type.
                let other = earlier.map(|it| catalog.declarations[it].span.file);
                if let Some(other) = other.filter(|it| ![file, Files::BUILT_IN].contains(it)) {
                    let (name, other) = (entry.name, self.files.shown(other));
                    self.problems.error(
                        entry.span,
                        format!("the {} `{name}` is also defined in {other}", kind.noun()),
                    );
                }
            }
        }
    }

    /// The type that `node` names. A failure is reported.
    pub(super) fn class_named(&mut self, node: &Node, kind: Kind) -> Option<ClassId> {
        let name = self.text(node)?;
        let found = self.catalog.find(kind, name, node.span.file);
        if found.is_none() {
            let primitives = TypeId::primitive_names().filter(|_| kind == Kind::Data);
            let known = self.catalog.names(kind).map(|it| &**it).chain(primitives.map(|it| -> &str { it }));
            self.problems.unknown(node.span, kind.noun(), name, known);
        }
        found
    }

    pub(super) fn class_at(&mut self, node: &Node, key: &str, kind: Kind) -> Option<ClassId> {
        self.class_named(node.get(key)?, kind)
    }

    /// The type and its ancestors. One that names no parent derives from its kind's root.
    pub(super) fn lineage(&mut self, id: ClassId) -> Vec<ClassId> {
        let Declaration { kind, span, .. } = self.catalog.declarations[id];
        let root = self.catalog.root(kind);
        let mut lineage = vec![id];
        let mut current = id;
        while let Some(parent) = self.catalog.declarations[current].body.get("derived_from").cloned() {
            if kind == Kind::Data && parent.text().and_then(|it| TypeId::primitive(it)).is_some() {
                return lineage;
            }
            let Some(parent) = self.class_named(&parent, kind) else { break };
            if lineage.contains(&parent) || lineage.len() > MAX_ANCESTORS {
                if parent == id {
                    let names = lineage.iter().chain([&id]).map(|it| &*self.catalog.declarations[*it].name);
                    let cycle = names.collect::<Vec<_>>().join(" → ");
                    self.problems.error(span, format!("this type derives from itself: {cycle}"));
                } else if !lineage.contains(&parent) {
                    self.problems.error(span, format!("over the limit of {MAX_ANCESTORS} ancestors"));
                }
                lineage.truncate(1);
                break;
            }
            lineage.push(parent);
            current = parent;
        }
        if !lineage.contains(&root) {
            lineage.push(root);
        }
        lineage
    }

    /// The lineage of each type of a kind, parents first.
    pub(super) fn lineages(&mut self, kind: Kind) -> Vec<Vec<ClassId>> {
        let mut lineages: Vec<_> =
            self.catalog.in_force(kind).into_iter().map(|id| self.lineage(id)).collect();
        lineages.sort_by_key(Vec::len);
        lineages
    }
}
