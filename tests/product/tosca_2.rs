//! What TOSCA 2.0 adds, and what it is stricter about.

use crate::support::site::Site;
use crate::support::{ROOT, assert_has, columns};

pub const HEAD: &str = "tosca_definitions_version: tosca_2_0\n";

const TYPES: &str = "
data_types:
  Mass: { derived_from: scalar, data_type: integer, units: { g: 1 }, prefixes: { '': 1, k: 1000 } }
  Parcel: { derived_from: Mass, validation: { $less_or_equal: [ $value, 30 kg ] } }
  Span:
    properties: { low: { type: integer }, high: { type: integer } }
    validation: { $greater_or_equal: [ { $value: [ high ] }, { $value: [ low ] } ] }
capability_types:
  Room: { properties: { slots: { type: integer, default: 2 } } }
relationship_types:
  Uses: { valid_target_node_types: [ Rack ] }
interface_types:
  Standard: { operations: { create: {} } }
  Scale: { notifications: { weighed: {} } }
node_types:
  Rack:
    properties: { zone: { type: string, default: eu } }
    capabilities: { room: Room }
  Cupboard:
    capabilities: { room: Room }
  Box:
    properties:
      weight: { type: Parcel, default: 1 kg }
      span: { type: Span, required: false }
      most: { type: integer, default: 5 }
      least: { type: integer, default: 1, validation: { $less_or_equal: [ $value, { $get_property: [ SELF, most ] } ] } }
      zone: { type: string, default: eu }
      kind: { type: string, value: box }
      is_open: { type: boolean, default: false }
    attributes:
      items: { type: integer, validation: { $less_or_equal: [ $value, { $get_property: [ SELF, most ] } ] } }
      measured: { type: Parcel }
    requirements:
      - rack: { capability: Room, relationship: Uses, count_range: [ 0, 3 ] }
    interfaces:
      life: { type: Standard, operations: { create: log.sh } }
      scale: { type: Scale, notifications: { weighed: { outputs: { mass: [ SELF, measured ] } } } }
  Crate:
    derived_from: Box
    requirements:
      - rack: { count_range: [ 2, 2 ] }
service_template:
  inputs:
    zones: { type: list, entry_schema: string, default: [ us, eu, us ] }
  node_templates:
    cupboard: { type: Cupboard }
    rack: { type: Rack, count: { $length: [ { $get_input: zones } ] }, properties: { zone: { $get_input: [ zones, $node_index ] } } }
";

fn with(rest: &str) -> String {
    format!("{HEAD}{TYPES}    {rest}")
}

#[test]
fn requirements_are_met_by_count_index_filter_and_capacity() {
    let same_zone = "{ $equal: [ { $get_property: [ SELF, TARGET, zone ] }, { $get_property: [ SELF, SOURCE, zone ] } ] }";
    for (node, racks) in [
        ("Box, count: 2, requirements: [ rack: { node: [ rack, $node_index ] } ]".to_owned(), "0 1"),
        (
            "Box, requirements: [ rack: { node: [ rack, $relationship_index ], count: 3 } ]".to_owned(),
            "0 1 2",
        ),
        (
            "Box, count: 5, requirements: [ rack: { node: Rack, allocation: { slots: 1 } } ]".to_owned(),
            "0 0 1 1 2",
        ),
        (
            format!(
                "Box, count: 2, properties: {{ zone: {{ $get_input: [ zones, $node_index ] }} }}, requirements: [ rack: {{ node_filter: {same_zone} }} ]"
            ),
            "0 1",
        ),
        (
            "Box, requirements: [ rack: { count: 2, node_filter: \"zone = 'us' & .CAPABILITY:slots = 2\" } ]"
                .to_owned(),
            "0 2",
        ),
        ("Crate".to_owned(), "0 1"),
    ] {
        let site = Site::adopted(&with(&format!("box: {{ type: {node} }}")));
        let found = site.query("join(from_node(box, ALL).RELATIONSHIP.rack.ALL.TARGET, ' ')");
        assert_eq!(found.replace("rack_", ""), racks, "{node}");
    }
}

#[test]
fn each_node_of_a_count_is_deployed_and_hears_its_templates_name() {
    let site = Site::new(&with(
        "box: { type: Box, count: 2 }
  policies:
    - p: { type: tosca.policies.Root, targets: [ box ], triggers: { t: { event: scale.weighed, condition: 'measured > weight * 2', action: [] } } }",
    ));
    site.cuelight("deploy service.yaml --workers 1").ok();
    assert_eq!(site.lines("acts"), ["box_0 Standard.create", "box_1 Standard.create"]);
    site.write("data.json", r#"{"mass": "2500 g"}"#);
    let decisions = site.records("notify -e scale.weighed -n data.json --node box");
    assert_eq!(
        columns(&decisions, &["node", "reason"]),
        ["box_0 measured = 2500 g (> 2 kg)", "box_1 measured = 2500 g (> 2 kg)"]
    );
    assert_has(&site.cuelight("attr set box_1 measured 31kg").refused(), "needs <= 30 kg");
    assert_has(&site.cuelight("attr set box_1 items 6").refused(), "needs <= 5");
    site.cuelight("attr set box_1 items 5").ok();
}

#[test]
fn the_standards_rules_are_kept() {
    for (node, message) in [
        ("properties: { weight: 31 kg }", "31 kg is not allowed"),
        ("properties: { weight: 1.5 kg }", "is not an integer"),
        ("properties: { weight: 2 KG }", "write a number and a unit, such as 10 g"),
        ("properties: { span: { low: 2, high: 1 } }", "needs >= 2"),
        ("properties: { least: 6 }", "box.least: 6 is not allowed"),
        ("properties: { kind: bag }", "`kind` has a fixed value"),
        ("properties: { is_open: yes }", "written `true` or `false`"),
        ("properties: { zone: 1.10 }", "written in quotes"),
        ("properties: { most: '5' }", "with no quotes"),
        (
            "properties: { most: { $get_property: [ SELF, is_open ] } }",
            "this is a boolean, but an integer is needed here",
        ),
        ("properties: { zone: { get_input: zones } }", "did you mean `$get_input`?"),
        ("properties: { zone: { $get_inpt: zones } }", "did you mean `get_input`?"),
        ("properties: { zone: $HOME }", "or `$$HOME` for text"),
        ("requirements: [ rack: cupboard ]", "rule out `cupboard`"),
        ("requirements: [ rack: { node: rack, count: 4 } ]", "may occur at most 3 times"),
        ("requirements: [ rack: { node: rack_0, allocation: { slots: 3 } } ]", "too little left"),
        ("requirements: { rack: rack_0 }", "expected a list"),
        ("count: { $get_property: [ cupboard, x ] }", "only inputs and indexes"),
        ("count: -1", "a whole number from 0"),
        ("count: 2000000", "over the limit of 1000000 nodes"),
        (
            "requirements: [ rack: { node: [ rack, 0 ], count: 5000000 } ]",
            "over the limit of 4000000 relationships",
        ),
        ("capabilities: { feature: { occurrences: 1 } }", "TOSCA 2.0 has no key `occurrences` here"),
    ] {
        assert_has(&Site::new(&with(&format!("box: {{ type: Box, {node} }}"))).problems(), message);
    }
    assert_eq!(
        Site::adopted(&with("box: { type: Box, properties: { zone: $$HOME } }")).query("box:zone"),
        "$HOME"
    );
    assert_has(
        &Site::new(&format!("{HEAD}topology_template: {{}}")).problems(),
        "spells `topology_template` as `service_template`",
    );
}

#[test]
fn a_custom_function_is_checked_but_keeps_the_template_from_running() {
    let site = |arguments: &str| {
        let node =
            with(&format!("box: {{ type: Box, properties: {{ most: {{ $pick: [ {arguments} ] }} }} }}"));
        Site::new(&format!(
            "{node}\nfunctions: {{ pick: {{ signatures: [ {{ arguments: [ integer ], result: integer }} ] }} }}"
        ))
    };
    site("1").cuelight("validate service.yaml").ok();
    assert_has(&site("1").cuelight("deploy service.yaml").refused(), "`pick` is a custom function");
    assert_has(&site("1, 2").problems(), "no signature of `pick` takes 2 arguments");
}

#[test]
fn substitution_mappings_are_checked() {
    let problems = |mappings: &str| {
        Site::new(&with(&format!("box: {{ type: Box }}\n  substitution_mappings: {{ {mappings} }}")))
            .problems()
    };
    assert_eq!(
        problems("node_type: Rack, properties: { zone: zones }, capabilities: { room: [ cupboard, room ] }"),
        ""
    );
    for (mappings, message) in [
        ("properties: {}", "needs the key `node_type`"),
        ("node_type: Rack, properties: { zon: zones }", "unknown property `zon`"),
        ("node_type: Rack, properties: { zone: zone }", "unknown input `zone`"),
        ("node_type: Rack, capabilities: { room: [ box, room ] }", "unknown capability `room`"),
        ("node_type: Box, requirements: [ rack: [ bux, rack ] ]", "unknown node `bux`"),
        ("node_type: Box, interfaces: { life: { create: build } }", "unknown workflow `build`"),
    ] {
        assert_has(&problems(mappings), message);
    }
}

#[test]
fn the_shop_grows_only_the_database_that_is_short_of_space_and_in_use() {
    let site = Site::new("");
    site.cuelight(&format!("deploy '{ROOT}/policies/shop/service.yaml'")).ok();
    let decisions = site.records("notify -e disk.checked");
    assert_eq!(
        columns(&decisions, &["trigger", "node", "outcome"]),
        ["grow orders fired", "report front condition_false"]
    );
    site.cuelight("notify -e load.checked --set web_0.load=99").ok();
    assert_eq!(
        site.history("run").pop().unwrap()["steps"][0]["output"],
        "Care.shed on front [\"web_0\",\"web_2\"]\n"
    );
}
