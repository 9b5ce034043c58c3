//! Workflows in progress. A step becomes one run for each of its targets when its turn comes.

mod starting;

use std::collections::{BTreeMap, VecDeque};

use super::jobs::{Frame, Job, JobKind, Task};
use super::join_barriers::has_inline;
use crate::decide::{Core, RequestId};
use crate::format::{Lifecycle, Run, Status};
use crate::tosca::expr::Formula;
use crate::tosca::template::{EntityId, NodeId};
use crate::value::{EventData, Text, TypeId, Value};

#[derive(Default)]
pub struct Workflows {
    open: BTreeMap<u64, WorkflowRun>,
    last_id: u64,
    /// A queue, because steps with nothing to run could otherwise nest without limit.
    due: VecDeque<Due>,
}

enum Due {
    Call(Vec<u64>),
    Begin(u64, usize),
    End(u64, usize),
}

struct WorkflowRun {
    workflow: usize,
    frame: Frame,
    origin: Origin,
    steps: Vec<StepProgress>,
    /// The steps that have begun and not ended.
    open: usize,
    failure: Option<String>,
    is_halted: bool,
}

/// Who started a workflow.
#[derive(Default)]
struct Origin {
    /// The runs that wait for its end.
    callers: Vec<u64>,
    /// Steps on other nodes are passed over.
    only: Option<NodeId>,
    event: Option<Text>,
    depth: u32,
    lifecycle: Option<Lifecycle>,
    request_id: Option<RequestId>,
}

#[derive(Clone, Default)]
struct StepProgress {
    /// The steps that name it in `on_success` and have not succeeded.
    waits_for: usize,
    has_begun: bool,
    /// With one more, until the last of them has been made.
    open_runs: usize,
    has_failed: bool,
}

impl Workflows {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn ids(&self) -> Vec<u64> {
        self.open.keys().copied().collect()
    }

    /// Lets no further step of these begin.
    pub fn halt(&mut self, ids: &[u64]) {
        for (_, flow) in self.open.iter_mut().filter(|(id, _)| ids.contains(id)) {
            flow.is_halted = true;
            flow.failure.get_or_insert_with(|| "the service is being undeployed".to_owned());
        }
    }

    /// Starts the workflow that these runs have come to.
    pub fn call(&mut self, callers: Vec<u64>) {
        self.due.push_back(Due::Call(callers));
    }

    fn begin(&mut self, id: u64, step: usize) {
        if let Some(flow) = self.open.get_mut(&id).filter(|it| !it.is_halted && !it.steps[step].has_begun) {
            let turn = &mut flow.steps[step];
            (turn.has_begun, turn.open_runs, flow.open) = (true, 1, flow.open + 1);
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

    fn begin_workflow_step(&mut self, id: u64, index: usize) {
        let (program, Some(flow)) = (self.program.clone(), self.workflows.open.get(&id)) else { return };
        let (graph, Origin { only, depth, lifecycle, request_id, .. }) = (&program.graph, &flow.origin);
        let Some((workflow, definition)) = graph.service.workflows.get_index(flow.workflow) else { return };
        let Some((name, step)) = definition.steps.get_index(index) else { return };
        let (only, depth, lifecycle, request_id, event) =
            (*only, *depth, *lifecycle, *request_id, flow.origin.event.clone());
        let (frame, has_target) =
            (Frame { host: step.host, ..flow.frame.clone() }, step.subjects.nodes.is_some());
        // A step that only inlines has no target, and borrows the first node's queue.
        let subjects =
            if has_target { self.view().subjects(&step.subjects) } else { graph.nodes().take(1).collect() };
        let mut join_barrier = None;
        for subject in subjects {
            let node = graph.link_of(subject).map_or(subject, |link| link.source);
            if has_target && only.is_some_and(|only| only != node) {
                continue;
            }
            let tasks = Task::of_activities(subject, &step.activities);
            let label = Some(format!("{workflow}/{name}").into());
            let mut run =
                Run { workflow: label, event: event.clone(), depth, lifecycle, ..self.new_run(node, &tasks) };
            run.node = if has_target { run.node } else { workflow.clone() };
            run.join_barrier = has_inline(&step.activities).then(|| *join_barrier.get_or_insert(run.seq));
            let (seq, kind) = (run.seq, JobKind::WorkflowStep { flow: id, step: index });
            let mut job = Job::new(run, node, kind, tasks);
            (job.frame, job.request_id) = (frame.clone(), request_id);
            self.submit(job);
            self.workflows.open.entry(id).and_modify(|flow| flow.steps[index].open_runs += 1);
            let filter = step.filter.as_ref().filter(|_| self.preview.is_none());
            if filter.is_some_and(|it| !self.holds(it, &frame, Some(subject).filter(|_| has_target)))
                && let Some(job) = self.scheduler.take(seq)
            {
                self.close(
                    job,
                    Status::Succeeded,
                    Some("skipped, because the step's filter does not hold".to_owned()),
                );
            }
        }
        self.count_down(id, index);
    }

    fn holds(&mut self, condition: &Formula, frame: &Frame, subject: Option<EntityId>) -> bool {
        let (context, data) = (frame.context(subject), EventData::new(&frame.data));
        self.attribute_store.work_out(&self.program.graph, condition, TypeId::ANY, &context, &data)
            == Ok(Value::Bool(true))
    }

    pub(in crate::decide) fn end_workflow_run(&mut self, id: u64, step: usize, run: &Run) {
        if let Some(flow) = self.workflows.open.get_mut(&id).filter(|_| run.status != Status::Succeeded) {
            let (label, reason) =
                (run.workflow.as_deref().unwrap_or_default(), run.reason.as_deref().unwrap_or_default());
            flow.steps[step].has_failed = true;
            flow.failure
                .get_or_insert_with(|| format!("the step {label} did not succeed on {}: {reason}", run.node));
        }
        self.count_down(id, step);
    }

    fn count_down(&mut self, id: u64, step: usize) {
        let Some(turn) = self.workflows.open.get_mut(&id).map(|flow| &mut flow.steps[step]) else { return };
        turn.open_runs -= 1;
        if turn.open_runs == 0 {
            self.workflows.due.push_back(Due::End(id, step));
        }
    }

    fn end_workflow_step(&mut self, id: u64, index: usize) {
        let (program, Some(flow)) = (self.program.clone(), self.workflows.open.get_mut(&id)) else { return };
        let step = &program.graph.service.workflows[flow.workflow].steps[index];
        flow.open -= 1;
        let next: Vec<usize> = if flow.steps[index].has_failed {
            step.on_failure.clone()
        } else {
            step.on_success.iter().for_each(|next| flow.steps[*next].waits_for -= 1);
            step.on_success.iter().copied().filter(|next| flow.steps[*next].waits_for == 0).collect()
        };
        next.into_iter().for_each(|next| self.workflows.begin(id, next));
        self.end_workflow_if_over(id);
    }

    fn end_workflow_if_over(&mut self, id: u64) {
        if self.workflows.open.get(&id).is_some_and(|flow| flow.open == 0)
            && let Some(WorkflowRun { origin, failure, .. }) = self.workflows.open.remove(&id)
        {
            if origin.lifecycle.is_some() && origin.callers.is_empty() {
                self.end_lifecycle_part(failure.is_none());
            }
            self.answer(&origin.callers, &failure.map_or(Ok(()), Err));
            origin.request_id.into_iter().for_each(|request_id| self.release_report(request_id));
        }
    }

    fn answer(&mut self, callers: &[u64], answer: &Result<(), String>) {
        for seq in callers {
            if let Some(job) = self.scheduler.jobs.get_mut(seq) {
                job.tasks[job.step].answer = Some(answer.clone());
                self.admit(*seq);
            }
        }
    }
}
