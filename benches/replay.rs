//! How much faster than real time a day replays, from a file and from an instance's recorded inputs.
//! docs/performance.md gives the method.
#![allow(clippy::unwrap_used, reason = "a benchmark stops at its first surprise")]

#[allow(dead_code, reason = "memory is not measured here")]
mod figures;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use figures::{CUELIGHT, ROUNDS, spread};
use jiff::Timestamp;

const NOTIFY: &str = env!("CARGO_BIN_EXE_notify");
const NODES: u64 = 100;
const MINUTES: u64 = 1_440;
const LEAST_RATIO: f64 = 100_000.0;

fn template(limit: u32) -> String {
    let nodes: String = (0..NODES).map(|node| format!("    node-{node}: {{ type: Server }}\n")).collect();
    format!(
        "tosca_definitions_version: tosca_simple_yaml_1_3
node_types: {{ Server: {{ attributes: {{ cpu: {{ type: integer }} }} }} }}
topology_template:
  policies:
    - heal:
        type: cuelight.policies.Guard
        properties: {{ rate_limit: {{ count: 1000, per: 1 h }} }}
        triggers:
          hot: {{ event: sampled, action: [], condition: 'cpu > {limit} & average_over(cpu, 5m) > 20' }}
  node_templates:
{nodes}"
    )
}

/// Each node reaches 99 once in 480 minutes, and 90 once in between.
fn day() -> String {
    let start = Timestamp::now() - Duration::from_secs(60 * MINUTES);
    let sample = |count: u64| {
        let (minute, node) = (count / NODES, count % NODES);
        let cpu = match (minute + 479 - node) % 480 {
            100 => 99,
            340 => 90,
            other => 30 + other % 40,
        };
        let time = start + Duration::from_secs(60 * minute);
        format!(
            "{{\"time\":\"{time:.0}\",\"event\":\"sampled\",\"nodes\":[\"node-{node}\"],\"attributes\":{{\"node-{node}\":{{\"cpu\":{cpu}}}}}}}\n"
        )
    };
    (0..NODES * MINUTES).map(sample).collect()
}

fn command(folder: &Path, program: &str, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.args(arguments.split(' ')).current_dir(folder);
    command
}

fn record(folder: &Path) {
    let serve = "serve service.yaml --listen 127.0.0.1:0";
    let mut engine = command(folder, CUELIGHT, serve).stderr(Stdio::piped()).spawn().unwrap();
    let log = BufReader::new(engine.stderr.take().unwrap()).lines().map(Result::unwrap);
    let log: Vec<String> = log.take_while(|it| !it.ends_with(" ready")).collect();
    let url = log.iter().find_map(|it| it.split_once("listening on ")).unwrap().1;
    let events = std::fs::File::open(folder.join("day.jsonl")).unwrap();
    assert!(
        command(folder, NOTIFY, &format!("--url {url} --follow")).stdin(events).status().unwrap().success()
    );
    engine.kill().unwrap();
    engine.wait().unwrap();
}

/// Times the whole process, which must print `part` so many times.
fn ratio(folder: &Path, arguments: &str, part: &str, times: usize) -> f64 {
    let (started, printed) = (Instant::now(), folder.join("printed"));
    let output = std::fs::File::create(&printed).unwrap();
    assert!(command(folder, CUELIGHT, arguments).stdout(output).status().unwrap().success());
    let seconds = started.elapsed().as_secs_f64();
    assert_eq!(std::fs::read_to_string(printed).unwrap().matches(part).count(), times);
    (60 * MINUTES) as f64 / seconds
}

fn main() -> ExitCode {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for (name, text) in [("service.yaml", template(95)), ("lower.yaml", template(85)), ("day.jsonl", day())] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    record(folder.path());
    let works = [
        ("a file of envelopes", "replay service.yaml --events day.jsonl", " fired ", 300),
        ("a back-test", "replay lower.yaml", "would have fired 300 more times", 1),
    ];
    println!("times as fast as real time: median (least to greatest) of {ROUNDS} rounds");
    let mut meets_target = true;
    for (name, arguments, part, times) in works {
        let [median, least, greatest] =
            spread((0..ROUNDS).map(|_| ratio(folder.path(), arguments, part, times)).collect());
        println!("  {name:20} {median:.0} ({least:.0} to {greatest:.0}), target {LEAST_RATIO}");
        meets_target &= median >= LEAST_RATIO;
    }
    u8::from(!meets_target).into()
}
