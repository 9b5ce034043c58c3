//! What guards say of a trigger whose condition holds.

use jiff::Timestamp;

use super::decision_log::GivenReason;
use super::new_runs::Admission;
use super::triggers::{EvalContext, Event};
use crate::compile::{GuardId, Trigger, WhileOpen};
use crate::decide::Core;
use crate::decide::guards::Governed;
use crate::format::{Approval, Outcome};
use crate::graph::{Staleness, View};
use crate::tosca::template::NodeId;
use crate::value::{Value, sort_by_value, spoken_time};

impl Core {
    /// Fires the trigger on the node, unless a guard or a pause holds it back.
    pub(in crate::decide) fn offer(
        &mut self,
        eval_context: &mut EvalContext<'_>,
        event: &Event<'_>,
        node: NodeId,
        mut reason: String,
    ) {
        let program = self.program.clone();
        let trigger = &program.matcher.triggers[eval_context.trigger];
        let now = self.header.now.engine;
        let ids = self.guards_over(trigger, node);
        let guards = || ids.iter().map(|it| &program.matcher.guards[*it]);
        let age = self.header.now.wall.as_millisecond() - event.time.as_millisecond();
        let too_old = guards().find_map(|guard| {
            let most = guard.max_event_age.filter(|most| age > *most)?;
            Some(format!(
                "{}: max_event_age is {}, and the event is {} old",
                guard.name,
                spoken_time(most),
                spoken_time(age)
            ))
        });
        let is_held = self.may_have_fired(event.time);
        let no_room = || {
            self.scheduler.too_many_held_back().filter(|_| is_held || !ids.is_empty() || trigger.is_serial)
        };
        let still_open = || {
            let guard = guards().find(|it| it.while_open == Some(WhileOpen::Skip))?;
            self.serial_runs.first_from(eval_context.trigger, node, 0)?;
            Some(format!("{}: while_open is skip, and the last run here is still open", guard.name))
        };
        let scopes = self.guards.scopes(&ids, node, &View { data: Some(event.data), ..self.view() }, &[]);
        let run = Governed { guards: &ids, scopes: &scopes, node, node_name: program.graph.name_of(node) };
        let policy = program.graph.name_of(trigger.policy);
        if let Some(objection) =
            too_old.or_else(|| self.objection(Some(policy), run)).or_else(still_open).or_else(no_room)
        {
            self.record_inaction(eval_context, node, Outcome::Guarded, GivenReason::Words(objection.into()));
            return;
        }
        let shadow = guards().find(|it| it.is_shadow);
        let settle = self.settle_under(&ids);
        if let Some((settle, _)) = settle.filter(|_| self.is_dry || shadow.is_some()) {
            self.examine_for(&ids);
            reason += &match self.guards.obstacle(&ids, node, None, &self.view()) {
                Some((_, obstacle)) => format!("; its run would be held: {obstacle}"),
                None => format!("; its run would settle for {} first", spoken_time(settle)),
            };
        }
        if let Some(guard) = shadow {
            // What only would have fired must not use up what other guards allow.
            let shadows: Vec<GuardId> =
                ids.iter().copied().filter(|it| program.matcher.guards[*it].is_shadow).collect();
            self.guards.count_firing(Governed { guards: &shadows, ..run }, now, &mut self.header.last_seq);
            let words = format!("{reason}; {} is in shadow mode", guard.name);
            self.record_inaction(eval_context, node, Outcome::Shadow, GivenReason::Words(words.into()));
            return;
        }
        let timeout = guards().filter_map(|it| it.approval).min();
        // What needs an approval fires when it gets one, and what settles when it is released.
        if (timeout.is_none() && settle.is_none()) || is_held {
            self.guards.count_firing(run, now, &mut self.header.last_seq);
        }
        let approval = is_held.then_some(Approval::RESTORED).or(timeout.map(|it| self.approval_within(it)));
        let admission =
            Admission { guards: ids, scopes, approval, awaits_release: settle.is_some() && !is_held };
        self.fire(eval_context, event, node, reason, admission);
    }

    /// Offers the nodes that every `pick` takes. A cooldown does not move the choice on to the next
    /// node, or a second event would promote a second replica.
    pub(in crate::decide) fn offer_picked(
        &mut self,
        eval_context: &mut EvalContext<'_>,
        event: &Event<'_>,
        candidates: Vec<(NodeId, String)>,
    ) {
        let program = self.program.clone();
        let trigger = &program.matcher.triggers[eval_context.trigger];
        let governing: Vec<Vec<GuardId>> =
            candidates.iter().map(|it| self.guards_over(trigger, it.0)).collect();
        let mut passed_over: Vec<Option<String>> = candidates
            .iter()
            .zip(&governing)
            .map(|(it, guards)| self.pause_over(Some(program.graph.name_of(trigger.policy)), guards, it.0))
            .collect();
        for id in &trigger.guards {
            let guard = &program.matcher.guards[*id];
            let Some(pick) = &guard.pick else { continue };
            let view = View { data: Some(event.data), ..self.view() };
            let rank = |at: usize| {
                let key = pick.order_by.as_ref().and_then(|it| it.value(candidates[at].0, &view));
                (at, key.map_or(Value::Null, |it| it.by_spelling()))
            };
            let in_the_running =
                (0..candidates.len()).filter(|at| passed_over[*at].is_none() && governing[*at].contains(id));
            let mut ranked: Vec<(usize, Value)> = in_the_running.map(rank).collect();
            sort_by_value(&mut ranked);
            let earlier =
                event.fired_before(eval_context.trigger).filter(|it| guard.targets.contains(*it)).count();
            for (at, _) in ranked.iter().skip(pick.count.saturating_sub(earlier)) {
                passed_over[*at] =
                    Some(format!("{}: pick takes {}, and others come first", guard.name, pick.count));
            }
        }
        for ((node, reason), passed_over) in candidates.into_iter().zip(passed_over) {
            match passed_over {
                Some(words) => self.record_inaction(
                    eval_context,
                    node,
                    Outcome::Guarded,
                    GivenReason::Words(words.into()),
                ),
                None => self.offer(eval_context, event, node, reason),
            }
        }
    }

    pub(in crate::decide) fn guards_over(&self, trigger: &Trigger, node: NodeId) -> Vec<GuardId> {
        self.guards.over(trigger, node, &self.view())
    }

    /// The strictest `stale_after` over the trigger on this node.
    pub(in crate::decide) fn staleness(&self, trigger: &Trigger, node: NodeId) -> Option<Staleness> {
        let guards = &self.program.matcher.guards;
        trigger.guards.iter().find(|it| guards[**it].stale_after.is_some())?;
        let limits = self
            .guards_over(trigger, node)
            .into_iter()
            .filter_map(|it| Some((guards[it].stale_after?, guards[it].entity)));
        let (age, guard) = limits.min()?;
        Some(Staleness {
            before: Timestamp::from_millisecond(self.header.now.wall.as_millisecond() - age).ok()?,
            limit: age,
            guard,
        })
    }

    pub(in crate::decide) fn may_fan_out(&self, trigger: &Trigger, node: NodeId) -> bool {
        self.guards_over(trigger, node).iter().any(|it| self.program.matcher.guards[*it].fan_out)
    }
}
