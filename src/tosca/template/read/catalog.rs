//! The declarations of types, and their ancestry.

use foldhash::HashMap;
use index_vec::IndexVec;

use super::Reader;
use crate::tosca::diagnostics::{Severity, Span};
pub(super) use crate::tosca::template::TypeKind as Kind;
use crate::tosca::template::{ClassId, Files};
use crate::tosca::yaml::Node;
use crate::value::{Text, TypeId};

const MAX_ANCESTORS: usize = 64;
/// What the standard derives its root types from.
const NO_PARENT: &str = "tosca.entity.Root";

#[derive(Clone)]
pub struct Declaration {
    pub kind: Kind,
    pub name: Text,
    pub span: Span,
    pub body: Node,
}

#[derive(Default)]
pub struct Catalog {
    pub declarations: IndexVec<ClassId, Declaration>,
    /// What each data type resolved to. `None` while it is being resolved.
    pub data_types: HashMap<ClassId, Option<TypeId>>,
    by_place: HashMap<Span, ClassId>,
}

impl Reader<'_> {
    pub(super) fn declare_types(&mut self, document: &Node, file: u32, prefix: &str, imported: &[u32]) {
        for kind in Kind::ALL {
            for entry in self.entries(document.get(kind.section())) {
                let catalog = &mut self.catalog;
                let id = *catalog.by_place.entry(entry.span).or_insert_with(|| {
                    let name = entry.name.clone();
                    let body = entry.body.clone();
                    catalog.declarations.push(Declaration { kind, name, span: entry.span, body })
                });
                if file == Files::BUILT_IN {
                    self.service.type_names.add_short_names(kind, entry.name);
                }
                let name = format!("{prefix}{}", entry.name);
                let earlier = self.service.type_names.declare(kind, name.into(), id);
                // A file may bring its own copy of a built-in type.
                let other = earlier.map(|it| catalog.declarations[it].span.file);
                if let Some(other) =
                    other.filter(|it| ![file, Files::BUILT_IN, Files::EXTENSIONS].contains(it))
                {
                    // Published TOSCA 2.0 files replace what they import, though the standard forbids it.
                    let replaces = self.is_modern(entry.span) && imported.contains(&other);
                    let name = entry.name;
                    let other = self.files.shown(other);
                    self.problems.report(
                        if replaces { Severity::Warning } else { Severity::Error },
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
        let found = self.service.type_names.find(kind, name, node.span.file);
        if let Some(full) = self.service.type_names.lacks_prefix(kind, name, node.span.file) {
            self.problems.warning(
                node.span,
                format!("`{name}` is imported with a prefix, so its name here is `{full}`"),
            );
        }
        if found.is_none() && !self.blame_absent_import(name, node.span) {
            let primitives = TypeId::primitive_names().filter(|_| kind == Kind::Data);
            let known = self
                .service
                .type_names
                .known(kind, node.span.file)
                .map(|it| &**it)
                .chain(primitives.map(|it| -> &str { it }));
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
        let root = self.service.type_names.root(kind);
        let mut lineage = vec![id];
        let mut current = id;
        while let Some(parent) = self.catalog.declarations[current].body.get("derived_from").cloned() {
            if kind == Kind::Data
                && (self.primitive_named(&parent).is_some() || self.is_abstract_scalar(&parent))
            {
                return lineage;
            }
            let is_declared =
                |name: &Text| self.service.type_names.find(kind, name, parent.span.file).is_some();
            if parent.text().is_some_and(|name| &**name == NO_PARENT && !is_declared(name)) {
                break;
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
            self.service.type_names.in_force(kind).into_iter().map(|id| self.lineage(id)).collect();
        lineages.sort_by_key(Vec::len);
        lineages
    }
}
