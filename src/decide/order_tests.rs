//! Random topologies, checked against the meaning of each order as the manual gives it.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::Input;
use super::{Core, Settings};
use crate::compile::Program;
use crate::format::{Command, Header, Reply, Status, StepOrder, StepResult};

const PHASES: [&str; 3] = ["create", "configure", "start"];
const NAMED: [(&str, &[Rule]); 5] = [
    ("target_first", &[(true, 2, 0)]),
    ("source_first", &[(false, 2, 0)]),
    ("none", &[]),
    ("lockstep", &[(true, 0, 0), (true, 1, 1), (true, 2, 2), (false, 0, 1), (false, 1, 2)]),
    ("lockstep_source_first", &[(false, 0, 0), (false, 1, 1), (false, 2, 2), (true, 0, 1), (true, 1, 2)]),
];

/// Whether the target leads, the phase that the leader finishes, and the one that the other then begins.
type Rule = (bool, usize, usize);
type Link = (usize, usize, (String, Vec<Rule>));
/// A node and a phase.
type Moment = (usize, usize);

fn order() -> impl Strategy<Value = (String, Vec<Rule>)> {
    let spell = |(is_target, first, then): &Rule| {
        let [leader, other] = if *is_target { ["TARGET", "SOURCE"] } else { ["SOURCE", "TARGET"] };
        format!("{leader}.{} < {other}.{}", PHASES[*first], PHASES[*then])
    };
    let weave = prop::collection::vec((any::<bool>(), 0..3usize, 0..3usize), 1..3);
    prop_oneof![
        2 => (0..NAMED.len()).prop_map(|at| (NAMED[at].0.to_owned(), NAMED[at].1.to_vec())),
        1 => weave.prop_map(move |rules| (rules.iter().map(spell).collect::<Vec<_>>().join(", "), rules)),
    ]
}

fn template(nodes: usize, links: &[Link]) -> String {
    let mut text = "tosca_definitions_version: tosca_simple_yaml_1_3
node_types:
  Part:
    derived_from: tosca.nodes.Root
    interfaces: { Standard: { create: x, configure: x, start: x, stop: x, delete: x } }
relationship_types:
  Busy:
    derived_from: tosca.relationships.DependsOn
    interfaces:
      Configure: { pre_configure_source: x, post_configure_target: x, add_target: x, add_source: x, remove_target: x }
"
    .to_owned();
    for (at, (.., (order, _))) in links.iter().enumerate() {
        text += &format!("  R{at}: {{ derived_from: Busy, metadata: {{ cuelight.order: '{order}' }} }}\n");
    }
    text += "topology_template:\n  node_templates:\n";
    for node in 0..nodes {
        let own = links.iter().enumerate().filter(|(_, link)| link.0 == node);
        let own: String = own
            .map(|(at, link)| format!("dependency: {{ node: n{}, relationship: R{at} }}, ", link.1))
            .collect();
        text += &format!("    n{node}: {{ type: Part, requirements: [ {own} ] }}\n");
    }
    text
}

fn constraints(links: &[Link]) -> Vec<(Moment, Moment)> {
    let of = |(source, target, (_, rules)): &Link| {
        let pair = |&(is_target, first, then): &Rule| {
            if is_target { ((*target, first), (*source, then)) } else { ((*source, first), (*target, then)) }
        };
        rules.iter().map(pair).collect::<Vec<_>>()
    };
    links.iter().flat_map(of).collect()
}

/// Lets any node take its next phase until none can.
fn is_stuck(nodes: usize, constraints: &[(Moment, Moment)]) -> bool {
    let mut done = vec![0; nodes];
    while let Some(node) = (0..nodes).find(|node| {
        done[*node] < 3
            && constraints
                .iter()
                .all(|(first, then)| *then != (*node, done[*node]) || done[first.0] > first.1)
    }) {
        done[node] += 1;
    }
    done.iter().any(|it| *it < 3)
}

/// The beginning and the end of each step, with results in an order that `luck` picks.
fn course(
    core: &mut Core,
    command: Command,
    luck: &mut impl Iterator<Item = usize>,
) -> Result<Vec<String>, String> {
    let mut log = Vec::new();
    let mut running = Vec::<StepOrder>::new();
    core.apply(Input::Command(&command, 1));
    loop {
        let batch = core.take();
        log.extend(batch.steps.iter().map(|step| format!("begin {} {}", step.node, step.operation)));
        running.extend(batch.steps);
        for (_, reply) in batch.replies {
            match reply {
                Reply::Refused(reason) => return Err(reason.to_string()),
                Reply::Done(report) if report.runs.iter().all(|run| run.status == Status::Succeeded) => {
                    return Ok(log);
                }
                _ => {}
            }
        }
        assert!(!running.is_empty(), "it hangs after {log:?}");
        let step = running.remove(luck.next().unwrap() % running.len());
        log.push(format!("end {} {}", step.node, step.operation));
        core.apply(Input::Result(step.run, StepResult::succeeded()));
    }
}

fn precedes(log: &[String], first: (usize, &str), then: (usize, &str)) -> bool {
    let at = |edge, (node, phase)| {
        log.iter().position(|it| *it == format!("{edge} n{node} Standard.{phase}")).unwrap()
    };
    at("end", first) < at("begin", then)
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_plan_keeps_every_constraint_or_is_refused_as_a_deadlock(
        nodes in 2..6usize,
        links in prop::collection::vec((0..60usize, 0..60usize, order()), 0..6),
        workers in 1..4usize,
        luck in prop::collection::vec(0..12usize, 7),
    ) {
        let links: Vec<Link> = links.into_iter().map(|(a, b, order)| (a % nodes, (a % nodes + 1 + b % (nodes - 1)) % nodes, order)).collect();
let program = Program::from_text(&template(nodes, &links));
let constraints = constraints(&links);
let mut luck = luck.into_iter().cycle();
        let mut core = Core::new(program.clone(), Settings { workers, ..Settings::default() }, Header::default());
        let up = course(&mut core, Command::Deploy { adopt: false, resume: false }, &mut luck);
        prop_assert_eq!(up.as_ref().is_err_and(|it| it.contains("deadlock")), is_stuck(nodes, &constraints));
        let planned = Core::preview(program, false);
        prop_assert_eq!(planned.as_ref().err(), up.as_ref().err());
        let (Ok(up), Ok(planned)) = (up, planned) else { return Ok(()) };
        let planned: Vec<String> = planned.iter().flat_map(|it| ["begin", "end"].map(|edge| format!("{edge} {} {}", it.entity, it.operation))).collect();
        let down = course(&mut core, Command::Undeploy { destroy_adopted: false, only: None, caused_by: None }, &mut luck).unwrap();
        prop_assert_eq!((up.len(), down.len()), (2 * (3 * nodes + 4 * links.len()), 2 * (2 * nodes + links.len())));
        for ((leader, first), (other, then)) in constraints {
            for log in [&up, &planned] {
                prop_assert!(precedes(log, (leader, PHASES[first]), (other, PHASES[then])), "{log:?}");
            }
let undone_first = ["delete", "stop", "stop"][then];
let undone_then = ["delete", "delete", "stop"][first];
            prop_assert!(precedes(&down, (other, undone_first), (leader, undone_then)), "{down:?}");
        }
    }
}
