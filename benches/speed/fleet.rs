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
    #[allow(deprecated, reason = "it is the provider that the programs use")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let figures =
        [("among 1,000 nodes, ms", None), ("among 100,000 nodes, ms", None), ("ratio", Some(AtMost(2.0)))];
    table.measure(figures, || {
        let (few, many) = (run(write_among(1_000)), run(write_among(100_000)));
        [few, many, many / few]
    });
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
