//! The operation that a step means, with its inputs and its host.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::jobs::{Frame, Job, Task, TaskKind};
use crate::compile::operation_for;
use crate::decide::Core;
use crate::format::{Executor, StepOrder};
use crate::graph::{Graph, Placement, View};
use crate::tosca::template::{ActivityKind, EntityId, Operation, Parameter};
use crate::value::{EventData, MASK, Table, Text, TypeId, Value};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// An operation, with its inputs from the most general to the most particular.
pub struct Invocation<'a> {
    pub operation: &'a Operation,
    inputs: Vec<&'a Table<Parameter>>,
}

impl<'a> Invocation<'a> {
    /// `None` for a step with nothing to run.
    pub fn of(graph: &'a Graph, task: &'a Task, subject: EntityId) -> Result<Option<Self>, String> {
        if let TaskKind::Act(act) = task.kind {
            let (interface, operation) = act.names();
            let found = graph.service.implementation_of(subject, interface, operation);
            return Ok(found.map(|(interface, operation)| Self {
                operation,
                inputs: vec![&interface.inputs, &operation.inputs],
            }));
        }
        Ok(match task.activity().map(|it| &it.kind) {
            Some(ActivityKind::Perform(operation)) => {
                Some(Self { operation, inputs: vec![&operation.inputs] })
            }
            Some(ActivityKind::Call(call)) => {
                let lacking = || format!("`{}` has no such operation", graph.label(subject));
                let (interface, operation) =
                    operation_for(&graph.service, subject, call).ok_or_else(lacking)?;
                Some(Self { operation, inputs: vec![&interface.inputs, &operation.inputs, &call.inputs] })
            }
            _ => None,
        })
    }

    fn parameters(&self) -> Cow<'a, Table<Parameter>> {
        let mut given = self.inputs.iter().filter(|it| !it.is_empty());
        if let (Some(only), None) = (given.next(), given.next()) {
            return Cow::Borrowed(only);
        }
        let mut parameters: Table<Parameter> = Table::default();
        for (name, later) in self.inputs.iter().flat_map(|inputs| inputs.iter()) {
            let merged = parameters.entry(name.clone()).or_insert_with(|| later.clone());
            merged.ty = if later.ty == TypeId::ANY { merged.ty } else { later.ty };
            merged.required |= later.required;
            merged.is_sensitive |= later.is_sensitive;
            merged.value = later.value.clone().or(merged.value.take());
        }
        Cow::Owned(parameters)
    }
}

/// Where the job's step in hand runs.
pub fn placement(
    graph: &Graph,
    job: &Job,
    subject: EntityId,
    operation: Option<&Operation>,
) -> Result<Placement, String> {
    if operation.and_then(|it| it.implementation.as_ref()).is_some_and(Executor::is_request) {
        return Ok(Placement { host: None, why: "a request is sent by the orchestrator".to_owned() });
    }
    let choice = job.frame.host.or(operation.and_then(|it| it.host));
    graph.place(subject, choice, &job.run.steps[job.step].operation)
}

impl Core {
    pub(in crate::decide) fn order_for(
        &mut self,
        job: &Job,
        (frame, subject): (&Frame, EntityId),
        invocation: &Invocation<'_>,
    ) -> Result<Option<StepOrder>, String> {
        let program = self.program_of(frame).clone();
        let operation = invocation.operation;
        let graph = &program.graph;
        let parameters = invocation.parameters();
        let Some(executor) = operation.implementation.clone() else { return Ok(None) };
        let view = View::new(graph, self.attributes_of(frame));
        let host =
            placement(graph, job, subject, Some(operation))?.host.map(|node| view.host(node)).transpose()?;
        let is_trusted = |parameter: &Parameter| {
            parameter.value.as_ref().is_some_and(|it| graph.is_from_template(it, job.frame.inputs.is_some()))
        };
        let inputs = self.evaluate_inputs(&parameters, frame, Some(subject))?;
        let mut order = self.bare_order(job, frame, executor);
        for (_, value) in parameters.values().zip(inputs.values()).filter(|(it, _)| it.is_sensitive) {
            Arc::make_mut(&mut order.secrets).add(value);
        }
        Ok(Some(StepOrder {
            inputs,
            trusted_inputs: parameters
                .iter()
                .filter(|(_, it)| is_trusted(it))
                .map(|(name, _)| name.clone())
                .collect(),
            dependencies: operation.dependencies.clone(),
            artifacts: graph.service.node(subject).map(|node| node.artifacts.clone()).unwrap_or_default(),
            host,
            timeout: operation.timeout.unwrap_or(DEFAULT_TIMEOUT),
            ..order
        }))
    }

    /// With no inputs, files or host.
    pub(super) fn bare_order(&self, job: &Job, frame: &Frame, executor: Executor) -> StepOrder {
        static NO_ARTIFACTS: LazyLock<Arc<Table<Text>>> = LazyLock::new(Arc::default);
        let service = &self.program_of(frame).graph.service;
        StepOrder {
            attempt: job.run.attempts.len() + 1,
            epoch: self.header.epoch,
            secrets: job.frame.secrets.as_ref().unwrap_or(&service.secrets).clone(),
            unstored_secrets: service.unstored_secrets.clone(),
            run: job.run.seq,
            run_id: job.run.id.clone(),
            node: job.run.node.clone(),
            operation: job.run.steps[job.step].operation.clone(),
            event: job.run.event.clone(),
            data: job.frame.data.clone(),
            inputs: Table::default(),
            trusted_inputs: Vec::new(),
            executor,
            dependencies: Vec::new(),
            artifacts: NO_ARTIFACTS.clone(),
            host: None,
            location: service.location.clone(),
            timeout: DEFAULT_TIMEOUT,
        }
    }

    /// `subject` is of the frame's version.
    pub(in crate::decide) fn evaluate_inputs(
        &mut self,
        parameters: &Table<Parameter>,
        frame: &Frame,
        subject: Option<EntityId>,
    ) -> Result<Table<Value>, String> {
        let context = frame.context(subject);
        let data = EventData::new(&frame.data);
        let program = self.program_of(frame).clone();
        let attribute_store = self.attributes_now(frame);
        let evaluate = |(name, parameter): (&Text, &Parameter)| {
            let graph = &program.graph;
            let ty = parameter.ty;
            let value = match &parameter.value {
                // A replay or a test runs nothing, and must go on as the engine would.
                Some(formula)
                    if graph.service.lacks_secrets && graph.service.unstored.is_read_by(formula) =>
                {
                    Value::text(MASK)
                }
                Some(formula) => attribute_store
                    .work_out(graph, formula, ty, &context, &data)
                    .map_err(|why| format!("the input `{name}`: {why}"))?,
                None => Value::Null,
            };
            // `rm -r $folder/*` must not start with no folder, or with half of its path.
            if let Some(formula) = parameter.value.as_ref().filter(|_| value.holds_null())
                && let Some(part) = attribute_store.missing_part(graph, formula, &context, &data)
            {
                return Err(format!("the input `{name}` needs `{part}`, which has no value"));
            } else if value.is_null() && parameter.required {
                return Err(format!("the required input `{name}` has no value"));
            }
            Ok((name.clone(), value))
        };
        parameters.iter().map(evaluate).collect()
    }
}
