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

static NAME: std::sync::LazyLock<Text> = std::sync::LazyLock::new(|| "node".into());

fn on(position: usize) -> Governed<'static> {
    Governed { guards: &[GUARD], scopes: &[], node: node(position), node_name: &NAME }
}

fn has_slot(guards: &Guards, program: &Program, position: usize, is_first: bool) -> bool {
    let attributes = AttributeStore::new(program.names.clone());
    guards
        .lack_of_slot(
            &Pool { guard: GUARD, group: None },
            node(position),
            is_first,
            &View::new(&program.graph, &attributes),
        )
        .is_none()
}

#[test]
fn a_busy_node_shares_its_slot_only_with_the_first_in_line() {
    let (mut guards, program) = guards("max_concurrent: 1");
    guards.take_slots(on(0));
    assert_eq!(
        [(0, true), (0, false), (1, true)].map(|it| has_slot(&guards, &program, it.0, it.1)),
        [true, false, false]
    );
    guards.free_slots(on(0));
    assert!(has_slot(&guards, &program, 1, true));
}

#[test]
fn a_node_that_is_down_keeps_its_slot_through_a_restart_until_it_is_marked_up() {
    let (mut before, program) = guards("max_unavailable: 1");
    let (mut after, _) = guards("max_unavailable: 1");
    before.judge_attempt(on(0), Status::Failed, None);
    for (_, entry) in before.take_changes(&program.graph) {
        after.restore(&View::new(&program.graph, &AttributeStore::default()), &entry.unwrap()).unwrap();
    }
    assert_eq!([0, 1].map(|node| has_slot(&after, &program, node, false)), [true, false]);
    assert!(after.mark_up(GUARD, node(0)).is_some());
    assert!(has_slot(&after, &program, 1, false));
}

#[test]
fn a_cooldown_spaces_firings_and_starts_each_by_their_own_time() {
    let (mut guards, _) = guards("cooldown: 10 s");
    guards.count_firing(on(0), EngineTime(0), &mut 0);
    guards.count_start(on(0), EngineTime(8_000));
    assert_eq!(
        [9_999, 10_000].map(|now| guards.cooldown_left(GUARD, on(0), EngineTime(now)).is_some()),
        [true, false]
    );
    let cooling = |position, now| guards.cooling(on(position), EngineTime(now)).map(|it| it.0.0);
    assert_eq!([cooling(0, 10_000), cooling(0, 18_000), cooling(1, 10_000)], [Some(18_000), None, None]);
}

#[test]
fn keys_are_refused_past_their_limit_and_forgotten_when_their_cooldown_ends() {
    let (mut guards, program) = guards("cooldown: 10 s, key: 'event:pod'");
    let scope = |key: usize| {
        [GuardScope { guard: "careful".into(), key: Some(key.to_string().into()), ..GuardScope::default() }]
    };
    let objection = |guards: &Guards, key, now| {
        guards.cooldown_left(GUARD, Governed { scopes: &scope(key), ..on(0) }, EngineTime(now))
    };
    for key in 0..cooldowns::MAX_KEYS {
        assert_eq!(objection(&guards, key, 0), None);
        guards.count_firing(Governed { scopes: &scope(key), ..on(0) }, EngineTime(0), &mut 0);
    }
    assert!(objection(&guards, 7, 9_999).unwrap().contains("cooldown of 10 s for 7"));
    assert!(objection(&guards, usize::MAX, 9_999).unwrap().contains("over the limit of 100000 keys"));
    guards.take_changes(&program.graph);
    assert_eq!(guards.deadline(), Some(EngineTime(10_000)));
    guards.expire(EngineTime(10_000));
    assert_eq!(
        guards.take_changes(&program.graph).iter().filter(|it| it.1.is_none()).count(),
        cooldowns::MAX_KEYS
    );
    assert_eq!((guards.deadline(), objection(&guards, usize::MAX, 10_000)), (None, None));
}

#[test]
fn what_is_held_by_an_upstream_node_is_the_same_as_a_search_finds_in_any_graph() {
    use crate::tosca::template::Side;
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let needs = |_| {
            (0..random.usize(..3))
                .map(|_| format!("dependency: n{}, ", random.usize(..12)))
                .collect::<String>()
        };
        let needs: Vec<String> = (0..12).map(needs).collect();
        let nodes: String = needs
            .iter()
            .enumerate()
            .map(|(at, it)| format!("n{at}: {{ type: tosca.nodes.Root, requirements: [ {it} ] }}, "))
            .collect();
        let program = Program::from_text(&format!(
            "tosca_definitions_version: tosca_simple_yaml_1_3\ntopology_template: {{ node_templates: {{ {nodes} }} }}"
        ));
        let graph = &program.graph;
        let cycles = upstream::Cycles::of(&program.graph);
        let mut illness = upstream::Illness::default();
        let mut held = [false; 12];
        for _ in 0..40 {
            let mut changed = Vec::new();
            illness.set(node(random.usize(..12)), random.usize(..3) == 0, (graph, &cycles), &mut changed);
            for (at, was_held) in held.iter_mut().enumerate() {
                let mut causes = graph.reachable(node(at), Side::Target);
                causes.retain(|it| {
                    illness.is_ill(*it) && !graph.reachable(*it, Side::Target).contains(&node(at))
                });
                let named = illness.cause_of(node(at), graph, &cycles);
                assert!(named.map_or(causes.is_empty(), |it| causes.contains(&it)), "seed {seed}");
                assert_eq!(
                    changed.contains(&node(at)),
                    std::mem::replace(was_held, named.is_some()) != named.is_some()
                );
            }
        }
    }
}
