//! The runs that wait at a `wait`, a `verify` or an `approve`. They hold no worker and no node.

use std::collections::BTreeSet;

use super::endings::StepFailure;
use super::jobs::Job;
use super::restoration::is_held_as_restored;
use super::wiring::NODE_REMOVED;
use crate::decide::Core;
use crate::decide::guards::Wait;
use crate::format::{EngineTime, FailureKind, SourceHealth, Status};
use crate::graph::{Change, Watch};
use crate::tosca::template::{ActivityKind, EntityId, NodeId};

#[derive(Default)]
pub struct StepWaits {
    /// By engine time.
    timed: BTreeSet<(EngineTime, u64)>,
    /// By the time for which the engine has been able to hear.
    verifying: BTreeSet<(EngineTime, u64)>,
    watchers: BTreeSet<(Watch, u64)>,
    /// Those to look at again.
    due: BTreeSet<u64>,
}

impl StepWaits {
    pub fn is_any_verifying(&self) -> bool {
        !self.verifying.is_empty()
    }

    pub fn note_changes(&mut self, changes: &[Change]) {
        for (name, entity) in changes.iter().copied().filter(|_| !self.watchers.is_empty()) {
            let (first, last) = entity.map_or((EntityId::FIRST, EntityId::LAST), |it| (it, it));
            let of_entity = self.watchers.range(((name, Some(first)), 0)..=((name, Some(last)), u64::MAX));
            let of_any = self.watchers.range(((name, None), 0)..=((name, None), u64::MAX));
            self.due.extend(of_entity.chain(of_any).map(|it| it.1));
        }
    }

    pub(super) fn insert(&mut self, job: &Job) {
        self.times_for(job).insert((job.wakes_at, job.run.seq));
        self.watchers.extend(job.watched.iter().map(|it| (*it, job.run.seq)));
    }

    pub(super) fn remove(&mut self, job: &Job) {
        self.times_for(job).remove(&(job.wakes_at, job.run.seq));
        for it in &job.watched {
            self.watchers.remove(&(*it, job.run.seq));
        }
    }

    fn times_for(&mut self, job: &Job) -> &mut BTreeSet<(EngineTime, u64)> {
        if job.is_verifying() { &mut self.verifying } else { &mut self.timed }
    }
}

impl Job {
    pub fn is_verifying(&self) -> bool {
        matches!(self.kind_at(self.step), Some(ActivityKind::Verify { .. }))
    }

    pub fn is_at_approval_step(&self) -> bool {
        self.run.wait.is_some() && matches!(self.kind_at(self.step), Some(ActivityKind::Approve { .. }))
    }
}

impl Core {
    /// For a job whose step in hand has a [`crate::format::StepWait`], new or stored.
    pub(in crate::decide) fn await_step(&mut self, mut job: Box<Job>) {
        let seq = job.run.seq;
        let step = &job.run.steps[job.step];
        let label = step.operation.clone();
        let needs_person = job.is_at_approval_step();
        job.run.waiting_for = Some(if step.output.is_empty() || !needs_person {
            label.clone()
        } else {
            format!("{label}: {}", step.output).into()
        });
        self.progress(job.request_id, || format!("{}: {label}", job.run.node));
        (job.waits, job.wakes_at) =
            (Some(Wait::Step), job.run.wait.as_ref().map_or(EngineTime::MIN, |it| it.until));
        self.step_waits.insert(&job);
        self.step_waits.due.extend(job.is_verifying().then_some(seq));
        self.set_aside(job);
        if needs_person {
            self.leave_client(seq);
        }
    }

    /// Takes the job out of the step that it waits at, if it does.
    pub(super) fn leave_step(&mut self, job: &mut Job) {
        self.redeployments.withdraw(job.run.seq);
        if job.waits.take_if(|it| *it == Wait::Step).is_some() {
            self.step_waits.remove(job);
        }
        if job.run.wait.take().is_some() {
            let is_restored = is_held_as_restored(&job.run);
            job.run.approval.take_if(|_| !is_restored);
            job.run.waiting_for = None;
            job.watched = Box::default();
        }
    }

    pub(super) fn end_wait(&mut self, mut job: Box<Job>, outcome: Result<(), StepFailure>) {
        self.leave_step(&mut job);
        match outcome {
            Ok(()) => {
                self.complete_step(&mut job);
                self.proceed(job);
            }
            Err(failure) => self.fail(job, failure),
        }
    }

    /// For a node that is leaving. The remedy may be why it has gone, so a `verify` fails.
    pub(in crate::decide) fn end_waits_on(&mut self, node: NodeId) {
        for seq in self.added_node_runs.runs_of(node) {
            let waits = |job: &Job| {
                job.node == node
                    && job.waits.is_some()
                    && job.run.ending.is_none()
                    && job.run.status == Status::Running
            };
            match self.scheduler.get(seq).is_some_and(waits).then(|| self.scheduler.take(seq)).flatten() {
                Some(job) if job.is_verifying() && job.run.wait.is_some() => {
                    let failure = StepFailure {
                        status: Status::Failed,
                        kind: FailureKind::CutOff,
                        why: NODE_REMOVED.to_owned(),
                    };
                    self.end_wait(job, Err(failure));
                }
                Some(job) => self.conclude(job, Status::Cancelled, Some(NODE_REMOVED.to_owned())),
                None => {}
            }
        }
    }

    /// A command that owns the instance hears all that there is to hear: what other commands send it.
    pub(in crate::decide) fn can_hear(&self) -> bool {
        !self.settings.is_serving || self.source_health() == SourceHealth::Current
    }

    /// Engine time without the stretches in which a `verify` could not have learnt anything.
    pub(super) fn heard_time(&self) -> EngineTime {
        self.header.now.engine - self.header.deaf_time
    }

    pub(in crate::decide) fn next_end_of_wait(&self) -> Option<EngineTime> {
        let verifying = self
            .step_waits
            .verifying
            .first()
            .filter(|_| self.can_hear())
            .map(|it| it.0 + self.header.deaf_time);
        self.step_waits.timed.first().map(|it| it.0).into_iter().chain(verifying).min()
    }

    pub(in crate::decide) fn expire_step_waits(&mut self) {
        let now = self.header.now.engine;
        let heard = self.heard_time();
        let StepWaits { timed, verifying, due, .. } = &mut self.step_waits;
        due.extend(
            timed.range(..=(now, u64::MAX)).chain(verifying.range(..=(heard, u64::MAX))).map(|it| it.1),
        );
    }

    /// False when there was nothing to do.
    pub(in crate::decide) fn advance_step_waits(&mut self) -> bool {
        let Some(seq) = self.step_waits.due.pop_first() else { return false };
        let now = self.header.now.engine;
        let is_due = |job: &Job| job.waits == Some(Wait::Step) && (job.is_verifying() || job.wakes_at <= now);
        match self.scheduler.get(seq).is_some_and(is_due).then(|| self.scheduler.take(seq)).flatten() {
            Some(job) if job.is_verifying() => self.verify(job),
            Some(job) if job.is_at_approval_step() => self.expire_approval_step(job),
            Some(job) => self.end_wait(job, Ok(())),
            None => {}
        }
        true
    }
}
