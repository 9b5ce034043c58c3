//! A conversation with a service's owner, in messages of any size. The caller says nothing until
//! it is greeted, so with no greeting it knows that nothing was taken.

use std::time::Duration;

use anyhow::Result;
use async_nats::{Client, Message, Subject, Subscriber};
use futures_util::StreamExt;
use tokio::time::timeout;
use xxhash_rust::xxh3::xxh3_64;

use super::PROTOCOL;
use super::{Cluster, SUBJECTS};

const GREETING_TIMEOUT: Duration = Duration::from_millis(500);
/// The first byte of a part. The last one ends with a hash of the whole, as NATS may drop any.
const MORE: u8 = 0;
const LAST: u8 = 1;

pub struct Conversation {
    client: Client,
    inbox: Subscriber,
    peer: Subject,
    max_wait: Duration,
}

/// The owner's side.
pub struct Callers(Subscriber);

impl Callers {
    pub async fn listen(cluster: &Cluster, service: &str) -> Result<Self> {
        Ok(Self(cluster.bus.client.subscribe(subject(service)).await?))
    }

    /// The next caller, to give to [`Conversation::greet`].
    pub async fn next(&mut self) -> Option<Subject> {
        loop {
            if let Some(caller) = self.0.next().await?.reply {
                return Some(caller);
            }
        }
    }
}

impl Conversation {
    pub async fn call(cluster: &Cluster, service: &str) -> Option<Self> {
        let call = async {
            let mut line = Self::open(cluster, subject(service).into()).await.ok()?;
            line.peer = line.inbox.next().await?.reply?;
            Some(line)
        };
        timeout(GREETING_TIMEOUT, call).await.ok().flatten()
    }

    pub async fn greet(cluster: &Cluster, caller: Subject) -> Result<Self> {
        Self::open(cluster, caller).await
    }

    async fn open(cluster: &Cluster, peer: Subject) -> Result<Self> {
        let client = cluster.bus.client.clone();
        let address = client.new_inbox();
        let inbox = client.subscribe(address.clone()).await?;
        client.publish_with_reply(peer.clone(), address, "".into()).await?;
        Ok(Self { client, inbox, peer, max_wait: cluster.lease })
    }

    pub async fn send(&self, message: &[u8]) -> Result<()> {
        let size = self.client.max_payload().saturating_sub(16).max(1);
        let (early, last) = message.split_at(message.len() / size * size);
        for part in early.chunks(size) {
            self.client.publish(self.peer.clone(), [&[MORE], part].concat().into()).await?;
        }
        let last = [&[LAST], last, &xxh3_64(message).to_le_bytes()].concat();
        Ok(self.client.publish(self.peer.clone(), last.into()).await?)
    }

    /// Shows that this side is still there.
    pub async fn pulse(&self) -> Result<()> {
        Ok(self.client.publish(self.peer.clone(), [MORE].as_slice().into()).await?)
    }

    /// `None` when the other side has been silent for a lease, or a part was lost.
    pub async fn receive(&mut self) -> Option<Vec<u8>> {
        let mut message = Vec::new();
        loop {
            let Message { payload, .. } = timeout(self.max_wait, self.inbox.next()).await.ok()??;
            let (kind, part) = payload.split_first()?;
            if *kind == LAST {
                let (part, hash) = part.split_last_chunk()?;
                message.extend(part);
                return (xxh3_64(&message) == u64::from_le_bytes(*hash)).then_some(message);
            }
            message.extend(part);
        }
    }
}

fn subject(service: &str) -> String {
    format!("{SUBJECTS}.{PROTOCOL}.owner.{service}")
}
