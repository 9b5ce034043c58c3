//! The same rules and events as ansible-rulebook.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use async_nats::HeaderMap;
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::drain::server;
use crate::engine::{Engine, ROOT, decisions_in, folder_with, install, megabytes, run};
use crate::nats::NEWEST;
use crate::table::Table;
use crate::table::Target::{AtLeast, AtMost};
use crate::workload::{fill, subscribe};

/// The events go round. One in each round fires, so its action marks the time.
const ROUND: usize = 1_000;
/// Each gets several seconds of work.
const THEIR_ROUNDS: usize = 15;
const OUR_ROUNDS: usize = 500;

/// Events a second from the first action to the last, peak memory, and seconds until the first.
type Figures = [f64; 3];

fn event(number: usize, rules: usize) -> Value {
    let cpu = if number.is_multiple_of(ROUND) { 97 } else { number % 89 };
    json!({ "host": format!("host-{}", number % rules), "cpu": cpu, "labels": { "job": "web", "team": "shop" } })
}

fn theirs(rules: usize) -> Figures {
    let rule = |it| {
        let condition = format!("event.host == 'host-{it}' and event.cpu > 90");
        json!({ "name": format!("rule-{it}"), "condition": condition, "action": { "debug": { "msg": "acted" } } })
    };
    let payload: Vec<_> = (0..ROUND).map(|it| event(it, rules)).collect();
    let source = json!({ "payload": payload, "loop_count": THEIR_ROUNDS + 1, "shutdown_after": 600 });
    let rules: Vec<_> = (0..rules).map(rule).collect();
    let rulebook = json!([{ "name": "bench", "hosts": "all", "sources": [{ "eda.builtin.generic": source }], "rules": rules }]);
    let folder = folder_with(&rulebook.to_string());
    let programs = format!("{ROOT}/.tools/rulebook/bin");
    let mut command = Command::new(format!("{programs}/ansible-rulebook"));
    command.args(["--rulebook", "service.yaml"]).current_dir(&folder).env("PYTHONUNBUFFERED", "1");
    command.env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()));
    let started = Instant::now();
    let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut actions = BufReader::new(process.stdout.take().unwrap())
        .lines()
        .filter(|it| it.as_ref().unwrap().contains("acted"));
    let mut time_of = |nth| actions.nth(nth).map(|_| started.elapsed().as_secs_f64()).expect("an action");
    let first = time_of(0);
    let last = time_of(THEIR_ROUNDS - 1);
    let peak = megabytes(process.id(), "VmHWM");
    process.kill().unwrap();
    process.wait().unwrap();
    [(THEIR_ROUNDS * ROUND) as f64 / (last - first), peak, first]
}

fn template(rules: usize) -> String {
    let trigger = |it| {
        format!(
            "          rule-{it}: {{ event: sample, action: [], condition: \"event:host = 'host-{it}' & event:cpu > 90\" }}\n"
        )
    };
    format!(
        "tosca_definitions_version: tosca_simple_yaml_1_3
topology_template:
  node_templates: {{ all: {{ type: tosca.nodes.Root }} }}
  policies:
    - bench:
        type: tosca.policies.Root
        triggers:
{}",
        (0..rules).map(trigger).collect::<String>()
    )
}

pub fn measure(table: &mut Table) {
    install("rulebook");
    for rules in [1, 1_000] {
        let (nats, client) = server(NEWEST);
        let events = OUR_ROUNDS * ROUND + 1;
        run(fill(&client, 0..events, |it| {
            ("event.sample".to_owned(), HeaderMap::new(), event(it, rules).to_string())
        }));
        let ours = async || -> Figures {
            let folder = folder_with(&template(rules));
            let mut runs = subscribe(&client, "cuelight.default.run.succeeded").await;
            let engine = Engine::start(folder.path(), &nats.url(), &["--from-start"]);
            runs.next().await;
            let first = engine.started.elapsed().as_secs_f64();
            runs.take(OUR_ROUNDS).count().await;
            let last = engine.started.elapsed().as_secs_f64();
            let peak = engine.megabytes("VmHWM");
            assert_eq!(decisions_in(folder.path()), events as u64);
            [(OUR_ROUNDS * ROUND) as f64 / (last - first), peak, first]
        };
        let heading = format!("{rules} rules: ansible-rulebook, events/s");
        let figures = [
            (&*heading, None),
            ("Cuelight, events/s", None),
            ("times as many", Some(AtLeast(if rules == 1 { 80.0 } else { 70.0 }))),
            ("ansible-rulebook, peak MB", None),
            ("Cuelight, peak MB", None),
            ("share of its memory", Some(AtMost(0.2))),
            ("ansible-rulebook, seconds to the first action", None),
            ("Cuelight, seconds to the first action", None),
            ("share of its start-up", Some(AtMost(0.01))),
        ];
        table.measure(figures, || {
            let theirs = theirs(rules);
            let ours = run(ours());
            std::array::from_fn(|at| [theirs[at / 3], ours[at / 3], ours[at / 3] / theirs[at / 3]][at % 3])
        });
    }
}
