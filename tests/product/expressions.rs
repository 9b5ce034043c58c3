//! Paths, entities as values, and what is said about a faulty expression.

use serde_json::{Value, json};

use crate::support::site::{Site, json_lines};
use crate::support::{assert_has, columns};

/// Four machines, of which `big` and `idle` are large and virtual, and an app on each of the first two.
pub const PLANT: &str = "
capability_types:
  Hardware:
    properties:
      machine-type: { type: string, default: vm }
      my-property: { type: integer, default: 7 }
      sibling: { type: entity.capability, default: { $self: [ CONTAINER, my-other-capability ] } }
  HasServer: {}
  Member: {}
relationship_types:
  Installed: {}
  Contains: {}
node_types:
  Machine:
    properties:
      my-capacity: { type: scalar-unit.size, default: 200 GB }
      my-property: { type: integer, default: 5 }
    attributes:
      load: { type: integer }
    capabilities: { machine: Hardware, my-capability: Hardware, my-other-capability: HasServer, member: Member }
    interfaces:
      Care: { operations: { work: log.sh } }
  App:
    properties:
      friend: { type: entity.node, default: $self }
    requirements:
      - my-requirement: { capability: Hardware, relationship: Installed }
      - server: { capability: HasServer }
  Machines:
    requirements:
      - member: { capability: Member }
group_types:
  Machines: {}
policy_types:
  Redundancy: {}
topology_template:
  node_templates:
    big: { type: Machine }
    small: { type: Machine, properties: { my-capacity: 50 GB } }
    idle: { type: Machine }
    metal: { type: Machine, capabilities: { machine: { properties: { machine-type: metal } } } }
    one: { type: App, requirements: [ my-requirement: { node: big, capability: my-capability }, my-requirement: small ] }
    two: { type: App, properties: { friend: one }, requirements: [ my-requirement: { node: big, capability: my-capability } ] }
";
pub const LARGE_AND_VIRTUAL: &str = "{ $and: [ { $is_a: [ $self, Machine ] },
    { $greater_than: [ { $get_property: [ $self, my-capacity ] }, 100 gb ] },
    { $equals: [ { $get_property: [ { $self: [ CAPABILITY, machine ] }, machine-type ] }, \"vm\" ] } ] }";

/// The value of each expression as an input of an operation on `node`.
fn inputs_on(node: &str, expressions: &[&str]) -> Vec<String> {
    let inputs: Vec<String> =
        expressions.iter().enumerate().map(|(at, it)| format!("i{at}: {}", it.replace('\n', " "))).collect();
    let action = format!("[ show: {{ implementation: work.sh, inputs: {{ {} }} }} ]", inputs.join(", "));
    let site = Site::adopted(&format!(
        "{PLANT}  groups: {{ my-group: {{ type: Machines, members: [ idle ] }} }}
  policies: [ p: {{ type: Redundancy, targets: [ {node} ], triggers: {{ t: {{ event: e, action: {action} }} }} }} ]"
    ));
    site.write(
        "work.sh",
        (0..inputs.len()).map(|at| format!("echo \"$i{at}\" >>acts\n")).collect::<String>(),
    );
    site.cuelight("notify -e e").ok();
    site.lines("acts")
}

#[track_caller]
fn assert_values(node: &str, cases: &[(&str, &str)]) {
    let (expressions, values): (Vec<&str>, Vec<&str>) = cases.iter().copied().unzip();
    assert_eq!(inputs_on(node, &expressions), values);
}

#[test]
fn entities_are_reached_by_their_paths() {
    assert_values(
        "big",
        &[
            ("$self", "big"),
            ("{ $self: [ CAPABILITY, my-capability ] }", "big.my-capability"),
            ("{ $get_property: [ $self, CAPABILITY, machine, sibling ] }", "big.my-other-capability"),
            ("{ $from_node: [ small ] }", "small"),
            ("{ $from_node: [ small, CAPABILITY, my-capability ] }", "small.my-capability"),
            ("{ $from_node: [ big, CAPABILITY, my-capability, RELATIONSHIP, 1 ] }", "two.my-requirement"),
            ("{ $from_node: [ big, CAPABILITY, my-capability, RELATIONSHIP, 5 ] }", ""),
            ("{ $from_node: [ one, RELATIONSHIP, my-requirement, 1 ] }", "one.my-requirement[1]"),
            ("{ $from_node: [ one, RELATIONSHIP, my-requirement, 6 ] }", ""),
            ("{ $from_node: [ one, RELATIONSHIP, my-requirement, ALL, TARGET ] }", r#"["big","small"]"#),
            ("{ $self: [ INTERFACE, Care ] }", "big.Care"),
            ("{ $from_group: [ my-group ] }", "my-group"),
            ("{ $group_members: my-group }", r#"["idle"]"#),
        ],
    );
}

#[test]
fn values_are_read_from_entities() {
    assert_values(
        "big",
        &[
            ("{ $get_property: [ $self, my-property ] }", "5"),
            ("{ $get_property: [ { $self: [ CAPABILITY, my-capability ] }, my-property ] }", "7"),
            ("{ $get_property: [ { $from_node: [ small ] }, my-property ] }", "5"),
            ("{ $get_property: [ { $from_node: [ small, CAPABILITY, my-capability ] }, my-property ] }", "7"),
            ("{ $get_property: \".CAPABILITY:machine:machine-type\" }", "vm"),
            ("{ $get_property: [ one, friend ] }", "one"),
            (
                "{ $get_property: [ two, friend, RELATIONSHIP, my-requirement, 1, TARGET, my-capacity ] }",
                "50 GB",
            ),
        ],
    );
}

#[test]
fn selections_gather_entities() {
    let in_use = "{ $nodes: [ $and: [ { $is_a: [ $self, Machine ] },
        $greater_than: [ $count: [ $incoming_relationships: [ { $is_a: [ $self, Installed ] } ] ], 0 ] ] ] }";
    let text = "(.:my-capacity > 100 gb) & (.CAPABILITY.machine:machine-type = 'vm')";
    assert_values(
        "big",
        &[
            (&format!("{{ $nodes: [ {LARGE_AND_VIRTUAL} ] }}"), r#"["big","idle"]"#),
            (&format!("{{ $nodes: \"(. is_a Machine) & {text}\" }}"), r#"["big","idle"]"#),
            (in_use, r#"["big","small"]"#),
            ("{ $groups: [ { $is_a: [ $self, Machines ] } ] }", r#"["my-group"]"#),
            ("$incoming_relationships", r#"["one.my-requirement","two.my-requirement"]"#),
            (
                "{ $incoming_relationships: [ { $equal: [ { $self: [ SOURCE ] }, two ] } ] }",
                r#"["two.my-requirement"]"#,
            ),
            ("$outgoing_relationships", "[]"),
        ],
    );
    assert_values(
        "one",
        &[
            ("$outgoing_relationships", r#"["one.my-requirement","one.my-requirement[1]"]"#),
            (
                "{ $outgoing_relationships: [ \"TARGET:my-capacity < 1e2 GB\" ] }",
                r#"["one.my-requirement[1]"]"#,
            ),
        ],
    );
    let apps = Site::adopted(&PLANT.replace("  App:\n", "  App:\n    derived_from: Machine\n"));
    assert_eq!(apps.query(&format!("nodes((. is_a App) & {text})")), r#"["one","two"]"#);
}

#[test]
fn a_property_or_attribute_holds_entities_of_its_type() {
    let template = |assigned: &str| {
        let fields = "  Keeper:
    properties:
      main: { type: Machine, relationship: Installed, required: false }
      spares: { type: list, entry_schema: Machine, relationship: Contains, required: false }
      link: { type: entity.relationship, required: false }
      care: { type: entity.interface, required: false }
      my-property: { type: integer, default: { $get_property: [ SELF, main, my-property ] } }
    attributes:
      leader: { type: Machine }
  App:\n";
        format!("{}    keeper: {{ type: Keeper, properties: {assigned} }}", PLANT.replace("  App:\n", fields))
    };
    let site = Site::adopted(&template(
        "{ main: big, spares: [ idle, { $from_node: [ metal ] } ], link: 'one.my-requirement[1]', care: big.Care }",
    ));
    assert_eq!(site.query("nodes(has_relationship(keeper, Contains, .))"), r#"["idle","metal"]"#);
    assert_eq!(
        site.query(
            "[keeper.RELATIONSHIP.main is_a Installed, keeper:link.TARGET, keeper:care, keeper:my-property]"
        ),
        r#"[true,"small","big.Care",5]"#
    );
    site.cuelight("attr set keeper leader small").ok();
    assert_eq!(site.query("keeper:leader:my-capacity"), "50 GB");
    assert_has(&site.cuelight("attr set keeper leader one").refused(), "`one` is no Machine");
    assert_has(
        &Site::new(&template("{ main: bigg }")).problems(),
        "unknown node `bigg`; did you mean `big`?",
    );
    assert_has(&Site::new(&template("{ spares: [ two ] }")).problems(), "`two` is no Machine");
}

fn with_condition(condition: &str) -> Site {
    Site::new(&format!(
        "{PLANT}  policies:
    - p:
        type: Redundancy
        targets: [ big ]
        triggers:
          t:
            event: e
            action: []
            condition: {condition}"
    ))
}

#[test]
fn a_no_break_space_from_a_web_page_is_a_space() {
    assert_eq!(Site::adopted(crate::support::site::FLEET).query("1\u{a0}+\u{a0}2"), "3");
}

#[test]
fn types_are_checked_when_the_template_is_read() {
    for (condition, message) in [
        ("my-capacity + load > 1", "`+` does not apply to a scalar-unit.size and an integer"),
        ("load > my-capacity", "`load` is an integer, so it cannot be compared with a scalar-unit.size"),
        ("load matches 'x'", "`matches` does not apply to it"),
        ("state matches '(a'", "must be a regular expression"),
        ("count(load) > 1", "`count` does not apply to an integer"),
        ("average(nodes(. is_a Machine), state) > 1", "does not apply to a string"),
        ("count(nodes(. is_a Machine & my-capacity > 'lots')) > 0", "cannot be compared with the text"),
        ("count(nodes(. is_a Machin)) > 0", "unknown node type `Machin`; did you mean `Machine`?"),
        ("count(nodes(lode > 1)) > 0", "declares the attribute `lode`"),
        (".CAPABILITY.machin:machine-type = 'vm'", "unknown capability `machin`; did you mean `machine`?"),
        (".RELATIONSHIP.nope.TARGET:load = 1", "unknown requirement `nope`"),
        (".TARGET:load = 1", "`TARGET` has a meaning only in a relationship"),
        ("has_relationship(5, Installed, .)", "this is an integer, but a node is needed here"),
        ("count(group_members(nope)) = 0", "unknown group `nope`"),
        ("load > 1 / 0", "division by zero"),
        ("state = started", "for text, write 'started'"),
        ("load", "cannot be compared with the boolean true"),
        ("avrage(1) > 1", "unknown function `avrage`; did you mean `average`?"),
        ("my-capacity / 1 TB > 50%", "`50%` is the number 50"),
        ("any_handler_failed", "known only to a trigger on `cuelight.handled.<event>`"),
        (&format!("{}1{}", "(".repeat(33), ")".repeat(33)), "over the limit of 32 nested brackets"),
        (&format!("load{} > 1", " - 1".repeat(70)), "over the limit of 64 nested operations"),
        (&format!("{}load", "!".repeat(5000)), "over the limit of 64 nested operations"),
    ] {
        assert_has(&with_condition(&json!(condition).to_string()).problems(), message);
    }
}

#[test]
fn an_error_points_at_its_column_however_the_string_is_written() {
    for (condition, marked) in [
        ("load > 1 & & load < 5", "& load <"),
        (r#""state = \"a\" & load >> 1""#, "> 1"),
        ("'state = ''ž'' & load abov 1'", "abov"),
        (">-\n              state = 'a' &\n              (load > 1", "(load"),
        ("|\n              state = 'a' &\n                load > 'high'\n", "'high'"),
    ] {
        let site = with_condition(condition);
        let problem = json_lines(&site.cuelight("validate service.yaml -f json").refused()).remove(0);
        let [line, column] = ["line", "column"].map(|it| problem[it].as_u64().unwrap() as usize - 1);
        let rest: String = site.lines("service.yaml")[line].chars().skip(column).collect();
        assert!(rest.starts_with(marked), "{condition}: {problem}");
    }
    assert_has(&Site::adopted(PLANT).cuelight("query 'count(nodes(load >))'").refused(), "column 19: ");
}

#[test]
fn a_fault_at_run_time_makes_the_condition_unknown() {
    let site = with_condition("\"!(100 / event:n > load)\"");
    let envelope =
        |n: Value| json!({"event": "e", "data": {"n": n}, "attributes": {"big": {"load": 30}}}).to_string();
    let decisions = site.replay(&[json!(0), json!("many"), json!("4")].map(envelope).join("\n"));
    assert_eq!(
        columns(&decisions, &["outcome", "reason"]),
        [
            "condition_unknown 100 / event:n has no value: division by zero",
            "condition_unknown 100 / event:n has no value: `/` does not apply to the number 100 and the text \"many\"",
            "fired 100 / event:n = 25 (not > 30)",
        ]
    );
}

#[test]
fn the_graph_is_drawn_with_names_as_text() {
    let site = with_condition("load > 1");
    site.write("service.yaml", site.read("service.yaml").replace("    idle:", "    '\"]; <b>x\\':"));
    let dot = site.cuelight("graph service.yaml").ok();
    for line in [
        r#"n2 [label="\"]; <b>x\\\nMachine", shape=box];"#,
        r#"n4 -> n1 [label="my-requirement"];"#,
        r#"n6 -> n0 [label="", style=dashed];"#,
    ] {
        assert_has(&dot, line);
    }
    site.cuelight("deploy service.yaml --adopt").ok();
    let mermaid = site.cuelight("graph --as mermaid").ok();
    for line in [
        "n2[\"#34;#93;#59; #60;b#62;x#92;<br>Machine\"]",
        "n6{{\"p/t<br>on e\"}}",
        "n4 -->|\"my-requirement\"| n0",
    ] {
        assert_has(&mermaid, line);
    }
    assert_eq!(site.records("graph")[0]["triggers"][0]["targets"], json!(["big"]));
}
