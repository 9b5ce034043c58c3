//! A seeded simulation of actions, ladders, workflows, reloads, updates and nodes that come and go, with people's orders, failing steps
//! and crashes. `SIMULATION_SEEDS=10000` makes it long, and `SIMULATION_FIRST_SEED` says where it begins.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::json;

use super::{Core, Input, Settings, Stored};
use crate::compile::Program;
use crate::format::*;
use crate::store::Pending;

/// The template has up to so many nodes. Those with the next numbers are added at run time.
const MOST_NODES: usize = 5;
const MOST_ADDED: usize = 3;
pub(super) const SETTINGS: Settings =
    Settings { workers: 3, duplicate_window: 1_000, is_serving: true, alert_timeout: None };
const GUARDS: [&str; 9] = [
    "max_concurrent: 2, root_cause: { condition: ill, settle: 3 s }, storm: { condition: ill, over: 2, settle: 2 s }",
    "max_unavailable: 1, group_by: zone, while_open: skip, retries: 1, rate_limit: { count: 100%, per: 4 s }",
    "max_concurrent: 1, group_by: zone, approval: true, approval_timeout: 40 s, storm: { condition: 'ill | alert_active()', over: 1, settle: 2 s }",
    "max_concurrent: 2, cooldown: 5 s, key: 'event:is_alone', root_cause: { condition: ill, settle: 0 s }, on_interrupt: retry",
    "max_concurrent: 2",
    "max_concurrent: 2, retries: 1, on_interrupt: retry",
    "max_unavailable: 2, cooldown: 5 s",
    "max_concurrent: 2, approval: true, approval_timeout: 40 s",
    "max_unavailable: 2, max_failures: 3, retries: 2",
];

/// The versions differ in how many nodes they have, and in one step of a workflow.
fn program(guard: &str, nodes: usize, is_edited: bool) -> Arc<Program> {
    let names: String = (0..nodes).map(|node| format!("n{node}, ")).collect();
    let mend = "[
              escalate: [
                [ call_operation: Care.drain, verify: { condition: '!ill', within: 6 s, for: 2 s } ],
                [ if: { condition: \"zone = 'a'\", then: [ wait: 2 s ], else: [ delegate: note ] }, call_operation: Care.fix,
                  verify: { condition: '!ill & !alert_active(mend)', within: 6 s } ],
                [ approve: { within: 9 s }, call_operation: Care.halt ] ],
              set: { mended: true } ]";
    let node = |number| match number {
        0 => "n0: { type: Server }, ".to_owned(),
        1 => "n1: { type: Server, properties: { zone: b }, requirements: [ dependency: n0 ] }, ".to_owned(),
        _ => format!("n{number}: {{ type: Server, requirements: [ dependency: n1 ] }}, "),
    };
    let nodes: String = (0..nodes).map(node).collect();
    let last = if is_edited { "Care.check" } else { "Care.enable" };
    Program::from_text(&format!(
        "tosca_definitions_version: tosca_simple_yaml_1_3
node_types:
  Server:
    derived_from: tosca.nodes.Root
    properties: {{ zone: {{ type: string, default: a }} }}
    attributes: {{ ill: {{ type: boolean }}, mended: {{ type: boolean }} }}
    interfaces:
      Standard: {{ operations: {{ create: a.sh, start: a.sh, stop: a.sh, delete: a.sh }} }}
      Care: {{ operations: {{ halt: a.sh, go: a.sh, drain: a.sh, fix: a.sh, enable: a.sh, check: a.sh, undo: a.sh, log: a.sh, tidy: a.sh }} }}
  Balancer: {{ derived_from: tosca.nodes.Root }}
relationship_types:
  Balances:
    derived_from: tosca.relationships.DependsOn
    interfaces: {{ Configure: {{ operations: {{ add_target: a.sh, remove_target: a.sh }} }} }}
topology_template:
  node_templates: {{ {nodes} found: {{ type: Server, requirements: [ dependency: n0 ] }}, front: {{ type: Balancer, requirements: [ dependency: {{ node: found, relationship: Balances }} ] }} }}
  groups: {{ all: {{ type: tosca.groups.Root, members: [ {names} found ] }} }}
  workflows:
    repair:
      steps:
        drain: {{ target: n0, activities: [ call_operation: Care.drain ], on_success: [ fix ] }}
        fix: {{ target: n1, activities: [ call_operation: Care.fix, inline: note ], on_success: [ enable ], on_failure: [ undo ] }}
        enable: {{ target: n0, activities: [ call_operation: {last} ] }}
        undo: {{ target: n0, activities: [ call_operation: Care.undo ] }}
    note:
      steps:
        log: {{ target: all, activities: [ call_operation: Care.log ] }}
  policies:
    - care:
        type: tosca.policies.Root
        targets: [ Server ]
        triggers:
          restart: {{ event: restart, action: [ call_operation: Care.halt, call_operation: Care.go ] }}
          repair: {{ event: repair, action: [ call_operation: Care.halt, inline: repair, call_operation: Care.go ] }}
          note: {{ event: note, action: [ delegate: note ] }}
          mend:
            event: mend
            on_failure: [ call_operation: Care.undo ]
            always: [ wait: 1 s, call_operation: Care.tidy ]
            action: {mend}
    - fleet: {{ type: cuelight.policies.Discovery, targets: [ found ] }}
    - careful: {{ type: cuelight.policies.Guard, targets: [ Server ], properties: {{ {guard} }} }}
"
    ))
}

struct World {
    /// By the number of nodes from 2, and by whether the workflow is edited.
    programs: Vec<[Arc<Program>; 2]>,
    core: Core,
    disk: Pending,
    now: i64,
    /// Says where batches are cut and where the core is made again from the store. It must change nothing.
    cuts: Rng,
    running: Vec<StepOrder>,
    started: BTreeSet<(u64, usize, String)>,
    /// The data of each event that named one node, with a node and an operation that has succeeded for it.
    succeeded: BTreeSet<(String, String, String)>,
    /// The data of each run that a trigger made.
    data: BTreeMap<u64, String>,
    cancelled: BTreeSet<String>,
    ended: BTreeMap<u64, Run>,
    paused: Vec<String>,
    update: Option<(Arc<Program>, Vec<String>)>,
    being_replaced: BTreeSet<String>,
    removed: BTreeSet<String>,
    versions: BTreeMap<u64, Arc<Program>>,
    requests: u64,
    published: Vec<String>,
    decisions: BTreeMap<u64, Decision>,
    /// Each report of a node, with whether it was ill and its time.
    reports: Vec<(String, bool, Timestamp)>,
    can_hear: bool,
}

pub(super) fn at(seconds: i64) -> Now {
    Now { wall: Timestamp::from_second(seconds).unwrap(), engine: EngineTime(seconds * 1_000) }
}

pub(super) fn actor() -> Actor {
    Actor { by: "tester".into(), reason: None }
}

impl World {
    fn new(programs: Vec<[Arc<Program>; 2]>, cuts: u64) -> Self {
        let startup = Startup { settings: SETTINGS, now: at(0), adopts: true, ..Startup::default() };
        let core = Core::open(programs[1][0].clone(), Stored::default(), &startup);
        let (disk, now, running, started, succeeded, data, cancelled, ended, paused, update) =
            Default::default();
        let cuts = Rng::with_seed(cuts);
        let requests = 0;
        let published = Vec::new();
        let decisions = BTreeMap::new();
        Self {
            programs,
            core,
            disk,
            now,
            cuts,
            running,
            started,
            succeeded,
            data,
            cancelled,
            ended,
            paused,
            update,
            being_replaced: BTreeSet::new(),
            removed: BTreeSet::new(),
            versions: BTreeMap::new(),
            requests,
            published,
            decisions,
            reports: Vec::new(),
            can_hear: true,
        }
    }

    fn command(&mut self, command: Command) -> bool {
        self.requests += 1;
        self.core.apply(Input::Command(&command, self.requests));
        !self.core.out.replies.iter().any(|it| it.0 == self.requests && matches!(it.1, Reply::Refused(_)))
    }

    fn send(&mut self, event: &str, nodes: &[usize]) {
        self.requests += 1;
        let data = json!({ "number": self.requests, "is_alone": nodes.len() == 1 });
        let nodes: Vec<String> = nodes.iter().map(|it| format!("n{it}")).collect();
        let body = json!({ "event": event, "nodes": nodes, "data": data }).to_string();
        let message = Message::envelopes(Source::Http, body.as_bytes(), at(self.now).wall);
        self.core.apply(Input::Message(&message, Some((self.requests, Mode::Wait))));
    }

    fn wait(&mut self, seconds: i64) {
        self.now += seconds;
        self.core.apply(Input::SourceHealth(if self.can_hear {
            SourceHealth::Current
        } else {
            SourceHealth::Disconnected
        }));
        self.core.apply(Input::Time(at(self.now), None));
    }

    fn report(&mut self, node: usize, is_ill: bool) {
        let body = json!({ "attributes": { format!("n{node}"): { "ill": is_ill } } }).to_string();
        self.core.apply(Input::Message(
            &Message::envelopes(Source::Http, body.as_bytes(), at(self.now).wall),
            None,
        ));
        self.reports.push((format!("n{node}"), is_ill, at(self.now).wall));
    }

    fn alert(&mut self, node: usize, status: &str) {
        let labels = json!({ "alertname": "mend", "node": format!("n{node}") });
        let body =
            json!({ "alerts": [{ "status": status, "labels": labels, "startsAt": at(self.now).wall }] })
                .to_string();
        let message = Message::envelopes(Source::Http, body.as_bytes(), at(self.now).wall);
        self.core.apply(Input::Message(&Message { topic: Topic::Alerts("node"), ..message }, None));
    }

    fn end(&mut self, which: usize, succeeds: bool) {
        let order = self.running.remove(which);
        if succeeds
            && order.data.contains(r#""is_alone":true"#)
            && !["Care.undo", "Care.tidy"].contains(&&*order.operation)
        {
            let key = (order.data.to_string(), order.node.to_string(), order.operation.to_string());
            assert!(self.succeeded.insert(key), "{} was done again on {}", order.operation, order.node);
        }
        let result = if succeeds { StepResult::succeeded() } else { StepResult::ended(Status::Failed, "no") };
        self.core.apply(Input::Result(order.run, result));
    }

    fn stored(&mut self) -> Changes {
        self.look(true);
        self.disk.clone().into_state().unwrap()
    }

    fn change_to(&mut self, program: Arc<Program>, adopts: bool) {
        let state = self.stored();
        // A changed workflow begins afresh.
        if !Arc::ptr_eq(&program, self.core.template()) {
            self.succeeded.clear();
        }
        self.versions.insert(self.core.header.template, self.core.template().clone());
        self.core = self.core.succeeded_by(program, state, adopts);
        self.wait(0);
    }

    fn intervene(&mut self, action: Verb, which: usize) {
        let Some((seq, decision)) = self.decisions.iter().nth_back(which) else { return };
        let run = decision.run.clone().unwrap().id;
        let data = self.data.get(seq).cloned();
        let ended = self.ended.get(seq).zip(data.clone()).map(|(run, data)| {
            let data = Some((*seq, data.into()));
            Box::new(EndedRun { run: run.clone(), decision: Some(decision.clone()), data })
        });
        // The store gives a retry its data under the key that it has had all along.
        self.core.out.commit.changes.event_data.extend(ended.iter().filter_map(|it| it.data.clone()));
        if self.command(Command::Intervene { action, run, actor: actor(), waits: false, ended }) {
            match (action, data.filter(|it| it.contains(r#""is_alone":true"#))) {
                (Verb::Cancel, Some(data)) => _ = self.cancelled.insert(data),
                (Verb::Retry, Some(data)) => _ = self.cancelled.remove(&data),
                _ => {}
            }
        }
    }

    fn play(&mut self, luck: &mut Rng) {
        let node = luck.usize(..MOST_NODES + MOST_ADDED);
        let added: crate::value::Text = format!("n{}", MOST_NODES + luck.usize(..MOST_ADDED)).into();
        let scope = Scope { node: Some(format!("n{node}").into()), policy: None };
        let other = self.programs[luck.usize(..self.programs.len())][luck.usize(..8) / 7].clone();
        match luck.usize(..160) {
            110..120 => self.send("mend", &[node % 3]),
            120..125 => self.alert(node % 4, if luck.bool() { "firing" } else { "resolved" }),
            125..140 => self.report(luck.choice([0, 1, 2, node]).unwrap(), luck.usize(..3) == 0),
            140..143 => self.can_hear = luck.usize(..3) > 0,
            143.. => self.wait(luck.i64(1..5)),
            100..106 => {
                let is_new = self.core.program.graph.node_named(&added).is_none();
                let nodes =
                    vec![NewNode { name: added.clone(), template: "found".into(), ..Default::default() }];
                if self.command(Command::AddNodes { nodes, actor: actor() }) && is_new {
                    self.removed.remove(&*added);
                    self.succeeded.retain(|it| *it.1 != *added);
                }
            }
            106..110 => {
                if self.command(Command::RemoveNodes { names: vec![added.clone()], actor: actor() }) {
                    self.removed.insert(added.to_string());
                }
            }
            0..14 => self.send(luck.choice(["restart", "repair", "repair", "note"]).unwrap(), &[node]),
            14..18 => self.send(luck.choice(["restart", "repair", "note"]).unwrap(), &[0, 1, node]),
            18..20 => {
                _ = self.command(Command::Workflow { name: "repair".into(), inputs: Default::default() })
            }
            20..66 if !self.running.is_empty() => {
                self.end(luck.usize(..self.running.len()), luck.usize(..6) > 0)
            }
            20..72 => self.wait(luck.i64(1..6)),
            72..84 => {
                let verbs =
                    [Verb::Approve, Verb::Approve, Verb::Retry, Verb::Retry, Verb::Cancel, Verb::Reject];
                self.intervene(luck.choice(verbs).unwrap(), luck.usize(..4));
            }
            84..86 => {
                if self.command(Command::Pause { scope, until: None, actor: actor() }) {
                    self.paused.push(format!("n{node}"));
                }
            }
            86..91 => self.resume_all(),
            91..95 => {
                self.running.clear();
                let mut stored = Stored::of(self.stored());
                stored.compile_versions(self.core.template(), |version| self.versions.get(&version).cloned());
                self.running.clear();
                let startup = Startup { settings: SETTINGS, now: at(self.now), ..Startup::default() };
                self.core = Core::open(self.core.template().clone(), stored, &startup);
                self.wait(0);
            }
            95..97 => {
                let is_safe = Stored::of(self.stored()).abandoned_by(&other).next().is_none();
                if is_safe && self.update.is_none() && self.core.obstacle_to(&other).is_none() {
                    self.change_to(other, true);
                }
            }
            _ => {
                let names = self.core.template().graph.node_names();
                let goes = |name: &&crate::value::Text| {
                    other.graph.node_named(name).is_none() || ***name == format!("n{node}")
                };
                let outdated: Vec<_> = names.filter(goes).cloned().collect();
                let names = outdated.iter().map(|it| it.to_string()).collect();
                let template = other.bundle.clone().into();
                if self.command(Command::Update {
                    outdated,
                    destroy_adopted: true,
                    resume: true,
                    template,
                    caused_by: None,
                }) {
                    self.update = Some((other, names));
                }
            }
        }
        self.follow_up();
    }

    fn resume_all(&mut self) {
        for node in std::mem::take(&mut self.paused).into_iter().map(|it| Some(it.into())).chain([None]) {
            self.command(Command::Resume { scope: Scope { node, policy: None }, actor: actor() });
        }
    }

    /// What an engine does between two inputs.
    fn follow_up(&mut self) {
        let is_cut = self.cuts.bool();
        self.look(is_cut);
        if let Some((program, _)) = self.update.clone().filter(|_| self.core.awaited_template().is_some()) {
            if self.core.obstacle_to(&program).is_none() {
                self.change_to(program, false);
                self.command(Command::FinishUpdate { refusal: None });
            } else {
                assert!(
                    self.core.running() > 0 || self.core.deadline().is_some(),
                    "an update waits for nothing"
                );
            }
            self.look(true);
        }
        self.core.apply(Input::Checkpoint);
        if self.cuts.usize(..8) == 0 && self.core.is_at_rest() {
            let open = |core: &Core| {
                core.open_runs()
                    .map(|it| format!("{} {} {} {:?}", it.seq, it.node, it.status, it.reason))
                    .collect::<Vec<_>>()
            };
            let before = open(&self.core);
            self.change_to(self.core.template().clone(), false);
            let changed: Vec<_> = before.into_iter().zip(open(&self.core)).filter(|(a, b)| a != b).collect();
            assert_eq!(changed, [], "the stored state is not the whole state");
            self.look(false);
        }
    }

    fn look(&mut self, commits: bool) {
        let batch = if commits { self.core.take() } else { self.core.take_effects() };
        if commits {
            let through_json =
                serde_json::from_str(&serde_json::to_string(&batch.commit.changes).unwrap()).unwrap();
            self.disk.add(Changes { history: batch.commit.changes.history, ..through_json }).unwrap();
            self.disk.prune();
        }
        if self.update.take_if(|_| !self.core.has_deployment()).is_some() {
            self.being_replaced.clear();
        }
        for entry in batch.publications {
            self.published.push(match entry {
                Entry::Decision(it) => {
                    let line = format!("{} {} {}", it.trigger, it.node, it.outcome);
                    self.decisions.extend(
                        it.run.as_ref().and_then(|run| Run::seq_in(&run.id)).map(|seq| (seq, it.clone())),
                    );
                    line
                }
                Entry::Run(run) => {
                    let line = format!("{} {} {:?}", run.seq, run.status, run.reason);
                    self.check_ended(&run);
                    self.ended.insert(run.seq, run);
                    line
                }
                Entry::Notice(it) => it.reason,
            });
        }
        for job in self.core.scheduler.jobs().filter(|it| it.trigger().is_some()) {
            self.data.insert(job.run.seq, job.frame.data.to_string());
        }
        for order in batch.steps {
            self.check_step(order);
        }
        for run in batch.cancels {
            self.running.retain(|it| it.run != run);
            self.core.apply(Input::Result(run, StepResult::ended(Status::Interrupted, "cancelled")));
            self.look(commits);
        }
    }

    fn check_ended(&self, run: &Run) {
        assert!(run.steps.iter().all(|it| !it.status.is_open()) && run.waiting_for.is_none(), "{run:#?}");
        let status_of =
            |operation: &str| run.steps.iter().find(|it| &*it.operation == operation).map(|it| it.status);
        if status_of("on_failure").is_some_and(|it| !matches!(it, Status::Skipped | Status::Cancelled)) {
            assert!(run.status.is_failure(), "on_failure ran although the run is {}", run.status);
        }
        for step in
            run.steps.iter().filter(|it| it.operation.starts_with("verify") && it.status == Status::Succeeded)
        {
            let is_evidence = |(node, is_ill, time): &(String, bool, Timestamp)| {
                **node == *run.node && !is_ill && (step.started..=step.ended).contains(&Some(*time))
            };
            assert!(self.reports.iter().any(is_evidence), "{} was verified with no report", run.node);
        }
    }

    /// Works out from nothing whether a guard should keep a remedy from the node.
    fn has_obstacle(&self, node: &str) -> bool {
        let view = self.core.view();
        let guard = &self.core.program.matcher.guards[0];
        let is_ill = |it: &_| view.attribute_named(*it, "ill") == crate::value::Value::Bool(true);
        let is_victim = |it| {
            guard.root_cause.is_some()
                && view.graph.reachable(it, crate::tosca::template::Side::Target).iter().any(is_ill)
        };
        let node = view.graph.node_named(node).unwrap();
        let is_near = |it| {
            guard.group_by.is_none() || view.attribute_named(it, "zone") == view.attribute_named(node, "zone")
        };
        let ill = view.graph.nodes().filter(|it| is_ill(it) && !is_victim(*it) && is_near(*it)).count();
        is_victim(node) || guard.storm.as_ref().is_some_and(|it| ill > it.over.of(|| 0))
    }

    fn check_step(&mut self, order: StepOrder) {
        let node = order.node.to_string();
        let operation = order.operation.to_string();
        let is_first = !self.started.iter().any(|it| (it.0, it.1) == (order.run, order.attempt));
        let run = self.core.run_numbered(order.run);
        let is_resumed =
            run.is_some_and(|it| it.steps.iter().any(|it| it.ended.is_some() || !it.status.is_open()));
        if is_first && !is_resumed && run.is_some_and(|it| it.trigger.is_some()) {
            assert!(
                !self.has_obstacle(&node),
                "{operation} started on {node} although the cause lies elsewhere"
            );
        }
        assert!(self.started.insert((order.run, order.attempt, operation.clone())), "a step started twice");
        assert!(
            self.running.iter().all(|it| it.node != order.node),
            "two steps overlap on {node}: {:#?}",
            self.published.last_chunk::<12>()
        );
        let is_handler = run.is_some_and(|it| it.ending.is_some());
        assert!(
            is_handler || !self.removed.contains(&node),
            "{operation} started on {node}, which was removed"
        );
        assert!(
            operation == "Care.tidy" || !self.cancelled.contains(&*order.data),
            "{operation} started after its run was cancelled"
        );
        if is_first && !is_resumed && operation.starts_with("Care.") {
            assert!(
                order.event.is_none() || !self.paused.contains(&node),
                "{operation} started on a paused node"
            );
            assert!(
                self.update.iter().all(|it| !it.1.contains(&node)),
                "{operation} started during the update of {node}"
            );
        }
        // A run that had the node before the update may finish first, but none comes between the update's steps.
        if operation.starts_with("Care.") {
            assert!(!self.being_replaced.contains(&node), "{operation} ran amid the update of {node}");
        } else if self.update.iter().any(|it| it.1.contains(&node)) {
            self.being_replaced.insert(node.clone());
        }
        self.published.push(format!("{} {node} {operation}", order.run));
        self.running.push(order);
        let begun = self.core.open_runs().filter(|it| it.trigger.is_some() && it.status == Status::Running);
        assert!(
            begun.map(|it| &it.node).collect::<BTreeSet<_>>().len() <= 2,
            "a guard's slots were exceeded"
        );
        assert!(self.running.len() <= SETTINGS.workers, "more steps than workers");
    }

    /// With every obstacle gone, all ends, and every node can be acted on again.
    fn wind_down(&mut self) {
        self.can_hear = true;
        for _ in 0..300 {
            for node in 0..MOST_NODES + MOST_ADDED {
                self.report(node, false);
                self.follow_up();
                self.alert(node, "resolved");
                self.follow_up();
            }
            self.resume_all();
            self.follow_up();
            match (
                self.running.is_empty(),
                self.core.open_runs().count() + usize::from(self.core.has_deployment()),
            ) {
                (true, 0) => break,
                (true, _) => self.wait(20),
                (false, _) => self.end(0, true),
            }
            self.follow_up();
        }
        assert_eq!(self.core.open_runs().map(|it| (&it.node, &it.reason)).next(), None, "a run never ends");
        assert!(self.core.is_idle() && self.core.waiting() == [0, 0], "a client or a worker is left waiting");
        let is_left = |it: &StateEntry| matches!(it, StateEntry::Workflow(_) | StateEntry::Deployment(_));
        assert!(
            !self.stored().state_entries.iter().filter_map(|it| it.1.as_ref()).any(is_left),
            "an execution never ends"
        );
        let graph = &self.core.program.graph;
        let nodes: Vec<usize> = graph.node_names().filter_map(|it| it[1..].parse().ok()).collect();
        let expected = nodes.len() + 1;
        assert!(self.removed.iter().all(|it| graph.keyed(it).is_none()), "a removed node is left");
        assert_eq!(self.stored().nodes.iter().filter(|it| !it.node.contains('/')).count(), expected);
        assert!(!self.core.has_earlier_versions(), "a version is left");
        for node in nodes {
            self.wait(20);
            self.send("note", &[node]);
            self.follow_up();
            self.wait(3);
            self.follow_up();
            self.intervene(Verb::Approve, 0);
            self.follow_up();
            assert_eq!(self.running.len(), 1, "n{node} is left held");
            self.end(0, true);
        }
    }
}

#[test]
fn executions_keep_their_promises_wherever_the_engine_stops_and_batches_are_cut() {
    let seeds: u64 = std::env::var("SIMULATION_SEEDS").map_or(100, |it| it.parse().unwrap());
    let versions =
        |guard| (2..=MOST_NODES).map(|nodes| [false, true].map(|it| program(guard, nodes, it))).collect();
    let (programs, mut steps): ([Vec<_>; 9], _) = (GUARDS.map(versions), 0);
    let first: u64 = std::env::var("SIMULATION_FIRST_SEED").map_or(0, |it| it.parse().unwrap());
    for seed in first..first + seeds {
        // Printed only if the test fails.
        println!("seed {seed}");
        let [first, second] = [seed, !seed].map(|cuts| {
            let mut world = World::new(programs[seed as usize % GUARDS.len()].clone(), cuts);
            let mut luck = Rng::with_seed(seed);
            world.wait(0);
            (0..180).for_each(|_| world.play(&mut luck));
            world.wind_down();
            steps += world.started.len();
            world.published
        });
        let same = first.iter().zip(&second).take_while(|(a, b)| a == b).count();
        let rest =
            |all: &[String]| all[same.saturating_sub(12)..].iter().take(16).cloned().collect::<Vec<_>>();
        assert_eq!(rest(&first), rest(&second), "the same inputs were decided otherwise");
    }
    assert!(steps as u64 > 60 * seeds, "only {steps} steps started");
}
