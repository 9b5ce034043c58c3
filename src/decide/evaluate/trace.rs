//! What the core tells of its work when it is asked to. Asking changes no decision.

use jiff::Timestamp;

use super::triggers::Event;
use crate::compile::{Query, TriggerId};
use crate::decide::Core;
use crate::format::{Decision, Explanation, Notice, Outcome, Tally};
use crate::graph::{View, Write};
use crate::tosca::template::NodeId;
use crate::value::{Text, Value};

const MOST_UNREACHED: usize = 100;

#[derive(Clone, Default)]
pub struct TraceOptions {
    /// Only of this trigger, as `trigger` or `policy/trigger`, and only on this node.
    pub trigger: Option<Text>,
    pub node: Option<Text>,
    pub wants_conditions: bool,
    /// Also of triggers that listen for an event, and made no decision on a node.
    pub wants_unreached: bool,
    pub wants_values: bool,
}

#[derive(Default)]
pub struct Observations {
    pub explanations: Vec<Explanation>,
    pub notices: Vec<Notice>,
    pub values: Vec<(Text, Timestamp, Value)>,
}

impl TraceOptions {
    pub fn covers(&self, decision: &Decision) -> bool {
        let is_called = |name: &Text| {
            *name == decision.trigger
                || name.strip_prefix(&*decision.policy).and_then(|it| it.strip_prefix('/'))
                    == Some(&decision.trigger)
        };
        self.node.as_ref().is_none_or(|it| *it == decision.node)
            && self.trigger.as_ref().is_none_or(is_called)
    }
}

impl Core {
    pub fn trace(&mut self, trace_options: Option<TraceOptions>) {
        self.trace_options = trace_options;
    }

    pub(in crate::decide) fn observe(&mut self, decision: Decision) {
        if self.trace_options.as_ref().is_some_and(|it| it.covers(&decision)) {
            self.out.observed.explanations.push(Explanation {
                decision,
                guards: Vec::new(),
                condition: None,
            });
        }
    }

    pub(in crate::decide) fn observe_write(&mut self, write: &Write, time: Timestamp) {
        let is_wanted = |it: &TraceOptions| {
            it.wants_values && it.node.as_ref() == Some(self.program.graph.name_of(write.node))
        };
        if self.trace_options.as_ref().is_some_and(is_wanted) {
            self.out.observed.values.push((write.name.clone(), time, write.value.clone()));
        }
    }

    /// Completes the event's explanations, which begin at `first`. No run has started in between.
    pub(in crate::decide) fn explain_event(&mut self, event: &Event<'_>, first: usize) {
        if self.trace_options.as_ref().is_some_and(|it| it.wants_unreached) {
            self.observe_unreached(event, first);
        }
        if !self.trace_options.as_ref().is_some_and(|it| it.wants_conditions) {
            return;
        }
        let graph = &self.program.graph;
        let matcher = &self.program.matcher;
        let mut explanations = self.out.observed.explanations.split_off(first);
        for Explanation { decision, guards, condition } in &mut explanations {
            let found = matcher
                .find_trigger(graph, &decision.policy, &decision.trigger)
                .zip(graph.node_named(&decision.node));
            let Some((trigger, node)) = found.map(|(id, node)| (&matcher.triggers[id], node)) else {
                continue;
            };
            if decision.outcome != Outcome::NotReached {
                let view = View {
                    this: node,
                    data: Some(event.data),
                    staleness: self.staleness(trigger, node),
                    ..self.view()
                };
                *condition =
                    trigger.condition.as_ref().map(|it| it.tree(&trigger.target_set, view, event.nodes));
                *guards = self
                    .guards_over(trigger, node)
                    .iter()
                    .map(|it| matcher.guards[*it].name.clone())
                    .collect();
            }
        }
        self.out.observed.explanations.append(&mut explanations);
    }

    fn observe_unreached(&mut self, event: &Event<'_>, first: usize) {
        let program = self.program.clone();
        let mut listening = Vec::new();
        let graph = &program.graph;
        let matcher = &program.matcher;
        matcher.find(Query { name: event.name, nodes: None, data: None }, &mut listening);
        let asked = self.trace_options.as_ref().and_then(|it| graph.node_named(it.node.as_ref()?));
        let reached: foldhash::HashSet<_> = (self.out.observed.explanations[first..]
            .iter()
            .map(|it| &it.decision))
        .filter_map(|it| matcher.find_trigger(graph, &it.policy, &it.trigger).zip(graph.node_named(&it.node)))
        .collect();
        let most = self.out.observed.explanations.len() + MOST_UNREACHED;
        for id in listening {
            let trigger = &matcher.triggers[id];
            let named = asked
                .as_ref()
                .map(std::slice::from_ref)
                .or(event.nodes.filter(|_| trigger.target_set.elsewhere.is_none()));
            let nodes =
                named.map_or_else(|| trigger.target_set.targets.members(graph).collect(), <[_]>::to_vec);
            for node in nodes.iter().filter(|node| !reached.contains(&(id, **node))) {
                if self.out.observed.explanations.len() == most {
                    return;
                }
                let (outcome, reason) = self.why_unreached(event, id, *node);
                let time = self.header.now.wall;
                self.observe(Decision {
                    event: event.name.into(),
                    policy: graph.name_of(trigger.policy).clone(),
                    trigger: trigger.name.clone(),
                    node: graph.key_of(*node),
                    outcome,
                    reason: reason.to_owned(),
                    run: None,
                    event_id: event.id.map(Text::from),
                    by: None,
                    template: self.header.template,
                    tally: Tally { seq: 0, time, first_time: time, count: 1 },
                });
            }
        }
    }

    fn why_unreached(&self, event: &Event<'_>, id: TriggerId, node: NodeId) -> (Outcome, &'static str) {
        let target_set = &self.program.matcher.triggers[id].target_set;
        let view = self.view();
        let mut watched = target_set
            .watched()
            .narrowed(view.graph, event.nodes)
            .filter(|it| target_set.watched().holds_now(*it, &view));
        let reason = if !target_set.targets.contains(node) {
            "the node is not a target"
        } else if !target_set.targets.holds_now(node, &view) {
            "the node was not a target then, as the selection did not hold it"
        } else if !watched.any(|it| it == node || target_set.elsewhere.is_some()) {
            "the event was for other nodes"
        } else if event.fired_before(id).any(|it| it == node) {
            "the alert was a duplicate, as it had fired here before"
        } else if self.hindrance(&self.program, event).is_some() {
            "the event met a limit"
        } else {
            return (Outcome::ConditionFalse, "the trigger requires another value in the event's data");
        };
        (Outcome::NotReached, reason)
    }
}
