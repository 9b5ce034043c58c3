//! A run from its queueing to its end.

use super::jobs::{Job, JobKind, StepId, Task};
use crate::compile::ENGINE_EVENTS;
use crate::decide::Core;
use crate::decide::chains::Chain;
use crate::format::{Decision, Entry, Row, Run, RunSummary, Status};
use crate::tosca::template::NodeId;
use crate::value::{Text, Value};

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
        let (seq, time) = (self.next_seq(), self.header.now.wall);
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
            retry_at: None,
            attempts: Vec::new(),
            interventions: Vec::new(),
            guards: Vec::new(),
            approval: None,
            alert: None,
            watched: None,
        }
    }

    pub(in crate::decide) fn start_next_run(&mut self) -> bool {
        let workers = if self.may_act || self.settings.is_serving { self.settings.workers } else { 0 };
        let Some(job) = self.scheduler.next(workers, self.header.now.engine) else { return false };
        let Some(mut job) = self.clear_to_start(job) else { return true };
        (job.run.status, job.run.reason) = (Status::Running, None);
        if job.run.started.is_none() {
            job.run.started = Some(self.header.now.wall);
            self.guards.count_start(&job.guards, job.node, self.header.now.engine);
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
        self.leave_guards(&mut job, status);
        let (data_key, chain) = (job.data_key(), job.chain());
        let Job { mut run, node, kind, request_id, tasks, .. } = *job;
        end_run(&mut run, status, reason, self.header.now.wall);
        self.leave_join_barrier(&run);
        match kind {
            JobKind::Action { mut decision, .. } => {
                decision.run = Some(RunSummary { id: run.id.clone(), status });
                self.keep(Entry::Decision(*decision), false);
                self.raise_run_event(&run, node, chain);
                self.end_handler(&run, chain);
            }
            JobKind::Lifecycle => self.end_lifecycle_part(status == Status::Succeeded),
            JobKind::WorkflowStep => self.end_workflow_run(&run),
            JobKind::Reaction => {}
        }
        self.reports.add_run(request_id, &run);
        self.publish_end(run, data_key);
        request_id.into_iter().for_each(|request_id| self.release_report(request_id));
        tasks.into_iter().flat_map(|task| task.followers).rev().collect()
    }

    pub(in crate::decide) fn publish_end(&mut self, run: Run, data: Option<u64>) {
        self.out.publications.push(Entry::Run(run.clone()));
        self.out.commit.changes.history.push(Row { entry: Entry::Run(run), is_open: false, data });
    }

    pub(in crate::decide) fn raise_run_event(&mut self, run: &Run, node: NodeId, chain: Chain) {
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
        self.raise(name, Some(node), data, self.header.now.wall, chain);
    }

    pub(in crate::decide) fn flush_runs(&mut self) {
        let changes = &mut self.out.commit.changes;
        for job in self.scheduler.take_changed_jobs() {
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
    run.retry_at = None;
    for step in run.steps.iter_mut().filter(|step| step.status.is_open()) {
        step.status = if step.status == Status::Running { status } else { Status::Cancelled };
    }
}
