//! Declared types.

use std::sync::Arc;

use super::{Constraint, Dimension, EntityKind, Table, Text, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypeId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Any,
    Null,
    Boolean,
    Integer,
    Float,
    String,
    /// An index into [`Types::dimensions`].
    Scalar(usize),
    Version,
    Timestamp,
    Range,
    List(TypeId),
    Map(TypeId, TypeId),
    /// Members are kept apart, by this index, so that a type can contain itself.
    Record(usize),
    /// A reference to an entity, perhaps of one class only.
    Entity(EntityKind, Option<super::ClassId>),
}

#[derive(Clone)]
pub struct DataType {
    pub name: Text,
    pub shape: Shape,
    pub parent: Option<TypeId>,
    pub constraints: Vec<Constraint>,
    pub rules: Vec<Arc<dyn Rule>>,
}

/// A validation clause, which is an expression over the value.
pub trait Rule: Send + Sync {
    /// Why the value is not allowed, if it is not.
    fn objection(&self, value: &Value) -> Option<String>;
}

#[derive(Clone)]
pub struct Member {
    pub ty: TypeId,
    pub required: bool,
    pub default: Option<Value>,
}

/// Every type of one template.
#[derive(Clone)]
pub struct Types {
    types: Vec<DataType>,
    pub records: Vec<Table<Member>>,
    pub dimensions: Vec<Dimension>,
    /// Set while a template is read that was accepted before. Its values then need not meet their
    /// constraints again, so it opens even if an operator has since come to judge them otherwise.
    pub skips_constraints: bool,
}

/// In the order of the constants of [`TypeId`].
const PRIMITIVES: [(&str, Shape); 23] = [
    ("any", Shape::Any),
    ("integer", Shape::Integer),
    ("string", Shape::String),
    ("boolean", Shape::Boolean),
    ("version", Shape::Version),
    ("float", Shape::Float),
    ("timestamp", Shape::Timestamp),
    ("range", Shape::Range),
    ("list", Shape::List(TypeId::ANY)),
    ("map", Shape::Map(TypeId::STRING, TypeId::ANY)),
    ("scalar-unit.time", Shape::Scalar(1)),
    ("scalar-unit.size", Shape::Scalar(0)),
    ("scalar-unit.frequency", Shape::Scalar(2)),
    ("scalar-unit.bitrate", Shape::Scalar(3)),
    ("null", Shape::Null),
    ("nil", Shape::Null),
    ("bytes", Shape::String),
    ("entity.node", Shape::Entity(EntityKind::Node, None)),
    ("entity.capability", Shape::Entity(EntityKind::Capability, None)),
    ("entity.relationship", Shape::Entity(EntityKind::Relationship, None)),
    ("entity.interface", Shape::Entity(EntityKind::Interface, None)),
    ("entity.group", Shape::Entity(EntityKind::Group, None)),
    ("entity.policy", Shape::Entity(EntityKind::Policy, None)),
];

impl TypeId {
    pub const ANY: Self = Self(0);
    pub const INTEGER: Self = Self(1);
    pub const STRING: Self = Self(2);
    pub const BOOLEAN: Self = Self(3);
    pub const VERSION: Self = Self(4);
    pub const FLOAT: Self = Self(5);
    pub const TIMESTAMP: Self = Self(6);
    pub const RANGE: Self = Self(7);
    pub const LIST: Self = Self(8);
    pub const MAP: Self = Self(9);
    pub const TIME: Self = Self(10);

    pub fn primitive(name: &str) -> Option<Self> {
        Self::primitive_names().position(|known| known == name).map(Self)
    }

    pub fn primitive_names() -> impl Iterator<Item = &'static str> {
        PRIMITIVES.iter().map(|(name, _)| *name)
    }

    pub fn of_entity(kind: EntityKind) -> Self {
        Self::of_shape(Shape::Entity(kind, None))
    }

    /// The type that an expression's constant has by itself. Unquoted text may yet be anything.
    pub fn of_constant(value: &Value) -> Self {
        match value {
            Value::Plain(_) => match value.settled() {
                Value::Text(text) if text.starts_with(|first: char| first.is_alphabetic()) => Self::STRING,
                other => Self::of_constant(&other),
            },
            Value::Text(text) if text.contains(|it: char| it.is_ascii_digit()) => Self::ANY,
            Value::Text(_) => Self::STRING,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Int(_) | Value::BigInt(_) => Self::INTEGER,
            Value::Float(_) => Self::FLOAT,
            Value::List(_) => Self::LIST,
            Value::Map(_) => Self::MAP,
            Value::Entity(entity) => Self::of_entity(entity.kind),
            _ => Self::ANY,
        }
    }

    fn of_shape(shape: Shape) -> Self {
        PRIMITIVES.iter().position(|(_, own)| *own == shape).map_or(Self::ANY, Self)
    }
}

impl Shape {
    pub fn is_ordered(self) -> bool {
        use Shape::*;
        matches!(self, Any | Integer | Float | String | Scalar(_) | Version | Timestamp)
    }
}

impl DataType {
    pub fn new(name: Text, shape: Shape) -> Self {
        Self { name, shape, parent: None, constraints: Vec::new(), rules: Vec::new() }
    }
}

impl Default for Types {
    fn default() -> Self {
        let types = PRIMITIVES.iter().map(|(name, shape)| DataType::new((*name).into(), *shape)).collect();
        Self { types, records: Vec::new(), skips_constraints: false, dimensions: Dimension::BUILT_IN.into() }
    }
}

impl Types {
    pub fn add(&mut self, ty: DataType) -> TypeId {
        self.types.push(ty);
        TypeId(self.types.len() - 1)
    }

    pub fn get(&self, ty: TypeId) -> &DataType {
        &self.types[ty.0]
    }

    pub fn shape(&self, ty: TypeId) -> Shape {
        self.get(ty).shape
    }

    /// The type itself, then those that it narrows or derives from.
    pub fn lineage(&self, ty: TypeId) -> impl Iterator<Item = TypeId> {
        std::iter::successors(Some(ty), |ty| self.get(*ty).parent)
    }

    pub fn derives(&self, ty: TypeId, ancestor: TypeId) -> bool {
        ancestor == TypeId::ANY || self.lineage(ty).any(|own| self.get(own).name == self.get(ancestor).name)
    }

    /// Whether a value of one type can equal a value of the other.
    pub fn are_comparable(&self, a: TypeId, b: TypeId) -> bool {
        use Shape::*;
        match (self.shape(a), self.shape(b)) {
            (Any, _) | (_, Any) | (Integer | Float, Integer | Float) => true,
            (Scalar(a), Scalar(b)) => self.dimensions[a] == self.dimensions[b],
            (List(_) | Range, List(_) | Range) | (Map(..) | Record(_), Map(..) | Record(_)) => true,
            (Entity(a, _), Entity(b, _)) => a == b,
            (Entity(..), String) | (String, Entity(..)) => true,
            (a, b) => a == b,
        }
    }

    /// The type's name with its article, such as `an integer`.
    pub fn noun(&self, ty: TypeId) -> String {
        let name = &self.get(ty).name;
        let is_vowel = name.starts_with(['a', 'e', 'i', 'o', 'A', 'E', 'I', 'O']);
        format!("{} {name}", if is_vowel { "an" } else { "a" })
    }

    /// The end of a message that says how to write a value of the type.
    pub(super) fn hint(&self, ty: TypeId) -> String {
        match self.shape(ty) {
            Shape::Scalar(at) => {
                format!("; write a number and a unit, such as {}", self.dimensions[at].example())
            }
            Shape::Timestamp => "; write the year first, such as 2030-01-31T12:00:00Z".to_owned(),
            Shape::Range => "; write two whole numbers, the lower first".to_owned(),
            _ => String::new(),
        }
    }

    /// The type of the part under `key`, or `None` when no value of this type has such a part.
    pub fn part(&self, ty: TypeId, key: &str) -> Option<TypeId> {
        match self.shape(ty) {
            Shape::Any => Some(TypeId::ANY),
            Shape::List(entry) => key.parse::<usize>().ok().map(|_| entry),
            Shape::Map(_, entry) => Some(entry),
            Shape::Record(record) => self.records[record].get(key).map(|member| member.ty),
            _ => None,
        }
    }

    /// What a value of the type refers to, alone or as a list: the kind, the class, and whether a list.
    pub fn referent(&self, ty: TypeId) -> Option<(EntityKind, Option<super::ClassId>, bool)> {
        let (entry, is_list) =
            if let Shape::List(entry) = self.shape(ty) { (entry, true) } else { (ty, false) };
        if let Shape::Entity(kind, class) = self.shape(entry) { Some((kind, class, is_list)) } else { None }
    }

    /// Whether a value of the type has a reference anywhere inside it.
    pub fn holds_entities(&self, ty: TypeId) -> bool {
        let mut unvisited = vec![ty];
        let mut seen = foldhash::HashSet::default();
        while let Some(ty) = unvisited.pop() {
            match self.shape(ty) {
                Shape::Entity(..) => return true,
                Shape::List(entry) | Shape::Map(_, entry) => unvisited.push(entry),
                Shape::Record(record) if seen.insert(record) => {
                    unvisited.extend(self.records[record].values().map(|it| it.ty))
                }
                _ => {}
            }
        }
        false
    }
}
