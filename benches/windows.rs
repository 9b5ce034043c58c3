//! The memory of windows, after a million attribute updates and after ten times as many.
//! docs/performance.md gives the method.
#![allow(clippy::unwrap_used, reason = "a benchmark stops at its first surprise")]

mod figures;

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use figures::{CUELIGHT, ROUNDS, megabytes, spread};
use jiff::Timestamp;

const NOTIFY: &str = env!("CARGO_BIN_EXE_notify");
const NODES: u64 = 1_000;
/// Both loads cover this much event time, which is more than the windows keep.
const SPAN: Duration = Duration::from_secs(1_000);
const MOST_GROWTH: f64 = 1.1;

fn template() -> String {
    let nodes: String = (0..NODES).map(|node| format!("    node-{node}: {{ type: Server }}\n")).collect();
    format!(
        "tosca_definitions_version: tosca_simple_yaml_1_3
node_types: {{ Server: {{ attributes: {{ cpu: {{ type: integer }} }} }} }}
topology_template:
  policies:
    - watch:
        type: tosca.policies.Root
        triggers:
          steady: {{ event: check, action: [], condition: {{ constraint: cpu > 40, period: 60, evaluations: 3 }} }}
          count: {{ event: check, action: [], condition: 'count_over(cpu, 5m) < 0' }}
  node_templates:
{nodes}"
    )
}

/// The engine's memory at the end, and its updates a second.
fn load(updates: u64) -> [f64; 2] {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::fs::write(folder.path().join("service.yaml"), template()).unwrap();
    let command = |program: &str, arguments: &str| {
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).current_dir(&folder);
        command
    };
    let mut engine =
        command(CUELIGHT, "serve service.yaml --listen 127.0.0.1:0").stderr(Stdio::piped()).spawn().unwrap();
    let log: Vec<String> = BufReader::new(engine.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap)
        .take_while(|it| !it.ends_with(" ready"))
        .collect();
    let url = log.iter().find_map(|it| it.split_once("listening on ")).unwrap().1;
    let mut sidecar =
        command(NOTIFY, &format!("--url {url} --follow")).stdin(Stdio::piped()).spawn().unwrap();
    let (mut input, rounds) = (BufWriter::new(sidecar.stdin.take().unwrap()), updates / NODES);
    let (started, start) = (Instant::now(), Timestamp::now() - SPAN);
    let time = |round: u64| start + SPAN.mul_f64(round as f64 / rounds as f64);
    // An envelope has an id, and those are kept too. So both loads have the same number of envelopes.
    for round in (0..rounds).step_by((rounds / 1_000) as usize) {
        let values = (0..updates / 1_000)
            .map(|it| format!(r#""node-{}":{{"cpu":{}}}"#, it % NODES, (round + it * 7) % 100));
        writeln!(
            input,
            r#"{{"time":"{}","attributes":{{{}}}}}"#,
            time(round),
            values.collect::<Vec<_>>().join(",")
        )
        .unwrap();
    }
    drop(input);
    assert!(sidecar.wait().unwrap().success());
    let rate = updates as f64 / started.elapsed().as_secs_f64();
    // The window must really have counted the writes of its five minutes, less a bucket at most.
    let at_end = format!(r#"{{"time":"{}","event":"check","nodes":["node-7"]}}"#, time(rounds - 1));
    let mut check = command(NOTIFY, &format!("--url {url} --follow --wait"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    check.stdin.take().unwrap().write_all(at_end.as_bytes()).unwrap();
    let said = String::from_utf8(check.wait_with_output().unwrap().stdout).unwrap();
    let count: u64 = said.rsplit_once(") = ").unwrap().1.split(',').next().unwrap().parse().unwrap();
    assert!((rounds * 294 / 1_000..=rounds * 300 / 1_000).contains(&count), "{said}");
    std::thread::sleep(Duration::from_secs(2));
    let memory = megabytes(engine.id(), "VmRSS");
    engine.kill().unwrap();
    engine.wait().unwrap();
    [memory, rate]
}

fn main() -> ExitCode {
    let rounds: Vec<[[f64; 2]; 2]> = (0..ROUNDS).map(|_| [1_000_000, 10_000_000].map(load)).collect();
    let row = |label: &str, figure: &dyn Fn(&[[f64; 2]; 2]) -> f64| {
        let [median, least, most] = spread(rounds.iter().map(figure).collect());
        println!("{label:34} {median:11.2}  ({least:.2} to {most:.2})");
        median
    };
    row("1 million updates, MB", &|it| it[0][0]);
    row("10 million updates, MB", &|it| it[1][0]);
    row("10 million, updates a second", &|it| it[1][1]);
    ExitCode::from(u8::from(row("ratio of memory", &|it| it[1][0] / it[0][0]) > MOST_GROWTH))
}
