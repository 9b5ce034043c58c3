//! What conditions can know of the past. Only what some trigger asks for is kept.

mod holds;
mod last_seen;
mod series;
mod windows;

use super::access::Recall;
use super::{Access, Bound, Graph, Names, View};
use crate::format::{Fact, FactChange};
use crate::tosca::expr::{Gap, Kind};
use crate::value::{Value, spoken_time};

#[derive(Clone, Default)]
pub struct Past {
    pub windows: windows::Windows,
    pub holds: holds::Holds,
    pub hearing: last_seen::Hearing,
    /// The event time and the engine time from which conditions look back, in milliseconds.
    pub(super) event_time: i64,
    pub(super) engine_time: i64,
}

impl Past {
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
            Kind::Read(Access::Recall(Recall::Count { event }, span), _) => {
                self.windows.keep_event(event, *span)
            }
            Kind::Read(Access::Recall(Recall::Silence { event }, _), _) => self.hearing.listen_for(event),
            _ => {}
        });
    }

    /// Whether some condition counts this event, or waits for it.
    pub fn minds(&self, event: &str) -> bool {
        self.windows.has_event(event) || self.hearing.listens_for(event)
    }

    /// `None` when the template has no place for the fact any more.
    pub fn restore(&mut self, graph: &Graph, fact: &Fact) -> Option<()> {
        match fact {
            Fact::Held { condition, node, since, refreshed } => {
                self.holds.restore(condition, graph.keyed(node)?, *since, refreshed)
            }
            _ => self.windows.restore(graph, fact),
        }
    }

    pub fn take_changes(&mut self, graph: &Graph, facts: &mut Vec<FactChange>) {
        self.windows.take_changes(graph, facts);
        self.holds.take_changes(graph, facts);
    }
}

impl View<'_> {
    pub(super) fn recall(&self, recall: &Recall, span: i64) -> Result<Value, Gap> {
        let (past, node) = (&self.live.past, self.candidate.map_or(self.watched, |it| it.index()));
        match recall {
            Recall::Count { event } => Ok(Value::Int(past.windows.count(event, node, span, past.event_time))),
            Recall::Silence { event } => past.hearing.is_silent(event, node, span, past.engine_time),
            Recall::Held { name, test } => {
                let since = past.holds.since(name, node, self.staleness.map(|it| it.limit));
                let held = since.map_or(0, |since| (past.event_time - since).max(0));
                match test.evaluate(self)? {
                    Value::Bool(true) if held < span => {
                        Err(Gap::Pending(format!("it has held for {}", spoken_time(held)).into()))
                    }
                    verdict => Ok(verdict),
                }
            }
        }
    }
}
