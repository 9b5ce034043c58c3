//! The way through a run's nested lists. The step that opens a list counts as running until that list has ended.

use std::ops::Range;

use jiff::Timestamp;

use super::jobs::{Job, TaskKind};
use crate::format::{Status, Step};
use crate::tosca::template::{Activity, ActivityKind};

/// Where the list that this step opens ends.
fn end_of_list(steps: &[Step], opening: usize) -> usize {
    (opening + 1..steps.len()).find(|it| steps[*it].level <= steps[opening].level).unwrap_or(steps.len())
}

/// For each step, whether a retry leaves it as it is. That holds for a failed rung too, if a later one helped.
pub fn settled_steps(steps: &[Step], activities: &[Activity]) -> Vec<bool> {
    let mut written = activities.iter();
    let kinds: Vec<_> =
        steps.iter().map(|it| if it.is_planned { None } else { written.next().map(|it| &it.kind) }).collect();
    let first_handler =
        kinds.iter().position(|it| it.is_some_and(ActivityKind::is_handler)).unwrap_or(steps.len());
    let mut settled = vec![false; steps.len()];
    for at in (0..first_handler).rev() {
        let end = end_of_list(steps, at);
        let is_replaced = end < first_handler
            && steps[end].level == steps[at].level
            && kinds[end].is_some_and(ActivityKind::is_alternative)
            && settled[end];
        if is_replaced || matches!(steps[at].status, Status::Succeeded | Status::Skipped) {
            settled[at..end].fill(true);
        }
    }
    settled
}

impl Job {
    pub fn activities(&self) -> &[Activity] {
        match self.tasks.first().map(|it| &it.kind) {
            Some(TaskKind::Activity(activities, _)) => activities,
            _ => &[],
        }
    }

    pub fn kind_at(&self, step: usize) -> Option<&ActivityKind> {
        self.tasks.get(step)?.activity().map(|it| &it.kind)
    }

    /// The step in progress, or else the next one.
    pub fn find_step(&self) -> usize {
        let is_due = |(at, step): (usize, &Step)| match step.status {
            Status::Running => !self.kind_at(at).is_some_and(ActivityKind::opens_list),
            status => status == Status::Queued,
        };
        self.run.steps.iter().enumerate().position(is_due).unwrap_or(self.tasks.len())
    }

    pub fn is_before_later_rung(&self) -> bool {
        matches!(self.kind_at(self.step), Some(ActivityKind::Rung { is_first: false }))
    }

    /// A later rung passes the gate just before its first operation starts.
    pub fn needs_worker(&self) -> bool {
        let is_internal = |step: usize| self.kind_at(step).is_some_and(ActivityKind::is_internal);
        let has_operation_next = self.step + 1 < self.tasks.len() && !is_internal(self.step + 1);
        !is_internal(self.step) || (self.is_before_later_rung() && has_operation_next)
    }

    /// Whether an earlier attempt has done a part of the list that the step in hand opens.
    pub fn has_begun_list(&self) -> bool {
        let list = &self.run.steps[self.step + 1..end_of_list(&self.run.steps, self.step)];
        list.iter().any(|it| it.status == Status::Succeeded)
    }

    /// Of the step in hand.
    pub fn skip_list(&mut self, now: Timestamp) {
        self.end_steps(self.step..end_of_list(&self.run.steps, self.step), Status::Skipped, now);
    }

    /// Skips the `else` or the rungs that stand here.
    pub fn skip_alternatives(&mut self, mut at: usize, level: u8, now: Timestamp) {
        while self.is_alternative(at, level) {
            let end = end_of_list(&self.run.steps, at);
            self.end_steps(at..end, Status::Skipped, now);
            at = end;
        }
    }

    /// Follows each move to the next step.
    pub fn leave_finished_lists(&mut self, now: Timestamp) {
        let previous = self.step.checked_sub(1).map(|it| &self.run.steps[it]);
        if previous.is_none_or(|it| it.level == 0 && it.status != Status::Running) {
            return;
        }
        while let Some(opening) =
            self.innermost_list().filter(|it| end_of_list(&self.run.steps, *it) <= self.step)
        {
            self.run.steps[opening].end(Status::Succeeded, now);
            self.skip_alternatives(self.step, self.run.steps[opening].level, now);
        }
    }

    /// Ends the lists around the step that has failed, up to a rung that has a next one. False when there is none.
    pub fn climb(&mut self, status: Status, now: Timestamp) -> bool {
        while let Some(opening) =
            self.innermost_list().filter(|it| !self.kind_at(*it).is_some_and(ActivityKind::is_handler))
        {
            let end = end_of_list(&self.run.steps, opening);
            self.run.steps[opening].end(status, now);
            self.end_steps(opening..end, Status::Cancelled, now);
            let is_rung = matches!(self.kind_at(opening), Some(ActivityKind::Rung { .. }));
            if is_rung && self.is_alternative(end, self.run.steps[opening].level) {
                self.step = end;
                return true;
            }
        }
        false
    }

    /// Leaves what is left before the next handler that is due, and returns where that begins.
    pub fn turn_to_handler(&mut self, status: Status, now: Timestamp) -> Option<usize> {
        let has_failed = self.run.ending.is_none() && status.is_failure();
        let is_left = |at: &usize| {
            self.run.steps[*at].status == Status::Queued
                && self.kind_at(*at).is_some_and(ActivityKind::is_handler)
        };
        let first = (self.step..self.tasks.len()).find(is_left)?;
        for step in self.run.steps[..first].iter_mut().filter(|it| it.status.is_open()) {
            step.end(if step.status == Status::Running { status } else { Status::Cancelled }, now);
        }
        if has_failed || matches!(self.kind_at(first), Some(ActivityKind::Always)) {
            return Some(first);
        }
        let end = end_of_list(&self.run.steps, first);
        self.end_steps(first..end, Status::Skipped, now);
        (end < self.tasks.len()).then_some(end)
    }

    fn innermost_list(&self) -> Option<usize> {
        (0..self.step).rfind(|it| self.run.steps[*it].status == Status::Running)
    }

    fn is_alternative(&self, step: usize, level: u8) -> bool {
        self.kind_at(step).is_some_and(ActivityKind::is_alternative) && self.run.steps[step].level == level
    }

    fn end_steps(&mut self, steps: Range<usize>, status: Status, now: Timestamp) {
        self.run.steps[steps].iter_mut().filter(|it| it.status.is_open()).for_each(|it| it.end(status, now));
    }
}
