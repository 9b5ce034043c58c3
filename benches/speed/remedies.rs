//! What runs that wait in `verify` cost, and how `root_cause` grows with the graph.

use std::time::{Duration, Instant, SystemTime};

use cuelight::{Decider, Template};

use crate::engine::{CUELIGHT, folder_with, megabytes};
use crate::served::{Served, fleet};
use crate::table::Table;
use crate::table::Target::AtMost;

const RUNS: usize = 100_000;
const UNRELATED: usize = 300_000;
const LAYERS: usize = 20;

const POLICY: &str = "
        type: tosca.policies.Root
        triggers:
          mend: { event: mend, action: [ set_state: mending, verify: { condition: 'cpu < 50', within: 1 d } ] }
          idle: { event: idle, action: [ set_state: mending, set: { cpu: 99 } ] }
          check: { event: check, condition: 'cpu > 1000', action: [] }";

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|it| line(it) + "\n").collect()
}

/// An engine that has had this event, with data of its own, for each node. Returns its memory too.
fn engine_after(event: &str) -> (Served, tempfile::TempDir, f64) {
    let folder = folder_with(&fleet(RUNS as u64, POLICY));
    let served = Served::start(folder.path());
    let envelope = |it| {
        format!(
            r#"{{"event":"{event}","nodes":["node-{it}"],"attributes":{{"node-{it}":{{"cpu":99}}}},"data":{{"labels":{{"job":"web","node":"node-{it}"}}}}}}"#
        )
    };
    served.send(&lines(RUNS, envelope), &[]);
    std::thread::sleep(Duration::from_secs(5));
    let memory = megabytes(served.engine.id(), "VmRSS");
    (served, folder, memory)
}

pub fn waiting_runs(table: &mut Table) {
    // Each writes the very attribute that the runs wait for, and reaches a trigger, on a node that no run waits on.
    let unrelated = lines(UNRELATED, |it| {
        format!(r#"{{"event":"check","nodes":["node-0"],"attributes":{{"node-0":{{"cpu":{}}}}}}}"#, it % 40)
    });
    let seconds = |served: &Served| {
        let started = Instant::now();
        served.send(&unrelated, &[]);
        started.elapsed().as_secs_f64()
    };
    let figures = [
        ("memory for each waiting run, kB", Some(AtMost(1.0))),
        ("unrelated events/s, with no run waiting", None),
        ("the same beside 100,000", None),
        ("ratio of the times", Some(AtMost(1.1))),
    ];
    table.measure(figures, || {
        let (idle, _folder, before) = engine_after("idle");
        let (busy, folder, after) = engine_after("mend");
        let waiting = std::process::Command::new(CUELIGHT)
            .args(["runs", "--status", "running"])
            .current_dir(folder.path())
            .output()
            .unwrap();
        assert_eq!(waiting.stdout.iter().filter(|it| **it == b'\n').count(), RUNS);
        let turns = [(); 3].map(|()| [seconds(&idle), seconds(&busy)]);
        let [alone, beside] = [0, 1].map(|which| turns.iter().map(|it| it[which]).sum::<f64>() / 3.0);
        [
            (after - before) * 1e3 / RUNS as f64,
            UNRELATED as f64 / alone,
            UNRELATED as f64 / beside,
            beside / alone,
        ]
    });
}

/// Each node requires two of the layer above, so the paths double with each layer.
fn diamonds(nodes: usize) -> Template {
    let width = nodes / LAYERS;
    let node = |number: usize| {
        let above = |offset: usize| {
            format!("dependency: n{}", (number / width - 1) * width + (number + offset) % width)
        };
        let needs = if number < width { String::new() } else { format!("{}, {}", above(0), above(1)) };
        format!("    n{number}: {{ type: Server, requirements: [ {needs} ] }}")
    };
    let head = "tosca_definitions_version: tosca_simple_yaml_1_3
node_types: { Server: { derived_from: tosca.nodes.Root, attributes: { ill: { type: boolean } } } }
topology_template:
  policies:
    - care:
        type: cuelight.policies.Guard
        properties: { root_cause: { condition: ill } }
        triggers: { mend: { event: down, condition: ill, action: [] } }
  node_templates:
";
    Template::parse(&(head.to_owned() + &lines(nodes, node))).unwrap()
}

/// Every node falls ill and alerts, the lowest layer first. Only the top layer is mended, and then all recover.
fn outage(template: &Template, nodes: usize) -> f64 {
    let report = |number: usize, is_ill: bool| {
        let event = if is_ill { format!(r#""event":"down","nodes":["n{number}"],"#) } else { String::new() };
        format!(r#"{{{event}"attributes":{{"n{number}":{{"ill":{is_ill}}}}}}}"#)
    };
    let (falling, rising): (Vec<_>, Vec<_>) =
        (0..nodes).map(|it| (report(nodes - 1 - it, true), report(it, false))).unzip();
    let start = SystemTime::now();
    let mut mended = std::collections::HashSet::new();
    let mut decider = Decider::new(template, start);
    let started = Instant::now();
    for (minutes, envelopes) in [(2, falling), (4, rising)] {
        for batch in envelopes.chunks(1_000) {
            batch.iter().for_each(|it| decider.feed(it.as_bytes()).unwrap());
            decider.take();
        }
        decider.advance_to(start + Duration::from_secs(60 * minutes));
        mended.extend(
            decider.take().decisions.iter().filter(|it| it.run_status == Some("succeeded")).map(|it| it.seq),
        );
    }
    let time = started.elapsed().as_secs_f64();
    assert_eq!(mended.len(), nodes / LAYERS);
    time
}

pub fn root_cause(table: &mut Table) {
    let small = diamonds(10_000);
    let large = diamonds(100_000);
    table.measure(
        [("10,000 nodes, s", None), ("100,000 nodes, s", None), ("ratio", Some(AtMost(12.0)))],
        || {
            let few = outage(&small, 10_000);
            let many = outage(&large, 100_000);
            [few, many, many / few]
        },
    );
}
