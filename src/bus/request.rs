//! A request that is not fooled by a stream which captures its subject.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use async_nats::{Client, Message, StatusCode};
use bytes::Bytes;
use dashmap::DashMap;
use futures_util::StreamExt;
use serde::de::IgnoredAny;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::Bus;

/// One subscription for the replies to all requests. The client's own takes only the first of each.
pub(super) struct Inbox {
    prefix: String,
    requests: AtomicU64,
    waiting: DashMap<u64, UnboundedSender<Message>, foldhash::fast::RandomState>,
}

pub struct Replies {
    inbox: Arc<Inbox>,
    number: u64,
    messages: UnboundedReceiver<Message>,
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

impl Inbox {
    pub(super) async fn open(client: &Client) -> Result<Arc<Self>> {
        let prefix = client.new_inbox() + ".";
        let mut replies = client.subscribe(format!("{prefix}*")).await?;
        let inbox = Arc::new(Self { prefix, requests: AtomicU64::default(), waiting: DashMap::default() });
        let own = inbox.clone();
        tokio::spawn(async move {
            while let Some(reply) = replies.next().await {
                let number = reply.subject.strip_prefix(&own.prefix).and_then(|it| it.parse().ok());
                if let Some(waiting) = number.and_then(|it| own.waiting.get(&it)) {
                    let _ = waiting.send(reply);
                }
            }
        });
        Ok(inbox)
    }
}

impl Bus {
    pub async fn request(&self, subject: String, body: Bytes) -> Result<Replies> {
        let inbox = self.inbox.clone();
        let (number, (sender, messages)) =
            (inbox.requests.fetch_add(1, Ordering::Relaxed), unbounded_channel());
        let address = format!("{}{number}", inbox.prefix);
        inbox.waiting.insert(number, sender);
        let replies = Replies { inbox, number, messages, was_captured: false };
        self.client.publish_with_reply(subject, address, body).await?;
        Ok(replies)
    }
}

impl Drop for Replies {
    fn drop(&mut self) {
        self.inbox.waiting.remove(&self.number);
    }
}

impl Replies {
    pub async fn next(&mut self) -> Answer {
        while let Some(message) = self.messages.recv().await {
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
