//! A value that stays as it is raises no event. So a trigger on an attribute is also evaluated,
//! once, when a span of its `held_for` is reached.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::timers::GLANCE_MS;
use super::triggers::Event;
use crate::compile::{ATTRIBUTE_EVENTS, TriggerId};

use crate::decide::{Arrival, Core, RequestId};
use crate::format::{EngineTime, StateEntry};
use crate::tosca::template::NodeId;
use crate::value::{EventData, Text, Value};

/// A trigger, and a node that it watches.
type Watch = (TriggerId, NodeId);

/// Times are event time, in milliseconds.
#[derive(Default)]
pub struct Spans {
    /// When to look next. A span that is broken leaves this as it is, and the look then finds that.
    due: BTreeSet<(i64, Watch)>,
    due_of: HashMap<Watch, i64>,
    /// The end of the last span that was evaluated.
    reached: HashMap<Watch, i64>,
}

impl Spans {
    fn schedule(&mut self, watch: Watch, due: Option<i64>) {
        if let Some(earlier) = self.due_of.remove(&watch) {
            self.due.remove(&(earlier, watch));
        }
        if let Some(due) = due {
            self.due_of.insert(watch, due);
            self.due.insert((due, watch));
        }
    }
}

impl Core {
    /// Follows each test of the conditions under `held_for`.
    pub(in crate::decide) fn schedule_spans(&mut self) {
        let program = self.program.clone();
        let begun = self.attribute_store.temporal.holds.take_begun();
        for id in &program.matcher.span_triggers {
            let target_set = &program.matcher.triggers[*id].target_set;
            for watched in begun.iter().flat_map(|node| target_set.watchers_of(&program.graph, *node)) {
                self.spans.schedule((*id, watched), self.end_of_span((*id, watched), i64::MIN));
            }
        }
    }

    /// The first end that lies after `time`, and has not been evaluated.
    fn end_of_span(&self, (id, watched): Watch, time: i64) -> Option<i64> {
        let trigger = &self.program.matcher.triggers[id];
        let target =
            trigger.target_set.targets.written.first().filter(|_| trigger.target_set.elsewhere.is_some());
        let stale_after = self.staleness(trigger, *target.unwrap_or(&watched)).map(|it| it.limit);
        let after = self.spans.reached.get(&(id, watched)).map_or(time, |it| time.max(*it));
        let holds = trigger.condition.as_ref()?.holds_on(&trigger.target_set, &self.program.graph, watched);
        let ends = holds.into_iter().filter_map(|hold| {
            Some(self.attribute_store.temporal.holds.since(hold.name, hold.reader, stale_after)? + hold.span)
        });
        ends.filter(|end| *end > after).min()
    }

    pub(in crate::decide) fn next_span(&self) -> Option<EngineTime> {
        let now = self.header.now;
        let (due, _) = self.spans.due.first()?;
        Some(now.engine + (due - now.wall.as_millisecond()).clamp(0, GLANCE_MS))
    }

    pub(in crate::decide) fn judge_spans(&mut self, request_id: Option<RequestId>) {
        let now = self.header.now.wall.as_millisecond();
        let mut reached: BTreeMap<TriggerId, Vec<NodeId>> = BTreeMap::new();
        while let Some((_, watch)) = self.spans.due.first().copied().filter(|it| it.0 <= now) {
            if self.end_of_span(watch, i64::MIN).is_some_and(|end| end <= now) {
                reached.entry(watch.0).or_default().push(watch.1);
                self.note_reached(watch, now);
            }
            self.spans.schedule(watch, self.end_of_span(watch, now));
        }
        for (id, nodes) in reached {
            for node in nodes {
                self.decide_span(id, node, request_id);
            }
        }
    }

    fn decide_span(&mut self, id: TriggerId, node: NodeId, request_id: Option<RequestId>) {
        let name = self.program.matcher.triggers[id].event.clone();
        let now = self.header.now.wall;
        let attribute = name.strip_prefix(ATTRIBUTE_EVENTS).unwrap_or_default();
        let value = self.view().attribute_named(node, attribute);
        let data = [("attribute", Value::text(attribute)), ("value", value.clone()), ("previous", value)];
        let data = data.into_iter().map(|(key, it)| (Text::from(key), it)).collect::<Value>().to_string();
        let nodes = [node];
        let data = EventData::new(&data);
        let event =
            Event::new(&name, Some(&nodes), &data, now, self.causation_depths.chain_after(None, request_id));
        self.decide(
            &Event { only: Some(id), is_counted: false, ..event },
            &Arrival::internal(now, request_id),
        );
    }

    fn note_reached(&mut self, (id, node): Watch, time: i64) {
        self.spans.reached.insert((id, node), time);
        self.note(self.span_state_entry((id, node), time).kept());
    }

    pub(in crate::decide) fn forget_spans_of(&mut self, node: NodeId) {
        for id in &self.program.clone().matcher.span_triggers {
            self.spans.schedule((*id, node), None);
            if let Some(time) = self.spans.reached.remove(&(*id, node)) {
                self.note(self.span_state_entry((*id, node), time).dropped());
            }
        }
    }

    fn span_state_entry(&self, (id, node): Watch, time: i64) -> StateEntry {
        let trigger = &self.program.matcher.triggers[id];
        let [policy, node] = [trigger.policy, node].map(|it| self.program.graph.name_of(it).clone());
        StateEntry::SpanReached { policy, trigger: trigger.name.clone(), node, time }
    }

    pub(in crate::decide) fn restore_span(
        &mut self,
        policy: &str,
        trigger: &str,
        node: &str,
        time: i64,
    ) -> Option<()> {
        let graph = &self.program.graph;
        let matcher = &self.program.matcher;
        let id =
            matcher.find_trigger(graph, policy, trigger).filter(|it| matcher.span_triggers.contains(it))?;
        self.spans.reached.insert((id, graph.node_named(node)?), time);
        Some(())
    }
}
