//! What it costs to find a fleet, and whether nodes that have gone leave memory behind.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::engine::{CUELIGHT, folder_with, megabytes};
use crate::served::{Served, fleet, get};
use crate::table::Table;
use crate::table::Target::AtMost;

const FOUND: usize = 100_000;
const POLICY: &str =
    " { type: tosca.policies.Root, triggers: { heal: { event: check, condition: 'cpu > 90', action: [] } } }";

pub fn found_template(properties: &str, policy: &str) -> String {
    let discovery = format!(
        "\n    - fleet: {{ type: cuelight.policies.Discovery, targets: [ servers ], properties: {{ {properties} }} }}"
    );
    fleet(0, &format!("{policy}{discovery}")) + "    servers: { type: Server }\n"
}

pub fn list(folder: &Path, numbers: std::ops::Range<usize>) {
    let targets: Vec<String> = numbers.map(|it| format!("node-{it}:9100")).collect();
    std::fs::write(folder.join("next.json"), serde_json::json!([{ "targets": targets }]).to_string())
        .unwrap();
    std::fs::rename(folder.join("next.json"), folder.join("targets.json")).unwrap();
}

pub fn wait_for_node(url: &str, number: usize) {
    while get(&format!("{url}/v1/nodes/node-{number}")).0 != 200 {
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn finding(table: &mut Table) {
    let written = folder_with(&fleet(FOUND as u64, POLICY));
    table.measure(
        [
            ("validating 100,000 written nodes, s", None),
            ("finding and storing as many, s", None),
            ("ratio", Some(AtMost(1.0))),
        ],
        || {
            let started = Instant::now();
            assert!(
                Command::new(CUELIGHT)
                    .args(["validate", "service.yaml"])
                    .current_dir(written.path())
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
            let validating = started.elapsed().as_secs_f64();
            let folder = folder_with(&found_template("file: targets.json", POLICY));
            list(folder.path(), 0..FOUND);
            let started = Instant::now();
            let served = Served::start(folder.path());
            wait_for_node(&served.url, FOUND - 1);
            let finding = started.elapsed().as_secs_f64();
            [validating, finding, finding / validating]
        },
    );
}

pub fn churn(table: &mut Table) {
    const AT_A_TIME: usize = 1_000;
    table.measure(
        [("memory after 100,000 nodes, MB", None), ("after a million", None), ("ratio", Some(AtMost(1.1)))],
        || {
            let folder = folder_with(&found_template(
                "file: targets.json, refresh: 100 ms, remove_after: 1 ms",
                POLICY,
            ));
            let served = Served::start(folder.path());
            let [early, late] = [0..100, 100..1_000].map(|turns| {
                for first in turns.map(|it| it * AT_A_TIME) {
                    list(folder.path(), first..first + AT_A_TIME);
                    wait_for_node(&served.url, first + AT_A_TIME - 1);
                }
                std::thread::sleep(Duration::from_secs(3));
                megabytes(served.engine.id(), "VmRSS")
            });
            assert_eq!(get(&format!("{}/v1/nodes/node-998999", served.url)).0, 404);
            [early, late, late / early]
        },
    );
}
