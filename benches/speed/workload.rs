//! The messages that most benchmarks drain, and the template that decides them.

use std::fmt::Write;
use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use async_nats::jetstream::{self, stream};
use async_nats::{Client, HeaderMap, Subscriber};
use futures_util::StreamExt;

use crate::engine::{Engine, decisions_in};

pub const NODES: usize = 1_000;
pub const STREAM: &str = "cuelight-default";
const MESSAGE_SIZE: usize = 240;
/// One message in so many fires.
pub const FIRES: usize = 1_000;

/// A subject under the service's, headers, and a body.
pub type Message = (String, HeaderMap, String);

pub fn template() -> String {
    template_of(NODES)
}

pub fn template_of(nodes: usize) -> String {
    let mut text = "tosca_definitions_version: tosca_simple_yaml_1_3
node_types:
  Server:
    attributes:
      cpu: { type: float, default: 10 }
      sample: { type: string }
    interfaces:
      Care:
        operations:
          restart: /bin/true
topology_template:
  policies:
    - heal:
        type: tosca.policies.Root
        triggers:
          restart:
            event: cpu.check
            condition: \"state = 'started' & event:zone = 'eu' & cpu > 90\"
            action: [ call_operation: Care.restart ]
  node_templates:
"
    .to_owned();
    (0..nodes).for_each(|node| writeln!(text, "    node-{node}: {{ type: Server }}").unwrap());
    text
}

/// Fills the last string of the object, so that it has exactly the size of a message.
fn padded(start: &str) -> String {
    format!("{start:x<width$}\"}}", width = MESSAGE_SIZE - 2)
}

/// An attribute update and an event for one node come in turn. All three clauses are always evaluated.
pub fn message(number: usize) -> Message {
    message_among(NODES, number)
}

pub fn message_among(nodes: usize, number: usize) -> Message {
    let pair = number / 2;
    let mut headers = HeaderMap::new();
    // The odd stride spreads the firings over the nodes.
    let node = format!("node-{}", (pair + pair / nodes * 37) % nodes);
    if number.is_multiple_of(2) {
        let cpu = if (number + 2).is_multiple_of(FIRES) { 97.5 } else { (pair % 89) as f64 + 0.5 };
        return (format!("attr.{node}"), headers, padded(&format!(r#"{{"cpu":{cpu},"sample":"{pair}"#)));
    }
    headers.insert("Cuelight-Node", node);
    let data = r#""zone":"eu","severity":"warning","labels":{"job":"web","team":"shop"},"summary":""#;
    ("event.cpu.check".to_owned(), headers, padded(&format!(r#"{{"number":{pair},{data}"#)))
}

pub async fn create_stream(client: &Client, num_replicas: usize) {
    let subjects = ["event.>", "attr.>", "ingest"].map(|rest| format!("cuelight.default.{rest}")).into();
    // The server's own memory of ids is not what is measured.
    let duplicate_window = std::time::Duration::from_secs(1);
    let config = stream::Config {
        name: STREAM.into(),
        subjects,
        num_replicas,
        duplicate_window,
        ..Default::default()
    };
    while jetstream::new(client.clone()).create_stream(config.clone()).await.is_err() {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    }
}

pub async fn publish(client: &Client, service: &str, (subject, headers, body): Message) {
    let subject = format!("cuelight.{service}.{subject}");
    client.publish_with_headers(subject, headers, body.into()).await.unwrap();
}

/// Each thousandth is confirmed, which keeps the server's queue from overflowing. So is the last.
pub async fn fill(client: &Client, numbers: Range<usize>, message: impl Fn(usize) -> Message) {
    let context = jetstream::new(client.clone());
    let end = numbers.end;
    for number in numbers {
        if number % 1_000 == 999 || number + 1 == end {
            let (subject, headers, body) = message(number);
            let sent =
                context.publish_with_headers(format!("cuelight.default.{subject}"), headers, body.into());
            assert_eq!(sent.await.unwrap().await.unwrap().sequence, number as u64 + 1);
        } else {
            publish(client, "default", message(number)).await;
        }
    }
}

/// Returns once the server has it.
pub async fn subscribe(client: &Client, subject: &str) -> Subscriber {
    let subscriber = client.subscribe(subject.to_owned()).await.unwrap();
    client.request("$JS.API.INFO", "".into()).await.unwrap();
    subscriber
}

/// Messages a second, from the call of `start` until the last run's result is published.
pub async fn drain(
    client: &Client,
    folder: &Path,
    messages: usize,
    start: impl AsyncFnOnce() -> Engine,
) -> (f64, Engine) {
    let before = decisions_in(folder);
    let decisions = subscribe(client, "cuelight.default.decision.fired").await;
    let runs = subscribe(client, "cuelight.default.run.succeeded").await;
    let started = Instant::now();
    let engine = start().await;
    tokio::join!(decisions.take(messages / FIRES).count(), runs.take(messages / FIRES).count());
    let rate = messages as f64 / started.elapsed().as_secs_f64();
    assert_eq!(decisions_in(folder) - before, messages as u64 / 2);
    (rate, engine)
}
