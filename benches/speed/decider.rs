//! The decision core through the library, with no network and no disk.

use std::hint::black_box;
use std::time::{Instant, SystemTime};

use cuelight::{Decider, Template};

use crate::table::Table;
use crate::table::Target::AtLeast;
use crate::workload::{message, template};

const EVENTS: usize = 1_000_000;
/// About as many as the engine commits at once in a backlog.
const BATCH: usize = 8_192;

/// Events a second. They must lead to so many decisions.
fn rate(template: &Template, envelopes: &[String], decisions: usize) -> f64 {
    let mut decider = Decider::new(template, SystemTime::now());
    let (mut counts, started) = (std::collections::HashMap::new(), Instant::now());
    for batch in envelopes.chunks(BATCH) {
        batch.iter().for_each(|it| decider.feed(it.as_bytes()).unwrap());
        counts.extend(decider.take().decisions.iter().map(|it| (it.seq, it.count)));
    }
    let rate = envelopes.len() as f64 / started.elapsed().as_secs_f64();
    assert_eq!(counts.values().sum::<u64>(), decisions as u64);
    rate
}

/// The drain's messages, as envelopes.
fn envelope(number: usize) -> String {
    let (subject, headers, body) = message(number);
    match headers.get("Cuelight-Node") {
        Some(node) => format!(r#"{{"event":"cpu.check","nodes":["{node}"],"data":{body}}}"#),
        None => format!(r#"{{"attributes":{{"{}":{body}}}}}"#, subject.trim_start_matches("attr.")),
    }
}

pub fn alone(table: &mut Table) {
    let (template, envelopes): (_, Vec<_>) =
        (Template::parse(&template()).unwrap(), (0..EVENTS).map(envelope).collect());
    let figures = [
        ("serde_json to a Value, envelopes/s", None),
        ("the core, envelopes/s", None),
        ("ratio", Some(AtLeast(1.0))),
    ];
    table.measure(figures, || {
        let started = Instant::now();
        envelopes.iter().for_each(|it| {
            drop(black_box(serde_json::from_slice::<serde_json::Value>(it.as_bytes()).unwrap()))
        });
        let (parsing, deciding) =
            (EVENTS as f64 / started.elapsed().as_secs_f64(), rate(&template, &envelopes, EVENTS / 2));
        [parsing, deciding, deciding / parsing]
    });
}

fn with_triggers(count: usize, has_own_names: bool) -> Template {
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
    Template::parse(&(0..count).map(trigger).fold(head.to_owned(), |all, it| all + &it)).unwrap()
}

pub fn many_triggers(table: &mut Table) {
    for (has_own_names, heading) in
        [(true, "their own names: 10 triggers, events/s"), (false, "one name: 10 triggers, events/s")]
    {
        let [few, many] = [10, 100_000].map(|count| with_triggers(count, has_own_names));
        // They go round so many triggers, which lie evenly spread among all.
        let events = |reached: usize, all: usize| -> Vec<String> {
            let event = |number: usize| {
                let key = number * 7 % reached * (all / reached);
                let name = if has_own_names { format!("e{key}") } else { "e".to_owned() };
                format!(r#"{{"event":"{name}","data":{{"key":{key},"cpu":{},"zone":"eu"}}}}"#, number % 89)
            };
            (0..EVENTS).map(event).collect()
        };
        let (for_few, for_many, for_all) = (events(10, 10), events(10, 100_000), events(100_000, 100_000));
        let figures = [
            (heading, None),
            ("100,000 triggers, of which the events reach 10", None),
            ("ratio", Some(AtLeast(0.8))),
            ("100,000 triggers, and the events reach them all", None),
            ("ratio", Some(AtLeast(0.8))),
        ];
        table.measure(figures, || {
            let [few, many, all] =
                [(&few, &for_few), (&many, &for_many), (&many, &for_all)].map(|it| rate(it.0, it.1, EVENTS));
            [few, many, many / few, all, all / few]
        });
    }
}
