//! Rebuilds the core from what was stored. Everything is matched by name, so the template may
//! have changed in between.

use std::sync::Arc;

use foldhash::HashMap;

use super::chains::Chain;
use super::execution::jobs::{Frame, Job, JobKind, Task};
use super::execution::outputs::reaction_tasks;
use super::execution::runs::end_run;
use super::{Core, SeenId};
use crate::compile::Program;
use crate::format::{
    CUT_OFF, Cause, Changes, Decision, Entry, LifecycleState, NodeRecord, Now, Outcome, RULES, Row, Run,
    RunSummary, RuntimeState, Startup, StateChange, StateEntry, Status,
};
use crate::graph::LinkOperation;
use crate::tosca::template::NodeId;
use crate::value::Text;

/// The stored state, with only the open part of history.
#[derive(Default)]
pub struct Stored {
    pub state: Changes,
    pub seen_ids: Vec<SeenId>,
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
        if startup.adopts && !core.header.is_active {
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
        (core.header.now, core.scheduler.is_stopping) = (now, runtime_state.is_stopping);
        if state.template.as_ref() != Some(&program.bundle) {
            core.note_new_template();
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
        core.restore_state_entries(state.state_entries);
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
            core.scheduler.hold(node, record.held_until);
            core.scheduler.set_process(node, record.process);
        }
        let new_nodes: Vec<NodeId> = graph.nodes().filter(|node| !is_known[*node]).collect();
        if is_warm {
            core.attribute_store.temporal.last_seen.import(graph, runtime_state, &new_nodes, now.engine);
        }
        for node in new_nodes {
            core.scheduler.changed_records.insert(node);
            if adopts_new {
                core.set_lifecycle_state(node, LifecycleState::Adopted, "started");
            }
        }
        core.run_groups.restore(state.run_groups);
        core.restore_history(state.history, &state.event_data.into_iter().collect(), is_warm);
        core
    }

    fn restore_state_entries(&mut self, state_entries: Vec<StateChange>) {
        for (key, state_entry) in
            state_entries.into_iter().filter_map(|(key, state_entry)| Some((key, state_entry?)))
        {
            let has_place = match &state_entry {
                StateEntry::Guarded { .. } | StateEntry::Firing { .. } | StateEntry::Failures { .. } => {
                    self.restore_guard_state_entry(&state_entry)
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
                StateEntry::Pause(pause) => {
                    self.pauses.insert(pause.clone());
                    continue;
                }
            };
            if has_place.is_none() {
                self.note((key, None));
            }
        }
        self.order_firings();
    }

    fn restore_history(&mut self, rows: Vec<Row>, event_data: &HashMap<u64, Text>, is_warm: bool) {
        let program = self.program.clone();
        let graph = &program.graph;
        // A firing stands just before its run.
        let (mut firing, mut waiting) = (None, Vec::new());
        for row in rows {
            match (row.entry, firing.take()) {
                (Entry::Decision(decision), _) if decision.run.is_some() => firing = Some(decision),
                (Entry::Decision(decision), _) => {
                    let trigger = program.matcher.find_trigger(graph, &decision.policy, &decision.trigger);
                    match trigger.zip(graph.node_named(&decision.node)) {
                        Some(key) => self.decision_log.restore(key, decision),
                        None => self.keep(Entry::Decision(decision), false),
                    }
                }
                (Entry::Run(run), None) => self.restore_other(run),
                (Entry::Run(run), Some(decision)) => {
                    let data = row.data.and_then(|key| Some((key, event_data.get(&key)?.clone())));
                    match self.action_job(run, decision, data) {
                        Ok(job) if is_warm && job.run.status == Status::Running => self.carry_on(job),
                        Ok(job) => waiting.extend(self.revive(job)),
                        Err(parts) => self.abandon(parts.0, Some(parts.1), row.data),
                    }
                }
                (Entry::Notice(_), _) => {}
            }
        }
        // The runs that were cut off have their slots by now.
        for job in waiting {
            let (node, seq, has_begun) = (job.node, job.run.seq, job.run.started.is_some());
            if self.enter_gate(job) {
                self.requeue(node, seq, has_begun);
            }
        }
    }

    /// The job of a trigger's stored run. It fails when the trigger would no longer run the same there.
    pub(super) fn action_job(
        &self,
        mut run: Run,
        decision: Decision,
        data: Option<(u64, Text)>,
    ) -> Result<Box<Job>, Box<(Run, Decision)>> {
        let matcher = &self.program.matcher;
        let Some((id, node)) = self.program.place_of(&decision, &run) else {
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
        let mut job = Job::new(run, node, kind, Task::of_activities(node, &trigger.action));
        (job.frame, job.guards) = (frame, guards);
        Ok(job)
    }

    /// Gives the job back if it goes on. One that was running does so only where a guard asks for that.
    fn revive(&mut self, mut job: Box<Job>) -> Option<Box<Job>> {
        let is_shadowed = job.guards.iter().any(|it| self.program.matcher.guards[*it].is_shadow);
        let is_edited = job.run.started.is_none()
            && job.run.definition != job.trigger().map(|it| self.program.matcher.triggers[it].definition());
        if !is_shadowed
            && !is_edited
            && (job.run.status == Status::Queued
                || self.prepare_retry(&mut job, Status::Interrupted, CUT_OFF))
        {
            return Some(job);
        }
        let data_key = job.data_key();
        let decision = if let JobKind::Action { decision, .. } = job.kind { Some(*decision) } else { None };
        self.abandon(job.run, decision, data_key);
        None
    }

    /// Of the runs that no trigger started, only `target_changed` has nobody to start it again.
    fn restore_other(&mut self, run: Run) {
        let graph = &self.program.graph;
        let is_reaction = run.status == Status::Queued && run.lifecycle.is_none() && run.workflow.is_none();
        let link =
            run.steps.first().and_then(|step| graph.link_of(graph.keyed(step.relationship.as_ref()?)?));
        match link.filter(|link| is_reaction && graph.implements(link, LinkOperation::TargetChanged)) {
            Some(link) => {
                let (node, seq) = (link.source, run.seq);
                self.scheduler.put(Job::new(
                    run,
                    node,
                    JobKind::Reaction,
                    reaction_tasks(node, link.relationship),
                ));
                self.requeue(node, seq, false);
            }
            None => self.abandon(run, None, None),
        }
    }

    fn requeue(&mut self, node: NodeId, seq: u64, has_begun: bool) {
        self.scheduler.enqueue(node, seq, has_begun);
        if self.settings.is_serving {
            self.scheduler.wake(node, self.header.now.engine);
        }
    }

    /// Ends a run that cannot go on.
    fn abandon(&mut self, mut run: Run, decision: Option<Decision>, data_key: Option<u64>) {
        let (status, reason) = match (run.status, run.lifecycle.is_some() || run.workflow.is_some()) {
            (Status::Running, _) => (Status::Interrupted, CUT_OFF),
            (_, true) => (Status::Cancelled, "the engine stopped before its turn"),
            (_, false) => (Status::Cancelled, "the template changed before its turn"),
        };
        let was_in_a_step = run.steps.iter().any(|step| step.status == Status::Running);
        end_run(&mut run, status, Some(reason.to_owned()), self.header.now.wall);
        if let Some(decision) = decision {
            // It never fired, so a repeat of its alert may ask again.
            let (graph, matcher) = (&self.program.graph, &self.program.matcher);
            let key = matcher
                .find_trigger(graph, &decision.policy, &decision.trigger)
                .zip(graph.node_named(&decision.node));
            if let (Some(alert), Some(key), Outcome::AwaitingApproval) = (&run.alert, key, decision.outcome) {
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
                self.raise_run_event(&run, node, None);
            }
            (Some(node), Some(_)) if was_in_a_step => self.mark_failed(node),
            _ => {}
        }
        self.end_handler(&run, Chain { depth: run.depth + 1, request_id: None });
        self.publish_end(run, data_key);
    }
}
