//! How fast a source policy takes payloads, against envelopes that say the same.

use std::time::Instant;

use async_nats::{Client, jetstream};
use futures_util::StreamExt;

use crate::drain::server;
use crate::engine::{Engine, decisions_in, folder_with, run};
use crate::nats::NEWEST;
use crate::table::Table;
use crate::table::Target::AtLeast;
use crate::workload::{FIRES, NODES, subscribe, template};

const MESSAGES: usize = 500_000;

const SOURCE: &str = "  policies:
    - devices:
        type: cuelight.policies.Source
        properties: { subject: 'device.*', stream: devices, event: \"'cpu.check'\", node: subject(1), attributes: { cpu: 'event:load' } }
";

/// `message` gets a node, its load and the payload, and gives a subject and a body.
async fn fill(client: &Client, message: impl Fn(&str, f64, String) -> (String, String)) {
    for number in 1..=MESSAGES {
        let node = format!("node-{}", (number + number / NODES) % NODES);
        let load = if number % FIRES == 0 { 97.5 } else { (number % 89) as f64 };
        let (subject, body) = message(
            &node,
            load,
            format!(r#"{{"zone":"eu","load":{load},"number":{number},"labels":{{"job":"web"}}}}"#),
        );
        if number % FIRES == 0 {
            jetstream::new(client.clone()).publish(subject, body.into()).await.unwrap().await.unwrap();
        } else {
            client.publish(subject, body.into()).await.unwrap();
        }
    }
}

async fn drain(client: &Client, url: &str, template: &str) -> f64 {
    let folder = folder_with(template);
    let runs = subscribe(client, "cuelight.default.run.succeeded").await;
    let started = Instant::now();
    let _engine = Engine::start(folder.path(), url, &["--from-start"]);
    runs.take(MESSAGES / FIRES).count().await;
    let rate = MESSAGES as f64 / started.elapsed().as_secs_f64();
    assert_eq!(decisions_in(folder.path()), MESSAGES as u64);
    rate
}

pub fn rate(table: &mut Table) {
    let [(plain, plain_client), (mapped, client)] = [(); 2].map(|()| server(NEWEST));
    run(fill(&plain_client, |node, load, data| {
        let envelope = format!(
            r#"{{"event":"cpu.check","nodes":["{node}"],"attributes":{{"{node}":{{"cpu":{load}}}}},"data":{data}}}"#
        );
        ("cuelight.default.ingest".to_owned(), envelope)
    }));
    let devices = jetstream::stream::Config {
        name: "devices".into(),
        subjects: vec!["device.*".into()],
        ..Default::default()
    };
    run(async { jetstream::new(client.clone()).create_stream(devices).await.unwrap() });
    run(fill(&client, |node, _, data| (format!("device.{node}"), data)));
    table.measure([("envelopes/s", None), ("payloads/s", None), ("ratio", Some(AtLeast(0.7)))], || {
        let envelopes = run(drain(&plain_client, &plain.url(), &template()));
        let payloads = run(drain(&client, &mapped.url(), &template().replace("  policies:\n", SOURCE)));
        [envelopes, payloads, payloads / envelopes]
    });
}
