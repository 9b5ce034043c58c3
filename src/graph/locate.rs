//! Follows a reference, as written, to the entity and field that it means.

use super::Graph;
use crate::tosca::diagnostics::Problems;
use crate::tosca::template::EntityId;
use crate::value::{Text, TypeId};

pub struct Field<'a> {
    pub entity: EntityId,
    pub name: Text,
    pub ty: TypeId,
    /// The keys that lead into the field's value.
    pub rest: &'a [Text],
}

pub enum Found<'a> {
    Field(Field<'a>),
    /// The path leads over a requirement that is not met.
    Dangling,
    Undeclared,
}

impl Graph {
    /// `path` is a field, or a capability or requirement and then a field, and then keys.
    /// `follows_links` is set when the answer depends on this very node, not just on its type.
    pub(super) fn locate<'a>(
        &self,
        entity: EntityId,
        path: &'a [Text],
        is_attribute: bool,
        follows_links: &mut bool,
    ) -> Found<'a> {
        let Some((first, rest)) = path.split_first() else { return Found::Undeclared };
        let class = self.service.entities[entity].class;
        if let Some((second, deeper)) = rest.split_first() {
            let capability = self.service.capability_called(class, first);
            if let Some(field) =
                capability.and_then(|it| self.field(entity, &format!("{it}.{second}"), deeper, is_attribute))
            {
                return Found::Field(field);
            }
            let is_field = self.field(entity, first, rest, is_attribute).is_some();
            if !is_field && self.service.classes[class].requirements.contains_key(first) {
                *follows_links = true;
                let Some(link) = self.links(entity).find(|link| link.requirement == *first) else {
                    return Found::Dangling;
                };
                let offered = link.capability.as_ref().map(|it| format!("{it}.{second}"));
                return match offered.and_then(|name| self.field(link.target, &name, deeper, is_attribute)) {
                    Some(field) => Found::Field(field),
                    None => match self.locate(link.target, rest, is_attribute, follows_links) {
                        // Each instance has a relationship of its own, which only a path can lead to.
                        Found::Undeclared if is_attribute && self.service.is_prototype(entity) => {
                            Found::Undeclared
                        }
                        Found::Undeclared => {
                            self.locate(link.relationship, rest, is_attribute, follows_links)
                        }
                        found => found,
                    },
                };
            }
        }
        self.field(entity, first, rest, is_attribute).map_or(Found::Undeclared, Found::Field)
    }

    /// Every property can also be read as an attribute.
    pub(super) fn field<'a>(
        &self,
        entity: EntityId,
        name: &str,
        rest: &'a [Text],
        is_attribute: bool,
    ) -> Option<Field<'a>> {
        let class = self.service.class_of(entity);
        let attribute = class.attributes.get_key_value(name).filter(|_| is_attribute);
        let (name, field) = attribute.or_else(|| class.properties.get_key_value(name))?;
        Some(Field { entity, name: name.clone(), ty: field.ty, rest })
    }

    /// The end of a message about a field that the entity lacks.
    pub(super) fn suggest_field(
        &self,
        entity: EntityId,
        name: &str,
        is_attribute: bool,
        problems: &mut Problems,
    ) -> String {
        let class = self.service.class_of(entity);
        if !is_attribute && class.attributes.contains_key(name) {
            return "; it is an attribute, so use get_attribute".to_owned();
        }
        let attributes = class.attributes.keys().filter(|_| is_attribute);
        problems.suggest(name, attributes.chain(class.properties.keys()))
    }
}
