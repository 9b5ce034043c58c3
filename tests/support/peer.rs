//! Another client of the NATS server.

use async_nats::jetstream::{self, stream};
use async_nats::{Client, HeaderMap, Message, Subscriber};
use futures_util::StreamExt;
use serde_json::Value;

use super::{PATIENCE, RUNTIME};

#[derive(Clone)]
pub struct Peer(pub Client);

pub struct Subscription(Option<Subscriber>);

impl Peer {
    pub fn of(url: &str) -> Self {
        Self(RUNTIME.block_on(async_nats::connect(url)).unwrap())
    }

    /// Publishes under `cuelight.default`, and returns once the stream has it.
    #[track_caller]
    pub fn store(&self, subject: &str, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) {
        let subject = format!("cuelight.default.{subject}");
        let mut map = HeaderMap::new();
        headers.iter().for_each(|(name, value)| map.append(*name, *value));
        RUNTIME.block_on(async {
            let context = jetstream::new(self.0.clone());
            context.publish_with_headers(subject, map, body.into().into()).await.unwrap().await.unwrap();
        });
    }

    pub fn create_stream(&self, name: &str, subjects: &[&str]) {
        let subjects = subjects.iter().map(|it| it.to_string()).collect();
        let config = stream::Config { name: name.into(), subjects, ..Default::default() };
        RUNTIME.block_on(async { jetstream::new(self.0.clone()).create_stream(config).await.unwrap() });
    }

    pub fn stream(&self, name: &str) -> stream::Info {
        RUNTIME.block_on(async {
            jetstream::new(self.0.clone()).get_stream(name).await.unwrap().cached_info().clone()
        })
    }

    /// Every message that the stream holds.
    pub fn messages(&self, name: &str) -> Vec<jetstream::message::StreamMessage> {
        RUNTIME.block_on(async {
            let stream = jetstream::new(self.0.clone()).get_stream(name).await.unwrap();
            let mut messages = Vec::new();
            let state = stream.cached_info().state.clone();
            for sequence in state.first_sequence.max(1)..=state.last_sequence {
                messages.extend(stream.get_raw_message(sequence).await.ok());
            }
            messages
        })
    }

    pub fn publish(&self, subject: &str, body: impl Into<Vec<u8>>) {
        RUNTIME.block_on(async {
            jetstream::new(self.0.clone())
                .publish(subject.to_owned(), body.into().into())
                .await
                .unwrap()
                .await
                .unwrap();
        });
    }

    /// A bucket is a stream that keeps the last message of each key.
    pub fn create_bucket(&self, name: &str) {
        self.create_stream(&format!("KV_{name}"), &[&format!("$KV.{name}.>")]);
        self.change_stream(&format!("KV_{name}"), |it| it.max_messages_per_subject = 1);
    }

    pub fn delete_key(&self, bucket: &str, key: &str) {
        let mut headers = HeaderMap::new();
        headers.insert("KV-Operation", "DEL");
        RUNTIME.block_on(async {
            let context = jetstream::new(self.0.clone());
            context
                .publish_with_headers(format!("$KV.{bucket}.{key}"), headers, "".into())
                .await
                .unwrap()
                .await
                .unwrap();
        });
    }

    pub fn change_stream(&self, name: &str, change: impl FnOnce(&mut stream::Config)) {
        let mut config = self.stream(name).config;
        change(&mut config);
        RUNTIME.block_on(async { jetstream::new(self.0.clone()).update_stream(config).await.unwrap() });
    }

    pub fn delete_stream(&self, name: &str) {
        RUNTIME.block_on(async { jetstream::new(self.0.clone()).delete_stream(name).await.unwrap() });
    }

    pub fn subscribe(&self, subject: &str) -> Subscription {
        RUNTIME.block_on(async {
            let subscriber = self.0.subscribe(subject.to_owned()).await.unwrap();
            // Only an answer shows that the server has the subscription.
            self.0.request("$JS.API.INFO", "".into()).await.unwrap();
            Subscription(Some(subscriber))
        })
    }

    pub fn reply(&self, request: &Message, body: &'static str) {
        RUNTIME.block_on(self.0.publish(request.reply.clone().unwrap(), body.into())).unwrap();
    }
}

impl Subscription {
    #[track_caller]
    pub fn receive(&mut self) -> (Message, Value) {
        let next = async { tokio::time::timeout(PATIENCE, self.0.as_mut().unwrap().next()).await };
        let message = RUNTIME.block_on(next).expect("a message").unwrap();
        let body = serde_json::from_slice(&message.payload).unwrap();
        (message, body)
    }
}

/// Unsubscribing spawns a task.
impl Drop for Subscription {
    fn drop(&mut self) {
        let _runtime = RUNTIME.enter();
        self.0.take();
    }
}
