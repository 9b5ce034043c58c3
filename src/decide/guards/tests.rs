use super::*;
use crate::format::Status;
use crate::graph::AttributeStore;

fn guards(properties: &str) -> Guards {
    Guards::new(Program::from_text(&format!(
        "tosca_definitions_version: tosca_simple_yaml_1_3
topology_template:
  node_templates: {{ a: {{ type: tosca.nodes.Root }}, b: {{ type: tosca.nodes.Root }} }}
  policies:
    - careful: {{ type: cuelight.policies.Guard, targets: [a, b], properties: {{ {properties} }} }}
"
    )))
}

fn has_slot(guards: &Guards, node: NodeId, is_first: bool) -> bool {
    let attributes = AttributeStore::new(&guards.program.graph, guards.program.names.clone());
    guards.lack_of_slot(0, node, is_first, &View::new(&guards.program.graph, &attributes)).is_none()
}

#[test]
fn a_busy_node_shares_its_slot_only_with_the_first_in_line() {
    let mut guards = guards("max_concurrent: 1");
    guards.take_slot(0, 0);
    assert_eq!(
        [(0, true), (0, false), (1, true)].map(|it| has_slot(&guards, it.0, it.1)),
        [true, false, false]
    );
    guards.free_slot(0, 0);
    assert!(has_slot(&guards, 1, true));
}

#[test]
fn a_node_that_is_down_keeps_its_slot_through_a_restart_until_it_is_marked_up() {
    let mut before = guards("max_unavailable: 1");
    before.judge_attempt(&[0], 0, Status::Failed, None);
    let mut after = guards("max_unavailable: 1");
    before.take_changes().iter().for_each(|it| after.restore(it.1.as_ref().unwrap()).unwrap());
    assert_eq!([0, 1].map(|node| has_slot(&after, node, false)), [true, false]);
    assert!(after.mark_up(0, 0));
    assert!(has_slot(&after, 1, false));
}

#[test]
fn a_cooldown_spaces_firings_and_starts_each_by_their_own_time() {
    let mut guards = guards("cooldown: 10 s");
    guards.count_firing(0, 0, 0, &mut 0);
    guards.count_start(&[0], 0, 8_000);
    assert!(guards.objection(&[0], 0, 9_999).is_some() && guards.objection(&[0], 0, 10_000).is_none());
    assert_eq!(guards.cooling(&[0], 0, 10_000).map(|it| it.0), Some(18_000));
    assert!(guards.cooling(&[0], 0, 18_000).is_none() && guards.cooling(&[0], 1, 10_000).is_none());
}
