//! Reading templates, and what is said about faulty ones.

use crate::support::site::{FLEET, HEAD, Site, json_lines};
use crate::support::{assert_has, columns};

fn problems(site: &Site) -> Vec<serde_json::Value> {
    json_lines(&site.cuelight("validate service.yaml --format json").refused())
}

#[test]
fn every_problem_is_reported_at_once_with_its_place() {
    let site = Site::new(
        "topology_template:
  node_templates:
    host:
      type: Compute
      type: Compute
      propertes: {}
    app:
      type: SoftwareComponent
      requirements:
        - hots: host
    db: { type: tosca.nodes.Databse }
  policies:
    - heal:
        type: tosca.policies.Root
        targets: [ host, ap ]
        triggers:
          t:
            event: e
            condition: [ state: [ equals_: started ] ]
            action: []
",
    );
    let problems = problems(&site);
    assert_eq!(
        columns(&problems, &["file", "line", "column", "path"]),
        [
            "service.yaml 6 7 topology_template.node_templates.host",
            "service.yaml 7 7 topology_template.node_templates.host.propertes",
            "service.yaml 11 11 topology_template.node_templates.app.requirements[0].hots",
            "service.yaml 12 17 topology_template.node_templates.db.type",
            "service.yaml 16 26 topology_template.policies[0].heal.targets[1]",
            "service.yaml 20 35 topology_template.policies[0].heal.triggers.t.condition[0].state[0].equals_",
        ]
    );
    let meant =
        ["duplicate key `type`", "`properties`?", "`host`?", "`tosca.nodes.Database`?", "`app`?", "`equal`?"];
    columns(&problems, &["message"]).iter().zip(meant).for_each(|(message, part)| assert_has(message, part));
    assert_has(&site.cuelight("validate service.yaml").refused(), "service.yaml:7:7");
}

#[test]
fn conditions_are_checked_against_the_targets() {
    let incomparable = Site::new(&FLEET.replace("greater_than: 90", "greater_than: high"));
    assert_has(&incomparable.cuelight("validate service.yaml").refused(), "high");
    let lacking = Site::new(&FLEET.replace("Care.restart", "Care.restrat"));
    assert_has(&lacking.cuelight("validate service.yaml").refused(), "did you mean `Care.restart`?");
    let undeclared = Site::new(&FLEET.replace("[ cpu: [", "[ cpo: ["));
    assert_has(&undeclared.cuelight("validate service.yaml").ok(), "did you mean `cpu`?");
    undeclared.cuelight("validate service.yaml --strict").refused();
}

#[test]
fn imports_bring_types_and_their_cycles_are_named() {
    let site = Site::new(
        "imports: [ { file: types/a.yaml, namespace_prefix: lib } ]
topology_template: { node_templates: { n: { type: 'lib:A', properties: { size: 2 GB } } } }",
    );
    site.write(
        "types/a.yaml",
        format!("{HEAD}imports: [ b.yaml ]\nnode_types: {{ A: {{ derived_from: B }} }}"),
    );
    let base = "node_types: { B: { properties: { size: { type: scalar-unit.size, constraints: [ less_than: 3 GB ] } } } }";
    site.write("types/b.yaml", format!("{HEAD}{base}"));
    site.cuelight("validate service.yaml --strict").ok();
    site.write("types/b.yaml", format!("{HEAD}{}", base.replace("3 GB", "900 MB")));
    assert_has(&site.cuelight("validate service.yaml").refused(), "900 MB");
    site.write("types/b.yaml", format!("{HEAD}imports: [ a.yaml ]\n{base}"));
    let problems = site.records("validate service.yaml");
    assert_eq!(columns(&problems, &["severity", "file", "line"]), ["warning types/b.yaml 2"]);
    site.cuelight("validate service.yaml --strict").refused();
    assert_has(&problems[0].to_string(), "cycle");
}

#[test]
fn inputs_and_functions_give_their_values() {
    let site = Site::new(
        "node_types:
  App:
    properties: { url: { type: string }, ports: { type: map, entry_schema: integer } }
    attributes: { peers: { type: list, entry_schema: string, default: [ a, b ] } }
topology_template:
  inputs:
    site: { type: map }
    release: { type: version, constraints: [ greater_than: 1.9 ] }
  node_templates:
    app:
      type: App
      properties:
        ports: { http: 80 }
        url: { concat: [ { get_input: [ site, hosts, 1 ] }, ':', { get_property: [ SELF, ports, http ] } ] }
  outputs:
    url: { value: { get_property: [ app, url ] } }
    port: { value: { token: [ { get_property: [ app, url ] }, ':', 1 ] } }
    peers: { value: { join: [ { get_attribute: [ app, peers ] }, + ] } }
    first: { value: { get_attribute: [ app, peers, 0 ] } }
    release: { value: { get_input: release } }
",
    );
    assert_has(&site.cuelight("deploy service.yaml").refused(), "`site`");
    site.write("inputs.yaml", "site: { hosts: [ x, y ] }\nrelease: 1.8");
    assert_has(&site.cuelight("deploy service.yaml -i inputs.yaml").refused(), "inputs.yaml:2:10");
    site.write("inputs.yaml", "site: { hosts: [ x, y ] }\nrelease: 1.10");
    site.cuelight("deploy service.yaml -i inputs.yaml").ok();
    let outputs: Vec<_> = site.records("outputs")[0].as_object().unwrap().values().cloned().collect();
    assert_eq!(columns(&outputs, &["value"]), ["y:80", "80", "a+b", "a", "1.10"]);
}

#[test]
fn a_template_reads_the_same_however_it_was_saved() {
    let site = Site::new(FLEET);
    let envelope = r#"{"event":"cpu.high","attributes":{"web-2":{"cpu":95}},"time":"2030-01-01T00:00:00Z"}"#;
    let clean = site.replay(envelope);
    let text = site.read("service.yaml");
    assert_eq!(clean.len(), 3);
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for variant in [
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
        format!("\n---\n{text}\n\n").into(),
        utf16,
    ] {
        site.write("service.yaml", variant);
        assert_eq!(site.replay(envelope), clean);
    }
}

#[test]
fn past_a_limit_the_template_is_refused_by_name() {
    let doubling = |level: usize| format!("  l{}: &l{0} [ *l{level}, *l{level} ]\n", level + 1);
    let aliases = format!("dsl_definitions:\n  l0: &l0 [ x ]\n{}", (0..40).map(doubling).collect::<String>());
    let nesting = format!("dsl_definitions: {}{}", "[".repeat(100_000), "]".repeat(100_000));
    for (template, limit) in [(aliases, "alias"), (nesting, "64")] {
        assert_has(&Site::new(&template).cuelight("validate service.yaml").refused(), limit);
    }
    assert_has(&Site::new("").cuelight("validate /dev/zero").refused(), "limit of 64 MiB");
}

#[test]
fn wrong_usage_is_exit_status_2() {
    assert_eq!(Site::new("").cuelight("validate --no-such-flag").code, Some(2));
    assert_has(&Site::new("").cuelight("validate absent.yaml").refused(), "absent.yaml");
}
