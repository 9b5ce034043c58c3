use std::sync::Arc;

use index_vec::Idx;

use super::*;
use crate::compile::Program;
use crate::format::Status;
use crate::graph::AttributeStore;

const GUARD: GuardId = GuardId::from_raw_unchecked(0);

fn node(position: usize) -> NodeId {
    NodeId::from_usize(position)
}

fn guards(properties: &str) -> (Guards, Arc<Program>) {
    let program = Program::from_text(&format!(
        "tosca_definitions_version: tosca_simple_yaml_1_3
topology_template:
  node_templates: {{ a: {{ type: tosca.nodes.Root }}, b: {{ type: tosca.nodes.Root }} }}
  policies:
    - careful: {{ type: cuelight.policies.Guard, targets: [a, b], properties: {{ {properties} }} }}
"
    ));
    (Guards::new(program.matcher.clone()), program)
}

fn has_slot(guards: &Guards, program: &Program, position: usize, is_first: bool) -> bool {
    let attributes = AttributeStore::new(program.names.clone());
    guards.lack_of_slot(GUARD, node(position), is_first, &View::new(&program.graph, &attributes)).is_none()
}

#[test]
fn a_busy_node_shares_its_slot_only_with_the_first_in_line() {
    let (mut guards, program) = guards("max_concurrent: 1");
    guards.take_slot(GUARD, node(0));
    assert_eq!(
        [(0, true), (0, false), (1, true)].map(|it| has_slot(&guards, &program, it.0, it.1)),
        [true, false, false]
    );
    guards.free_slot(GUARD, node(0));
    assert!(has_slot(&guards, &program, 1, true));
}

#[test]
fn a_node_that_is_down_keeps_its_slot_through_a_restart_until_it_is_marked_up() {
    let ((mut before, program), (mut after, _)) =
        (guards("max_unavailable: 1"), guards("max_unavailable: 1"));
    before.judge_attempt(&[GUARD], node(0), Status::Failed, None);
    for (_, entry) in before.take_changes(&program.graph) {
        after.restore(&program.graph, &entry.unwrap()).unwrap();
    }
    assert_eq!([0, 1].map(|node| has_slot(&after, &program, node, false)), [true, false]);
    assert!(after.mark_up(GUARD, node(0)));
    assert!(has_slot(&after, &program, 1, false));
}

#[test]
fn a_cooldown_spaces_firings_and_starts_each_by_their_own_time() {
    let (mut guards, _) = guards("cooldown: 10 s");
    guards.count_firing(GUARD, node(0), EngineTime(0), &mut 0);
    guards.count_start(&[GUARD], node(0), EngineTime(8_000));
    assert_eq!(
        [9_999, 10_000].map(|now| guards.objection(&[GUARD], node(0), EngineTime(now)).is_some()),
        [true, false]
    );
    let cooling = |position, now| guards.cooling(&[GUARD], node(position), EngineTime(now)).map(|it| it.0.0);
    assert_eq!([cooling(0, 10_000), cooling(0, 18_000), cooling(1, 10_000)], [Some(18_000), None, None]);
}
