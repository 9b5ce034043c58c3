//! Who waits for the report of each request.

use foldhash::HashMap;

use super::Client;
use crate::decide::RequestId;
use crate::format::Reply;

pub enum Recipient {
    Client(Client),
    /// By the token that the sender gave.
    Nats(String),
}

#[derive(Default)]
pub struct Recipients {
    waiting: HashMap<RequestId, Recipient>,
    last_request_id: RequestId,
}

impl Recipients {
    pub fn request_id_for(&mut self, recipient: Recipient) -> RequestId {
        self.last_request_id += 1;
        self.waiting.insert(self.last_request_id, recipient);
        self.last_request_id
    }

    /// Pairs each reply with its recipient. Progress does not go over NATS, and any other reply is the last.
    pub fn address(&mut self, replies: Vec<(RequestId, Reply)>) -> Vec<(Recipient, Reply)> {
        let addressed =
            |(request_id, reply): (RequestId, Reply)| match (&reply, self.waiting.get(&request_id)?) {
                (Reply::Progress(_), Recipient::Client(client)) => {
                    Some((Recipient::Client(client.clone()), reply))
                }
                (Reply::Progress(_), Recipient::Nats(_)) => None,
                _ => Some((self.waiting.remove(&request_id)?, reply)),
            };
        replies.into_iter().filter_map(addressed).collect()
    }
}
