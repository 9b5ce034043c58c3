//! Messages to envelopes. Nothing is evaluated here, and nothing is known of the template.

mod envelope;
mod nats;

use std::borrow::Cow;

pub use envelope::{begins_envelope, for_each_envelope};
pub use nats::{Received, receive};

use crate::record::{Envelope, MAX_EVENT_SIZE, Message, Topic, Update};
use crate::value::brief;

const MAX_NAME_LENGTH: usize = 1024;

/// Passes each envelope of the message to `visit`, or the reason why one is malformed.
pub fn decode<'a>(message: &'a Message<'_>, visit: &mut dyn FnMut(Result<Envelope<'a>, String>)) {
    let (kind, name) = match message.topic {
        Topic::Event(name) => ("event", name),
        Topic::Attributes(node) => ("attributes of", node),
        Topic::Envelopes => return decode_envelopes(message, visit),
    };
    let decoded = text_of(message.body).and_then(|body| {
        let envelope = Envelope { id: message.id.map(Cow::from), ..Envelope::default() };
        checked(match message.topic {
            Topic::Attributes(_) => Envelope {
                attributes: vec![Update { node: name.into(), values: envelope::values(body)? }],
                ..envelope
            },
            _ => Envelope { event: Some(name.into()), nodes: nodes_of(message), data: body, ..envelope },
        })
    });
    visit(decoded.map_err(|cause| format!("{kind} `{}`: {cause}", brief(name))));
}

/// Headers speak for an envelope that does not say otherwise. An id can stand for only one.
fn decode_envelopes<'a>(message: &'a Message<'_>, visit: &mut dyn FnMut(Result<Envelope<'a>, String>)) {
    let mut index = 0;
    let count = for_each_envelope(message.body, 1, &mut |_, decoded| {
        let id = message.id.map(|id| if index == 0 { id.into() } else { format!("{id}#{index}").into() });
        visit(decoded.map(|it| Envelope {
            id: it.id.or(id),
            nodes: it.nodes.or_else(|| nodes_of(message)),
            ..it
        }));
        index += 1;
    });
    if count == 0 {
        visit(Err("the message is empty; expected an envelope".to_owned()));
    }
}

fn nodes_of<'a>(message: &'a Message<'_>) -> Option<Vec<Cow<'a, str>>> {
    message.nodes.as_ref().map(|names| names.0.split(',').map(|name| name.trim().into()).collect())
}

fn text_of(bytes: &[u8]) -> Result<&str, String> {
    if bytes.len() > MAX_EVENT_SIZE {
        return Err(format!(
            "{} bytes is over the limit of {} MiB for an event",
            bytes.len(),
            MAX_EVENT_SIZE >> 20
        ));
    }
    let text = str::from_utf8(bytes)
        .map_err(|error| format!("it is not UTF-8 text, from byte {}", error.valid_up_to()))?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

fn checked(envelope: Envelope<'_>) -> Result<Envelope<'_>, String> {
    for (field, text) in [("event", &envelope.event), ("id", &envelope.id)] {
        if text.as_ref().is_some_and(|it| it.is_empty() || it.len() > MAX_NAME_LENGTH || it.contains('\0')) {
            return Err(format!("`{field}` must have 1 to {MAX_NAME_LENGTH} bytes, and no NUL"));
        }
    }
    // Data is parsed only when read. Counting brackets tells cheaply whether it could be too deep.
    let brackets = || envelope.data.bytes().filter(|byte| matches!(byte, b'[' | b'{')).count();
    if envelope.data.len() >= 256 && brackets() >= 128 && is_too_deep(envelope.data) {
        return Err("the data is nested deeper than the limit of 127 levels".to_owned());
    }
    Ok(envelope)
}

/// Skipping JSON has no limit of depth, and building it has.
fn is_too_deep(data: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(data).is_ok()
        && serde_json::from_str::<crate::value::Value>(data).is_err()
}

#[cfg(test)]
mod tests;
