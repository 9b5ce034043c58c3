//! A firing becomes a decision and a run.

use std::sync::Arc;

use super::triggers::{EvalContext, Event};
use crate::compile::GuardId;
use crate::decide::Core;
use crate::decide::execution::jobs::{Frame, Job, JobKind, Task};
use crate::decide::execution::join_barriers::has_inline;
use crate::format::{Approval, Decision, Entry, EventCause, GuardScope, Outcome, Run, StandDown};
use crate::tosca::template::NodeId;
use crate::value::Text;

/// An event's data, which is kept once for all the runs that the event starts.
pub struct Firing {
    key: Option<u64>,
    data: Text,
    run_group: Option<u64>,
    /// The names of its nodes, once a run needs them.
    nodes: Option<Arc<[Text]>>,
    cause: Option<EventCause>,
}

/// What guards have said of a firing.
pub struct Admission {
    pub guards: Vec<GuardId>,
    pub scopes: Vec<GuardScope>,
    pub approval: Option<Approval>,
    /// It settles first, and asks for its approval only then.
    pub awaits_release: bool,
}

impl Core {
    pub(super) fn fire(
        &mut self,
        eval_context: &mut EvalContext<'_>,
        event: &Event<'_>,
        node: NodeId,
        reason: String,
        Admission { guards, scopes, approval, awaits_release }: Admission,
    ) {
        eval_context.fired.push((eval_context.trigger, node));
        self.end_repeated_decision((eval_context.trigger, node));
        let program = self.program.clone();
        let graph = &program.graph;
        let trigger = &program.matcher.triggers[eval_context.trigger];
        let mut decision = Decision {
            event: eval_context.event.clone(),
            policy: graph.name_of(trigger.policy).clone(),
            trigger: trigger.name.clone(),
            node: graph.name_of(node).clone(),
            outcome: if approval.is_some() { Outcome::AwaitingApproval } else { Outcome::Fired },
            reason,
            run: None,
            event_id: eval_context.event_id.clone(),
            by: eval_context.by.clone(),
            template: self.header.template,
            tally: self.new_tally(),
        };
        let tasks = Task::of_activities(node, &trigger.action);
        let mut run = Run {
            event: Some(decision.event.clone()),
            policy: Some(decision.policy.clone()),
            trigger: Some(decision.trigger.clone()),
            depth: eval_context.chain.depth,
            guards: guards.iter().map(|it| program.matcher.guards[*it].name.clone()).collect(),
            approval: approval.filter(|_| !awaits_release),
            stand_down: awaits_release
                .then(|| Box::new(StandDown { awaits_release, ..StandDown::default() })),
            scopes,
            is_quiet: eval_context.chain.is_quiet,
            definition: Some(trigger.definition()),
            code: Some(program.code_of(eval_context.trigger, node)),
            alert: event.alert.map(|it| it.identity.clone()),
            ..self.new_run(node, &tasks)
        };
        decision.run = (!self.is_dry).then(|| run.summary());
        self.reports.add_decision(eval_context.chain.request_id, || decision.clone());
        if self.trace_options.is_some() {
            self.observe(decision.clone());
        }
        self.out.outcomes[decision.outcome as usize] += 1;
        if self.is_dry {
            return;
        }
        self.out.publications.push(Entry::Decision(decision.clone()));
        let run_group = eval_context
            .firing
            .is_none()
            .then(|| self.begin_run_group(&eval_context.event, eval_context.event_id.as_ref(), run.seq))
            .flatten();
        let firing = eval_context.firing.get_or_insert_with(|| {
            let key = (!event.data.text.is_empty()).then_some(run.seq);
            let data = Text::from(event.data.text);
            self.out.commit.changes.event_data.extend(key.map(|key| (key, data.clone())));
            let cause = EventCause::of(&data, event.alert.is_some(), &graph.service.secrets);
            Firing { key, data, run_group, nodes: None, cause }
        });
        run.run_group = firing.run_group;
        run.cause = firing.cause.clone();
        if let Some(nodes) =
            event.nodes.filter(|_| trigger.target_set.elsewhere.is_some() && !trigger.guards.is_empty())
        {
            let names = || nodes.iter().map(|it| graph.name_of(*it).clone()).collect();
            run.watched = Some(firing.nodes.get_or_insert_with(names).clone());
        }
        self.count_handler(&run);
        let kind = JobKind::Action {
            trigger: Some(eval_context.trigger),
            decision: Box::new(decision),
            data_key: firing.key,
        };
        let frame = Frame { data: firing.data.clone(), policy: Some(trigger.policy), ..Frame::default() };
        run.join_barrier =
            has_inline(&trigger.action).then(|| *eval_context.join_barrier.get_or_insert(run.seq));
        let mut job = Job::new(run, node, kind, tasks);
        job.frame = frame;
        job.guards = guards;
        job.turn = self.turn;
        job.request_id = eval_context.chain.request_id;
        job.root = eval_context.chain.root;
        if approval.is_some_and(|it| !it.is_restored) {
            self.announce_approval("requested", &job);
        }
        self.submit(job);
    }
}
