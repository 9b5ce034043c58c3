//! A backup does not know what its original went on to do. Whatever that may have run is held for a person.

use jiff::Timestamp;

use super::jobs::{Job, JobKind};
use crate::decide::{Arrival, CommandError, Core, RequestId};
use crate::format::{Actor, Approval, Cause, Envelope, Outcome, Restoration, Run, Verb};

pub fn is_held_as_restored(run: &Run) -> bool {
    run.approval.is_some_and(|it| it.is_restored)
}

impl Core {
    pub(in crate::decide) fn restore_backup(&mut self, backed_up: Timestamp) {
        let is_new = self.header.restoration.is_none_or(|it| it.backed_up != backed_up);
        let served = self.settings.is_serving.then_some(self.header.now.wall);
        self.header.restoration = Some(Restoration { backed_up, served, end_of_backlog: None });
        if !is_new {
            return;
        }
        for id in self.workflows.ids() {
            self.workflows.set_restored(id, true);
        }
        let open: Vec<u64> = self.open_runs().map(|it| it.seq).collect();
        for seq in &open {
            self.hold_as_restored(*seq);
        }
        self.give_up_redeployments("the original of this backup may have finished it");
        let reason = format!(
            "this is a backup of {backed_up:.0}, so its {} open runs, and those of the events since, are held; \
            `cuelight runs approve --restored` or `reject --restored` answers them all",
            open.len()
        );
        self.handle_notice(Cause::Restored, reason);
        // The steps that were cut off have raised events.
        self.is_retaking = true;
        self.settle();
        self.is_retaking = false;
    }

    pub(in crate::decide) fn end_backlog(&mut self, time: Timestamp) {
        if let Some(restoration) = &mut self.header.restoration {
            restoration.end_of_backlog = restoration.end_of_backlog.or(Some(time));
        }
    }

    fn hold_as_restored(&mut self, seq: u64) {
        let Some(mut job) = self.scheduler.take(seq) else { return };
        // One that a guard had not approved has not been counted yet.
        if job.run.approval.is_some_and(|it| !it.is_restored) && job.run.started.is_none() {
            self.count_firing(&job);
        }
        // What it has waited for so far says nothing of the present.
        if job.run.wait.is_some() {
            self.leave_step(&mut job);
            job.run.steps[job.step].status = crate::format::Status::Queued;
            job.is_parked = false;
        }
        job.run.approval = Some(Approval::RESTORED);
        if job.is_parked && job.waits.is_none() {
            return self.scheduler.put(job);
        }
        self.scheduler.dequeue(&job, self.header.now.engine);
        self.try_gate(job);
    }

    /// Whether the backup's original may have taken this envelope.
    pub(in crate::decide) fn is_retaken(&self, envelope: &Envelope<'_>, arrival: &Arrival) -> bool {
        self.header.restoration.is_some_and(|it| {
            let is_in_backlog =
                arrival.sequence.is_some() && it.end_of_backlog.is_none_or(|end| arrival.stored <= end);
            let is_old_alert =
                envelope.alert.as_ref().zip(it.served).is_some_and(|(alert, served)| alert.began < served);
            is_in_backlog || is_old_alert || arrival.stored <= it.backed_up
        })
    }

    /// Whether it may have fired for an event of this time, such as a timer's or a spool's.
    pub(in crate::decide) fn may_have_fired(&self, time: Timestamp) -> bool {
        let is_in_gap =
            |it: Restoration| it.served.is_some_and(|served| (it.backed_up..served).contains(&time));
        self.is_retaking || self.header.restoration.is_some_and(is_in_gap)
    }

    pub(in crate::decide) fn intervene_in_restored(
        &mut self,
        action: Verb,
        actor: &Actor,
        request_id: RequestId,
    ) -> Result<(), CommandError> {
        let held: Vec<u64> = self.open_runs().filter(|it| is_held_as_restored(it)).map(|it| it.seq).collect();
        if held.is_empty() {
            return Err(CommandError::NothingRestored);
        }
        for seq in held {
            // A caller may have taken it along.
            if let Some(mut job) = self.scheduler.take(seq) {
                job.run.interventions.push(self.intervention(action, actor));
                match action {
                    Verb::Approve => self.approve(job),
                    _ => self.cancel(job),
                }
            }
            let ended =
                || self.out.publications.iter().rev().find_map(|it| it.as_run().filter(|it| it.seq == seq));
            if let Some(run) = self.scheduler.get(seq).map(|it| &it.run).or_else(ended) {
                self.reports.add_run(Some(request_id), run);
            }
        }
        Ok(())
    }

    /// A person has approved the job, and with that the rest of the workflows that it belongs to.
    pub(super) fn release_workflows(&mut self, job: &Job) {
        for id in job.run.parent.as_ref().map(|it| it.workflow).into_iter().chain(job.callee) {
            self.workflows.set_restored(id, false);
        }
    }
}

/// False for a run that had fired before it was held.
pub(super) fn fires_on_approval(job: &Job) -> bool {
    matches!(&job.kind, JobKind::Action { decision, .. } if decision.outcome == Outcome::AwaitingApproval)
}
