//! `pause` and `resume`.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::compile::{GuardId, TriggerId};
use crate::decide::{Arrival, Core, RequestId};
use crate::format::{Actor, Cause, Pause, Scope, StateEntry};
use crate::tosca::diagnostics::did_you_mean;
use crate::tosca::template::NodeId;
use crate::value::{Text, brief};

#[derive(Clone, Default)]
pub struct Pauses {
    all: BTreeMap<Scope, Pause>,
    next_end: Option<i64>,
}

impl Pauses {
    pub fn insert(&mut self, pause: Pause) {
        self.all.insert(pause.scope.clone(), pause);
        self.find_next_end();
    }

    pub fn deadline(&self) -> Option<i64> {
        self.next_end
    }

    fn find_next_end(&mut self) {
        self.next_end = self.all.values().filter_map(|it| it.until_engine_time).min();
    }
}

impl Core {
    /// The pause that covers the trigger on this node, in words. A guard's covers what it governs.
    pub(in crate::decide) fn pause_over(
        &self,
        trigger: TriggerId,
        guards: &[GuardId],
        node: NodeId,
    ) -> Option<String> {
        self.pauses.all.first_key_value()?;
        let (service, matcher) = (&self.program.graph.service, &self.program.matcher);
        let policies =
            guards.iter().map(|it| matcher.guards[*it].entity).chain([matcher.triggers[trigger].policy]);
        let policies = policies.map(|it| Some(service.name_of(it).clone())).chain([None]);
        let nodes = [Some(service.name_of(node).clone()), None];
        let mut scopes =
            policies.flat_map(|policy| nodes.clone().map(|node| Scope { node, policy: policy.clone() }));
        scopes.find_map(|scope| self.pauses.all.get(&scope)).map(Pause::to_string)
    }

    pub(in crate::decide) fn pause(
        &mut self,
        scope: &Scope,
        until: Option<Timestamp>,
        actor: &Actor,
        request_id: RequestId,
    ) -> Result<(), String> {
        self.check_scope(scope)?;
        let (now, Actor { by, reason }) = (self.header.now, actor.clone());
        if let Some(until) = until.filter(|until| *until <= now.wall) {
            return Err(format!("the end of the pause, {until:.0}, has passed"));
        }
        let until_engine_time = until.map(|it| now.engine + it.as_millisecond() - now.wall.as_millisecond());
        let pause = Pause { scope: scope.clone(), by, reason, time: now.wall, until, until_engine_time };
        self.announce(Cause::Paused, pause.to_string(), Some(&actor.by), Some(request_id));
        self.note(StateEntry::Pause(pause.clone()).kept());
        self.pauses.insert(pause);
        Ok(())
    }

    /// Lifts the pause of this very scope, and has the guards within it forget their failures.
    pub(in crate::decide) fn resume(
        &mut self,
        scope: &Scope,
        actor: &Actor,
        request_id: RequestId,
    ) -> Result<(), String> {
        let program = self.program.clone();
        let (graph, matcher) = (&program.graph, &program.matcher);
        if !self.lift(scope) {
            self.check_scope(scope)?;
        }
        let is_named = |policy| scope.policy.as_ref().is_none_or(|it| it == graph.service.name_of(policy));
        let mut is_within: Vec<bool> = matcher.guards.iter().map(|it| is_named(it.entity)).collect();
        matcher
            .triggers
            .iter()
            .filter(|it| is_named(it.policy))
            .flat_map(|it| &it.guards)
            .for_each(|it| is_within[*it] = true);
        for guard in (0..is_within.len()).filter(|it| is_within[*it]) {
            let is_covered =
                |node: &NodeId| scope.node.as_ref().is_none_or(|it| it == graph.service.name_of(*node));
            let down: Vec<NodeId> =
                self.guards[guard].unavailable.iter().copied().filter(is_covered).collect();
            down.into_iter().for_each(|node| self.mark(guard, node, |marks| marks.is_down = false));
            if scope.node.is_none() {
                self.set_failures(guard, 0);
            }
            self.gate.note_freed(guard);
        }
        let reason = actor.reason.as_deref().map(|it| format!(": {}", brief(it))).unwrap_or_default();
        self.announce(
            Cause::Resumed,
            format!("{} resumed {scope}{reason}", actor.by),
            Some(&actor.by),
            Some(request_id),
        );
        Ok(())
    }

    pub(in crate::decide) fn expire_pauses(&mut self, now: i64) {
        if self.pauses.next_end.is_none_or(|end| end > now) {
            return;
        }
        let ended = self.pauses.all.values().filter(|it| it.until_engine_time.is_some_and(|end| end <= now));
        for scope in ended.map(|it| it.scope.clone()).collect::<Vec<_>>() {
            self.lift(&scope);
            self.announce(Cause::Resumed, format!("the pause of {scope} has ended"), None, None);
        }
    }

    fn lift(&mut self, scope: &Scope) -> bool {
        let Some(pause) = self.pauses.all.remove(scope) else { return false };
        self.pauses.find_next_end();
        self.note(StateEntry::Pause(pause).dropped());
        self.gate.try_paused_again();
        true
    }

    fn check_scope(&self, scope: &Scope) -> Result<(), String> {
        let service = &self.program.graph.service;
        let policies = || service.policies.iter().map(|it| service.name_of(it.entity));
        match (&scope.node, &scope.policy) {
            (Some(name), _) if !service.nodes.contains_key(name) => Err(self.unknown_node(name, true)),
            (_, Some(name)) if !policies().any(|it| it == name) => {
                Err(format!("unknown policy `{}`{}", brief(name), did_you_mean(name, policies())))
            }
            _ => Ok(()),
        }
    }

    fn announce(&mut self, cause: Cause, reason: String, by: Option<&Text>, request_id: Option<RequestId>) {
        self.notice(
            cause,
            reason,
            &Arrival { by: by.cloned(), ..Arrival::internal(self.header.now.wall, request_id) },
        );
    }
}
