//! Three engines on three NATS servers, at the default settings.

use std::time::{Duration, Instant};

use async_nats::{Client, jetstream};
use futures_util::StreamExt;
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::sleep;

use crate::engine::{Engine, decisions_in, folder_with, run};
use crate::nats::Nats;
use crate::table::Table;
use crate::table::Target::{AtLeast, AtMost, NeverOver};
use crate::workload::{
    create_stream, drain, fill, message, message_among, publish, subscribe, template, template_of,
};

const TRIES: usize = 20;
const MESSAGES: usize = 1_000_000;
const MANY_NODES: usize = 100_000;
const DEFAULT_LEASE_SECONDS: f64 = 3.0;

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
async fn seconds_to_replace(owner: &mut Engine, signal: Signal, client: &Client) -> f64 {
    let mut runs = subscribe(client, "cuelight.default.run.succeeded").await;
    let started = Instant::now();
    kill_process(Pid::from_child(&owner.process), signal).unwrap();
    owner.process.wait().unwrap();
    publish(client, "default", message(998)).await;
    publish(client, "default", message(999)).await;
    runs.next().await;
    started.elapsed().as_secs_f64()
}

pub fn takeover(table: &mut Table) {
    let signals = [("after kill -9, s", Signal::KILL, 5.0), ("after a clean stop, s", Signal::TERM, 1.0)];
    takeovers(table, &["--cluster"], &signals);
}

pub fn short_lease(table: &mut Table) {
    takeovers(
        table,
        &["--cluster", "--lease=1s"],
        &[("after kill -9, with a lease of 1 s", Signal::KILL, 1.5)],
    );
}

/// The drain's messages are published as fast as the servers confirm them, for ten minutes.
pub fn short_lease_under_load(table: &mut Table) {
    const LENGTH: Duration = Duration::from_secs(600);
    const AT_A_TIME: usize = 10_000;
    let (_servers, urls, client) = servers();
    let folders = [(); 3].map(|()| folder_with(&template()));
    let engines =
        [0, 1, 2].map(|at| run(Engine::ready(folders[at].path(), &urls, &["--cluster", "--lease=1s"])));
    let started = Instant::now();
    let mut published = 0;
    while started.elapsed() < LENGTH {
        run(fill(&client, published..published + AT_A_TIME, message));
        published += AT_A_TIME;
    }
    while decisions_in(folders[0].path()) < published as u64 / 2 {
        assert!(started.elapsed() < 2 * LENGTH, "not every event was decided");
        std::thread::sleep(Duration::from_secs(1));
    }
    let rate = published as f64 / started.elapsed().as_secs_f64();
    let owners: usize = engines.iter().map(|it| it.log().matches("owning the service").count()).sum();
    let figures =
        [("messages/s, published and decided", None), ("takeovers in ten minutes", Some(NeverOver(0.0)))];
    table.add(figures, &[[rate, owners as f64 - 1.0]]);
}

fn takeovers(table: &mut Table, flags: &[&str], signals: &[(&str, Signal, f64)]) {
    let (_servers, urls, client) = servers();
    let folders = [(); 3].map(|()| folder_with(&template()));
    let start = async |at: usize| Engine::ready(folders[at].path(), &urls, flags).await;
    let mut engines = [0, 1, 2].map(|at| run(start(at)));
    let mut random = fastrand::Rng::with_seed(1);
    for &(figure, signal, most) in signals {
        let mut attempt = async || {
            sleep(Duration::from_millis(random.u64(500..1_250))).await;
            let owner = engines.iter().position(is_owner).unwrap();
            let seconds = seconds_to_replace(&mut engines[owner], signal, &client).await;
            engines[owner] = start(owner).await;
            [seconds]
        };
        table.add([(figure, Some(NeverOver(most)))], &[(); TRIES].map(|()| run(attempt())));
    }
}

/// A new cluster drains the stream, and `then` looks at its engines, of which the first is the owner.
fn in_a_cluster<T>(
    template: &str,
    messages: usize,
    (urls, client): (&str, &Client),
    then: impl FnOnce(f64, &mut [Engine]) -> T,
) -> T {
    let folders = [(); 3].map(|()| folder_with(template));
    let flags = ["--cluster", "--from-start"];
    let mut engines = Vec::new();
    let start = async || {
        let owner = Engine::ready(folders[0].path(), urls, &flags).await;
        engines.extend(folders[1..].iter().map(|it| Engine::start(it.path(), urls, &flags)));
        owner
    };
    let (rate, owner) = run(drain(client, folders[0].path(), messages, start));
    assert!(!engines.iter().any(is_owner));
    engines.insert(0, owner);
    engines.iter().for_each(|it| run(it.until_ready()));
    let found = then(rate, &mut engines);
    drop(engines);
    run(async {
        let context = jetstream::new(client.clone());
        context.delete_stream("cuelight_log_default").await.unwrap();
        let _ = context.delete_stream("OBJ_cuelight_snapshots_default").await;
        sleep(Duration::from_secs(2)).await;
    });
    found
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
        let alone = folder_with(&template());
        let single = run(drain(&client, alone.path(), MESSAGES, async || {
            Engine::start(alone.path(), &urls, &["--from-start"])
        }))
        .0;
        let clustered = in_a_cluster(&template(), MESSAGES, (&urls, &client), |rate, engines| {
            assert!(engines[1..].iter().all(|it| it.log().contains("standing by")));
            rate
        });
        [single, clustered, clustered / single]
    });
}

/// Each node gets one update and one event, so each message changes a record.
pub fn large(table: &mut Table) {
    let figures = [
        ("100,000 nodes: messages/s, with the start", None),
        ("the owner's peak, MB", None),
        ("a standby's peak, MB", None),
        ("takeover after kill -9, s beyond the lease", Some(AtMost(0.3))),
    ];
    table.measure(figures, || {
        let (_servers, urls, client) = servers();
        run(fill(&client, 0..2 * MANY_NODES, |it| message_among(MANY_NODES, it)));
        in_a_cluster(&template_of(MANY_NODES), 2 * MANY_NODES, (&urls, &client), |rate, engines| {
            let [owner, standby] = [0, 1].map(|it| engines[it].megabytes("VmHWM"));
            let takeover = run(seconds_to_replace(&mut engines[0], Signal::KILL, &client));
            [rate, owner, standby, takeover - DEFAULT_LEASE_SECONDS]
        })
    });
}
