//! CloudEvents 1.0 in JSON: `type` is the event, `subject` the node, and `source` with `id` the identity.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::checked;
use super::envelope::{cause_of, time_in};
use crate::format::{Envelope, SpoolPlace, Word};
use crate::text::text_of;
use crate::value::brief;

/// Extension attributes pass.
#[derive(Deserialize)]
#[serde(expecting = "a CloudEvent, which is a JSON object")]
struct Written<'a> {
    specversion: String,
    #[serde(rename = "type")]
    name: String,
    source: String,
    id: String,
    subject: Option<String>,
    spool: Option<&'a RawValue>,
    time: Option<String>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    data_base64: Option<Word<'a>>,
}

#[derive(Deserialize)]
struct Versioned {
    specversion: Option<IgnoredAny>,
}

/// One that is cut off counts too. As an event's text it would lose its subject, and reach every target.
pub fn is_cloud_event(json: &str) -> bool {
    json.contains("\"specversion\"")
        && json.trim_start().starts_with('{')
        && serde_json::from_str::<Versioned>(json).map_or(true, |it| it.specversion.is_some())
}

/// The attributes among a message's headers as a JSON object, if it is a CloudEvent in binary mode.
pub fn attributes_among<'a>(headers: impl Iterator<Item = (&'a str, &'a str)>) -> Option<String> {
    // In structured mode the attributes may be repeated as headers.
    let mut is_structured = false;
    let headers = headers.inspect(|(name, value)| {
        is_structured |= name.eq_ignore_ascii_case("content-type")
            && value.to_lowercase().starts_with("application/cloudevents")
    });
    let attribute = |(name, value): (&str, &str)| -> Option<(String, String)> {
        let name =
            name.get(3..).filter(|_| name.get(..3).is_some_and(|it| it.eq_ignore_ascii_case("ce-")))?;
        Some((
            name.to_ascii_lowercase(),
            percent_decode_str(value.trim().trim_matches('"')).decode_utf8_lossy().into(),
        ))
    };
    let mut attributes = BTreeMap::<String, String>::new();
    for (name, value) in headers.filter_map(attribute) {
        // As in HTTP, a header that comes twice is one list. Two subjects then name no node.
        attributes.entry(name).and_modify(|all| *all = format!("{all}, {value}")).or_insert(value);
    }
    (!attributes.is_empty() && !is_structured).then(|| serde_json::json!(attributes).to_string())
}

pub fn binary<'a>(attributes: &'a str, data: &'a str) -> Result<Envelope<'a>, String> {
    checked(Envelope { data: data.into(), ..structured(attributes)? })
}

pub fn structured(json: &str) -> Result<Envelope<'_>, String> {
    let written: Written<'_> =
        serde_json::from_str(json).map_err(|error| format!("the CloudEvent: {}", cause_of(&error)))?;
    if !written.specversion.starts_with("1.") {
        return Err(format!("`specversion` is \"{}\", and only 1.0 is read", brief(&written.specversion)));
    } else if written.source.is_empty() || written.id.is_empty() {
        return Err("a CloudEvent's `source` and `id` cannot be empty".to_owned());
    }
    let data = match (written.data, written.data_base64) {
        (None, Some(Word(encoded))) => {
            let bytes =
                BASE64_STANDARD.decode(&*encoded).map_err(|cause| format!("`data_base64`: {cause}"))?;
            // Data is text, so other bytes stay encoded.
            text_of(&bytes).map_or(encoded, |text| Cow::from(text.into_owned()))
        }
        (data, _) => data.map_or("", RawValue::get).into(),
    };
    checked(Envelope {
        event: Some(written.name.into()),
        nodes: written.subject.map(|it| vec![it.into()]),
        id: Some(format!("{} {}", written.source.replace(' ', "%20"), written.id).into()),
        time: written.time.as_deref().map(time_in).transpose()?,
        data,
        // Anything else under this name is an extension of the sender's.
        spool: written.spool.and_then(|it| SpoolPlace::parse(it.get().trim_matches('"')).ok()),
        ..Envelope::default()
    })
}
