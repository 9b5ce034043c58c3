//! Workflows in progress. A step becomes one run for each of its targets when its turn comes.

mod restoring;
mod starting;
mod steps;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::endings::StepFailure;
use super::jobs::{Frame, Job};

use crate::decide::{Core, RequestId};
use crate::format::{Resumption, StateChange, StateEntry, Status, WorkflowRecord};

/// Each caller stores what a retry can skip. Past this many entries in all, only the first stores the subjects.
const MOST_STORED_SUBJECTS: usize = 100_000;

#[derive(Default)]
pub struct Workflows {
    open: BTreeMap<u64, WorkflowRun>,
    changed: BTreeSet<u64>,
    /// A queue, because steps with nothing to run could otherwise nest without limit.
    due: VecDeque<Due>,
}

enum Due {
    Call(Vec<u64>),
    Begin(u64, usize),
    End(u64, usize),
}

struct WorkflowRun {
    record: WorkflowRecord,
    /// Its place among the workflows of its frame's version.
    index: usize,
    frame: Frame,
    /// For each step, the runs that have not ended.
    runs: Vec<BTreeSet<u64>>,
    /// How many steps have begun and not ended.
    open_steps: usize,
    root: u64,
    request_id: Option<RequestId>,
}

/// What the callers of a workflow that did not succeed are told.
#[derive(Clone)]
pub struct Failure {
    pub step: StepFailure,
    pub resumption: Option<Arc<Resumption>>,
}

impl Workflows {
    pub fn ids(&self) -> Vec<u64> {
        self.open.keys().copied().collect()
    }

    /// The `deploy` or `undeploy` workflow in progress.
    pub fn lifecycle_root(&self) -> Option<u64> {
        self.open
            .values()
            .map(|it| &it.record)
            .find(|it| it.lifecycle.is_some() && it.callers.is_empty())
            .map(|it| it.id)
    }

    /// Lets a client wait for the workflows of a deployment, and returns how many those are.
    pub fn give_lifecycle_client(&mut self, request_id: RequestId) -> usize {
        let mut count = 0;
        for flow in self.open.values_mut().filter(|it| it.record.lifecycle.is_some()) {
            flow.request_id = Some(request_id);
            count += 1;
        }
        count
    }

    /// Lets no further step of it begin.
    pub fn halt(&mut self, id: u64, reason: &str) {
        if let Some(flow) = self.change(id) {
            flow.record.is_halted = true;
            flow.record.failure.get_or_insert_with(|| reason.to_owned());
        }
    }

    pub fn only_caller(&self, id: u64) -> Option<u64> {
        if let [only] = self.open.get(&id)?.record.callers[..] { Some(only) } else { None }
    }

    /// Its open runs, unless several runs share it.
    pub fn runs_for_one_caller(&self, id: u64) -> impl Iterator<Item = u64> {
        self.only_caller(id)
            .and(self.open.get(&id))
            .into_iter()
            .flat_map(|it| it.runs.iter().flatten().copied())
    }

    pub fn is_restored(&self, id: u64) -> bool {
        self.open.get(&id).is_some_and(|it| it.record.is_restored)
    }

    pub fn set_restored(&mut self, id: u64, is_restored: bool) {
        if let Some(flow) = self.change(id) {
            flow.record.is_restored = is_restored;
        }
    }

    /// Starts the workflow that these runs have come to.
    pub fn call(&mut self, callers: Vec<u64>) {
        self.due.push_back(Due::Call(callers));
    }

    pub fn take_clients_from(&mut self, earlier: &Self) -> Vec<RequestId> {
        let mut orphaned = Vec::new();
        for (id, WorkflowRun { request_id, root, .. }) in &earlier.open {
            match self.open.get_mut(id) {
                Some(flow) => (flow.request_id, flow.root) = (*request_id, *root),
                None => orphaned.extend(*request_id),
            }
        }
        orphaned
    }

    /// That of a deployment which a command runs by itself ends with that command, so it is not stored.
    pub fn take_changes(&mut self, changes: &mut Vec<StateChange>, is_serving: bool) {
        for id in std::mem::take(&mut self.changed) {
            let record =
                self.open.get(&id).map(|it| &it.record).filter(|it| it.lifecycle.is_none() || is_serving);
            let stored = record.cloned().unwrap_or(WorkflowRecord { id, ..WorkflowRecord::default() });
            changes.push(StateEntry::Workflow(stored.into()).kept_if(record.is_some()));
        }
    }

    fn change(&mut self, id: u64) -> Option<&mut WorkflowRun> {
        self.changed.insert(id);
        self.open.get_mut(&id)
    }

    fn begin(&mut self, id: u64, step: usize, is_recovery: bool) {
        if let Some(flow) =
            self.change(id).filter(|it| !it.record.is_halted && !it.record.steps[step].has_begun)
        {
            let progress = &mut flow.record.steps[step];
            progress.has_begun = true;
            progress.is_recovery = is_recovery;
            flow.open_steps += 1;
            self.due.push_back(Due::Begin(id, step));
        }
    }
}

impl Core {
    /// False when there was nothing to do.
    pub(in crate::decide) fn advance_workflows(&mut self) -> bool {
        match self.workflows.due.pop_front() {
            Some(Due::Call(callers)) => self.call_workflow(callers),
            Some(Due::Begin(flow, step)) => self.begin_workflow_step(flow, step),
            Some(Due::End(flow, step)) => self.end_workflow_step(flow, step),
            None => return false,
        }
        true
    }

    /// For a job that is cancelled. If no other run waits for its workflow, that is halted, and its
    /// open runs are returned. The job then ends with the workflow.
    pub(super) fn withdraw_caller(&mut self, job: &Job, reason: &str) -> Option<Vec<u64>> {
        let id = job.callee?;
        let flow = self.workflows.change(id)?;
        if flow.record.callers.len() > 1 {
            flow.record.callers.retain(|it| *it != job.run.seq);
            return None;
        }
        let runs = flow.runs.iter().flatten().copied().collect();
        self.workflows.halt(id, reason);
        Some(runs)
    }

    /// Lets the workflow's client go, and returns the callers.
    pub(super) fn detach_client(&mut self, id: u64) -> Vec<u64> {
        let Some(flow) = self.workflows.open.get_mut(&id) else { return Vec::new() };
        let Some(request_id) = flow.request_id.take() else { return Vec::new() };
        let callers = flow.record.callers.clone();
        self.release_report(request_id);
        callers
    }

    fn end_workflow_if_over(&mut self, id: u64) {
        if self.workflows.change(id).is_some_and(|flow| flow.open_steps == 0)
            && let Some(WorkflowRun { record, request_id, .. }) = self.workflows.open.remove(&id)
        {
            if record.lifecycle.is_some() && record.callers.is_empty() {
                self.end_lifecycle_part(record.failure.is_none());
            }
            self.answer_callers(record, Status::Failed);
            if let Some(request_id) = request_id {
                self.release_report(request_id);
            }
        }
    }

    /// They end with this status if it has a failure.
    fn answer_callers(&mut self, record: WorkflowRecord, status: Status) {
        let WorkflowRecord { callers, failure, failure_kind, resumption, .. } = record;
        let failure = failure
            .map(|why| StepFailure::new(status, why))
            .map(|it| StepFailure { kind: it.kind.max(failure_kind), ..it });
        let subjects: usize = resumption.unfinished.values().map(BTreeMap::len).sum();
        let first = Arc::new(resumption);
        let others = match subjects * callers.len() <= MOST_STORED_SUBJECTS {
            true => first.clone(),
            false => Arc::new(Resumption { succeeded: first.succeeded.clone(), ..Resumption::default() }),
        };
        for (seq, resumption) in callers.into_iter().zip([first].into_iter().chain(std::iter::repeat(others)))
        {
            let failure = failure.clone().map(|step| Failure { step, resumption: Some(resumption) });
            self.handle_answer(seq, failure.map_or(Ok(()), Err));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::{Lifecycle, StepProgress};

    fn open(lifecycle: Option<Lifecycle>) -> Workflows {
        let record = WorkflowRecord {
            id: 7,
            lifecycle,
            steps: vec![StepProgress::default(); 2],
            ..WorkflowRecord::default()
        };
        let flow = WorkflowRun {
            record,
            index: 0,
            frame: Frame::default(),
            runs: Vec::new(),
            open_steps: 0,
            root: 0,
            request_id: None,
        };
        Workflows { open: [(7, flow)].into(), ..Workflows::default() }
    }

    #[test]
    fn a_step_begins_once_and_none_after_a_halt() {
        let mut workflows = open(None);
        workflows.begin(7, 0, false);
        workflows.begin(7, 0, true);
        workflows.halt(7, "first");
        workflows.halt(7, "second");
        workflows.begin(7, 1, false);
        assert!(matches!(workflows.due.make_contiguous(), [Due::Begin(7, 0)]));
        assert_eq!(workflows.open[&7].record.failure.as_deref(), Some("first"));
    }

    #[test]
    fn that_of_a_deployment_is_stored_only_by_a_serving_engine() {
        let is_stored = |(lifecycle, is_serving)| {
            let mut workflows = open(lifecycle);
            let mut changes = Vec::new();
            workflows.begin(7, 0, false);
            workflows.take_changes(&mut changes, is_serving);
            changes[0].1.is_some()
        };
        let deploy = Some(Lifecycle::Deploy);
        assert_eq!([(None, false), (deploy, true), (deploy, false)].map(is_stored), [true, true, false]);
    }
}
