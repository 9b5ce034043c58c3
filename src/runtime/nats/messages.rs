//! What a NATS message's subject and headers say.

use serde::{Deserialize, Serialize};

use super::{Channel, Delivered, Subjects, headers};
use crate::format::{Message, Mode, Source, Topic, Word};
use crate::ingest::attributes_among;
use crate::value::parse_boolean;

#[derive(Serialize, Deserialize)]
pub struct Received<'a> {
    pub message: Message<'a>,
    pub mode: Mode,
    /// Where the sender waits for its report.
    pub reply_token: Option<&'a str>,
}

/// `None` for a message that is not an input of this service.
pub fn receive<'a>(delivered: &'a Delivered, subjects: &Subjects) -> Option<Received<'a>> {
    let topic = match subjects.channel(&delivered.message.subject)? {
        Channel::Event(name) => Topic::Event(name),
        Channel::Attributes(node) => Topic::Attributes(node),
        Channel::Ingest => Topic::Envelopes,
    };
    let body = &*delivered.message.payload;
    let stored = delivered.stored;
    let sequence = Some(delivered.sequence);
    let message = Message { topic, sequence, ..Message::envelopes(Source::Nats, body, stored) };
    let mut received = Received { message, mode: Mode::Store, reply_token: None };
    let Some(all) = &delivered.message.headers else { return Some(received) };
    let mut has_others = false;
    // Names match in any case: a missed `cuelight-node` would send the event to every target.
    for (name, values) in all.iter() {
        let name: &str = name.as_ref();
        let is = |known: &str| known.eq_ignore_ascii_case(name);
        let mut values = values.iter().map(|value| value.as_str());
        if headers::OF_THE_SERVER.into_iter().any(is) {
            return None;
        } else if is(headers::NODE) {
            for names in values {
                match &mut received.message.nodes {
                    Some(Word(earlier)) => earlier.to_mut().extend([",", names]),
                    none => *none = Some(Word(names.into())),
                }
            }
        } else if is(headers::ID) {
            received.message.id = values.find(|id| !id.is_empty());
        } else if is(headers::REPLY) {
            received.reply_token = values.find(|token| Subjects::is_token(token));
        } else if is(headers::DRY_RUN) {
            match values.next().map(str::trim).unwrap_or_default() {
                "" | "1" => received.mode = Mode::DryRun,
                "0" => {}
                word => match parse_boolean(word) {
                    Some(true) => received.mode = Mode::DryRun,
                    Some(false) => {}
                    None => received.message.topic = Topic::FaultyHeader(name),
                },
            }
        } else if name.get(..headers::PREFIX.len()).is_some_and(|it| it.eq_ignore_ascii_case(headers::PREFIX))
        {
            // With `Cuelight-Nodes` passed over, the event would reach every target.
            received.message.topic = Topic::FaultyHeader(name);
        } else {
            has_others = true;
        }
    }
    if has_others {
        let pairs =
            all.iter().flat_map(|(name, values)| values.iter().map(|it| (name.as_ref(), it.as_str())));
        received.message.cloud_headers = attributes_among(pairs).map(|it| Word(it.into()));
    }
    if received.reply_token.is_some() && received.mode == Mode::Store {
        received.mode = Mode::Wait;
    }
    Some(received)
}
