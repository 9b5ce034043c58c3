//! Deploying nodes without operations, against xOpera and against ten times as many.

use std::fmt::Write as _;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use crate::engine::{CUELIGHT, ROOT, folder_with, install};
use crate::table::Table;
use crate::table::Target::{AtLeast, AtMost};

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
    let folder = folder_with(&template(nodes));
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

pub fn measure(table: &mut Table) {
    install("xopera");
    // xOpera takes a minute, and a hundredfold gap needs no second look.
    let theirs = seconds_to_deploy(&Path::new(ROOT).join(".tools/xopera/bin/opera"), 2_000);
    table.add([("xOpera, 2,000 nodes, s", None)], &[[theirs]]);
    let figures = [
        ("Cuelight, 2,000 nodes, s", None),
        ("times as fast", Some(AtLeast(100.0))),
        ("Cuelight, 20,000 nodes, s", None),
        ("ratio to 2,000", Some(AtMost(12.0))),
    ];
    table.measure(figures, || {
        let [few, many] = [2_000, 20_000].map(|nodes| seconds_to_deploy(Path::new(CUELIGHT), nodes));
        [few, theirs / few, many, many / few]
    });
}
