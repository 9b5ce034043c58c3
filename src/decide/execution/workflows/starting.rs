//! The three ways in which a workflow starts: by a command, as a lifecycle, and from an activity.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Failure, WorkflowRun};
use crate::decide::execution::endings::StepFailure;
use crate::decide::execution::jobs::{Frame, Job};
use crate::decide::execution::restoration::is_held_as_restored;
use crate::decide::{CommandError, Core, RequestId};
use crate::format::{Lifecycle, Status, StepProgress, WorkflowRecord};
use crate::graph::View;
use crate::tosca::diagnostics::did_you_mean;
use crate::tosca::template::{ActivityKind, Workflow};
use crate::value::{MASK, Table, Text, TypeId, Value};

/// Who starts a workflow.
#[derive(Default)]
struct Origin {
    record: WorkflowRecord,
    frame: Frame,
    root: u64,
    request_id: Option<RequestId>,
}

pub(super) fn frame_of_callee(caller: &Job) -> Frame {
    let caller_guards = caller.frame.caller_guards.clone().or_else(|| Some(caller.guards.as_slice().into()));
    Frame { caller_guards, ..caller.frame.clone() }
}

impl Core {
    pub(in crate::decide) fn run_workflow(
        &mut self,
        name: &str,
        inputs: &Table<Value>,
        request_id: RequestId,
    ) -> Result<(), CommandError> {
        if matches!(name, "deploy" | "undeploy") {
            return Err(CommandError::Invalid(format!("`cuelight {name}` runs that workflow")));
        } else if !self.header.is_active {
            return Err(CommandError::NotDeployed);
        }
        self.check_no_lifecycle()?;
        let root = self.causation_depths.chain_after(None, None).root;
        self.start_workflow(name, inputs, Origin { root, request_id: Some(request_id), ..Origin::default() })
    }

    pub(in crate::decide) fn run_lifecycle_workflow(
        &mut self,
        name: &str,
        lifecycle: Lifecycle,
        request_id: Option<RequestId>,
    ) -> Result<(), CommandError> {
        if self.program.graph.service.workflows.get(name).is_some_and(|it| it.steps.is_empty()) {
            return Err(CommandError::Invalid(format!("the workflow `{name}` has no steps")));
        }
        let record = WorkflowRecord { lifecycle: Some(lifecycle), ..WorkflowRecord::default() };
        self.start_workflow(name, &Table::default(), Origin { record, request_id, ..Origin::default() })
    }

    /// The first of the callers gives the inputs.
    pub(super) fn call_workflow(&mut self, callers: Vec<u64>) {
        let Some(job) = callers.iter().find_map(|seq| self.scheduler.get(*seq)) else { return };
        let Some((kind, call)) =
            job.task().activity().and_then(|it| Some((&it.kind, it.kind.workflow_call()?)))
        else {
            return;
        };
        let record = WorkflowRecord {
            callers: callers.clone(),
            only: matches!(kind, ActivityKind::Delegate(_)).then(|| job.run.node.clone()),
            event: job.run.event.clone(),
            depth: job.run.depth,
            is_restored: is_held_as_restored(&job.run),
            lifecycle: job.run.lifecycle,
            resumption: job.run.steps[job.step].resumption.as_deref().cloned().unwrap_or_default(),
            ..WorkflowRecord::default()
        };
        let origin =
            Origin { record, frame: frame_of_callee(job), root: job.root, request_id: job.request_id };
        let name = call.workflow.clone();
        let inputs = call.inputs.clone();
        let subject = job.task().subject;
        let has_target = job.has_target();
        let own_frame = job.frame_of_step().into_owned();
        self.catch_up_version(&origin.frame);
        let subject = has_target.then(|| self.in_version(&origin.frame, subject)).transpose();
        let inputs = subject.and_then(|it| self.evaluate_inputs(&inputs, &own_frame, it));
        if let Err(reason) =
            inputs.and_then(|it| self.start_workflow(&name, &it, origin).map_err(|it| it.to_string()))
        {
            let failure = Failure { step: StepFailure::new(Status::Failed, reason), resumption: None };
            for seq in callers {
                self.handle_answer(seq, Err(failure.clone()));
            }
        }
    }

    fn start_workflow(
        &mut self,
        name: &str,
        given: &Table<Value>,
        origin: Origin,
    ) -> Result<(), CommandError> {
        let Origin { record, frame, root, request_id } = origin;
        let program = self.program_of(&frame).clone();
        let workflows = &program.graph.service.workflows;
        let unknown = || CommandError::unknown("workflow", name, workflows.keys());
        let (index, _, workflow) = workflows.get_full(name).ok_or_else(unknown)?;
        workflow.obstacle.map_or(Ok(()), |it| Err(CommandError::Invalid(it.to_owned())))?;
        let frame = self.workflow_frame(workflow, given, frame).map_err(CommandError::Invalid)?;
        // The steps that an earlier attempt finished may have changed what the preconditions read.
        if self.preview.is_none() && record.resumption.succeeded.is_empty() {
            self.check_preconditions(workflow, &frame)
                .map_err(|which| CommandError::Precondition { which, workflow: name.to_owned() })?;
        }
        let mut steps = vec![StepProgress::default(); workflow.steps.len()];
        let mut is_first = vec![true; steps.len()];
        for step in workflow.steps.values() {
            for next in &step.on_success {
                steps[*next].waits_for += 1;
            }
            step.on_success.iter().chain(&step.on_failure).for_each(|next| is_first[*next] = false);
        }
        self.reports.hold(request_id);
        let id = self.next_seq();
        let runs = vec![BTreeSet::new(); steps.len()];
        for seq in &record.callers {
            if let Some(job) = self.scheduler.get_mut(*seq) {
                job.callee = Some(id);
            }
        }
        let inputs = frame
            .inputs
            .iter()
            .flat_map(|it| it.iter())
            .filter(|(name, _)| {
                !program.graph.service.unstored.has_input(name)
                    || (record.callers.is_empty() && given.contains_key(*name))
            })
            .map(|(name, (_, value))| (name.clone(), value.clone()));
        let template = *frame.version.as_deref().unwrap_or(&self.header.template);
        let record =
            WorkflowRecord { id, name: name.into(), template, inputs: inputs.collect(), steps, ..record };
        self.workflows
            .open
            .insert(id, WorkflowRun { record, index, frame, runs, open_steps: 0, root, request_id });
        (0..is_first.len())
            .filter(|step| is_first[*step])
            .for_each(|step| self.workflows.begin(id, step, false));
        self.end_workflow_if_over(id);
        Ok(())
    }

    pub(super) fn workflow_frame(
        &mut self,
        workflow: &Workflow,
        given: &Table<Value>,
        outer: Frame,
    ) -> Result<Frame, String> {
        let inputs = self.workflow_inputs(
            workflow,
            given,
            &Frame { version: outer.version.clone(), ..Frame::default() },
        )?;
        let mut secrets =
            outer.secrets.as_ref().unwrap_or(&self.program_of(&outer).graph.service.secrets).clone();
        for (_, (_, value)) in inputs.iter().filter(|(name, _)| workflow.inputs[*name].is_sensitive) {
            Arc::make_mut(&mut secrets).add(value);
        }
        Ok(Frame { inputs: Some(Arc::new(inputs)), secrets: Some(secrets), ..outer })
    }

    /// An input that is not given takes its default, or else the template's input of that name.
    fn workflow_inputs(
        &mut self,
        workflow: &Workflow,
        given: &Table<Value>,
        frame: &Frame,
    ) -> Result<Table<(TypeId, Value)>, String> {
        if let Some(name) = given.keys().find(|name| !workflow.inputs.contains_key(*name)) {
            return Err(format!(
                "the workflow has no input `{name}`{}",
                did_you_mean(name, workflow.inputs.keys())
            ));
        }
        let mut defaults = workflow.inputs.clone();
        defaults.values_mut().for_each(|it| it.required = false);
        let defaults = self.evaluate_inputs(&defaults, frame, None)?;
        let graph = &self.program_of(frame).graph;
        let settle = |(name, default): (&Text, &Value)| {
            let input = &workflow.inputs[name];
            let outer = graph.service.inputs.get(name).and_then(|it| it.value.as_ref());
            let value = match [given.get(name), Some(default), outer]
                .into_iter()
                .flatten()
                .find(|it| !it.is_null())
            {
                _ if graph.service.lacks_secrets && graph.service.unstored.has_input(name) => {
                    Value::text(MASK)
                }
                Some(value) => graph
                    .fitter()
                    .fit_or_say(value, input.ty)
                    .map_err(|why| format!("the input `{name}`: {why}"))?,
                None if input.required => return Err(format!("the workflow needs the input `{name}`")),
                None => Value::Null,
            };
            Ok((name.clone(), (input.ty, value)))
        };
        defaults.iter().map(settle).collect()
    }

    /// Fails with the one that does not hold.
    fn check_preconditions(&mut self, workflow: &Workflow, frame: &Frame) -> Result<(), String> {
        let program = self.program_of(frame).clone();
        for precondition in &workflow.preconditions {
            let subjects = precondition
                .subjects
                .as_ref()
                .map(|it| View::new(&program.graph, self.attributes_of(frame)).subjects(it));
            for subject in subjects.map_or(vec![None], |it| it.into_iter().map(Some).collect()) {
                if !self.holds(&precondition.condition, frame, subject) {
                    let place =
                        subject.map(|it| format!(" on {}", program.graph.label(it))).unwrap_or_default();
                    return Err(format!("`{}`{place}", precondition.condition));
                }
            }
        }
        Ok(())
    }
}
