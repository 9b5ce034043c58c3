//! policies/gateways, with simulated devices on a real nats-server.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats};
use crate::support::peer::Peer;
use crate::support::site::Site;
use crate::support::{RUNTIME, columns, wait_until};

const DEVICES: usize = 200;
const SITES: usize = 5;
/// The first so many have a bad signal until they are restarted.
const BAD: usize = 40;

/// How often each has been restarted.
type Restarts = Arc<Mutex<BTreeMap<String, usize>>>;

async fn simulate(client: async_nats::Client, restarts: Restarts) {
    let mut commands = client.subscribe("site.*.gw.*.cmd.restart").await.unwrap();
    let mut turns = tokio::time::interval(Duration::from_millis(1_000));
    loop {
        tokio::select! {
            Some(command) = commands.next() => {
                assert_eq!(command.payload, r#"{"part":"modem"}"#);
                *restarts.lock().unwrap().entry(command.subject.split('.').nth(3).unwrap().to_owned()).or_default() += 1;
                client.publish(command.reply.unwrap(), r#"{"ok":true}"#.into()).await.unwrap();
            }
            _ = turns.tick() => for device in 0..DEVICES {
                let is_bad = device < BAD && !restarts.lock().unwrap().contains_key(&format!("g{device}"));
                let body = json!({ "modem": { "rssi": if is_bad { -110 } else { -70 } }, "celsius": 40 });
                client.publish(format!("site.s{}.gw.g{device}.metrics", device % SITES), body.to_string().into()).await.unwrap();
            }
        }
    }
}

#[test]
fn across_a_kill_no_modem_is_restarted_twice_and_billing_has_each_outcome_once() {
    let site = Site::of_example("gateways");
    let nats = Nats::running(NEWEST);
    let restarts = Restarts::default();
    assert!(site.lines("service.yaml").len() < 100);
    site.replace("2 m)", "1 s)");
    // A request that the kill cuts off keeps its node until its timeout, and then its slot.
    site.replace("json: { part: modem }", "json: { part: modem }\n                  timeout: 5 s");
    let peer = Peer::of(&nats.url());
    let flags = format!("--nats {}", nats.url());
    peer.create_stream("billing", &["billing.*"]);
    let engine = Engine::ready(&site, &flags);
    let devices = RUNTIME.spawn(simulate(peer.0.clone(), restarts.clone()));
    wait_until("some are restarted", || restarts.lock().unwrap().len() > 2 * SITES);
    drop(engine);
    let _engine = Engine::ready(&site, &flags);
    wait_until("all are billed", || {
        if site.records("runs").iter().any(|it| it["status"] == "interrupted") {
            site.cuelight("resume");
        }
        peer.stream("billing").state.messages >= BAD as u64
    });
    devices.abort();
    assert!(restarts.lock().unwrap().values().all(|it| *it == 1));
    let outcomes: Vec<Value> =
        peer.messages("billing").iter().map(|it| serde_json::from_slice(&it.payload).unwrap()).collect();
    let mut billed = columns(&outcomes, &["gateway"]);
    let mut bad = (0..BAD).map(|it| format!("g{it}")).collect::<Vec<_>>();
    billed.sort();
    bad.sort();
    assert_eq!(billed, bad);
    assert!(outcomes.iter().filter(|it| it["outcome"] == "restarted").count() >= BAD - 2 * SITES);
    assert_eq!(site.node_names().len(), DEVICES);
}
