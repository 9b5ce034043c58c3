//! What a NATS message's subject and headers say.

use crate::bus::{Channel, Delivered, Subjects, headers};
use crate::record::{Message, Mode, Source, Topic};

pub struct Received {
    pub message: Message,
    pub mode: Mode,
    /// Where the sender waits for its report.
    pub reply_token: Option<String>,
}

/// `None` for a message that is not an input of this service.
pub fn receive(delivered: &Delivered, subjects: &Subjects) -> Option<Received> {
    let topic = match subjects.channel(&delivered.message.subject)? {
        Channel::Event(name) => Topic::Event(name.to_owned()),
        Channel::Attributes(node) => Topic::Attributes(node.to_owned()),
        Channel::Ingest => Topic::Envelopes,
    };
    let (body, stored, sequence) =
        (delivered.message.payload.clone(), delivered.stored, Some(delivered.sequence));
    let message = Message { source: Source::Nats, topic, nodes: None, id: None, body, stored, sequence };
    let mut received = Received { message, mode: Mode::Store, reply_token: None };
    // Names match in any case: a missed `cuelight-node` would send the event to every target.
    for (name, values) in delivered.message.headers.iter().flat_map(|it| it.iter()) {
        let is = |known: &str| known.eq_ignore_ascii_case(name.as_ref());
        let mut values = values.iter().map(|value| value.as_str());
        if is(headers::NODE) {
            let names = values.flat_map(|value| value.split(',')).map(|name| name.trim().to_owned());
            received.message.nodes.get_or_insert_default().extend(names);
        } else if is(headers::ID) {
            received.message.id = values.find(|id| !id.is_empty()).map(str::to_owned);
        } else if is(headers::REPLY) {
            received.reply_token = values.find(|token| Subjects::is_token(token)).map(str::to_owned);
        } else if is(headers::DRY_RUN) {
            received.mode = Mode::DryRun;
        }
    }
    if received.reply_token.is_some() && received.mode == Mode::Store {
        received.mode = Mode::Wait;
    }
    Some(received)
}
