//! Messages to envelopes. Nothing is evaluated here, and nothing is known of the template.

mod alerts;
mod cloud_events;
mod envelope;
mod lines;

use std::borrow::Cow;

pub use cloud_events::attributes_among;
pub use lines::{Splitter, for_each_envelope};

use crate::format::{Envelope, MAX_EVENT_SIZE, Message, Topic, Update, Word};
use crate::text::text_of;
use crate::value::{Value, brief};

const MAX_NAME_LENGTH: usize = 1024;

/// Takes an envelope, or the reason why one is malformed.
pub type Visit<'v> = &'v mut dyn FnMut(Result<Envelope<'_>, String>);

/// Passes each envelope of the message to `visit`. Returns how many its sender says that it left out.
pub fn decode(message: &Message<'_>, visit: Visit<'_>) -> u64 {
    let data = || {
        check_size(message.body)
            .and_then(|()| text_of(message.body).map_err(|_| "it is not UTF-8 text".to_owned()))
    };
    let text;
    match (message.topic, &message.cloud_headers) {
        (Topic::Alerts(label), _) => return alerts::for_each_alert(message.body, label, visit),
        // Only a template says what these hold.
        (Topic::Hook { .. } | Topic::Published { .. }, _) => {}
        (Topic::FaultyHeader(name), _) => {
            visit(Err(format!("the header `{}` is not known, or its value cannot be read", brief(name))))
        }
        (_, Some(Word(attributes))) => {
            text = data();
            visit(
                borrowed(&text)
                    .and_then(|data| cloud_events::binary(attributes, data))
                    .map(|it| addressed(it, message)),
            );
        }
        (Topic::Event(name), _) => {
            text = data();
            visit(
                borrowed(&text)
                    .and_then(|data| event(name, data, message))
                    .map_err(|cause| format!("event `{}`: {cause}", brief(name))),
            );
        }
        (Topic::Attributes(node), _) => {
            text = data();
            visit(
                borrowed(&text)
                    .and_then(|json| update(node, json, message))
                    .map_err(|cause| format!("attributes of `{}`: {cause}", brief(node))),
            );
        }
        (Topic::Envelopes, _) => decode_envelopes(message, visit),
    }
    0
}

/// A payload for a source policy. One that begins as JSON must be that, and any other is text.
pub fn payload(body: &[u8]) -> Result<Cow<'_, str>, String> {
    let text =
        check_size(body).and_then(|()| text_of(body).map_err(|_| "it is not UTF-8 text".to_owned()))?;
    if text.trim_start().starts_with(['{', '[']) {
        serde_json::from_str::<serde::de::IgnoredAny>(&text)
            .map_err(|it| format!("invalid JSON: {}", envelope::cause_of(&it)))?;
    }
    Ok(text)
}

fn borrowed<'a>(text: &'a Result<Cow<'_, str>, String>) -> Result<&'a str, String> {
    text.as_deref().map_err(String::clone)
}

fn event<'a>(name: &'a str, data: &'a str, message: &'a Message<'_>) -> Result<Envelope<'a>, String> {
    if cloud_events::is_cloud_event(data) {
        return cloud_events::structured(data).map(|it| addressed(it, message));
    }
    let event = Some(name.into());
    let id = message.id.map(Cow::from);
    checked(Envelope { event, id, nodes: nodes_of(message), data: data.into(), ..Envelope::default() })
}

fn update<'a>(node: &'a str, json: &'a str, message: &'a Message<'_>) -> Result<Envelope<'a>, String> {
    let attributes = vec![Update { node: node.into(), values: envelope::values(json)? }];
    checked(Envelope { attributes, id: message.id.map(Cow::from), ..Envelope::default() })
}

fn addressed<'a>(envelope: Envelope<'a>, message: &'a Message<'_>) -> Envelope<'a> {
    Envelope { nodes: envelope.nodes.or_else(|| nodes_of(message)), ..envelope }
}

/// Headers speak for an envelope that does not say otherwise. An id can stand for only one.
fn decode_envelopes(message: &Message<'_>, visit: Visit<'_>) {
    let mut index = 0;
    let has_any = for_each_envelope(message.body, 1, &mut |_, decoded| {
        let id = message.id.map(|id| if index == 0 { id.into() } else { format!("{id}#{index}").into() });
        visit(decoded.map(|it| addressed(Envelope { id: it.id.or(id), ..it }, message)));
        index += 1;
    });
    if !has_any {
        visit(Err("the message is empty; expected an envelope".to_owned()));
    }
}

fn nodes_of<'a>(message: &'a Message<'_>) -> Option<Vec<Cow<'a, str>>> {
    message.nodes.as_ref().map(|names| names.0.split(',').map(|name| name.trim().into()).collect())
}

fn check_size(bytes: &[u8]) -> Result<(), String> {
    if bytes.len() > MAX_EVENT_SIZE {
        return Err(format!(
            "{} bytes is over the limit of {} MiB for an event",
            bytes.len(),
            MAX_EVENT_SIZE >> 20
        ));
    }
    Ok(())
}

pub fn checked(envelope: Envelope<'_>) -> Result<Envelope<'_>, String> {
    for (field, text) in [("event", &envelope.event), ("id", &envelope.id)] {
        if text.as_ref().is_some_and(|it| it.is_empty() || it.len() > MAX_NAME_LENGTH || it.contains('\0')) {
            return Err(format!("`{field}` must have 1 to {MAX_NAME_LENGTH} bytes, and no NUL"));
        }
    }
    // Data is parsed only when read. Counting brackets tells cheaply whether it could be too deep.
    let brackets = || envelope.data.bytes().filter(|byte| matches!(byte, b'[' | b'{')).count();
    if envelope.data.len() >= 256 && brackets() >= 128 && is_too_deep(&envelope.data) {
        return Err("the data is nested deeper than the limit of 127 levels".to_owned());
    }
    Ok(envelope)
}

/// Skipping JSON has no limit of depth, and building it has.
fn is_too_deep(data: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(data).is_ok() && Value::from_json(data).is_err()
}

#[cfg(test)]
mod tests;
