//! `runs`, `pause` and `resume`.

use crate::support::engine::Engine;
use crate::support::site::{FLEET, Site, guarded};
use crate::support::{assert_has, columns, is_alive, wait_until};

fn run_of(site: &Site, flags: &str) -> String {
    let decisions =
        crate::support::site::json_lines(&site.cuelight(&format!("notify {flags} --format json")).out);
    decisions[0]["run"]["id"].as_str().unwrap().to_owned()
}

#[test]
fn an_approval_runs_once_and_records_who_gave_it() {
    let site = Site::adopted(&guarded("approval: true"));
    let said = site.cuelight("notify -e cpu.high --node web-1 --set web-1.cpu=99").ok();
    assert_has(&said, "awaiting_approval");
    let id = site.records("runs --awaiting")[0]["id"].as_str().unwrap().to_owned();
    assert!(said.contains(&id) && site.lines("acts").is_empty(), "{said}");
    site.run(&format!("SUDO_USER=on-call cuelight runs approve {id} --reason 'it is stuck'")).ok();
    assert_eq!(site.lines("acts"), ["web-1 Care.restart"]);
    assert_has(&site.cuelight(&format!("runs show {id}")).ok(), "approve by on-call: it is stuck");
    assert_eq!(columns(&site.history("decision"), &["outcome"]), ["fired"]);
    assert_has(&site.cuelight(&format!("runs approve {id}")).refused(), "has ended as succeeded");
    assert_has(&site.cuelight("runs approve nonsense").refused(), "there is no run");
}

#[test]
fn an_approval_is_rechecked_rejected_or_expires() {
    let site = Site::adopted(&guarded("approval: true, recheck: false"));
    let [first, second] =
        [1, 2].map(|it| run_of(&site, &format!("-e cpu.high --node web-{it} --set web-{it}.cpu=99")));
    assert_has(
        &site.run(&format!("cuelight attr set web-1 cpu 3; cuelight runs approve {first}")).refused(),
        "no longer holds",
    );
    assert_has(&site.cuelight(&format!("runs reject {second}")).ok(), "cancelled: rejected by");
    assert_has(&site.cuelight(&format!("runs retry {second}")).refused(), "only a run that began");
    assert!(site.lines("acts").is_empty());

    let site = Site::new(&guarded("approval: true, approval_timeout: 200 ms"));
    let _engine = Engine::ready(&site, "");
    run_of(&site, "-e work --node web-1");
    wait_until("it has expired", || columns(&site.history("run"), &["reason"]) == ["the approval expired"]);
}

#[test]
fn a_retry_by_hand_has_the_events_data() {
    let site = Site::adopted(FLEET);
    site.write(
        "work.sh",
        "cat $CUELIGHT_EVENT_FILE >>seen; echo \" $CUELIGHT_ATTEMPT\" >>seen; test -e mended",
    );
    site.write("data", "payload");
    let id = run_of(&site, "-e work --node web-1 -n data");
    site.cuelight(&format!("runs retry {id}")).refused();
    site.run(&format!("touch mended; cuelight runs retry {id}")).ok();
    assert_eq!(site.lines("seen"), ["payload 1", "payload 2", "payload 3"]);
    assert_eq!(
        columns(&site.records("runs list --node web-1"), &["id", "status"]),
        [format!("{id} succeeded")]
    );
}

#[test]
fn cancel_ends_a_queued_run_and_a_running_process() {
    let site = Site::new(FLEET);
    site.write("work.sh", "echo $$ >>pids; sleep 100");
    let engine = Engine::ready(&site, "--workers 1");
    engine.post("/v1/events", r#"{"event":"work","nodes":["web-1","web-2"]}"#);
    wait_until("it has begun", || site.read("pids").ends_with('\n'));
    for id in columns(&site.records("runs"), &["id"]).iter().rev() {
        assert_has(&site.cuelight(&format!("runs cancel {id}")).ok(), "cancelled by");
    }
    assert!(site.lines("pids").len() == 1 && !is_alive(&site.read("pids")));
}

#[test]
fn a_pause_covers_a_node_a_policy_or_everything() {
    let site = Site::adopted(FLEET);
    let outcomes = || columns(&site.records("notify -e work"), &["outcome"]).join(" ");
    site.cuelight("pause --node web-2 --reason 'new disk'").ok();
    assert_eq!(outcomes(), "fired guarded fired");
    for scope in ["--policy heal", ""] {
        site.cuelight(&format!("pause {scope}")).ok();
        assert_eq!(outcomes(), "guarded guarded guarded");
        assert_has(&site.cuelight(&format!("resume {scope}")).err, "still in force");
        assert_eq!(outcomes(), "fired guarded fired");
    }
    assert_has(&site.cuelight("pause --list").ok(), "paused the node web-2: new disk");
    site.cuelight("resume --node web-2").ok();
    assert_eq!(outcomes(), "fired fired fired");
    assert_eq!(
        columns(&site.history("notice"), &["cause"]),
        ["paused", "paused", "resumed", "paused", "resumed", "resumed"]
    );
    assert_has(&site.cuelight("pause --node wbe-2").refused(), "did you mean `web-2`");
    assert_has(&site.cuelight("pause --until 2001-01-01").refused(), "has passed");
}

#[test]
fn a_queued_run_waits_for_the_end_of_a_pause() {
    let site = Site::new(FLEET);
    site.write("work.sh", "echo $CUELIGHT_NODE >>begun; until [ -e go ]; do sleep 0.02; done");
    let engine = Engine::ready(&site, "--workers 1");
    engine.post("/v1/events", r#"{"event":"work"}"#);
    site.run("USER=first cuelight pause --node web-2; touch go").ok();
    wait_until("the others have run", || site.lines("begun") == ["web-1", "web-3"]);
    site.run("cuelight pause --node web-2 --for 2s; USER=first cuelight resume --node web-2").ok();
    wait_until("the pause has ended", || site.lines("begun").len() == 3);
}
