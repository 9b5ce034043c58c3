//! A trigger's event, schedule, filter and condition.

use std::sync::Arc;

use super::Reader;
use super::catalog::Kind;
use super::shapes::Named;
use crate::tosca::diagnostics::nearest;
use crate::tosca::expr::{Formula, Method, Window};
use crate::tosca::template::{ActivityKind, NodeOrType, Schedule, TargetFilter, TriggerParts, WindowParts};
use crate::tosca::yaml::Node;
use crate::value::{Table, Text, TypeId, Value};

const KEYS: [&str; 13] = [
    "description",
    "metadata",
    "event",
    "event_type",
    "schedule",
    "target_filter",
    "condition",
    "action",
    "on_failure",
    "always",
    "period",
    "evaluations",
    "method",
];
const WINDOW_KEYS: [&str; 3] = ["period", "evaluations", "method"];
const MAX_EVALUATIONS: i64 = 100;
/// Bounds the depth of the matcher's index of wildcards.
const MAX_PATTERN_TOKENS: usize = 64;

impl Reader<'_> {
    pub(super) fn refine_triggers(&mut self, triggers: &mut Table<TriggerParts>, section: Option<&Node>) {
        let mut seen: Table<()> = Table::default();
        for entry in self.listed_entries(section) {
            if seen.insert(entry.name.clone(), ()).is_some() {
                self.problems.error(entry.span, format!("duplicate trigger `{}`", entry.name));
            }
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
                    "condition" => {
                        parts.condition = self.condition(key.body, &mut parts.window).map(Arc::new)
                    }
                    "action" => parts.action = Some(self.action(key.body)),
                    "on_failure" => parts.on_failure = Some(self.handler(key, ActivityKind::OnFailure)),
                    "always" => parts.always = Some(self.handler(key, ActivityKind::Always)),
                    name if WINDOW_KEYS.contains(&name) => self.window_key(key, &mut parts.window),
                    "description" => drop(self.text(key.body)),
                    "metadata" if key.body.text().is_some() => {
                        self.problems.error(
                            key.span,
                            "`metadata` is a map of notes; choose nodes with the policy's `targets`",
                        );
                    }
                    "metadata" => drop(self.entries(Some(key.body))),
                    name => {
                        self.foreign_key(key, &KEYS);
                        parts.is_faulty |= nearest(name, ["event", "event_type", "action"]).is_some();
                    }
                }
            }
        }
    }

    /// A condition, alone or under `constraint` beside the keys of a window.
    fn condition(&mut self, node: &Node, window: &mut WindowParts) -> Option<Formula> {
        let has = |keys: &[&str]| keys.iter().filter(|key| node.get(key).is_some()).count();
        let wrapper = ["constraint", "constraints"].into_iter().find(|key| node.get(key).is_some());
        // One of these keys alone may well be the name of an attribute.
        if wrapper.is_none()
            && has(&WINDOW_KEYS) < 2
            && has(&["comparison_operator", "aggregation_method"]) == 0
        {
            return Some(self.syntax(node).clause(node));
        } else if wrapper.is_none() && node.pairs().is_some_and(|it| it.len() == has(&WINDOW_KEYS)) {
            // The monitor that sends the event does the test.
            self.problems.warning(
                node.span,
                "with no `constraint` nothing is tested here, so each event fires the trigger",
            );
            for key in self.entries(Some(node)) {
                self.window_key(key, window);
            }
            return None;
        } else if wrapper.is_none() {
            self.problems.error(
                node.span,
                "write what to test under `constraint`, beside `period`, `evaluations` and `method`",
            );
        }
        let mut condition = Formula::unset(node.span);
        for entry in self.entries(Some(node)) {
            match &**entry.name {
                name if Some(name) == wrapper => condition = self.syntax(node).clause(entry.body),
                name if WINDOW_KEYS.contains(&name) => self.window_key(entry, window),
                _ => self.foreign_key(entry, &WINDOW_KEYS),
            }
        }
        Some(condition)
    }

    fn window_key(&mut self, key: Named<'_>, window: &mut WindowParts) {
        match &**key.name {
            "period" => window.period = self.duration(key.body, "period"),
            "evaluations" => match self.constant(key.body, TypeId::INTEGER) {
                Some(Value::Int(count @ 1..=MAX_EVALUATIONS)) => window.evaluations = Some(count as u32),
                Some(_) => self.problems.error(
                    key.body.span,
                    format!("`evaluations` is at least 1, and at most {MAX_EVALUATIONS}"),
                ),
                None => {}
            },
            _ => {
                let Some(name) = self.text(key.body) else { return };
                window.method = Method::named(name);
                if window.method.is_none() {
                    self.problems.unknown(key.body.span, "method", name, Method::NAMES);
                }
            }
        }
    }

    /// The trigger's condition, over its window if it has one.
    pub(super) fn windowed(&mut self, parts: &TriggerParts) -> Option<Arc<Formula>> {
        let condition = parts.condition.clone()?;
        let WindowParts { period, evaluations, method } = parts.window;
        if period.is_none() && evaluations.is_none() && method.is_none() {
            return Some(condition);
        } else if period.is_none() {
            self.problems.warning(parts.span, "this window has no `period`, so it is one minute");
        }
        let window = Window {
            period: period.map_or(60_000, |it| it.as_millis().max(1) as i64),
            evaluations: evaluations.unwrap_or(1),
            method: method.unwrap_or(Method::Average),
        };
        Some(Arc::new(Formula::clone(&condition).over_window(window)))
    }

    fn event(&mut self, mut node: &Node) -> Option<Text> {
        // TOSCA 1.1 nests the name.
        if let Some(inner) = node.get("type") {
            self.entries(Some(node))
                .into_iter()
                .filter(|key| &**key.name != "type")
                .for_each(|key| self.foreign_key(key, &["type"]));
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
        let [start, end] =
            ["start_time", "end_time"].map(|key| match self.constant(node.get(key)?, TypeId::TIMESTAMP)? {
                Value::Timestamp(instant) => Some(instant),
                _ => None,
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
        let class = self.service.type_names.find(Kind::Node, &name, span.file);
        Some(TargetFilter { node: NodeOrType { name, span, class }, requirement, capability })
    }
}
