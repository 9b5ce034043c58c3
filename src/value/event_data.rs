//! An event's data, which is parsed only where something reads it.

use std::cell::{Cell, OnceCell};
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::{Text, Value};

/// A scan for one member costs a fraction of a parse, so the first few reads only scan.
const MOST_SCANS: u8 = 3;

#[derive(Default)]
pub struct EventData<'a> {
    pub text: &'a str,
    scans: Cell<u8>,
    parsed: OnceCell<Value>,
}

impl<'a> EventData<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, ..Self::default() }
    }

    /// The value under a path of keys and list indexes. Null counts as absent.
    pub fn at(&self, path: &[Text]) -> Option<Value> {
        if let Some((key, rest)) = path.split_first().filter(|_| self.scans.get() < MOST_SCANS) {
            self.scans.set(self.scans.get() + 1);
            let mut json = serde_json::Deserializer::from_str(self.text);
            if let (Ok(member), Ok(())) = (json.deserialize_map(Member(key)), json.end()) {
                let found = if rest.is_empty() { Some(member) } else { member.at(rest).cloned() };
                if !found.as_ref().is_some_and(Value::may_have_lost_digits) {
                    return found.filter(|it| !it.is_null());
                }
            }
        }
        self.parsed.get_or_init(|| Value::from_event_data(self.text)).at(path).cloned()
    }
}

/// Builds one member of an object, and skips the others.
struct Member<'a>(&'a str);

impl<'de> Visitor<'de> for Member<'_> {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Value, A::Error> {
        let mut found = Value::Null;
        while let Some(is_wanted) = object.next_key_seed(KeyIs(self.0))? {
            if is_wanted {
                found = object.next_value()?;
            } else {
                object.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }
}

struct KeyIs<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for KeyIs<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<bool, D::Error> {
        input.deserialize_str(self)
    }
}

impl Visitor<'_> for KeyIs<'_> {
    type Value = bool;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<bool, E> {
        Ok(key == self.0)
    }
}
