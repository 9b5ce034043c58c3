//! A request that is not fooled by a stream which captures its subject.

use anyhow::Result;
use async_nats::{Message, StatusCode, Subscriber};
use bytes::Bytes;
use futures_util::StreamExt;
use serde::de::IgnoredAny;

use super::Bus;

pub struct Replies {
    inbox: Subscriber,
    /// A stream has stored the request.
    pub was_captured: bool,
}

pub enum Answer {
    Reply(Message),
    NoResponder,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "only the shape matters")]
struct StreamAcknowledgement {
    stream: String,
    seq: u64,
    domain: Option<IgnoredAny>,
    duplicate: Option<IgnoredAny>,
}

impl Bus {
    pub async fn request(&self, subject: String, body: Bytes) -> Result<Replies> {
        let reply = self.client.new_inbox();
        let inbox = self.client.subscribe(reply.clone()).await?;
        self.client.publish_with_reply(subject, reply, body).await?;
        Ok(Replies { inbox, was_captured: false })
    }
}

impl Replies {
    pub async fn next(&mut self) -> Answer {
        while let Some(message) = self.inbox.next().await {
            if message.status == Some(StatusCode::NO_RESPONDERS) {
                break;
            } else if serde_json::from_slice::<StreamAcknowledgement>(&message.payload).is_err() {
                return Answer::Reply(message);
            }
            self.was_captured = true;
        }
        Answer::NoResponder
    }
}
