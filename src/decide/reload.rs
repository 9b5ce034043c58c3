//! A new core takes over from one that is running: its operations go on, and its clients keep waiting.

use std::sync::Arc;

use super::execution::jobs::Job;

use super::{Arrival, Core, RequestId, Stored};
use crate::compile::Program;
use crate::format::{Cause, Changes, Entry, RuntimeState, Status};

impl Core {
    /// What `program` could not carry on with, if anything.
    pub fn obstacle_to(&self, program: &Program) -> Option<String> {
        if self.has_deployment() && self.awaited_template().is_none() {
            return Some("a deployment, a scaling or a replacement is in progress".to_owned());
        }
        let has_place = |entity| self.program.graph.has_counterpart(entity, &program.graph);
        let goes_on = |job: &Job| {
            !job.has_target() || job.tasks.iter().map(|it| it.subject).chain([job.node]).all(has_place)
        };
        // One that is held back may wait for days, or for this very change.
        let is_at_work = |job: &Job| {
            job.waits.is_none()
                && !job.is_parked
                && (job.run.status != Status::Queued || job.run.parent.is_some())
        };
        // A run that is cancelled takes the workflow that it has called with it.
        let is_in_workflow = self.scheduler.jobs().any(|job| is_at_work(job) && job.run.parent.is_some());
        self.scheduler
            .jobs()
            .find(|job| (is_at_work(job) || (job.callee.is_some() && is_in_workflow)) && !goes_on(job))
            .map(|job| format!("the run {} on {} is in progress", job.run.id, job.run.node))
    }

    pub fn has_deployment(&self) -> bool {
        self.active_deployment.is_some() || !self.redeployments.is_empty()
    }

    /// Whether a core that is rebuilt from the stored state would go on exactly as this one.
    pub fn is_at_rest(&self) -> bool {
        !self.has_deployment() && !self.scheduler.has_ready_lanes()
    }

    pub fn runtime_state(&self) -> RuntimeState {
        let last_seen = self.attribute_store.temporal.last_seen.export(&self.program.graph);
        RuntimeState { settings: self.settings, is_stopping: self.scheduler.is_stopping(), ..last_seen }
    }

    /// `state` is all that this core has had stored. It is spent afterwards.
    pub fn succeeded_by(&mut self, program: Arc<Program>, state: Changes, adopts: bool) -> Self {
        let mut stored = Stored::of(state);
        stored.compile_versions(&program, |version| match version == self.header.template {
            true => Some(self.template.clone()),
            false => self.earlier_versions.template(version).cloned(),
        });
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
        next.deferred = std::mem::take(&mut self.deferred);
        next.may_act = self.may_act;
        next.take_update_client_from(self);
        for job in self.scheduler.jobs() {
            match (next.scheduler.get_mut(job.run.seq), job.request_id) {
                (Some(own), request_id) => (own.request_id, own.root) = (request_id, job.root),
                (None, Some(request_id)) => next.report_cancelled(job.run.seq, request_id),
                (None, None) => {}
            }
        }
        for it in next.workflows.take_clients_from(&self.workflows) {
            next.release_report(it);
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
}
