//! What conditions can know of the past. Only what some trigger asks for is kept.

mod alerts;
mod holds;
mod last_seen;
mod series;
mod windows;

use super::access::TemporalOp;
use super::{Access, Bound, Graph, NameId, Names, Reads, View};
use crate::format::{EngineTime, StateChange, StateEntry};
use crate::tosca::expr::{EvalError, Kind};
use crate::value::{Value, spoken_time};

#[derive(Clone, Default)]
pub struct TemporalState {
    pub alerts: alerts::ActiveAlerts,
    pub windows: windows::Windows,
    pub holds: holds::Holds,
    pub last_seen: last_seen::LastSeen,
    /// The event time and the engine time from which conditions look back. The first is in milliseconds.
    pub(super) event_time: i64,
    pub(super) engine_time: EngineTime,
}

impl TemporalState {
    /// Starts to keep the windows and silences that the condition reads.
    pub fn serve(&mut self, condition: &Bound, names: &Names) {
        condition.walk(&mut |part| match &part.kind {
            Kind::Read(Access::Field(place), _) => {
                if let Some(lookback) = place.lookback {
                    place
                        .names()
                        .for_each(|it| self.windows.keep_attribute(names, it, &place.path, lookback));
                }
            }
            Kind::Read(Access::TemporalOp(TemporalOp::Count { event, filter }, span), _) => {
                self.windows.keep_event(event, filter.as_ref(), *span)
            }
            Kind::Read(Access::TemporalOp(TemporalOp::Silence { event }, _), _) => {
                self.last_seen.listen_for(event)
            }
            _ => {}
        });
    }

    /// Whether some condition counts this event, or waits for it.
    pub fn tracks(&self, event: &str) -> bool {
        self.windows.has_event(event) || self.last_seen.listens_for(event)
    }

    /// `None` when the template has no place for the entry any more.
    pub fn restore(&mut self, graph: &Graph, state_entry: &StateEntry) -> Option<()> {
        match state_entry {
            StateEntry::Held { condition, node, since, refreshed } => {
                self.holds.restore(condition, graph.keyed(node)?, *since, refreshed)
            }
            _ => self.windows.restore(graph, state_entry),
        }
    }

    pub fn take_changes(&mut self, graph: &Graph, state_entries: &mut Vec<StateChange>) {
        self.windows.take_changes(graph, state_entries);
        self.holds.take_changes(graph, state_entries);
    }
}

impl View<'_> {
    /// The time of the event or the step that is being decided.
    pub(super) fn now(&self) -> Result<jiff::Timestamp, EvalError> {
        let time = Some(self.attribute_store.temporal.event_time).filter(|it| *it != 0);
        time.and_then(|it| jiff::Timestamp::from_millisecond(it).ok()).ok_or(EvalError::Unset)
    }

    pub(super) fn is_alert_active(&self, name: Option<&str>) -> Result<Value, EvalError> {
        let node = self.candidate.map_or(self.watched, |it| it.id);
        self.attribute_store.note_reads(Reads::of(node, Some(NameId::ALERTS)));
        if let Some(freshness) = &self.freshness {
            freshness.note_evidence(node, NameId::ALERTS);
        }
        self.attribute_store.temporal.alerts.is_active(self.graph.name_of(node), name)
    }

    pub(super) fn temporal_op(&self, temporal_op: &TemporalOp, span: i64) -> Result<Value, EvalError> {
        let temporal = &self.attribute_store.temporal;
        let node = self.candidate.map_or(self.watched, |it| it.id);
        match temporal_op {
            TemporalOp::Count { event, filter } => Ok(Value::Int(temporal.windows.count(
                (event, filter.as_ref()),
                node,
                span,
                temporal.event_time,
            ))),
            TemporalOp::Silence { event } => {
                temporal.last_seen.is_silent(event, node, span, temporal.engine_time)
            }
            TemporalOp::Held { name, test } => {
                let since = temporal.holds.since(name, node, self.staleness.map(|it| it.limit));
                let held = since.map_or(0, |since| (temporal.event_time - since).max(0));
                match test.evaluate(self)? {
                    Value::Bool(true) if held < span => {
                        Err(EvalError::Pending(format!("it has held for {}", spoken_time(held)).into()))
                    }
                    verdict => Ok(verdict),
                }
            }
        }
    }
}
