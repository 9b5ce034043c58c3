//! References to the parts of a service, as values.

use super::{ClassId, EntityId, Text, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EntityKind {
    Node,
    Capability,
    Relationship,
    Interface,
    Group,
    Policy,
}

/// Printed, stored and passed to operations as its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EntityRef {
    pub kind: EntityKind,
    /// For a capability or an interface, that of what holds it.
    pub id: EntityId,
    pub name: Text,
}

/// Turns names back into references.
pub trait Directory {
    /// The entity that the value is or names. With a `class`, it must be of that type.
    fn entity(&self, value: &Value, kind: EntityKind, class: Option<ClassId>) -> Result<EntityRef, String>;
}

impl EntityKind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Capability => "capability",
            Self::Relationship => "relationship",
            Self::Interface => "interface",
            Self::Group => "group",
            Self::Policy => "policy",
        }
    }
}

impl Value {
    pub fn as_entity(&self) -> Option<&EntityRef> {
        if let Self::Entity(entity) = self { Some(entity) } else { None }
    }

    /// The entries of a list. Any other value stands for a list of itself.
    pub fn as_slice(&self) -> &[Value] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    /// A single entity is a selection of one.
    pub fn entities(&self) -> impl Iterator<Item = &EntityRef> {
        self.as_slice().iter().filter_map(Self::as_entity)
    }
}
