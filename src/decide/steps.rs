//! The steps of a run: what each needs to start, and what follows from its result.

use std::time::Duration;

use super::Core;
use super::chains::Chain;
use super::scheduler::{Job, Work};
use crate::matcher::{Program, operation_for};
use crate::record::{Executor, Source, Status, StepOrder, StepResult};
use crate::template::{ActivityKind, NodeId, Operation, Parameter};
use crate::topology::{Context, Given};
use crate::value::{EventData, Table, Text, TypeId, Value};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// An operation, with its inputs from the most general to the most particular.
struct Invocation<'a> {
    operation: &'a Operation,
    inputs: Vec<&'a Table<Parameter>>,
}

impl Core {
    pub fn handle_result(&mut self, run: u64, result: StepResult) {
        let Some(mut job) = self.scheduler.take(run) else { return };
        // An interrupted request may still be running somewhere, so it keeps its node.
        if result.status != Status::Interrupted {
            self.scheduler.hold(job.node, None);
        }
        let step = &mut job.run.steps[job.step];
        (step.exit_code, step.output) = (result.exit_code, result.output.into());
        let outcome = match result.status {
            Status::Succeeded => {
                self.write_outputs(&job, &result.outputs).map_err(|why| (Status::Failed, why))
            }
            status => Err((status, result.reason.unwrap_or_default())),
        };
        match outcome {
            Ok(()) => {
                self.complete_step(&mut job);
                self.proceed(job);
            }
            Err((status, why)) => self.fail(job, status, &why),
        }
        self.settle();
    }

    /// Takes the job through its steps, up to one that must run outside.
    pub(super) fn proceed(&mut self, mut job: Job) {
        while job.step < job.run.steps.len() {
            job.run.steps[job.step].status = Status::Running;
            match self.begin_step(&job) {
                Ok(None) => self.complete_step(&mut job),
                Ok(Some(order)) => {
                    if matches!(order.executor, Executor::Nats { .. }) {
                        self.scheduler
                            .hold(job.node, Some(self.header.now.engine + order.timeout.as_millis() as i64));
                    }
                    if job.run.lifecycle.is_some() {
                        self.progress(job.ticket, || format!("{}: {}", order.node, order.operation));
                    }
                    self.senders.enter(&job.run);
                    self.out.steps.push(order);
                    return self.scheduler.put(job);
                }
                Err(why) => return self.fail(job, Status::Failed, &why),
            }
        }
        self.finish(job, Status::Succeeded, None);
    }

    fn begin_step(&mut self, job: &Job) -> Result<Option<StepOrder>, String> {
        let program = self.program.clone();
        match &job.work {
            Work::Phases(phases) => self.enter_phase(job.node, phases[job.step]),
            Work::Action { trigger, .. } => {
                if let ActivityKind::SetState(state) =
                    &program.matcher.triggers[*trigger].action[job.step].kind
                {
                    self.set_state(job.node, state, chain_of(job))?;
                }
            }
        }
        let Some(invocation) = invocation(&program, job) else { return Ok(None) };
        let Some(executor) = executor(&program, job, invocation.operation) else { return Ok(None) };
        let (policy, data) = match &job.work {
            Work::Action { trigger, data, .. } => {
                (Some(program.matcher.triggers[*trigger].policy), data.clone())
            }
            Work::Phases(_) => (None, Text::default()),
        };
        let context = Context { policy, ..Context::of(job.node) };
        Ok(Some(StepOrder {
            run: job.run.seq,
            run_id: job.run.id.clone(),
            node: job.run.node.clone(),
            operation: job.run.steps[job.step].operation.clone(),
            event: job.run.event.clone(),
            inputs: self.inputs(&invocation, &context, &EventData::new(&data))?,
            data,
            executor,
            timeout: invocation.operation.timeout.unwrap_or(DEFAULT_TIMEOUT),
        }))
    }

    fn inputs(
        &mut self,
        invocation: &Invocation<'_>,
        context: &Context,
        data: &EventData<'_>,
    ) -> Result<Table<Value>, String> {
        let mut parameters: Table<Parameter> = Table::default();
        for (name, later) in invocation.inputs.iter().flat_map(|inputs| inputs.iter()) {
            let merged = parameters.entry(name.clone()).or_insert_with(|| later.clone());
            merged.ty = if later.ty == TypeId::ANY { merged.ty } else { later.ty };
            merged.required |= later.required;
            merged.value = later.value.clone().or(merged.value.take());
        }
        let evaluate = |(name, parameter): (Text, Parameter)| {
            let value = parameter
                .value
                .map(|it| self.live.work_out(&self.program.graph, &it, parameter.ty, context, data));
            match value.unwrap_or(Ok(Value::Null)) {
                Ok(Value::Null) if parameter.required => {
                    Err(format!("the required input `{name}` has no value"))
                }
                Ok(value) => Ok((name, value)),
                Err(why) => Err(format!("the input `{name}`: {why}")),
            }
        };
        parameters.into_iter().map(evaluate).collect()
    }

    fn write_outputs(&mut self, job: &Job, outputs: &Table<Value>) -> Result<(), String> {
        let (program, mut writes) = (self.program.clone(), Vec::new());
        let operation = invocation(&program, job).map(|it| it.operation);
        for (name, value) in outputs {
            let attribute =
                operation.and_then(|it| it.outputs.get(name)).map_or(name, |(attribute, _)| attribute);
            let checked = self.live.check(
                &program.graph,
                job.node,
                attribute,
                Given::Value(value),
                Source::Operation,
                &mut writes,
            );
            checked.map_err(|refusal| format!("it ran, but an output was refused: {}", refusal.reason))?;
        }
        self.write_now(&writes, Source::Operation, chain_of(job));
        Ok(())
    }

    pub(super) fn set_state(
        &mut self,
        node: NodeId,
        state: &str,
        chain: Option<Chain>,
    ) -> Result<(), String> {
        let (state, mut writes) = (Value::text(state), Vec::new());
        self.live
            .check(&self.program.graph, node, "state", Given::Value(&state), Source::Operation, &mut writes)
            .map_err(|it| it.reason)?;
        self.write_now(&writes, Source::Operation, chain);
        Ok(())
    }

    fn complete_step(&mut self, job: &mut Job) {
        job.run.steps[job.step].status = Status::Succeeded;
        if let Work::Phases(phases) = &job.work {
            self.leave_phase(job.node, phases[job.step]);
        }
        job.step += 1;
    }

    fn fail(&mut self, job: Job, status: Status, why: &str) {
        if job.run.lifecycle.is_some() {
            self.mark_failed(job.node);
        }
        let reason = format!("{}: {why}", job.run.steps[job.step].operation);
        self.finish(job, status, Some(reason));
    }
}

/// A lifecycle raises no events: a policy must not restart a node that is being taken down.
fn chain_of(job: &Job) -> Option<Chain> {
    job.run.lifecycle.is_none().then_some(Chain { depth: job.run.depth + 1, ticket: job.ticket })
}

fn invocation<'a>(program: &'a Program, job: &Job) -> Option<Invocation<'a>> {
    let service = &program.graph.service;
    match &job.work {
        Work::Phases(phases) => {
            let (interface, operation) = service.lifecycle_of(job.node, phases[job.step].operation)?;
            Some(Invocation { operation, inputs: vec![&interface.inputs, &operation.inputs] })
        }
        Work::Action { trigger, .. } => match &program.matcher.triggers[*trigger].action[job.step].kind {
            ActivityKind::SetState(_) => None,
            ActivityKind::Perform(operation) => {
                Some(Invocation { operation, inputs: vec![&operation.inputs] })
            }
            ActivityKind::Call(call) => {
                let (interface, operation) = operation_for(service, job.node, call)?;
                Some(Invocation {
                    operation,
                    inputs: vec![&interface.inputs, &operation.inputs, &call.inputs],
                })
            }
        },
    }
}

/// A process that asks for its node's host must not run on this machine instead.
fn executor(program: &Program, job: &Job, operation: &Operation) -> Option<Executor> {
    let graph = &program.graph;
    let host = || graph.hosts(job.node).chain([job.node]).find(|node| graph.is_compute(*node));
    Some(match (operation.implementation.as_ref()?, operation.wants_host.then(host).flatten()) {
        (Executor::Process { .. }, Some(host)) => {
            let host = graph.service.name_of(host);
            Executor::Unsupported {
                reason: format!(
                    "operation_host asks for `{host}`, but processes run only on the orchestrator"
                ),
            }
        }
        (executor, _) => executor.clone(),
    })
}
