//! A request that is not fooled by a stream which captures its subject.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use async_nats::{Client, Message, StatusCode};
use bytes::Bytes;
use dashmap::DashMap;
use futures_util::StreamExt;
use serde::de::IgnoredAny;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use super::Bus;

/// One subscription for the replies to all requests. The client's own takes only the first of each.
pub(super) struct Inbox {
    prefix: String,
    requests: AtomicU64,
    waiting: Arc<Waiting>,
    task: AbortHandle,
}

type Waiting = DashMap<u64, Asker, foldhash::fast::RandomState>;

struct Asker {
    answer: oneshot::Sender<RequestOutcome>,
    was_captured: bool,
}

pub struct Request {
    inbox: Arc<Inbox>,
    number: u64,
    answer: oneshot::Receiver<RequestOutcome>,
}

pub enum RequestOutcome {
    Reply(Message),
    NoResponder,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "only the shape matters")]
struct StreamAcknowledgement {
    stream: Option<String>,
    seq: Option<u64>,
    domain: Option<IgnoredAny>,
    duplicate: Option<IgnoredAny>,
}

impl Inbox {
    pub(super) async fn open(client: &Client) -> Result<Arc<Self>> {
        let prefix = client.new_inbox() + ".";
        let mut replies = client.subscribe(format!("{prefix}*")).await?;
        let waiting = Arc::<Waiting>::default();
        let skipped = prefix.len();
        let requests = waiting.clone();
        let listen = async move {
            while let Some(reply) = replies.next().await {
                if let Some(number) = reply.subject.get(skipped..).and_then(|it| it.parse().ok()) {
                    pass_on(&requests, number, reply);
                }
            }
        };
        Ok(Arc::new(Self {
            prefix,
            requests: AtomicU64::default(),
            waiting,
            task: tokio::spawn(listen).abort_handle(),
        }))
    }
}

fn pass_on(requests: &Waiting, number: u64, reply: Message) {
    if let Ok(StreamAcknowledgement { stream: Some(_), seq: Some(_), .. }) =
        serde_json::from_slice(&reply.payload)
    {
        if let Some(it) = &mut requests.get_mut(&number) {
            it.was_captured = true;
        }
    } else if let Some((_, asker)) = requests.remove(&number) {
        let is_unheard = reply.status == Some(StatusCode::NO_RESPONDERS);
        let _ = asker.answer.send(if is_unheard {
            RequestOutcome::NoResponder
        } else {
            RequestOutcome::Reply(reply)
        });
    }
}

/// The subscription would keep the connection open.
impl Drop for Inbox {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Bus {
    pub async fn request(
        &self,
        subject: String,
        headers: Option<async_nats::HeaderMap>,
        body: Bytes,
    ) -> Result<Request> {
        let inbox = self.inbox.clone();
        let number = inbox.requests.fetch_add(1, Ordering::Relaxed);
        let (sender, answer) = oneshot::channel();
        let address = format!("{}{number}", inbox.prefix);
        inbox.waiting.insert(number, Asker { answer: sender, was_captured: false });
        let request = Request { inbox, number, answer };
        match headers {
            Some(headers) => {
                self.client.publish_with_reply_and_headers(subject, address, headers, body).await?
            }
            None => self.client.publish_with_reply(subject, address, body).await?,
        }
        Ok(request)
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        self.inbox.waiting.remove(&self.number);
    }
}

impl Request {
    /// It has one, so this is not to be awaited again once it has ended.
    pub async fn answer(&mut self) -> RequestOutcome {
        (&mut self.answer).await.unwrap_or(RequestOutcome::NoResponder)
    }

    /// A stream has stored it, and nothing has answered.
    pub fn was_captured(&self) -> bool {
        self.inbox.waiting.get(&self.number).is_some_and(|it| it.was_captured)
    }
}
