//! `pause` and `resume`.

use jiff::Timestamp;

use crate::compile::GuardId;
use crate::decide::guards::{Due, Wait};
use crate::decide::{Arrival, Core, RequestId};
use crate::format::{Actor, Cause, Pause, Scope, StateEntry};
use crate::tosca::diagnostics::did_you_mean;
use crate::tosca::template::{EntityId, NodeId};
use crate::value::{Text, brief};

impl Core {
    /// The pause that covers the policy on this node, in words. A guard's covers what it governs.
    pub(in crate::decide) fn pause_over(
        &self,
        policy: Option<EntityId>,
        guards: &[GuardId],
        node: NodeId,
    ) -> Option<String> {
        let (service, matcher) = (&self.program.graph.service, &self.program.matcher);
        let policies = guards.iter().map(|it| matcher.guards[*it].entity).chain(policy);
        self.pauses.over(policies.map(|it| service.name_of(it)), service.name_of(node)).map(Pause::to_string)
    }

    /// Why a trigger of the policy may not fire on the node now.
    pub(in crate::decide) fn objection(
        &self,
        policy: Option<EntityId>,
        guards: &[GuardId],
        node: NodeId,
    ) -> Option<String> {
        self.pause_over(policy, guards, node)
            .or_else(|| self.guards.objection(guards, node, self.header.now.engine))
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
            for node in self.guards.unavailable_nodes(guard).into_iter().filter(is_covered) {
                self.guards.mark_up(guard, node);
            }
            if scope.node.is_none() {
                self.guards.set_failures(guard, 0);
            }
            self.waiting_runs.note(Due::Freed(guard));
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
        for scope in self.pauses.expired(now) {
            self.lift(&scope);
            self.announce(Cause::Resumed, format!("the pause of {scope} has ended"), None, None);
        }
    }

    fn lift(&mut self, scope: &Scope) -> bool {
        let Some(pause) = self.pauses.remove(scope) else { return false };
        self.note(StateEntry::Pause(pause).dropped());
        self.waiting_runs.try_again(Wait::Pause);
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
