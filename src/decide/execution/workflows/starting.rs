//! The three ways in which a workflow starts: by a command, as a lifecycle, and from an activity.

use std::sync::Arc;

use super::{Origin, StepProgress, WorkflowRun};
use crate::decide::execution::jobs::Frame;
use crate::decide::{Core, RequestId};
use crate::format::Lifecycle;
use crate::tosca::diagnostics::did_you_mean;
use crate::tosca::template::{ActivityKind, Workflow};
use crate::value::{Table, Text, TypeId, Value};

impl Core {
    pub(in crate::decide) fn run_workflow(
        &mut self,
        name: &str,
        inputs: &Table<Value>,
        request_id: RequestId,
    ) -> Result<(), String> {
        if matches!(name, "deploy" | "undeploy") {
            return Err(format!("`cuelight {name}` runs that workflow"));
        } else if !self.header.is_active {
            return Err("the service is not deployed".to_owned());
        }
        self.check_no_lifecycle()?;
        self.start_workflow(
            name,
            inputs,
            Frame::default(),
            Origin { request_id: Some(request_id), ..Origin::default() },
        )
    }

    pub(in crate::decide) fn run_lifecycle_workflow(
        &mut self,
        name: &str,
        lifecycle: Lifecycle,
        request_id: RequestId,
    ) -> Result<(), String> {
        if self.program.graph.service.workflows.get(name).is_some_and(|it| it.steps.is_empty()) {
            return Err(format!("the workflow `{name}` has no steps"));
        }
        let origin = Origin { lifecycle: Some(lifecycle), request_id: Some(request_id), ..Origin::default() };
        self.start_workflow(name, &Table::default(), Frame::default(), origin)
    }

    /// The first of the callers gives the inputs.
    pub(super) fn call_workflow(&mut self, callers: Vec<u64>) {
        let Some(job) = callers.iter().find_map(|seq| self.scheduler.jobs.get(seq)) else { return };
        let Some((kind, call)) =
            job.task().activity().and_then(|it| Some((&it.kind, it.kind.workflow_call()?)))
        else {
            return;
        };
        let origin = Origin {
            callers: callers.clone(),
            only: matches!(kind, ActivityKind::Delegate(_)).then_some(job.node),
            event: job.run.event.clone(),
            depth: job.run.depth,
            lifecycle: job.run.lifecycle,
            request_id: job.request_id,
        };
        let (name, inputs, frame, subject) =
            (call.workflow.clone(), call.inputs.clone(), job.frame.clone(), job.task().subject);
        let started = self
            .evaluate_inputs(&inputs, &frame, Some(subject))
            .and_then(|it| self.start_workflow(&name, &it, frame, origin));
        if started.is_err() {
            self.answer(&callers, &started);
        }
    }

    fn start_workflow(
        &mut self,
        name: &str,
        given: &Table<Value>,
        frame: Frame,
        origin: Origin,
    ) -> Result<(), String> {
        let program = self.program.clone();
        let workflows = &program.graph.service.workflows;
        let unknown = || format!("unknown workflow `{name}`{}", did_you_mean(name, workflows.keys()));
        let (index, _, workflow) = workflows.get_full(name).ok_or_else(unknown)?;
        workflow.obstacle.map_or(Ok(()), Err)?;
        let inputs = self.workflow_inputs(workflow, given)?;
        let mut secrets = frame.secrets.as_ref().unwrap_or(&program.graph.service.secrets).clone();
        for (_, (_, value)) in inputs.iter().filter(|(name, _)| workflow.inputs[*name].is_sensitive) {
            Arc::make_mut(&mut secrets).add(value);
        }
        let frame = Frame { inputs: Some(Arc::new(inputs)), secrets: Some(secrets), ..frame };
        if self.preview.is_none() {
            self.check_preconditions(workflow, &frame)
                .map_err(|which| format!("the precondition {which} of `{name}` does not hold"))?;
        }
        let mut steps = vec![StepProgress::default(); workflow.steps.len()];
        let mut is_first = vec![true; steps.len()];
        for step in workflow.steps.values() {
            step.on_success.iter().for_each(|next| steps[*next].waits_for += 1);
            step.on_success.iter().chain(&step.on_failure).for_each(|next| is_first[*next] = false);
        }
        self.reports.hold(origin.request_id);
        self.workflows.last_id += 1;
        let id = self.workflows.last_id;
        self.workflows.open.insert(
            id,
            WorkflowRun { workflow: index, frame, origin, steps, open: 0, failure: None, is_halted: false },
        );
        (0..is_first.len()).filter(|step| is_first[*step]).for_each(|step| self.workflows.begin(id, step));
        self.end_workflow_if_over(id);
        Ok(())
    }

    /// An input that is not given takes its default, or else the template's input of that name.
    fn workflow_inputs(
        &mut self,
        workflow: &Workflow,
        given: &Table<Value>,
    ) -> Result<Table<(TypeId, Value)>, String> {
        if let Some(name) = given.keys().find(|name| !workflow.inputs.contains_key(*name)) {
            return Err(format!(
                "the workflow has no input `{name}`{}",
                did_you_mean(name, workflow.inputs.keys())
            ));
        }
        let mut defaults = workflow.inputs.clone();
        defaults.values_mut().for_each(|it| it.required = false);
        let defaults = self.evaluate_inputs(&defaults, &Frame::default(), None)?;
        let graph = &self.program.graph;
        let settle = |(name, default): (&Text, &Value)| {
            let (input, outer) =
                (&workflow.inputs[name], graph.service.inputs.get(name).and_then(|it| it.value.as_ref()));
            let value = match [given.get(name), Some(default), outer]
                .into_iter()
                .flatten()
                .find(|it| !it.is_null())
            {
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
        for precondition in &workflow.preconditions {
            let subjects = precondition.subjects.as_ref().map(|it| self.view().subjects(it));
            for subject in subjects.map_or(vec![None], |it| it.into_iter().map(Some).collect()) {
                if !self.holds(&precondition.condition, frame, subject) {
                    let place =
                        subject.map(|it| format!(" on {}", self.program.graph.label(it))).unwrap_or_default();
                    return Err(format!("`{}`{place}", precondition.condition));
                }
            }
        }
        Ok(())
    }
}
