//! An `inline` workflow runs once for all the runs that share it, when each has come that far.
//! One that is held back at the gate is not waited for, as it may be waiting for their places.

use std::collections::{BTreeMap, BTreeSet};

use crate::decide::Core;
use crate::format::{Run, Status};
use crate::tosca::template::{Activity, ActivityKind};

/// A run that has come to a step which calls a workflow.
pub struct Caller {
    pub seq: u64,
    pub cohort: Option<u64>,
}

/// By the `seq` of the first run.
#[derive(Default)]
pub struct Cohorts(BTreeMap<u64, Cohort>);

#[derive(Default)]
struct Cohort {
    members: BTreeSet<u64>,
    waiting: BTreeSet<u64>,
    held_back: BTreeSet<u64>,
}

pub fn has_inline(activities: &[Activity]) -> bool {
    activities.iter().any(|it| matches!(it.kind, ActivityKind::Inline(_)))
}

impl Core {
    pub(in crate::decide) fn join_cohort(&mut self, run: &Run) {
        if let Some(key) = run.cohort {
            self.cohorts.0.entry(key).or_default().members.insert(run.seq);
        }
    }

    pub(in crate::decide) fn leave_cohort(&mut self, run: &Run) {
        if let Some((key, cohort)) = run.cohort.and_then(|key| Some((key, self.cohorts.0.get_mut(&key)?))) {
            cohort.members.remove(&run.seq);
            cohort.waiting.remove(&run.seq);
            self.check_cohort(key);
        }
    }

    pub(in crate::decide) fn hold_in_cohort(&mut self, key: Option<u64>, seq: u64, is_held: bool) {
        let Some((key, cohort)) = key.and_then(|key| Some((key, self.cohorts.0.get_mut(&key)?))) else {
            return;
        };
        if is_held {
            cohort.held_back.insert(seq);
            self.check_cohort(key);
        } else {
            cohort.held_back.remove(&seq);
        }
    }

    pub(in crate::decide) fn await_workflow(&mut self, Caller { seq, cohort }: Caller) {
        let Some((key, cohort)) = cohort.and_then(|key| Some((key, self.cohorts.0.get_mut(&key)?))) else {
            return self.flows.call(vec![seq]);
        };
        // Members that an earlier owner left queued may not have been woken.
        if cohort.waiting.is_empty() {
            for member in &cohort.members {
                if let Some(node) = self.scheduler.jobs.get(member).map(|job| job.node) {
                    self.scheduler.wake(node, self.header.now.engine);
                }
            }
        }
        cohort.waiting.insert(seq);
        self.check_cohort(key);
    }

    fn check_cohort(&mut self, key: u64) {
        match self.cohorts.0.get_mut(&key) {
            Some(cohort) if cohort.members.is_empty() => drop(self.cohorts.0.remove(&key)),
            Some(cohort) if cohort.members.len() == cohort.waiting.len() + cohort.held_back.len() => {
                let callers: Vec<u64> = std::mem::take(&mut cohort.waiting).into_iter().collect();
                let Some(first) = callers.first().and_then(|seq| self.scheduler.jobs.get(seq)) else {
                    return;
                };
                let label = first.run.steps[first.step].operation.clone();
                for seq in &cohort.held_back {
                    let mut steps =
                        self.scheduler.jobs.get_mut(seq).into_iter().flat_map(|job| &mut job.run.steps);
                    if let Some(step) = steps.find(|it| it.operation == label && it.status == Status::Queued)
                    {
                        (step.status, step.output) =
                            (Status::Succeeded, "it was started by the event's other runs".into());
                        self.scheduler.changed.insert(*seq);
                    }
                }
                self.flows.call(callers);
            }
            _ => {}
        }
    }
}
