//! The runs that one event started, and the event that the end of the last one raises.

use std::collections::{BTreeMap, BTreeSet};

use crate::compile::HANDLED_EVENTS;
use crate::decide::Core;
use crate::decide::chains::Chain;

use crate::format::{Run, RunGroup, Status};
use crate::value::{Text, Value};

const MOST_NODES_NAMED: usize = 100;

#[derive(Default)]
pub struct RunGroups {
    open: BTreeMap<u64, RunGroup>,
    changed: BTreeSet<u64>,
}

impl RunGroups {
    pub fn restore(&mut self, stored: Vec<RunGroup>) {
        self.open.extend(stored.into_iter().map(|it| (it.key, it)));
    }
}

impl Core {
    /// The key under which an event's runs are counted, if any trigger waits for their end.
    /// The runs of such a trigger are not, or one that hears every name would raise itself.
    pub(in crate::decide) fn begin_run_group(
        &mut self,
        event: &Text,
        event_id: Option<&Text>,
        key: u64,
    ) -> Option<u64> {
        let matcher = &self.program.matcher;
        let event = event.clone();
        let is_awaited = matcher.hears_engine
            && !event.starts_with(HANDLED_EVENTS)
            && matcher.hears(&format!("{HANDLED_EVENTS}{event}"));
        is_awaited.then(|| {
            let event_id = event_id.cloned();
            self.run_groups.open.insert(
                key,
                RunGroup { key, event, event_id, runs: 0, succeeded: 0, failed: 0, failed_nodes: Vec::new() },
            );
            key
        })
    }

    pub(in crate::decide) fn count_handler(&mut self, run: &Run) {
        if let Some(run_group) = run.run_group.and_then(|key| self.run_groups.open.get_mut(&key)) {
            run_group.runs += 1;
            self.run_groups.changed.insert(run_group.key);
        }
    }

    /// Any end other than success counts as a failure.
    pub(in crate::decide) fn end_handler(&mut self, run: &Run, chain: Chain) {
        let Some(run_group) = run.run_group.and_then(|key| self.run_groups.open.get_mut(&key)) else {
            return;
        };
        if run.status == Status::Succeeded {
            run_group.succeeded += 1;
        } else {
            run_group.failed += 1;
            run_group
                .failed_nodes
                .extend((run_group.failed_nodes.len() < MOST_NODES_NAMED).then(|| run.node.clone()));
        }
        self.run_groups.changed.insert(run_group.key);
        let name = format!("{HANDLED_EVENTS}{}", run_group.event);
        if run_group.is_over() && self.program.matcher.hears(&name) {
            let data = summary(run_group);
            self.raise(name, None, data, self.header.now.wall, chain);
        }
    }

    pub(in crate::decide) fn flush_run_groups(&mut self) {
        let RunGroups { open, changed } = &mut self.run_groups;
        for key in std::mem::take(changed) {
            let is_over = open.get(&key).is_some_and(RunGroup::is_over);
            self.out.commit.changes.run_groups.extend(if is_over {
                open.remove(&key)
            } else {
                open.get(&key).cloned()
            });
        }
    }
}

fn summary(run_group: &RunGroup) -> Value {
    let count = |count: u64| Value::Int(count as i64);
    let data = [
        ("event", Value::Text(run_group.event.clone())),
        ("event_id", run_group.event_id.clone().map_or(Value::Null, Value::Text)),
        ("runs", count(run_group.runs)),
        ("succeeded", count(run_group.succeeded)),
        ("failed", count(run_group.failed)),
        ("failed_nodes", Value::List(run_group.failed_nodes.iter().cloned().map(Value::Text).collect())),
        ("all_succeeded", Value::Bool(run_group.failed == 0)),
        ("any_failed", Value::Bool(run_group.failed > 0)),
    ];
    data.into_iter().map(|(key, value)| (Text::from(key), value)).collect()
}
