//! 1,000 nodes alert at once, under `max_unavailable` and a rate limit, with a `kill -9` in the middle.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use crate::support::alerts::{alert, group};
use crate::support::engine::Engine;
use crate::support::site::Site;
use crate::support::wait_until;

const NODES: usize = 1_000;
const PLACES: usize = 100;
const RATE: usize = 300;
const SPAN_MS: i64 = 4_000;

/// Repeats the group as Alertmanager would, until every alert has fired and no run can start.
fn storm(script: &str, begun_at_kill: usize) -> Site {
    let nodes: String = (0..NODES).map(|node| format!("    n{node}: {{ type: Server }}\n")).collect();
    let site = Site::new(&format!(
        "
node_types: {{ Server: {{ interfaces: {{ Care: {{ operations: {{ work: work.sh }} }} }} }} }}
topology_template:
  policies:
    - heal:
        type: cuelight.policies.Guard
        properties: {{ max_unavailable: 10%, rate_limit: {{ count: {RATE}, per: {SPAN_MS} ms }} }}
        triggers: {{ work: {{ event: Down, action: [ call_operation: Care.work ] }} }}
  node_templates:
{nodes}"
    ));
    site.write("work.sh", format!("#!/bin/sh\necho begin $CUELIGHT_NODE >>acts\n{script}"));
    let alerts =
        group(&(0..NODES).map(|node| alert("Down", "node", &format!("n{node}"))).collect::<Vec<_>>());
    let send = |engine: &Engine| assert_eq!(engine.post("/v1/alertmanager", &alerts).0, 202);
    let count = |engine: &Engine, status: &str| {
        engine.get(&format!("/v1/runs?limit=10000{status}")).1.as_array().unwrap().len()
    };
    let engine = Engine::ready(&site, "--workers 500");
    send(&engine);
    wait_until("it is in the middle", || site.read("acts").matches("begin").count() >= begun_at_kill);
    drop(engine);
    let engine = Engine::ready(&site, "--workers 500");
    wait_until("every alert has fired", || {
        send(&engine);
        std::thread::sleep(Duration::from_millis(500));
        count(&engine, "") == NODES
    });
    wait_until("nothing runs", || count(&engine, "&status=running") == 0);

    let time =
        |it: &serde_json::Value| it["time"].as_str().unwrap().parse::<Timestamp>().unwrap().as_millisecond();
    let firings: Vec<i64> =
        site.history("decision").iter().filter(|it| it["outcome"] == "fired").map(time).collect();
    assert_eq!(firings.len(), NODES);
    // The history has wall time and the guard engine time, each cut to whole milliseconds.
    assert!(firings.windows(RATE + 1).all(|it| it[RATE] - it[0] >= SPAN_MS - 5));
    site
}

#[test]
fn no_more_than_a_tenth_is_ever_unavailable() {
    // The first ones wait until all places are taken. The kill then finds the last 20 of them running.
    let site = storm(
        "n=${CUELIGHT_NODE#n}
        [ $n != 99 ] || touch full
        [ $n -ge 100 ] || until [ -e full ]; do sleep 0.5; done
        [ $n -lt 80 ] || [ $n -ge 100 ] || sleep 100
        echo end $CUELIGHT_NODE >>acts",
        RATE,
    );
    let acts = site.lines("acts");
    let mut unavailable = BTreeSet::new();
    let mut begun = BTreeSet::new();
    let mut most = 0;
    for (edge, node) in acts.iter().map(|it| it.split_once(' ').unwrap()) {
        assert!(if edge == "begin" {
            unavailable.insert(node) && begun.insert(node)
        } else {
            unavailable.remove(node)
        });
        most = most.max(unavailable.len());
    }
    assert!((PLACES * 3 / 4..=PLACES).contains(&most), "{most}");
    assert!(unavailable.len() >= 20 && begun.len() > NODES - PLACES, "{} {}", unavailable.len(), begun.len());
}

#[test]
fn a_script_that_always_fails_touches_a_tenth_and_no_more() {
    // The kill comes when some have failed and the others still run.
    let site = storm("[ ${CUELIGHT_NODE#n} -lt 50 ] || sleep 100; exit 1", PLACES);
    assert_eq!(site.lines("acts").len(), PLACES);
    assert_eq!(site.records("runs --status queued").len(), NODES - PLACES);
}
