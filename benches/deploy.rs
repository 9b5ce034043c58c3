//! Deploying nodes without operations, against xOpera and against ten times as many.
//! docs/performance.md gives the method.
#![allow(clippy::unwrap_used, reason = "a benchmark stops at its first surprise")]

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod figures;

use std::fmt::Write as _;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

use figures::{CUELIGHT, ROUNDS, spread};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const LEAST_SPEEDUP: f64 = 100.0;
const MOST_GROWTH: f64 = 12.0;

/// Every tenth node is a machine, which hosts the nine after it.
fn template(nodes: usize) -> String {
    let mut text =
        "tosca_definitions_version: tosca_simple_yaml_1_3\ntopology_template:\n  node_templates:\n"
            .to_owned();
    for node in 0..nodes {
        let host = node / 10 * 10;
        if node == host {
            writeln!(text, "    node-{node}: {{ type: tosca.nodes.Compute, attributes: {{ public_address: localhost }} }}")
        } else {
            writeln!(text, "    node-{node}: {{ type: tosca.nodes.SoftwareComponent, requirements: [ host: node-{host} ] }}")
        }
        .unwrap();
    }
    text
}

fn seconds_to_deploy(program: &Path, nodes: usize) -> f64 {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::fs::write(folder.path().join("service.yaml"), template(nodes)).unwrap();
    let run = |arguments: [&str; 2]| {
        let output = Command::new(program).args(arguments).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let started = Instant::now();
    run(["deploy", "service.yaml"]);
    let seconds = started.elapsed().as_secs_f64();
    assert!(run(["info", "--format=yaml"]).contains("status: deployed"));
    seconds
}

fn main() -> ExitCode {
    let root = Path::new(ROOT);
    assert!(Command::new(root.join("scripts/install-xopera")).status().unwrap().success());
    let (cuelight, xopera) = (Path::new(CUELIGHT), root.join(".tools/xopera/bin/opera"));
    // xOpera takes a minute, and a hundredfold gap needs no second look.
    let theirs = seconds_to_deploy(&xopera, 2_000);
    let rounds: Vec<[f64; 2]> =
        (0..ROUNDS).map(|_| [2_000, 20_000].map(|nodes| seconds_to_deploy(cuelight, nodes))).collect();
    let row = |label: &str, figure: &dyn Fn(&[f64; 2]) -> f64| {
        let [median, least, most] = spread(rounds.iter().map(figure).collect());
        println!("{label:34} {median:9.3}  ({least:.3} to {most:.3})");
        median
    };
    println!("{:34} {theirs:9.3}", "xOpera, 2,000 nodes, seconds");
    row("Cuelight, 2,000 nodes, seconds", &|it| it[0]);
    row("Cuelight, 20,000 nodes, seconds", &|it| it[1]);
    let (speedup, growth) = (
        row("times as fast as xOpera", &|it| theirs / it[0]),
        row("20,000 against 2,000", &|it| it[1] / it[0]),
    );
    ExitCode::from(u8::from(speedup < LEAST_SPEEDUP || growth > MOST_GROWTH))
}
