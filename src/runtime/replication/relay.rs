//! A conversation with a service's owner, in messages of any size. The caller says nothing until
//! it is greeted, so with no greeting it knows that nothing was taken.
//!
//! Each part is sealed for the two inboxes, which no other conversation has, so a recorded one cannot be played again.

use std::time::Duration;

use anyhow::Result;
use async_nats::{Subject, Subscriber};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout, timeout_at};

use super::key::OVERHEAD;
use super::{Cluster, PROTOCOL, SUBJECTS};

const GREETING_TIMEOUT: Duration = Duration::from_millis(500);
/// For the rest of a [`Part`].
const HEADROOM: usize = 32;

#[derive(Serialize, Deserialize)]
enum Part<'a> {
    /// Opens a conversation, or shows that this side is still there.
    Pulse,
    /// They are numbered, as NATS may drop any.
    Bytes {
        number: u64,
        #[serde(with = "serde_bytes")]
        bytes: &'a [u8],
        is_last: bool,
    },
}

pub struct Conversation {
    cluster: Cluster,
    inbox: Subscriber,
    address: Subject,
    peer: Subject,
    sent: u64,
    received: u64,
}

/// The owner's side.
pub struct Callers {
    cluster: Cluster,
    calls: Subscriber,
}

impl Callers {
    pub async fn listen(cluster: &Cluster, service: &str) -> Result<Self> {
        Ok(Self { cluster: cluster.clone(), calls: cluster.bus.client.subscribe(subject(service)).await? })
    }

    /// The next caller that has the key, to give to [`Conversation::greet`].
    pub async fn next(&mut self) -> Option<Subject> {
        next_sender(&self.cluster, &mut self.calls).await
    }
}

impl Conversation {
    pub async fn call(cluster: &Cluster, service: &str) -> Option<Self> {
        let call = async {
            let mut line = Self::greet(cluster, subject(service).into()).await.ok()?;
            line.peer = next_sender(cluster, &mut line.inbox).await?;
            Some(line)
        };
        timeout(GREETING_TIMEOUT, call).await.ok().flatten()
    }

    pub async fn greet(cluster: &Cluster, peer: Subject) -> Result<Self> {
        let address = Subject::from(cluster.bus.client.new_inbox());
        let inbox = cluster.bus.client.subscribe(address.clone()).await?;
        let line = Self { cluster: cluster.clone(), inbox, address, peer, sent: 0, received: 0 };
        line.pulse().await.map(|()| line)
    }

    pub async fn send(&mut self, message: &[u8]) -> Result<()> {
        let size = self.cluster.bus.client.max_payload().saturating_sub(OVERHEAD + HEADROOM).max(1);
        let (early, last) = message.split_at(message.len() / size * size);
        for (bytes, is_last) in early.chunks(size).map(|it| (it, false)).chain([(last, true)]) {
            self.publish(&Part::Bytes { number: self.sent, bytes, is_last }).await?;
            self.sent += 1;
        }
        Ok(())
    }

    pub async fn pulse(&self) -> Result<()> {
        self.publish(&Part::Pulse).await
    }

    /// `None` when the other side has been silent for a lease, or a part was lost.
    pub async fn receive(&mut self) -> Option<Vec<u8>> {
        let mut message = Vec::new();
        let mut heard = Instant::now();
        loop {
            let sealed = timeout_at(heard + self.cluster.lease, self.inbox.next()).await.ok()??.payload;
            let Ok(part) = self.cluster.key.open(&place(&self.peer, &self.address), &sealed) else {
                continue;
            };
            heard = Instant::now();
            match postcard::from_bytes(&part).ok()? {
                Part::Bytes { number, .. } if number > self.received => return None,
                Part::Bytes { number, bytes, is_last } if number == self.received => {
                    self.received += 1;
                    message.extend(bytes);
                    if is_last {
                        return Some(message);
                    }
                }
                _ => {}
            }
        }
    }

    async fn publish(&self, part: &Part<'_>) -> Result<()> {
        let sealed = self.cluster.key.seal(&place(&self.address, &self.peer), &postcard::to_stdvec(part)?)?;
        Ok(self
            .cluster
            .bus
            .client
            .publish_with_reply(self.peer.clone(), self.address.clone(), sealed.into())
            .await?)
    }
}

async fn next_sender(cluster: &Cluster, messages: &mut Subscriber) -> Option<Subject> {
    loop {
        let message = messages.next().await?;
        if let Some(sender) = message
            .reply
            .filter(|it| cluster.key.open(&place(it, &message.subject), &message.payload).is_ok())
        {
            return Some(sender);
        }
    }
}

fn place(from: &Subject, to: &Subject) -> String {
    format!("relay {from} {to}")
}

fn subject(service: &str) -> String {
    format!("{SUBJECTS}.{PROTOCOL}.owner.{service}")
}
