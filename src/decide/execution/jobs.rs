//! The step graph: runs that have not ended, whose steps may wait for the steps of other runs.

use std::borrow::Cow;
use std::sync::Arc;

use super::versions::Version;
use crate::compile::{GuardId, TriggerId};
use crate::decide::chains::Chain;
use crate::decide::guards::{Governed, Wait};
use crate::decide::{Core, RequestId};
use crate::format::{Decision, EngineTime, Intervention, Run, Status, Step, Verb};
use crate::graph::{Act, Context, Graph, Watch};
use crate::tosca::template::{Activity, ActivityKind, EntityId, HostChoice, NodeId, RUN};
use crate::value::{Secrets, Table, Text, TypeId, Value, brief};

/// A run's `seq`, and one of its steps.
pub type StepId = (u64, usize);

/// A run that has not ended.
pub struct Job {
    pub run: Run,
    pub node: NodeId,
    pub kind: JobKind,
    pub frame: Frame,
    /// One for each step of the run.
    pub tasks: Vec<Task>,
    /// The index of the step in progress, or of the next one.
    pub step: usize,
    pub request_id: Option<RequestId>,
    /// It waits for another run, with no worker and no place in its node's queue.
    pub is_parked: bool,
    pub has_worker: bool,
    /// The workflow that its step in hand has started.
    pub callee: Option<u64>,
    /// The chain of events that it is part of.
    pub root: u64,
    /// Its step in hand has been sent out.
    pub is_outside: bool,
    pub guards: Vec<GuardId>,
    /// What holds it back at the gate. This changes only while it is out of the scheduler.
    pub waits: Option<Wait>,
    pub has_slots: bool,
    /// The core's turn in which its condition was last seen to hold.
    pub turn: u64,
    /// How many milliseconds the receiver of its last step asked to be left alone.
    pub retry_after: i64,
    /// While it waits at a step: when that is looked at again, and the values whose change has it looked at sooner.
    pub wakes_at: EngineTime,
    pub watched: Box<[Watch]>,
}

pub enum JobKind {
    Action {
        /// `None` when the template in force no longer has it.
        trigger: Option<TriggerId>,
        decision: Box<Decision>,
        data_key: Option<u64>,
    },
    Lifecycle,
    /// A relationship's operations that follow from a change: of its target, or of the nodes that there are.
    Reaction,
    WorkflowStep,
}

/// What a job's expressions can read, and where its operations are told to run.
#[derive(Clone, Default)]
pub struct Frame {
    /// Set when that is not the version in force. The ids and types here are of that version.
    pub version: Option<Version>,
    pub data: Text,
    pub policy: Option<EntityId>,
    pub inputs: Option<Arc<Table<(TypeId, Value)>>>,
    /// The template's, with those among the workflow's inputs.
    pub secrets: Option<Arc<Secrets>>,
    pub host: Option<HostChoice>,
    /// The guards of the trigger's run that called its workflow.
    pub caller_guards: Option<Arc<[GuardId]>>,
    /// What only the step in hand can read, such as `run`.
    pub locals: Option<Arc<Table<Value>>>,
}

pub struct Task {
    /// The node or relationship that it is about.
    pub subject: EntityId,
    pub kind: TaskKind,
    /// How many steps of other runs must succeed first, and the steps that wait for this one.
    pub waits_for: usize,
    pub followers: Vec<StepId>,
    /// The node whose failure means that it will never run.
    pub blocked_by: Option<Text>,
}

pub enum TaskKind {
    Act(Act),
    Activity(Arc<[Activity]>, usize),
}

impl Job {
    /// It is large, and changes hands often.
    pub fn new(run: Run, node: NodeId, kind: JobKind, tasks: Vec<Task>) -> Box<Self> {
        Box::new(Self {
            run,
            node,
            kind,
            frame: Frame::default(),
            tasks,
            step: 0,
            request_id: None,
            is_parked: false,
            has_worker: false,
            callee: None,
            root: 0,
            is_outside: false,
            guards: Vec::new(),
            waits: None,
            has_slots: false,
            turn: 0,
            retry_after: 0,
            wakes_at: EngineTime::MIN,
            watched: Box::default(),
        })
    }

    pub fn trigger(&self) -> Option<TriggerId> {
        if let JobKind::Action { trigger, .. } = self.kind { trigger } else { None }
    }

    pub fn governed(&self) -> Governed<'_> {
        Governed {
            guards: &self.guards,
            scopes: &self.run.scopes,
            node: self.node,
            node_name: &self.run.node,
        }
    }

    /// Its own, or those of the trigger's run that called its workflow.
    pub fn guards_at_gate(&self) -> &[GuardId] {
        self.frame.caller_guards.as_deref().unwrap_or(&self.guards)
    }

    /// A workflow's step that only inlines or waits has none, and borrows the first node's queue.
    pub fn has_target(&self) -> bool {
        self.run.parent.as_ref().is_none_or(|it| it.subject.is_some())
    }

    /// It takes its node down, or only tells of the scaling that has.
    pub fn outlasts_its_node(&self) -> bool {
        let is_scale = |step: usize| matches!(self.kind_at(step), Some(ActivityKind::Scale { .. }));
        let is_message = matches!(self.kind_at(self.step), Some(ActivityKind::Message(_)));
        self.run.redeployment.is_some() || is_scale(self.step) || (is_message && (0..self.step).any(is_scale))
    }

    /// Of a stored one: only a run at the gate or in a backoff has a reason before its end.
    pub fn was_held_back(&self) -> bool {
        self.run.reason.is_some() && self.run.retry_at.is_none()
    }

    /// That of the events which it causes.
    pub fn chain(&self) -> Chain {
        Chain {
            depth: self.run.depth + 1,
            root: self.root,
            request_id: self.request_id,
            is_quiet: self.run.is_quiet,
        }
    }

    pub fn data_key(&self) -> Option<u64> {
        if let JobKind::Action { data_key, .. } = self.kind { data_key } else { None }
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancellation().is_some()
    }

    /// Who has asked for it to end, and why.
    pub fn cancellation(&self) -> Option<String> {
        let unanswered =
            self.run.interventions.get(self.run.ending.as_ref().map_or(0, |it| it.interventions)..)?;
        let Intervention { action, by, reason, .. } = unanswered.last().filter(|it| it.step.is_none())?;
        let done = match action {
            Verb::Cancel => "cancelled",
            Verb::Reject => "rejected",
            Verb::Approve | Verb::Retry => return None,
        };
        Some(format!(
            "{done} by {by}{}",
            reason.as_deref().map(|it| format!(": {}", brief(it))).unwrap_or_default()
        ))
    }

    /// A lifecycle is planned on the graph in force, so its steps run under that.
    pub fn frame_of_step(&self) -> Cow<'_, Frame> {
        match (&self.frame.version, &self.task().kind) {
            (Some(_), TaskKind::Act(_)) => {
                Cow::Owned(Frame { data: self.frame.data.clone(), ..Frame::default() })
            }
            _ if self.task().activity().is_some_and(|it| it.reads_run) => {
                let locals = [(Text::from(RUN), self.readable_run())].into_iter().collect();
                Cow::Owned(Frame { locals: Some(Arc::new(locals)), ..self.frame.clone() })
            }
            _ => Cow::Borrowed(&self.frame),
        }
    }

    /// Before the action has ended, its reason is that of the last step that failed.
    fn readable_run(&self) -> Value {
        let of_step = || {
            self.run
                .steps
                .iter()
                .rev()
                .find_map(|it| Some(format!("{}: {}", it.operation, it.reason.as_ref()?)))
        };
        let reason = self.run.ending.as_ref().map_or_else(of_step, |it| it.reason.clone());
        let values = [
            Value::Text(self.run.id.clone()),
            reason.map_or(Value::Null, |it| Value::text(&it)),
            Value::Map(self.run.outputs.clone().unwrap_or_default()),
        ];
        Run::READABLE.into_iter().map(Text::from).zip(values).collect()
    }

    pub fn task(&self) -> &Task {
        &self.tasks[self.step]
    }
}

impl Frame {
    pub fn context(&self, subject: Option<EntityId>) -> Context {
        Context {
            this: subject,
            is_exact: true,
            policy: self.policy,
            inputs: self.inputs.clone(),
            locals: self.locals.clone().map(Value::Map),
            ..Context::default()
        }
    }
}

impl Task {
    fn new(subject: EntityId, kind: TaskKind) -> Self {
        Self { subject, kind, waits_for: 0, followers: Vec::new(), blocked_by: None }
    }

    pub fn of_act(node: NodeId, act: Act) -> Self {
        Self::new(if let Act::Link(relationship, _) = act { relationship } else { node }, TaskKind::Act(act))
    }

    pub fn of_activities(subject: EntityId, activities: &Arc<[Activity]>) -> Vec<Self> {
        (0..activities.len())
            .map(|at| Self::new(subject, TaskKind::Activity(activities.clone(), at)))
            .collect()
    }

    /// Those of a stored run. It fails when the activities would no longer take the same steps.
    pub fn of_steps(
        graph: &Graph,
        subject: EntityId,
        activities: &Arc<[Activity]>,
        steps: &[Step],
    ) -> Option<Vec<Self>> {
        let mut written = Self::of_activities(subject, activities).into_iter();
        let task_for = |step: &Step| match step.is_planned {
            true => {
                Some(Self::of_act(subject, graph.act_named(&step.operation, step.relationship.as_deref())?))
            }
            false => {
                written.next().filter(|task| task.activity().is_some_and(|it| it.label == step.operation))
            }
        };
        steps.iter().map(task_for).collect::<Option<_>>().filter(|_| written.next().is_none())
    }

    pub fn activity(&self) -> Option<&Activity> {
        if let TaskKind::Activity(activities, at) = &self.kind { activities.get(*at) } else { None }
    }

    /// Where its activity stands in the list.
    pub fn position(&self) -> Option<usize> {
        if let TaskKind::Activity(_, at) = self.kind { Some(at) } else { None }
    }

    /// The list and its position there, for use while the job changes.
    pub fn shared_activity(&self) -> Option<(Arc<[Activity]>, usize)> {
        if let TaskKind::Activity(activities, at) = &self.kind {
            Some((activities.clone(), *at))
        } else {
            None
        }
    }

    /// Its record, before it has run.
    pub fn step(&self, graph: &Graph) -> Step {
        let operation = match &self.kind {
            TaskKind::Act(act) => act.label(),
            TaskKind::Activity(activities, at) => activities[*at].label.clone(),
        };
        let relationship = (!graph.is_node(self.subject)).then(|| graph.key_of(self.subject));
        Step {
            operation,
            relationship,
            host: None,
            status: Status::Queued,
            exit_code: None,
            output: Text::default(),
            reason: None,
            started: None,
            ended: None,
            level: self.activity().map_or(0, |it| it.level),
            is_internal: self.activity().is_some_and(|it| it.kind.is_internal()),
            is_planned: false,
            calls_workflow: self
                .activity()
                .is_some_and(|it| it.kind.workflow_call().is_some() || it.kind.redeploys()),
            resumption: None,
        }
    }
}

impl Core {
    /// Puts a job that waits for no other into its node's queue.
    pub(in crate::decide) fn admit(&mut self, seq: u64) {
        let Some(job) = self.scheduler.get(seq) else { return };
        let node = job.node;
        let request_id = job.request_id;
        let now = self.header.now.engine;
        self.scheduler.enqueue(seq);
        self.scheduler.wake(node, now);
        if let Some(left) =
            self.scheduler.free_from(node).map(|until| (until - now) / 1000).filter(|left| *left > 0)
        {
            let name = self.program.graph.name_of(node).clone();
            self.progress(request_id, || {
                format!("{name}: waiting up to {left} s for an earlier operation that may still be running")
            });
        }
    }

    /// For a job whose next step needs a worker. It has passed the gate, and goes ahead of those that have not begun.
    pub(super) fn queue_again(&mut self, job: Box<Job>) {
        let seq = job.run.seq;
        self.scheduler.put(job);
        self.admit(seq);
        if !self.may_act && !self.settings.is_serving {
            self.leave_client(seq);
        }
    }

    /// Gives up the worker and the node until the step in hand can go on.
    pub(in crate::decide) fn set_aside(&mut self, mut job: Box<Job>) {
        job.is_parked = true;
        self.scheduler.vacate(&mut job, self.header.now.engine);
        self.scheduler.put(job);
    }

    /// Tells these steps that one which they wait for has succeeded.
    pub(in crate::decide) fn release(&mut self, followers: Vec<StepId>) {
        for (seq, step) in followers {
            let Some(job) = self.scheduler.get_mut(seq) else { continue };
            job.tasks[step].waits_for -= 1;
            if job.is_parked && job.step == step && job.task().waits_for == 0 {
                self.admit(seq);
            }
        }
    }

    /// Ends a run, and blocks whatever waited for the steps that it has left.
    pub(in crate::decide) fn close(&mut self, job: Box<Job>, status: Status, reason: Option<String>) {
        let culprit = job
            .tasks
            .get(job.step)
            .and_then(|it| it.blocked_by.clone())
            .unwrap_or_else(|| job.run.node.clone());
        let mut blocked = self.record_end(job, status, reason);
        while let Some((seq, step)) = blocked.pop() {
            let Some(follower) = self.scheduler.get_mut(seq) else { continue };
            follower.tasks[step].blocked_by = Some(culprit.clone());
            // One that has earlier steps left still takes those.
            if follower.is_parked
                && follower.step == step
                && let Some(follower) = self.scheduler.take(seq)
            {
                blocked.extend(self.record_end(follower, Status::Cancelled, Some(blocked_reason(&culprit))));
            }
        }
    }
}

pub fn blocked_reason(culprit: &str) -> String {
    format!("not run, because {culprit} did not succeed")
}
