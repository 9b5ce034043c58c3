//! The guards `root_cause`, `storm`, `group_by` and `key`, and the events that guards raise.

use serde_json::{Value, json};

use crate::activities::remedy;
use crate::support::alerts::{alert, group, resolved};
use crate::support::engine::Engine;
use crate::support::site::Site;
use crate::support::{assert_has, columns, wait_until};

/// A database with so many clients, each in one of ten sites.
fn fleet(clients: usize, properties: &str, action: &str) -> Site {
    Site::new(&format!(
                "tosca_definitions_version: tosca_2_0
capability_types: {{ Serves: {{}} }}
relationship_types: {{ Needs: {{}} }}
node_types:
  Server:
    attributes: {{ site: {{ type: integer }}, ok: {{ type: boolean }} }}
    capabilities: {{ service: Serves }}
    requirements: [ dependency: {{ capability: Serves, relationship: Needs }} ]
service_template:
  node_templates:
    db: {{ type: Server }}
    client: {{ type: Server, count: {clients}, attributes: {{ site: {{ $expr: '$node_index % 10' }} }}, requirements: [ dependency: db ] }}
    found: {{ type: Server, requirements: [ dependency: db ] }}
  policies:
    - fleet: {{ type: cuelight.policies.Discovery, targets: [ found ] }}
    - care:
        type: cuelight.policies.Guard
        properties: {{ {properties} }}
        triggers: {{ mend: {{ event: Down, action: [ {action} ] }} }}
"
    ))
}

fn clients(numbers: std::ops::Range<usize>) -> Vec<Value> {
    numbers.map(|it| alert("Down", "node", &format!("client_{it}"))).collect()
}

fn over(alerts: Vec<Value>) -> Vec<Value> {
    alerts.into_iter().map(resolved).collect()
}

#[test]
fn only_the_database_is_mended_and_nothing_in_a_storm_also_across_a_crash() {
    let guard = "rate_limit: { count: 5, per: 1 h },
          root_cause: { condition: 'alert_active()', settle: 3 s }, storm: { condition: 'alert_active()', over: 50%, settle: 3 s }";
    let site = fleet(40, guard, "run: log.sh");
    let engine = Engine::ready(&site, "");
    let reasons = || columns(&site.records("runs --status queued"), &["reason"]);
    engine.post("/v1/alertmanager", &group(&clients(0..40)));
    engine.post("/v1/alertmanager", &group(&[alert("Down", "node", "db")]));
    wait_until("the database is mended", || site.lines("acts") == ["db run log.sh"]);
    drop(engine);
    let engine = Engine::ready(&site, "");
    assert_eq!(
        reasons(),
        vec!["care: root_cause: waits while db, which is upstream, meets `alert_active()`"; 40]
    );
    let tried = engine.post("/v1/events?dry_run=true", r#"{"event":"Down","nodes":["client_1"]}"#).1;
    assert_has(
        tried["decisions"][0]["reason"].as_str().unwrap(),
        "would be held: care: root_cause: waits while db",
    );
    engine.post(
        "/v1/alertmanager",
        &group(&[over(vec![alert("Down", "node", "db")]), over(clients(1..40))].concat()),
    );
    wait_until("the client that is still ill is mended", || {
        site.lines("acts").len() == 2 && reasons().is_empty()
    });
    assert_has(&site.cuelight("why mend client_7").ok(), "held by care: root_cause: waits while db");

    let again = |mut alert: Value| {
        alert["startsAt"] = "2021-01-01T00:00:00Z".into();
        alert
    };
    let later = |numbers| clients(numbers).into_iter().map(again).collect::<Vec<_>>();
    engine.post("/v1/alertmanager", &group(&later(10..34)));
    std::thread::sleep(std::time::Duration::from_secs(4));
    assert_eq!(
        reasons(),
        vec!["care: storm: waits while more than 50% of the targets meet `alert_active()`"; 24]
    );
    engine.post("/v1/alertmanager", &group(&over(later(12..34))));
    wait_until("the storm has passed", || site.lines("acts").len() == 4 && reasons().is_empty());
    let mut mended: Vec<String> = site.lines("acts").iter().map(|it| it.replace(" run log.sh", "")).collect();
    mended.sort();
    assert_eq!(mended, ["client_0", "client_10", "client_11", "db"]);
    assert_has(&site.cuelight("why mend client_20").ok(), "held by care: storm");
    assert_has(&site.cuelight("replay service.yaml").ok(), "would have done the same");
}

#[test]
fn each_of_ten_sites_has_two_nodes_down_until_they_are_verified() {
    let site = fleet(
        50,
        "group_by: site, max_unavailable: 40%",
        "run: log.sh, verify: { condition: ok, within: 1 h }",
    );
    let mut engine = Engine::ready(&site, "");
    engine.post("/v1/events", r#"{"event":"Down","nodes":["client"]}"#);
    for (mended, waiting) in [(20, 2), (40, 2), (50, 1)] {
        let running = || site.records("runs --status running");
        wait_until("they verify", || {
            running().iter().filter(|it| it["waiting_for"].is_string()).count() == 10 * waiting
        });
        drop(engine);
        engine = Engine::ready(&site, "");
        let mut groups: Vec<String> =
            running().iter().map(|it| it["scopes"][0]["group"].as_str().unwrap().to_owned()).collect();
        groups.sort();
        assert_eq!(groups, (0..10).flat_map(|it| vec![it.to_string(); waiting]).collect::<Vec<_>>());
        assert_eq!(site.lines("acts").len(), mended);
        let well: serde_json::Map<String, Value> =
            columns(&running(), &["node"]).into_iter().map(|it| (it, json!({ "ok": true }))).collect();
        engine.post("/v1/events", &json!({ "attributes": well }).to_string());
    }
    assert_eq!(site.records("runs --status succeeded").len(), 50);
}

#[test]
fn failures_rates_and_storms_are_counted_for_each_group_and_a_run_stays_in_its_own() {
    fleet(30, "group_by: site, max_failures: 1, rate_limit: { count: 70%, per: 1 h }", "run: log.sh").passes(
        "
  - name: a halt
    results: [ { node: client_0, status: failed } ]
    steps:
      - { event: Down, nodes: client_0 }
      - { event: Down, nodes: [ client_10, client_1 ], expect: [ { node: client_10, outcome: guarded, reason: 'group 0: max_failures' }, node: client_1 ] }
  - name: a share of each
    steps: [ { event: Down, expect: [ { count: 21 }, { outcome: guarded, reason: rate_limit of 2, count: 10 } ] } ]",
    );
    fleet(30, "group_by: site, max_concurrent: 1, storm: { condition: '!ok', over: 1, settle: 10 s }", "wait: 1 h, run: log.sh").passes(
        "
  - name: a storm in one site
    steps:
      - { set: { client_0: { ok: false }, client_10: { ok: false }, client_1: { ok: false } }, event: Down, nodes: [ client_0, client_1, client_11 ] }
      - { after: 10s, expect: [ { node: client_0, waiting_for: 'group 0: storm' }, { node: client_1, waiting_for: wait 1 h } ] }
      - { set: { client_1: { site: 5 }, client_10: { site: 6 } } }
      - { after: 10s, expect: [ { node: client_0, waiting_for: wait 1 h }, { node: client_11, waiting_for: 'group 1: waits under max_concurrent' } ] }",
    );
}

#[test]
fn a_run_that_settles_is_rechecked_meets_limits_and_asks_only_when_it_is_released() {
    let root_cause = "root_cause: { condition: '!ok' }";
    fleet(2, &format!("{root_cause}, approval: true"), "run: log.sh").passes(
        "
  - name: the question comes last
    steps:
      - { add_nodes: { new: { template: found } }, set: { db: { ok: false } }, event: Down, nodes: new }
      - { after: 1d, add_nodes: { newer: { template: found } }, event: Down, nodes: newer, expect: [ { outcome: awaiting_approval, waiting_for: upstream } ] }
      - { set: { db: { ok: true } } }
      - { after: 1m, approve: new, expect: [ { operation: log.sh, count: 1 } ] }",
    );
    fleet(
        2,
        &format!("{root_cause}, cooldown: 1 h"),
        "escalate: [ [ verify: { condition: ok, within: 1 m } ], [ run: log.sh ] ]",
    )
    .passes(
        "
  - name: one of three fires, and its second rung waits for the database
    steps:
      - { event: Down, nodes: client_0, every: 1s, times: 3, expect: [ { status: queued, count: 3 } ] }
      - { at: 90s, set: { db: { ok: false } } }
      - { at: 10m, expect: [ { status: running, waiting_for: upstream } ], set: { client_0: { ok: true } } }
      - { set: { db: { ok: true } } }
      - { after: 59s, forbid: [ operation: log.sh ] }
      - { after: 1s, expect: [ { operation: log.sh, count: 1 }, { status: cancelled, count: 2 } ] }",
    );
}

#[test]
fn cooldowns_and_rates_are_kept_for_each_key_and_outlive_a_restart() {
    let site = remedy(
        "cooldown: 1 h, key: 'event:pod', rate_limit: { count: 2, per: 1 h, key: 'event:team' }",
        "action: []",
    );
    site.cuelight("deploy service.yaml --adopt").ok();
    let outcome = |node: &str, data: Value| {
        site.write("data.json", data.to_string());
        columns(&site.records(&format!("notify -e mend --node {node} -n data.json")), &["outcome", "reason"])
            .remove(0)
    };
    assert_has(&outcome("a", json!({ "pod": "x", "team": "shop" })), "fired");
    assert_has(&outcome("a", json!({ "pod": "x", "team": "bank" })), "cooldown of 1 h for x");
    assert_has(&outcome("b", json!({ "pod": "x", "team": "shop" })), "fired");
    assert_has(&outcome("a", json!({ "pod": "y", "team": "shop" })), "rate_limit of 2 in 1 h for shop");
    assert_has(&outcome("a", json!({ "team": "bank" })), "fired");
    assert_has(&outcome("a", json!({ "pod": null })), "cooldown of 1 h, with");
    site.write("service.yaml", site.read("service.yaml").replace("key: 'event:pod', ", ""));
    site.cuelight("reload").ok();
    assert_has(&outcome("b", json!({ "pod": "z" })), "cooldown");
}

#[test]
fn a_policy_hears_when_a_person_is_needed_and_a_notice_raises_one_event_with_no_echo() {
    let site = remedy(
        "max_failures: 2, max_unavailable: 1, approval: true, approval_timeout: 1 m",
        "action: [ run: first.sh ]",
    );
    let triggers = "
          held: { event: cuelight.guard.held, condition: \"event:property = 'max_unavailable' & event:cause.n = 1\", action: [] }
          halted: { event: cuelight.guard.halted, condition: \"event:guard = 'care' & event:node = 'a'\", action: [] }
          expired: { event: cuelight.approval.expired, action: [] }
          notice: { event: cuelight.notice.unknown_node, action: [] }";
    site.write("service.yaml", format!("{}{}\n", site.read("service.yaml").trim_end(), triggers));
    assert_eq!(site.problems(), "");
    site.passes(
        "
  - name: events
    results: [ status: failed ]
    steps:
      - { event: mend, data: { n: 1 } }
      - { approve: a }
      - { approve: b, expect: [ { trigger: held, node: b, count: 1 } ] }
      - { event: mend, nodes: a }
      - { after: 1m, expect: [ { trigger: expired, node: a, count: 1 } ], event: mend, nodes: a }
      - { approve: a, expect: [ { trigger: halted, count: 1 } ] }
      - { event: mend, nodes: c, expect: [ notice: unknown_node, { trigger: notice, count: 1 } ] }",
    );
    let site = remedy("", "action: []");
    site.write(
        "service.yaml",
        format!(
            "{}          echo: {{ event: 'cuelight.notice.*', action: [ run: work.sh ] }}\n",
            site.read("service.yaml")
        ),
    );
    site.write("work.sh", "echo x >>acts; notify -e unheard --no-wait");
    site.run("cuelight deploy service.yaml --adopt; cuelight notify -e unheard || true");
    let _engine = Engine::ready(&site, "");
    wait_until("the handler has run", || site.history("run").iter().any(|it| !it["ended"].is_null()));
    assert_eq!((site.lines("acts").len(), site.history("run").len()), (1, 1));
}

#[test]
fn a_silenced_alert_becomes_unknown_and_holds_nothing_back() {
    let site = fleet(1, "root_cause: { condition: 'alert_active(Slow)', settle: 0 s }", "run: log.sh");
    let engine = Engine::ready(&site, "--alert-timeout 3s");
    engine.post(
        "/v1/alertmanager",
        &group(&[alert("Slow", "node", "db"), alert("Watchdog", "team", "ops"), clients(0..1).remove(0)]),
    );
    assert_has(&columns(&site.records("runs"), &["reason"])[0], "upstream");
    wait_until("it is let go", || site.lines("acts").len() == 1);
    assert_has(&site.cuelight("query --node db 'alert_active()'").err, "--alert-timeout");
    assert_has(&site.cuelight("replay service.yaml").ok(), "would have done the same");
}

#[test]
fn a_faulty_guard_is_refused_at_its_property() {
    for (properties, message) in [
        ("key: 'event:pod'", "it needs `cooldown`"),
        ("group_by: 'event:zone', max_concurrent: 1", "cannot read an event"),
        ("storm: { condition: '!ok' }", "over"),
        ("storm: { condition: '!ok', over: many }", "`storm.over` is a count"),
        ("root_cause: { condition: 'load >' }", "`root_cause.condition`, column 7"),
        ("root_cause: { condition: ok, setle: 1 m }", "settle"),
        ("rate_limit: { count: 0, per: 1 h }", "`rate_limit.count` is a count"),
        ("while_open: drop", "queue"),
    ] {
        let problems = remedy(properties, "action: []").problems();
        assert!(problems.starts_with("error 15 "), "{properties}: {problems}");
        assert_has(&problems, message);
    }
}
