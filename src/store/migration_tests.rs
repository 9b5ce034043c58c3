//! An instance that the first release left in the middle of its work. `scripts/make-busy-fixture` makes it.

use std::sync::Arc;

use super::{Instance, Store};
use crate::compile::Program;
use crate::decide::{Core, Input};
use crate::format::*;

#[test]
fn format_1_keeps_its_spans_timers_alerts_and_queued_runs() {
    let folder = tempfile::tempdir().unwrap();
    let archive = include_bytes!("../../tests/fixtures/format-1-busy.tar.gz");
    tar::Archive::new(flate2::read::GzDecoder::new(&archive[..])).unpack(folder.path()).unwrap();
    let owner = Instance::at(&folder.path().join("busy")).unwrap().try_own().unwrap().unwrap();
    let stored = Store::open(&owner, 1_000).unwrap().load().unwrap();
    let then = stored.state.header.now;
    let program = Program::from_bundle(stored.state.template.clone().unwrap());
    let timer = stored.state.state_entries.iter().find_map(|it| match it.1 {
        Some(StateEntry::Timer { due, .. }) => Some(EngineTime(due)),
        _ => None,
    });

    // The alert's memory would have run out by the real clock.
    let now = Now { wall: then.wall + jiff::SignedDuration::from_mins(10), engine: then.engine + 600_000 };
    let mut core = Core::open(Arc::new(program.unwrap()), stored, &Startup { now, ..Startup::default() });
    core.apply(Input::Time(now, None));
    let batch = core.take();
    assert!(
        batch
            .commit
            .changes
            .state_entries
            .iter()
            .all(|(key, entry)| entry.is_some() || key.contains("deployment"))
    );
    let ended =
        batch.publications.iter().filter_map(|it| if let Entry::Run(run) = it { Some(run) } else { None });
    let ended: Vec<_> =
        ended.map(|run| (run.trigger.as_deref().or(run.workflow.as_deref()).unwrap(), run.status)).collect();
    // That release did not store how far a workflow had come.
    assert_eq!(ended, [("repair/fix", Status::Interrupted), ("repair", Status::Interrupted)]);
    assert_eq!(
        batch.steps.iter().map(|it| (&*it.node, &*it.operation)).collect::<Vec<_>>(),
        [("b", "Care.restart")]
    );
    assert_eq!(core.deadline(), timer);

    let mut send = |topic, body: &str| {
        let message = Message { topic, ..Message::envelopes(Source::Http, body.as_bytes(), now.wall) };
        core.apply(Input::Message(&message, None));
        core.take()
    };
    assert_eq!(
        send(Topic::Envelopes, r#"{"event":"sample","nodes":["a"]}"#).outcomes[Outcome::Fired as usize],
        1
    );
    let alert = r#"{"alerts":[{"status":"firing","labels":{"alertname":"Down","node":"a"},"startsAt":"2020-01-01T00:00:00Z"}]}"#;
    assert_eq!(send(Topic::Alerts("node"), alert).causes[Cause::Duplicate as usize], 1);
}
