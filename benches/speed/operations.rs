//! Events that each fire a `nats:` operation, against a bare consumer that syncs and publishes.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use async_nats::{Client, HeaderMap, Subscriber};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::oneshot;

use crate::drain::{bare_consumer, server};
use crate::engine::{Engine, decisions_in, folder_with, run};
use crate::nats::NEWEST;
use crate::table::Target::{AtLeast, AtMost};
use crate::table::{Table, quantile};
use crate::workload::{Message, NODES, fill, publish, subscribe, template};

const SUBJECT: &str = "work.restart";
const PACED: usize = 10_000;
const FLOOD: usize = 200_000;
const MOST_IN_A_SYNC: usize = 1_000;

fn firing_template() -> String {
    let operation =
        format!("{{ implementation: 'nats:{SUBJECT}', inputs: {{ number: {{ $event: [ number ] }} }} }}");
    template().replace("/bin/true", &operation).replace("cpu > 90", "cpu < 90")
}

fn event(number: usize) -> Message {
    let mut headers = HeaderMap::new();
    headers.insert("Cuelight-Node", format!("node-{}", number % NODES));
    ("event.cpu.check".to_owned(), headers, format!(r#"{{"zone":"eu","number":{number}}}"#))
}

/// On a thread and a connection of its own, until it is dropped.
struct Bare(#[expect(dead_code, reason = "dropping it stops the thread")] oneshot::Sender<()>);

impl Bare {
    /// It syncs once for up to `most` messages that have arrived.
    fn start(url: String, most: usize) -> Self {
        let (stop, stopped) = oneshot::channel();
        let work = async move {
            let client = async_nats::connect(url).await.unwrap();
            let folder = folder_with("");
            let mut messages = bare_consumer(&client, 1_000).await;
            let mut file = File::create(folder.path().join("log")).unwrap();
            while let Some(first) = messages.next().await {
                let rest = std::iter::from_fn(|| messages.next().now_or_never().flatten());
                let batch: Vec<_> = [first].into_iter().chain(rest).take(most).map(Result::unwrap).collect();
                let bytes: Vec<u8> = batch.iter().flat_map(|it| it.payload.iter().copied()).collect();
                file = tokio::task::spawn_blocking(move || {
                    file.write_all(&bytes).and_then(|()| file.sync_data()).map(|()| file)
                })
                .await
                .unwrap()
                .unwrap();
                for message in &batch {
                    client.publish(SUBJECT, message.payload.clone()).await.unwrap();
                }
                batch.last().unwrap().ack().await.unwrap();
            }
        };
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async {
                tokio::select! { () = work => {}, _ = stopped => {} }
            });
        });
        Self(stop)
    }
}

/// Answers so many, and returns when each came, by its event's number.
async fn respond(client: &Client, requests: Subscriber, count: usize) -> Vec<Instant> {
    let mut arrivals = vec![None; count];
    let mut requests = requests.take(count);
    while let Some(request) = requests.next().await {
        let digits = str::from_utf8(&request.payload)
            .unwrap()
            .split_once("\"number\":")
            .unwrap()
            .1
            .split_once('}')
            .unwrap()
            .0;
        arrivals[digits.parse::<usize>().unwrap()] = Some(Instant::now());
        if let Some(reply) = request.reply {
            client.publish(reply, "{}".into()).await.unwrap();
        }
    }
    arrivals.into_iter().map(|it| it.expect("each once")).collect()
}

/// The median and the 99th percentile, in milliseconds, after a second of warming up.
async fn paced(client: &Client) -> [f64; 2] {
    let requests = subscribe(client, SUBJECT).await;
    let mut turns = tokio::time::interval(Duration::from_millis(1));
    let mut sent = Vec::new();
    let send = async {
        for number in 0..PACED {
            turns.tick().await;
            sent.push(Instant::now());
            publish(client, "default", event(number)).await;
        }
    };
    let ((), arrivals) = tokio::join!(send, respond(client, requests, PACED));
    let delays: Vec<f64> = arrivals
        .iter()
        .zip(sent)
        .skip(1_000)
        .map(|(end, start)| (*end - start).as_secs_f64() * 1e3)
        .collect();
    [quantile(&delays, 0.5), quantile(&delays, 0.99)]
}

pub fn latency(table: &mut Table) {
    latency_with(table, &firing_template());
}

pub fn latency_beside_probes(table: &mut Table) {
    const PROBED: usize = 10_000;
    static ANSWERED: AtomicUsize = AtomicUsize::new(0);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let probe = format!(
        "  policies:\n    - look: {{ type: cuelight.policies.Probe, properties: {{ http: 'http://{}/{{{{ tosca_name }}}}', every: 10 s, attribute: is_up }} }}\n",
        listener.local_addr().unwrap()
    );
    let answer = async || ANSWERED.fetch_add(1, Relaxed).to_string();
    runtime.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    let more: String = (NODES..PROBED).map(|it| format!("    node-{it}: {{ type: Server }}\n")).collect();
    let template = firing_template()
        .replace("  policies:\n", &probe)
        .replace("    attributes:\n", "    attributes:\n      is_up: { type: boolean }\n");
    latency_with(table, &(template + &more));
    assert!(ANSWERED.load(Relaxed) > PROBED * 9 / 10);
}

fn latency_with(table: &mut Table, template: &str) {
    let figures = [
        ("a bare consumer, median ms", None),
        ("Cuelight, median ms", None),
        ("a bare consumer, 99th percentile ms", None),
        ("Cuelight, 99th percentile ms", None),
        ("ratio", Some(AtMost(3.0))),
    ];
    table.measure(figures, || {
        let bare = {
            let (nats, client) = server(NEWEST);
            // One sync for each message could fall behind for good, and would flatter the engine.
            let _bare = Bare::start(nats.url(), MOST_IN_A_SYNC);
            run(paced(&client))
        };
        let (nats, client) = server(NEWEST);
        let folder = folder_with(template);
        let _engine = run(Engine::ready(folder.path(), &nats.url(), &[]));
        let ours = run(paced(&client));
        [bare[0], ours[0], bare[1], ours[1], ours[1] / bare[1]]
    });
}

/// What one local operation costs, with its records and its files, against starting the program and no more.
pub fn process_start(table: &mut Table) {
    const STARTS: usize = 5_000;
    let (nats, client) = server(NEWEST);
    run(fill(&client, 0..STARTS, event));
    let figures = [("a bare posix_spawn and wait, ms", None), ("an operation, ms", None), ("ratio", None)];
    let milliseconds_each = |started: Instant| started.elapsed().as_secs_f64() * 1e3 / STARTS as f64;
    table.measure(figures, || {
        let started = Instant::now();
        (0..STARTS)
            .for_each(|_| assert!(std::process::Command::new("/bin/true").status().unwrap().success()));
        let bare = milliseconds_each(started);
        let folder = folder_with(&template().replace("cpu > 90", "cpu < 90"));
        let runs = run(subscribe(&client, "cuelight.default.run.succeeded"));
        let engine = Engine::start(folder.path(), &nats.url(), &["--from-start"]);
        run(runs.take(STARTS).count());
        let ours = milliseconds_each(engine.started);
        [bare, ours, ours / bare]
    });
}

pub fn rate(table: &mut Table) {
    let (nats, client) = server(NEWEST);
    run(fill(&client, 0..FLOOD, event));
    let rate_since = |requests, started: Instant| {
        run(respond(&client, requests, FLOOD));
        FLOOD as f64 / started.elapsed().as_secs_f64()
    };
    let figures = [
        ("a bare consumer, operations/s", None),
        ("Cuelight, operations/s", None),
        ("ratio", Some(AtLeast(0.5))),
    ];
    table.measure(figures, || {
        let requests = run(subscribe(&client, SUBJECT));
        let started = Instant::now();
        let consumer = Bare::start(nats.url(), MOST_IN_A_SYNC);
        let bare = rate_since(requests, started);
        drop(consumer);
        let requests = run(subscribe(&client, SUBJECT));
        let folder = folder_with(&firing_template());
        let engine = Engine::start(folder.path(), &nats.url(), &["--from-start", "--workers", "1000"]);
        let ours = rate_since(requests, engine.started);
        assert_eq!(decisions_in(folder.path()), FLOOD as u64);
        [bare, ours, ours / bare]
    });
}
