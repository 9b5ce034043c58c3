//! Other tools' spellings, and the faults that their users have met.

use crate::support::site::{FLEET, Site};
use crate::support::{assert_has, columns};

fn with_trigger(trigger: &str) -> Site {
    Site::new(&format!("{FLEET}          other: {{ event: e, {trigger} }}"))
}

#[test]
fn spellings_with_one_meaning_are_read() {
    let site = Site::new(
        "tosca_definitions_version: alien_dsl_2_0_0
imports: [ 'tosca-normative-types:1.0.0-ALIEN20' ]
node_types:
  Server: { derived_from: tosca.nodes.Root, interfaces: { Care: { work: work.sh } } }
policy_types:
  Relief:
    triggers:
      - relieve:
          event_type: busy
          action: [ call_operation: { operation: Care.work, inputs: { by: { value: 2 }, of: { type: integer, value: { $event: of } } } } ]
topology_template:
  node_templates: { a: { type: Server }, b: { type: Server } }
  policies:
    - p: { type: Relief, triggers: [ relieve: { condition: { constraint: utilization greater_than 50% } } ] }",
    );
    site.write("work.sh", "echo $CUELIGHT_NODE $by $of >>acts");
    site.run("cuelight deploy service.yaml; echo '{\"of\": 9}' | cuelight notify -e busy -n - --set a.utilization=51 --set b.utilization=9").ok();
    assert_eq!(site.lines("acts"), ["a 2 9"]);
    for period in ["60", "60s", "1 m"] {
        with_trigger(&format!("action: [], condition: {{ constraint: cpu > 1, period: {period} }}"))
            .cuelight("validate service.yaml")
            .ok();
    }
}

#[test]
fn a_vendors_form_is_refused_with_the_standard_one() {
    for (trigger, advice) in [
        ("action: [], metric: cpu_util", "`constraint: \"cpu > 50\"`"),
        (
            "action: [], condition: { threshold: 50, comparison_operator: gt }",
            "`threshold` is another tool's key",
        ),
        ("action: [], condition: { constraint: cpu > 1, granularity: 60 }", "write `period`"),
        ("action: [], condition: { constraint: cpu > 1, period: soon }", "a period is a number of seconds"),
        (
            "action: [], condition: { cpu: 5, period: 60, method: average }",
            "write what to test under `constraint`",
        ),
        ("action: [], condition: { constraint: 50 }", "`50` alone is no condition"),
        ("action: [], condition: { constraints: [ greater_than: 80 ] }", "`cpu: [ greater_than: … ]`"),
        ("action: [ respawn ]", "`- call_operation: Standard.start`"),
        ("action: scale.sh", "`- call_operation: Standard.start`"),
        ("action: { resize: [ a ] }", "the activities are run, call_operation"),
        ("action: [], metadata: VDU1", "the policy's `targets`"),
    ] {
        assert_has(&with_trigger(trigger).cuelight("validate service.yaml").refused(), advice);
    }
}

#[test]
fn a_name_given_twice_is_refused_in_every_section() {
    for (section, entry) in [
        ("node_templates", "{ type: Compute }"),
        ("inputs", "{ type: string }"),
        ("outputs", "{ value: 1 }"),
        ("groups", "{ type: tosca.groups.Root }"),
        ("relationship_templates", "{ type: DependsOn }"),
    ] {
        assert_has(
            &Site::new(&format!("topology_template:\n  {section}:\n    x: {entry}\n    x: {entry}"))
                .problems(),
            "duplicate key `x`, on lines 4 and 5",
        );
    }
    let policy = "    - x: { type: tosca.policies.Root }\n";
    assert_has(
        &Site::new(&format!("topology_template:\n  policies:\n{policy}{policy}")).problems(),
        "duplicate policy `x`",
    );
    let trigger = "t: { event: e, action: [] }";
    let listed = format!(
        "topology_template:\n  policies: [ p: {{ type: tosca.policies.Root, triggers: [ {trigger}, {trigger} ] }} ]"
    );
    assert_has(&Site::new(&listed).problems(), "duplicate trigger `t`");
}

#[test]
fn whatever_a_type_does_not_declare_is_refused() {
    for (assigned, message) in [
        (
            "requirements: [ dependancy: other ]",
            "declares no requirement `dependancy`; did you mean `dependency`?",
        ),
        ("capabilities: { hots: {} }", "unknown capability `hots`"),
        ("properties: { size: 1 }", "unknown property `size`"),
        ("attributes: { stat: up }", "unknown attribute `stat`"),
        ("interfaces: { Standart: {} }", "unknown interface `Standart`"),
        ("interfaces: { Standard: { crate: log.sh } }", "unknown operation `crate`"),
        ("interfaces: { Standard: { operations: { crate: log.sh } } }", "unknown operation `crate`"),
    ] {
        let nodes = format!("{{ other: {{ type: Compute }}, it: {{ type: Compute, {assigned} }} }}");
        assert_has(
            &Site::new(&format!("topology_template: {{ node_templates: {nodes} }}")).problems(),
            message,
        );
    }
}

#[test]
fn functions_nest_in_every_place_and_operations_need_no_key() {
    let nested = "{ concat: [ { join: [ [ { get_input: host }, { token: [ { get_attribute: [ it, made ] }, '-', 1 ] } ], ':' ] }, / ] }";
    let site = Site::new(&format!(
        "node_types:
  Thing:
    properties: {{ urls: {{ type: map, entry_schema: list, default: {{ all: [ {nested} ] }} }} }}
    attributes: {{ made: {{ type: string }}, url: {{ type: string, default: {nested} }} }}
    interfaces: {{ Standard: {{ create: {{ implementation: make.sh, outputs: {{ out: [ SELF, made ] }} }} }} }}
topology_template:
  inputs: {{ host: {{ type: string, default: shop }} }}
  node_templates:
    it: {{ type: Thing, interfaces: {{ Standard: {{ start: {{ implementation: work.sh, inputs: {{ url: {nested} }} }} }} }} }}
  outputs: {{ url: {{ value: {nested} }} }}"
    ));
    site.write("make.sh", "echo out=port-80 >>$CUELIGHT_OUTPUTS");
    site.write("work.sh", "echo $url >>acts");
    site.cuelight("deploy service.yaml").ok();
    let output = columns(&[site.records("outputs")[0]["url"].clone()], &["value"]).remove(0);
    assert_eq!(
        [site.lines("acts").remove(0), site.query("it:url"), site.query("it:urls.all[0]"), output],
        ["shop:80/"; 4]
    );
}

#[test]
fn a_failure_in_any_phase_blocks_all_that_depends_on_it_and_nothing_else() {
    for phase in ["create", "configure", "start"] {
        let site = Site::new(&format!(
            "topology_template:
  node_templates:
    base: {{ type: Root, interfaces: {{ Standard: {{ {phase}: /bin/false }} }} }}
    middle: {{ type: Root, requirements: [ dependency: base, dependency: apart ] }}
    top: {{ type: Root, requirements: [ dependency: {{ targets: {{ $from_node: [ middle ] }} }} ] }}
    apart: {{ type: Root }}"
        ));
        site.cuelight("deploy service.yaml").refused();
        assert_eq!(site.query("nodes():state"), r#"["error","initial","initial","started"]"#);
    }
}
