//! Takes a run through its steps.

use super::endings::StepFailure;
use super::invocation::Invocation;
use super::jobs::{Job, Task, TaskKind, blocked_reason};
use super::join_barriers::Caller;
use super::outputs::chain_of;
use super::restoration::is_held_as_restored;
use super::wiring::NODE_REMOVED;
use super::workflows::Failure;
use crate::decide::Core;
use crate::format::{Executor, Lifecycle, Process, Status, Step, StepOrder, StepResult};
use crate::tosca::template::ActivityKind;

pub enum Begun {
    Done,
    /// The step opens a list, which it has entered or skipped.
    List,
    Waiting,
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
        step.exit_code = result.exit_code;
        step.output = result.output.into();
        job.retry_after = result.retry_after.unwrap_or_default();
        let outcome = match result.status {
            Status::Succeeded => {
                let written = self
                    .write_outputs(&job, &result.outputs)
                    .and_then(|()| self.keep_outputs(&mut job, &result.outputs));
                written.map_err(|why| StepFailure::new(Status::Failed, why))
            }
            status => Err(StepFailure::new(status, result.reason.unwrap_or_default())),
        };
        match outcome {
            Ok(()) => {
                self.complete_step(&mut job);
                self.proceed(job);
            }
            Err(failure) => self.fail(job, failure),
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
                self.proceed(job);
            }
            Err(Failure { step: failure, resumption }) => {
                step.resumption = resumption.or(step.resumption.take());
                self.fail(job, failure);
            }
        }
    }

    /// Takes the job through its steps, up to one that must wait or run outside.
    pub(in crate::decide) fn proceed(&mut self, job: Box<Job>) {
        let mut next = Some(job);
        while let Some(job) = next {
            next = self.take_step(job);
        }
    }

    /// Gives the job back if it can go on at once.
    fn take_step(&mut self, mut job: Box<Job>) -> Option<Box<Job>> {
        let now = self.header.now.wall;
        job.leave_finished_lists(now);
        let is_in_action = job.run.ending.is_none();
        let has_reached_handlers =
            is_in_action && job.kind_at(job.step).is_some_and(ActivityKind::is_handler);
        let Some(task) = job.tasks.get(job.step).filter(|_| !has_reached_handlers) else {
            return self.after_list(job, Status::Succeeded, None);
        };
        let is_removed = self.program.graph.is_removed(job.node)
            && is_in_action
            && job.has_target()
            && !job.outlasts_its_node();
        let removal = || is_removed.then(|| NODE_REMOVED.to_owned());
        if !job.run.steps[job.step].status.is_open() {
            job.step += 1;
            return Some(job);
        } else if let Some(reason) =
            task.blocked_by.as_deref().map(blocked_reason).or_else(|| job.cancellation()).or_else(removal)
        {
            return self.after_list(job, Status::Cancelled, Some(reason));
        } else if task.waits_for > 0 {
            self.set_aside(job);
            return None;
        } else if job.is_before_later_rung() && self.has_alert_resolved(&job) {
            job.skip_alternatives(job.step, job.run.steps[job.step].level, now);
            job.run.steps[job.step].output = "the alert has resolved".into();
            return Some(job);
        } else if job.is_before_later_rung() {
            job = self.unless_held(job)?;
        }
        if !job.has_worker && (job.needs_worker() || is_held_as_restored(&job.run)) {
            self.queue_again(job);
            return None;
        }
        let step = &mut job.run.steps[job.step];
        step.status = Status::Running;
        step.started = Some(now);
        match self.begin_step(&mut job) {
            Ok(Begun::Done) => self.complete_step(&mut job),
            Ok(Begun::List) => job.step += 1,
            Ok(Begun::Waiting) => {
                self.await_step(job);
                return None;
            }
            Ok(Begun::Outside(order)) => {
                self.send_out(job, *order);
                return None;
            }
            Ok(Begun::Workflow(caller)) => {
                self.set_aside(job);
                self.await_workflow(caller);
                return None;
            }
            Err(why) => return self.after_failure(job, StepFailure::new(Status::Failed, why)),
        }
        Some(job)
    }

    fn begin_step(&mut self, job: &mut Job) -> Result<Begun, String> {
        if job.run.steps[job.step].is_internal
            && let Some((activities, at)) = job.task().shared_activity()
        {
            return match &activities[at].kind {
                // A plan goes the way on which all is well.
                kind if self.preview.is_some() && !matches!(kind, ActivityKind::Set(_)) => self
                    .note_step(job, None)
                    .map(|()| if kind.opens_list() { Begun::List } else { Begun::Done }),
                kind => self.begin_internal_step(job, kind),
            };
        }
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
            Some(ActivityKind::Request(_)) if self.preview.is_some() => {
                return self.note_step(job, None).map(|()| Begun::Done);
            }
            Some(ActivityKind::Request(request)) => {
                self.follow_changes();
                return self.order_for_request(job, request).map(|it| Begun::Outside(Box::new(it)));
            }
            Some(ActivityKind::Replace) => return Ok(Begun::Workflow(Caller { seq, join_barrier: None })),
            Some(ActivityKind::Inline(_) | ActivityKind::Scale { .. }) => {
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
        let level = job.run.steps[job.step].level;
        job.run.steps.splice(
            next.clone(),
            tasks.iter().map(|task| Step { is_planned: true, level, ..task.step(&self.program.graph) }),
        );
        job.tasks.splice(next, tasks);
        self.added_node_runs.enter(job, &self.program.graph);
    }

    fn send_out(&mut self, mut job: Box<Job>, order: StepOrder) {
        let may_outlive_engine = match order.executor {
            Executor::Nats { .. } | Executor::Webhook { .. } | Executor::Request(_) => true,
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

    pub(super) fn complete_step(&mut self, job: &mut Job) {
        job.run.steps[job.step].end(Status::Succeeded, self.header.now.wall);
        self.go_past_step(job);
    }

    pub(super) fn go_past_step(&mut self, job: &mut Job) {
        if let TaskKind::Act(act) = job.task().kind {
            self.leave_act(job.node, act);
        }
        let followers = std::mem::take(&mut job.tasks[job.step].followers);
        job.step += 1;
        // The job is out of the scheduler, and a relationship may lead from its node to itself.
        let (own, others): (Vec<_>, Vec<_>) = followers.into_iter().partition(|(seq, _)| *seq == job.run.seq);
        for (_, step) in own {
            job.tasks[step].waits_for -= 1;
        }
        self.release(others);
    }
}
