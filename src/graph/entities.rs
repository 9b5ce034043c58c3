//! Entities as values: their references, and the way back from their names.

use super::Graph;
use crate::tosca::diagnostics::did_you_mean;
use crate::tosca::template::{ClassId, EntityId, Interface};
use crate::value::{Directory, EntityKind, EntityRef, Fitter, Table, Text, Value, brief};

impl Graph {
    pub fn fitter(&self) -> Fitter<'_> {
        Fitter { directory: Some(self), ..self.service.types.fitter() }
    }

    pub(super) fn reference(&self, entity: EntityId) -> EntityRef {
        let kind = self.service.class_of(entity).kind.unwrap_or(EntityKind::Node);
        EntityRef { kind, id: entity, name: self.label(entity).clone() }
    }

    pub(super) fn references(&self, entities: impl IntoIterator<Item = EntityId>) -> Value {
        Value::List(entities.into_iter().map(|it| Value::Entity(self.reference(it))).collect())
    }

    /// A capability or an interface.
    pub(super) fn part_reference(&self, kind: EntityKind, owner: EntityId, name: &str) -> EntityRef {
        EntityRef { kind, id: owner, name: format!("{}.{name}", self.label(owner)).into() }
    }

    /// The name of a capability or an interface within what holds it.
    pub(super) fn part_name<'a>(&self, entity: &'a EntityRef) -> Option<&'a str> {
        let is_part = matches!(entity.kind, EntityKind::Capability | EntityKind::Interface);
        is_part.then(|| entity.name.get(self.label(entity.id).len() + 1..))?
    }

    pub fn label(&self, entity: EntityId) -> &Text {
        let link = if self.is_node(entity) { None } else { self.link_of(entity) };
        link.map_or_else(|| self.name_of(entity), |link| &link.name)
    }

    pub(super) fn interfaces(&self, entity: EntityId) -> &Table<Interface> {
        &self.service.entities[entity].interfaces
    }

    pub(super) fn type_of(&self, entity: &EntityRef) -> Option<ClassId> {
        match (entity.kind, self.part_name(entity)) {
            (EntityKind::Capability, Some(name)) => {
                self.service.class_of(entity.id).capabilities.get(name).copied()
            }
            (EntityKind::Interface, Some(name)) => self.interfaces(entity.id).get(name)?.class,
            _ => Some(self.service.entities[entity.id].class),
        }
    }

    pub(super) fn is_a(&self, entity: &EntityRef, class: ClassId) -> bool {
        self.type_of(entity).is_some_and(|own| self.service.derives(own, class))
    }

    pub(super) fn entity_named(&self, name: &str, kind: EntityKind) -> Option<EntityRef> {
        let mut splits = name.match_indices('.').map(|(dot, _)| (&name[..dot], &name[dot + 1..]));
        let other = || {
            self.service.other_entities.get(name).map(|it| self.reference(*it)).filter(|it| it.kind == kind)
        };
        match kind {
            EntityKind::Node => self.nodes_named(name)?.first().map(|it| self.reference(*it)),
            EntityKind::Group => self.service.groups.get(name).map(|it| self.reference(it.entity)),
            EntityKind::Policy => other(),
            EntityKind::Relationship => {
                let link = splits
                    .find_map(|(node, _)| self.links(self.node_named(node)?).find(|it| &*it.name == name));
                link.map(|it| self.reference(it.relationship)).or_else(other)
            }
            EntityKind::Capability => splits.find_map(|(node, part)| {
                let node = self.node_named(node)?;
                self.service
                    .class_of(node)
                    .capabilities
                    .contains_key(part)
                    .then(|| self.part_reference(kind, node, part))
            }),
            EntityKind::Interface => splits.find_map(|(owner, part)| {
                // A node's name never needs the search of a relationship's.
                let owner = self
                    .node_named(owner)
                    .or_else(|| Some(self.entity_named(owner, EntityKind::Relationship)?.id))?;
                self.interfaces(owner).contains_key(part).then(|| self.part_reference(kind, owner, part))
            }),
        }
    }
}

impl Directory for Graph {
    fn entity(&self, value: &Value, kind: EntityKind, class: Option<ClassId>) -> Result<EntityRef, String> {
        const LONGEST_NAME: usize = 1024;
        let found = match (value, value.as_text()) {
            (Value::Entity(entity), _) if entity.kind == kind => entity.clone(),
            (_, Some(name)) if name.len() <= LONGEST_NAME => {
                self.entity_named(name, kind).ok_or_else(|| {
                    let known =
                        self.service.node_names().take(if kind == EntityKind::Node { 1000 } else { 0 });
                    format!("unknown {} `{}`{}", kind.noun(), brief(name), did_you_mean(name, known))
                })?
            }
            _ => return Err(format!("{} is no {}", value.described(), kind.noun())),
        };
        match class {
            Some(class) if !self.is_a(&found, class) && !self.service.is_faulty(found.id) => {
                Err(format!("`{}` is no {}", found.name, self.service.classes[class].name))
            }
            _ => Ok(found),
        }
    }
}
