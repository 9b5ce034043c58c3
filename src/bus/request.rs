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
use tokio::task::AbortHandle;

use super::Bus;

/// One subscription for the replies to all requests. The client's own takes only the first of each.
pub(super) struct Inbox {
    prefix: String,
    requests: AtomicU64,
    waiting: Arc<Waiting>,
    task: AbortHandle,
}

type Waiting = DashMap<u64, UnboundedSender<Message>, foldhash::fast::RandomState>;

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
        let (waiting, skipped) = (Arc::<Waiting>::default(), prefix.len());
        let requests = waiting.clone();
        let pass_on = async move {
            while let Some(reply) = replies.next().await {
                let number = reply.subject.get(skipped..).and_then(|it| it.parse().ok());
                if let Some(request) = number.and_then(|it| requests.get(&it)) {
                    let _ = request.send(reply);
                }
            }
        };
        Ok(Arc::new(Self {
            prefix,
            requests: AtomicU64::default(),
            waiting,
            task: tokio::spawn(pass_on).abort_handle(),
        }))
    }
}

/// The subscription would keep the connection open.
impl Drop for Inbox {
    fn drop(&mut self) {
        self.task.abort();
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
