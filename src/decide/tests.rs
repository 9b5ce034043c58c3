use jiff::Timestamp;

use super::Input;
use super::{Arrival, Batch, Core, Settings, Stored};
use crate::compile::Program;
use crate::format::{EngineTime, Entry, Header, Now, Source, Startup, Status, StepResult};
use crate::ingest::for_each_envelope;

const TEMPLATE: &str = "
tosca_definitions_version: tosca_simple_yaml_1_3
node_types:
  Server:
    attributes: { cpu: { type: integer, default: 99 } }
    interfaces:
      Care: { operations: { drain: drain.sh, ask: { implementation: { primary: 'nats:ask', timeout: 60 } } } }
topology_template:
  node_templates: { a: { type: Server }, b: { type: Server }, c: { type: Server } }
  policies:
    - care:
        type: tosca.policies.Root
        triggers:
          drain: { event: hot, condition: cpu > 90, action: [ call_operation: Care.drain ] }
          ask: { event: ask, action: [ call_operation: Care.ask ] }
";

fn at(engine: i64) -> Now {
    Now { wall: Timestamp::from_millisecond(engine).unwrap(), engine: EngineTime(engine) }
}

fn core(workers: usize) -> Core {
    let settings = Settings { workers, duplicate_window: 1_000, ..Settings::default() };
    let mut core = Core::new(Program::from_text(TEMPLATE), settings, Header::default());
    core.adopt_all();
    core
}

fn send(core: &mut Core, source: Source, envelopes: &str) -> Batch {
    let arrival = Arrival { source: Some(source), ..Arrival::internal(core.header.now.wall, None) };
    for_each_envelope(envelopes.as_bytes(), 1, &mut |_, it| {
        core.apply(Input::Envelope(&it.unwrap(), &arrival))
    });
    core.take()
}

fn started(batch: &Batch) -> Vec<&str> {
    batch.steps.iter().map(|step| &*step.node).collect()
}

/// A new core from what one batch stored, as after a crash.
fn restarted(core: &Core, batch: Batch, now: i64) -> Core {
    let mut state = batch.commit.changes;
    let startup = Startup { settings: core.settings, now: at(now), ..Startup::default() };
    state.history.retain(|row| row.is_open);
    let mut core = Core::open(core.program.clone(), Stored::of(state), &startup);
    core.apply(Input::Time(at(now), None));
    core
}

#[test]
fn runs_go_in_order_on_a_node_and_side_by_side_up_to_the_workers() {
    let mut core = core(2);
    let first = send(&mut core, Source::Nats, r#"{"event":"hot","nodes":["a"]} {"event":"hot"}"#);
    assert_eq!(started(&first), ["a", "b"]);
    core.apply(Input::Result(first.steps[1].run, StepResult::succeeded()));
    let second = core.take();
    assert_eq!(started(&second), ["c"]);
    core.apply(Input::Result(second.steps[0].run, StepResult::succeeded()));
    assert!(core.take().steps.is_empty(), "`a` is still busy");
    core.apply(Input::Result(first.steps[0].run, StepResult::succeeded()));
    assert_eq!(started(&core.take()), ["a"]);
}

#[test]
fn after_a_crash_what_ran_is_interrupted_and_what_waited_runs() {
    let mut before = core(1);
    let batch = send(&mut before, Source::Nats, r#"{"event":"hot","nodes":["a","b"],"data":{"n":1}}"#);
    let after = restarted(&before, batch, 5).take();
    assert!(
        matches!(&after.publications[..], [Entry::Run(run)] if &*run.node == "a" && run.status == Status::Interrupted)
    );
    assert_eq!((started(&after), &*after.steps[0].data), (vec!["b"], r#"{"n":1}"#));
}

#[test]
fn a_request_that_may_still_run_keeps_its_node_until_its_timeout() {
    let mut before = core(4);
    let batch = send(&mut before, Source::Nats, r#"{"event":"ask","nodes":["a"]}"#);
    let mut core = restarted(&before, batch, 10_000);
    assert_eq!(started(&send(&mut core, Source::Nats, r#"{"event":"hot","nodes":["a","b"]}"#)), ["b"]);
    assert_eq!(core.deadline(), Some(EngineTime(60_000)));
    core.apply(Input::Time(at(60_000), None));
    assert_eq!(started(&core.take()), ["a"]);
}

#[test]
fn an_id_is_a_duplicate_until_a_window_after_its_last_seen_id() {
    let mut core = core(4);
    let mut fires_at = |time| {
        core.apply(Input::Time(at(time), None));
        !send(&mut core, Source::Nats, r#"{"event":"hot","id":"x"}"#).publications.is_empty()
    };
    assert_eq!([0, 900, 1_800, 2_800].map(&mut fires_at), [true, false, false, true]);
}

#[test]
fn a_late_write_from_any_source_does_not_replace_a_newer_one() {
    let mut core = core(4);
    core.apply(Input::Time(at(60_000), None));
    let late = |cpu| format!(r#"{{"attributes":{{"a":{{"cpu":{cpu}}}}},"time":"1970-01-01T00:00:01Z"}}"#);
    send(&mut core, Source::Http, r#"{"attributes":{"a":{"cpu":1}}}"#);
    send(&mut core, Source::Nats, &late(2));
    assert_eq!(core.view().attribute_named(crate::value::EntityId::FIRST, "cpu").to_string(), "1");
    send(&mut core, Source::Http, &late(3));
    assert_eq!(core.view().attribute_named(crate::value::EntityId::FIRST, "cpu").to_string(), "1");
}

#[test]
fn a_repeated_inaction_is_one_record_and_is_published_once() {
    let mut core = core(4);
    let event = |cpu| format!(r#"{{"event":"hot","nodes":["a"],"attributes":{{"a":{{"cpu":{cpu}}}}}}}"#);
    assert_eq!(send(&mut core, Source::Nats, &event(1)).publications.len(), 1);
    let batch = send(&mut core, Source::Nats, &(event(2) + &event(41)));
    assert!(batch.publications.is_empty());
    let [row] = &batch.commit.changes.history[..] else { panic!("{:?}", batch.commit.changes.history) };
    assert!(
        matches!(&row.entry, Entry::Decision(it) if it.tally.count == 3 && it.reason == "cpu = 41, needs > 90")
    );
}

#[test]
fn a_full_queue_pushes_back() {
    let mut core = core(1);
    send(&mut core, Source::Nats, &r#"{"event":"hot"}"#.repeat(3_333));
    assert!(core.has_room());
    send(&mut core, Source::Nats, r#"{"event":"hot"}"#);
    assert!(!core.has_room());
}
