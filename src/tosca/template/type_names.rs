//! Every declared type, under each name that a file may call it by.

use foldhash::{HashMap, HashSet};

use super::{ClassId, Files};
use crate::value::{EntityKind, Table, Text};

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

#[derive(Clone, Default)]
pub struct TypeNames {
    names: [Table<ClassId>; 8],
    /// From the short names of built-in types to their full ones.
    short_names: [Table<Text>; 8],
    /// For the bare name of a type that is imported with a prefix, its whole name. `None` if two share it.
    prefixed: [Table<Option<Text>>; 8],
    pub(super) prefixes: HashMap<u32, String>,
    /// Files that see the short names only where the Simple Profile is imported.
    pub(super) bare_files: HashSet<u32>,
    /// The prefixes under which it is.
    pub(super) simple_profiles: Vec<String>,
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

    pub fn of(entity: EntityKind) -> Self {
        Self::ALL.into_iter().find(|kind| kind.entity() == Some(entity)).unwrap_or(Self::Node)
    }

    pub(super) fn entity(self) -> Option<EntityKind> {
        use EntityKind::*;
        [
            None,
            None,
            Some(Interface),
            Some(Capability),
            Some(Relationship),
            Some(Node),
            Some(Group),
            Some(Policy),
        ][self as usize]
    }

    pub(super) fn section(self) -> &'static str {
        Self::WORDS[self as usize].0
    }

    pub fn noun(self) -> &'static str {
        Self::WORDS[self as usize].1
    }

    fn namespace(self) -> &'static str {
        Self::WORDS[self as usize].2
    }
}

impl TypeNames {
    pub fn find(&self, kind: Kind, name: &str, file: u32) -> Option<ClassId> {
        self.in_scope(kind, name, file)
            .or_else(|| self.names[kind as usize].get(self.lacks_prefix(kind, name, file)?).copied())
    }

    /// The whole name of a type that is named without its import's prefix, as Winery does.
    pub(super) fn lacks_prefix(&self, kind: Kind, name: &str, file: u32) -> Option<&Text> {
        let whole = self.prefixed[kind as usize].get(name)?.as_ref()?;
        (!self.bare_files.contains(&file) && self.in_scope(kind, name, file).is_none()).then_some(whole)
    }

    /// Looks in the namespace of `file`, then in those around it, then among the short names.
    fn in_scope(&self, kind: Kind, name: &str, file: u32) -> Option<ClassId> {
        let names = &self.names[kind as usize];
        let short = |name: &str| {
            names.get(self.short_names[kind as usize].get(name.strip_prefix("tosca:").unwrap_or(name))?)
        };
        if file == Files::BUILT_IN {
            return short(name).copied();
        }
        let prefix = self.prefixes.get(&file).map_or("", String::as_str);
        let scopes = || prefix.rmatch_indices(':').filter_map(|(end, _)| prefix.get(..=end));
        let scoped = || scopes().map(|scope| format!("{scope}{name}"));
        let in_profile =
            |full: String| self.simple_profiles.iter().find_map(|it| short(full.strip_prefix(it)?));
        let declared = scoped().find_map(|full| names.get(full.as_str())).or_else(|| names.get(name));
        declared
            .or_else(|| short(name).filter(|_| !self.bare_files.contains(&file)))
            .or_else(|| scoped().chain([name.to_owned()]).find_map(in_profile))
            .copied()
    }

    pub(super) fn root(&self, kind: Kind) -> ClassId {
        self.find(kind, "Root", Files::BUILT_IN).unwrap_or_default()
    }

    /// The names to suggest in `file`.
    pub fn known(&self, kind: Kind, file: u32) -> impl Iterator<Item = &Text> {
        let sees_short =
            !self.bare_files.contains(&file) || self.simple_profiles.iter().any(String::is_empty);
        self.names[kind as usize]
            .keys()
            .chain(self.short_names[kind as usize].keys().filter(move |_| sees_short))
    }

    /// The declarations in force. One that a user's file replaced is left out.
    pub(super) fn in_force(&self, kind: Kind) -> Vec<ClassId> {
        let mut ids: Vec<ClassId> = self.names[kind as usize].values().copied().collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// Returns the type that had the name before.
    pub(super) fn declare(&mut self, kind: Kind, name: Text, id: ClassId) -> Option<ClassId> {
        let names = &mut self.names[kind as usize];
        if let Some((_, bare)) = name.rsplit_once(':') {
            let whole = self.prefixed[kind as usize].entry(bare.into()).or_insert_with(|| Some(name.clone()));
            whole.take_if(|it| names.get(it).is_some_and(|other| *other != id));
        }
        names.insert(name, id)
    }

    pub(super) fn add_short_names(&mut self, kind: Kind, full: &Text) {
        let Some(short) = full.strip_prefix(kind.namespace()) else { return };
        let names = &mut self.short_names[kind as usize];
        names.insert(short.into(), full.clone());
        // The names that the profile for TOSCA 2.0 gives them.
        match short {
            "node.lifecycle.Standard" => _ = names.insert("Lifecycle.Standard".into(), full.clone()),
            "relationship.Configure" => _ = names.insert("Relationship.Configure".into(), full.clone()),
            _ => {}
        }
        for group in ["network.", "node.lifecycle.", "relationship.", "Storage."] {
            if let Some(shorter) = short.strip_prefix(group) {
                names.insert(shorter.into(), full.clone());
                // The storage types had these full names up to TOSCA 1.1.
                names.insert(format!("{}{shorter}", kind.namespace()).into(), full.clone());
            }
        }
    }
}
