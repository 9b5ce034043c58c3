//! A run from its queueing to its end.

use super::jobs::{Job, JobKind, StepId, Task};
use crate::decide::Core;
use crate::format::{Decision, Entry, FailureKind, Row, Run, Status};
use crate::tosca::template::NodeId;

impl Core {
    pub fn running(&self) -> usize {
        self.scheduler.running()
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
        self.scheduler.get(seq).map(|job| &job.run)
    }

    /// Oldest first.
    pub fn open_runs(&self) -> impl Iterator<Item = &Run> {
        self.scheduler.jobs().map(|job| &job.run)
    }

    /// Nothing runs, and no client waits.
    pub fn is_idle(&self) -> bool {
        self.scheduler.running() == 0 && self.reports.is_empty()
    }

    pub(in crate::decide) fn new_run(&mut self, node: NodeId, tasks: &[Task]) -> Run {
        let seq = self.next_seq();
        let time = self.header.now.wall;
        // Unique without randomness, so that the same inputs give the same ids.
        let unique = u128::from(self.header.instance) << Run::SEQ_BITS | u128::from(seq);
        Run {
            id: ulid::Ulid::from_parts(time.as_millisecond().unsigned_abs(), unique).to_string().into(),
            status: Status::Queued,
            node: self.program.graph.name_of(node).clone(),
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
            code: None,
            template: self.header.template,
            parent: None,
            redeployment: None,
            retry_at: None,
            attempts: Vec::new(),
            interventions: Vec::new(),
            guards: Vec::new(),
            approval: None,
            alert: None,
            watched: None,
            waiting_for: None,
            holds: Vec::new(),
            wait: None,
            stand_down: None,
            ending: None,
            failure_kind: FailureKind::Ordinary,
            outputs: None,
            scopes: Vec::new(),
            is_quiet: false,
            cause: None,
        }
    }

    pub(in crate::decide) fn start_next_run(&mut self) -> bool {
        let workers = if self.may_act || self.settings.is_serving { self.settings.workers } else { 0 };
        let Some(job) = self.scheduler.next(workers, self.header.now.engine) else { return false };
        let Some(mut job) = self.clear_to_start(job) else { return true };
        job.run.status = Status::Running;
        job.run.reason = None;
        if job.run.started.is_none() {
            job.run.started = Some(self.header.now.wall);
            self.guards.count_start(job.governed(), self.header.now.engine);
        }
        self.proceed(job);
        true
    }

    /// Returns the steps that waited for those which it has left, last first.
    pub(in crate::decide) fn record_end(
        &mut self,
        mut job: Box<Job>,
        status: Status,
        reason: Option<String>,
    ) -> Vec<StepId> {
        let now = self.header.now.engine;
        self.causation_depths.leave(&job.run, now);
        self.added_node_runs.leave(&job, &self.program.graph);
        self.scheduler.dequeue(&job, now);
        self.scheduler.vacate(&mut job, now);
        let of_action = job.run.ending.as_ref().map_or(status, |it| it.status);
        self.leave_guards(&mut job, of_action);
        let data_key = job.data_key();
        let chain = job.chain();
        let Job { mut run, node, kind, request_id, tasks, frame, .. } = *job;
        end_run(&mut run, status, reason, self.header.now.wall);
        let status = run.status;
        self.leave_join_barrier(&run);
        match kind {
            JobKind::Action { mut decision, .. } => {
                decision.run = Some(run.summary());
                self.keep(Entry::Decision(*decision), false);
                self.raise_run_event(&run, node, &frame.data, chain);
                self.end_handler(&run, chain);
            }
            JobKind::Lifecycle => match run.redeployment {
                Some(id) => self.end_redeployment_run(id, &run),
                None => self.end_lifecycle_part(status == Status::Succeeded),
            },
            JobKind::WorkflowStep => self.end_workflow_run(&run),
            JobKind::Reaction => {}
        }
        self.reports.add_run(request_id, &run);
        self.publish_end(run, data_key);
        if let Some(request_id) = request_id {
            self.release_report(request_id);
        }
        tasks.into_iter().flat_map(|task| task.followers).rev().collect()
    }

    pub(in crate::decide) fn publish_end(&mut self, run: Run, data: Option<u64>) {
        self.out.publications.push(Entry::Run(run.clone()));
        self.out.commit.changes.history.push(Row { entry: Entry::Run(run), is_open: false, data });
    }

    pub(in crate::decide) fn flush_runs(&mut self) {
        let changes = &mut self.out.commit.changes;
        for job in self.scheduler.take_changed_jobs() {
            if let JobKind::Action { decision, .. } = &job.kind {
                let run = Some(job.run.summary());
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

/// The steps in progress get the status, and those after them are cancelled. A run whose handlers have begun keeps that of its action.
pub fn end_run(run: &mut Run, status: Status, reason: Option<String>, now: jiff::Timestamp) {
    for step in run.steps.iter_mut().filter(|step| step.status.is_open()) {
        step.end(if step.status == Status::Running { status } else { Status::Cancelled }, now);
    }
    (run.status, run.reason) = match run.ending.take() {
        Some(ending) => (ending.status, ending.reason.or(reason.map(|it| format!("always: {it}")))),
        None => (status, reason),
    };
    run.ended = Some(now);
    run.approval = None;
    run.retry_at = None;
    run.waiting_for = None;
    run.wait = None;
    run.stand_down = None;
}
