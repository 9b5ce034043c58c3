//! How reading a template, and an event for one node of a dynamic group, grow with the nodes.

use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::engine::{CUELIGHT, megabytes};
use crate::table::Table;
use crate::table::Target::AtMost;

const EVENTS: usize = 300_000;
/// How many nodes the events go round. They lie evenly spread through the template.
const ADDRESSED: usize = 100;

/// Every tenth node is a database, which the nine after it connect to.
fn template(nodes: usize) -> String {
    let mut text = "tosca_definitions_version: tosca_2_0
capability_types:
  Sql: { properties: { port: { type: integer, default: 5432 } } }
relationship_types: { ConnectsTo: {} }
group_types: { Tier: {} }
policy_types: { Care: {} }
node_types:
  Database: { capabilities: { sql: Sql } }
  Server:
    properties:
      zone: { type: string }
      database_port: { type: integer, default: { $get_property: [ SELF, RELATIONSHIP, database, CAPABILITY, port ] } }
    attributes:
      cpu: { type: float, default: 10 }
    requirements:
      - database: { capability: Sql, relationship: ConnectsTo }
service_template:
  groups:
    busy: { type: Tier, members: { $nodes: \". is_a Server & cpu > 50 & count(outgoing_relationships()) > 0\" } }
  policies:
    - heal:
        type: Care
        targets: [ busy ]
        triggers:
          restart: { event: cpu.check, condition: \"zone = 'eu' & cpu > 90\", action: [] }
  node_templates:
"
    .to_owned();
    for node in 0..nodes {
        let database = node / 10 * 10;
        if node == database {
            writeln!(text, "    node-{node}:\n      type: Database")
        } else {
            writeln!(text, "    node-{node}:\n      type: Server\n      properties: {{ zone: eu }}\n      requirements:\n        - database: node-{database}")
        }
        .unwrap();
    }
    text
}

fn seconds_to_read(file: &Path) -> f64 {
    let started = Instant::now();
    assert!(
        Command::new(CUELIGHT).args(["validate", "--strict"]).arg(file).output().unwrap().status.success()
    );
    started.elapsed().as_secs_f64()
}

/// Microseconds for each event, from the first decision that is printed to the last. Also the peak memory.
fn replay(file: &Path, nodes: usize) -> (f64, f64) {
    let mut command = Command::new(CUELIGHT);
    command.args(["replay", "--events", "-", "--format", "json"]).arg(file);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let event = |count: usize| {
        let node =
            format!("node-{}", count % ADDRESSED * (nodes / ADDRESSED) / 10 * 10 + 1 + count % ADDRESSED % 9);
        // Each round of the nodes takes them into the group, or out of it.
        let cpu = if (count / ADDRESSED).is_multiple_of(2) { 60 } else { 40 };
        format!(
            "{{\"event\":\"cpu.check\",\"nodes\":[\"{node}\"],\"attributes\":{{\"{node}\":{{\"cpu\":{cpu}}}}}}}\n"
        )
    };
    let (events, mut input): (String, _) = ((0..EVENTS).map(event).collect(), child.stdin.take().unwrap());
    let mut decisions = BufReader::new(child.stdout.take().unwrap()).lines();
    let writer = std::thread::spawn(move || input.write_all(events.as_bytes()).unwrap());
    assert!(decisions.next().unwrap().unwrap().contains("condition_false"));
    let started = Instant::now();
    let peak = megabytes(child.id(), "VmHWM");
    assert_eq!(1 + decisions.count(), EVENTS / 2);
    let cost = started.elapsed().as_secs_f64() * 1e6 / EVENTS as f64;
    writer.join().unwrap();
    assert!(child.wait().unwrap().success());
    (cost, peak)
}

pub fn measure(table: &mut Table) {
    let folder = tempfile::tempdir().unwrap();
    let [small, middle, large] = [100, 10_000, 100_000].map(|nodes| {
        let file = folder.path().join(format!("{nodes}.yaml"));
        std::fs::write(&file, template(nodes)).unwrap();
        file
    });
    let round = || {
        let short = seconds_to_read(&middle);
        let long = seconds_to_read(&large);
        let (cheap, _) = replay(&small, 100);
        let (dear, peak) = replay(&large, 100_000);
        [short, long, long / short, peak, cheap, dear, dear / cheap]
    };
    let figures = [
        ("reading 10,000 nodes, s", None),
        ("reading 100,000 nodes, s", None),
        ("ratio", Some(AtMost(12.0))),
        ("peak memory, MB", Some(AtMost(600.0))),
        ("an event among 100 nodes, µs", None),
        ("an event among 100,000 nodes, µs", None),
        ("ratio", Some(AtMost(2.0))),
    ];
    table.measure(figures, round);
}
