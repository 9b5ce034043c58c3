//! Takes a run through its steps.

use super::invocation::Invocation;
use super::jobs::{Job, JobKind, Task, TaskKind, blocked_reason};
use super::join_barriers::Caller;
use super::outputs::chain_of;
use super::wiring::NODE_REMOVED;
use super::workflows::Failure;
use crate::decide::Core;
use crate::format::{Executor, Lifecycle, Process, Status, Step, StepOrder, StepResult};
use crate::tosca::template::ActivityKind;

enum Begun {
    Done,
    Outside(Box<StepOrder>),
    Workflow(Caller),
}

impl Core {
    pub(in crate::decide) fn handle_result(&mut self, run: u64, result: StepResult) {
        // A replay under other rules may bring a result to a run that has no step outside.
        let is_awaited = self.scheduler.get(run).is_some_and(|job| job.is_outside);
        let Some(mut job) = is_awaited.then(|| self.scheduler.take(run)).flatten() else { return };
        job.is_outside = false;
        self.scheduler.set_process(job.node, None);
        // What was interrupted and not seen to end may still be running, so it keeps its node.
        if result.status != Status::Interrupted || result.exit_code.is_some() || result.busy_for.is_some() {
            self.scheduler.hold(job.node, result.busy_for.map(|it| self.header.now.engine + it));
        }
        let step = &mut job.run.steps[job.step];
        (step.exit_code, step.output) = (result.exit_code, result.output.into());
        job.retry_after = result.retry_after.unwrap_or_default();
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
    }

    pub(in crate::decide) fn keep_node(&mut self, run: u64, milliseconds: Option<i64>) {
        if let Some(job) = self.scheduler.get(run).filter(|it| it.is_outside) {
            self.scheduler.hold(job.node, milliseconds.map(|it| self.header.now.engine + it));
        }
    }

    /// Takes the end of the workflow that the run's step in hand has called.
    pub(super) fn handle_answer(&mut self, run: u64, answer: Result<(), Failure>) {
        let Some(mut job) = self.scheduler.take(run) else { return };
        job.callee = None;
        let step = &mut job.run.steps[job.step];
        match answer {
            Ok(()) => {
                step.resumption = None;
                self.complete_step(&mut job);
                self.scheduler.put(job);
                self.admit(run);
            }
            Err(Failure { status, reason, resumption }) => {
                step.resumption = resumption.or(step.resumption.take());
                self.fail(job, status, &reason);
            }
        }
    }

    /// Takes the job through its steps, up to one that must wait or run outside.
    pub(in crate::decide) fn proceed(&mut self, mut job: Box<Job>) {
        let removal =
            || (job.has_target() && self.program.graph.is_removed(job.node)).then(|| NODE_REMOVED.to_owned());
        let cancellation = job.cancellation().or_else(removal);
        while let Some(task) = job.tasks.get(job.step) {
            if job.run.steps[job.step].status == Status::Succeeded {
                job.step += 1;
                continue;
            } else if let Some(reason) =
                task.blocked_by.as_deref().map(blocked_reason).or(cancellation.clone())
            {
                return self.close(job, Status::Cancelled, Some(reason));
            } else if task.waits_for > 0 {
                return self.set_aside(job);
            }
            job.run.steps[job.step].status = Status::Running;
            match self.begin_step(&mut job) {
                Ok(Begun::Done) => self.complete_step(&mut job),
                Ok(Begun::Outside(order)) => return self.send_out(job, *order),
                Ok(Begun::Workflow(caller)) => {
                    self.set_aside(job);
                    return self.await_workflow(caller);
                }
                Err(why) => return self.fail(job, Status::Failed, &why),
            }
        }
        self.close(job, Status::Succeeded, None);
    }

    fn begin_step(&mut self, job: &mut Job) -> Result<Begun, String> {
        let seq = job.run.seq;
        if self.is_wired_already(job.task()) {
            return Ok(Begun::Done);
        }
        if let TaskKind::Act(act) = job.task().kind {
            self.enter_act(job.node, act);
        }
        match job.task().activity().map(|it| &it.kind) {
            Some(ActivityKind::SetState(state)) => {
                self.set_state(job.task().subject, state, chain_of(job))?
            }
            Some(ActivityKind::Inline(_)) => {
                return Ok(Begun::Workflow(Caller { seq, join_barrier: job.run.join_barrier }));
            }
            Some(ActivityKind::Delegate(call)) => {
                let Some(lifecycle) = call.lifecycle() else {
                    return Ok(Begun::Workflow(Caller { seq, join_barrier: None }));
                };
                self.insert_lifecycle(job, lifecycle);
                return Ok(Begun::Done);
            }
            _ => {}
        }
        let frame = job.frame_of_step();
        let program = self.catch_up_version(&frame);
        let subject = self.in_version(&frame, job.task().subject)?;
        let invocation = Invocation::of(&program.graph, job.task(), subject)?;
        if self.preview.is_some() {
            return self.note_step(job, invocation.as_ref()).map(|()| Begun::Done);
        }
        let order = invocation.map(|it| self.order_for(job, (&frame, subject), &it)).transpose()?.flatten();
        Ok(order.map_or(Begun::Done, |it| Begun::Outside(Box::new(it))))
    }

    /// Makes what the node has left of its lifecycle the job's next steps.
    fn insert_lifecycle(&mut self, job: &mut Job, lifecycle: Lifecycle) {
        let chains = self.plan(lifecycle, &[job.node]).chains;
        let tasks: Vec<Task> =
            chains.iter().flat_map(|it| &it.acts).map(|act| Task::of_act(job.node, *act)).collect();
        let next = job.step + 1..job.step + 1;
        job.run.steps.splice(
            next.clone(),
            tasks.iter().map(|task| Step { is_planned: true, ..task.step(&self.program.graph) }),
        );
        job.tasks.splice(next, tasks);
        self.added_node_runs.enter(job, &self.program.graph);
    }

    fn send_out(&mut self, mut job: Box<Job>, order: StepOrder) {
        let may_outlive_engine = match order.executor {
            Executor::Nats { .. } | Executor::Webhook { .. } => true,
            Executor::Process { .. } => order.remote().is_some(),
            Executor::Playbook { .. } | Executor::Unsupported { .. } => false,
        };
        let until = self.header.now.engine + order.timeout.as_millis() as i64;
        if may_outlive_engine {
            self.scheduler.hold(job.node, Some(until));
        } else {
            self.scheduler.set_process(job.node, self.header.engine.map(|engine| Process { engine, until }));
        }
        job.run.steps[job.step].host = order.host.as_ref().map(|host| host.node.clone());
        if job.run.lifecycle.is_some() || job.run.workflow.is_some() {
            let subject = self.program.graph.label(job.task().subject).clone();
            let place = order.remote().map(|host| format!(" on {}", host.node)).unwrap_or_default();
            self.progress(job.request_id, || format!("{subject}: {}{place}", order.operation));
        }
        job.is_outside = true;
        self.causation_depths.enter(&job.run, job.chain());
        self.out.steps.push(order);
        self.scheduler.put(job);
    }

    fn complete_step(&mut self, job: &mut Job) {
        job.run.steps[job.step].status = Status::Succeeded;
        if let TaskKind::Act(act) = job.task().kind {
            self.leave_act(job.node, act);
        }
        let followers = std::mem::take(&mut job.tasks[job.step].followers);
        job.step += 1;
        // The job is out of the scheduler, and a relationship may lead from its node to itself.
        let (own, others): (Vec<_>, Vec<_>) = followers.into_iter().partition(|(seq, _)| *seq == job.run.seq);
        own.into_iter().for_each(|(_, step)| job.tasks[step].waits_for -= 1);
        self.release(others);
    }

    fn fail(&mut self, mut job: Box<Job>, status: Status, why: &str) {
        let reason = format!("{}: {why}", job.run.steps[job.step].operation);
        if self.prepare_retry(&mut job, status, &reason) {
            return self.scheduler.requeue(job, self.header.now.engine);
        }
        let is_of_lifecycle =
            matches!(job.task().kind, TaskKind::Act(_)) && !matches!(job.kind, JobKind::Reaction);
        if is_of_lifecycle || (job.run.lifecycle.is_some() && job.has_target()) {
            self.mark_failed(job.node);
        }
        match job.cancellation() {
            Some(cancellation) => self.close(job, Status::Cancelled, Some(cancellation)),
            None => self.close(job, status, Some(reason)),
        }
    }
}
