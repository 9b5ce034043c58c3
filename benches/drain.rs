//! How fast the engine drains a JetStream backlog, against a bare consumer in the same run.
//! docs/performance.md gives the method.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a benchmark stops at its first surprise")]

mod figures;
#[path = "../tests/support/nats.rs"]
mod nats;

use std::fmt::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::{AckPolicy, pull};
use async_nats::jetstream::{self, stream};
use async_nats::{Client, HeaderMap};
use figures::{CUELIGHT, ROUNDS, megabytes, spread};
use futures_util::StreamExt;
use nats::{Nats, SERVERS};

const NODES: usize = 1_000;
const MESSAGES: usize = 1_000_000;
const MESSAGE_SIZE: usize = 240;
const FIRINGS: usize = MESSAGES / 1_000;
const LEAST_RATIO: f64 = 0.35;
const MOST_IDLE_MB: f64 = 30.0;
const PATIENCE: Duration = Duration::from_secs(120);

fn template() -> String {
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
    (0..NODES).for_each(|node| writeln!(text, "    node-{node}: {{ type: Server }}").unwrap());
    text
}

/// Fills the last string of the object, so that it has exactly the size of a message.
fn padded(start: &str) -> String {
    format!("{start:x<width$}\"}}", width = MESSAGE_SIZE - 2)
}

/// Pairs of an attribute update and an event for one node. All three clauses are always evaluated.
async fn fill(client: &Client) {
    let subjects = ["event.>", "attr.>", "ingest"].map(|rest| format!("cuelight.default.{rest}")).into();
    let config = stream::Config { name: "cuelight-default".into(), subjects, ..Default::default() };
    let context = jetstream::new(client.clone());
    context.create_stream(config).await.unwrap();
    for pair in 0..MESSAGES / 2 {
        // The odd stride spreads the firings over the nodes.
        let node = format!("node-{}", (pair + pair / NODES * 37) % NODES);
        let cpu = if pair % 500 == 499 { 97.5 } else { (pair % 89) as f64 + 0.5 };
        let update = padded(&format!(r#"{{"cpu":{cpu},"sample":"{pair}"#));
        client.publish(format!("cuelight.default.attr.{node}"), update.into()).await.unwrap();
        let data = r#""zone":"eu","severity":"warning","labels":{"job":"web","team":"shop"},"summary":""#;
        let event = padded(&format!(r#"{{"number":{pair},{data}"#)).into();
        let mut headers = HeaderMap::new();
        headers.insert("Cuelight-Node", node);
        let subject = "cuelight.default.event.cpu.check";
        // Waiting now and then keeps the server's queue from overflowing.
        if pair % 1000 == 999 {
            context.publish_with_headers(subject, headers, event).await.unwrap().await.unwrap();
        } else {
            client.publish_with_headers(subject, headers, event).await.unwrap();
        }
    }
    let stream = context.get_stream("cuelight-default").await.unwrap();
    assert_eq!(stream.cached_info().state.messages, MESSAGES as u64);
}

/// Reads every message, looks at none, and acknowledges once a pull.
async fn bare_rate(client: &Client, batch: usize) -> f64 {
    let stream = jetstream::new(client.clone()).get_stream("cuelight-default").await.unwrap();
    let durable_name = Some("bare".to_owned());
    let config =
        pull::Config { durable_name, ack_policy: AckPolicy::All, max_ack_pending: -1, ..Default::default() };
    let started = Instant::now();
    let consumer = stream.create_consumer(config).await.unwrap();
    let mut messages = consumer.stream().max_messages_per_batch(batch).messages().await.unwrap();
    for count in 1..=MESSAGES {
        let message = messages.next().await.unwrap().unwrap();
        if count % batch == 0 || count == MESSAGES {
            message.ack().await.unwrap();
        }
    }
    let rate = MESSAGES as f64 / started.elapsed().as_secs_f64();
    stream.delete_consumer("bare").await.unwrap();
    rate
}

struct Engine(Child);

impl Engine {
    fn start(folder: &Path, url: &str, flags: &[&str]) -> Self {
        std::fs::write(folder.join("service.yaml"), template()).unwrap();
        let mut command = Command::new(CUELIGHT);
        command.args(["serve", "service.yaml", "--listen", "127.0.0.1:0", "--nats", url]).args(flags);
        Self(command.current_dir(folder).stderr(Stdio::null()).spawn().unwrap())
    }

    async fn idle_megabytes(&self) -> f64 {
        tokio::time::sleep(Duration::from_secs(3)).await;
        megabytes(self.0.id(), "VmRSS")
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// On the disk of the build, because a temporary folder in memory would make syncs free.
fn folder_on_disk() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// From the start of the process until the last run's result is published. Also its memory after.
async fn engine_rate(client: &Client, url: &str) -> (f64, f64) {
    let folder = folder_on_disk();
    let decisions = client.subscribe("cuelight.default.decision.fired").await.unwrap();
    let runs = client.subscribe("cuelight.default.run.succeeded").await.unwrap();
    let started = Instant::now();
    let engine = Engine::start(folder.path(), url, &["--from-start"]);
    let published = async { tokio::join!(decisions.take(FIRINGS).count(), runs.take(FIRINGS).count()) };
    tokio::time::timeout(PATIENCE, published).await.expect("every firing and result");
    let rate = MESSAGES as f64 / started.elapsed().as_secs_f64();
    let memory = engine.idle_megabytes().await;
    let history = Command::new(CUELIGHT).args(["history", "--format", "json"]).current_dir(&folder).output();
    let records = serde_json::Deserializer::from_slice(&history.as_ref().unwrap().stdout).into_iter();
    let decisions = records.map(Result::unwrap).filter(|it: &serde_json::Value| it["kind"] == "decision");
    assert_eq!(decisions.map(|it| it["count"].as_u64().unwrap()).sum::<u64>(), MESSAGES as u64 / 2);
    (rate, memory)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    let mut meets_targets = true;
    for server in SERVERS {
        let nats = Nats::running(server);
        let client = async_nats::connect(nats.url()).await.unwrap();
        fill(&client).await;
        let folder = folder_on_disk();
        let fresh = Engine::start(folder.path(), &nats.url(), &[]).idle_megabytes().await;
        let (mut bare, mut engine, mut ratios, mut memory) = (vec![], vec![], vec![], vec![]);
        for _ in 0..ROUNDS {
            // The baseline gets whichever size of pull suits it better.
            let baseline = bare_rate(&client, 1_000).await.max(bare_rate(&client, 8_192).await);
            let (rate, megabytes) = engine_rate(&client, &nats.url()).await;
            bare.push(baseline);
            engine.push(rate);
            ratios.push(rate / baseline);
            memory.push(megabytes);
        }
        let [bare, engine, ratio, memory] = [bare, engine, ratios, memory].map(spread);
        println!(
            "nats-server {}: median (least to greatest) of {ROUNDS} rounds",
            client.server_info().version
        );
        println!("  bare consumer  {:.0} messages/s ({:.0} to {:.0})", bare[0], bare[1], bare[2]);
        println!("  cuelight       {:.0} messages/s ({:.0} to {:.0})", engine[0], engine[1], engine[2]);
        println!(
            "  ratio          {:.2} ({:.2} to {:.2}), target {LEAST_RATIO}",
            ratio[0], ratio[1], ratio[2]
        );
        println!("  idle, fresh    {fresh:.1} MB, target under {MOST_IDLE_MB}");
        println!("  idle, drained  {:.1} MB ({:.1} to {:.1})", memory[0], memory[1], memory[2]);
        meets_targets &= ratio[0] >= LEAST_RATIO && fresh.max(memory[0]) < MOST_IDLE_MB;
    }
    u8::from(!meets_targets).into()
}
