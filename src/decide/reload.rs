//! A new core takes over from one that is running: its operations go on, and its clients keep waiting.

use std::sync::Arc;

use super::execution::jobs::{Job, JobKind};
use super::{Arrival, Core, RequestId, Stored};
use crate::compile::Program;
use crate::format::{Cause, Changes, Entry, RuntimeState, Status};

impl Core {
    /// What `program` could not carry on with, if anything.
    pub fn obstacle_to(&self, program: &Program) -> Option<String> {
        let goes_on = |job: &Job| match &job.kind {
            _ if job.run.status == Status::Queued => true,
            JobKind::Action { decision, .. } => {
                job.is_outside && program.place_of(decision, &job.run).is_some()
            }
            _ => false,
        };
        if self.has_work_of_several_runs() {
            return Some("a deployment or a workflow is in progress".to_owned());
        }
        let job = self.scheduler.jobs.values().find(|job| !goes_on(job))?;
        Some(format!("the run {} on {} is in progress", job.run.id, job.run.node))
    }

    /// A deployment or a workflow.
    pub fn has_work_of_several_runs(&self) -> bool {
        self.active_deployment.is_some() || !self.workflows.is_empty()
    }

    /// Whether a core that is rebuilt from the stored state would go on exactly as this one.
    pub fn is_at_rest(&self) -> bool {
        self.obstacle_to(&self.program).is_none() && !self.scheduler.has_ready_lanes()
    }

    /// Forgets what a core that begins at a checkpoint would not know.
    pub fn handle_checkpoint(&mut self) {
        self.forget_notices();
    }

    pub fn runtime_state(&self) -> RuntimeState {
        let last_seen = self.attribute_store.temporal.last_seen.export(&self.program.graph);
        RuntimeState { settings: self.settings, is_stopping: self.scheduler.is_stopping, ..last_seen }
    }

    /// `state` is all that this core has had stored. It is spent afterwards.
    pub fn succeeded_by(&mut self, program: Arc<Program>, state: Changes, adopts: bool) -> Self {
        let stored = Stored { state, seen_ids: Vec::new() };
        let mut next = Self::rebuild(
            program,
            stored,
            self.header.now,
            adopts && self.header.is_active,
            &self.runtime_state(),
            true,
        );
        next.seen = std::mem::take(&mut self.seen);
        next.causation_depths = std::mem::take(&mut self.causation_depths);
        next.reports = std::mem::take(&mut self.reports);
        for (seq, request_id) in
            self.scheduler.jobs.iter().filter_map(|(seq, job)| Some((*seq, job.request_id?)))
        {
            match next.scheduler.jobs.get_mut(&seq) {
                Some(job) => job.request_id = Some(request_id),
                None => next.report_cancelled(seq, request_id),
            }
        }
        next
    }

    fn report_cancelled(&mut self, seq: u64, request_id: RequestId) {
        if let (Some(Entry::Run(run)), Some(report)) =
            (self.out.publications.iter().find(|it| it.seq() == seq), self.reports.get(Some(request_id)))
        {
            report.runs.push(run.clone());
        }
        self.release_report(request_id);
    }

    pub(super) fn note_new_template(&mut self) {
        self.out.commit.changes.template = Some(self.program.bundle.clone());
        self.header.template += 1;
        if self.header.template > 1 {
            let reason = format!("the template is now version {}", self.header.template);
            self.notice(Cause::Reloaded, reason, &Arrival::internal(self.header.now.wall, None));
        }
    }

    /// Takes in a job whose step in hand is still running outside.
    pub(super) fn carry_on(&mut self, mut job: Box<Job>) {
        job.step = job.run.steps.iter().position(|it| it.status == Status::Running).unwrap_or_default();
        job.is_outside = true;
        self.scheduler.occupy(job.node);
        self.causation_depths.enter(&job.run);
        self.enter_running(job);
    }
}
