//! Decides an event: one decision for each listening trigger and each node that it reaches.

use jiff::Timestamp;

use super::alerts::AlertState;
use super::decision_log::GivenReason;
use super::new_runs::Firing;
use crate::compile::{Program, Query, Trigger, TriggerId};
use crate::decide::chains::Chain;
use crate::decide::{Arrival, Core};
use crate::format::{Cause, Outcome};
use crate::graph::{Access, Graph, Staleness, View};
use crate::tosca::diagnostics::did_you_mean;
use crate::tosca::expr::{Finding, Truth, explain};
use crate::tosca::template::{NodeId, Schedule};
use crate::value::{EventData, Text, Value, brief};

pub struct Event<'a> {
    pub name: &'a str,
    pub id: Option<&'a str>,
    pub nodes: Option<&'a [NodeId]>,
    pub data: &'a EventData<'a>,
    pub time: Timestamp,
    pub chain: Chain,
    pub or_trigger: bool,
    pub alert: Option<&'a AlertState>,
    /// It is for this one trigger, whatever that listens for.
    pub only: Option<TriggerId>,
    /// False for a second look at an event, which `event_count` must not count again.
    pub is_counted: bool,
    /// It is about no node, so each trigger decides it on its first target alone.
    pub is_once: bool,
}

impl<'a> Event<'a> {
    pub fn new(
        name: &'a str,
        nodes: Option<&'a [NodeId]>,
        data: &'a EventData<'a>,
        time: Timestamp,
        chain: Chain,
    ) -> Self {
        Self {
            name,
            id: None,
            nodes,
            data,
            time,
            chain,
            or_trigger: false,
            alert: None,
            only: None,
            is_counted: true,
            is_once: false,
        }
    }

    /// The nodes on which the trigger fired when this alert came before.
    pub fn fired_before(&self, trigger: TriggerId) -> impl Iterator<Item = NodeId> {
        self.alert
            .into_iter()
            .flat_map(move |it| it.fired.range((trigger, NodeId::FIRST)..=(trigger, NodeId::LAST)))
            .map(|it| it.1)
    }
}

/// An event of the engine's own, which waits until the input that caused it is decided.
pub struct InternalEvent {
    name: String,
    node: Option<NodeId>,
    data: String,
    time: Timestamp,
    chain: Chain,
    is_once: bool,
}

/// Buffers that are reused from one event to the next.
#[derive(Default)]
pub struct Scratch {
    triggers: Vec<TriggerId>,
    findings: Vec<Finding<Access>>,
}

/// One trigger's look at one event.
pub struct EvalContext<'a> {
    pub trigger: TriggerId,
    pub event: Text,
    pub event_id: Option<Text>,
    pub chain: Chain,
    pub by: Option<Text>,
    pub firing: &'a mut Option<Firing>,
    /// Where the event has started a run so far.
    pub fired: &'a mut Vec<(TriggerId, NodeId)>,
    /// The first run of this trigger, once there is one that inlines a workflow.
    pub join_barrier: Option<u64>,
}

impl Core {
    pub(in crate::decide) fn raise(
        &mut self,
        name: String,
        node: Option<NodeId>,
        data: Value,
        time: Timestamp,
        chain: Chain,
    ) {
        self.reports.hold(chain.request_id);
        self.raised.push_back(InternalEvent {
            name,
            node,
            data: data.to_string(),
            time,
            chain,
            is_once: false,
        });
    }

    /// For an event that is about no node.
    pub(in crate::decide) fn raise_once(&mut self, name: String, data: Value, chain: Chain) {
        self.raise(name, None, data, self.header.now.wall, Chain { is_quiet: true, ..chain });
        if let Some(raised) = self.raised.back_mut() {
            raised.is_once = true;
        }
    }

    pub(in crate::decide) fn decide_raised(
        &mut self,
        InternalEvent { name, node, data, time, chain, is_once }: InternalEvent,
    ) {
        let data = EventData::new(&data);
        let event = Event {
            is_once,
            ..Event::new(&name, node.as_ref().map(std::slice::from_ref), &data, time, chain)
        };
        if self.header.is_active {
            let before = self.work;
            self.is_quiet = chain.is_quiet;
            self.decide(&event, &Arrival::internal(time, chain.request_id));
            self.is_quiet = false;
            self.causation_depths.count(chain, self.work - before);
        }
        if let Some(request_id) = chain.request_id {
            self.release_report(request_id);
        }
    }

    /// Returns where it started runs, in order.
    pub(in crate::decide) fn decide(
        &mut self,
        event: &Event<'_>,
        arrival: &Arrival,
    ) -> Vec<(TriggerId, NodeId)> {
        let program = self.program.clone();
        let matcher = &program.matcher;
        self.follow_changes();
        self.attribute_store.begin_event(event.time, self.header.now.engine);
        let is_tracked = self.attribute_store.temporal.tracks(event.name);
        if is_tracked && event.is_counted {
            self.hear(event);
        }
        let first_explanation = self.out.observed.explanations.len();
        let mut scratch = std::mem::take(&mut self.scratch);
        let query =
            Query { name: event.name, nodes: event.nodes, data: Some(event.data).filter(|_| !self.is_dry) };
        let named = if event.or_trigger { matcher.named(event.name) } else { None };
        if let Some(named) = named.or(event.only.as_ref().map(std::slice::from_ref)) {
            named.clone_into(&mut scratch.triggers);
        } else if !matcher.find(query, &mut scratch.triggers)
            && !is_tracked
            && !matcher.notifications.contains_key(event.name)
        {
            self.notice(Cause::NoTrigger, unheard(&program, event), arrival);
        }
        scratch.triggers.retain(|id| {
            let watched = matcher.triggers[*id].target_set.watched();
            let view = self.view();
            watched.narrowed(view.graph, event.nodes).any(|node| watched.holds_now(node, &view))
        });
        if !scratch.triggers.is_empty()
            && let Some((cause, reason)) = self.hindrance(&program, event)
        {
            scratch.triggers.clear();
            self.notice(cause, reason, arrival);
        }
        let event_id = event.id.map(Text::from);
        let mut firing = None;
        let mut fired = Vec::new();
        for id in &scratch.triggers {
            let trigger = &matcher.triggers[*id];
            let name = if named.is_some() || *trigger.event == *event.name {
                trigger.event.clone()
            } else {
                event.name.into()
            };
            let mut eval_context = EvalContext {
                trigger: *id,
                event: name,
                event_id: event_id.clone(),
                chain: event.chain,
                by: arrival.by.clone(),
                firing: &mut firing,
                fired: &mut fired,
                join_barrier: None,
            };
            self.evaluate(&program.graph, trigger, event, &mut eval_context, &mut scratch.findings);
        }
        self.scratch = scratch;
        if self.trace_options.is_some() {
            self.explain_event(event, first_explanation);
        }
        fired
    }

    pub(in crate::decide) fn hindrance(
        &self,
        program: &Program,
        event: &Event<'_>,
    ) -> Option<(Cause, String)> {
        let what = || {
            let node =
                event.nodes.and_then(<[_]>::first).map(|it| format!(" on {}", program.graph.name_of(*it)));
            format!("`{}`{} was not evaluated", brief(event.name), node.unwrap_or_default())
        };
        let stopped = self.causation_depths.limit_met(event.chain, program.graph.node_count());
        let overloaded = || {
            let limit = self.scheduler.overload().filter(|_| event.chain.depth > 0)?;
            Some((Cause::Overloaded, format!("{}: over the limit of {limit} waiting runs", what())))
        };
        stopped.map(|limit| (Cause::ChainStopped, format!("{}: {limit}", what()))).or_else(overloaded)
    }

    fn evaluate(
        &mut self,
        graph: &Graph,
        trigger: &Trigger,
        event: &Event<'_>,
        eval_context: &mut EvalContext<'_>,
        findings: &mut Vec<Finding<Access>>,
    ) {
        let target_set = &trigger.target_set;
        let is_elsewhere = target_set.elsewhere.is_some();
        let off_schedule = off_schedule(trigger.schedule, event.time);
        let would_spread = event.alert.is_some()
            && event.nodes.is_none()
            && target_set
                .targets
                .members(graph)
                .filter(|it| target_set.targets.holds_now(*it, &self.view()))
                .nth(1)
                .is_some();
        let picks = trigger.guards.iter().any(|it| self.program.matcher.guards[*it].pick.is_some());
        let mut candidates = Vec::new();
        // A verdict that does not depend on the target is reached once for all of them.
        let mut shared: Option<(Option<Staleness>, Outcome, Text)> = None;
        for target in target_set.targets.narrowed(graph, event.nodes.filter(|_| !is_elsewhere)) {
            let is_duplicate =
                event.alert.is_some_and(|it| it.fired.contains(&(eval_context.trigger, target)));
            if is_duplicate || !target_set.targets.holds_now(target, &self.view()) {
                continue;
            }
            let staleness = self.staleness(trigger, target);
            let (outcome, words) = if let Some(words) = &off_schedule {
                (Outcome::OutOfSchedule, Some(words.clone()))
            } else if let Some(operation) = trigger.lacking(target) {
                (
                    Outcome::NotApplicable,
                    Some(format!("this node has no implementation of {operation}").into()),
                )
            } else if would_spread && !self.may_fan_out(trigger, target) {
                (Outcome::Guarded, Some("the alert names no node, and no guard says fan_out".into()))
            } else if let Some((_, outcome, words)) = shared.as_ref().filter(|it| it.0 == staleness) {
                (*outcome, Some(words.clone()))
            } else if let Some(condition) = &trigger.condition {
                let view = View { this: target, data: Some(event.data), staleness, ..self.view() };
                let outcome = match condition.judge(target_set, view, event.nodes, findings) {
                    Truth::True => Outcome::Fired,
                    Truth::False => Outcome::ConditionFalse,
                    Truth::Unknown if findings.iter().any(Finding::is_pending) => Outcome::Pending,
                    Truth::Unknown => Outcome::ConditionUnknown,
                };
                let words = findings.is_empty().then(|| without_findings(outcome).into());
                if is_elsewhere && !condition.reads_target {
                    shared =
                        Some((staleness, outcome, words.clone().unwrap_or_else(|| explain(findings).into())));
                }
                (outcome, words)
            } else {
                (Outcome::Fired, Some(without_findings(Outcome::Fired).into()))
            };
            if outcome == Outcome::Fired {
                let reason = words.map_or_else(|| explain(findings), |words| words.to_string());
                if picks {
                    candidates.push((target, reason));
                } else {
                    self.offer(eval_context, event, target, reason);
                }
            } else {
                let reason = words.map_or(GivenReason::Findings(findings), GivenReason::Words);
                self.record_inaction(eval_context, target, outcome, reason);
            }
            if event.is_once {
                break;
            }
        }
        if picks {
            self.offer_picked(eval_context, event, candidates);
        }
    }
}

fn without_findings(outcome: Outcome) -> &'static str {
    if outcome == Outcome::Fired { "no condition" } else { "the target_filter leads to nothing to read" }
}

fn off_schedule(schedule: Schedule, time: Timestamp) -> Option<Text> {
    let early = schedule
        .start
        .filter(|start| time < *start)
        .map(|start| format!("{time} is before the start, {start}"));
    let late = || schedule.end.filter(|end| time > *end).map(|end| format!("{time} is after the end, {end}"));
    early.or_else(late).map(Text::from)
}

fn unheard(program: &Program, event: &Event<'_>) -> String {
    // Only a person's command pays for the search for a near name.
    let triggers = program.matcher.triggers.iter();
    let known = triggers.take(if event.or_trigger { 10_000 } else { 0 }).flat_map(|it| [&it.event, &it.name]);
    format!("no trigger listens for `{}`{}", brief(event.name), did_you_mean(event.name, known))
}
