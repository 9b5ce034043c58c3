//! What guards make of a run's end: a node that is down, a row of failures, or another attempt.

use super::jobs::Job;
use super::lists::settled_steps;
use crate::decide::guards::{Due, Governed};
use crate::decide::{Arrival, Core};
use crate::format::{Attempt, Cause, FailureKind, Status};
use crate::tosca::template::NodeId;
use crate::value::spoken_time;

const DEFAULT_BACKOFF_MS: i64 = 1_000;
/// The backoff doubles up to this, unless it begins longer.
const LONGEST_BACKOFF_MS: i64 = 3_600_000;

impl Core {
    pub(in crate::decide) fn leave_guards(&mut self, job: &mut Job, status: Status) {
        self.leave_step(job);
        self.leave_gate(job);
        if job.has_slots && job.run.started.is_some() {
            for (pool, reason) in self.judge_run(job.governed(), status) {
                self.raise_halt(&pool, &reason, job);
            }
        }
        self.give_up_slots(job);
        if let Some(trigger) = job.trigger().filter(|it| self.serial_runs.remove(*it, job.node, job.run.seq))
            && let Some(next) = self.serial_runs.first_from(trigger, job.node, 0)
        {
            self.waiting_runs.note(Due::Run(next));
        }
        // It never acted, so a repeat of the alert may fire again, unless a person called it off.
        let may_fire_again = job.run.approval.is_some_and(|it| !it.is_restored)
            || (job.run.started.is_none() && !job.is_cancelled());
        if let (Some(alert), Some(trigger)) = (&job.run.alert, job.trigger())
            && self.alert_runs.remove(&(alert.clone(), job.run.seq))
            && may_fire_again
        {
            self.alerts.unmark(alert, (trigger, job.node));
        }
    }

    /// For the last attempt of a run that began. Returns the pools that it has halted, with the reasons.
    pub(in crate::decide) fn judge_run(
        &mut self,
        run: Governed<'_>,
        status: Status,
    ) -> Vec<(crate::decide::guards::Pool, String)> {
        self.judge_attempt(run, status);
        let mut halts = Vec::new();
        for pool in self.guards.pools(run).collect::<Vec<_>>() {
            if let Some(reason) = self.guards.count_end(&pool, status) {
                self.notice(Cause::Halted, reason.clone(), &Arrival::internal(self.header.now.wall, None));
                self.waiting_runs.note(Due::Halted(pool.clone()));
                halts.push((pool, reason));
            }
        }
        halts
    }

    fn judge_attempt(&mut self, run: Governed<'_>, status: Status) {
        let busy_until = self.scheduler.free_from(run.node).filter(|until| *until > self.header.now.engine);
        self.waiting_runs.note_freed(self.guards.judge_attempt(run, status, busy_until));
    }

    /// Frees the slots that failed runs left taken, as the node that they failed on is gone.
    pub(super) fn forget_failed_runs(&mut self, node: NodeId) {
        for guard in self.program.matcher.guards.indices() {
            self.waiting_runs.note_freed(self.guards.mark_up(guard, node));
        }
    }

    /// Frees the nodes and the slots that were kept for the engine's interrupted operations.
    pub(in crate::decide) fn forget_processes(&mut self, engine: u64) {
        for node in self.program.clone().graph.nodes() {
            if self.scheduler.process(node).is_none_or(|it| it.engine != engine) {
                continue;
            }
            self.scheduler.set_process(node, None);
            self.scheduler.wake(node, self.header.now.engine);
            for guard in self.program.matcher.guards.indices() {
                self.waiting_runs.note_freed(self.guards.end_lingering(guard, node));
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
            || job.run.ending.is_some()
            || !self.header.is_active
            || self.program.graph.is_removed(job.node)
            || self.guards.pools(job.governed()).any(|it| self.guards.halt_reason(&it).is_some())
        {
            return false;
        }
        let first = guards().filter_map(|it| it.retry_backoff).max().unwrap_or(DEFAULT_BACKOFF_MS);
        let backoff = (first << made.min(20)).min(LONGEST_BACKOFF_MS.max(first));
        let backoff = backoff.max(std::mem::take(&mut job.retry_after).min(LONGEST_BACKOFF_MS));
        self.judge_attempt(job.governed(), status);
        job.run.status = status;
        job.run.reason = Some(reason.to_owned());
        reopen(job, self.header.now.wall);
        job.run.reason = Some(format!("attempt {} follows after {}", made + 2, spoken_time(backoff)));
        job.run.retry_at = Some(self.header.now.engine + backoff);
        true
    }
}

/// Makes the run's status that of an earlier attempt. The steps that succeeded stay done.
pub(super) fn reopen(job: &mut Job, now: jiff::Timestamp) {
    let settled = settled_steps(&job.run.steps, job.activities());
    let run = &mut job.run;
    run.attempts.push(Attempt {
        status: run.status,
        reason: run.reason.take(),
        ended: run.ended.take().unwrap_or(now),
    });
    run.status = Status::Queued;
    run.failure_kind = FailureKind::Ordinary;
    for (step, _) in run.steps.iter_mut().zip(settled).filter(|(_, is_settled)| !is_settled) {
        step.status = Status::Queued;
        step.reason = None;
        step.started = None;
        step.ended = None;
    }
    job.step = job.find_step();
}
