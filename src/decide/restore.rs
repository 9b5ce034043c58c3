//! Rebuilds the core from what was stored. Everything is matched by name, so the template may
//! have changed in between.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::chains::Chain;
use super::execution::jobs::{Frame, Job, JobKind, Task};
use super::execution::join_barriers::Caller;
use super::execution::outputs::reaction_tasks;
use super::execution::runs::end_run;
use super::{Core, SeenId};
use crate::compile::Program;
use crate::format::{
    CUT_OFF, Cause, Changes, Decision, DeployedVersions, DeploymentRecord, Entry, LifecycleState, NodeRecord,
    Now, RULES, Row, Run, RunSummary, RuntimeState, Startup, StateChange, StateEntry, Status, WorkflowRecord,
};
use crate::graph::{Graph, Link, LinkOperation};
use crate::tosca::template::{ActivityKind, NodeId};
use crate::value::Text;

/// The stored state, with only the open part of history.
#[derive(Default)]
pub struct Stored {
    pub state: Changes,
    pub seen_ids: Vec<SeenId>,
}

/// The stored executions, which are taken back with their runs.
#[derive(Default)]
struct Executions {
    workflows: BTreeMap<u64, WorkflowRecord>,
    deployment: Option<DeploymentRecord>,
}

impl Stored {
    /// The nodes that Cuelight created and that `program` no longer has.
    pub fn abandoned_by<'a>(&'a self, program: &'a Program) -> impl Iterator<Item = &'a str> {
        let is_created = |record: &&NodeRecord| {
            !matches!(record.lifecycle_state, LifecycleState::Absent | LifecycleState::Adopted)
        };
        let names = self.state.nodes.iter().filter(is_created).map(|record| &*record.node);
        names.filter(|name| program.graph.node_named(name).is_none())
    }
}

impl Core {
    /// For a new owner, whose predecessor's operations are no longer followed.
    pub fn open(program: Arc<Program>, mut stored: Stored, startup: &Startup) -> Self {
        let header = &mut stored.state.header;
        (header.instance, header.engine) = (startup.instance, startup.epoch.map(|(_, engine)| engine));
        header.epoch = startup.epoch.map_or(header.epoch, |(epoch, _)| epoch);
        header.rules = RULES;
        let asleep = RuntimeState { settings: startup.settings, ..RuntimeState::default() };
        let mut core = Self::rebuild(program, stored, startup.now, startup.adopts, &asleep, false);
        if startup.adopts && !core.header.is_active && !core.has_deployment() {
            core.adopt_all();
        }
        // It holds the lock that its earlier processes held.
        core.header.engine.into_iter().for_each(|engine| core.forget_processes(engine));
        core
    }

    /// With `adopts_new`, nodes that the stored template did not have are taken as started.
    /// With `is_warm`, the steps that are stored as running still are.
    pub fn rebuild(
        program: Arc<Program>,
        stored: Stored,
        now: Now,
        adopts_new: bool,
        runtime_state: &RuntimeState,
        is_warm: bool,
    ) -> Self {
        let Stored { state, seen_ids } = stored;
        let mut core = Self::new(program.clone(), runtime_state.settings, state.header);
        let graph = &program.graph;
        core.header.now = now;
        core.scheduler.set_stopping(runtime_state.is_stopping);
        match &state.template {
            Some(stored) if *stored == program.bundle => {}
            // The scripts are recorded as they stand, under the same version.
            Some(stored) if stored.lacks_only_scripts_of(&program.bundle) => {
                core.out.commit.changes.template = Some(program.bundle.clone())
            }
            _ => core.note_new_template(),
        }
        core.seen.restore(seen_ids);
        for record in state.attributes {
            let (Some(node), label) = (graph.keyed(&record.node), format!("{}.{}", record.node, record.name))
            else {
                core.out.commit.changes.forgotten.push(record.node);
                continue;
            };
            if let Err(why) = core.attribute_store.restore(graph, node, record) {
                core.handle_notice(
                    Cause::InvalidValue,
                    format!("{label}: the stored value no longer fits: {why}"),
                );
            }
        }
        let executions = core.restore_state_entries(state.state_entries);
        let mut is_known = vec![false; graph.nodes().len()];
        for record in state.nodes {
            let Some(node) = graph.keyed(&record.node) else {
                core.out.commit.changes.forgotten.push(record.node);
                continue;
            };
            if !graph.nodes().contains(&node) {
                core.lifecycle_states.done.insert(node, record.done);
                continue;
            }
            (is_known[node], core.lifecycle_states.nodes[node], core.lifecycle_states.has_failed[node]) =
                (true, record.lifecycle_state, record.has_failed);
            // Format 1 does not say what a node was deployed from.
            let is_created =
                !matches!(record.lifecycle_state, LifecycleState::Absent | LifecycleState::Adopted);
            core.lifecycle_states.versions[node] =
                record.deployed.or(is_created.then_some(DeployedVersions::both(state.header.template)));
            core.lifecycle_states.changed.extend((is_created && record.deployed.is_none()).then_some(node));
            core.scheduler.hold(node, record.held_until);
            core.scheduler.set_process(node, record.process);
        }
        let new_nodes: Vec<NodeId> = graph.nodes().filter(|node| !is_known[*node]).collect();
        if is_warm {
            core.attribute_store.temporal.last_seen.import(graph, runtime_state, &new_nodes, now.engine);
        }
        for node in new_nodes {
            core.lifecycle_states.changed.insert(node);
            if adopts_new {
                core.set_lifecycle_state(node, LifecycleState::Adopted, "started");
            }
        }
        core.run_groups.restore(state.run_groups);
        core.restore_history(state.history, &state.event_data.into_iter().collect(), executions, is_warm);
        core
    }

    fn restore_state_entries(&mut self, state_entries: Vec<StateChange>) -> Executions {
        let (mut executions, mut deferred) = (Executions::default(), Vec::new());
        for (key, state_entry) in
            state_entries.into_iter().filter_map(|(key, state_entry)| Some((key, state_entry?)))
        {
            let has_place = match &state_entry {
                StateEntry::Guarded { .. } | StateEntry::Firing { .. } | StateEntry::Failures { .. } => {
                    self.guards.restore(&state_entry)
                }
                StateEntry::Window { .. } | StateEntry::Bucket { .. } | StateEntry::Held { .. } => {
                    self.attribute_store.temporal.restore(&self.program.graph, &state_entry)
                }
                StateEntry::Timer { timer, rule, due } => self.restore_timer(timer, rule, *due),
                StateEntry::Silence { policy, trigger, node } => self.restore_silence(policy, trigger, node),
                StateEntry::SpanReached { policy, trigger, node, time } => {
                    self.restore_span(policy, trigger, node, *time)
                }
                StateEntry::Alert { identity, seen, fired } => {
                    self.restore_alert(identity, *seen, fired);
                    continue;
                }
                StateEntry::Workflow(record) => {
                    executions.workflows.insert(record.id, WorkflowRecord::clone(record));
                    continue;
                }
                StateEntry::Deployment(record) => {
                    executions.deployment = Some(record.clone());
                    continue;
                }
                StateEntry::Deferred(envelope) => {
                    deferred.push(envelope.clone());
                    continue;
                }
                StateEntry::Pause(pause) => {
                    self.pauses.insert(pause.clone());
                    continue;
                }
            };
            if has_place.is_none() {
                self.note((key, None));
            }
        }
        self.guards.order_firings();
        self.deferred.restore(deferred);
        executions
    }

    fn restore_history(
        &mut self,
        rows: Vec<Row>,
        event_data: &HashMap<u64, Text>,
        executions: Executions,
        is_warm: bool,
    ) {
        let program = self.program.clone();
        let graph = &program.graph;
        let mut workflows = executions.workflows.into_values().peekable();
        // A firing stands just before its run.
        let (mut firing, mut jobs, mut edited) = (None, BTreeMap::new(), Vec::new());
        for row in rows {
            while let Some(record) = workflows.next_if(|it| it.id < row.entry.seq()) {
                edited.extend(self.restore_workflow(record, &mut jobs).err());
            }
            match (row.entry, firing.take()) {
                (Entry::Decision(decision), _) if decision.run.is_some() => firing = Some(decision),
                (Entry::Decision(decision), _) => {
                    let trigger = program.matcher.find_trigger(graph, &decision.policy, &decision.trigger);
                    match trigger.zip(graph.node_named(&decision.node)) {
                        Some(key) => self.decision_log.restore(key, decision),
                        None => self.keep(Entry::Decision(decision), false),
                    }
                }
                (Entry::Run(run), None) => match self.other_job(run) {
                    Ok(job) => _ = jobs.insert(job.run.seq, job),
                    Err(run) => self.abandon(*run, None, None),
                },
                (Entry::Run(run), Some(decision)) => {
                    let data = row.data.and_then(|key| Some((key, event_data.get(&key)?.clone())));
                    match self.action_job(run, decision, data).and_then(|job| self.unless_edited(job)) {
                        Ok(job) => _ = jobs.insert(job.run.seq, job),
                        Err(parts) => self.abandon(parts.0, Some(parts.1), row.data),
                    }
                }
                (Entry::Notice(_), _) => {}
            }
        }
        workflows.for_each(|record| edited.extend(self.restore_workflow(record, &mut jobs).err()));
        self.take_jobs_back(jobs, executions.deployment, is_warm);
        edited.into_iter().for_each(|record| self.abandon_workflow(*record));
    }

    /// The runs that have begun get their slots before those that wait.
    fn take_jobs_back(
        &mut self,
        jobs: BTreeMap<u64, Box<Job>>,
        deployment: Option<DeploymentRecord>,
        is_warm: bool,
    ) {
        let (mut waiting, mut callers) = (Vec::new(), Vec::new());
        jobs.values().for_each(|job| self.register(job));
        for (seq, mut job) in jobs {
            job.step =
                job.run.steps.iter().position(|it| it.status != Status::Succeeded).unwrap_or(job.tasks.len());
            if job.run.status == Status::Queued || job.was_held_back() {
                waiting.push(job);
                continue;
            }
            self.take_slots(&mut job);
            if job.run.is_outside() && is_warm {
                job.is_outside = true;
                self.scheduler.occupy(&mut job);
                self.causation_depths.enter(&job.run, job.chain());
                self.scheduler.put(job);
            } else if job.run.is_outside() {
                waiting.extend(self.interrupt(job));
            } else if job.run.steps.get(job.step).is_some_and(|it| it.status == Status::Running) {
                let is_inline =
                    job.task().activity().is_some_and(|it| matches!(it.kind, ActivityKind::Inline(_)));
                let join_barrier = job.run.join_barrier.filter(|_| is_inline);
                callers.extend(job.callee.is_none().then_some(Caller { seq, join_barrier }));
                self.set_aside(job);
            } else {
                waiting.push(job);
            }
        }
        // Its locks must stand before the waiting runs come to the gate.
        deployment
            .filter(|_| self.settings.is_serving)
            .into_iter()
            .for_each(|it| self.restore_deployment(it));
        waiting.sort_by_key(|job| (job.was_held_back(), job.run.seq));
        for job in waiting {
            let (node, seq) = (job.node, job.run.seq);
            if self.restore_at_gate(job) {
                self.scheduler.enqueue(seq);
                if self.settings.is_serving {
                    self.scheduler.wake(node, self.header.now.engine);
                }
            }
        }
        callers.into_iter().for_each(|caller| self.await_workflow(caller));
    }

    /// For a job whose step was running when its engine died. It is given back only where a guard asks for a retry.
    fn interrupt(&mut self, mut job: Box<Job>) -> Option<Box<Job>> {
        if self.prepare_retry(&mut job, Status::Interrupted, CUT_OFF) {
            return Some(job);
        } else if job.run.steps[job.step].is_planned {
            self.mark_failed(job.node);
        }
        self.close(job, Status::Interrupted, Some(CUT_OFF.to_owned()));
        None
    }

    /// The job of a trigger's stored run. It fails when the trigger would no longer run the same there.
    pub(super) fn action_job(
        &self,
        mut run: Run,
        decision: Decision,
        data: Option<(u64, Text)>,
    ) -> Result<Box<Job>, Box<(Run, Decision)>> {
        let matcher = &self.program.matcher;
        let tasks_at = |(id, node): (usize, NodeId)| {
            Some((
                id,
                node,
                Task::of_steps(&self.program.graph, node, &matcher.triggers[id].action, &run.steps)?,
            ))
        };
        let Some((id, node, tasks)) = self.program.place_of(&decision, &run).and_then(tasks_at) else {
            return Err(Box::new((run, decision)));
        };
        let trigger = &matcher.triggers[id];
        let mut guards = self.guards_over(trigger, node);
        guards.extend(run.guards.iter().filter_map(|name| matcher.guard_named(name)));
        guards.sort_unstable();
        guards.dedup();
        run.guards = guards.iter().map(|it| matcher.guards[*it].name.clone()).collect();
        let (data_key, data) = data.unzip();
        let kind = JobKind::Action { trigger: id, decision: Box::new(decision), data_key };
        let frame =
            Frame { data: data.unwrap_or_default(), policy: Some(trigger.policy), ..Frame::default() };
        let mut job = Job::new(run, node, kind, tasks);
        (job.frame, job.guards) = (frame, guards);
        Ok(job)
    }

    /// A run that has not begun stands for the trigger and the code that it was made under.
    fn unless_edited(&self, mut job: Box<Job>) -> Result<Box<Job>, Box<(Run, Decision)>> {
        let (matcher, Some(trigger)) = (&self.program.matcher, job.trigger()) else { return Ok(job) };
        let is_shadowed = job.guards.iter().any(|it| matcher.guards[*it].is_shadow);
        let code = self.program.code_of(trigger, job.node);
        // A run of format 1 has no hash of its code, and gets that of the code as it stands.
        let is_edited = *job.run.code.get_or_insert(code) != code
            || job.run.definition != Some(matcher.triggers[trigger].definition());
        let is_void =
            job.run.status == Status::Queued && (is_shadowed || (is_edited && job.run.started.is_none()));
        match job.kind {
            JobKind::Action { decision, .. } if is_void => Err(Box::new((job.run, *decision))),
            _ => Ok(job),
        }
    }

    /// The job of a stored run that no trigger started. A deployment is planned anew instead.
    fn other_job(&mut self, run: Run) -> Result<Box<Job>, Box<Run>> {
        match reaction_link(&self.program.graph, &run) {
            Some(link) => Ok(Job::new(
                run,
                link.source,
                JobKind::Reaction,
                reaction_tasks(link.source, link.relationship),
            )),
            None => self.workflow_job(run),
        }
    }

    /// Ends a run that cannot go on.
    fn abandon(&mut self, mut run: Run, decision: Option<Decision>, data_key: Option<u64>) {
        let is_of_stored_execution =
            run.lifecycle.is_none() && (run.workflow.is_none() || run.parent.is_some());
        let (status, reason) = match (run.status, !is_of_stored_execution) {
            (Status::Running, false) if !run.is_outside() => {
                (Status::Cancelled, "the template changed before its end")
            }
            (Status::Running, _) => (Status::Interrupted, CUT_OFF),
            (_, true) => (Status::Cancelled, "the engine stopped before its turn"),
            (_, false) => (Status::Cancelled, "the template changed before its turn"),
        };
        let (was_in_a_step, chain) =
            (run.is_outside(), Chain { depth: run.depth + 1, root: 0, request_id: None });
        end_run(&mut run, status, Some(reason.to_owned()), self.header.now.wall);
        if let Some(decision) = decision {
            // It never acted, so a repeat of its alert may fire again.
            let (graph, matcher) = (&self.program.graph, &self.program.matcher);
            let key = matcher
                .find_trigger(graph, &decision.policy, &decision.trigger)
                .zip(graph.node_named(&decision.node));
            if let (Some(alert), Some(key), None) = (&run.alert, key, run.started) {
                self.alerts.unmark(alert, key);
            }
            let summary = Some(RunSummary { id: run.id.clone(), status });
            self.keep(Entry::Decision(Decision { run: summary, ..decision }), false);
        }
        match (self.program.graph.node_named(&run.node), run.lifecycle) {
            (Some(node), None) if run.trigger.is_some() => {
                let guards = run.guards.iter().filter(|_| status == Status::Interrupted);
                let guards: Vec<_> =
                    guards.filter_map(|name| self.program.matcher.guard_named(name)).collect();
                self.judge_run(&guards, node, status);
                self.raise_run_event(&run, node, chain);
            }
            (Some(node), Some(_)) if was_in_a_step => self.mark_failed(node),
            _ => {}
        }
        self.end_handler(&run, chain);
        self.end_workflow_run(&run);
        self.publish_end(run, data_key);
    }
}

/// The relationship whose `target_changed` the run is, if it is one and the graph still has that.
pub(super) fn reaction_link<'a>(graph: &'a Graph, run: &Run) -> Option<&'a Link> {
    let step = run.steps.first().filter(|_| run.lifecycle.is_none() && run.workflow.is_none())?;
    graph
        .link_of(graph.keyed(step.relationship.as_ref()?)?)
        .filter(|link| graph.implements(link, LinkOperation::TargetChanged))
}
