//! The gate that every run passes before it joins its node's queue. It waits there for an approval, a
//! slot, or the end of a pause, a cooldown or a deployment, and so keeps no other run from its node.

use super::jobs::Job;
use crate::decide::Core;
use crate::decide::guards::{Due, Pool, Wait};
use crate::format::{Approval, EngineTime, Status};

/// A client waits for a cooldown or a settling that ends within so many milliseconds.
const SHORT_COOLDOWN_MS: i64 = 5_000;

impl Core {
    /// Takes a new job in.
    pub(in crate::decide) fn submit(&mut self, mut job: Box<Job>) {
        if job.run.parent.as_ref().is_some_and(|it| self.workflows.is_restored(it.workflow)) {
            job.run.approval = Some(Approval::RESTORED);
        }
        self.reports.count_run(job.request_id);
        self.work += 1;
        self.register(&job);
        if job.tasks.first().is_some_and(|task| task.waits_for > 0) {
            self.set_aside(job);
        } else {
            self.pass_gate(job);
        }
    }

    pub(in crate::decide) fn register(&mut self, job: &Job) {
        // The version in force may no longer wait where a run of an earlier one does.
        let may_wait = || job.frame.version.is_some() && job.activities().iter().any(|it| it.kind.waits());
        if let Some(trigger) =
            job.trigger().filter(|it| self.program.matcher.triggers[*it].is_serial || may_wait())
        {
            self.serial_runs.insert(trigger, job.node, job.run.seq);
        }
        self.enter_join_barrier(&job.run);
        self.added_node_runs.enter(job, &self.program.graph);
        self.alert_runs.extend(job.run.alert.clone().map(|alert| (alert, job.run.seq)));
    }

    pub(super) fn pass_gate(&mut self, job: Box<Job>) {
        let seq = job.run.seq;
        if self.try_gate(job) {
            self.admit(seq);
        }
    }

    /// True when it has passed, and may join its node's queue.
    pub(super) fn try_gate(&mut self, mut job: Box<Job>) -> bool {
        self.stop_waiting(&mut job);
        self.examine_for(job.guards_at_gate());
        self.note_obstacle(&mut job);
        if job.run.stand_down.as_ref().is_some_and(|it| it.awaits_release)
            && self.holds_before_release(&job).next().is_none()
        {
            let Some(released) = self.release_run(job) else { return false };
            job = released;
        }
        let obstacle = self.obstacles(&job).next();
        if let Some((wait, reason)) = obstacle {
            self.hold_back(job, wait, reason);
            return false;
        }
        job.run.stand_down = None;
        self.take_slots(&mut job);
        self.scheduler.put(job);
        true
    }

    /// Puts a stored job where it stood, unless a guard has changed. All else is asked again when it moves on.
    pub(in crate::decide) fn restore_at_gate(&mut self, mut job: Box<Job>) -> bool {
        self.examine_for(job.guards_at_gate());
        let own = self.obstacles(&job).find(|(_, reason)| job.run.reason.as_ref() == Some(reason));
        if let Some((wait, reason)) = own {
            self.hold_back(job, wait, reason);
            return false;
        } else if job.was_held_back() || self.missing_slots(&job).next().is_some() {
            job.run.reason.take_if(|_| job.run.retry_at.is_none());
            return self.try_gate(job);
        }
        self.take_slots(&mut job);
        self.scheduler.put(job);
        true
    }

    /// It gets them whatever the guards allow now.
    pub(in crate::decide) fn take_slots(&mut self, job: &mut Job) {
        if !std::mem::replace(&mut job.has_slots, true) {
            self.guards.take_slots(job.governed());
        }
    }

    /// What keeps it from starting, other than a slot.
    pub(super) fn holds_on(&self, job: &Job) -> impl Iterator<Item = (Wait, String)> {
        let cooling =
            self.guards.cooling(job.governed(), self.header.now.engine).filter(|_| job.run.started.is_none());
        self.holds_before_release(job).chain(cooling.map(|(until, reason)| (Wait::Cooldown(until), reason)))
    }

    fn holds_before_release(&self, job: &Job) -> impl Iterator<Item = (Wait, String)> + use<> {
        let approval = job.run.approval.map(|it| {
            let reason = match it.is_restored {
                true => "awaits approval, since the original of this backup may have run it".to_owned(),
                false => format!("awaits approval until {:.0}", it.expires),
            };
            (Wait::Approval(it.expires_engine_time), reason)
        });
        let locked = self.lock_on(job.node).filter(|_| job.run.lifecycle.is_none() && job.has_target());
        // One that goes on after a workflow finishes in a pause, and so does what a person started.
        let is_starting = job.run.status == Status::Queued || self.is_before_remedy(job);
        let may_pause = is_starting && job.run.event.is_some() && job.has_target();
        let paused = may_pause
            .then(|| self.pause_over(self.policy_of(&job.frame), job.guards_at_gate(), job.node))
            .flatten();
        let holds = [
            approval,
            self.stand_down(job),
            locked.map(|reason| (Wait::Deployment, reason)),
            (job.run.status == Status::Queued && job.trigger().is_some() && self.is_missing(job.node))
                .then(|| (Wait::Return, "waits for its node, which its source no longer lists".to_owned())),
            paused.map(|reason| (Wait::Pause, reason)),
            self.earlier_run(job).map(|_| {
                (Wait::EarlierRun, "waits for the earlier run of its trigger on this node".to_owned())
            }),
        ];
        holds.into_iter().flatten()
    }

    fn earlier_run(&self, job: &Job) -> Option<u64> {
        let first = self.serial_runs.first_from(job.trigger()?, job.node, 0);
        first.filter(|it| *it < job.run.seq && job.run.started.is_none())
    }

    fn obstacles<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = (Wait, String)> {
        self.holds_on(job).chain(self.missing_slots(job))
    }

    fn missing_slots<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = (Wait, String)> {
        self.guards.pools(job.governed()).filter(|_| !job.has_slots).filter_map(|pool| {
            let wait = Wait::Slot(pool.clone());
            let is_first =
                self.waiting_runs.waiting_for(&wait).next().is_none_or(|first| first >= job.run.seq);
            Some((wait, self.guards.lack_of_slot(&pool, job.node, is_first, &self.view())?))
        })
    }

    fn hold_back(&mut self, mut job: Box<Job>, wait: Wait, reason: String) {
        let seq = job.run.seq;
        let join_barrier = job.run.join_barrier;
        let is_awaited = job.request_id.is_some();
        if job.run.status == Status::Queued {
            self.give_up_slots(&mut job);
        }
        self.note_hold(&mut job, &wait, &reason);
        let earlier_has_client = self
            .earlier_run(&job)
            .and_then(|it| self.scheduler.get(it))
            .is_some_and(|it| it.request_id.is_some());
        job.run.waiting_for = (job.run.status == Status::Running).then(|| reason.as_str().into());
        job.waits = Some(wait.clone());
        job.run.reason = Some(reason);
        job.run.retry_at = None;
        self.waiting_runs.insert(&wait, job.node, seq);
        self.scheduler.put(job);
        match wait {
            Wait::EarlierRun if earlier_has_client => {}
            Wait::Slot(pool) if self.guards.is_any_busy(&pool) => {
                // The runs that have the slots may be an earlier owner's, which nobody has woken.
                if is_awaited && !self.settings.is_serving {
                    for node in self.guards.busy_nodes(&pool) {
                        self.scheduler.wake(node, self.header.now.engine);
                    }
                }
            }
            Wait::Cooldown(until) | Wait::Settling(until)
                if until - self.header.now.engine <= SHORT_COOLDOWN_MS => {}
            _ => self.leave_client(seq),
        }
        self.hold_in_join_barrier(join_barrier, seq, true);
    }

    /// A client does not wait for what only a person can set going, nor for the runs that called it.
    pub(in crate::decide) fn leave_client(&mut self, seq: u64) {
        let mut open = vec![seq];
        while let Some(seq) = open.pop() {
            let Some(job) = self.scheduler.get_mut(seq) else { continue };
            let Some(request_id) = job.request_id.take() else { continue };
            self.reports.add_run(Some(request_id), &job.run);
            open.extend(job.trigger().and_then(|it| self.serial_runs.first_from(it, job.node, seq + 1)));
            if let Some(parent) = job.run.parent.as_ref().map(|it| it.workflow) {
                open.extend(self.detach_client(parent));
            }
            self.release_report(request_id);
        }
    }

    fn stop_waiting(&mut self, job: &mut Job) {
        if let Some(wait) = job.waits.take() {
            self.waiting_runs.remove(&wait, job.node, job.run.seq);
            self.hold_in_join_barrier(job.run.join_barrier, job.run.seq, false);
            job.run.reason = None;
        }
        job.run.waiting_for = None;
    }

    /// For a job that will not pass it.
    pub(super) fn leave_gate(&mut self, job: &mut Job) {
        // The next in line may have a slot through its node.
        if let Some(Wait::Slot(pool)) = &job.waits {
            self.waiting_runs.note(Due::Freed(pool.clone()));
        }
        self.stop_waiting(job);
    }

    pub(super) fn give_up_slots(&mut self, job: &mut Job) {
        if std::mem::take(&mut job.has_slots) {
            self.waiting_runs.note_freed(self.guards.free_slots(job.governed()));
        }
    }

    /// False when there was nothing to do.
    pub(in crate::decide) fn advance_gate(&mut self) -> bool {
        match self.waiting_runs.next_due() {
            Some(Due::Run(seq)) => self.try_again(seq),
            Some(Due::Review(seq)) => self.review(seq),
            Some(Due::GoOn(seq)) => {
                if let Some(job) = self
                    .scheduler
                    .get(seq)
                    .is_some_and(|it| it.waits.is_none())
                    .then(|| self.scheduler.take(seq))
                    .flatten()
                {
                    self.proceed(job);
                }
            }
            Some(Due::Freed(pool)) => self.fill_slots(&pool),
            Some(Due::Halted(pool)) => {
                let governed = self
                    .scheduler
                    .jobs()
                    .filter(|job| self.guards.pools(job.governed()).any(|it| it == pool));
                let runs: Vec<u64> = governed.map(|job| job.run.seq).collect();
                if let Some(reason) = self.guards.halt_reason(&pool) {
                    self.cancel_queued(&runs, &reason);
                }
            }
            None => return false,
        }
        true
    }

    pub(super) fn try_again(&mut self, seq: u64) {
        if self.scheduler.get(seq).is_some_and(|job| job.waits.as_ref().is_some_and(|it| *it != Wait::Step))
            && let Some(job) = self.scheduler.take(seq)
        {
            self.pass_gate(job);
        }
    }

    fn fill_slots(&mut self, pool: &Pool) {
        let wait = &Wait::Slot(pool.clone());
        loop {
            let Some(job) =
                self.waiting_runs.waiting_for(wait).next().and_then(|seq| self.scheduler.get(seq))
            else {
                return;
            };
            if self.guards.lack_of_slot(pool, job.node, true, &self.view()).is_some() {
                break;
            }
            self.try_again(job.run.seq);
        }
        // A node that is down has its slot already, so its runs need not wait their turn.
        for node in self.guards.idle_down_nodes(pool) {
            let mut tried = None;
            while let Some(seq) = self.waiting_runs.first_on(pool.guard, node).filter(|it| tried != Some(*it))
            {
                self.try_again(*tried.insert(seq));
            }
        }
        if !self.guards.is_any_busy(pool) && !self.reports.is_empty() {
            let stuck: Vec<u64> = self.waiting_runs.waiting_for(wait).collect();
            for seq in stuck {
                self.leave_client(seq);
            }
        }
    }

    /// Ends a run that has no step outside, if it is still open.
    pub(super) fn cancel_run(&mut self, seq: u64, reason: &str) {
        if let Some(job) = self.scheduler.take(seq) {
            self.close(job, Status::Cancelled, Some(reason.to_owned()));
        }
    }

    pub(in crate::decide) fn cancel_queued(&mut self, runs: &[u64], reason: &str) {
        for seq in runs {
            if self.scheduler.get(*seq).is_some_and(|job| job.run.status == Status::Queued)
                && let Some(job) = self.scheduler.take(*seq)
            {
                self.conclude(job, Status::Cancelled, Some(reason.to_owned()));
            }
        }
    }

    pub(in crate::decide) fn expire_at_gate(&mut self, now: EngineTime) {
        while let Some((wait, seq)) = self.waiting_runs.expire_next(now) {
            match wait {
                Wait::Approval(_) => self.expire_approval_at_gate(seq),
                _ => self.waiting_runs.note(Due::Run(seq)),
            }
        }
        self.waiting_runs.note_freed(self.guards.expire(now));
    }
}
