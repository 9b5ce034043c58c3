//! A new core takes over from one that is running: its operations go on, and its clients keep waiting.

use std::sync::Arc;

use super::execution::jobs::{Job, Work};
use super::{Arrival, Core, Stored, Ticket};
use crate::compile::Program;
use crate::format::{Cause, Changes, Entry, Status, Wakefulness};

impl Core {
    /// What `program` could not carry on with, if anything.
    pub fn obstacle_to(&self, program: &Program) -> Option<String> {
        let goes_on = |job: &Job| match &job.work {
            _ if job.run.status == Status::Queued => true,
            Work::Action { decision, .. } => job.is_outside && program.place_of(decision, &job.run).is_some(),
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
        self.underway.is_some() || !self.flows.is_empty()
    }

    /// Whether a core that is rebuilt from the stored state would go on exactly as this one.
    pub fn is_at_rest(&self) -> bool {
        self.obstacle_to(&self.program).is_none() && !self.scheduler.has_ready_lanes()
    }

    /// Forgets what a core that begins at a checkpoint would not know.
    pub fn handle_checkpoint(&mut self) {
        self.forget_notices();
    }

    pub fn wakefulness(&self) -> Wakefulness {
        let hearing = self.live.past.hearing.export(&self.program.graph);
        Wakefulness { settings: self.settings, is_stopping: self.scheduler.is_stopping, ..hearing }
    }

    /// `state` is all that this core has had stored. It is spent afterwards.
    pub fn succeeded_by(&mut self, program: Arc<Program>, state: Changes, adopts: bool) -> Self {
        let stored = Stored { state, sightings: Vec::new() };
        let mut next = Self::rebuild(
            program,
            stored,
            self.header.now,
            adopts && self.header.is_active,
            &self.wakefulness(),
            true,
        );
        next.seen = std::mem::take(&mut self.seen);
        next.senders = std::mem::take(&mut self.senders);
        next.reports = std::mem::take(&mut self.reports);
        for (seq, ticket) in self.scheduler.jobs.iter().filter_map(|(seq, job)| Some((*seq, job.ticket?))) {
            match next.scheduler.jobs.get_mut(&seq) {
                Some(job) => job.ticket = Some(ticket),
                None => next.report_cancelled(seq, ticket),
            }
        }
        next
    }

    fn report_cancelled(&mut self, seq: u64, ticket: Ticket) {
        if let (Some(Entry::Run(run)), Some(report)) =
            (self.out.news.iter().find(|it| it.seq() == seq), self.reports.get(Some(ticket)))
        {
            report.runs.push(run.clone());
        }
        self.release_report(ticket);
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
        self.senders.enter(&job.run);
        self.enter_running(job);
    }
}
