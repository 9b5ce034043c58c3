//! Whether memory stays flat under a long backlog, and over a long time.

use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{interval, sleep};

use crate::drain::server;
use crate::engine::{Engine, decisions_in, folder_with, run};
use crate::nats::{NEWEST, Nats};
use crate::table::Target::AtMost;
use crate::table::{ROUNDS, Table, quantile};
use crate::workload::{fill, message, publish, subscribe, template};

const BACKLOG: usize = 5_000_000;
const SOAK_SECONDS: usize = 1_800;
/// To each engine, once a second.
const BURST: usize = 1_000;

/// The first fifth is the warm-up. Of the others, the medians of the first and of the greatest.
fn growth(samples: &[f64]) -> [f64; 3] {
    let fifths: Vec<f64> = samples.chunks_exact(samples.len() / 5).map(|it| quantile(it, 0.5)).collect();
    let most = quantile(&fifths[1..], 1.0);
    [fifths[1], most, most / fifths[1]]
}

fn add(table: &mut Table, rounds: &[[f64; 3]]) {
    table.add(
        [("after warm-up, MB", None), ("the most from then on, MB", None), ("ratio", Some(AtMost(1.1)))],
        rounds,
    );
}

pub fn backlog(table: &mut Table) {
    let (nats, client) = server(NEWEST);
    run(fill(&client, 0..BACKLOG, message));
    let round = async || {
        let folder = folder_with(&template());
        let runs = subscribe(&client, "cuelight.default.run.succeeded").await;
        let engine = Engine::start(folder.path(), &nats.url(), &["--from-start"]);
        let samples: Vec<f64> =
            runs.take(BACKLOG / 1_000).chunks(25).map(|_| engine.megabytes("VmRSS")).collect().await;
        assert_eq!(decisions_in(folder.path()), BACKLOG as u64 / 2);
        growth(&samples)
    };
    add(table, &[(); ROUNDS].map(|()| run(round())));
}

/// The rounds run side by side, each as a service of its own.
pub fn soak(table: &mut Table) {
    let nats = Nats::running(NEWEST);
    let (client, names): (_, [_; ROUNDS]) =
        (run(async_nats::connect(nats.url())).unwrap(), std::array::from_fn(|it| format!("soak-{it}")));
    let folders = names.each_ref().map(|_| folder_with(&template()));
    let engines: Vec<_> = names
        .iter()
        .zip(&folders)
        .map(|(name, it)| run(Engine::ready(it.path(), &nats.url(), &["--service", name])))
        .collect();
    let mut samples = [const { Vec::new() }; ROUNDS];
    run(async {
        let mut turns = interval(Duration::from_secs(1) / ROUNDS as u32);
        turns.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        for turn in 0..SOAK_SECONDS * ROUNDS {
            let second = turn / ROUNDS;
            let at = turn % ROUNDS;
            turns.tick().await;
            samples[at].push(engines[at].megabytes("VmRSS"));
            for number in second * BURST..(second + 1) * BURST {
                publish(&client, &names[at], message(number)).await;
            }
        }
        sleep(Duration::from_secs(10)).await;
    });
    folders.iter().for_each(|it| assert_eq!(decisions_in(it.path()), (SOAK_SECONDS * BURST / 2) as u64));
    add(table, &samples.map(|it| growth(&it)));
}
