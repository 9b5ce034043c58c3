//! The memory of windows, after a million attribute updates and after ten times as many.

use std::time::Duration;

use crate::engine::{folder_with, megabytes};
use crate::served::{Served, fleet};
use crate::table::Table;
use crate::table::Target::AtMost;
use jiff::Timestamp;

const NODES: u64 = 1_000;
/// Both loads cover this much event time, which is more than the windows keep.
const SPAN: Duration = Duration::from_secs(1_000);
const POLICY: &str = "
        type: tosca.policies.Root
        triggers:
          steady: { event: check, action: [], condition: { constraint: cpu > 40, period: 60, evaluations: 3 } }
          count: { event: check, action: [], condition: 'count_over(cpu, 5m) < 0' }";

/// The engine's memory at the end.
fn load(updates: u64) -> f64 {
    let folder = folder_with(&fleet(NODES, POLICY));
    let served = Served::start(folder.path());
    let rounds = updates / NODES;
    let start = Timestamp::now() - SPAN;
    let time = |round: u64| start + SPAN.mul_f64(round as f64 / rounds as f64);
    // Ids and batches take memory too. So both loads have as many envelopes, and each is a batch of its own.
    for round in (0..rounds).step_by((rounds / 1_000) as usize) {
        let value = |it| format!(r#""node-{}":{{"cpu":{}}}"#, it % NODES, (round + it * 7) % 100);
        let values: Vec<String> = (0..updates / 1_000).map(value).collect();
        served.send(&format!(r#"{{"time":"{}","attributes":{{{}}}}}"#, time(round), values.join(",")), &[]);
    }
    // The window must really have counted the writes of its five minutes, less a bucket at most.
    let at_end = format!(r#"{{"time":"{}","event":"check","nodes":["node-7"]}}"#, time(rounds - 1));
    let said = served.send(&at_end, &["--wait"]);
    let count: u64 = said.rsplit_once(") = ").unwrap().1.split(',').next().unwrap().parse().unwrap();
    assert!((rounds * 294 / 1_000..=rounds * 300 / 1_000).contains(&count), "{said}");
    std::thread::sleep(Duration::from_secs(2));
    megabytes(served.engine.id(), "VmRSS")
}

pub fn measure(table: &mut Table) {
    let figures =
        [("after 1 million updates, MB", None), ("after 10 million, MB", None), ("ratio", Some(AtMost(1.1)))];
    table.measure(figures, || {
        let [few, many] = [1_000_000, 10_000_000].map(load);
        [few, many, many / few]
    });
}
