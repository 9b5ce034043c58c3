//! `pause` and `resume`.

use jiff::Timestamp;

use super::jobs::Frame;
use crate::compile::GuardId;
use crate::decide::guards::{Governed, Wait};
use crate::decide::{Arrival, CommandError, Core, RequestId};
use crate::format::{Actor, Cause, EngineTime, Pause, STILL_IN_FORCE, Scope, StateEntry};

use crate::tosca::template::NodeId;
use crate::value::{Text, brief};

const MOST_PAUSES_OF_A_SCOPE: usize = 100;
/// How many of the brakes that still hold a `resume` names.
const MOST_NAMED: usize = 5;

impl Core {
    /// The pause that covers the policy on this node, in words. A guard's covers what it governs.
    pub(in crate::decide) fn pause_over(
        &self,
        policy: Option<&Text>,
        guards: &[GuardId],
        node: NodeId,
    ) -> Option<String> {
        let graph = &self.program.graph;
        let matcher = &self.program.matcher;
        let policies = guards.iter().map(|it| &matcher.guards[*it].name).chain(policy);
        self.pauses.over(policies, graph.name_of(node)).map(Pause::to_string)
    }

    pub(super) fn policy_of(&self, frame: &Frame) -> Option<&Text> {
        frame.policy.map(|it| self.program_of(frame).graph.name_of(it))
    }

    /// Why a trigger of the policy may not fire on the node now.
    pub(in crate::decide) fn objection(&self, policy: Option<&Text>, run: Governed<'_>) -> Option<String> {
        self.pause_over(policy, run.guards, run.node)
            .or_else(|| self.guards.objection(run, self.header.now.engine, &self.view()))
    }

    pub(in crate::decide) fn pause(
        &mut self,
        scope: &Scope,
        until: Option<Timestamp>,
        actor: &Actor,
        request_id: RequestId,
    ) -> Result<(), CommandError> {
        self.check_scope(scope)?;
        let now = self.header.now;
        let Actor { by, reason } = actor.clone();
        if let Some(until) = until.filter(|until| *until <= now.wall) {
            return Err(CommandError::PauseIsOver(until));
        }
        let until_engine_time =
            until.map(|it| now.engine + (it.as_millisecond() - now.wall.as_millisecond()));
        let earlier = self.pauses.of(scope);
        if earlier.len() >= MOST_PAUSES_OF_A_SCOPE {
            return Err(CommandError::OverLimit(format!("{MOST_PAUSES_OF_A_SCOPE} pauses of {scope}")));
        }
        let number = earlier.last().map_or(0, |it| it.number.saturating_add(1));
        let pause =
            Pause { scope: scope.clone(), number, by, reason, time: now.wall, until, until_engine_time };
        self.announce(Cause::Paused, pause.to_string(), Some(&actor.by), Some(request_id));
        self.note(StateEntry::Pause(pause.clone()).kept());
        self.pauses.insert(pause);
        Ok(())
    }

    /// Ends one pause of this very scope: the actor's latest, or else the latest. With none, it lifts halts and slots.
    pub(in crate::decide) fn resume(
        &mut self,
        scope: &Scope,
        actor: &Actor,
        request_id: RequestId,
    ) -> Result<(), CommandError> {
        let pauses = self.pauses.of(scope);
        match pauses.iter().rfind(|it| it.by == actor.by).or(pauses.last()).cloned() {
            Some(pause) => self.lift(pause),
            None => self.forget_failures(scope)?,
        }
        let reason = actor.reason.as_deref().map(|it| format!(": {}", brief(it))).unwrap_or_default();
        let words = format!("{} resumed {scope}{reason}{}", actor.by, self.what_still_holds());
        self.announce(Cause::Resumed, words, Some(&actor.by), Some(request_id));
        Ok(())
    }

    fn what_still_holds(&self) -> String {
        let mut brakes = self.pauses.iter().map(Pause::to_string).chain(self.guards.brakes());
        let mut named: Vec<String> = brakes.by_ref().take(MOST_NAMED).collect();
        named.extend(brakes.next().map(|_| "more, which `cuelight pause --list` shows".to_owned()));
        if named.is_empty() { String::new() } else { format!("{STILL_IN_FORCE}{}", named.join("; ")) }
    }

    fn forget_failures(&mut self, scope: &Scope) -> Result<(), CommandError> {
        let program = self.program.clone();
        let graph = &program.graph;
        let matcher = &program.matcher;
        if !scope.node.as_ref().is_some_and(|it| self.guards.remembers_removed(it)) {
            self.check_scope(scope)?;
        }
        let is_named = |policy| scope.policy.as_ref().is_none_or(|it| it == graph.name_of(policy));
        let mut is_within: index_vec::IndexVec<GuardId, bool> =
            matcher.guards.iter().map(|it| is_named(it.entity)).collect();
        matcher
            .triggers
            .iter()
            .filter(|it| is_named(it.policy))
            .flat_map(|it| &it.guards)
            .for_each(|it| is_within[*it] = true);
        for guard in is_within.indices().filter(|it| is_within[*it]) {
            let is_covered = |node: &NodeId| scope.node.as_ref().is_none_or(|it| it == graph.name_of(*node));
            for node in self.guards.unavailable_nodes(guard).into_iter().filter(is_covered) {
                self.guards.mark_up(guard, node);
            }
            self.guards.mark_removed_up(guard, scope.node.as_ref());
            if scope.node.is_none() {
                self.guards.forget_failures(guard);
            }
            self.waiting_runs.note_freed(self.waiting_runs.wanted_pools(guard));
        }
        Ok(())
    }

    pub(in crate::decide) fn expire_pauses(&mut self, now: EngineTime) {
        for pause in self.pauses.expired(now) {
            let words = format!("the pause of {} has ended", pause.scope);
            self.lift(pause);
            self.announce(Cause::Resumed, words + &self.what_still_holds(), None, None);
        }
    }

    fn lift(&mut self, pause: Pause) {
        self.pauses.remove(&pause);
        self.note(StateEntry::Pause(pause).dropped());
        self.waiting_runs.try_again(&Wait::Pause);
    }

    fn check_scope(&self, scope: &Scope) -> Result<(), CommandError> {
        let graph = &self.program.graph;
        let policies = || graph.service.policies.iter().map(|it| graph.name_of(it.entity));
        match (&scope.node, &scope.policy) {
            (Some(name), _) if graph.node_named(name).is_none() => Err(self.unknown_node(name, true)),
            (_, Some(name)) if !policies().any(|it| it == name) => {
                Err(CommandError::unknown("policy", name, policies()))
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
