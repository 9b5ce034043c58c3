//! How fast the engine drains a JetStream backlog.

use std::process::Command;
use std::time::{Duration, Instant};

use async_nats::Client;
use async_nats::jetstream;
use async_nats::jetstream::consumer::{AckPolicy, pull};
use futures_util::StreamExt;

use crate::engine::{Engine, folder_with, run};
use crate::nats::{NEWEST, Nats, SERVERS};
use crate::table::Table;
use crate::table::Target::{AtLeast, AtMost};
use crate::workload::{FIRES, Message, STREAM, create_stream, drain, fill, message, template};

const MESSAGES: usize = 1_000_000;

/// With the stream of the workload.
pub fn server(name: &str) -> (Nats, Client) {
    let nats = Nats::running(name);
    let client = run(async_nats::connect(nats.url())).unwrap();
    run(create_stream(&client, 1));
    (nats, client)
}

/// A consumer of the whole stream, which one acknowledgement moves on. It replaces the last.
pub async fn bare_consumer(client: &Client, batch: usize) -> pull::Stream {
    let stream = jetstream::new(client.clone()).get_stream(STREAM).await.unwrap();
    let _ = stream.delete_consumer("bare").await;
    let durable_name = Some("bare".to_owned());
    let config =
        pull::Config { durable_name, ack_policy: AckPolicy::All, max_ack_pending: -1, ..Default::default() };
    stream
        .create_consumer(config)
        .await
        .unwrap()
        .stream()
        .max_messages_per_batch(batch)
        .messages()
        .await
        .unwrap()
}

/// Reads every message, looks at none, and acknowledges once a pull. It may also start as many processes as the engine does.
async fn bare_rate(client: &Client, batch: usize, starts_processes: bool) -> f64 {
    let (orders, ordered) = std::sync::mpsc::channel();
    let starter = std::thread::spawn(move || {
        ordered.iter().for_each(|()| assert!(Command::new("/bin/true").status().unwrap().success()));
    });
    let started = Instant::now();
    let mut messages = bare_consumer(client, batch).await;
    for count in 1..=MESSAGES {
        let message = messages.next().await.unwrap().unwrap();
        if starts_processes && count % FIRES == 0 {
            orders.send(()).unwrap();
        }
        if count % batch == 0 || count == MESSAGES {
            message.ack().await.unwrap();
        }
    }
    drop(orders);
    starter.join().unwrap();
    MESSAGES as f64 / started.elapsed().as_secs_f64()
}

fn idle_megabytes(engine: &Engine) -> f64 {
    std::thread::sleep(Duration::from_secs(3));
    engine.megabytes("VmRSS")
}

fn rate_from_start(nats: &Nats, client: &Client) -> (f64, Engine, tempfile::TempDir) {
    let folder = folder_with(&template());
    let start = async || Engine::start(folder.path(), &nats.url(), &["--from-start"]);
    let (rate, engine) = run(drain(client, folder.path(), MESSAGES, start));
    (rate, engine, folder)
}

pub fn plain(table: &mut Table) {
    for name in SERVERS {
        let (nats, client) = server(name);
        run(fill(&client, 0..MESSAGES, message));
        let baseline = format!("nats-server {}: a bare consumer, messages/s", client.server_info().version);
        let figures = [
            (&*baseline, None),
            ("Cuelight, messages/s", None),
            ("ratio", Some(AtLeast(0.6))),
            ("ratio to a bare consumer that starts the processes", Some(AtLeast(0.75))),
            ("idle before, MB", Some(AtMost(30.0))),
            ("idle after, MB", Some(AtMost(30.0))),
        ];
        table.measure(figures, || {
            let empty = folder_with(&template());
            let fresh = idle_megabytes(&Engine::start(empty.path(), &nats.url(), &[]));
            // The baseline gets whichever size of pull suits it better.
            let [bare, starting] = [false, true]
                .map(|it| run(bare_rate(&client, 1_000, it)).max(run(bare_rate(&client, 8_192, it))));
            let (rate, engine, _folder) = rate_from_start(&nats, &client);
            [bare, rate, rate / bare, rate / starting, fresh, idle_megabytes(&engine)]
        });
    }
}

fn with_id(number: usize) -> Message {
    let (subject, mut headers, body) = message(number);
    headers.insert("Nats-Msg-Id", format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&number.to_le_bytes())));
    (subject, headers, body)
}

pub fn with_ids(table: &mut Table) {
    let (plain, plain_client) = server(NEWEST);
    let (nats, client) = server(NEWEST);
    run(fill(&plain_client, 0..MESSAGES, message));
    run(fill(&client, 0..MESSAGES, with_id));
    let (_, engine, remembering) = rate_from_start(&nats, &client);
    drop(engine);
    run(fill(&client, MESSAGES..2 * MESSAGES, with_id));
    let figures = [
        ("without ids, messages/s", None),
        ("with ids, and a million remembered", None),
        ("ratio", Some(AtLeast(0.7))),
    ];
    table.measure(figures, || {
        let folder = folder_with(&template());
        assert!(
            Command::new("cp")
                .arg("-a")
                .arg(remembering.path().join(".cuelight"))
                .arg(folder.path())
                .status()
                .unwrap()
                .success()
        );
        assert!(Command::new("sync").status().unwrap().success());
        let without = rate_from_start(&plain, &plain_client).0;
        let with = run(drain(&client, folder.path(), MESSAGES, async || {
            Engine::start(folder.path(), &nats.url(), &[])
        }))
        .0;
        [without, with, with / without]
    });
}
