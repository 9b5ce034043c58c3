//! The compiled, indexed matcher against a naive evaluator that shares no code with it.

use std::collections::BTreeMap;

use proptest::collection::{btree_set, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value as Json, json};

use super::Program;
use crate::analysis::simulation::Simulation;
use crate::format::Outcome;
use crate::ingest::for_each_envelope;

const NODES: usize = 6;
/// Even nodes declare all three. Odd ones lack `c`.
const ATTRIBUTES: [&str; 3] = ["a", "b", "c"];
const KEYS: [&str; 2] = ["x", "y"];
const EVENTS: [&str; 3] = ["disk.full", "disk.slow.read", "cpu"];
const PATTERNS: [&str; 6] = ["disk.full", "cpu", "disk.*", "disk.>", "*", "*.slow.*"];
const OPERATORS: [(&str, &str); 5] = [
    ("equal", "="),
    ("greater_than", ">"),
    ("greater_or_equal", ">="),
    ("less_than", "<"),
    ("less_or_equal", "<="),
];

#[derive(Clone, Debug)]
enum Clause {
    Attribute(usize, usize, i64),
    Data(usize, usize, i64),
    And(Vec<Clause>),
    Or(Vec<Clause>),
    Not(Vec<Clause>),
}

#[derive(Clone, Debug)]
struct Trigger {
    pattern: usize,
    targets: Vec<usize>,
    condition: Clause,
    is_text: bool,
}

#[derive(Clone, Debug)]
struct Event {
    name: usize,
    nodes: Option<Vec<usize>>,
    data: [Option<i64>; 2],
    writes: Vec<(usize, usize, Option<i64>)>,
}

type Values = BTreeMap<(usize, usize), i64>;

impl Clause {
    /// `None` is unknown.
    fn holds(&self, node: usize, values: &Values, data: [Option<i64>; 2]) -> Option<bool> {
        let compare = |value: i64, operator: usize, bound: i64| {
            [value == bound, value > bound, value >= bound, value < bound, value <= bound][operator]
        };
        let fold = |parts: &[Clause], decisive: bool| {
            let verdicts: Vec<_> = parts.iter().map(|part| part.holds(node, values, data)).collect();
            if verdicts.contains(&Some(decisive)) {
                Some(decisive)
            } else {
                (!verdicts.contains(&None)).then_some(!decisive)
            }
        };
        match self {
            Self::Attribute(name, operator, bound) => {
                values.get(&(node, *name)).map(|value| compare(*value, *operator, *bound))
            }
            Self::Data(key, operator, bound) => data[*key].map(|value| compare(value, *operator, *bound)),
            Self::And(parts) => fold(parts, false),
            Self::Or(parts) => fold(parts, true),
            Self::Not(parts) => fold(parts, false).map(|all| !all),
        }
    }

    /// Whether it requires a value in the data that the event does not have.
    fn needs_other_data(&self, data: [Option<i64>; 2]) -> bool {
        match self {
            Self::Data(key, 0, bound) => data[*key] != Some(*bound),
            Self::And(parts) => parts.iter().any(|part| part.needs_other_data(data)),
            Self::Or(parts) => parts.len() == 1 && parts[0].needs_other_data(data),
            _ => false,
        }
    }

    fn yaml(&self) -> Json {
        let each = |parts: &[Clause]| parts.iter().map(Clause::yaml).collect::<Vec<_>>();
        match self {
            Self::Attribute(name, operator, bound) => {
                json!({ ATTRIBUTES[*name]: [{ OPERATORS[*operator].0: bound }] })
            }
            Self::Data(key, operator, bound) => {
                json!({ format!("${}", OPERATORS[*operator].0): [{ "$event": [KEYS[*key]] }, bound] })
            }
            Self::And(parts) => json!({ "and": each(parts) }),
            Self::Or(parts) => json!({ "or": each(parts) }),
            Self::Not(parts) => json!({ "not": each(parts) }),
        }
    }

    fn text(&self) -> String {
        let join = |parts: &[Clause], sign| parts.iter().map(Clause::text).collect::<Vec<_>>().join(sign);
        match self {
            Self::Attribute(name, at, bound) => {
                format!(".:{} {} {bound}", ATTRIBUTES[*name], OPERATORS[*at].1)
            }
            Self::Data(key, at, bound) => format!("event:{} {} {bound}", KEYS[*key], OPERATORS[*at].1),
            Self::And(parts) => format!("({})", join(parts, " & ")),
            Self::Or(parts) => format!("({})", join(parts, " | ")),
            Self::Not(parts) => format!("!({})", join(parts, " & ")),
        }
    }
}

fn listens(pattern: &[&str], name: &[&str]) -> bool {
    match (pattern, name) {
        ([], []) | ([">"], [_, ..]) => true,
        ([part, pattern @ ..], [own, name @ ..]) => (*part == "*" || part == own) && listens(pattern, name),
        _ => false,
    }
}

fn nodes(count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<usize>> {
    btree_set(0..NODES, count).prop_map(Vec::from_iter)
}

fn trigger() -> impl Strategy<Value = Trigger> {
    let leaf = prop_oneof![
        3 => (0..3usize, 0..5usize, 0..3i64).prop_map(|(name, at, bound)| Clause::Attribute(name, at, bound)),
        1 => (0..2usize, 0..5usize, 0..3i64).prop_map(|(key, at, bound)| Clause::Data(key, at, bound)),
    ];
    let tree = leaf.prop_recursive(3, 10, 3, |inner| {
        (0..3usize, vec(inner, 1..4))
            .prop_map(|(kind, parts)| [Clause::And, Clause::Or, Clause::Not][kind](parts))
    });
    // Half of the conditions require a value in the data, which is what the index goes by.
    let condition = (tree, option::of((0..2usize, 0..3i64))).prop_map(|(tree, required)| match required {
        Some((key, value)) => Clause::And(vec![tree, Clause::Data(key, 0, value)]),
        None => tree,
    });
    (prop_oneof![0..1usize, 0..PATTERNS.len()], nodes(0..4), condition, any::<bool>())
        .prop_map(|(pattern, targets, condition, is_text)| Trigger { pattern, targets, condition, is_text })
}

fn event() -> impl Strategy<Value = Event> {
    let value = || option::weighted(0.8, 0..3i64);
    let writes = vec((0..NODES, 0..3usize, value()), 0..8);
    (0..EVENTS.len(), option::of(nodes(0..3)), [value(), value()], writes)
        .prop_map(|(name, nodes, data, writes)| Event { name, nodes, data, writes })
}

fn names(nodes: &[usize]) -> Vec<String> {
    nodes.iter().map(|node| format!("n{node}")).collect()
}

fn template(triggers: &[Trigger]) -> String {
    let policy = |(index, trigger): (usize, &Trigger)| {
        let condition =
            if trigger.is_text { json!(trigger.condition.text()) } else { trigger.condition.yaml() };
        let triggers =
            json!({ "t": { "event": PATTERNS[trigger.pattern], "condition": condition, "action": [] } });
        let mut policy = json!({ "type": "tosca.policies.Root", "triggers": triggers });
        if !trigger.targets.is_empty() {
            policy["targets"] = json!(names(&trigger.targets));
        }
        json!({ index.to_string(): policy })
    };
    let integer = json!({ "type": "integer" });
    let kinds = ["Even", "Odd"];
    let nodes = (0..NODES).map(|node| (format!("n{node}"), json!({ "type": kinds[node % 2] })));
    let template = json!({
        "tosca_definitions_version": "tosca_simple_yaml_1_3",
        "node_types": {
            "Odd": { "attributes": { "a": integer, "b": integer } },
            "Even": { "derived_from": "Odd", "attributes": { "c": integer } },
        },
        "topology_template": {
            "node_templates": Json::from_iter(nodes),
            "policies": Json::from_iter(triggers.iter().enumerate().map(policy)),
        },
    });
    template.to_string()
}

/// Also applies the event's writes to `values`.
fn envelope(event: &Event, values: &mut Values) -> String {
    let mut attributes = json!({});
    for &(node, name, value) in event.writes.iter().filter(|(node, name, _)| node % 2 == 0 || *name < 2) {
        attributes[format!("n{node}")][ATTRIBUTES[name]] = json!(value);
        values.remove(&(node, name));
        values.extend(value.map(|value| ((node, name), value)));
    }
    let data = KEYS.into_iter().zip(event.data).filter_map(|(key, value)| Some((key, value?)));
    let nodes = event.nodes.as_deref().map(names);
    json!({ "event": EVENTS[event.name], "nodes": nodes, "data": Json::from_iter(data), "attributes": attributes })
        .to_string()
}

#[test]
fn the_matcher_agrees_with_a_naive_evaluator() {
    let config =
        Config { cases: 150, rng_seed: RngSeed::Fixed(8620), failure_persistence: None, ..Config::default() };
    // Fired, false, unknown, and left out by the index.
    let seen = std::cell::RefCell::new([0; 4]);
    let check = |(triggers, events): (Vec<Trigger>, Vec<Event>)| {
        let mut simulation =
            Simulation::new(Program::from_text(&template(&triggers)), jiff::Timestamp::UNIX_EPOCH);
        let mut values = Values::new();
        for event in &events {
            let mut decisions = Vec::new();
            for_each_envelope(envelope(event, &mut values).as_bytes(), 1, &mut |_, envelope| {
                simulation.feed(&envelope.unwrap(), &mut |report| decisions.extend(report.decisions));
            });
            let mut actual = decisions
                .iter()
                .map(|it| (it.policy.to_string(), it.node.to_string(), it.outcome))
                .peekable();
            let parts = |name: &'static str| name.split('.').collect::<Vec<_>>();
            for (index, trigger) in triggers.iter().enumerate() {
                let is_reached = |node: &usize| {
                    listens(&parts(PATTERNS[trigger.pattern]), &parts(EVENTS[event.name]))
                        && (trigger.targets.is_empty() || trigger.targets.contains(node))
                        && event.nodes.as_ref().is_none_or(|named| named.contains(node))
                };
                for node in (0..NODES).filter(is_reached) {
                    let (mut kind, outcome) = match trigger.condition.holds(node, &values, event.data) {
                        Some(true) => (0, Outcome::Fired),
                        Some(false) => (1, Outcome::ConditionFalse),
                        None => (2, Outcome::ConditionUnknown),
                    };
                    let expected = (index.to_string(), format!("n{node}"), outcome);
                    if actual.next_if_eq(&expected).is_none() {
                        prop_assert!(
                            trigger.condition.needs_other_data(event.data),
                            "{expected:?}, got {:?}",
                            actual.peek()
                        );
                        kind = 3;
                    }
                    seen.borrow_mut()[kind] += 1;
                }
            }
            prop_assert_eq!(actual.next(), None);
        }
        Ok(())
    };
    TestRunner::new(config).run(&(vec(trigger(), 1..40), vec(event(), 1..25)), check).unwrap();
    assert!(seen.borrow().iter().all(|count| *count > 1000), "too few cases of some kind: {seen:?}");
}
