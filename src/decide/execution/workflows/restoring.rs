//! Takes stored workflows and their runs back.

use std::collections::{BTreeMap, BTreeSet};

use super::starting::frame_of_callee;
use super::{Due, WorkflowRun};
use crate::decide::Core;
use crate::decide::execution::jobs::{Frame, Job, JobKind, Task};
use crate::format::{Run, Status, WorkflowRecord};
use crate::value::{Table, Value};

impl Core {
    /// Its callers are among `jobs`. It is given back if its version of the template is not at hand, or
    /// if it is part of a deployment that does not go on.
    pub(in crate::decide) fn restore_workflow(
        &mut self,
        record: WorkflowRecord,
        jobs: &mut BTreeMap<u64, Box<Job>>,
        resumes_deployment: bool,
    ) -> Result<(), Box<WorkflowRecord>> {
        let id = record.id;
        let mut outer = None;
        for seq in &record.callers {
            if let Some(job) = jobs.get_mut(seq) {
                job.callee = Some(id);
                outer.get_or_insert_with(|| frame_of_callee(job));
            }
        }
        let mut inputs = record
            .callers
            .iter()
            .find_map(|seq| jobs.get(seq))
            .map(|it| self.unstored_inputs_from(it))
            .unwrap_or_default();
        inputs.extend(record.inputs.clone());
        let is_wanted = (outer.is_some() || record.callers.is_empty())
            && (record.lifecycle.is_none() || resumes_deployment);
        let outer = self.under_version(outer.unwrap_or_default(), record.template);
        let has_version = outer.version.as_deref().unwrap_or(&self.header.template) == &record.template;
        let program = self.program_of(&outer).clone();
        let found =
            program.graph.service.workflows.get_full(&record.name).filter(|_| has_version && is_wanted);
        let Some((index, Ok(frame))) =
            found.map(|(index, _, it)| (index, self.workflow_frame(it, &inputs, outer)))
        else {
            self.workflows.changed.insert(id);
            return Err(record.into());
        };
        let is_open = |step: &usize| record.steps[*step].has_begun && !record.steps[*step].has_ended;
        let open: Vec<usize> = (0..record.steps.len()).filter(is_open).collect();
        self.workflows.due.extend(open.iter().map(|step| Due::End(id, *step)));
        let runs = vec![BTreeSet::new(); record.steps.len()];
        let open_steps = open.len();
        self.workflows
            .open
            .insert(id, WorkflowRun { record, index, frame, runs, open_steps, root: 0, request_id: None });
        Ok(())
    }

    /// The secrets that the caller has passed on, worked out again.
    fn unstored_inputs_from(&mut self, caller: &Job) -> Table<Value> {
        let Some(task) = caller.tasks.get(caller.find_step()) else { return Table::default() };
        let mut inputs = task
            .activity()
            .and_then(|it| it.kind.workflow_call())
            .map(|it| it.inputs.clone())
            .unwrap_or_default();
        inputs.retain(|name, _| self.program_of(&caller.frame).graph.service.unstored.has_input(name));
        let subject = self.in_version(&caller.frame, task.subject).ok().filter(|_| caller.has_target());
        self.evaluate_inputs(&inputs, &caller.frame, subject).unwrap_or_default()
    }

    /// Follows the restoring of its callers.
    pub(in crate::decide) fn abandon_workflow(&mut self, record: WorkflowRecord) {
        let failure = Some("the template changed while its workflow was in progress".to_owned());
        self.answer_callers(WorkflowRecord { failure, ..record }, Status::Cancelled);
    }

    /// The job of a stored run of a workflow, which is given back if that has no place for it.
    pub(in crate::decide) fn workflow_job(&mut self, run: Run) -> Result<Box<Job>, Box<Run>> {
        let graph = &self.program.graph;
        let flow = run.parent.as_ref().and_then(|it| self.workflows.open.get(&it.workflow));
        let Some(own) = flow.map(|it| self.program_of(&it.frame).clone()) else { return Err(run.into()) };
        let mut parts = || {
            let parent = run.parent.as_ref()?;
            let flow = self.workflows.open.get_mut(&parent.workflow)?;
            let (_, step) = own.graph.service.workflows[flow.index].steps.get_index(parent.step)?;
            let subject =
                parent.subject.as_ref().map_or(graph.written_nodes().next(), |it| graph.keyed(it))?;
            let tasks = Task::of_steps(graph, subject, &step.activities, &run.steps)?;
            flow.runs[parent.step].insert(run.seq);
            let node = graph.link_of(subject).map_or(subject, |link| link.source);
            Some((node, tasks, Frame { host: step.host, ..flow.frame.clone() }))
        };
        let Some((node, tasks, frame)) = parts() else { return Err(run.into()) };
        let mut job = Job::new(run, node, JobKind::WorkflowStep, tasks);
        job.frame = frame;
        Ok(job)
    }
}
