//! A seeded simulation of scaling, replacing and healing at once, with failing steps, pauses, cancellations and crashes.

use std::collections::BTreeSet;

use fastrand::Rng;

use serde_json::json;

use super::execution_tests::{SETTINGS, actor, at};
use super::{Core, Input, Stored};
use crate::compile::Program;
use crate::format::*;
use crate::store::Pending;

const TEMPLATE: &str = "tosca_definitions_version: tosca_simple_yaml_1_3
node_types:
  Part:
    derived_from: tosca.nodes.Root
    capabilities: { host: tosca.capabilities.Container }
    requirements: [ host: { capability: tosca.capabilities.Container, relationship: tosca.relationships.HostedOn, occurrences: [ 0, 1 ] } ]
    interfaces: { Standard: { operations: { create: a.sh, start: a.sh, stop: a.sh, delete: a.sh } }, Care: { operations: { fix: a.sh } } }
relationship_types:
  Balances:
    derived_from: tosca.relationships.DependsOn
    interfaces: { Configure: { operations: { add_target: a.sh, remove_target: a.sh } } }
topology_template:
  node_templates:
    vm: { type: Part }
    app: { type: Part, requirements: [ host: vm ] }
    front: { type: tosca.nodes.Root, requirements: [ dependency: { node: app, relationship: Balances } ] }
  policies:
    - size: { type: cuelight.policies.Scaling, targets: [ vm ], properties: { min_instances: 1, max_instances: 4 } }
    - care:
        type: cuelight.policies.Guard
        targets: [ vm ]
        properties: { max_concurrent: 2, retries: 1 }
        triggers:
          grow: { event: grow, action: [ scale: { node: vm, by: 2 } ] }
          shrink: { event: shrink, action: [ scale: { node: vm, by: -1 } ] }
          renew: { event: renew, action: [ delegate: replace ] }
          heal: { event: heal, action: [ call_operation: Care.fix, wait: 2 s, call_operation: Care.fix ] }
";

struct World {
    core: Core,
    disk: Pending,
    seconds: i64,
    running: Vec<StepOrder>,
    /// Every name that a machine has had, and those that have gone.
    seen: BTreeSet<String>,
    gone: BTreeSet<String>,
    steps: usize,
}

impl World {
    fn named(&self, prefix: &str) -> BTreeSet<String> {
        let graph = &self.core.program.graph;
        graph.nodes().filter_map(|it| graph.name_of(it).strip_prefix(prefix)).map(str::to_owned).collect()
    }

    fn apply(&mut self, input: Input<'_>) {
        self.core.apply(input);
        let batch = self.core.take();
        self.disk.add(batch.commit.changes).unwrap();
        self.disk.prune();
        for order in batch.steps {
            assert!(
                self.running.iter().all(|it| it.node != order.node),
                "two steps overlap on {}",
                order.node
            );
            let is_gone = order.node.strip_prefix("vm_").is_some_and(|it| self.gone.contains(it));
            assert!(
                !is_gone || order.operation.starts_with("Standard."),
                "{} ran on {}, which has gone",
                order.operation,
                order.node
            );
            self.running.push(order);
            self.steps += 1;
        }
        let machines = self.named("vm_");
        assert!(machines.len() <= 4 && machines.is_disjoint(&self.gone), "{machines:?}");
        assert_eq!(machines, self.named("app_"));
        self.gone.extend(self.seen.difference(&machines).cloned());
        self.seen.extend(machines);
        for run in batch.cancels {
            self.running.retain(|it| it.run != run);
            self.apply(Input::Result(run, StepResult::ended(Status::Interrupted, "cancelled")));
        }
    }

    fn wait(&mut self, seconds: i64) {
        self.seconds += seconds;
        self.apply(Input::Time(at(self.seconds), None));
    }

    fn end(&mut self, which: usize, status: Status) {
        let run = self.running.remove(which).run;
        self.apply(Input::Result(run, StepResult::ended(status, "so it is")));
    }

    fn play(&mut self, luck: &mut Rng) {
        let actor = actor();
        let scope = Scope { node: None, policy: None };
        match luck.usize(..100) {
            0..20 => {
                let one = luck
                    .choice(self.named("vm_"))
                    .filter(|_| luck.usize(..4) > 0)
                    .map(|it| [format!("vm_{it}")]);
                let body = json!({ "event": luck.choice(["grow", "shrink", "renew", "heal"]), "nodes": one })
                    .to_string();
                self.apply(Input::Message(
                    &Message::envelopes(Source::Http, body.as_bytes(), at(self.seconds).wall),
                    None,
                ));
            }
            20..82 if !self.running.is_empty() => self.end(
                luck.usize(..self.running.len()),
                if luck.usize(..12) == 0 { Status::Failed } else { Status::Succeeded },
            ),
            20..88 => self.wait(2),
            88..90 => self.apply(Input::Command(
                &Command::Scale { template: "vm".into(), count: luck.usize(1..5), actor },
                0,
            )),
            90 => self.apply(Input::Command(
                &Command::Pause { scope, until: Some(at(self.seconds + 9).wall), actor },
                0,
            )),
            91..95 => {
                let open: Vec<_> = self.core.open_runs().map(|it| it.id.clone()).collect();
                if let Some(run) = luck.choice(open) {
                    self.apply(Input::Command(
                        &Command::Intervene { action: Verb::Cancel, run, actor, waits: false, ended: None },
                        0,
                    ));
                }
            }
            _ => {
                self.running.clear();
                let startup = Startup { settings: SETTINGS, now: at(self.seconds), ..Startup::default() };
                self.core = Core::open(
                    self.core.template().clone(),
                    Stored::of(self.disk.clone().into_state().unwrap()),
                    &startup,
                );
                self.wait(0);
            }
        }
    }

    fn settle(&mut self) {
        for _ in 0..3_000 {
            match (self.running.is_empty(), self.core.open_runs().count() > 0) {
                (true, false) => return,
                (true, true) => self.wait(20),
                (false, _) => self.end(0, Status::Succeeded),
            }
        }
        panic!(
            "{:#?} never end",
            self.core
                .open_runs()
                .map(|it| (&it.node, &it.trigger, &it.reason, &it.waiting_for))
                .collect::<Vec<_>>()
        );
    }
}

#[test]
fn every_change_ends_within_the_bounds_and_nothing_that_has_gone_returns() {
    let seeds: u64 = std::env::var("SIMULATION_SEEDS").map_or(100, |it| it.parse().unwrap());
    let program = Program::from_text(TEMPLATE);
    let mut steps = 0;
    for seed in 0..seeds {
        // Printed only if the test fails.
        println!("seed {seed}");
        let startup = Startup { settings: SETTINGS, now: at(0), adopts: true, ..Startup::default() };
        let (disk, running, seen, gone) = Default::default();
        let core = Core::open(program.clone(), Stored::default(), &startup);
        let mut world = World { core, disk, seconds: 0, running, seen, gone, steps: 0 };
        let mut luck = Rng::with_seed(seed);
        world.wait(0);
        (0..200).for_each(|_| world.play(&mut luck));
        world.settle();
        assert!(!world.named("vm_").is_empty());
        let scale = Command::Scale { template: "vm".into(), count: 3, actor: actor() };
        world.apply(Input::Command(&scale, 0));
        world.settle();
        let stored = world.disk.into_state().unwrap().nodes;
        assert_eq!(
            stored.iter().filter(|it| it.node.starts_with("vm_") && !it.node.contains('/')).count(),
            3
        );
        steps += world.steps;
    }
    assert!(steps as u64 > 40 * seeds, "only {steps} steps started");
}
