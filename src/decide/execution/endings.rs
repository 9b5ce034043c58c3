//! What follows a step that did not succeed: the next rung, a retry, `on_failure` and `always`, or the run's end.

use super::jobs::{Job, JobKind, TaskKind};
use super::restoration::is_held_as_restored;
use crate::decide::Core;
use crate::format::{Ending, FailureKind, Lifecycle, Status};

/// Why a step did not succeed.
#[derive(Clone)]
pub struct StepFailure {
    pub status: Status,
    pub kind: FailureKind,
    pub why: String,
}

impl StepFailure {
    pub fn new(status: Status, why: String) -> Self {
        let kind = if matches!(status, Status::Failed | Status::TimedOut) {
            FailureKind::Ordinary
        } else {
            FailureKind::CutOff
        };
        Self { status, kind, why }
    }
}

impl Core {
    pub(super) fn fail(&mut self, job: Box<Job>, failure: StepFailure) {
        if let Some(job) = self.after_failure(job, failure) {
            self.proceed(job);
        }
    }

    /// Gives the job back if it has a step to go on with.
    pub(super) fn after_failure(
        &mut self,
        mut job: Box<Job>,
        StepFailure { status, kind, why }: StepFailure,
    ) -> Option<Box<Job>> {
        let now = self.header.now;
        let cancellation = job.cancellation();
        let rung =
            job.run.rung().filter(|it| it.status == Status::Running).map(|it| format!("{}: ", it.operation));
        let step = &mut job.run.steps[job.step];
        let reason = format!("{}{}: {why}", rung.unwrap_or_default(), step.operation);
        step.end(if cancellation.is_some() { Status::Cancelled } else { status }, now.wall);
        step.reason = Some(why.into());
        let is_of_lifecycle =
            matches!(job.task().kind, TaskKind::Act(_)) && !matches!(job.kind, JobKind::Reaction);
        // A peer that cannot be told of a new node is not broken by that.
        let is_peer = job.run.redeployment.is_some() && !self.redeployments.has_node(job.node);
        if let Some(id) = job
            .run
            .redeployment
            .filter(|_| job.run.lifecycle == Some(Lifecycle::Undeploy) && cancellation.is_none())
        {
            self.note_failed_teardown(id, &job.run, &reason);
            self.go_past_step(&mut job);
            return Some(job);
        } else if kind == FailureKind::Ordinary && cancellation.is_none() && job.climb(status, now.wall) {
            if is_of_lifecycle {
                self.mark_failed(job.node);
            }
            // What timed out may still be running, and the node's queue knows for how long.
            self.scheduler.vacate(&mut job, now.engine);
            return Some(job);
        } else if kind != FailureKind::Refused && self.prepare_retry(&mut job, status, &reason) {
            self.scheduler.requeue(job, now.engine);
            return None;
        } else if !is_peer && (is_of_lifecycle || (job.run.lifecycle.is_some() && job.has_target())) {
            self.mark_failed(job.node);
        }
        if job.run.parent.is_some() {
            job.run.failure_kind = kind;
        }
        match cancellation {
            Some(cancellation) => self.after_list(job, Status::Cancelled, Some(cancellation)),
            None => self.after_list(job, status, Some(reason)),
        }
    }

    /// Ends the action, or the handler in progress, of a job that has no operation outside.
    pub(in crate::decide) fn conclude(&mut self, job: Box<Job>, status: Status, reason: Option<String>) {
        if let Some(job) = self.after_list(job, status, reason) {
            self.proceed(job);
        }
    }

    /// Gives the job back if it has a handler to run. One that never began has nothing to tidy up, and
    /// the original of a backup may have done that.
    pub(in crate::decide) fn after_list(
        &mut self,
        mut job: Box<Job>,
        status: Status,
        reason: Option<String>,
    ) -> Option<Box<Job>> {
        let now = self.header.now;
        self.leave_step(&mut job);
        let may_go_on = job.run.started.is_some() && !is_held_as_restored(&job.run);
        let Some(handler) = may_go_on.then(|| job.turn_to_handler(status, now.wall)).flatten() else {
            self.close(job, status, reason);
            return None;
        };
        self.scheduler.dequeue(&job, now.engine);
        self.scheduler.vacate(&mut job, now.engine);
        self.leave_gate(&mut job);
        let interventions = job.run.interventions.len();
        job.run
            .ending
            .get_or_insert_with(|| Box::new(Ending { status, reason, interventions }))
            .interventions = interventions;
        job.run.status = Status::Running;
        job.run.reason = None;
        job.run.retry_at = None;
        job.step = handler;
        job.callee = None;
        job.run.stand_down = None;
        Some(job)
    }
}
