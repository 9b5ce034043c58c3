//! A takeover begins from what the standby holds in memory, which must be what the store holds.

use serde_json::{Value, json};

use crate::cluster::member;
use crate::support::engine::Engine;
use crate::support::nats::Nats;
use crate::support::site::Site;
use crate::support::{columns, wait_until};

const TEMPLATE: &str = "
node_types:
  Server: { attributes: { cpu: { type: integer } } }
topology_template:
  node_templates:
    web: { type: Server }
  policies:
    - fleet: { type: cuelight.policies.Discovery, targets: [ web ] }
    - care:
        type: cuelight.policies.Guard
        properties: { cooldown: 1 h }
        triggers:
          mend:
            event: check
            condition: cpu > 90
            action: [ verify: { condition: cpu < 50, within: 1 h }, set: { note: { $expr: 'event:note' } } ]
";

fn check(engine: &Engine, node: &str, cpu: u8) {
    let envelope = json!({ "event": "check", "nodes": [node], "attributes": { node: { "cpu": cpu } }, "data": { "note": "kept" } });
    assert_eq!(engine.post("/v1/events", &envelope.to_string()).0, 202);
}

#[test]
fn counts_runs_and_nodes_go_on_from_memory_and_a_replay_from_the_store_agrees() {
    let site = Site::new(TEMPLATE);
    let (_servers, urls) = Nats::cluster();
    let mut owner = member(&site, &urls, "a", "service.yaml");
    site.run("for it in early gone busy; do cuelight nodes -p a add $it --template web; done").ok();
    check(&owner, "early", 10);
    check(&owner, "gone", 10);
    // It loads some from its store, and follows the rest.
    drop(member(&site, &urls, "b", ""));
    let mut standby = member(&site, &urls, "b", "");
    site.run("cuelight nodes -p a remove gone; cuelight nodes -p a add late --template web").ok();
    for (node, cpu) in [("early", 11), ("late", 12), ("busy", 13), ("busy", 97)] {
        check(&owner, node, cpu);
    }
    owner.terminate();
    assert_eq!(owner.exit_code(), Some(0));
    standby.wait_for_log("owning the service");

    for (node, cpu) in [("early", 14), ("late", 15), ("busy", 98), ("busy", 16)] {
        check(&standby, node, cpu);
    }
    wait_until("the run has read its event", || {
        standby.get("/v1/nodes/busy").1["attributes"]["note"] == "kept"
    });
    assert_eq!(columns(standby.get("/v1/nodes").1.as_array().unwrap(), &["name"]), ["early", "busy", "late"]);
    let decisions = site.records("history -p b --kind decision");
    assert_eq!(
        columns(&decisions, &["node", "outcome", "count"]),
        [
            "early condition_false 3",
            "gone condition_false 1",
            "late condition_false 2",
            "busy condition_false 1",
            "busy fired 1",
            "busy guarded 1",
            "busy condition_false 1"
        ]
    );
    let last_of = |records: Vec<Value>| columns(&records[records.len() - 2..], &["seq", "outcome", "reason"]);
    assert_eq!(last_of(site.records("replay -p b")), last_of(decisions));
}
