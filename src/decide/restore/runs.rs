//! Takes the open runs back, with their workflows and the deployment.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::decide::Core;
use crate::decide::chains::Chain;
use crate::decide::execution::jobs::{Frame, Job, JobKind, Task};
use crate::decide::execution::join_barriers::Caller;

use crate::decide::execution::runs::end_run;
use crate::decide::guards::{Due, Governed};
use crate::format::{CUT_OFF, Decision, DeploymentRecord, Entry, Row, Run, Status};
use crate::graph::{Act, Graph, View};
use crate::tosca::template::NodeId;
use crate::value::{EventData, Text};

use super::Executions;

impl Core {
    pub(super) fn restore_history(
        &mut self,
        rows: Vec<Row>,
        event_data: &HashMap<u64, Text>,
        executions: Executions,
        is_warm: bool,
    ) {
        let resumes = executions.deployment.is_some() && self.settings.is_serving;
        let mut workflows = executions.workflows.into_values().peekable();
        // A firing stands just before its run.
        let mut firing = None;
        let mut jobs = BTreeMap::new();
        let mut edited = Vec::new();
        for row in rows {
            while let Some(record) = workflows.next_if(|it| it.id < row.entry.seq()) {
                edited.extend(self.restore_workflow(record, &mut jobs, resumes).err());
            }
            match (row.entry, firing.take()) {
                (Entry::Decision(decision), _) if decision.run.is_some() => firing = Some(decision),
                (Entry::Decision(decision), _) => self.restore_repeated_decision(decision),
                (Entry::Run(run), None) => match self.other_job(run) {
                    Ok(job) => _ = jobs.insert(job.run.seq, job),
                    Err(run) => self.abandon(*run, None, None),
                },
                (Entry::Run(run), Some(decision)) => {
                    let data = row.data.and_then(|key| Some((key, event_data.get(&key)?.clone())));
                    match self.action_job(run, decision, data).and_then(|job| self.unless_edited(job)) {
                        Ok(job) => _ = jobs.insert(job.run.seq, job),
                        Err(parts) => self.abandon(parts.0, Some(parts.1), row.data),
                    }
                }
                (Entry::Notice(_), _) => {}
            }
        }
        workflows.for_each(|record| edited.extend(self.restore_workflow(record, &mut jobs, resumes).err()));
        self.take_jobs_back(jobs, executions.deployment, is_warm);
        for record in edited {
            self.abandon_workflow(*record);
        }
    }

    pub(super) fn restore_repeated_decision(&mut self, decision: Decision) {
        let graph = &self.program.graph;
        let trigger = self.program.matcher.find_trigger(graph, &decision.policy, &decision.trigger);
        match trigger.zip(graph.node_named(&decision.node)) {
            Some(key) => self.decision_log.restore(key, decision),
            None => self.keep(Entry::Decision(decision), false),
        }
    }

    /// The runs that have begun get their slots before those that wait.
    fn take_jobs_back(
        &mut self,
        jobs: BTreeMap<u64, Box<Job>>,
        deployment: Option<DeploymentRecord>,
        is_warm: bool,
    ) {
        let mut waiting = Vec::new();
        let mut callers = Vec::new();
        jobs.values().for_each(|job| self.register(job));
        for (seq, mut job) in jobs {
            job.step = job.find_step();
            if job.run.status == Status::Queued {
                waiting.push(job);
                continue;
            }
            self.take_slots(&mut job);
            if job.run.is_outside() && is_warm {
                job.is_outside = true;
                self.scheduler.occupy(&mut job);
                self.causation_depths.enter(&job.run, job.chain());
                self.scheduler.put(job);
            } else if job.run.is_outside() {
                waiting.extend(self.interrupt(job));
            } else if job.run.wait.is_some() {
                self.await_step(job);
            } else if job.run.steps.get(job.step).is_some_and(|it| it.status == Status::Running) {
                let is_inline = job.task().activity().is_some_and(|it| it.kind.is_shared());
                let join_barrier = job.run.join_barrier.filter(|_| is_inline);
                let has_called = job.callee.is_some() || self.redeployments.has_caller(seq);
                callers.extend((!has_called).then_some(Caller { seq, join_barrier }));
                self.set_aside(job);
            } else {
                waiting.push(job);
            }
        }
        // Its locks must stand before the waiting runs come to the gate.
        if let Some(it) = deployment.filter(|_| self.settings.is_serving) {
            self.restore_deployment(it);
        }
        waiting.sort_by_key(|job| (job.was_held_back(), job.run.seq));
        for job in waiting {
            let node = job.node;
            let seq = job.run.seq;
            if self.restore_at_gate(job) {
                self.scheduler.enqueue(seq);
                if self.settings.is_serving {
                    self.scheduler.wake(node, self.header.now.engine);
                }
            }
        }
        self.cancel_cut_off_lifecycles();
        for caller in callers {
            self.await_workflow(caller);
        }
    }

    /// For a job whose step was running when its engine died. It is given back only where a guard asks for a retry.
    fn interrupt(&mut self, mut job: Box<Job>) -> Option<Box<Job>> {
        if self.prepare_retry(&mut job, Status::Interrupted, CUT_OFF) {
            return Some(job);
        } else if job.run.steps[job.step].is_planned || (job.run.lifecycle.is_some() && job.has_target()) {
            self.mark_failed(job.node);
        }
        job.run.steps[job.step].reason = Some(CUT_OFF.into());
        // Its handlers begin with the first input, when the other runs are back.
        let job = self.after_list(job, Status::Interrupted, Some(CUT_OFF.to_owned()))?;
        self.waiting_runs.note(Due::GoOn(job.run.seq));
        self.scheduler.put(job);
        None
    }

    /// The job of a trigger's stored run. One that has begun belongs to its own version of the template.
    /// Any other fails when the trigger would no longer take the same steps there.
    pub(in crate::decide) fn action_job(
        &self,
        mut run: Run,
        decision: Decision,
        data: Option<(u64, Text)>,
    ) -> Result<Box<Job>, Box<(Run, Decision)>> {
        let graph = &self.program.graph;
        let matcher = &self.program.matcher;
        let frame =
            Frame { version: run.started.and(self.earlier_versions.get(run.template)), ..Frame::default() };
        let own = self.program_of(&frame);
        let parts = || {
            let trigger = &own.matcher.triggers[own.trigger_of(&decision, &run)?];
            let node = graph.keyed(&run.node)?;
            Some((trigger.policy, node, Task::of_steps(graph, node, &trigger.action, &run.steps)?))
        };
        let Some((policy, node, tasks)) = parts() else { return Err(Box::new((run, decision))) };
        let trigger = matcher.find_trigger(graph, &decision.policy, &decision.trigger);
        let mut guards = trigger.map(|it| self.guards_over(&matcher.triggers[it], node)).unwrap_or_default();
        guards.extend(run.guards.iter().filter_map(|name| matcher.guard_named(name)));
        guards.sort_unstable();
        guards.dedup();
        run.guards = guards.iter().map(|it| matcher.guards[*it].name.clone()).collect();
        let (data_key, data) = data.unzip();
        let event_data = EventData::new(data.as_deref().unwrap_or_default());
        run.scopes =
            self.guards.scopes(&guards, node, &View { data: Some(&event_data), ..self.view() }, &run.scopes);
        let kind = JobKind::Action { trigger, decision: Box::new(decision), data_key };
        let frame = Frame { data: data.unwrap_or_default(), policy: Some(policy), ..frame };
        let mut job = Job::new(run, node, kind, tasks);
        job.frame = frame;
        job.guards = guards;
        Ok(job)
    }

    /// A run that has not begun stands for the trigger and the code that it was made under.
    fn unless_edited(&self, mut job: Box<Job>) -> Result<Box<Job>, Box<(Run, Decision)>> {
        let (matcher, Some(trigger)) = (&self.program.matcher, job.trigger()) else { return Ok(job) };
        let is_shadowed = job.guards.iter().any(|it| matcher.guards[*it].is_shadow);
        let mut is_edited = false;
        if job.frame.version.is_none() {
            let code = self.program.code_of(trigger, job.node);
            // A run of format 1 has no hash of its code, and gets that of the code as it stands.
            is_edited = *job.run.code.get_or_insert(code) != code
                || job.run.definition != Some(matcher.triggers[trigger].definition());
        }
        let is_void =
            job.run.status == Status::Queued && (is_shadowed || (is_edited && job.run.started.is_none()));
        if job.frame.version.is_none() && !is_void {
            job.run.template = self.header.template;
        }
        match job.kind {
            JobKind::Action { decision, .. } if is_void => Err(Box::new((job.run, *decision))),
            _ => Ok(job),
        }
    }

    /// The job of a stored run that no trigger started. A deployment is planned anew instead.
    fn other_job(&mut self, run: Run) -> Result<Box<Job>, Box<Run>> {
        match reaction_of(&self.program.graph, &run) {
            Some((node, tasks)) => Ok(Job::new(run, node, JobKind::Reaction, tasks)),
            None => self.workflow_job(run),
        }
    }

    /// Ends a run that cannot go on.
    fn abandon(&mut self, mut run: Run, decision: Option<Decision>, data_key: Option<u64>) {
        let is_of_stored_execution =
            run.lifecycle.is_none() && (run.workflow.is_none() || run.parent.is_some());
        let (status, reason) = match (run.status, !is_of_stored_execution) {
            (Status::Running, false) if !run.is_outside() => {
                (Status::Cancelled, "the template changed before its end")
            }
            (Status::Running, _) => (Status::Interrupted, CUT_OFF),
            (_, true) => (Status::Cancelled, "the engine stopped before its turn"),
            (_, false) => (Status::Cancelled, "the template changed before its turn"),
        };
        let was_in_a_step = run.is_outside();
        let chain = Chain { depth: run.depth + 1, root: 0, request_id: None, is_quiet: run.is_quiet };
        end_run(&mut run, status, Some(reason.to_owned()), self.header.now.wall);
        if let Some(decision) = decision {
            // It never acted, so a repeat of its alert may fire again.
            let graph = &self.program.graph;
            let matcher = &self.program.matcher;
            let key = matcher
                .find_trigger(graph, &decision.policy, &decision.trigger)
                .zip(graph.node_named(&decision.node));
            if let (Some(alert), Some(key), None) = (&run.alert, key, run.started) {
                self.alerts.unmark(alert, key);
            }
            self.keep(Entry::Decision(Decision { run: Some(run.summary()), ..decision }), false);
        }
        self.redeployments.withdraw(run.seq);
        match (self.program.graph.node_named(&run.node), run.lifecycle) {
            _ if run.redeployment.is_some() => {
                if let Some(id) = run.redeployment.filter(|_| was_in_a_step) {
                    self.cut_off_redeployment_run(id, &run);
                }
            }
            (Some(node), None) if run.trigger.is_some() => {
                let guards = run.guards.iter().filter(|_| status == Status::Interrupted);
                let guards: Vec<_> =
                    guards.filter_map(|name| self.program.matcher.guard_named(name)).collect();
                let scopes = self.guards.scopes(&guards, node, &self.view(), &run.scopes);
                self.judge_run(
                    Governed { guards: &guards, scopes: &scopes, node, node_name: &run.node },
                    status,
                );
                let data = run.cause.as_ref().map(|it| it.value().to_string()).unwrap_or_default();
                self.raise_run_event(&run, node, &data, chain);
            }
            (Some(node), Some(_)) if was_in_a_step => self.mark_failed(node),
            _ => {}
        }
        self.end_handler(&run, chain);
        self.end_workflow_run(&run);
        self.publish_end(run, data_key);
    }
}

/// The node and the tasks of a run of a relationship's operations, if the graph still has those.
fn reaction_of(graph: &Graph, run: &Run) -> Option<(NodeId, Vec<Task>)> {
    let node = graph.keyed(&run.node).filter(|_| run.lifecycle.is_none() && run.workflow.is_none())?;
    let task =
        |step: &crate::format::Step| match graph.act_named(&step.operation, step.relationship.as_deref())? {
            act @ Act::Link(relationship, operation)
                if graph.implements(graph.link_of(relationship)?, operation) =>
            {
                Some(Task::of_act(node, act))
            }
            _ => None,
        };
    Some((node, run.steps.iter().map(task).collect::<Option<_>>()?))
}
