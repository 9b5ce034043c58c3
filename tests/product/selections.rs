//! Selections as targets, members, recipients and requirements.

use crate::expressions::{LARGE_AND_VIRTUAL, PLANT};
use crate::support::engine::Engine;
use crate::support::site::Site;
use crate::support::{assert_has, columns};

fn with_policy(groups: &str, targets: &str, trigger: &str) -> String {
    format!(
        "{PLANT}  groups: {{ {groups} }}
  policies:
    - redundant:
        type: Redundancy
        targets: {targets}
        triggers:
          t: {{ event: e, action: [ call_operation: Care.work ], {trigger} }}"
    )
}

fn reached(site: &Site, flags: &str) -> String {
    columns(&site.records(&format!("notify -e e {flags}")), &["node"]).join(" ")
}

fn large_and_virtual() -> String {
    format!("{{ $nodes: {} }}", LARGE_AND_VIRTUAL.replace('\n', " "))
}

#[test]
fn targets_and_members_are_selections_or_single_entities() {
    let virtual_group = format!("virtual: {{ type: Machines, members: {} }}", large_and_virtual());
    for (targets, nodes) in [
        (large_and_virtual().as_str(), "big idle"),
        ("[ virtual ]", "big idle"),
        ("{ $group_members: virtual }", "big idle"),
        ("{ $from_group: [ virtual ] }", "big idle"),
        ("{ $groups: [ { $is_a: [ $self, Machines ] } ] }", "big idle"),
        ("{ $from_node: [ small ] }", "small"),
        ("[ metal, { $from_node: [ one, RELATIONSHIP, my-requirement, 1, TARGET ] } ]", "small metal"),
        ("\"my-capacity < 100 GB\"", "small"),
        ("{ $nodes: \"my-capacity > 1 TB\" }", ""),
    ] {
        assert_eq!(
            reached(&Site::adopted(&with_policy(&virtual_group, targets, "")), ""),
            nodes,
            "{targets}"
        );
    }
}

#[test]
fn a_node_that_comes_to_match_is_a_target_of_the_very_next_event() {
    let groups = "busy: { type: Machines, members: [ metal, { $nodes: 'load > 80' } ] },
        above: { type: Machines, members: { $nodes: '. in group_members(busy) & load > average(nodes(load >= 0), load)' } }";
    for targets in
        ["[ busy ]", "{ $group_members: busy }", "[ metal, { $nodes: '. is_a Machine & load > 80' } ]"]
    {
        let site = Site::adopted(&with_policy(groups, targets, ""));
        assert_eq!(reached(&site, ""), "metal");
        assert_eq!(reached(&site, "--set big.load=90 --set small.load=85"), "big small metal");
        assert_eq!(site.query("group_members(above)"), r#"["big"]"#);
        assert_eq!(reached(&site, "--set big.load=10 --node big --node small"), "small");
        assert_eq!(site.query("group_members(above)"), r#"["small"]"#);
    }
}

#[test]
fn a_tiers_mean_is_judged_anew_after_each_write_and_for_each_events_data() {
    let condition =
        "condition: 'average(group_members(tier), load) > 50 & count(nodes(load > event:above)) = 1'";
    let site =
        Site::new(&with_policy("tier: { type: Machines, members: [ big, small ] }", "[ idle ]", condition));
    let decisions = site.replay(
        r#"{"event":"e","data":{"above":0},"attributes":{"big":{"load":90}}}
{"event":"e","data":{"above":0},"attributes":{"small":{"load":0}}}
{"event":"e","data":{"above":0},"attributes":{"small":{"load":20}}}
{"event":"e","data":{"above":30}}"#,
    );
    assert_eq!(
        columns(&decisions, &["outcome"]),
        ["condition_unknown", "condition_false", "condition_false", "fired"]
    );
    assert_eq!(
        decisions[0]["reason"],
        "average(group_members(tier), load) has no value: it is not set on small"
    );
    assert_eq!(decisions[1]["reason"], "average(group_members(tier), load) = 45, needs > 50");
}

#[test]
fn an_event_selects_its_recipients_among_the_targets() {
    let site = Site::adopted(&with_policy("", "[ big, small, idle ]", ""));
    assert_eq!(reached(&site, "--select 'load > 80' --set small.load=90 --set metal.load=90"), "small");
    assert_eq!(reached(&site, "--select 'nodes(my-capacity > 100 gb)' --node idle --node small"), "idle");
    assert_eq!(reached(&site, "--select big"), "big");
    assert_eq!(reached(&site, "--select 'load > 1000'"), "");
    assert_has(&site.cuelight("notify -e e --select 'load >'").refused(), "column 7");
    assert_has(
        &site.cuelight("notify -e e --select '. is_a Nope' --set big.load=1").refused(),
        "unknown node type `Nope`",
    );
    assert_eq!(site.attribute("big load"), "null");

    let engine = Engine::ready(&site, "");
    let sent = site.run(&format!("notify --url {} -e e --select 'load = 90' --wait", engine.url())).ok();
    assert!(sent.contains("small") && !sent.contains("big"), "{sent}");
    assert_eq!(site.query("load = 90"), r#"["small","metal"]"#);
}

#[test]
fn a_requirement_takes_its_targets_from_a_selection_once() {
    let app = |name: &str, targets: &str| {
        format!(
            "    {name}: {{ type: App, requirements: [ server: {{ targets: {targets}, capability: HasServer }} ] }}\n"
        )
    };
    let large = large_and_virtual();
    let site = Site::adopted(&format!(
        "{PLANT}{}{}{}{}{}    pool: {{ type: Machines, requirements: [ member: {{ targets: {large}, capability: Member, relationship: Contains }} ] }}
  groups: {{ virtual: {{ type: Machines, members: {large} }} }}",
        app("direct", &large),
        app("by-group", "{ $group_members: virtual }"),
        app("by-node", "{ $nodes: [ { $has_relationship: [ { $from_node: [ pool ] }, Contains, $self ] } ] }"),
        app("single", "{ $from_node: [ metal ] }"),
        app("live", "{ $nodes: 'load > 1' }"),
    ));
    site.cuelight("attr set big load 5").ok();
    for (node, servers) in [
        ("direct", r#""big","idle""#),
        ("by-group", r#""big","idle""#),
        ("by-node", r#""big","idle""#),
        ("single", r#""metal""#),
        ("live", ""),
    ] {
        assert_eq!(
            site.query(&format!("{node}.RELATIONSHIP.server.ALL.TARGET")),
            format!("[{servers}]"),
            "{node}"
        );
    }
    assert_has(&site.problems(), "no node meets the requirement `server`");
}

#[test]
fn selections_that_define_each_other_are_refused() {
    let groups = "a: { type: Machines, members: { $nodes: '. in group_members(b)' } },
        b: { type: Machines, members: { $group_members: a } }";
    assert_has(
        &Site::new(&with_policy(groups, "[ a ]", "")).problems(),
        "these selections define each other",
    );
    let pool = |own: &str, other: &str| {
        let targets = format!("{{ $nodes: 'has_relationship(from_node({other}), Contains, .)' }}");
        format!(
            "    {own}: {{ type: Machines, requirements: [ member: {{ targets: {targets}, relationship: Contains }} ] }}\n"
        )
    };
    let problems = Site::new(&format!("{PLANT}{}{}", pool("a", "b"), pool("b", "a"))).problems();
    assert_has(&problems, "these selections define each other: a.member, b.member");
    let total = PLANT.replace(
        "load: { type: integer }",
        "load: { type: integer, default: { $expr: 'sum(nodes(. is_a Machine), load)' } }",
    );
    assert_has(&Site::new(&total).problems(), "these values depend on themselves");
}
