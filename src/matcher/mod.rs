//! Triggers compiled once and indexed by event, so that an event costs only what it touches.

mod actions;
mod condition;
mod index;
mod program;
mod reach;
mod routes;

use std::sync::Arc;

use foldhash::HashMap;

pub use actions::operation_for;
pub use program::{Program, Purpose};

use crate::source::Problems;
use crate::template::{Activity, EntityId, NodeId, Operation, Schedule};
use crate::topology::{Binder, Graph, Names};
use crate::value::{EventData, Table, Text};
use condition::Condition;
use reach::Reach;
use routes::Routes;

/// Triggers are numbered in template order.
pub type TriggerId = usize;

/// The engine's own events begin with this.
pub const ENGINE_EVENTS: &str = "cuelight.";

/// Followed by an event's name, this is raised when the last run that it started ends.
pub const HANDLED_EVENTS: &str = "cuelight.handled.";

pub struct Matcher {
    pub triggers: Vec<Trigger>,
    routes: Routes,
    by_name: HashMap<Text, Vec<TriggerId>>,
    /// By event name, the nodes that map that notification's data to attributes, in order.
    pub notifications: Table<Vec<(NodeId, Arc<Operation>)>>,
    /// When false, the engine need not raise its own events at all.
    pub hears_engine: bool,
}

pub struct Trigger {
    pub policy: EntityId,
    pub name: Text,
    pub event: Text,
    pub schedule: Schedule,
    pub reach: Arc<Reach>,
    pub condition: Option<Condition>,
    /// Its condition has `period`, `evaluations` or `method`.
    pub has_window: bool,
    pub action: Arc<[Activity]>,
    /// For each operation that some targets lack: its name, and those targets in order.
    gaps: Vec<(Text, Arc<[NodeId]>)>,
}

/// What the index needs to know of an event.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub name: &'a str,
    pub nodes: Option<&'a [NodeId]>,
    /// With `None`, triggers that need other data are visited too.
    pub data: Option<&'a EventData<'a>>,
}

impl Matcher {
    fn compile(graph: &Graph, names: &mut Names, problems: &mut Problems) -> Self {
        let mut binder = Binder::new(graph, names, problems);
        let mut reaches = reach::Reaches::default();
        let mut gaps = actions::Gaps::default();
        let mut triggers = Vec::new();
        for policy in &graph.service.policies {
            let targets = reaches.targets(graph, policy);
            for written in &policy.triggers {
                let reach = reaches.of(graph, &targets, written, binder.problems);
                let hears_results = written.event.starts_with(HANDLED_EVENTS)
                    || ["cuelight.>", "cuelight.*."].iter().any(|it| written.event.starts_with(it));
                if let Some(condition) =
                    written.condition.as_ref().filter(|it| !hears_results && Binder::asks_for_handlers(it))
                {
                    let message = format!(
                        "the results of handlers are known only to a trigger on `{HANDLED_EVENTS}<event>`"
                    );
                    binder.problems.error(condition.span, message);
                }
                triggers.push(Trigger {
                    policy: policy.entity,
                    name: written.name.clone(),
                    event: written.event.clone(),
                    schedule: written.schedule,
                    condition: written
                        .condition
                        .as_ref()
                        .map(|it| Condition::compile(it, policy.entity, &reach, graph, &mut binder)),
                    has_window: written.condition.as_ref().is_some_and(|it| it.is_over_window()),
                    gaps: gaps.check(&written.action, policy.entity, &reach.targets, graph, &mut binder),
                    action: written.action.clone(),
                    reach,
                });
            }
        }
        let mut by_name: HashMap<Text, Vec<TriggerId>> = HashMap::default();
        for (id, trigger) in triggers.iter().enumerate() {
            let full = format!("{}/{}", graph.service.name_of(trigger.policy), trigger.name);
            [trigger.name.clone(), full.into()]
                .into_iter()
                .for_each(|name| by_name.entry(name).or_default().push(id));
        }
        let hears_engine = triggers.iter().any(|trigger| trigger.event.starts_with(ENGINE_EVENTS));
        Self {
            routes: Routes::new(&triggers),
            by_name,
            notifications: notifications(graph),
            hears_engine,
            triggers,
        }
    }

    /// Fills `found` with the triggers to evaluate, in order. False when none listens for the name.
    pub fn find(&self, query: Query<'_>, found: &mut Vec<TriggerId>) -> bool {
        found.clear();
        let mut is_heard = false;
        self.routes.visit(query.name, &mut |index| {
            is_heard = true;
            index.find(query, found);
        });
        found.sort_unstable();
        found.dedup();
        is_heard
    }

    pub fn hears(&self, event: &str) -> bool {
        let mut is_heard = false;
        self.routes.visit(event, &mut |_| is_heard = true);
        is_heard
    }

    /// The triggers called `trigger` or `policy/trigger`, unless an event has that very name.
    pub fn named(&self, name: &str) -> Option<&[TriggerId]> {
        self.by_name.get(name).filter(|_| !self.routes.has_exact(name)).map(Vec::as_slice)
    }
}

impl Trigger {
    /// The first operation of the action that the node lacks.
    pub fn lacking(&self, node: NodeId) -> Option<&Text> {
        self.gaps.iter().find(|(_, nodes)| nodes.binary_search(&node).is_ok()).map(|(operation, _)| operation)
    }
}

fn notifications(graph: &Graph) -> Table<Vec<(NodeId, Arc<Operation>)>> {
    let mut by_event: Table<Vec<_>> = Table::default();
    for node in graph.nodes() {
        for (interface_name, interface) in graph.service.entities[node].interfaces.iter() {
            for (name, notification) in
                interface.notifications.iter().filter(|(_, it)| !it.outputs.is_empty())
            {
                by_event
                    .entry(format!("{interface_name}.{name}").into())
                    .or_default()
                    .push((node, notification.clone()));
            }
        }
    }
    by_event
}

#[cfg(test)]
mod tests;
