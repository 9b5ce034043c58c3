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

/// What the console asks for to show its pages of nodes, policies, decisions and runs.
const CONSOLE_LISTS: [&str; 5] = [
    "/v1/status",
    "/v1/nodes?search=&limit=150",
    "/v1/policies",
    "/v1/history?limit=200",
    "/v1/runs?limit=50",
];
const CONSOLE_NODE: [&str; 3] =
    ["/v1/nodes/node-7", "/v1/nodes/node-7/chart", "/v1/history?node=node-7&limit=200"];

fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// The time for one update and one event on each node, the peak memory, and the times of a restart and of the questions.
fn live_with(nodes: usize) -> [f64; 9] {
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
    let answer_time = |paths: &[&str]| {
        seconds(|| paths.repeat(5).iter().for_each(|path| assert_eq!(get(&(engine.url() + path)).0, 200)))
    };
    let [status, page, lists, node_page] =
        [&["/v1/status"][..], &["/v1/nodes?limit=100"], &CONSOLE_LISTS, &CONSOLE_NODE].map(answer_time);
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
        lists,
        node_page,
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
        ("the console's lists, the same", Some(AtMost(3.0))),
        ("the console's page of a node, the same", Some(AtMost(3.0))),
    ];
    table.measure(figures, || {
        let few = live_with(100_000);
        let many = live_with(1_000_000);
        eprintln!("  seconds and MB with 100,000: {few:.3?}\n  and with a million: {many:.3?}");
        let ratio = |at: usize| many[at] / few[at];
        [many[0], many[1], many[2], ratio(2), ratio(3), ratio(4), ratio(5), ratio(6), ratio(7), ratio(8)]
    });
}
