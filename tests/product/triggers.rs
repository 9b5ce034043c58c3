//! What triggers mean: events, targets, conditions, schedules and chains.

use crate::support::site::{FLEET, Site};
use crate::support::{assert_has, columns};

const SHOP: &str = "
node_types:
  Web:
    derived_from: tosca.nodes.Root
    properties: { tier: { type: string, default: front } }
    attributes:
      load: { type: float, default: 1.5 }
      free: { type: scalar-unit.size, default: 1 GB }
      release: { type: version, default: 1.10 }
      seen: { type: timestamp, default: '2030-01-01T12:00:00+02:00' }
      ports: { type: range, default: [ 80, 90 ] }
      tags: { type: list, entry_schema: string, default: [ a, b ] }
      labels: { type: map, entry_schema: string, default: { team: shop } }
      unset: { type: integer }
    interfaces:
      Care:
        operations: { flush: log.sh }
        notifications:
          measured: { outputs: { value: [ SELF, load ] } }
  Db:
    derived_from: tosca.nodes.Root
    attributes: { lag: { type: integer, default: 0 } }
topology_template:
  node_templates:
    db: { type: Db }
    web-1: { type: Web, requirements: [ dependency: db ] }
    web-2: { type: Web }
  groups:
    canary: { type: tosca.groups.Root, members: [ web-2 ] }
  policies:
";

/// A policy with one trigger, `t`, whose keys are given in flow style.
fn shop(targets: &str, trigger: &str) -> Site {
    Site::new(&format!(
        "{SHOP}    - p: {{ type: tosca.policies.Root, targets: [ {targets} ], triggers: {{ t: {{ {trigger} }} }} }}"
    ))
}

fn outcomes(site: &Site, envelopes: &str) -> Vec<String> {
    columns(&site.replay(envelopes), &["node", "outcome"])
}

#[test]
fn every_form_of_condition_has_its_meaning() {
    let yes = "fired";
    let no = "condition_false";
    let unknown = "condition_unknown";
    let cases = [
        ("{ and: [ state: [ equal: started ] ] }", yes),
        ("{ or: [ load: [ equal: 2 ], state: started ] }", yes),
        ("{ not: [ state: [ equal: started ] ] }", no),
        ("{ not: [ state: started, load: 2 ] }", yes),
        ("{ state: [ equal: started ], load: [ less_than: 1 ] }", no),
        ("[ assert: [ load: [ greater_than: 1, less_than: 2 ] ] ]", yes),
        ("{ constraint: { tier: front } }", yes),
        ("{ unset: [ equal: 1 ] }", unknown),
        ("{ not: [ unset: 1 ] }", unknown),
        ("[ unset: 1, load: 2 ]", no),
        ("{ or: [ unset: 1, load: 1.5 ] }", yes),
        ("{ free: [ greater_than: 900 MB ] }", yes),
        ("{ free: [ greater_or_equal: 1 GiB ] }", no),
        ("{ release: [ greater_than: 1.9 ] }", yes),
        ("{ seen: [ equal: '2030-01-01T10:00:00Z' ] }", yes),
        ("{ load: [ in_range: [ 1, UNBOUNDED ], less_or_equal: 1.5 ] }", yes),
        ("{ ports: [ in_range: [ 1, 85 ] ] }", no),
        ("{ tier: [ valid_values: [ front, back ], pattern: 'f.*t', length: 5 ] }", yes),
        ("{ tags: [ min_length: 2, equal: [ a, b ] ] }", yes),
        ("{ labels: [ max_length: 0 ] }", no),
        ("{ tier: [ equal: { $event: [ labels, tier ] } ] }", yes),
        ("\".:load > 1 & event:labels.tier = 'back'\"", no),
    ];
    let trigger =
        |(index, (condition, _))| format!("t{index}: {{ event: e, condition: {condition}, action: [] }}");
    let triggers: Vec<String> = cases.into_iter().enumerate().map(trigger).collect();
    let policy = format!(
        "{{ type: tosca.policies.Root, targets: [ web-1 ], triggers: {{ {} }} }}",
        triggers.join(", ")
    );
    let site = Site::adopted(&format!("{SHOP}    - p: {policy}"));
    site.write("data.json", r#"{"labels": {"tier": "front"}}"#);
    let decisions = site.records("notify -e e -n data.json --dry-run");
    assert_eq!(decisions.len(), cases.len());
    for (decision, (condition, outcome)) in decisions.iter().zip(cases) {
        assert_eq!(decision["outcome"], outcome, "{condition}: {decision}");
    }
    assert_eq!(decisions[2]["reason"], "state = started, needs != started");
    assert_eq!(decisions[7]["reason"], "unset is not set");
    assert!(site.history("decision").is_empty(), "a dry run stores nothing");
}

#[test]
fn only_the_nodes_that_meet_the_condition_are_acted_on() {
    let site = Site::adopted(FLEET);
    let decisions = site.records("notify -e cpu.high --set web-1.cpu=97 --set web-2.cpu=41");
    assert_eq!(
        columns(&decisions, &["event", "policy", "trigger", "node", "outcome", "reason"]),
        [
            "cpu.high heal restart web-1 fired cpu = 97 (> 90)",
            "cpu.high heal restart web-2 condition_false cpu = 41, needs > 90",
            "cpu.high heal restart web-3 condition_unknown cpu is not set",
        ]
    );
    assert!(decisions[0]["run"]["status"] == "succeeded" && decisions[1]["run"].is_null());
    assert_eq!(site.lines("acts"), ["web-1 Care.restart"]);
    assert_eq!(columns(&site.records("notify -t restart --node web-2"), &["node"]), ["web-2"]);
    assert_has(&site.cuelight("notify -e cpu.hihg").refused(), "did you mean `cpu.high`?");
}

#[test]
fn targets_are_nodes_groups_or_types_and_events_narrow_them() {
    let reached =
        |targets, envelope| columns(&shop(targets, "event: e, action: []").replay(envelope), &["node"]);
    let untargeted = "    - p: { type: tosca.policies.Root, triggers: { t: { event: e, action: [] } } }";
    let decisions = Site::new(&format!("{SHOP}{untargeted}")).replay(r#"{"event":"e"}"#);
    assert_eq!(columns(&decisions, &["node"]), ["db", "web-1", "web-2"]);
    assert!(reached("", r#"{"event":"e"} {"event":"e","nodes":["db"]}"#).is_empty());
    assert_eq!(reached("canary, db", r#"{"event":"e"}"#), ["db", "web-2"]);
    assert_eq!(reached("Web", r#"{"event":"e","nodes":["db","web-2","nobody"]}"#), ["web-2"]);
    assert!(reached("Web", r#"{"event":"e","nodes":[]} {"event":"e","nodes":["nobody"]}"#).is_empty());
}

#[test]
fn a_target_filter_says_what_is_watched() {
    let events = r#"{"event":"e"} {"event":"e","attributes":{"db":{"lag":9}}}"#;
    let elsewhere = shop("Web", "event: e, target_filter: { node: db }, condition: lag > 5, action: []");
    assert_eq!(
        outcomes(&elsewhere, events),
        ["web-1 condition_false", "web-2 condition_false", "web-1 fired", "web-2 fired"]
    );
    let filter = "target_filter: { node: web-1, requirement: dependency }";
    let through = shop("Web", &format!("event: e, {filter}, condition: lag > 5, action: []"));
    assert_eq!(outcomes(&through, events), ["web-1 condition_false", "web-1 fired"]);
}

#[test]
fn wildcards_and_schedules_choose_the_events() {
    let schedule = "schedule: { start_time: '2030-01-02', end_time: '2030-01-03' }";
    let site = shop("db", &format!("event_type: 'disk.*', {schedule}, action: []"));
    let events = [("disk.full", 1), ("disk.full", 2), ("disk.a.b", 2), ("disk.slow", 4)]
        .map(|(name, day)| format!("{{\"event\":\"{name}\",\"time\":\"2030-01-0{day}T01:00:00Z\"}}\n"));
    assert_eq!(outcomes(&site, &events.concat()), ["db out_of_schedule", "db fired", "db out_of_schedule"]);
}

#[test]
fn a_node_without_the_operation_is_not_applicable() {
    let site = shop("db, web-1", "event: e, action: [ call_operation: Care.flush ]");
    assert_eq!(outcomes(&site, r#"{"event":"e"}"#), ["db not_applicable", "web-1 fired"]);
    assert!(
        !site.path("acts").exists() && !site.path(".cuelight").exists(),
        "replay runs and stores nothing"
    );
}

#[test]
fn a_notification_writes_its_data_before_it_is_matched() {
    let site = shop("Web", "event: Care.measured, condition: load > 5, action: []");
    let event = r#"{"event":"Care.measured","nodes":["web-2"],"data":{"value":7}}"#;
    assert_eq!(outcomes(&site, event), ["web-2 fired"]);
}

#[test]
fn a_policy_inherits_the_triggers_and_targets_of_its_type() {
    let site = Site::new(&format!(
        "policy_types:
  Busy:
    derived_from: tosca.policies.Root
    targets: [ Web ]
    properties: {{ limit: {{ type: float }} }}
    triggers:
      t: {{ event: e, condition: {{ load: [ greater_than: {{ get_property: [ SELF, limit ] }} ] }}, action: [] }}
{SHOP}    - p: {{ type: Busy, properties: {{ limit: 3 }} }}"
    ));
    let event = r#"{"event":"e","attributes":{"web-2":{"load":4}}}"#;
    assert_eq!(outcomes(&site, event), ["web-1 condition_false", "web-2 fired"]);
}

#[test]
fn triggers_that_raise_each_other_are_stopped_with_a_record() {
    let site =
        shop("db", "event: cuelight.attribute.state, action: [ set_state: stopped, set_state: started ]");
    site.cuelight("deploy service.yaml --adopt").ok();
    assert_has(&site.cuelight("notify --set db.state=error").refused(), "depth limit of 8");
    assert_eq!(columns(&site.history("notice"), &["cause"]), ["chain_stopped"]);
    assert_eq!(site.history("run").iter().map(|run| run["depth"].as_u64().unwrap()).max(), Some(7));
}

#[test]
fn an_operation_that_sends_its_own_event_is_stopped_too() {
    let site = Site::adopted(FLEET);
    site.write("work.sh", "notify -e work --node web-1 || true");
    site.cuelight("notify -e work --node web-1").ok();
    assert_eq!(site.history("run").len(), 8);
    assert_eq!(columns(&site.history("notice"), &["cause"]), ["chain_stopped"]);
}
