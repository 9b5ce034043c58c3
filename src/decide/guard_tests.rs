//! Random events, results, orders and restarts on a virtual clock. The checker knows the guards only
//! as the manual gives them, and sees only what the core publishes and starts.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use super::Input;
use super::{Arrival, Core, Settings, Stored};
use crate::compile::Program;
use crate::format::*;
use crate::ingest::decode;
use crate::store::Pending;

const NODES: usize = 6;
const REQUEST_TIMEOUT: i64 = 20;

/// Times are seconds.
#[derive(Clone, Debug)]
struct Rules {
    /// It governs the nodes from this one on.
    first: usize,
    cooldown: Option<i64>,
    rate: Option<(usize, i64)>,
    concurrent: Option<usize>,
    unavailable_percent: Option<usize>,
    failures: Option<usize>,
    pick: Option<usize>,
    age: Option<i64>,
    stale: Option<i64>,
    approval: Option<i64>,
    retries: Option<usize>,
    retries_interrupted: bool,
    is_shadow: bool,
}

#[derive(Clone, Debug)]
enum Move {
    Event { is_request: bool, nodes: Vec<usize>, age: i64 },
    Alert { node: usize, is_resolved: bool },
    Report { node: usize, is_sick: bool },
    Wait(i64),
    End { which: usize, succeeds: bool },
    Crash(i64),
    Reload,
    Intervene(Verb, usize),
    Pause(Option<usize>),
    Resume(Option<usize>),
}

fn rules() -> impl Strategy<Value = Rules> {
    let limits = (
        weighted(0.3, 1..30i64),
        weighted(0.3, (1..5usize, 1..30i64)),
        weighted(0.4, 1..4usize),
        weighted(0.4, 1..70usize),
        weighted(0.2, 1..4usize),
        weighted(0.15, 1..3usize),
    );
    let others = (
        0..4usize,
        weighted(0.2, 1..10i64),
        weighted(0.15, 5..40i64),
        weighted(0.15, 5..40i64),
        weighted(0.4, 0..3usize),
        any::<bool>(),
        prop::bool::weighted(0.05),
    );
    (limits, others).prop_map(
        |(
            (cooldown, rate, concurrent, unavailable_percent, failures, pick),
            (first, age, stale, approval, retries, retries_interrupted, is_shadow),
        )| {
            Rules {
                first,
                cooldown,
                rate,
                concurrent,
                unavailable_percent,
                failures,
                pick,
                age,
                stale,
                approval,
                retries,
                retries_interrupted,
                is_shadow,
            }
        },
    )
}

fn moves() -> impl Strategy<Value = Move> {
    let verb =
        prop::sample::select(vec![Verb::Approve, Verb::Approve, Verb::Retry, Verb::Reject, Verb::Cancel]);
    prop_oneof![
        5 => (any::<bool>(), prop::collection::vec(0..NODES, 1..6), 0..12i64).prop_map(|(is_request, nodes, age)| Move::Event { is_request, nodes, age }),
        2 => (0..NODES, prop::bool::weighted(0.2)).prop_map(|(node, is_resolved)| Move::Alert { node, is_resolved }),
        2 => (0..NODES, prop::bool::weighted(0.7)).prop_map(|(node, is_sick)| Move::Report { node, is_sick }),
        4 => (1..15i64).prop_map(Move::Wait),
        9 => (0..60usize, prop::bool::weighted(0.65)).prop_map(|(which, succeeds)| Move::End { which, succeeds }),
        2 => (0..10i64).prop_map(Move::Crash),
        1 => Just(Move::Reload),
        4 => (verb, 0..8usize).prop_map(|(verb, which)| Move::Intervene(verb, which)),
        1 => prop_oneof![1 => weighted(0.8, 0..NODES).prop_map(Move::Pause), 3 => weighted(0.5, 0..NODES).prop_map(Move::Resume)],
    ]
}

fn template(guards: &[Rules]) -> String {
    let time = |seconds: Option<i64>| seconds.map(|it| format!("{it} s"));
    let guard = |(index, it): (usize, &Rules)| {
        let mut properties = json!({
            "cooldown": time(it.cooldown),
            "rate_limit": it.rate.map(|(count, per)| json!({ "count": count, "per": time(Some(per)) })),
            "max_concurrent": it.concurrent,
            "max_unavailable": it.unavailable_percent.map(|it| format!("{it}%")),
            "max_failures": it.failures,
            "pick": it.pick.map(|count| json!({ "count": count })),
            "max_event_age": time(it.age),
            "stale_after": time(it.stale),
            "approval": it.approval.is_some(),
            "approval_timeout": time(it.approval),
            "retries": it.retries,
            "on_interrupt": if it.retries_interrupted { "retry" } else { "hold" },
            "mode": if it.is_shadow { "shadow" } else { "enforce" },
        });
        properties.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let targets: Vec<String> = (it.first..NODES).map(|node| format!("n{node}")).collect();
        format!(
            "    - g{index}: {}\n",
            json!({ "type": "cuelight.policies.Guard", "targets": targets, "properties": properties })
        )
    };
    let nodes: String = (0..NODES).map(|node| format!("n{node}: {{ type: Server }}, ")).collect();
    format!(
        "tosca_definitions_version: tosca_simple_yaml_1_3
node_types:
  Server:
    attributes: {{ sick: {{ type: boolean, default: true }} }}
    interfaces:
      Care: {{ operations: {{ stop: a.sh, start: b.sh, ask: {{ implementation: {{ primary: 'nats:ask', timeout: {REQUEST_TIMEOUT} }} }} }} }}
topology_template:
  node_templates: {{ {nodes} }}
  policies:
    - care:
        type: tosca.policies.Root
        triggers:
          restart: {{ event: Sick, condition: sick, action: [ call_operation: Care.stop, call_operation: Care.start ] }}
          ask: {{ event: ask, condition: sick, action: [ call_operation: Care.ask ] }}
{}",
        guards.iter().enumerate().map(guard).collect::<String>()
    )
}

#[derive(Default)]
struct Memory {
    firings: Vec<(i64, usize)>,
    down: BTreeSet<usize>,
    failures: usize,
}

#[derive(Default)]
struct Known {
    asked_at: i64,
    has_fired: bool,
    retried_by_hand: usize,
    started: BTreeSet<(usize, String)>,
    succeeded: BTreeSet<String>,
}

struct World {
    core: Core,
    disk: Pending,
    now: i64,
    guards: Vec<(Rules, Memory)>,
    running: Vec<StepOrder>,
    /// Requests that were open at a crash, with their node and their timeout.
    orphans: Vec<(usize, i64)>,
    sent_at: BTreeMap<u64, i64>,
    runs: BTreeMap<u64, (String, Known)>,
    ended: BTreeMap<u64, EndedRun>,
    reports: BTreeMap<usize, (bool, i64)>,
    paused: BTreeSet<Option<usize>>,
    alerted: BTreeSet<usize>,
}

fn number(node: &str) -> usize {
    node[1..].parse().unwrap()
}

fn at(seconds: i64) -> Now {
    Now { wall: Timestamp::from_second(seconds).unwrap(), engine: EngineTime(seconds * 1_000) }
}

impl World {
    fn new(guards: Vec<Rules>) -> Self {
        let mut core = Core::new(
            Program::from_text(&template(&guards)),
            Settings { workers: 4, ..Settings::default() },
            Header::default(),
        );
        core.adopt_all();
        core.apply(Input::Time(at(100), None));
        let guards = guards.into_iter().map(|it| (it, Memory::default())).collect();
        let (disk, running, orphans, sent_at, runs, ended, reports, paused, alerted) = Default::default();
        Self {
            core,
            disk,
            now: 100,
            guards,
            running,
            orphans,
            sent_at,
            runs,
            ended,
            reports,
            paused,
            alerted,
        }
    }

    fn over(&mut self, node: usize) -> impl Iterator<Item = &mut (Rules, Memory)> {
        self.guards.iter_mut().filter(move |it| node >= it.0.first)
    }

    fn send(&mut self, topic: Topic<'_>, body: serde_json::Value) {
        let body = body.to_string();
        let wall = at(self.now).wall;
        let message = Message { topic, ..Message::envelopes(Source::Http, body.as_bytes(), wall) };
        let arrival = Arrival { source: Some(Source::Http), ..Arrival::internal(wall, None) };
        decode(&message, &mut |envelope| self.core.apply(Input::Envelope(&envelope.unwrap(), &arrival)));
    }

    /// Returns the age of the event that it sent.
    fn make(&mut self, step: &Move) -> i64 {
        let actor = Actor { by: "tester".into(), reason: None };
        let scope =
            |node: &Option<usize>| Scope { node: node.map(|it| format!("n{it}").into()), policy: None };
        match step {
            Move::Event { is_request, nodes, age } => {
                let nodes: Vec<String> = nodes.iter().map(|it| format!("n{it}")).collect();
                self.send(Topic::Envelopes, json!({ "event": if *is_request { "ask" } else { "Sick" }, "nodes": nodes, "time": at(self.now - age).wall }));
                return *age;
            }
            Move::Alert { node, is_resolved } => {
                let status = if *is_resolved { "resolved" } else { "firing" };
                let labels = json!({ "alertname": "Sick", "node": format!("n{node}") });
                self.send(
                    Topic::Alerts("node"),
                    json!({ "alerts": [{ "status": status, "labels": labels, "startsAt": at(0).wall }] }),
                );
            }
            Move::Report { node, is_sick } => {
                self.reports.insert(*node, (*is_sick, self.now));
                self.send(
                    Topic::Envelopes,
                    json!({ "attributes": { format!("n{node}"): { "sick": is_sick } } }),
                );
            }
            Move::Wait(seconds) => {
                self.now += seconds;
                self.core.apply(Input::Time(at(self.now), None));
            }
            Move::End { .. } if self.running.is_empty() => {}
            Move::End { which, succeeds } => {
                let order = self.running.remove(which % self.running.len());
                if *succeeds {
                    self.runs.get_mut(&order.run).unwrap().1.succeeded.insert(order.operation.to_string());
                } else {
                    self.over(number(&order.node)).for_each(|it| _ = it.1.down.insert(number(&order.node)));
                }
                self.core.apply(Input::Result(
                    order.run,
                    if *succeeds { StepResult::succeeded() } else { StepResult::ended(Status::Failed, "no") },
                ));
            }
            Move::Reload => {
                let program = self.core.program.clone();
                let state = self.stored();
                self.core = self.core.succeeded_by(program, state, true);
                self.core.apply(Input::Time(at(self.now), None));
            }
            Move::Crash(seconds) => self.crash(*seconds),
            Move::Intervene(action, which) => {
                let Some((seq, (id, known))) = self.runs.iter_mut().nth_back(*which) else { return 0 };
                let ended = self.ended.get(seq).cloned().map(Box::new);
                self.core.apply(Input::Command(
                    &Command::Intervene {
                        action: *action,
                        run: id.as_str().into(),
                        actor,
                        waits: false,
                        ended,
                    },
                    0,
                ));
                known.retried_by_hand += usize::from(
                    *action == Verb::Retry
                        && matches!(self.core.out.replies.last(), Some((_, Reply::Done(_)))),
                );
            }
            Move::Pause(node) => {
                self.paused.insert(*node);
                self.core
                    .apply(Input::Command(&Command::Pause { scope: scope(node), until: None, actor }, 0));
            }
            Move::Resume(node) => {
                self.paused.remove(node);
                for (_, memory) in &mut self.guards {
                    memory.down.retain(|it| node.is_some_and(|node| node != *it));
                    memory.failures *= usize::from(node.is_some());
                }
                self.core.apply(Input::Command(&Command::Resume { scope: scope(node), actor }, 0));
            }
        }
        0
    }

    fn stored(&self) -> Changes {
        self.disk.clone().into_state().unwrap()
    }

    fn crash(&mut self, seconds: i64) {
        for order in std::mem::take(&mut self.running) {
            let node = number(&order.node);
            self.over(node).for_each(|it| _ = it.1.down.insert(node));
            self.orphans.extend(
                (&*order.operation == "Care.ask").then(|| (node, self.sent_at[&order.run] + REQUEST_TIMEOUT)),
            );
        }
        self.now += seconds;
        let stored = Stored::of(self.stored());
        let startup = Startup { settings: self.core.settings, now: at(self.now), ..Startup::default() };
        self.core = Core::open(self.core.program.clone(), stored, &startup);
        self.core.apply(Input::Time(at(self.now), None));
    }

    /// Returns how many steps it started.
    fn check(&mut self, step: &Move, age: i64) -> usize {
        let batch = self.core.take();
        let through_json =
            serde_json::from_str(&serde_json::to_string(&batch.commit.changes).unwrap()).unwrap();
        self.disk.add(Changes { history: batch.commit.changes.history.clone(), ..through_json }).unwrap();
        let mut chosen = Vec::new();
        for entry in &batch.publications {
            match entry {
                Entry::Decision(decision) if decision.run.is_some() => {
                    chosen.push(number(&decision.node));
                    self.check_decision(decision, age);
                }
                Entry::Run(run) => self.note_end(run, &batch.commit.changes.history),
                _ => {}
            }
        }
        for (rules, _) in self.guards.iter().filter(|_| matches!(step, Move::Event { .. })) {
            assert!(
                chosen.iter().filter(|it| **it >= rules.first).count() <= rules.pick.unwrap_or(NODES),
                "pick"
            );
        }
        let count = batch.steps.len();
        for order in batch.steps {
            self.check_step(order);
        }
        count
    }

    fn check_may_act(&mut self, node: usize, needs_condition: bool) {
        let now = self.now;
        let (is_sick, reported) = self.reports.get(&node).copied().unwrap_or((true, i64::MAX / 2));
        assert!(!self.paused.contains(&None) && !self.paused.contains(&Some(node)), "pause");
        for (rules, memory) in self.over(node) {
            assert!(!rules.is_shadow, "shadow");
            assert!(rules.failures.is_none_or(|most| memory.failures < most), "max_failures");
            assert!(
                !needs_condition || (is_sick && rules.stale.is_none_or(|most| now - reported < most)),
                "recheck or stale_after"
            );
        }
    }

    fn check_decision(&mut self, decision: &Decision, age: i64) {
        let node = number(&decision.node);
        let now = self.now;
        let id = &decision.run.as_ref().unwrap().id;
        self.check_may_act(node, true);
        let seq = Run::seq_in(id).unwrap();
        let is_approval = self.runs.contains_key(&seq);
        let known = &mut self
            .runs
            .entry(seq)
            .or_insert_with(|| (id.to_string(), Known { asked_at: now, ..Known::default() }))
            .1;
        known.has_fired = decision.outcome == Outcome::Fired;
        let has_fired = known.has_fired;
        let asked_at = known.asked_at;
        assert!(
            !has_fired || decision.event_id.is_none() || self.alerted.insert(node),
            "an alert fired twice"
        );
        for (rules, memory) in self.over(node) {
            assert!(rules.age.is_none_or(|most| age <= most), "max_event_age");
            if has_fired {
                let within = |span: i64| memory.firings.iter().filter(move |(time, _)| now - time < span);
                assert!(rules.cooldown.is_none_or(|span| within(span).all(|it| it.1 != node)), "cooldown");
                assert!(rules.rate.is_none_or(|(count, per)| within(per).count() < count), "rate_limit");
                assert!(
                    rules.approval.is_none_or(|timeout| is_approval && now - asked_at < timeout),
                    "approval"
                );
                memory.firings.push((now, node));
            }
        }
    }

    fn note_end(&mut self, run: &Run, rows: &[Row]) {
        let node = number(&run.node);
        for (rules, memory) in self.over(node) {
            memory.down.retain(|it| *it != node || run.status != Status::Succeeded);
            match run.status {
                Status::Cancelled => {}
                Status::Succeeded if rules.failures.is_some_and(|most| memory.failures >= most) => {}
                Status::Succeeded => memory.failures = 0,
                _ => memory.failures += 1,
            }
        }
        let decision = rows.iter().find_map(|row| match &row.entry {
            Entry::Decision(it) if it.tally.seq == run.seq - 1 => Some(it.clone()),
            _ => None,
        });
        self.ended.insert(run.seq, EndedRun { run: run.clone(), decision, data: None });
    }

    fn check_step(&mut self, order: StepOrder) {
        let node = number(&order.node);
        let now = self.now;
        let retries = self.over(node).filter_map(|it| it.0.retries).min().unwrap_or(0);
        let after_crash = self.over(node).map(|it| it.0.retries_interrupted).min() == Some(true);
        let known = &mut self.runs.get_mut(&order.run).unwrap().1;
        let is_first = known.started.is_empty();
        let begins_attempt = known.started.iter().all(|it| it.0 != order.attempt);
        assert!(known.has_fired, "approval");
        assert!(known.started.insert((order.attempt, order.operation.to_string())), "a step started twice");
        assert!(!known.succeeded.contains(&*order.operation), "a retry repeated a finished step");
        assert!(order.attempt <= 1 + retries.max(after_crash.into()) + known.retried_by_hand, "retries");
        if begins_attempt {
            self.check_may_act(node, is_first);
        }
        let orphans = self.orphans.iter().filter(|it| it.1 > now).map(|it| it.0);
        let mut busy: BTreeSet<usize> =
            self.running.iter().map(|it| number(&it.node)).chain(orphans).collect();
        assert!(busy.insert(node), "two operations on one node");
        for (rules, memory) in self.over(node) {
            let busy: BTreeSet<usize> = busy.range(rules.first..).copied().collect();
            let places =
                rules.unavailable_percent.map(|percent| ((NODES - rules.first) * percent / 100).max(1));
            assert!(busy.len() <= rules.concurrent.unwrap_or(NODES), "max_concurrent");
            assert!(busy.union(&memory.down).count() <= places.unwrap_or(NODES), "max_unavailable");
        }
        self.sent_at.insert(order.run, now);
        self.running.push(order);
    }

    /// With every obstacle gone, nothing may be left waiting.
    fn wind_down(&mut self) {
        for _ in 0..500 {
            if self.core.open_runs().next().is_none() {
                return;
            }
            let lifts = self.paused.iter().copied().chain([None]).map(Move::Resume).collect::<Vec<_>>();
            for step in lifts.into_iter().chain([Move::End { which: 0, succeeds: true }, Move::Wait(30)]) {
                self.make(&step);
                self.check(&step, 0);
            }
        }
        panic!("a run waits for ever");
    }
}

#[test]
fn no_course_of_events_results_and_restarts_breaks_a_guard() {
    let cases = std::env::var("PROPTEST_CASES").map_or(250, |it| it.parse().unwrap());
    let config =
        Config { cases, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() };
    let courses = (prop::collection::vec(rules(), 1..3), prop::collection::vec(moves(), 20..80));
    let started = Cell::new(0);
    let outcome = TestRunner::new(config).run(&courses, |(guards, course)| {
        let mut world = World::new(guards);
        world.check(&Move::Wait(0), 0);
        for step in &course {
            let age = world.make(step);
            started.set(started.get() + world.check(step, age));
        }
        world.wind_down();
        Ok(())
    });
    outcome.unwrap();
    assert!(started.get() > 10 * cases as usize, "only {} steps started", started.get());
}
