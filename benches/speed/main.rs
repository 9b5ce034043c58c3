//! Every benchmark, each with its peer or baseline in the same run. docs/performance.md gives the methods.
//! `cargo bench -- NAME…` runs only those.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a benchmark stops at its first surprise")]

mod cluster;
mod decider;
mod deploy;
mod discovery;
mod drain;
mod engine;
mod fleet;
mod memory;
mod million;
#[path = "../../tests/support/nats.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod nats;
mod operations;
mod remedies;
mod replay;
mod rulebook;
mod scale;
mod served;
mod sidecar;
mod sources;
mod table;
mod triggers;
mod windows;
mod workload;

use std::process::ExitCode;

use table::Table;

type Benchmark = (&'static str, fn(&mut Table));

const BENCHMARKS: [Benchmark; 30] = [
    ("drain", drain::plain),
    ("ids", drain::with_ids),
    ("rulebook", rulebook::measure),
    ("triggers", triggers::measure),
    ("core", decider::alone),
    ("latency", operations::latency),
    ("firing", operations::rate),
    ("start", operations::process_start),
    ("sidecar", sidecar::measure),
    ("takeover", cluster::takeover),
    ("lease", cluster::short_lease),
    ("steady", cluster::short_lease_under_load),
    ("cluster", cluster::throughput),
    ("large", cluster::large),
    ("scale", scale::measure),
    ("derived", fleet::derived_write),
    ("add", fleet::add_node),
    ("guarded", fleet::guarded_backlog),
    ("verify", remedies::waiting_runs),
    ("root_cause", remedies::root_cause),
    ("found", discovery::finding),
    ("churn", discovery::churn),
    ("million", million::measure),
    ("source", sources::rate),
    ("probes", operations::latency_beside_probes),
    ("deploy", deploy::measure),
    ("replay", replay::measure),
    ("windows", windows::measure),
    ("backlog", memory::backlog),
    ("soak", memory::soak),
];

/// What `quick` stands for, in one round each.
const QUICK: [&str; 5] = ["drain", "core", "triggers", "latency", "firing"];

fn main() -> ExitCode {
    let mut wanted: Vec<String> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    let is_quick = wanted == ["quick"];
    if is_quick {
        wanted = QUICK.map(str::to_owned).into();
    }
    #[allow(deprecated, reason = "it is the provider that the programs use")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    if let Some(unknown) = wanted.iter().find(|name| BENCHMARKS.iter().all(|it| it.0 != *name)) {
        eprintln!("`{unknown}` is none of {}", BENCHMARKS.map(|it| it.0).join(", "));
        return ExitCode::from(2);
    }
    engine::install("tools");
    let mut table = Table::of_rounds(if is_quick { 1 } else { table::ROUNDS });
    for (name, measure) in
        BENCHMARKS.iter().filter(|it| wanted.is_empty() || wanted.contains(&it.0.to_owned()))
    {
        table.begin(name);
        measure(&mut table);
    }
    table.finish()
}
