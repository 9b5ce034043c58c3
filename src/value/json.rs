//! Values to and from JSON. Typed values are written as text, and their type reads them back.

use std::fmt;
use std::sync::Arc;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::ser::{Serialize, Serializer};

use super::{Table, UNBOUNDED, Value};

impl Value {
    /// An event's data: empty, JSON or else text.
    pub fn from_event_data(data: &str) -> Value {
        if data.is_empty() {
            return Value::Null;
        }
        serde_json::from_str(data).unwrap_or_else(|_| Value::text(data))
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_unit(),
            Self::Bool(flag) => out.serialize_bool(*flag),
            Self::Int(number) => out.serialize_i64(*number),
            Self::Float(number) if number.is_finite() => out.serialize_f64(*number),
            Self::Float(number) if number.is_nan() => out.serialize_str(".nan"),
            Self::Float(number) => out.serialize_str(if *number > 0.0 { ".inf" } else { "-.inf" }),
            Self::Text(text) => out.serialize_str(text),
            Self::Plain(_) => self.settled().serialize(out),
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
        Ok(i64::try_from(number).map_or(Value::Float(number as f64), Value::Int))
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
