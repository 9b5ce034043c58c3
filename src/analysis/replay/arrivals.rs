//! Finds the envelope that a question is about, in the log of inputs.

use super::Question;
use super::replayer::{Place, checkpoint_before, inputs_in};
use crate::compile::Program;
use crate::format::{Envelope, Input};
use crate::store::Reader;
use anyhow::Result;
use jiff::Timestamp;
use std::ops::ControlFlow;

/// An envelope in the log.
pub struct Arrived {
    pub place: Place,
    pub index: usize,
    pub time: Timestamp,
    pub name: String,
}

/// The last one that came after `after`. One for the node of the question goes before others.
pub fn last_arrival(
    reader: &Reader,
    program: &Program,
    question: &Question,
    after: Option<Timestamp>,
    is_meant: impl Fn(&Envelope<'_>, &str) -> bool,
) -> Result<Option<Arrived>> {
    let (mut best, first): (Option<(bool, Arrived)>, _) = (None, checkpoint_before(reader, None)?);
    reader.inputs(first.last_input, true, |id, piece| {
        let mut is_past = false;
        for (at, input) in inputs_in(piece).enumerate() {
            let message = match input? {
                Input::Message(message) => message,
                Input::Time(now) => {
                    is_past |= after.is_some_and(|after| now.wall < after);
                    continue;
                }
                _ => continue,
            };
            let mut index = 0;
            let time = message.stored;
            if after.is_some_and(|after| time <= after) || question.at.is_some_and(|at| time > at) {
                continue;
            }
            crate::decide::payloads::decode(program, &message, &mut |envelope| {
                if let Ok(envelope) = &envelope
                    && let Some(name) = envelope.event.as_deref().filter(|name| is_meant(envelope, name))
                    && let rank = (names(envelope, question), (id, at), index)
                    && best.as_ref().is_none_or(|(is_own, it)| (*is_own, it.place, it.index) < rank)
                {
                    best = Some((rank.0, Arrived { place: rank.1, index, time, name: name.to_owned() }));
                }
                index += 1;
            });
        }
        Ok(if is_past || best.as_ref().is_some_and(|it| it.0) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    })?;
    Ok(best.map(|it| it.1))
}

/// Whether the envelope is for the node of the question, as far as names tell.
pub fn names(envelope: &Envelope<'_>, question: &Question) -> bool {
    question.node.as_deref().is_none_or(|node| match (&envelope.alert, &envelope.nodes) {
        (Some(alert), _) => alert.place.as_deref().is_none_or(|it| it == node),
        (None, named) => named.as_ref().is_none_or(|named| named.iter().any(|it| it == node)),
    })
}

/// A name that is neither a trigger nor a node may be one that an event gave for its node.
pub fn names_stranger(envelope: &Envelope<'_>, name: &str) -> bool {
    let place = envelope.alert.as_ref().and_then(|it| it.place.as_deref());
    place.is_some_and(|it| it == name || it.rsplit_once(':').is_some_and(|(host, _)| host == name))
        || envelope.nodes.iter().flatten().any(|it| it == name)
}
