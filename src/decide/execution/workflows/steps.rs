//! A workflow's step, from the making of its runs to the steps that follow it.

use super::Due;
use crate::decide::Core;
use crate::decide::execution::jobs::{Frame, Job, JobKind, Task};
use crate::decide::execution::join_barriers::has_inline;
use crate::decide::execution::lists::settled_steps;
use crate::format::{FailureKind, Parent, Run, RunProgress, Status, WorkflowRecord};
use crate::graph::View;
use crate::tosca::expr::Formula;
use crate::tosca::template::{Activity, EntityId};
use crate::value::{EventData, TypeId, Value};

impl Core {
    pub(super) fn begin_workflow_step(&mut self, id: u64, index: usize) {
        let Some(frame) = self.workflows.open.get(&id).map(|it| it.frame.clone()) else { return };
        let program = self.program.clone();
        let own = self.catch_up_version(&frame);
        let (graph, Some(flow)) = (&program.graph, self.workflows.change(id)) else { return };
        let Some((workflow, definition)) = own.graph.service.workflows.get_index(flow.index) else { return };
        let Some((name, step)) = definition.steps.get_index(index) else { return };
        let WorkflowRecord { depth, lifecycle, is_halted, .. } = flow.record;
        let only = flow.record.only.clone();
        let event = flow.record.event.clone();
        let root = flow.root;
        let request_id = flow.request_id;
        let frame = Frame { host: step.host, ..frame };
        let has_target = step.subjects.nodes.is_some();
        flow.record.steps[index].has_failed = is_halted;
        let is_passed_over = is_halted || flow.record.resumption.succeeded.contains(name);
        let unfinished = if is_passed_over { None } else { flow.record.resumption.unfinished.remove(name) };
        let subjects = match has_target {
            _ if is_passed_over => Vec::new(),
            true => {
                let subjects = View::new(&own.graph, self.attributes_of(&frame)).subjects(&step.subjects);
                subjects.into_iter().filter_map(|it| self.in_force(&frame, it)).collect()
            }
            false => graph.written_nodes().take(1).collect(),
        };
        let mut join_barrier = None;
        for subject in subjects {
            let node = graph.link_of(subject).map_or(subject, |link| link.source);
            let key = has_target.then(|| graph.key_of(subject));
            let progress = unfinished.as_ref().map(|it| it.get(key.as_deref().unwrap_or_default()));
            let is_elsewhere = has_target && only.as_ref().is_some_and(|only| only != graph.name_of(node));
            if is_elsewhere || matches!(progress, Some(None)) {
                continue;
            }
            let tasks = Task::of_activities(subject, &step.activities);
            let mut run = Run {
                workflow: Some(format!("{workflow}/{name}").into()),
                parent: Some(Parent { workflow: id, step: index, subject: key }),
                event: event.clone(),
                depth,
                lifecycle,
                ..self.new_run(node, &tasks)
            };
            if let Some(progress) = progress.flatten() {
                skip_what_is_done(&mut run, progress);
            }
            run.node = if has_target { run.node } else { workflow.clone() };
            run.join_barrier = has_inline(&step.activities).then(|| *join_barrier.get_or_insert(run.seq));
            let seq = run.seq;
            let mut job = Job::new(run, node, JobKind::WorkflowStep, tasks);
            job.frame = frame.clone();
            job.root = root;
            job.request_id = request_id;
            self.workflows.open.entry(id).and_modify(|flow| _ = flow.runs[index].insert(seq));
            let filter = step.filter.as_ref().filter(|_| self.preview.is_none() && progress.is_none());
            let own_subject = self.in_version(&frame, subject).ok().filter(|_| has_target);
            let is_skipped = filter.is_some_and(|it| !self.holds(it, &frame, own_subject));
            if lifecycle.is_some() && has_target {
                self.note_workflow_target(node, !is_skipped);
            }
            if is_skipped {
                self.reports.count_run(request_id);
                self.close(
                    job,
                    Status::Succeeded,
                    Some("skipped, because the step's filter does not hold".to_owned()),
                );
            } else {
                self.submit(job);
            }
        }
        if lifecycle.is_some() {
            self.store_deployment();
        }
        self.workflows.due.push_back(Due::End(id, index));
    }

    pub(super) fn holds(&mut self, condition: &Formula, frame: &Frame, subject: Option<EntityId>) -> bool {
        let context = frame.context(subject);
        let data = EventData::new(&frame.data);
        let program = self.program_of(frame).clone();
        self.attributes_now(frame).work_out(&program.graph, condition, TypeId::ANY, &context, &data)
            == Ok(Value::Bool(true))
    }

    pub(in crate::decide) fn end_workflow_run(&mut self, run: &Run) {
        let Some(Parent { workflow: id, step, subject }) = &run.parent else { return };
        let Some(program) = self.program_of_workflow(*id) else { return };
        let Some(flow) = self.workflows.open.get_mut(id) else { return };
        flow.runs[*step].remove(&run.seq);
        if flow.runs[*step].is_empty() {
            self.workflows.due.push_back(Due::End(*id, *step));
        }
        if run.status == Status::Succeeded {
            return;
        }
        let label = run.workflow.as_deref().unwrap_or_default();
        let reason = run.reason.as_deref().unwrap_or_default();
        let record = &mut flow.record;
        record.steps[*step].has_failed = true;
        let kind = if matches!(run.status, Status::Interrupted | Status::Cancelled) {
            FailureKind::CutOff
        } else {
            FailureKind::Ordinary
        };
        record.failure_kind = record.failure_kind.max(run.failure_kind).max(kind);
        record
            .failure
            .get_or_insert_with(|| format!("the step {label} did not succeed on {}: {reason}", run.node));
        let definition = &program.graph.service.workflows[flow.index];
        if let Some((name, written)) =
            definition.steps.get_index(*step).filter(|_| !record.steps[*step].is_recovery)
        {
            let unfinished = record.resumption.unfinished.entry(name.clone()).or_default();
            unfinished.insert(subject.clone().unwrap_or_default(), progress_of(run, &written.activities));
        }
        self.workflows.changed.insert(*id);
    }

    fn program_of_workflow(&self, id: u64) -> Option<std::sync::Arc<crate::compile::Program>> {
        self.workflows.open.get(&id).map(|flow| self.program_of(&flow.frame).clone())
    }

    /// Does nothing while the step has runs, or if it has ended already.
    pub(super) fn end_workflow_step(&mut self, id: u64, index: usize) {
        let (Some(program), Some(flow)) = (self.program_of_workflow(id), self.workflows.change(id)) else {
            return;
        };
        let Some((name, step)) = program.graph.service.workflows[flow.index].steps.get_index(index) else {
            return;
        };
        let WorkflowRecord { steps, resumption, .. } = &mut flow.record;
        if !flow.runs[index].is_empty() || std::mem::replace(&mut steps[index].has_ended, true) {
            return;
        }
        flow.open_steps -= 1;
        let is_recovery = steps[index].has_failed || steps[index].is_recovery;
        resumption.succeeded.extend((!is_recovery).then(|| name.clone()));
        let next: Vec<usize> = if steps[index].has_failed {
            step.on_failure.clone()
        } else {
            for next in &step.on_success {
                steps[*next].waits_for -= 1;
            }
            step.on_success.iter().copied().filter(|next| steps[*next].waits_for == 0).collect()
        };
        for next in next {
            self.workflows.begin(id, next, is_recovery);
        }
        self.end_workflow_if_over(id);
    }
}

fn progress_of(run: &Run, activities: &[Activity]) -> RunProgress {
    let mut progress = RunProgress { statuses: Vec::new(), nested: Vec::new(), outputs: run.outputs.clone() };
    for (step, is_settled) in run.steps.iter().zip(settled_steps(&run.steps, activities)) {
        if !step.is_planned {
            progress.nested.extend(step.resumption.clone().map(|it| (progress.statuses.len(), it)));
            progress.statuses.push(if is_settled { step.status } else { Status::Queued });
        } else if let Some(delegate) = progress.statuses.last_mut().filter(|_| !is_settled) {
            // It plans anew what its node has left.
            *delegate = Status::Queued;
        }
    }
    progress
}

fn skip_what_is_done(run: &mut Run, progress: &RunProgress) {
    for (step, status) in run.steps.iter_mut().zip(&progress.statuses) {
        step.status = *status;
        if *status == Status::Succeeded {
            step.output = "it succeeded in an earlier attempt".into();
        }
    }
    for (at, nested) in &progress.nested {
        if let Some(step) = run.steps.get_mut(*at) {
            step.resumption = Some(nested.clone());
        }
    }
    run.outputs.clone_from(&progress.outputs);
}
