//! How much faster than real time a day replays, from a file and from an instance's recorded inputs.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::engine::{CUELIGHT, folder_with};
use crate::served::{Served, fleet};
use crate::table::Table;
use crate::table::Target::AtLeast;
use jiff::Timestamp;

const NODES: u64 = 100;
const MINUTES: u64 = 1_440;

fn template(limit: u32) -> String {
    let policy = "
        type: cuelight.policies.Guard
        properties: { rate_limit: { count: 1000, per: 1 h } }
        triggers:
          hot: { event: sampled, action: [], condition: 'cpu > LIMIT & average_over(cpu, 5m) > 20' }";
    fleet(NODES, &policy.replace("LIMIT", &limit.to_string()))
}

/// Each node reaches 99 once in 480 minutes, and 90 once in between.
fn sample(minute: u64, node: u64) -> String {
    let cpu = match (minute + 479 - node) % 480 {
        100 => 99,
        340 => 90,
        other => 30 + other % 40,
    };
    format!(r#""node-{node}":{{"cpu":{cpu}}}"#)
}

/// A scraper sends the whole fleet in one envelope, and a node's agent its own sample.
fn day(is_scraped: bool) -> String {
    let start = Timestamp::now() - Duration::from_secs(60 * MINUTES);
    let envelopes = |minute: u64| {
        let head = format!(r#"{{"time":"{:.0}","event":"sampled""#, start + Duration::from_secs(60 * minute));
        let samples: Vec<String> = (0..NODES).map(|node| sample(minute, node)).collect();
        if is_scraped {
            return format!("{head},\"attributes\":{{{}}}}}\n", samples.join(","));
        }
        let own =
            |(node, sample)| format!("{head},\"nodes\":[\"node-{node}\"],\"attributes\":{{{sample}}}}}\n");
        samples.iter().enumerate().map(own).collect()
    };
    (0..MINUTES).map(envelopes).collect()
}

/// Times the whole process, which must print `part` so many times.
fn ratio(folder: &Path, arguments: &str, part: &str, times: usize) -> f64 {
    let started = Instant::now();
    let printed = folder.join("printed");
    let output = std::fs::File::create(&printed).unwrap();
    assert!(
        Command::new(CUELIGHT)
            .args(arguments.split(' '))
            .current_dir(folder)
            .stdout(output)
            .status()
            .unwrap()
            .success()
    );
    let seconds = started.elapsed().as_secs_f64();
    assert_eq!(std::fs::read_to_string(printed).unwrap().matches(part).count(), times);
    (60 * MINUTES) as f64 / seconds
}

pub fn measure(table: &mut Table) {
    let works = [
        ("from a file", "replay service.yaml --events day.jsonl", " fired ", 300),
        ("a back-test", "replay lower.yaml", "would have fired 300 more times", 1),
    ];
    for (shape, day) in [("an envelope a minute", day(true)), ("an envelope a sample", day(false))] {
        let folder = folder_with(&template(95));
        for (name, text) in [("lower.yaml", &template(85)), ("day.jsonl", &day)] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        Served::start(folder.path()).send(&day, &[]);
        for (name, arguments, part, times) in works {
            let figure = format!("{shape}, {name}, times real time");
            table.measure([(&figure, Some(AtLeast(100_000.0)))], || {
                [ratio(folder.path(), arguments, part, times)]
            });
        }
    }
}
