//! How the rate of `serve` changes from ten triggers to 100,000.

use std::time::Instant;

use async_nats::{Client, HeaderMap};
use futures_util::StreamExt;

use crate::drain::server;
use crate::engine::{Engine, decisions_in, folder_with, run};
use crate::nats::{NEWEST, Nats};
use crate::table::Table;
use crate::table::Target::AtLeast;
use crate::workload::{Message, fill, subscribe};

const EVENTS: usize = 1_000_000;
const FEW: usize = 10;
const MANY: usize = 100_000;

fn template(count: usize, has_own_names: bool) -> String {
    let trigger = |it| match has_own_names {
        true => format!("          t{it}: {{ event: e{it}, action: [], condition: 'event:cpu > 90' }}\n"),
        false => format!(
            "          t{it}: {{ event: e, action: [], condition: 'event:key = {it} & event:cpu > 90' }}\n"
        ),
    };
    let head = "tosca_definitions_version: tosca_simple_yaml_1_3
topology_template:
  node_templates: { all: { type: tosca.nodes.Root } }
  policies:
    - bench:
        type: tosca.policies.Root
        triggers:
";
    (0..count).map(trigger).fold(head.to_owned(), |all, it| all + &it)
}

/// A stream whose events go round so many triggers, which lie evenly spread among all. Only its last event fires.
fn stream(reached: usize, all: usize, has_own_names: bool) -> (Nats, Client) {
    let event = |number: usize| -> Message {
        let key = number * 7 % reached * (all / reached);
        let subject = if has_own_names { format!("event.e{key}") } else { "event.e".to_owned() };
        let cpu = if number + 1 == EVENTS { 97 } else { number % 89 };
        (subject, HeaderMap::new(), format!(r#"{{"key":{key},"cpu":{cpu},"zone":"eu"}}"#))
    };
    let (nats, client) = server(NEWEST);
    run(fill(&client, 0..EVENTS, event));
    (nats, client)
}

/// Events a second, from when the engine has compiled its template until the last event's firing is published.
fn rate(template: &str, (nats, client): &(Nats, Client)) -> f64 {
    let folder = folder_with(template);
    let mut firings = run(subscribe(client, "cuelight.default.decision.fired"));
    let _engine = run(Engine::ready(folder.path(), &nats.url(), &["--from-start"]));
    let started = Instant::now();
    run(firings.next());
    let rate = EVENTS as f64 / started.elapsed().as_secs_f64();
    assert_eq!(decisions_in(folder.path()), EVENTS as u64);
    rate
}

pub fn measure(table: &mut Table) {
    for (has_own_names, heading) in
        [(true, "their own names: 10 triggers, events/s"), (false, "one name: 10 triggers, events/s")]
    {
        let [few, many] = [FEW, MANY].map(|count| template(count, has_own_names));
        let [for_few, for_many, for_all] =
            [(FEW, FEW), (FEW, MANY), (MANY, MANY)].map(|(reached, all)| stream(reached, all, has_own_names));
        let figures = [
            (heading, None),
            ("100,000 triggers, of which the events reach 10", None),
            ("ratio", Some(AtLeast(0.8))),
            ("100,000 triggers, and the events reach them all", None),
            ("ratio", Some(AtLeast(0.8))),
        ];
        table.measure(figures, || {
            let [few, many, all] = [rate(&few, &for_few), rate(&many, &for_many), rate(&many, &for_all)];
            [few, many, many / few, all, all / few]
        });
    }
}
