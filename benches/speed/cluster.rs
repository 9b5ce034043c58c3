//! Three engines on three NATS servers, at the default settings.

use std::time::{Duration, Instant};

use async_nats::{Client, jetstream};
use futures_util::StreamExt;
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::sleep;

use crate::engine::{Engine, folder_with, run};
use crate::nats::Nats;
use crate::table::Table;
use crate::table::Target::{AtLeast, NeverOver};
use crate::workload::{create_stream, drain, fill, message, publish, subscribe, template};

const TRIES: usize = 20;
const MESSAGES: usize = 1_000_000;

fn servers() -> ([Nats; 3], String, Client) {
    let (servers, urls) = Nats::cluster();
    let client = run(async_nats::connect(servers[0].url())).unwrap();
    run(create_stream(&client, 3));
    (servers, urls, client)
}

fn is_owner(engine: &Engine) -> bool {
    engine.log().contains("owning the service")
}

/// From the signal until an event that was published after the owner's end has been acted on.
pub fn takeover(table: &mut Table) {
    let (_servers, urls, client) = servers();
    let folders = [(); 3].map(|()| folder_with(&template()));
    let start = async |at: usize| Engine::ready(folders[at].path(), &urls, &["--cluster"]).await;
    let (mut engines, mut runs) =
        ([0, 1, 2].map(|at| run(start(at))), run(subscribe(&client, "cuelight.default.run.succeeded")));
    let mut random = fastrand::Rng::with_seed(1);
    for (figure, signal, most) in
        [("after kill -9, s", Signal::KILL, 5.0), ("after a clean stop, s", Signal::TERM, 1.0)]
    {
        let mut attempt = async || {
            sleep(Duration::from_millis(random.u64(500..1_250))).await;
            let (owner, started) = (engines.iter().position(is_owner).unwrap(), Instant::now());
            kill_process(Pid::from_child(&engines[owner].process), signal).unwrap();
            engines[owner].process.wait().unwrap();
            publish(&client, "default", message(998)).await;
            publish(&client, "default", message(999)).await;
            runs.next().await;
            let seconds = started.elapsed().as_secs_f64();
            engines[owner] = start(owner).await;
            [seconds]
        };
        table.add([(figure, Some(NeverOver(most)))], &[(); TRIES].map(|()| run(attempt())));
    }
    run(async { drop(runs) });
}

pub fn throughput(table: &mut Table) {
    let (_servers, urls, client) = servers();
    run(fill(&client, 0..MESSAGES, message));
    let figures = [
        ("a single engine, messages/s", None),
        ("an owner and two standbys, messages/s", None),
        ("ratio", Some(AtLeast(0.5))),
    ];
    table.measure(figures, || {
        let [alone, first, second, third] = [(); 4].map(|()| folder_with(&template()));
        let single = run(drain(&client, alone.path(), MESSAGES, async || {
            Engine::start(alone.path(), &urls, &["--from-start"])
        }))
        .0;
        let (flags, mut standbys) = (["--cluster", "--from-start"], Vec::new());
        let start = async || {
            let owner = Engine::ready(first.path(), &urls, &flags).await;
            standbys.extend([&second, &third].map(|it| Engine::start(it.path(), &urls, &flags)));
            owner
        };
        let (clustered, owner) = run(drain(&client, first.path(), MESSAGES, start));
        assert!(standbys.iter().all(|it| it.log().contains("standing by") && !is_owner(it)));
        drop((standbys, owner));
        run(async {
            let context = jetstream::new(client.clone());
            context.delete_stream("cuelight_log_default").await.unwrap();
            let _ = context.delete_stream("OBJ_cuelight_snapshots_default").await;
            sleep(Duration::from_secs(2)).await;
        });
        [single, clustered, clustered / single]
    });
}
