//! `run`, `set`, `wait`, `verify`, `approve`, `if`, `escalate`, `on_failure` and `always`.

use serde_json::{Value, json};

use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats};
use crate::support::site::{IN_SITE, Site};
use crate::support::{assert_has, columns, wait_until};

/// Two nodes, and the trigger `mend` with these keys, under a guard with these properties.
pub fn remedy(properties: &str, keys: &str) -> Site {
    let site = Site::new(&format!(
        "node_types:
  Server:
    derived_from: tosca.nodes.Root
    attributes: {{ ok: {{ type: boolean }}, up: {{ type: boolean, default: true }}, load: {{ type: integer }}, note: {{ type: string }} }}
topology_template:
  node_templates: {{ a: {{ type: Server }}, b: {{ type: Server }} }}
  workflows:
    ask: {{ steps: {{ it: {{ target: a, activities: [ approve: {{}}, run: second.sh ] }} }} }}
    climb: {{ steps: {{ it: {{ target: a, activities: [ escalate: [ [ run: first.sh ], [ run: second.sh ] ], run: third.sh ] }} }} }}
    rest: {{ steps: {{ it: {{ activities: [ wait: 1 m ], on_success: [ then ] }}, then: {{ target: b, activities: [ run: second.sh ] }} }} }}
  policies:
    - care:
        type: cuelight.policies.Guard
        properties: {{ {properties} }}
        triggers:
          mend: {{ event: mend, {keys} }}
    - other:
        type: tosca.policies.Root
        triggers:
          other: {{ event: other, action: [ run: log.sh ] }}
"
    ));
    for name in ["first", "second", "third", "failed", "tidy"] {
        site.write(
            &format!("{name}.sh"),
            format!("{IN_SITE}echo {name} $why >>acts; echo size=7 >>$CUELIGHT_OUTPUTS; . ./work.sh"),
        );
    }
    site
}

const HANDLERS: &str = "on_failure: [ run: { implementation: failed.sh, inputs: { why: { $run: reason } } } ], always: [ run: tidy.sh ]";

fn run_of(site: &Site) -> Value {
    site.history("run").first().cloned().unwrap_or_default()
}

fn steps_of(run: &Value) -> Vec<String> {
    columns(run["steps"].as_array().unwrap(), &["operation", "status"])
}

#[test]
fn a_healthy_value_from_before_the_remedy_verifies_nothing() {
    remedy("", "action: [ run: first.sh, verify: { condition: ok, within: 1 m } ]").passes(
        "
  - name: stale
    steps:
      - { set: { a: { ok: true } }, event: mend, nodes: a, expect: [ waiting_for: verify ok ] }
      - { after: 1m, expect: [ status: failed ] }
  - name: written during the remedy, or sampled then and delivered later
    results: [ takes: 10s ]
    steps:
      - { event: mend, nodes: a }
      - { at: 9s, set: { a: { ok: true } } }
      - { at: 20s, age: 11s, set: { a: { ok: true }, b: { ok: true } }, expect: [ status: running ] }
      - { set: { a: { ok: true } }, expect: [ status: succeeded ] }
  - name: the same value at the same instant, but afterwards
    steps:
      - { set: { a: { ok: true } }, event: mend, nodes: a }
      - { set: { a: { ok: true } }, expect: [ status: succeeded ] }
  - name: an output of the remedy
    results: [ outputs: { ok: true } ]
    steps: [ { event: mend, nodes: a, expect: [ status: succeeded ] } ]",
    );
    for condition in ["up", "'default(load, 0) < 5 & is_set(load)'", "'b:ok'", "'count(nodes(ok)) > 0'"] {
        remedy("", &format!("action: [ verify: {{ condition: {condition}, within: 1 m }} ]")).passes(
            "
  - name: a default, a stand-in, or another node's old value
    steps:
      - { set: { a: { load: 1 }, b: { ok: true } }, event: mend, nodes: a }
      - { after: 59s, expect: [ status: running ] }
      - { set: { a: { load: 1, up: true }, b: { ok: true } }, expect: [ status: succeeded ] }",
        );
    }
}

#[test]
fn a_verify_must_hold_without_a_dip_and_meanwhile_keeps_its_slot_but_not_its_node() {
    remedy("max_concurrent: 1", "action: [ run: first.sh, verify: { condition: ok, within: 5 m, for: 1 m } ]").passes(
        "
  - name: dip
    steps:
      - { event: mend, expect: [ { node: b, waiting_for: max_concurrent } ] }
      - { event: other, expect: [ { trigger: other, status: succeeded, count: 2 } ] }
      - { at: 10s, set: { a: { ok: true } } }
      - { at: 60s, set: { a: { ok: false } } }
      - { at: 61s, set: { a: { ok: true } } }
      - { at: 120s, forbid: [ operation: first.sh ] }
      - { at: 121s, expect: [ { trigger: mend, node: a, status: succeeded }, { operation: first.sh, node: b } ] }
      - { at: 400s, set: { b: { ok: true } } }
      - { at: 421s, expect: [ { trigger: mend, node: b, status: failed } ] }",
    );
}

#[test]
fn the_next_run_waits_for_the_open_one_and_is_rechecked_or_does_not_fire() {
    let keys = "condition: 'load > 5', action: [ run: first.sh, wait: 1 m ]";
    remedy("", keys).passes(
        "
  - name: queue
    steps:
      - { set: { a: { load: 9 } }, event: mend, nodes: a, every: 1s, times: 3, expect: [ { operation: first.sh, count: 1 } ] }
      - { at: 60s, expect: [ { operation: first.sh, count: 1 } ] }
      - { set: { a: { load: 1 } } }
      - { at: 120s, expect: [ { status: cancelled, count: 1 } ], forbid: [ operation: first.sh ] }",
    );
    remedy("while_open: skip", keys).passes(
        "
  - name: skip
    steps:
      - { set: { a: { load: 9 }, b: { load: 9 } }, event: mend, nodes: a }
      - { at: 59s, event: mend, expect: [ { node: a, outcome: guarded, reason: while_open }, node: b ] }
      - { at: 60s, event: mend, expect: [ node: a ] }",
    );
}

#[test]
fn a_ladder_ends_at_a_refusal_or_an_interruption_and_heeds_a_pause_between_its_rungs() {
    let action = "action: [ escalate: [ [ run: first.sh ], [ inline: ask ], [ run: third.sh ] ] ]";
    remedy("retries: 0", &format!("{action}, {HANDLERS}")).passes(
        "
  - name: a rejection in a workflow
    results: [ { operation: first.sh, status: failed } ]
    forbid: [ operation: third.sh, operation: second.sh ]
    steps: [ { event: mend, nodes: a }, { reject: a, expect: [ status: failed, operation: failed.sh, operation: tidy.sh ] } ]
  - name: an expiry
    results: [ { operation: first.sh, status: timed_out } ]
    forbid: [ operation: third.sh ]
    steps: [ { event: mend, nodes: a }, { after: 1h, expect: [ status: failed ] } ]
  - name: an interruption
    results: [ { operation: first.sh, status: interrupted } ]
    steps: [ { event: mend, nodes: a, expect: [ status: interrupted, operation: failed.sh ] } ]
  - name: a cancellation
    results: [ { operation: first.sh, status: failed } ]
    forbid: [ operation: failed.sh, operation: third.sh ]
    steps: [ { event: mend, nodes: a }, { cancel: a, expect: [ status: cancelled, operation: tidy.sh ] } ]
  - name: an alert that resolves while its workflow asks
    results: [ { operation: first.sh, status: failed } ]
    steps:
      - alert: { name: mend, labels: { node: a } }
      - { alert: { name: mend, labels: { node: a }, status: resolved }, expect: [ status: cancelled ] }
  - name: a pause
    results: [ { operation: first.sh, status: failed, takes: 10s }, { operation: second.sh, status: failed } ]
    steps:
      - { event: mend, nodes: a }
      - { pause: {} }
      - { after: 1d, expect: [ waiting_for: paused ] }
      - { resume: {} }
      - { approve: a, expect: [ status: succeeded, operation: third.sh ], forbid: [ operation: failed.sh ] }
  - name: an alert that has resolved before the next rung
    results: [ { operation: first.sh, status: failed, takes: 10s } ]
    forbid: [ operation: third.sh, operation: failed.sh ]
    steps:
      - alert: { name: mend, labels: { node: a } }
      - { pause: {} }
      - { after: 1m, alert: { name: mend, labels: { node: a }, status: resolved }, expect: [ status: succeeded ] }",
    );
}

#[test]
fn a_retry_repeats_neither_a_ladder_that_helped_nor_a_question_that_was_refused() {
    for action in ["escalate: [ [ run: first.sh ], [ run: second.sh ] ], run: third.sh", "inline: climb"] {
        remedy("retries: 1", &format!("action: [ {action} ], {HANDLERS}")).passes(
            "
  - name: retry
    results: [ { operation: first.sh, status: failed }, { operation: third.sh, status: failed } ]
    steps:
      - { event: mend, nodes: a, forbid: [ operation: failed.sh, operation: tidy.sh ] }
      - after: 1s
        expect: [ { operation: third.sh, count: 1 }, { operation: failed.sh, count: 1 }, { operation: tidy.sh, count: 1 } ]
        forbid: [ operation: first.sh, operation: second.sh ]
      - results: [ operation: third.sh ]
        retry: a
        expect: [ operation: third.sh, operation: tidy.sh, status: succeeded ]
        forbid: [ operation: first.sh, operation: failed.sh ]",
        );
    }
    remedy("retries: 3", "action: [ approve: {}, run: first.sh ]")
        .passes("\n  - { name: refused, steps: [ { event: mend, nodes: a }, { reject: a, expect: [ status: failed ] } ] }");
}

#[test]
fn an_inlined_workflow_waits_for_every_run_that_is_still_waiting_or_takes_another_branch() {
    let action = "action: [ if: { condition: ok, then: [ wait: 1 h, inline: rest ], else: [ inline: climb ] }, run: tidy.sh ]";
    remedy("", action).passes(
        "
  - name: branches
    steps:
      - { set: { a: { ok: true }, b: { ok: false } }, event: mend }
      - { at: 1h, forbid: [ operation: second.sh ] }
      - { at: 2h, expect: [ { operation: second.sh, count: 1 }, { operation: third.sh, count: 1 }, { status: succeeded, count: 2 } ] }
  - name: unknown
    steps: [ { event: mend, nodes: a, expect: [ status: failed ], forbid: [ operation: tidy.sh ] } ]",
    );
}

#[test]
fn steps_read_their_run_and_the_history_shows_each_with_its_time_and_result() {
    let action = "action: [
            run: first.sh,
            if: { condition: 'run:outputs.size > 5', then: [ set: { note: { $expr: \"concat(run:id, ' ', event:who)\" } } ], else: [ run: second.sh ] },
            escalate: [ [ verify: { condition: ok, within: 50 ms } ], [ wait: 50 ms, verify: { condition: ok, within: 50 ms } ] ] ]";
    let site = remedy("", &format!("{action}, {HANDLERS}"));
    site.write("data.json", r#"{"who":"{{ 1 + 1 }}"}"#);
    site.cuelight("deploy service.yaml --adopt").ok();
    assert_has(
        &site.cuelight("notify -e mend --node a -n data.json").refused(),
        "rung 2 of 2: verify ok: not met within 0.05 s: ok is not set",
    );
    let run = run_of(&site);
    let id = run_of(&site)["id"].as_str().unwrap().to_owned();
    assert_eq!(
        steps_of(&run).join(", "),
        "run first.sh succeeded, if run.outputs.size > 5 succeeded, set note succeeded, else skipped, run second.sh skipped, \
         rung 1 of 2 failed, verify ok failed, rung 2 of 2 failed, wait 0.05 s succeeded, verify ok failed, \
         on_failure succeeded, run succeeded, always succeeded, run tidy.sh succeeded"
    );
    assert_eq!(
        site.lines("acts"),
        ["first", "failed rung 2 of 2: verify ok: not met within 0.05 s: ok is not set", "tidy"]
    );
    assert_eq!(site.attribute("a note"), format!("{id} {{{{ 1 + 1 }}}}"));
    assert_eq!((&run["cause"], &run["outputs"]), (&json!({ "who": "{{ 1 + 1 }}" }), &json!({ "size": 7 })));
    let time = |key: &str| run["steps"][8][key].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(time("ended").duration_since(time("started")).as_millis() >= 49);
    assert_has(&site.cuelight(&format!("runs show {id}")).ok(), "\n    verify ok  failed  from 20");
    assert_has(&site.cuelight("why mend").ok(), "\n    rung 2 of 2  failed");
    assert_has(&site.cuelight(&format!("runs show {id} --format yaml")).ok(), "who: '{{ 1 + 1 }}'");
}

#[test]
fn a_question_shows_its_alert_outlives_a_crash_and_a_reload_and_raises_events() {
    let site = remedy(
        "",
        &format!(
            "action: [ approve: {{ text: 'Mend {{{{ tosca_name }}}}, {{{{ event:annotations.summary }}}}, {{{{ load }}}}?' }}, run: first.sh ], {HANDLERS}"
        ),
    );
    let told = "told: { event: cuelight.approval.requested, action: [ set: { note: { $expr: 'event:cause.labels.team' } } ] }";
    site.write("service.yaml", format!("{}          {told}\n", site.read("service.yaml")));
    let mut alert = crate::support::alerts::alert("mend", "node", "a");
    (alert["labels"]["team"], alert["annotations"]) = ("shop".into(), json!({ "summary": "it is \"slow\"" }));
    let engine = Engine::ready(&site, "");
    engine.post("/v1/alertmanager", &crate::support::alerts::group(&[alert]));
    assert_eq!(site.attribute("a note"), "shop");
    drop(engine);
    let listed = site.cuelight("runs --awaiting").ok();
    assert_has(&listed, "running, waiting for: approve: Mend a, it is \"slow\", (unknown)?");
    assert_has(&listed, "team=\"shop\"");
    assert_eq!(site.history("decision")[0]["run"]["status"], "running");
    assert_eq!(site.query("nodes(alert_active(mend))"), r#"["a"]"#);
    let engine = Engine::ready(&site, "");
    site.write(
        "service.yaml",
        site.read("service.yaml").replace("run: first.sh ], on_failure", "run: second.sh ], on_failure"),
    );
    site.cuelight("reload").ok();
    let id = run_of(&site)["id"].as_str().unwrap().to_owned();
    assert_eq!(engine.get(&format!("/v1/runs/{id}")).1["cause"]["annotations"]["summary"], "it is \"slow\"");
    site.cuelight("pause").ok();
    assert_has(&site.cuelight(&format!("runs approve {id}")).refused(), "paused");
    site.run(&format!("cuelight resume; cuelight runs approve {id}")).ok();
    assert_eq!(site.lines("acts"), ["first", "tidy"]);
    assert_eq!(columns(&site.records("replay"), &["trigger", "outcome"]), ["mend fired", "told fired"]);
}

#[test]
fn a_verify_of_an_earlier_version_hears_what_is_written_after_the_reload() {
    let site =
        remedy("", "action: [ verify: { condition: 'ok & !alert_active()', within: 1 h }, run: first.sh ]");
    let engine = Engine::ready(&site, "");
    let alert = crate::support::alerts::alert("Slow", "node", "b");
    engine.post("/v1/events", r#"{"event":"mend","nodes":["b"],"attributes":{"b":{"ok":true}}}"#);
    site.write(
        "service.yaml",
        site.read("service.yaml")
            .replace("'ok & ", "'!ok & ")
            .replace("{ a: {", "{ new: { type: Server }, a: {"),
    );
    site.cuelight("reload").ok();
    engine.post("/v1/alertmanager", &crate::support::alerts::group(std::slice::from_ref(&alert)));
    engine.post("/v1/events", r#"{"attributes":{"b":{"ok":true}}}"#);
    drop(engine);
    let engine = Engine::ready(&site, "");
    assert_eq!(run_of(&site)["status"], "running");
    engine
        .post("/v1/alertmanager", &crate::support::alerts::group(&[crate::support::alerts::resolved(alert)]));
    wait_until("it is verified", || site.lines("acts") == ["first"]);
}

#[test]
fn time_in_which_the_engine_could_not_hear_does_not_count_and_a_crash_runs_the_handlers() {
    let site = remedy(
        "",
        &format!("action: [ verify: {{ condition: ok, within: 4 s }}, run: first.sh ], {HANDLERS}"),
    );
    site.write("work.sh", "if mkdir hung 2>/dev/null; then sleep 300; fi");
    let mut nats = Nats::running(NEWEST);
    let flags = format!("--nats {}", nats.url());
    let engine = Engine::ready(&site, &flags);
    engine.post("/v1/events", r#"{"event":"mend","nodes":["a"]}"#);
    nats.stop();
    std::thread::sleep(std::time::Duration::from_secs(5));
    drop(engine);
    nats.start();
    std::thread::sleep(std::time::Duration::from_secs(4));
    let engine = Engine::ready(&site, &flags);
    engine.post("/v1/events", r#"{"attributes":{"a":{"ok":true}}}"#);
    wait_until("the next step hangs", || site.path("hung").exists());
    drop(engine);
    let _engine = Engine::ready(&site, &flags);
    wait_until("the run has ended", || !run_of(&site)["ended"].is_null());
    assert_eq!(run_of(&site)["status"], "interrupted");
    assert_eq!(site.lines("acts"), ["first", "failed the engine stopped while it was running", "tidy"]);
}

#[test]
fn a_restored_backup_holds_a_waiting_run_and_a_command_starts_no_handler() {
    let site = remedy("", &format!("action: [ approve: {{}}, run: first.sh ], {HANDLERS}"));
    site.run("cuelight deploy service.yaml --adopt; cuelight notify -e mend --node a; cuelight backup copy")
        .ok();
    let id = run_of(&site)["id"].as_str().unwrap().to_owned();
    site.run(&format!("cuelight runs reject {id}; cuelight runs approve --restored -p copy")).ok();
    assert_eq!(site.lines("acts"), [""; 0]);
    assert_has(&site.cuelight("runs --awaiting -p copy").ok(), "waiting for: approve");
    let _engine = Engine::ready(&site, "");
    wait_until("the next owner has run the handlers", || site.lines("acts").len() == 2);
}

#[test]
fn a_replay_and_a_back_test_go_through_waits_and_say_what_they_cannot_know() {
    let site = remedy("", "action: [ run: first.sh, wait: 10 ms ]");
    let events =
        crate::support::site::timeline(&[(0, r#""event":"mend""#), (9, r#""event":"mend","nodes":["a"]"#)]);
    assert_eq!(columns(&site.replay(&events), &["node", "outcome"]), ["a fired", "b fired", "a fired"]);
    site.run("cuelight deploy service.yaml --adopt; cuelight notify -e mend").ok();
    assert_has(&site.cuelight("replay service.yaml").ok(), "would have done the same");
    site.write("new.yaml", site.read("service.yaml").replace("wait: 10 ms", "run: second.sh"));
    assert_has(
        &site.cuelight("replay new.yaml").ok(),
        "care/mend goes beyond what the record can tell: it would have come to `run second.sh` 2 times",
    );
    site.run("cuelight replay --export it.test.yaml; cuelight test it.test.yaml").ok();
}

#[test]
fn a_faulty_activity_is_named_at_its_line_with_the_nearest_right_name() {
    let nested = (0..9).fold("wait: 1 s".to_owned(), |inner, _| format!("escalate: [ [ {inner} ] ]"));
    for (activities, message) in [
        ("verfy: { condition: ok, within: 1 m }", "did you mean `verify`?"),
        ("verify: { condition: ok }", "`verify` needs the key `within`"),
        ("verify: { condition: ok, witin: 1 m }", "did you mean `within`?"),
        ("verify: { condition: ok, within: 1 m, for: 2 m }", "it must be shorter"),
        ("verify: { condition: \"load > 'high'\", within: 1 m }", "`load` is an integer"),
        ("verify: ok", "expected a map"),
        ("wait: soon", "`wait` is a time"),
        ("wait: 31 d", "over the limit of 30 d"),
        ("run: [ first.sh ]", "expected the name of a script"),
        ("run: { implementaton: first.sh }", "did you mean `implementation`?"),
        ("set: { load: high }", "`set` cannot write a.load"),
        ("set: { private_address: there }", "address"),
        ("if: { condition: ok, than: [] }", "did you mean `then`?"),
        ("approve: { text: '{{ load' }", "this `{{` is never closed"),
        ("approve: { text: '{{ run:idd }}' }", "`run` has no part `idd`"),
        ("escalate: [ run: first.sh, verify: { condition: ok, within: 1 m } ]", "a rung of its own"),
        ("escalate: []", "a list of lists"),
        (
            "set: { load: { $expr: 'run:outputs.size' } }, run: first.sh",
            "no earlier step gives the output `size`",
        ),
        (
            "run: first.sh, set: { load: { $expr: 'run:outputs.weight' } }",
            "no earlier step gives the output `weight`",
        ),
        (
            "run: { implementation: work.sh, outputs: { size: { type: integer } } }, set: { load: { $run: [ outputs, sise ] } }",
            "did you mean `size`?",
        ),
        (&nested, "over the limit of 8 levels"),
    ] {
        let problems = remedy("", &format!("action: [ {activities} ]")).problems();
        assert!(
            problems.starts_with("error 17 ") && problems.lines().count() == 1,
            "{activities}: {problems}"
        );
        assert_has(&problems, message);
    }
}

#[test]
fn the_activities_serve_in_tosca_2_and_a_templates_own_names_win() {
    let site = Site::new(
        "tosca_definitions_version: tosca_2_0
node_types: { Job: { attributes: { run: { type: map }, note: { type: string } } } }
policy_types:
  Own: { derived_from: cuelight.policies.Guard, properties: { key: { type: integer, default: 7 } } }
service_template:
  node_templates: { job: { type: Job, attributes: { run: { id: mine } } } }
  policies:
    - care:
        type: Own
        properties: { rate_limit: { count: 5, per: 1 h }, storm: { condition: 'alert_active()', over: 3, settle: 0 s } }
        triggers:
          mend:
            event: mend
            action:
              - wait: { implementation: log.sh }
              - if: { condition: { $equal: [ { $default: [ { $event: x }, 1 ] }, 1 ] }, then: [ set: { note: { $expr: 'run:id' } } ] }
",
    );
    assert_has(&site.problems(), "this `key` is the type's own");
    site.run("cuelight deploy service.yaml --adopt; cuelight notify -e mend").ok();
    assert_eq!(
        (site.lines("acts"), site.attribute("job note")),
        (vec!["job wait".to_owned()], "mine".to_owned())
    );
}
