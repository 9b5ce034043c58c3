//! A run from its queueing to its end.

use std::sync::Arc;

use super::jobs::{Frame, Job, JobKind, StepId, Task};
use super::join_barriers::has_inline;
use crate::compile::{ENGINE_EVENTS, GuardId};
use crate::decide::Core;
use crate::decide::chains::Chain;
use crate::decide::evaluate::triggers::{EvalContext, Event};
use crate::format::{Approval, Decision, Entry, Outcome, Row, Run, RunSummary, Status};
use crate::tosca::template::NodeId;
use crate::value::{Text, Value};

/// An event's data, which is kept once for all the runs that the event starts.
pub struct Firing {
    key: Option<u64>,
    data: Text,
    run_group: Option<u64>,
    /// The names of its nodes, once a run needs them.
    nodes: Option<Arc<[Text]>>,
}

impl Core {
    /// Whether outside events may be taken. When not, they wait in their source.
    pub fn has_room(&self) -> bool {
        self.scheduler.has_room() || !self.settings.is_serving
    }

    pub fn running(&self) -> usize {
        self.scheduler.running
    }

    /// In the batch so far.
    pub fn steps_to_start(&self) -> usize {
        self.out.steps.len()
    }

    /// How many runs are queued, and how many more a guard or a pause holds back.
    pub fn waiting(&self) -> [usize; 2] {
        self.scheduler.waiting()
    }

    pub fn run_numbered(&self, seq: u64) -> Option<&Run> {
        self.scheduler.jobs.get(&seq).map(|job| &job.run)
    }

    /// Oldest first.
    pub fn open_runs(&self) -> impl Iterator<Item = &Run> {
        self.scheduler.jobs.values().map(|job| &job.run)
    }

    /// Nothing runs, and no client waits.
    pub fn is_idle(&self) -> bool {
        self.scheduler.running == 0 && self.reports.is_empty()
    }

    /// Runs in progress go on to their end. Queued ones stay for the next owner.
    pub fn start_no_more_runs(&mut self) {
        self.scheduler.is_stopping = true;
    }

    pub fn start_runs_again(&mut self) {
        self.scheduler.is_stopping = false;
        self.settle();
    }

    pub(in crate::decide) fn fire(
        &mut self,
        eval_context: &mut EvalContext<'_>,
        event: &Event<'_>,
        node: NodeId,
        reason: String,
        (guards, approval): (Vec<GuardId>, Option<Approval>),
    ) {
        eval_context.fired.push((eval_context.trigger, node));
        self.end_repeated_decision((eval_context.trigger, node));
        let program = self.program.clone();
        let (service, trigger) = (&program.graph.service, &program.matcher.triggers[eval_context.trigger]);
        let mut decision = Decision {
            event: eval_context.event.clone(),
            policy: service.name_of(trigger.policy).clone(),
            trigger: trigger.name.clone(),
            node: service.name_of(node).clone(),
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
            approval,
            definition: Some(trigger.definition()),
            alert: event.alert.map(|it| it.identity.clone()),
            ..self.new_run(node, &tasks)
        };
        decision.run = (!self.is_dry).then(|| RunSummary { id: run.id.clone(), status: run.status });
        if let Some(report) = self.reports.get(eval_context.chain.request_id) {
            report.decisions.push(decision.clone());
        }
        if self.trace_options.is_some() {
            self.observe(decision.clone());
        }
        self.out.outcomes[decision.outcome as usize] += 1;
        if self.is_dry {
            return;
        }
        self.out.publications.push(Entry::Decision(decision.clone()));
        let run_group =
            eval_context.firing.is_none().then(|| self.begin_run_group(eval_context, run.seq)).flatten();
        let firing = eval_context.firing.get_or_insert_with(|| {
            let (key, data) = ((!event.data.text.is_empty()).then_some(run.seq), Text::from(event.data.text));
            self.out.commit.changes.event_data.extend(key.map(|key| (key, data.clone())));
            Firing { key, data, run_group, nodes: None }
        });
        run.run_group = firing.run_group;
        if let Some(nodes) =
            event.nodes.filter(|_| trigger.target_set.elsewhere.is_some() && !trigger.guards.is_empty())
        {
            let names = || nodes.iter().map(|it| service.name_of(*it).clone()).collect();
            run.watched = Some(firing.nodes.get_or_insert_with(names).clone());
        }
        self.count_handler(&run);
        let kind = JobKind::Action {
            trigger: eval_context.trigger,
            decision: Box::new(decision),
            data_key: firing.key,
        };
        let frame = Frame { data: firing.data.clone(), policy: Some(trigger.policy), ..Frame::default() };
        run.join_barrier =
            has_inline(&trigger.action).then(|| *eval_context.join_barrier.get_or_insert(run.seq));
        let mut job = Job::new(run, node, kind, tasks);
        (job.frame, job.guards, job.turn, job.request_id) =
            (frame, guards, self.turn, eval_context.chain.request_id);
        self.submit_action(job);
    }

    pub(in crate::decide) fn new_run(&mut self, node: NodeId, tasks: &[Task]) -> Run {
        let (seq, time) = (self.next_seq(), self.header.now.wall);
        // Unique without randomness, so that the same inputs give the same ids.
        let unique = u128::from(self.header.instance) << Run::SEQ_BITS | u128::from(seq);
        Run {
            id: ulid::Ulid::from_parts(time.as_millisecond().unsigned_abs(), unique).to_string().into(),
            status: Status::Queued,
            node: self.program.graph.service.name_of(node).clone(),
            event: None,
            policy: None,
            trigger: None,
            lifecycle: None,
            reason: None,
            workflow: None,
            steps: tasks.iter().map(|task| task.step(&self.program.graph)).collect(),
            seq,
            time,
            started: None,
            ended: None,
            depth: 0,
            run_group: None,
            join_barrier: None,
            definition: None,
            attempts: Vec::new(),
            interventions: Vec::new(),
            guards: Vec::new(),
            approval: None,
            alert: None,
            watched: None,
        }
    }

    pub(in crate::decide) fn start_next_run(&mut self) -> bool {
        let Some(job) = self.scheduler.next(self.settings.workers) else { return false };
        let Some(mut job) = self.clear_to_start(job) else { return true };
        (job.run.status, job.run.reason) = (Status::Running, None);
        job.run.started.get_or_insert(self.header.now.wall);
        self.proceed(job);
        true
    }

    /// Ends a run that has a worker.
    pub(in crate::decide) fn finish(&mut self, job: Box<Job>, status: Status, reason: Option<String>) {
        self.causation_depths.leave(&job.run, self.header.now.engine);
        self.scheduler.vacate(job.node, self.header.now.engine);
        self.close(job, status, reason);
    }

    /// Returns the steps that waited for those which it has left, last first.
    pub(in crate::decide) fn record_end(
        &mut self,
        mut job: Box<Job>,
        status: Status,
        reason: Option<String>,
    ) -> Vec<StepId> {
        self.leave_guards(&mut job, status);
        let data_key = job.data_key();
        let Job { mut run, node, kind, request_id, tasks, .. } = *job;
        end_run(&mut run, status, reason, self.header.now.wall);
        self.leave_join_barrier(&run);
        match kind {
            JobKind::Action { mut decision, .. } => {
                decision.run = Some(RunSummary { id: run.id.clone(), status });
                self.keep(Entry::Decision(*decision), false);
                self.raise_run_event(&run, node, request_id);
                self.end_handler(&run, Chain { depth: run.depth + 1, request_id });
            }
            JobKind::Lifecycle => self.end_lifecycle_part(status == Status::Succeeded),
            JobKind::WorkflowStep { flow, step } => self.end_workflow_run(flow, step, &run),
            JobKind::Reaction => {}
        }
        if let Some(report) = self.reports.get(request_id) {
            report.runs.push(run.clone());
        }
        self.publish_end(run, data_key);
        request_id.into_iter().for_each(|request_id| self.release_report(request_id));
        tasks.into_iter().flat_map(|task| task.followers).rev().collect()
    }

    pub(in crate::decide) fn publish_end(&mut self, run: Run, data: Option<u64>) {
        self.out.publications.push(Entry::Run(run.clone()));
        self.out.commit.changes.history.push(Row { entry: Entry::Run(run), is_open: false, data });
    }

    pub(in crate::decide) fn raise_run_event(
        &mut self,
        run: &Run,
        node: NodeId,
        request_id: Option<crate::decide::RequestId>,
    ) {
        let matcher = &self.program.matcher;
        let name = matcher.hears_engine.then(|| format!("{ENGINE_EVENTS}run.{}", run.status));
        let Some(name) = name.filter(|name| matcher.hears(name)) else { return };
        let data = [
            ("run_id", Some(run.id.clone())),
            ("event", run.event.clone()),
            ("policy", run.policy.clone()),
            ("trigger", run.trigger.clone()),
            ("reason", run.reason.as_deref().map(Text::from)),
        ];
        let data = data
            .into_iter()
            .map(|(key, text)| (Text::from(key), text.map_or(Value::Null, Value::Text)))
            .collect();
        self.raise(name, Some(node), data, self.header.now.wall, Chain { depth: run.depth + 1, request_id });
    }

    pub(in crate::decide) fn flush_runs(&mut self) {
        let changes = &mut self.out.commit.changes;
        changes.history.reserve(2 * self.scheduler.changed.len());
        for job in
            std::mem::take(&mut self.scheduler.changed).iter().filter_map(|seq| self.scheduler.jobs.get(seq))
        {
            if let JobKind::Action { decision, .. } = &job.kind {
                let run = Some(RunSummary { id: job.run.id.clone(), status: job.run.status });
                changes.history.push(Row {
                    entry: Entry::Decision(Decision { run, ..Decision::clone(decision) }),
                    is_open: true,
                    data: None,
                });
            }
            changes.history.push(Row {
                entry: Entry::Run(job.run.clone()),
                is_open: true,
                data: job.data_key(),
            });
        }
    }
}

/// The step in progress shares the run's end, and those after it are cancelled.
pub fn end_run(run: &mut Run, status: Status, reason: Option<String>, now: jiff::Timestamp) {
    (run.status, run.reason, run.ended, run.approval) = (status, reason, Some(now), None);
    for step in run.steps.iter_mut().filter(|step| step.status.is_open()) {
        step.status = if step.status == Status::Running { status } else { Status::Cancelled };
    }
}
