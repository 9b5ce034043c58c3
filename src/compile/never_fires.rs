//! Finds triggers that can never fire, which nobody would notice until one was needed.

use std::cmp::Ordering;

use strum::VariantArray;

use super::settings::is_of_type;
use super::targets::TargetSet;
use super::timers::{TIMER_EVENTS, TIMER_TYPE};
use super::{ATTRIBUTE_EVENTS, ENGINE_EVENTS, HANDLED_EVENTS};
use crate::format::{Cause, Status};
use crate::graph::{Access, Bound, Graph};
use crate::tosca::diagnostics::Problems;
use crate::tosca::expr::{Kind, Test};
use crate::tosca::template::Trigger;
use crate::value::{Operator, Value};

const KINDS: [&str; 8] = ["node", "attribute", "run", "handled", "timer", "approval", "guard", "notice"];

/// Checks the name of one of the engine's own events. `has_effect` says whether a trigger listens for a name.
pub fn check_event(
    trigger: &Trigger,
    target_set: &TargetSet,
    graph: &Graph,
    has_effect: impl Fn(&str) -> bool,
    problems: &mut Problems,
) {
    let event = &*trigger.event;
    let service = &graph.service;
    let Some(rest) = event.strip_prefix(ENGINE_EVENTS) else { return };
    let (kind, name) = rest.split_once('.').unwrap_or((rest, ""));
    let cause = if matches!(kind, "*" | ">") || (KINDS.contains(&kind) && name.contains(['*', '>'])) {
        return;
    } else if event.starts_with(TIMER_EVENTS) {
        let timers = service.policies.iter().filter(|it| is_of_type(graph, it, TIMER_TYPE));
        let names = timers.map(|it| graph.name_of(it.entity));
        if !names.clone().any(|it| **it == *name) {
            problems.unknown(trigger.span, "timer", name, names);
        }
        return;
    } else if event.starts_with(ATTRIBUTE_EVENTS) {
        let classes = target_set.watched().samples.iter().map(|node| service.class_of(*node));
        let declared = classes.flat_map(|it| it.attributes.keys());
        if target_set.watched().written.is_empty()
            || !service.faulty_nodes.is_empty()
            || declared.clone().any(|it| **it == *name)
        {
            return;
        }
        format!("no target declares the attribute `{name}`{}", problems.suggest(name, declared))
    } else if event.starts_with(HANDLED_EVENTS) {
        if has_effect(name) {
            return;
        }
        format!("no trigger listens for `{name}`, so no runs of it end")
    } else if kind == "run" {
        let statuses = Status::OF_RUNS.iter().filter(|it| !it.is_open()).map(<&str>::from);
        if statuses.clone().any(|it| it == name) {
            return;
        }
        format!("no run ends as `{name}`{}", problems.suggest(name, statuses))
    } else if let Some(names) = names_of(kind) {
        if names.contains(&name) {
            return;
        }
        format!("the engine raises no event `{event}`{}", problems.suggest(name, names))
    } else if kind == "silence" {
        format!("silence reaches only a trigger on `{name}` with the condition `silent_for({name}, …)`")
    } else {
        format!("the engine raises no event `{event}`{}", problems.suggest(kind, KINDS))
    };
    problems.warning(trigger.span, format!("`{}` may never fire: {cause}", trigger.name));
}

/// The events of a kind, where they are the same in every template.
fn names_of(kind: &str) -> Option<Vec<&'static str>> {
    match kind {
        "approval" => Some(vec!["requested", "expired"]),
        "node" => Some(vec!["added", "removed"]),
        "guard" => Some(vec!["held", "halted"]),
        "notice" => Some(Cause::VARIANTS.iter().map(<&str>::from).collect()),
        _ => None,
    }
}

/// Knows of constants, and of two tests on one value that exclude each other.
pub fn is_never_true(condition: &Bound) -> bool {
    if condition.is_constant() {
        return condition.evaluate_alone().is_ok_and(|it| it == Value::Bool(false));
    }
    let parts = match &condition.kind {
        Kind::Any(parts) => return parts.iter().all(is_never_true),
        Kind::All(_) => condition.conjuncts(),
        _ => return false,
    };
    const MOST_COMPARED: usize = 64;
    let tests =
        parts.iter().filter_map(|it| if let Kind::Test(test) = &it.kind { Some(&**test) } else { None });
    let tests: Vec<&Test<Access>> = tests.take(MOST_COMPARED).collect();
    parts.iter().any(|it| is_never_true(it))
        || tests.iter().any(|a| tests.iter().any(|b| excludes(a, b) == Some(true)))
}

fn excludes(first: &Test<Access>, second: &Test<Access>) -> Option<bool> {
    use Operator::*;
    let a = first.prepared.as_ref()?;
    let b = second.prepared.as_ref()?;
    // A long label is cut short, and may then be that of another value.
    if first.label != second.label || first.label.ends_with('…') || !b.operator.compares() {
        return None;
    }
    Some(match (a.operator, b.operator) {
        (Equal, _) => !b.holds(&a.operand)?,
        (GreaterOrEqual, LessOrEqual) => a.operand.order(&b.operand)? == Ordering::Greater,
        (GreaterThan | GreaterOrEqual, LessThan | LessOrEqual) => a.operand.order(&b.operand)?.is_ge(),
        _ => false,
    })
}
