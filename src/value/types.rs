//! Declared types, and fitting a value to one.

use std::fmt;
use std::sync::Arc;

use super::{Constraint, Dimension, Scalar, Table, Text, UNBOUNDED, Value, Version, number, parse_timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Any,
    Null,
    Boolean,
    Integer,
    Float,
    String,
    Scalar(Dimension),
    Version,
    Timestamp,
    Range,
    List(TypeId),
    Map(TypeId, TypeId),
    /// Members are kept apart, by this index, so that a type can contain itself.
    Record(usize),
}

#[derive(Clone)]
pub struct DataType {
    pub name: Text,
    pub shape: Shape,
    pub constraints: Vec<Constraint>,
}

#[derive(Clone)]
pub struct Member {
    pub ty: TypeId,
    pub required: bool,
    pub default: Option<Value>,
}

/// Every type of one template.
pub struct Types {
    types: Vec<DataType>,
    pub records: Vec<Table<Member>>,
}

/// A part of a value that does not fit.
#[derive(Debug)]
pub struct Mismatch {
    pub path: Vec<Text>,
    pub message: String,
}

const PRIMITIVES: [(&str, Shape); 15] = [
    ("any", Shape::Any),
    ("integer", Shape::Integer),
    ("string", Shape::String),
    ("boolean", Shape::Boolean),
    ("version", Shape::Version),
    ("null", Shape::Null),
    ("float", Shape::Float),
    ("timestamp", Shape::Timestamp),
    ("range", Shape::Range),
    ("list", Shape::List(TypeId::ANY)),
    ("map", Shape::Map(TypeId::STRING, TypeId::ANY)),
    ("scalar-unit.size", Shape::Scalar(Dimension::Size)),
    ("scalar-unit.time", Shape::Scalar(Dimension::Time)),
    ("scalar-unit.frequency", Shape::Scalar(Dimension::Frequency)),
    ("scalar-unit.bitrate", Shape::Scalar(Dimension::Bitrate)),
];

impl TypeId {
    pub const ANY: Self = Self(0);
    pub const INTEGER: Self = Self(1);
    pub const STRING: Self = Self(2);
    pub const BOOLEAN: Self = Self(3);
    pub const VERSION: Self = Self(4);

    pub fn primitive(name: &str) -> Option<Self> {
        Self::primitive_names().position(|known| known == name).map(Self)
    }

    pub fn primitive_names() -> impl Iterator<Item = &'static str> {
        PRIMITIVES.iter().map(|(name, _)| *name)
    }
}

impl Shape {
    pub(super) fn is_ordered(self) -> bool {
        use Shape::*;
        matches!(self, Any | Integer | Float | String | Scalar(_) | Version | Timestamp)
    }

    pub(super) fn hint(self) -> String {
        match self {
            Self::Scalar(kind) => format!("; write a number and a unit, such as {}", kind.example()),
            Self::Timestamp => "; write the year first, such as 2030-01-31T12:00:00Z".to_owned(),
            Self::Range => "; write two whole numbers, the lower first".to_owned(),
            _ => String::new(),
        }
    }
}

impl Default for Types {
    fn default() -> Self {
        let define = |(name, shape): &(&str, Shape)| DataType {
            name: (*name).into(),
            shape: *shape,
            constraints: Vec::new(),
        };
        Self { types: PRIMITIVES.iter().map(define).collect(), records: Vec::new() }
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

    /// The type's name with its article, such as `an integer`.
    pub fn noun(&self, ty: TypeId) -> String {
        let name = &self.get(ty).name;
        let is_vowel = name.starts_with(['a', 'e', 'i', 'o', 'A', 'E', 'I', 'O']);
        format!("{} {name}", if is_vowel { "an" } else { "a" })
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

    /// The value as one of type `ty`, with defaults filled in and constraints checked.
    pub fn fit(&self, value: &Value, ty: TypeId) -> Result<Value, Vec<Mismatch>> {
        let mut fitting = Fitting::new(self, true);
        let fitted = fitting.fit(value, ty);
        if fitting.mismatches.is_empty() { Ok(fitted) } else { Err(fitting.mismatches) }
    }

    /// Like [`Self::fit`], with the mismatches as one sentence.
    pub fn fit_or_say(&self, value: &Value, ty: TypeId) -> Result<Value, String> {
        self.fit(value, ty).map_err(|mismatches| {
            mismatches.iter().take(3).map(Mismatch::to_string).collect::<Vec<_>>().join("; ")
        })
    }

    /// Like [`Self::fit`], but a constraint's own bound need not meet the type's constraints.
    pub fn convert(&self, value: &Value, ty: TypeId) -> Option<Value> {
        let mut fitting = Fitting::new(self, false);
        let converted = fitting.fit(value, ty);
        fitting.mismatches.is_empty().then_some(converted)
    }

    /// Fits JSON text. It is not parsed first, so that the version `1.10` keeps its last zero.
    pub fn fit_json(&self, json: &str, ty: TypeId) -> Result<Value, String> {
        let value = match self.shape(ty) {
            Shape::Version if json.starts_with(|first: char| first.is_ascii_digit()) => Value::text(json),
            _ => serde_json::from_str(json).map_err(|error| error.to_string())?,
        };
        match (self.shape(ty), &value) {
            (Shape::String, Value::Bool(_) | Value::Int(_) | Value::Float(_)) => {
                Err(format!("{} is not a string; put it in quotes", value.described()))
            }
            _ => self.fit_or_say(&value, ty),
        }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(out, "at {}: ", super::brief(&self.path.join(".")))?;
        }
        out.write_str(&self.message)
    }
}

/// One walk over a value, which gathers every mismatch.
struct Fitting<'a> {
    types: &'a Types,
    checks_constraints: bool,
    path: Vec<Text>,
    mismatches: Vec<Mismatch>,
}

impl<'a> Fitting<'a> {
    fn new(types: &'a Types, checks_constraints: bool) -> Self {
        Self { types, checks_constraints, path: Vec::new(), mismatches: Vec::new() }
    }

    fn report(&mut self, message: String) {
        self.mismatches.push(Mismatch { path: self.path.clone(), message });
    }

    fn fit(&mut self, value: &Value, ty: TypeId) -> Value {
        let data_type = self.types.get(ty);
        // Null as a whole means "not set". Inside a collection it must fit like any value.
        if value.is_null() && self.path.is_empty() {
            return Value::Null;
        }
        let before = self.mismatches.len();
        let Some(fitted) = self.reshape(value, data_type.shape) else {
            let (noun, hint) = (self.types.noun(ty), data_type.shape.hint());
            self.report(format!("{} is not {noun}{hint}", value.described()));
            return Value::Null;
        };
        if self.checks_constraints && self.mismatches.len() == before {
            for constraint in &data_type.constraints {
                if constraint.holds(&fitted) != Some(true) {
                    self.report(format!("{} is not allowed: needs {constraint}", fitted.brief()));
                }
            }
        }
        fitted
    }

    fn fit_part(&mut self, key: Text, value: &Value, ty: TypeId) -> Value {
        self.path.push(key);
        let fitted = self.fit(value, ty);
        self.path.pop();
        fitted
    }

    fn reshape(&mut self, value: &Value, shape: Shape) -> Option<Value> {
        Some(match (shape, value) {
            (Shape::Any, _) => value.settled(),
            (Shape::String, Value::Text(text) | Value::Plain(text)) => Value::Text(text.clone()),
            (_, Value::Text(text) | Value::Plain(text)) => {
                return self.reshape(&read_text(text.trim(), shape)?, shape);
            }
            (Shape::String, Value::Null | Value::List(_) | Value::Map(_)) => return None,
            (Shape::String, _) => Value::text(&value.to_string()),
            (Shape::Integer, Value::Float(number)) => Value::Int(number::whole(*number)?),
            (Shape::Float, Value::Int(number)) => Value::Float(*number as f64),
            (Shape::Scalar(wanted), Value::Scalar(given)) if given.dimension == wanted => value.clone(),
            (Shape::Null, Value::Null)
            | (Shape::Boolean, Value::Bool(_))
            | (Shape::Integer, Value::Int(_))
            | (Shape::Float, Value::Float(_))
            | (Shape::Version, Value::Version(_))
            | (Shape::Timestamp, Value::Timestamp(_))
            | (Shape::Range, Value::Range(..)) => value.clone(),
            (Shape::Range, Value::List(ends)) => self.range(ends)?,
            (Shape::List(entry), Value::List(items)) => {
                let fit =
                    |(index, item): (usize, &Value)| self.fit_part(index.to_string().into(), item, entry);
                Value::List(items.iter().enumerate().map(fit).collect())
            }
            (Shape::Map(key_type, entry), Value::Map(entries)) => {
                let fit = |(key, item): (&Text, &Value)| {
                    self.fit_part(key.clone(), &Value::Text(key.clone()), key_type);
                    (key.clone(), self.fit_part(key.clone(), item, entry))
                };
                entries.iter().map(fit).collect()
            }
            (Shape::Record(record), Value::Map(entries)) => self.record(record, entries),
            _ => return None,
        })
    }

    fn range(&self, ends: &[Value]) -> Option<Value> {
        let whole = |end: &Value| match self.types.convert(end, TypeId::INTEGER) {
            Some(Value::Int(number)) => Some(number),
            _ => None,
        };
        let [low, high] = ends else { return None };
        let high = if high.as_text() == Some(UNBOUNDED) { i64::MAX } else { whole(high)? };
        whole(low).filter(|low| *low <= high).map(|low| Value::Range(low, high))
    }

    fn record(&mut self, record: usize, given: &Table<Value>) -> Value {
        let members = &self.types.records[record];
        for key in given.keys().filter(|key| !members.contains_key(*key)) {
            let known: Vec<&str> = members.keys().map(|name| &**name).collect();
            self.path.push(key.clone());
            self.report(format!("unknown key; the keys are: {}", known.join(", ")));
            self.path.pop();
        }
        let mut fitted = Table::default();
        for (name, member) in members {
            let value = match given.get(name) {
                Some(value) if member.required || !value.is_null() => {
                    Some(self.fit_part(name.clone(), value, member.ty))
                }
                _ => member.default.clone(),
            };
            match value {
                Some(value) => drop(fitted.insert(name.clone(), value)),
                None if member.required => self.report(format!("the key `{name}` is required")),
                None => {}
            }
        }
        Value::Map(Arc::new(fitted))
    }
}

/// Reads text for a shape other than a string. The result is never text again.
fn read_text(text: &str, shape: Shape) -> Option<Value> {
    match shape {
        Shape::Any | Shape::Null | Shape::String => None,
        Shape::Boolean => number::parse_boolean(text).map(Value::Bool),
        Shape::Integer | Shape::Float => number::parse(text),
        Shape::Scalar(kind) => Scalar::parse(text, kind).map(|it| Value::Scalar(Arc::new(it))),
        Shape::Version => Version::parse(text).map(|it| Value::Version(Arc::new(it))),
        Shape::Timestamp => parse_timestamp(text).map(Value::Timestamp),
        Shape::Range | Shape::List(_) | Shape::Map(..) | Shape::Record(_) => {
            serde_json::from_str(text).ok().filter(|it| matches!(it, Value::List(_) | Value::Map(_)))
        }
    }
}
