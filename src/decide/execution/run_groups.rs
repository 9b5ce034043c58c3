//! The runs that one event started, and the event that the end of the last one raises.

use std::collections::{BTreeMap, BTreeSet};

use crate::compile::HANDLED_EVENTS;
use crate::decide::Core;
use crate::decide::chains::Chain;
use crate::decide::evaluate::triggers::Occasion;
use crate::format::{Handling, Run, Status};
use crate::value::{Text, Value};

const MOST_NODES_NAMED: usize = 100;

#[derive(Default)]
pub struct Handlings {
    open: BTreeMap<u64, Handling>,
    changed: BTreeSet<u64>,
}

impl Handlings {
    pub fn restore(&mut self, stored: Vec<Handling>) {
        self.open.extend(stored.into_iter().map(|it| (it.key, it)));
    }
}

impl Core {
    /// The key under which an event's runs are counted, if any trigger waits for their end.
    /// The runs of such a trigger are not, or one that hears every name would raise itself.
    pub(in crate::decide) fn begin_handling(&mut self, occasion: &Occasion<'_>, key: u64) -> Option<u64> {
        let (matcher, event) = (&self.program.matcher, occasion.event.clone());
        let is_awaited = matcher.hears_engine
            && !event.starts_with(HANDLED_EVENTS)
            && matcher.hears(&format!("{HANDLED_EVENTS}{event}"));
        is_awaited.then(|| {
            let event_id = occasion.event_id.clone();
            self.handlings.open.insert(
                key,
                Handling { key, event, event_id, runs: 0, succeeded: 0, failed: 0, failed_nodes: Vec::new() },
            );
            key
        })
    }

    pub(in crate::decide) fn count_handler(&mut self, run: &Run) {
        if let Some(handling) = run.handling.and_then(|key| self.handlings.open.get_mut(&key)) {
            handling.runs += 1;
            self.handlings.changed.insert(handling.key);
        }
    }

    /// Any end other than success counts as a failure.
    pub(in crate::decide) fn end_handler(&mut self, run: &Run, chain: Chain) {
        let Some(handling) = run.handling.and_then(|key| self.handlings.open.get_mut(&key)) else { return };
        if run.status == Status::Succeeded {
            handling.succeeded += 1;
        } else {
            handling.failed += 1;
            handling
                .failed_nodes
                .extend((handling.failed_nodes.len() < MOST_NODES_NAMED).then(|| run.node.clone()));
        }
        self.handlings.changed.insert(handling.key);
        let name = format!("{HANDLED_EVENTS}{}", handling.event);
        if handling.is_over() && self.program.matcher.hears(&name) {
            let data = summary(handling);
            self.raise(name, None, data, self.header.now.wall, chain);
        }
    }

    pub(in crate::decide) fn flush_handlings(&mut self) {
        let Handlings { open, changed } = &mut self.handlings;
        for key in std::mem::take(changed) {
            let is_over = open.get(&key).is_some_and(Handling::is_over);
            self.out.commit.changes.handlings.extend(if is_over {
                open.remove(&key)
            } else {
                open.get(&key).cloned()
            });
        }
    }
}

fn summary(handling: &Handling) -> Value {
    let count = |count: u64| Value::Int(count as i64);
    let data = [
        ("event", Value::Text(handling.event.clone())),
        ("event_id", handling.event_id.clone().map_or(Value::Null, Value::Text)),
        ("runs", count(handling.runs)),
        ("succeeded", count(handling.succeeded)),
        ("failed", count(handling.failed)),
        ("failed_nodes", Value::List(handling.failed_nodes.iter().cloned().map(Value::Text).collect())),
        ("all_succeeded", Value::Bool(handling.failed == 0)),
        ("any_failed", Value::Bool(handling.failed > 0)),
    ];
    data.into_iter().map(|(key, value)| (Text::from(key), value)).collect()
}
