//! An `inline` workflow or a `scale` runs once for all the runs that share it, when each has come that far.
//! One that is held back at the gate is not waited for, as it may be waiting for their slots.

use std::collections::{BTreeMap, BTreeSet};

use crate::decide::Core;
use crate::format::{Run, Status};
use crate::tosca::template::Activity;

/// A run that has come to a step which calls a workflow.
pub struct Caller {
    pub seq: u64,
    pub join_barrier: Option<u64>,
}

/// By the `seq` of the first run.
#[derive(Default)]
pub struct JoinBarriers(BTreeMap<u64, JoinBarrier>);

#[derive(Default)]
struct JoinBarrier {
    members: BTreeSet<u64>,
    waiting: BTreeSet<u64>,
    held_back: BTreeSet<u64>,
}

pub fn has_inline(activities: &[Activity]) -> bool {
    activities.iter().any(|it| it.kind.is_shared())
}

impl Core {
    pub(in crate::decide) fn enter_join_barrier(&mut self, run: &Run) {
        if let Some(key) = run.join_barrier {
            self.join_barriers.0.entry(key).or_default().members.insert(run.seq);
        }
    }

    pub(in crate::decide) fn leave_join_barrier(&mut self, run: &Run) {
        if let Some((key, join_barrier)) =
            run.join_barrier.and_then(|key| Some((key, self.join_barriers.0.get_mut(&key)?)))
        {
            join_barrier.members.remove(&run.seq);
            join_barrier.waiting.remove(&run.seq);
            join_barrier.held_back.remove(&run.seq);
            self.check_join_barrier(key);
        }
    }

    pub(in crate::decide) fn hold_in_join_barrier(&mut self, key: Option<u64>, seq: u64, is_held: bool) {
        let Some((key, join_barrier)) = key.and_then(|key| Some((key, self.join_barriers.0.get_mut(&key)?)))
        else {
            return;
        };
        if is_held {
            join_barrier.held_back.insert(seq);
            self.check_join_barrier(key);
        } else {
            join_barrier.held_back.remove(&seq);
        }
    }

    pub(in crate::decide) fn await_workflow(&mut self, Caller { seq, join_barrier }: Caller) {
        let Some((key, join_barrier)) =
            join_barrier.and_then(|key| Some((key, self.join_barriers.0.get_mut(&key)?)))
        else {
            return self.call(vec![seq]);
        };
        // Members that an earlier owner left queued may not have been woken.
        if join_barrier.waiting.is_empty() {
            for member in &join_barrier.members {
                if let Some(node) = self.scheduler.get(*member).map(|job| job.node) {
                    self.scheduler.wake(node, self.header.now.engine);
                }
            }
        }
        join_barrier.waiting.insert(seq);
        self.check_join_barrier(key);
    }

    fn call(&mut self, callers: Vec<u64>) {
        let first = callers.first().and_then(|it| self.scheduler.get(*it));
        match first.and_then(|it| it.kind_at(it.step)).is_some_and(|it| it.redeploys()) {
            true => self.call_redeployment(callers),
            false => self.workflows.call(callers),
        }
    }

    fn check_join_barrier(&mut self, key: u64) {
        match self.join_barriers.0.get_mut(&key) {
            Some(join_barrier) if join_barrier.members.is_empty() => drop(self.join_barriers.0.remove(&key)),
            Some(join_barrier)
                if join_barrier.members.len()
                    == join_barrier.waiting.len() + join_barrier.held_back.len() =>
            {
                // Branches may have led them to different workflows. The others may yet come to a later one.
                let activity_of = |seq: &u64| self.scheduler.get(*seq).and_then(|it| it.task().position());
                let Some(position) = join_barrier.waiting.iter().filter_map(activity_of).min() else {
                    return;
                };
                let callers: Vec<u64> = join_barrier
                    .waiting
                    .iter()
                    .copied()
                    .filter(|it| activity_of(it) == Some(position))
                    .collect();
                for seq in &callers {
                    join_barrier.waiting.remove(seq);
                }
                for seq in &join_barrier.held_back {
                    let Some(mut job) = self.scheduler.take(*seq) else { continue };
                    let own = job.tasks.iter().position(|it| it.position() == Some(position));
                    if let Some(step) =
                        own.map(|it| &mut job.run.steps[it]).filter(|it| it.status == Status::Queued)
                    {
                        step.status = Status::Succeeded;
                        step.output = "it was started by the event's other runs".into();
                    }
                    self.scheduler.put(job);
                }
                self.call(callers);
            }
            _ => {}
        }
    }
}
