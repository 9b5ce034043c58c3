//! What each guard does, on a virtual clock where one will do.

use crate::support::engine::Engine;
use crate::support::site::{FLEET, Site, guarded, timeline};
use crate::support::{ROOT, assert_has, columns, wait_until};

const WORK: &str = r#""event":"work","nodes":["web-1"]"#;
const WORK_ALL: &str = r#""event":"work""#;

fn outcomes(properties: &str, envelopes: &[(u32, &str)]) -> String {
    columns(&Site::new(&guarded(properties)).replay(&timeline(envelopes)), &["outcome"]).join(" ")
}

#[test]
fn a_cooldown_covers_every_governed_trigger_on_its_node() {
    let restart = r#""event":"cpu.high","nodes":["web-1"],"attributes":{"web-1":{"cpu":99}}"#;
    let decisions = Site::new(&guarded("cooldown: 1 m")).replay(&timeline(&[
        (0, WORK),
        (59, restart),
        (59, WORK_ALL),
        (60, restart),
    ]));
    assert_eq!(columns(&decisions, &["outcome"]), ["fired", "guarded", "guarded", "fired", "fired", "fired"]);
    assert_eq!(decisions[1]["reason"], "care: cooldown of 1 m, with 1 s left");
}

#[test]
fn a_rate_limit_holds_in_any_span() {
    let envelopes = [(0, WORK), (50, WORK_ALL), (60, WORK), (61, WORK), (110, WORK)];
    assert_eq!(
        outcomes("rate_limit: { count: 2, per: 60 s }", &envelopes),
        "fired fired guarded guarded fired guarded fired"
    );
}

#[test]
fn old_events_are_dropped_and_old_values_are_unknown() {
    assert_eq!(
        outcomes("max_event_age: 30 s", &[(100, WORK), (69, WORK), (70, WORK)]),
        "fired guarded fired"
    );
    let check = r#""event":"cpu.high","nodes":["web-1"]"#;
    let envelopes = [(0, r#""attributes":{"web-1":{"cpu":99}}"#), (29, check), (31, check)];
    assert_eq!(outcomes("stale_after: 30 s", &envelopes), "fired condition_unknown");
}

#[test]
fn pick_takes_the_first_and_a_cooldown_does_not_pass_the_choice_on() {
    let loads = r#""event":"work","attributes":{"web-2":{"cpu":7},"web-3":{"cpu":5}}"#;
    let envelopes = [(0, loads), (1, WORK_ALL)];
    assert_eq!(
        outcomes("pick: { order_by: cpu }, cooldown: 1 m", &envelopes),
        "guarded guarded fired guarded guarded guarded"
    );
    assert_eq!(outcomes("pick: { count: 1, order_by: -cpu }", &envelopes[..1]), "guarded fired guarded");
}

#[test]
fn a_guard_governs_its_own_triggers_those_it_names_or_those_on_its_targets() {
    let twice = timeline(&[(0, WORK_ALL), (1, WORK_ALL)]);
    for (guard, second) in [
        ("targets: [ web-2 ], properties: { cooldown: 1 h }", "fired guarded fired"),
        ("properties: { cooldown: 1 h, triggers: [ heal/work ] }", "guarded guarded guarded"),
        ("properties: { cooldown: 1 h, triggers: [ restart ] }", "fired fired fired"),
        (
            "properties: { cooldown: 1 h }, triggers: { own: { event: other, action: [] } }",
            "fired fired fired",
        ),
    ] {
        let site = Site::new(&format!("{FLEET}    - care: {{ type: cuelight.policies.Guard, {guard} }}\n"));
        assert_eq!(columns(&site.replay(&twice)[3..], &["outcome"]).join(" "), second, "{guard}");
    }
}

#[test]
fn shadow_runs_nothing_and_validate_names_what_it_silences() {
    let site = Site::adopted(&guarded("mode: shadow"));
    assert_has(&site.problems(), "run nothing: heal/restart, heal/work");
    assert_eq!(
        columns(&site.records("notify -e cpu.high --node web-1 --set web-1.cpu=99"), &["outcome"]),
        ["shadow"]
    );
    assert!(site.history("run").is_empty());
}

#[test]
fn a_slip_in_a_guard_is_an_error_at_its_line() {
    for (properties, cause) in [
        ("cooldwn: 1 m", "did you mean `cooldown`"),
        ("cooldown: soon", "30 s"),
        ("max_concurrent: 0", "a count from 1"),
        ("max_unavailable: 120%", "a count from 1"),
        ("rate_limit: { count: 3 }", "`per`"),
        ("triggers: [ restrat ]", "did you mean `restart`"),
        ("pick: { order_by: 'cpu +' }", "`pick.order_by`, column"),
        ("approval_timeout: 1 h", "`approval: true`"),
        ("mode: dry", "shadow"),
        ("cooldown: { get_attribute: [ web-1, note ] }", "cannot follow attributes"),
    ] {
        let site = Site::new(&guarded(properties));
        let line = FLEET.lines().count() + 2;
        assert_has(&site.problems(), &format!("error {line} "));
        assert_has(&site.problems(), cause);
    }
}

#[test]
fn guards_work_in_tosca_2_and_with_their_types_imported() {
    let site = Site::new(
        "tosca_definitions_version: tosca_2_0
imports: [ url: cuelight-types.yaml ]
node_types: { App: {} }
service_template:
  node_templates: { web-1: { type: App } }
  policies:
    - care:
        type: cuelight.policies.Guard
        properties: { cooldown: 1 m, max_concurrent: 2, max_unavailable: 25% }
        triggers: { work: { event: work, action: [] } }
",
    );
    site.run(&format!("cp '{ROOT}/policies/cuelight-types.yaml' .")).ok();
    assert_eq!(columns(&site.replay(&timeline(&[(0, WORK), (1, WORK)])), &["outcome"]), ["fired", "guarded"]);
}

#[test]
fn a_cooldown_outlives_the_process_and_a_changed_template() {
    let site = Site::adopted(&guarded("cooldown: 1 h"));
    site.cuelight("notify -e work --node web-1").ok();
    site.write(
        "service.yaml",
        site.read("service.yaml").replace("    web-1:", "    web-0: { type: Server }\n    web-1:"),
    );
    let _engine = Engine::ready(&site, "");
    assert_eq!(
        columns(&site.records("notify -e work --node web-0 --node web-1"), &["outcome"]),
        ["fired", "guarded"]
    );
}

#[test]
fn a_retry_keeps_the_runs_id_and_skips_what_has_succeeded() {
    let template = guarded("retries: 2, retry_backoff: 10 ms").replace(
        "[ call_operation: Care.work ]",
        "[ call_operation: Care.restart, call_operation: Care.work ]",
    );
    let site = Site::adopted(&template);
    site.write("work.sh", "echo $CUELIGHT_RUN_ID $CUELIGHT_ATTEMPT >>tries; [ $CUELIGHT_ATTEMPT = 3 ]");
    let id = site.records("notify -e work --node web-1")[0]["run"]["id"].as_str().unwrap().to_owned();
    assert_eq!(site.lines("tries"), [1, 2, 3].map(|attempt| format!("{id} {attempt}")));
    assert_eq!(site.lines("acts"), ["web-1 Care.restart"]);
    assert_has(&site.cuelight(&format!("runs show {id}")).ok(), "attempt 2 failed: Care.work: exit status 1");
}

#[test]
fn on_interrupt_retry_runs_again_after_a_crash() {
    let site = Site::new(&guarded("on_interrupt: retry, retry_backoff: 10 ms"));
    site.write("work.sh", "echo $CUELIGHT_ATTEMPT >>tries; [ $CUELIGHT_ATTEMPT = 2 ] || sleep 100");
    let engine = Engine::ready(&site, "");
    engine.post("/v1/events", &format!("{{{WORK}}}"));
    wait_until("it has begun", || site.lines("tries") == ["1"]);
    drop(engine);
    let _engine = Engine::ready(&site, "");
    wait_until("it has succeeded", || columns(&site.history("run"), &["status"]) == ["succeeded"]);
    assert_eq!(site.lines("tries"), ["1", "2"]);
}

#[test]
fn max_failures_drops_everything_until_resume() {
    let site = Site::adopted(&guarded("max_failures: 2, max_concurrent: 1"));
    site.write("work.sh", "false");
    site.cuelight("notify -e work").refused();
    assert_eq!(columns(&site.history("run"), &["status"]), ["failed", "failed", "cancelled"]);
    assert_has(&site.cuelight("notify -e work --node web-3").ok(), "care: max_failures");
    site.write("work.sh", "true");
    assert_has(
        &site.run("cuelight resume --policy heal; cuelight notify -e work --node web-3").ok(),
        "succeeded",
    );
}

#[test]
fn a_failed_node_keeps_its_place_until_it_is_mended_and_what_waited_is_rechecked() {
    let site = Site::adopted(&guarded("max_unavailable: 1"));
    site.write("log.sh", "false");
    let said = site
        .cuelight("notify -e cpu.high --set web-1.cpu=99 --set web-2.cpu=99 --set web-3.cpu=99")
        .refused();
    assert_has(&said, "web-3 queued: care: waits under max_unavailable of 1");
    assert_eq!(site.cuelight("pause --list").ok(), "care: web-1 is unavailable\n");
    site.write("log.sh", "true");
    site.run("cuelight attr set web-2 cpu 5; cuelight notify -e work --node web-1").ok();
    let runs = site.history("run");
    assert_eq!(
        columns(&runs, &["node", "status"]),
        ["web-1 failed", "web-2 cancelled", "web-3 succeeded", "web-1 succeeded"]
    );
    assert_has(runs[1]["reason"].as_str().unwrap(), "no longer holds: cpu = 5, needs > 90");
}

#[test]
fn an_inline_workflow_runs_once_although_its_runs_take_turns() {
    let workflow = "  workflows: { note: { steps: { one: { target: web-1, activities: [ call_operation: Care.restart ] } } } }\n";
    let site = Site::adopted(
        &(guarded("max_concurrent: 1")
            .replace("[ call_operation: Care.work ]", "[ inline: note, call_operation: Care.work ]")
            + workflow),
    );
    site.write("work.sh", "echo $CUELIGHT_NODE >>acts");
    site.run("timeout 60 cuelight notify -e work").ok();
    assert_eq!(site.lines("acts"), ["web-1 Care.restart", "web-1", "web-2", "web-3"]);
}
