//! A backup that becomes the instance runs nothing again by itself.

use crate::support::alerts::{alert, group};
use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats};
use crate::support::peer::Peer;
use crate::support::site::{FLEET, Site, guarded};
use crate::support::{assert_has, columns, wait_until};

const WAITS: &str = "bash log.sh; until [ -e go ]; do sleep 0.02; done";

fn awaiting(site: &Site) -> Vec<String> {
    columns(&site.records("runs -p copy --awaiting"), &["node"])
}

#[test]
fn open_runs_and_the_backlog_wait_for_one_answer_and_new_events_do_not() {
    for (verb, expected) in [("approve", &["web-1", "web-1", "web-2", "web-3"][..]), ("reject", &["web-1"])] {
        let site = Site::new(&guarded("on_interrupt: retry, retry_backoff: 10 ms"));
        let nats = Nats::running(NEWEST);
        site.write("work.sh", WAITS);
        let flags = format!("--nats {} --workers 1", nats.url());
        let peer = Peer::of(&nats.url());
        let send = |node| peer.store("event.work", &[("Cuelight-Node", node)], "");
        let original = Engine::ready(&site, &flags);
        send("web-1,web-2");
        wait_until("the first is running", || site.lines("acts").len() == 1);
        site.run("cuelight backup copy; touch go").ok();
        send("web-3");
        wait_until("the original has done all", || site.lines("acts").len() == 3);
        drop(original);
        site.run("rm acts; cuelight attr set -p copy web-1 cpu 1").ok();

        // It holds through a crash, too.
        drop(Engine::serve(&site, &format!("-p copy {flags}")).when_ready());
        let _restored = Engine::serve(&site, &format!("-p copy {flags}")).when_ready();
        wait_until("all three are held", || awaiting(&site) == ["web-1", "web-2", "web-3"]);
        send("web-1");
        wait_until("the new event has acted", || site.lines("acts").len() == 1);
        assert_has(&site.cuelight("why -p copy work web-3").ok(), "the original of this backup");
        assert_eq!(site.records(&format!("runs {verb} --restored -p copy")).len(), 3);
        wait_until("nothing is open", || {
            site.records("runs -p copy").iter().all(|it| !it["ended"].is_null())
        });
        let mut acts = site.lines("acts");
        acts.sort();
        assert_eq!(acts, expected.iter().map(|it| format!("{it} Care.work")).collect::<Vec<_>>());
        assert_has(&site.cuelight("runs approve --restored -p copy").refused(), "no run is held");
    }
}

#[test]
fn a_workflow_in_progress_takes_no_further_step_until_it_is_approved() {
    let workflows = "
  workflows:
    repair:
      steps:
        first: { target: web-1, activities: [ call_operation: Care.work ], on_failure: [ undo ] }
        undo: { target: web-2, activities: [ call_operation: Care.restart ], on_success: [ last ] }
        last: { target: web-3, activities: [ call_operation: Care.restart ] }";
    let site = Site::new(&format!(
        "{FLEET}    - fix: {{ type: tosca.policies.Root, targets: [ web-1 ], triggers: {{ fix: {{ event: fix, action: [ inline: repair ] }} }} }}{workflows}"
    ));
    site.write("work.sh", WAITS);
    let original = Engine::ready(&site, "");
    original.post("/v1/events", r#"{"event":"fix"}"#);
    wait_until("the first step is running", || site.lines("acts").len() == 1);
    site.cuelight("backup copy").ok();
    drop(original);
    let _restored = Engine::serve(&site, "-p copy").when_ready();
    assert_eq!(
        (awaiting(&site), site.lines("acts").len()),
        (vec!["web-1".to_owned(), "web-2".to_owned()], 1)
    );
    site.cuelight("runs approve --restored -p copy").ok();
    wait_until("it has ended", || site.records("runs -p copy").iter().all(|it| !it["ended"].is_null()));
    assert_eq!(site.lines("acts")[1..], ["web-2 Care.restart", "web-3 Care.restart"]);
}

#[test]
fn an_alert_that_began_before_the_restore_is_held_and_a_rejected_one_stays_so() {
    let site = Site::adopted(FLEET);
    site.cuelight("backup copy").ok();
    let engine = Engine::serve(&site, "-p copy").when_ready();
    let firing = group(&[alert("work", "node", "web-1")]);
    engine.post("/v1/alertmanager", &firing);
    assert_eq!(awaiting(&site), ["web-1"]);
    site.cuelight("runs reject --restored -p copy").ok();
    engine.post("/v1/alertmanager", &firing);
    assert_eq!(columns(&site.records("runs -p copy"), &["status"]), ["cancelled"]);
}
