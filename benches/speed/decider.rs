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
    let mut counts = std::collections::HashMap::new();
    let started = Instant::now();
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
        let parsing = EVENTS as f64 / started.elapsed().as_secs_f64();
        let deciding = rate(&template, &envelopes, EVENTS / 2);
        [parsing, deciding, deciding / parsing]
    });
}
