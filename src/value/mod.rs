//! TOSCA values: their types, how they are read from text, and how they compare.

mod arithmetic;
mod compare;
mod constraint;
mod containment;
mod entity;
pub mod escaping;
mod event_data;
mod fit;
mod ids;
mod json;
mod number;
mod order;
mod pattern;
mod scalar;
mod secrets;
mod spellings;
mod subjects;
mod timestamp;
mod types;
mod version;
mod weekly_span;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

pub use arithmetic::Arithmetic;
pub use compare::{EqualityKey, ValueSet};
pub use constraint::{Constraint, Operator, length};
pub use entity::{Directory, EntityKind, EntityRef};
pub use event_data::EventData;
pub use fit::{Fitter, Mismatch};
pub use ids::{ClassId, EntityId};
pub use json::ExactJson;
pub use number::parse_boolean;
pub use order::sort_by_value;
pub use scalar::{Dimension, Scalar, Units, parse_duration, spoken_time};
pub use secrets::{MASK, Secrets};
pub use subjects::{check_own_subjects, covers, is_subject_pattern, is_subject_token, overlap};
pub use timestamp::parse_timestamp;
pub use types::{DataType, Member, Rule, Shape, TypeId, Types};
pub use version::Version;
pub use weekly_span::WeeklySpan;

pub type Text = Arc<str>;
/// For many large values. A hash map has up to two empty places for each, and holds them all twice while it grows.
pub type DenseMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
/// A map that keeps the order in which the user wrote it.
pub type Table<V> = indexmap::IndexMap<Text, V, foldhash::fast::RandomState>;

/// The most that a computed value may hold, in bytes of text and entries.
pub const MAX_VALUE_SIZE: usize = 4 << 20;
/// The deepest that a computed value may nest.
const MAX_VALUE_DEPTH: usize = 64;
const UNBOUNDED: &str = "UNBOUNDED";

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    /// A whole number that is too large for `Int`, as its digits.
    BigInt(Text),
    Float(f64),
    Text(Text),
    /// Unquoted text whose type is not known yet: `1.10` may be a float or a version.
    Plain(Text),
    Scalar(Arc<Scalar>),
    Version(Arc<Version>),
    Timestamp(Timestamp),
    /// Both ends are included. `i64::MAX` stands for no upper bound.
    Range(i64, i64),
    List(Arc<[Value]>),
    Map(Arc<Table<Value>>),
    Entity(EntityRef),
}

impl Value {
    pub fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Plain(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The value under a path of keys and list indexes. Null counts as absent.
    pub fn at(&self, path: &[Text]) -> Option<&Value> {
        let found = path.iter().try_fold(self, |value, key| match value {
            Self::Map(entries) => entries.get(key),
            Self::List(items) => items.get(key.parse::<usize>().ok()?),
            _ => None,
        })?;
        (!found.is_null()).then_some(found)
    }

    /// Gives unquoted text the type that YAML would.
    pub fn settled(&self) -> Value {
        match self {
            Self::Plain(text) => match &**text {
                "true" | "True" | "TRUE" => Self::Bool(true),
                "false" | "False" | "FALSE" => Self::Bool(false),
                _ => number::parse(text).unwrap_or_else(|| Self::Text(text.clone())),
            },
            Self::List(items) => Self::List(items.iter().map(Self::settled).collect()),
            Self::Map(entries) => entries.iter().map(|(key, value)| (key.clone(), value.settled())).collect(),
            other => other.clone(),
        }
    }

    /// The same, except where that would respell the text, as it would `1.10` and `007`.
    pub fn settled_as_spelled(&self) -> Value {
        match self {
            Self::Plain(text) => {
                Some(self.settled()).filter(|it| it.to_string() == **text).unwrap_or_else(|| self.clone())
            }
            Self::List(items) => Self::List(items.iter().map(Self::settled_as_spelled).collect()),
            Self::Map(entries) => {
                entries.iter().map(|(key, value)| (key.clone(), value.settled_as_spelled())).collect()
            }
            other => other.clone(),
        }
    }

    pub fn holds_null(&self) -> bool {
        match self {
            Self::List(items) => items.iter().any(Self::holds_null),
            Self::Map(entries) => entries.values().any(Self::holds_null),
            other => other.is_null(),
        }
    }

    /// Parts are shared, so a short template can describe a huge value. This stops at the limit.
    pub fn is_within_limits(&self) -> bool {
        self.spend(MAX_VALUE_SIZE, MAX_VALUE_DEPTH).is_some()
    }

    /// The bytes that it shares with no other value, or 0 if those are too few to matter.
    pub fn notable_size(&self) -> usize {
        Some(self.unshared_size()).filter(|it| *it >= 1 << 10).unwrap_or(0)
    }

    fn unshared_size(&self) -> usize {
        let entry = |it: &Self| size_of::<Self>() + it.unshared_size();
        match self {
            Self::Text(text) | Self::Plain(text) if Arc::strong_count(text) == 1 => text.len(),
            Self::List(items) if Arc::strong_count(items) == 1 => items.iter().map(entry).sum(),
            Self::Map(entries) if Arc::strong_count(entries) == 1 => {
                entries.values().map(|it| size_of::<Self>() + entry(it)).sum()
            }
            _ => 0,
        }
    }

    fn spend(&self, budget: usize, depth: usize) -> Option<usize> {
        let budget = budget.checked_sub(1 + self.as_text().map_or(0, str::len))?;
        match self {
            Self::List(items) => {
                items.iter().try_fold(budget, |left, item| item.spend(left, depth.checked_sub(1)?))
            }
            Self::Map(entries) => entries.iter().try_fold(budget, |left, (key, value)| {
                value.spend(left.checked_sub(key.len())?, depth.checked_sub(1)?)
            }),
            _ => Some(budget),
        }
    }

    /// The value on one short line, for a message.
    pub fn brief(&self) -> String {
        match self.as_text() {
            Some("") => "\"\"".to_owned(),
            Some(text) => brief(text),
            None if matches!(self, Self::Int(_) | Self::Bool(_)) => self.to_string(),
            None => brief(&self.to_string()),
        }
    }

    /// The value with its kind, such as `the text "high"`.
    pub fn described(&self) -> String {
        let settled = self.settled();
        let kind = match &settled {
            Self::Null => return "null".to_owned(),
            Self::Text(text) | Self::Plain(text) => return format!("the text \"{}\"", brief(text)),
            Self::Bool(_) => "boolean",
            Self::Int(_) | Self::BigInt(_) | Self::Float(_) => "number",
            Self::Scalar(scalar) => scalar.dimension.noun(),
            Self::Version(_) => "version",
            Self::Timestamp(_) => "timestamp",
            Self::Range(..) => "range",
            Self::List(_) => "list",
            Self::Map(_) => "map",
            Self::Entity(entity) => entity.kind.noun(),
        };
        format!("the {kind} {}", self.brief())
    }
}

/// Outside text on one short line, with no control characters to forge a log entry.
pub fn brief(text: &str) -> String {
    const WIDTH: usize = 80;
    let mut line = String::with_capacity(text.len().min(WIDTH));
    for (count, character) in text.chars().enumerate() {
        if count == WIDTH {
            line.push('…');
            break;
        } else if character.is_control() || drives_terminal(character) {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

/// The text with nothing in it that a terminal would obey. In JSON it stays the same value.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(drives_terminal) {
        return text.into();
    }
    let shown = |it: char| if drives_terminal(it) { format!("\\u{:04x}", it as u32) } else { it.to_string() };
    text.replace("\r\n", "\n").chars().map(shown).collect()
}

/// Besides control characters, those that change the direction of the writing.
fn drives_terminal(character: char) -> bool {
    (character.is_control() && !matches!(character, '\n' | '\t'))
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl FromIterator<(Text, Value)> for Value {
    fn from_iter<I: IntoIterator<Item = (Text, Value)>>(entries: I) -> Self {
        Self::Map(Arc::new(entries.into_iter().collect()))
    }
}

/// Text as it is, and collections as JSON: the form in which a script gets a value.
impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => out.write_str("null"),
            Self::Bool(flag) => flag.fmt(out),
            Self::Int(number) => number.fmt(out),
            Self::Float(number) => number.fmt(out),
            Self::Text(text) | Self::Plain(text) | Self::BigInt(text) => out.write_str(text),
            Self::Scalar(scalar) => out.write_str(&scalar.written),
            Self::Version(version) => out.write_str(&version.written),
            Self::Timestamp(instant) => instant.fmt(out),
            Self::Entity(entity) => out.write_str(&entity.name),
            Self::Range(..) | Self::List(_) | Self::Map(_) => {
                out.write_str(&serde_json::to_string(&ExactJson(self)).map_err(|_| fmt::Error)?)
            }
        }
    }
}

#[cfg(test)]
mod tests;
