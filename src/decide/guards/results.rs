//! What guards make of a run's end: a node that is down, a row of failures, or another attempt.

use crate::compile::GuardId;
use crate::decide::execution::jobs::Job;
use crate::decide::{Arrival, Core};
use crate::format::{Attempt, Cause, Run, Status};
use crate::tosca::template::NodeId;
use crate::value::spoken_time;

const DEFAULT_BACKOFF_MS: i64 = 1_000;
/// The backoff doubles up to this, unless it begins longer.
const LONGEST_BACKOFF_MS: i64 = 3_600_000;

impl Core {
    pub(in crate::decide) fn leave_guards(&mut self, job: &mut Job, status: Status) {
        self.stop_waiting(job);
        if job.has_slots && job.run.started.is_some() {
            self.judge_run(&job.guards, job.node, status);
        }
        self.give_up_slots(job);
        if let Some(alert) = job.run.alert.clone() {
            // It never fired, so a repeat of the alert may ask again.
            if let Some(trigger) = job.trigger().filter(|_| job.run.approval.is_some()) {
                self.alerts.unmark(&alert, (trigger, job.node));
            }
            self.gate.of_alerts.remove(&(alert, job.run.seq));
        }
    }

    /// For the last attempt of a run that began.
    pub(in crate::decide) fn judge_run(&mut self, guards: &[GuardId], node: NodeId, status: Status) {
        self.judge_attempt(guards, node, status);
        for id in guards {
            if self.program.matcher.guards[*id].max_failures.is_none()
                || self.is_halted(*id)
                || status == Status::Cancelled
            {
                continue;
            }
            self.set_failures(
                *id,
                if status == Status::Succeeded { 0 } else { self.guards[*id].failures + 1 },
            );
            if let Some(reason) = self.halt_reason(*id) {
                self.notice(Cause::Halted, reason, &Arrival::internal(self.header.now.wall, None));
                self.gate.note_halted(*id);
            }
        }
    }

    fn judge_attempt(&mut self, guards: &[GuardId], node: NodeId, status: Status) {
        let program = self.program.clone();
        let busy_until = self.scheduler.free_from(node).filter(|until| *until > self.header.now.engine);
        for id in guards.iter().filter(|it| program.matcher.guards[**it].limits_slots()) {
            let is_down =
                status != Status::Succeeded && program.matcher.guards[*id].max_unavailable.is_some();
            self.mark(*id, node, |marks| (marks.is_down, marks.busy_until) = (is_down, busy_until));
            self.gate.lingering.extend(busy_until.map(|until| (until, *id, node)));
        }
    }

    /// Frees the nodes and the slots that were kept for the engine's interrupted operations.
    pub(in crate::decide) fn forget_processes(&mut self, engine: u64) {
        let now = self.header.now.engine;
        for node in self.program.graph.nodes() {
            if self.scheduler.process(node).is_none_or(|it| it.engine != engine) {
                continue;
            }
            self.scheduler.set_process(node, None);
            self.scheduler.wake(node, now);
            for guard in 0..self.guards.len() {
                if self.guards[guard].marks_of(node).busy_until.is_some() {
                    self.mark(guard, node, |marks| marks.busy_until = None);
                    self.gate.note_freed(guard);
                }
            }
        }
    }

    /// Queues the run again, if its guards ask for that. Where they differ, the more careful one wins.
    pub(in crate::decide) fn prepare_retry(&mut self, job: &mut Job, status: Status, reason: &str) -> bool {
        let guards = || job.guards.iter().map(|it| &self.program.matcher.guards[*it]);
        let retries = guards().filter_map(|it| it.retries).min().unwrap_or(0);
        let allowed = match status {
            Status::Failed | Status::TimedOut => retries,
            Status::Interrupted if guards().filter_map(|it| it.retries_interrupted).min() == Some(true) => {
                retries.max(1)
            }
            _ => 0,
        };
        let made = job.run.attempts.len();
        if made >= allowed
            || job.is_cancelled()
            || !self.header.is_active
            || job.guards.iter().any(|it| self.is_halted(*it))
        {
            return false;
        }
        let first = guards().filter_map(|it| it.retry_backoff).max().unwrap_or(DEFAULT_BACKOFF_MS);
        let backoff = (first << made.min(20)).min(LONGEST_BACKOFF_MS.max(first));
        let backoff = backoff.max(std::mem::take(&mut job.retry_after).min(LONGEST_BACKOFF_MS));
        self.judge_attempt(&job.guards, job.node, status);
        (job.run.status, job.run.reason) = (status, Some(reason.to_owned()));
        reopen(&mut job.run, self.header.now.wall);
        job.run.reason = Some(format!("attempt {} follows after {}", made + 2, spoken_time(backoff)));
        // It keeps its node meanwhile, as its work may be half done.
        self.scheduler
            .hold(job.node, self.scheduler.held_until(job.node).max(Some(self.header.now.engine + backoff)));
        true
    }
}

/// Makes the run's status that of an earlier attempt. The steps that succeeded stay done.
pub(super) fn reopen(run: &mut Run, now: jiff::Timestamp) {
    run.attempts.push(Attempt {
        status: run.status,
        reason: run.reason.take(),
        ended: run.ended.take().unwrap_or(now),
    });
    run.status = Status::Queued;
    run.steps
        .iter_mut()
        .filter(|step| step.status != Status::Succeeded)
        .for_each(|step| step.status = Status::Queued);
}
