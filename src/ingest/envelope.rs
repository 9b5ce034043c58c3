//! The JSON form of an envelope.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::cloud_events::{is_cloud_event, structured};
use super::{check_size, checked};
use crate::format::{Envelope, PayloadOrigin, SpoolPlace, Update, Word};
use crate::value::{brief, parse_timestamp};

/// An unknown field is refused: `node` for `nodes` would otherwise reach every target.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an envelope, which is a JSON object")]
struct Written<'a> {
    #[serde(borrow)]
    event: Option<Word<'a>>,
    nodes: Option<Vec<Word<'a>>>,
    select: Option<Word<'a>>,
    data: Option<&'a RawValue>,
    attributes: Option<Entries<'a, Entries<'a, &'a RawValue>>>,
    id: Option<&'a RawValue>,
    time: Option<Word<'a>>,
    caused_by: Option<Word<'a>>,
    spool: Option<Word<'a>>,
    #[serde(default)]
    or_trigger: bool,
    source: Option<Word<'a>>,
    subject: Option<Word<'a>>,
    headers: Option<Entries<'a, Word<'a>>>,
}

/// An object's entries, in order.
struct Entries<'a, V>(Vec<(Cow<'a, str>, V)>);

/// An envelope, or a structured CloudEvent.
pub fn envelope(json: &str) -> Result<Envelope<'_>, String> {
    check_size(json.as_bytes())?;
    if !json.starts_with('{') {
        return Err("an envelope is a JSON object".to_owned());
    }
    match serde_json::from_str(json) {
        Ok(written) => from_written(written),
        Err(error) if error.is_data() && is_cloud_event(json) => structured(json),
        Err(error) => Err(cause_of(&error)),
    }
}

fn from_written(written: Written<'_>) -> Result<Envelope<'_>, String> {
    let is_addressed = written.event.is_some() || written.nodes.is_some() || written.select.is_some();
    match (&written.source, written.subject.is_some() || written.headers.is_some()) {
        (Some(_), _) if is_addressed || written.attributes.as_ref().is_some_and(|it| !it.0.is_empty()) => {
            return Err("with `source`, that policy gives the event, the nodes and the attributes".to_owned());
        }
        (None, true) => {
            return Err("`subject` and `headers` are for the policy that `source` names".to_owned());
        }
        (None, _) if written.event.is_none() && written.attributes.is_none() => {
            return Err("an envelope needs `event` or `attributes`".to_owned());
        }
        _ => {}
    }
    let origin = written.source.map(|source| {
        let headers =
            written.headers.into_iter().flat_map(|it| it.0).map(|(name, it)| (name.to_lowercase(), it.0));
        let headers = headers.collect::<serde_json::Value>().to_string();
        Box::new(PayloadOrigin {
            source: source.0.into(),
            subject: written.subject.map(|it| it.0.into()).unwrap_or_default(),
            headers,
        })
    });
    let time = written.time.map(|Word(text)| time_in(&text));
    let id = written.id.map(|raw| match serde_json::from_str(raw.get()) {
        Ok(Word(text)) => Ok(text),
        Err(_) if raw.get().starts_with(|it: char| it.is_ascii_digit() || it == '-') => Ok(raw.get().into()),
        Err(_) => Err("`id` must be a string or a number".to_owned()),
    });
    let update = |(node, values)| Update { node, values: texts(values) };
    checked(Envelope {
        event: written.event.map(|it| it.0),
        nodes: written.nodes.map(|names| names.into_iter().map(|it| it.0).collect()),
        select: written.select.map(|it| it.0),
        data: written.data.map_or("", RawValue::get).into(),
        attributes: written.attributes.map(|it| it.0.into_iter().map(update).collect()).unwrap_or_default(),
        id: id.transpose()?,
        time: time.transpose()?,
        or_trigger: written.or_trigger,
        caused_by: written.caused_by.map(|it| it.0),
        alert: None,
        origin,
        is_mapped: false,
        spool: written.spool.map(|it| SpoolPlace::parse(&it.0)).transpose()?,
    })
}

pub fn time_in(text: &str) -> Result<Timestamp, String> {
    parse_timestamp(text)
        .ok_or_else(|| format!("`time` is \"{}\"; write it as 2030-01-31T12:00:00Z", brief(text)))
}

/// The entries of a JSON object, each value as its JSON text.
pub fn values(json: &str) -> Result<Vec<(Cow<'_, str>, &str)>, String> {
    serde_json::from_str(json).map(texts).map_err(|error| format!("invalid JSON: {}", cause_of(&error)))
}

fn texts<'a>(entries: Entries<'a, &'a RawValue>) -> Vec<(Cow<'a, str>, &'a str)> {
    entries.0.into_iter().map(|(name, value)| (name, value.get())).collect()
}

/// The parser's message, with its column but without its line, which counts from the part.
pub fn cause_of(error: &serde_json::Error) -> String {
    const LONGEST: usize = 200;
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    let cause: String = cause.chars().take(LONGEST).filter(|it| !it.is_control()).collect();
    format!("{cause}, at column {}", error.column())
}

impl<'de: 'a, 'a, V: Deserialize<'de>> Deserialize<'de> for Entries<'a, V> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Object<'a, V>(PhantomData<(&'a (), V)>);

        impl<'de: 'a, 'a, V: Deserialize<'de>> Visitor<'de> for Object<'a, V> {
            type Value = Entries<'a, V>;

            fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
                let mut entries = Vec::new();
                while let Some((Word(key), value)) = object.next_entry()? {
                    entries.push((key, value));
                }
                Ok(Entries(entries))
            }
        }

        input.deserialize_map(Object(PhantomData))
    }
}
