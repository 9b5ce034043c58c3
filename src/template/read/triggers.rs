//! A trigger's event, schedule, filter and condition.

use std::sync::Arc;

use super::Reader;
use super::catalog::Kind;
use super::shapes::Named;
use crate::expr::read_condition;
use crate::source::nearest;
use crate::template::{NodeOrType, Schedule, TargetFilter, TriggerParts};
use crate::value::{Table, Text, TypeId, Value};
use crate::yaml::Node;

const KEYS: [&str; 11] = [
    "description",
    "metadata",
    "event",
    "event_type",
    "schedule",
    "target_filter",
    "condition",
    "action",
    "period",
    "evaluations",
    "method",
];
/// Bounds the depth of the matcher's index of wildcards.
const MAX_PATTERN_TOKENS: usize = 64;

impl Reader<'_> {
    pub(super) fn refine_triggers(&mut self, triggers: &mut Table<TriggerParts>, section: Option<&Node>) {
        for entry in self.listed_entries(section) {
            self.check_keys(entry.body, &KEYS);
            let parts = triggers.entry(entry.name.clone()).or_default();
            parts.span = entry.span;
            for key in self.entries(Some(entry.body)) {
                match &**key.name {
                    "event_type" if entry.body.get("event").is_some() => {
                        self.problems
                            .error(key.span, "`event_type` is the older name of `event`; give only one");
                    }
                    "event" | "event_type" => parts.event = Some(self.event(key.body).unwrap_or_default()),
                    "schedule" => parts.schedule = Some(self.schedule(key.body)),
                    "target_filter" => parts.filter = self.target_filter(key),
                    "condition" => parts.condition = Some(Arc::new(read_condition(key.body, self.problems))),
                    "action" => parts.action = Some(self.action(key.body)),
                    name @ ("period" | "evaluations" | "method") => {
                        self.problems.unsupported(
                            key.span,
                            format!("`{name}` is not supported: a condition tests current values"),
                        );
                    }
                    name => parts.is_faulty |= nearest(name, ["event", "event_type", "action"]).is_some(),
                }
            }
        }
    }

    fn event(&mut self, mut node: &Node) -> Option<Text> {
        // TOSCA 1.1 nests the name.
        if let Some(inner) = node.get("type") {
            self.check_keys(node, &["type"]);
            node = inner;
        }
        let name = self.text(node)?;
        let tokens: Vec<&str> = name.split('.').collect();
        if name.is_empty() {
            self.problems.error(node.span, "the event's name is empty; the wildcard `>` needs quotes");
        } else if tokens.iter().rev().skip(1).any(|token| *token == ">") {
            self.problems.error(node.span, "`>` matches the rest of a name, so it must come last");
        } else if tokens.len() > MAX_PATTERN_TOKENS {
            self.problems
                .error(node.span, format!("over the limit of {MAX_PATTERN_TOKENS} parts in an event's name"));
            return None;
        } else if tokens.iter().any(|token| token.len() > 1 && token.contains(['*', '>'])) {
            self.problems.warning(
                node.span,
                "this is no wildcard: `*` and `>` stand alone between dots, as in `cpu.*`",
            );
        }
        Some(name.clone())
    }

    fn schedule(&mut self, node: &Node) -> Schedule {
        self.check_keys(node, &["start_time", "end_time"]);
        let [start, end] = ["start_time", "end_time"].map(|key| {
            match self.constant(node.get(key)?, TypeId::primitive("timestamp")?)? {
                Value::Timestamp(instant) => Some(instant),
                _ => None,
            }
        });
        if start.zip(end).is_some_and(|(start, end)| end < start) {
            self.problems.error(node.span, "this schedule ends before it starts");
        }
        Schedule { start, end }
    }

    fn target_filter(&mut self, filter: Named<'_>) -> Option<TargetFilter<NodeOrType>> {
        self.check_keys(filter.body, &["node", "requirement", "capability"]);
        self.require(filter, "node");
        let [node, requirement, capability] = ["node", "requirement", "capability"].map(|key| {
            let value = filter.body.get(key)?;
            Some((self.text(value)?.clone(), value.span))
        });
        let (name, span) = node?;
        let class = self.catalog.find(Kind::Node, &name, span.file);
        Some(TargetFilter { node: NodeOrType { name, span, class }, requirement, capability })
    }
}
