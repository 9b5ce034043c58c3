//! What other TOSCA tools habitually write, and triggers that could never fire.

use crate::support::site::{FLEET, HEAD, Site};
use crate::support::{assert_has, columns};

/// It has only warnings, one of them with this text, and `--strict` refuses it.
#[track_caller]
fn assert_warned(site: &Site, text: &str) {
    site.cuelight("validate service.yaml").ok();
    assert_has(&site.cuelight("validate service.yaml --strict").refused(), text);
}

fn changed(old: &str, new: &str) -> Site {
    assert_has(FLEET, old);
    Site::new(&FLEET.replacen(old, new, 1))
}

#[test]
fn a_habit_with_a_plain_meaning_is_a_warning_and_the_trigger_runs() {
    let group_type =
        "group_types: { Placed: { properties: { description: { type: string } } } }\ntopology_template:";
    for (old, new, warning) in [
        ("work: work.sh", "work: work.sh\n          rest: []", "nothing to do"),
        ("restart: log.sh", "restart: { implementation: { primary: log.sh, timeout: 0 } }", "timeout of 0"),
        ("default: eu", "default: eu, entry_schema: integer", "no such schema"),
        (
            "[ cpu: [ greater_than: 90 ] ]",
            "{ period: 60, evaluations: 1, method: average }",
            "nothing is tested",
        ),
        (
            "  policies:",
            "  substitution_mappings: { node_type: Server, requirements: { link: [ gone, link ] } }\n  policies:",
            "gone",
        ),
        (
            "topology_template:",
            &format!("{group_type}\n  groups: {{ all: {{ type: Placed }} }}"),
            "description",
        ),
    ] {
        let site = changed(old, new);
        assert_warned(&site, warning);
        site.run("cuelight deploy service.yaml --adopt; cuelight notify -e cpu.high --node web-1 --set web-1.cpu=99").ok();
        assert_eq!(site.lines("acts"), ["web-1 Care.restart"], "{new}");
    }
    assert_has(&changed("work: work.sh", "work: [ work.sh ]").problems(), "error");
}

#[test]
fn files_that_import_each_other_are_each_read_once() {
    let site = Site::new(
        "imports: [ { file: a.yaml, namespace_prefix: lib } ]
topology_template: { node_templates: { a: { type: A }, b: { type: 'lib:B' } } }",
    );
    site.write("a.yaml", format!("{HEAD}imports: [ b.yaml ]\nnode_types: {{ A: {{ derived_from: B }}, Base: {{ derived_from: tosca.entity.Root }} }}"));
    site.write("b.yaml", format!("{HEAD}imports: [ a.yaml ]\nnode_types: {{ B: {{ derived_from: Base, interfaces: {{ Standard: {{ create: log.sh }} }} }} }}"));
    assert_warned(&site, "import cycle");
    assert_warned(&site, "its name here is `lib:A`");
    site.cuelight("deploy service.yaml").ok();
    assert_eq!(site.lines("acts"), ["a Standard.create", "b Standard.create"]);
}

#[test]
fn an_import_of_a_draft_template_is_read_as_the_draft() {
    let head = "tosca_definitions_version: tosca_2_0\n";
    let site = Site::new(&format!(
        "{head}imports: [ profile: org.oasis-open.tosca.simple:2.0, types.yaml ]
topology_template: {{ node_templates: {{ b: {{ type: Bucket, properties: {{ name: logs }} }} }} }}"
    ));
    site.write(
        "types.yaml",
        format!(
            "{head}node_types:
  Bucket:
    properties: {{ name: {{ type: string }} }}
    interfaces:
      Standard:
        type: Lifecycle.Standard
        operations: {{ create: {{ implementation: work.sh, inputs: {{ it: {{ type: string, default: {{ get_property: [ SELF, name ] }} }} }} }} }}"
        ),
    );
    site.write("work.sh", "echo $it >got");
    site.cuelight("deploy service.yaml").ok();
    assert_eq!(site.lines("got"), ["logs"]);
}

#[test]
fn the_operations_in_a_requirements_definition_run() {
    let site = Site::new(
        "node_types:
  App:
    requirements:
      - uses:
          capability: tosca.capabilities.Node
          relationship: { type: tosca.relationships.DependsOn, interfaces: { Configure: { add_target: log.sh } } }
topology_template: { node_templates: { db: { type: tosca.nodes.Root }, app: { type: App, requirements: [ uses: db ] } } }",
    );
    site.cuelight("deploy service.yaml").ok();
    assert_eq!(site.lines("acts"), ["app Configure.add_target"]);
}

#[test]
fn a_notification_also_goes_by_the_type_of_its_interface() {
    for event in ["Own.busy", "Gauges.busy", "Indicator.busy"] {
        let site = Site::new(&format!(
            "interface_types: {{ Indicator: {{}}, Gauges: {{ derived_from: Indicator, notifications: {{ busy: {{}} }} }} }}
node_types:
  Gateway:
    attributes: {{ load: {{ type: integer, default: 95 }} }}
    interfaces: {{ Own: {{ type: Gauges, notifications: {{ busy: {{ outputs: {{ share: [ SELF, load ] }} }} }} }} }}
topology_template:
  node_templates: {{ edge: {{ type: Gateway }} }}
  policies: [ p: {{ type: tosca.policies.Root, triggers: {{ t: {{ event: {event}, condition: load > 80, action: [] }} }} }} ]"
        ));
        let decisions = site.replay(&format!(r#"{{"event":"{event}","data":{{"share":10}}}}"#));
        assert_eq!(columns(&decisions, &["reason"]), ["load = 10, needs > 80"]);
    }
}

#[test]
fn a_nodes_property_does_not_hide_the_policys_in_silence() {
    let template = FLEET
        .replace("type: tosca.policies.Root", "type: Zoned")
        .replace("[ cpu: [ greater_than: 90 ] ]", "zone = 'us'");
    let site = Site::new(&format!(
        "{template}policy_types: {{ Zoned: {{ properties: {{ zone: {{ type: string, default: us }} }} }} }}"
    ));
    assert_warned(&site, "hides the policy's");
}

#[test]
fn a_trigger_that_can_never_fire_gets_a_warning() {
    for (event, warning) in [
        ("cuelight.run.faild", "did you mean `failed`"),
        ("cuelight.run.queued", "no run ends as `queued`"),
        ("cuelight.attribute.cpux", "did you mean `cpu`"),
        ("cuelight.atribute.cpu", "did you mean `attribute`"),
        ("cuelight.handled.wrok", "no trigger listens for `wrok`"),
    ] {
        assert_warned(&changed("event: cpu.high", &format!("event: {event}")), warning);
    }
    let with = |condition| changed("[ cpu: [ greater_than: 90 ] ]", condition);
    for condition in ["cpu > 90 & cpu < 10", "note = 'a' & note = 'b'", "1 > 2", "cpu = 5 & cpu >= 6 | 1 = 2"]
    {
        assert_warned(&with(condition), "never true");
    }
    for condition in ["cpu >= 90 & cpu <= 90", "cpu > 90 | cpu < 10", "event:a = 1 & event:b = 2"] {
        assert_eq!(with(condition).problems(), "");
    }
    assert_eq!(changed("event: cpu.high", "event: cuelight.handled.work").problems(), "");
}
