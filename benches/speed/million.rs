//! One service of a million found nodes, against one of 100,000.

use std::process::Command;
use std::time::{Duration, Instant};

use futures_util::StreamExt;

use crate::discovery::{list, wait_for_node};
use crate::drain::server;
use crate::engine::{CUELIGHT, Engine, folder_with, run};
use crate::nats::NEWEST;
use crate::served::get;
use crate::table::Table;
use crate::table::Target::AtMost;
use crate::workload::{FIRES, fill, message_among, subscribe, template_of};

const DISCOVERY: &str = "  policies:
    - fleet: { type: cuelight.policies.Discovery, targets: [ servers ], properties: { file: targets.json, max_nodes: 1000000 } }
";

fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// The time for one update and one event on each node, the peak memory, and the times of a restart and of four questions.
fn live_with(nodes: usize) -> [f64; 7] {
    let folder = folder_with(
        &(template_of(0).replace("  policies:\n", DISCOVERY) + "    servers: { type: Server }\n"),
    );
    let (nats, client) = server(NEWEST);
    list(folder.path(), 0..nodes);
    let engine = run(Engine::ready(folder.path(), &nats.url(), &[]));
    wait_for_node(&engine.url(), nodes - 1);
    let runs = run(subscribe(&client, "cuelight.default.run.succeeded"));
    let deciding = seconds(|| {
        run(async {
            tokio::join!(
                fill(&client, 0..2 * nodes, |it| message_among(nodes, it)),
                runs.take(2 * nodes / FIRES).count()
            )
        });
    });
    std::thread::sleep(Duration::from_secs(3));
    let peak = engine.megabytes("VmHWM");
    let [status, page] = ["/v1/status", "/v1/nodes?limit=100"]
        .map(|path| seconds(|| (0..5).for_each(|_| assert_eq!(get(&(engine.url() + path)).0, 200))));
    let [query, why] = [["query", "count(nodes(cpu > 90))"], ["why", "node-7"]].map(|words| {
        seconds(|| {
            assert!(
                Command::new(CUELIGHT)
                    .args(words)
                    .current_dir(folder.path())
                    .output()
                    .unwrap()
                    .status
                    .success()
            )
        })
    });
    drop(engine);
    [
        deciding,
        peak,
        seconds(|| drop(run(Engine::ready(folder.path(), &nats.url(), &[])))),
        status,
        page,
        query,
        why,
    ]
}

pub fn measure(table: &mut Table) {
    let figures = [
        ("an update and an event for each of a million, s", Some(AtMost(60.0))),
        ("peak memory, MB", Some(AtMost(2_000.0))),
        ("restart, s", None),
        ("restart, times that of 100,000", Some(AtMost(12.0))),
        ("status, the same", Some(AtMost(3.0))),
        ("a page of nodes, the same", Some(AtMost(3.0))),
        ("query, the same", Some(AtMost(12.0))),
        ("why, the same", Some(AtMost(12.0))),
    ];
    table.measure(figures, || {
        let (few, many) = (live_with(100_000), live_with(1_000_000));
        let ratio = |at: usize| many[at] / few[at];
        [many[0], many[1], many[2], ratio(2), ratio(3), ratio(4), ratio(5), ratio(6)]
    });
}
