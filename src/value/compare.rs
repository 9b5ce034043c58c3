//! Equality and order. Text that meets a typed value is read as that type, because event data
//! and undeclared attributes have no type of their own.

use std::cmp::Ordering;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Dimension, Scalar, Text, Value, Version, number, parse_timestamp};

/// Equal values have the same key, so an index by it never misses a match.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum EqualityKey {
    Bool(bool),
    Number(u64),
    Text(Text),
}

/// Values by TOSCA's equality.
#[derive(Default)]
pub struct ValueSet<'a>(HashMap<Option<EqualityKey>, Vec<&'a Value>>);

impl<'a> ValueSet<'a> {
    pub fn contains(&self, value: &Value) -> bool {
        // Text may also equal a value of a kind that has no key, such as a size.
        let has = |key| self.0.get(&key).is_some_and(|alike| alike.iter().any(|it| it.equals(value)));
        match value.equality_key() {
            None => self.0.values().flatten().any(|it| it.equals(value)),
            key => has(key) || has(None),
        }
    }

    fn insert(&mut self, value: &'a Value) -> bool {
        let is_new = !self.contains(value);
        if is_new {
            self.0.entry(value.equality_key()).or_default().push(value);
        }
        is_new
    }
}

impl<'a> FromIterator<&'a Value> for ValueSet<'a> {
    fn from_iter<I: IntoIterator<Item = &'a Value>>(values: I) -> Self {
        let mut set = Self::default();
        for value in values {
            set.0.entry(value.equality_key()).or_default().push(value);
        }
        set
    }
}

impl Value {
    /// `None` when the two have no order.
    pub fn order(&self, other: &Value) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => Some(a.cmp(b)),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(b),
            (
                Self::Int(_) | Self::BigInt(_) | Self::Float(_),
                Self::Int(_) | Self::BigInt(_) | Self::Float(_),
            ) => number::order(self, other),
            (Self::Text(a), Self::Text(b)) => match (self.by_spelling(), other.by_spelling()) {
                (Self::Text(_), Self::Text(_)) => Some(a.cmp(b)),
                (Self::Text(_), _) | (_, Self::Text(_)) => None,
                // Alone, `1.10` is a number. Beside `1.9.3` it is a version.
                (version @ Self::Version(_), _) => version.order(other),
                (_, version @ Self::Version(_)) => self.order(&version),
                (a, b) => a.order(&b),
            },
            (Self::Plain(_), Self::Plain(_) | Self::Text(_)) => self.settled().order(other),
            (Self::Text(_), Self::Plain(_)) => self.order(&other.settled()),
            (Self::Text(text) | Self::Plain(text), _) => other.read_alike(text)?.order(other),
            (_, Self::Text(text) | Self::Plain(text)) => self.order(&self.read_alike(text)?),

            (Self::Version(a), Self::Version(b)) => a.partial_cmp(b),
            (Self::Timestamp(a), Self::Timestamp(b)) => Some(a.cmp(b)),
            (Self::Scalar(a), Self::Scalar(b)) => match b.base_in(&a.dimension) {
                Some(base) => a.compare_base(base),
                None => b.compare_base(a.base_in(&b.dimension)?).map(Ordering::reverse),
            },
            (Self::Scalar(a), _) => a.compare_base(other.as_number()?),
            (_, Self::Scalar(b)) => b.compare_base(self.as_number()?).map(Ordering::reverse),
            _ => None,
        }
    }

    pub fn equals(&self, other: &Value) -> bool {
        self.equality(other) == Some(true)
    }

    /// `None` when the two are of kinds that cannot be compared.
    pub fn equality(&self, other: &Value) -> Option<bool> {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => Some(a == b),
            (Self::Plain(_), Self::Plain(_) | Self::Text(_)) => self.settled().equality(other),
            (Self::Text(_), Self::Plain(_)) => self.equality(&other.settled()),
            (Self::List(a), Self::List(b)) if a.len() == b.len() => {
                all_of(a.iter().zip(b.iter()).map(|(a, b)| a.equality(b)))
            }
            (Self::Map(a), Self::Map(b)) if a.len() == b.len() => {
                all_of(a.iter().map(|(key, a)| b.get(key).map_or(Some(false), |b| a.equality(b))))
            }
            (Self::List(_), Self::List(_)) | (Self::Map(_), Self::Map(_)) => Some(false),
            (Self::Range(..), Self::Range(..))
            | (Self::Null, Self::Null)
            | (Self::Bool(_), Self::Bool(_))
            | (Self::Version(_), Self::Version(_))
            | (Self::Entity(_), Self::Entity(_)) => Some(self == other),
            (Self::Entity(entity), name) | (name, Self::Entity(entity)) => {
                Some(name.as_text()? == &*entity.name)
            }
            (Self::Text(text) | Self::Plain(text), typed) | (typed, Self::Text(text) | Self::Plain(text)) => {
                typed.read_alike(text)?.equality(typed)
            }
            _ => self.order(other).map(Ordering::is_eq),
        }
    }

    pub fn equality_key(&self) -> Option<EqualityKey> {
        match self {
            Self::Bool(flag) => Some(EqualityKey::Bool(*flag)),
            Self::Text(text) => match number::parse_reported(text.trim()) {
                Some(number) => number.equality_key(),
                None => Some(
                    number::parse_boolean(text.trim())
                        .map_or_else(|| EqualityKey::Text(text.clone()), EqualityKey::Bool),
                ),
            },
            Self::Plain(_) => self.settled().equality_key(),
            Self::Entity(entity) => Self::Text(entity.name.clone()).equality_key(),
            // Adding zero turns -0.0 into 0.0.
            _ => Some(EqualityKey::Number((self.as_number()? + 0.0).to_bits())),
        }
    }

    /// The entries that equal no earlier one, and for which `keeps` holds.
    pub fn distinct<'a>(entries: impl Iterator<Item = &'a Value>, keeps: impl Fn(&Value) -> bool) -> Value {
        let mut seen = ValueSet::default();
        Self::List(entries.filter(|entry| keeps(entry) && seen.insert(entry)).cloned().collect())
    }

    /// The type that a constant's spelling shows, for ordering a value that has none declared.
    pub fn by_spelling(&self) -> Value {
        let Some(text) = self.as_text() else { return self.clone() };
        let scalar = || Dimension::BUILT_IN.iter().find_map(|dimension| Scalar::parse(text, dimension));
        number::parse_reported(text.trim_end_matches('%').trim())
            .or_else(|| scalar().map(|scalar| Self::Scalar(Arc::new(scalar))))
            .or_else(|| parse_timestamp(text).map(Self::Timestamp))
            .or_else(|| Version::parse(text).map(|version| Self::Version(Arc::new(version))))
            .unwrap_or_else(|| Self::text(text))
    }

    /// A number, or a scalar in its base unit.
    pub fn amount(&self) -> Option<f64> {
        match self.by_spelling() {
            Self::Scalar(scalar) => Some(scalar.base),
            other => other.as_number(),
        }
        .filter(|it| it.is_finite())
    }

    pub(super) fn as_number(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::BigInt(digits) => digits.parse().ok(),
            Self::Float(number) => Some(*number),
            _ => None,
        }
    }

    /// Reads `text` as a value of this one's kind.
    fn read_alike(&self, text: &str) -> Option<Value> {
        let text = text.trim();
        match self {
            Self::Bool(_) => number::parse_boolean(text).map(Self::Bool),
            Self::Int(_) | Self::BigInt(_) | Self::Float(_) => number::parse_reported(text),
            Self::Scalar(like) => Scalar::parse(text, &like.dimension)
                .map(|scalar| Self::Scalar(Arc::new(scalar)))
                .or_else(|| number::parse_reported(text)),
            Self::Version(_) => Version::parse(text).map(|version| Self::Version(Arc::new(version))),
            Self::Timestamp(_) => parse_timestamp(text).map(Self::Timestamp),
            _ => None,
        }
    }
}

/// False if any is, or else unknown if any is.
pub(super) fn all_of(verdicts: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut all = Some(true);
    for verdict in verdicts {
        match verdict {
            Some(false) => return Some(false),
            None => all = None,
            Some(true) => {}
        }
    }
    all
}
