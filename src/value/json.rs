//! Values to and from JSON. Typed values are written as text, and their type reads them back.

use std::fmt;
use std::sync::Arc;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::ser::{Serialize, Serializer};

use serde_bytes::ByteBuf;
use serde_json::value::RawValue;

use super::{Table, UNBOUNDED, Value, number};

const MAX_DEPTH: usize = 127;

/// A value for JSON text that leaves the engine, in which a whole number of any size is a number.
/// A [`Value`] itself writes one of over 64 bits as text, which every format and reader keeps whole.
pub struct ExactJson<'a>(pub &'a Value);

impl Value {
    /// An event's data: empty, JSON or else text.
    pub fn from_event_data(data: &str) -> Value {
        if data.is_empty() {
            return Value::Null;
        }
        Self::from_json(data).unwrap_or_else(|_| Value::text(data))
    }

    /// Reads JSON from outside, and keeps every digit of a whole number.
    pub fn from_json(json: &str) -> serde_json::Result<Value> {
        match serde_json::from_str::<Value>(json) {
            Ok(value) if !value.may_have_lost_digits() => Ok(value),
            _ => part_by_part(serde_json::from_str(json)?, MAX_DEPTH),
        }
    }

    /// The usual parser rounds a whole number of over 64 bits to a float.
    pub(super) fn may_have_lost_digits(&self) -> bool {
        match self {
            Self::Float(number) => number.abs() >= i64::MAX as f64,
            Self::List(items) => items.iter().any(Self::may_have_lost_digits),
            Self::Map(entries) => entries.values().any(Self::may_have_lost_digits),
            _ => false,
        }
    }
}

/// Slower, but it takes all that the grammar allows: any number, and half of an emoji.
fn part_by_part(json: &RawValue, depth: usize) -> serde_json::Result<Value> {
    let text = json.get();
    let inner = |part: &RawValue| part_by_part(part, depth - 1);
    let lossy = |bytes: &ByteBuf| String::from_utf8_lossy(bytes).into();
    match text.as_bytes().first() {
        Some(b'[' | b'{') if depth == 0 => Err(de::Error::custom("it is nested too deeply")),
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text)?;
            items.into_iter().map(inner).collect::<Result<_, _>>().map(Value::List)
        }
        Some(b'{') => {
            let entries: indexmap::IndexMap<ByteBuf, &RawValue> = serde_json::from_str(text)?;
            entries.iter().map(|(key, value)| Ok((lossy(key), inner(value)?))).collect()
        }
        Some(b'"') => Ok(Value::Text(lossy(&serde_json::from_str(text)?))),
        Some(b'-' | b'0'..=b'9') => {
            number::parse(text).map_or_else(|| text.parse().map(Value::Float).map_err(de::Error::custom), Ok)
        }
        _ => serde_json::from_str(text),
    }
}

impl Serialize for ExactJson<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::BigInt(digits) => {
                RawValue::from_string(digits.to_string()).map_err(serde::ser::Error::custom)?.serialize(out)
            }
            Value::Plain(_) => match self.0.settled_as_spelled() {
                big @ Value::BigInt(_) => ExactJson(&big).serialize(out),
                _ => self.0.serialize(out),
            },
            Value::List(items) => out.collect_seq(items.iter().map(ExactJson)),
            Value::Map(entries) => out.collect_map(entries.iter().map(|(key, it)| (key, ExactJson(it)))),
            other => other.serialize(out),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_unit(),
            Self::Bool(flag) => out.serialize_bool(*flag),
            Self::Int(number) => out.serialize_i64(*number),
            Self::BigInt(digits) => match digits.parse() {
                Ok(number) => out.serialize_u64(number),
                Err(_) => out.serialize_str(digits),
            },
            Self::Float(number) if number.is_finite() => out.serialize_f64(*number),
            Self::Float(number) if number.is_nan() => out.serialize_str(".nan"),
            Self::Float(number) => out.serialize_str(if *number > 0.0 { ".inf" } else { "-.inf" }),
            Self::Text(text) => out.serialize_str(text),
            // A number that JSON would respell, such as `1.10` or `0644`, stays text.
            Self::Plain(text) => match self.settled() {
                Self::Float(number) if format!("{number:?}") != **text => out.serialize_str(text),
                whole @ (Self::Int(_) | Self::BigInt(_)) if whole.to_string() != **text => {
                    out.serialize_str(text)
                }
                settled => settled.serialize(out),
            },
            Self::Scalar(_) | Self::Version(_) | Self::Timestamp(_) | Self::Entity(_) => {
                out.collect_str(self)
            }
            Self::Range(low, i64::MAX) => (low, UNBOUNDED).serialize(out),
            Self::Range(low, high) => (low, high).serialize(out),
            Self::List(items) => out.collect_seq(items.iter()),
            Self::Map(entries) => out.collect_map(entries.iter()),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Bool(flag))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Int(number))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Value, E> {
        Ok(i64::try_from(number).map_or_else(|_| Value::BigInt(number.to_string().into()), Value::Int))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Value, E> {
        Ok(Value::Float(number))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        Ok(Value::text(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = input.next_element()? {
            items.push(item);
        }
        Ok(Value::List(items.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let mut entries = Table::default();
        while let Some((key, value)) = input.next_entry()? {
            entries.insert(key, value);
        }
        Ok(Value::Map(Arc::new(entries)))
    }
}
