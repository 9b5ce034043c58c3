//! What a large fleet adds to the cost of one write, and to the memory of a backlog.

use std::time::{Duration, Instant};

use async_nats::HeaderMap;
use futures_util::StreamExt;

use crate::drain::server;
use crate::engine::{Engine, decisions_in, folder_with, run};
use crate::nats::NEWEST;
use crate::served::fleet;
use crate::table::Table;
use crate::table::Target::AtMost;
use crate::workload::{fill, subscribe};

const WRITES: u32 = 500;
const EVENTS: usize = 10_000;
const GUARDED_NODES: u64 = 1_000;

/// Milliseconds for each post, when one follows the answer to the other.
async fn write_among(nodes: u64) -> f64 {
    let derived =
        "cpu: { type: integer }, load: { type: integer, default: { get_attribute: [ SELF, cpu ] } }";
    let folder = folder_with(
        &fleet(nodes, " { type: tosca.policies.Root }").replace("cpu: { type: integer }", derived),
    );
    let served = crate::served::Served::start(folder.path());
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    // The store is still taking the new nodes in.
    tokio::time::sleep(Duration::from_secs(3)).await;
    let started = Instant::now();
    for cpu in 1..=WRITES {
        let body = format!(r#"{{"attributes":{{"node-7":{{"cpu":{cpu}}}}}}}"#);
        client
            .post(format!("{}/v1/events", served.url))
            .body(body)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
    }
    let cost = started.elapsed().as_secs_f64() * 1e3 / f64::from(WRITES);
    let node =
        client.get(format!("{}/v1/nodes/node-7", served.url)).send().await.unwrap().text().await.unwrap();
    assert!(node.contains(&format!(r#""load":{WRITES}"#)), "{node}");
    cost
}

pub fn derived_write(table: &mut Table) {
    compare_sizes(table, |nodes| run(write_among(nodes.into())));
}

fn compare_sizes(table: &mut Table, cost_among: impl Fn(u32) -> f64) {
    #[allow(deprecated, reason = "it is the provider that the programs use")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let figures =
        [("among 1,000 nodes, ms", None), ("among 100,000 nodes, ms", None), ("ratio", Some(AtMost(2.0)))];
    table.measure(figures, || {
        let few = cost_among(1_000);
        let many = cost_among(100_000);
        [few, many, many / few]
    });
}

const POOL: &str = "tosca_definitions_version: tosca_simple_yaml_1_3
node_types: { Server: { attributes: { cpu: { type: integer } } } }
topology_template:
  node_templates:
    web: { type: Server }
    front: { type: tosca.nodes.Root, requirements: [ dependency: web ] }
  policies:
    - fleet: { type: cuelight.policies.Discovery, targets: [ web ], properties: { max_nodes: 200000 } }
    - care:
        type: cuelight.policies.Guard
        targets: [ web ]
        properties: { max_unavailable: 10% }
        triggers: { hot: { event: sample, condition: 'held_for(cpu > 90, 5 m)', action: [] } }
";

/// Milliseconds for each node, when one request follows the answer to the other.
async fn add_among(nodes: u32) -> f64 {
    let folder = folder_with(POOL);
    let served = crate::served::Served::start(folder.path());
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let add = async |number: u32| {
        let request = client.put(format!("{}/v1/nodes/node-{number}", served.url));
        request
            .body(r#"{"template":"web","attributes":{"cpu":95}}"#)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
    };
    futures_util::stream::iter(0..nodes).for_each_concurrent(128, &add).await;
    // The store is still taking the new nodes in.
    tokio::time::sleep(Duration::from_secs(3)).await;
    let started = Instant::now();
    for number in nodes..nodes + WRITES {
        add(number).await;
    }
    let cost = started.elapsed().as_secs_f64() * 1e3 / f64::from(WRITES);
    let all: Vec<serde_json::Value> =
        client.get(format!("{}/v1/nodes", served.url)).send().await.unwrap().json().await.unwrap();
    assert_eq!(all.len(), (nodes + WRITES + 1) as usize);
    cost
}

pub fn add_node(table: &mut Table) {
    compare_sizes(table, |nodes| run(add_among(nodes)));
}

pub fn guarded_backlog(table: &mut Table) {
    let policies = "
        type: cuelight.policies.Guard
        properties: { cooldown: 1 h }
        triggers: { sweep: { event: sweep, action: [] } }
    - last: { type: tosca.policies.Root, targets: [ node-0 ], triggers: { it: { event: last, condition: 'false', action: [] } } }";
    let (nats, client) = server(NEWEST);
    let event = |number| {
        (format!("event.{}", if number < EVENTS { "sweep" } else { "last" }), HeaderMap::new(), String::new())
    };
    run(fill(&client, 0..EVENTS + 1, event));
    let round = async || {
        let folder = folder_with(&fleet(GUARDED_NODES, policies));
        let mut last = subscribe(&client, "cuelight.default.decision.condition_false").await;
        let engine = Engine::start(folder.path(), &nats.url(), &["--from-start"]);
        last.next().await.unwrap();
        let figures = [engine.started.elapsed().as_secs_f64(), engine.megabytes("VmHWM")];
        assert_eq!(decisions_in(folder.path()), EVENTS as u64 * GUARDED_NODES + 1);
        figures
    };
    table.measure([("time, s", None), ("peak memory, MB", Some(AtMost(256.0)))], || run(round()));
}
