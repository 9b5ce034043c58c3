//! Rebuilds the core from what was stored. Everything is matched by name, so the template may
//! have changed in between.

mod ready_state;
mod runs;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::execution::versions::EarlierVersions;
use super::fleets::Wiring;
use super::fleets::first_instances::rename_to_first_instances;
use super::{Core, GraphReplica, StoredIds};
use crate::compile::Program;
use crate::format::{
    Cause, Changes, Decision, DeploymentRecord, Entry, LifecycleState, NodeRecord, Now, RULES, RuntimeState,
    Startup, StateChange, StateEntry, WorkflowRecord,
};
use crate::tosca::template::NodeId;
use crate::value::Text;
pub use ready_state::ReadyState;

/// The stored state, with only the open part of history.
#[derive(Default)]
pub struct Stored {
    pub state: Changes,
    pub seen_ids: StoredIds,
    /// The earlier versions of the template under which executions have begun.
    pub versions: BTreeMap<u64, Arc<Program>>,
    /// From a standby: the nodes with their attributes, and the open decisions without a run. `state` then lacks the last two.
    pub replica: Option<GraphReplica>,
    pub repeated_decisions: Vec<Decision>,
}

/// The stored executions, which are taken back with their runs.
#[derive(Default)]
struct Executions {
    workflows: BTreeMap<u64, WorkflowRecord>,
    deployment: Option<DeploymentRecord>,
}

impl Stored {
    pub fn of(state: Changes) -> Self {
        Self { state, ..Self::default() }
    }

    /// Gets the versions that are needed beside `program`. An execution whose version is not to be had is cancelled.
    pub fn compile_versions(
        &mut self,
        program: &Program,
        mut compile: impl FnMut(u64) -> Option<Arc<Program>>,
    ) {
        let runs = self.state.history.iter().filter_map(|row| match &row.entry {
            Entry::Run(run) if run.trigger.is_some() && run.started.is_some() => Some(run.template),
            _ => None,
        });
        let workflows = self.state.state_entries.iter().filter_map(|(_, entry)| match entry {
            Some(StateEntry::Workflow(record)) => Some(record.template),
            _ => None,
        });
        let in_force = self
            .state
            .template
            .as_ref()
            .filter(|it| **it == program.bundle)
            .map(|_| self.state.header.template);
        // A run of format 1 does not name its version.
        let needed: BTreeSet<u64> =
            runs.chain(workflows).filter(|it| *it != 0 && Some(*it) != in_force).collect();
        self.versions = needed.into_iter().filter_map(|version| Some((version, compile(version)?))).collect();
    }

    pub fn has_deployment(&self) -> bool {
        self.state.state_entries.iter().any(|it| matches!(it.1, Some(StateEntry::Deployment(_))))
    }
    /// A policy that `program` lacks, with the halt, kept slot or pause that it has.
    pub fn brake_lost_by(&self, program: &Program) -> Option<(&Text, &'static str)> {
        let graph = &program.graph;
        let brakes = self.state.state_entries.iter().filter_map(|(_, entry)| match entry.as_ref()? {
            StateEntry::Failures { guard, halted, .. } if *halted != Some(false) => {
                Some((guard, "is halted"))
            }
            StateEntry::Guarded { guard, marks, .. } if marks.is_down => {
                Some((guard, "keeps the slot of a failed run"))
            }
            StateEntry::Pause(pause) => pause.scope.policy.as_ref().map(|it| (it, "is paused")),
            _ => None,
        });
        let policies: BTreeSet<&Text> =
            graph.service.policies.iter().map(|it| graph.name_of(it.entity)).collect();
        brakes.into_iter().find(|(name, _)| !policies.contains(name))
    }

    /// The nodes that Cuelight created and that `program` no longer has.
    pub fn abandoned_by<'a>(&'a self, program: &'a Program) -> impl Iterator<Item = &'a str> {
        let is_created = |record: &&NodeRecord| {
            !matches!(record.lifecycle_state, LifecycleState::Absent | LifecycleState::Adopted)
        };
        let graph = &program.graph;
        let is_scaled =
            |name: &str| graph.prototype_named(name).is_some_and(|it| !graph.service.is_found(it));
        let has_place = move |record: &NodeRecord| match &record.added {
            // One that was found stays as it is, also after it has been replaced.
            Some(addition) => {
                addition.index.is_none()
                    || is_scaled(&addition.template)
                    || graph.node_named(&record.node).is_some()
            }
            None => is_scaled(&record.node) || graph.node_named(&record.node).is_some(),
        };
        self.state
            .nodes
            .iter()
            .filter(is_created)
            .filter(move |it| !has_place(it))
            .map(|record| &*record.node)
    }
}

impl Core {
    /// For a new owner, whose predecessor's operations are no longer followed.
    pub fn open(program: Arc<Program>, mut stored: Stored, startup: &Startup) -> Self {
        let header = &mut stored.state.header;
        header.instance = startup.instance;
        header.engine = startup.epoch.map(|(_, engine)| engine);
        header.epoch = startup.epoch.map_or(header.epoch, |(epoch, _)| epoch);
        header.rules = RULES;
        let asleep = RuntimeState { settings: startup.settings, ..RuntimeState::default() };
        let mut core = Self::rebuild(program, stored, startup.now, startup.adopts, &asleep, false);
        if startup.adopts && !core.header.is_active && !core.has_deployment() {
            core.adopt_all();
        }
        // It holds the lock that its earlier processes held.
        if let Some(engine) = core.header.engine {
            core.forget_processes(engine);
        }
        core
    }

    /// With `adopts_new`, nodes that the stored template did not have are taken as started.
    /// With `is_warm`, the steps that are stored as running still are.
    pub fn rebuild(
        template: Arc<Program>,
        stored: Stored,
        now: Now,
        adopts_new: bool,
        runtime_state: &RuntimeState,
        is_warm: bool,
    ) -> Self {
        let Stored { mut state, seen_ids, versions, replica, repeated_decisions } = stored;
        let renamed = rename_to_first_instances(&mut state, &template.graph);
        let (program, attribute_store) = match replica {
            Some(replica) => (replica.program, Some(replica.attribute_store)),
            None => {
                let mut program = template.clone();
                Program::restore_nodes(&mut program, &state.nodes);
                (program, None)
            }
        };
        let mut core = Self::with_graph(template, program.clone(), runtime_state.settings, state.header);
        if let Some(attribute_store) = attribute_store {
            core.attribute_store.take_values_of(attribute_store);
            if !versions.is_empty() {
                state.attributes = core.attribute_store.records(&program.graph);
            }
        }
        core.out.commit.changes = renamed;
        core.silences.watch_all(&program);
        core.earlier_versions = EarlierVersions::new(versions, &state);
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
        let strangers =
            state.attributes.iter().map(|it| &it.node).chain(state.nodes.iter().map(|it| &it.node));
        core.out.commit.changes.forgotten.extend(strangers.filter(|it| graph.keyed(it).is_none()).cloned());
        for reason in core.attribute_store.restore(graph, state.attributes) {
            core.handle_notice(Cause::InvalidValue, reason);
        }
        let executions = core.restore_state_entries(state.state_entries);
        core.begin_following();
        if is_warm {
            core.attribute_store.temporal.last_seen.import(graph, runtime_state, now.engine);
        }
        let known = core.restore_nodes(state.nodes, state.header.template);
        graph.nodes().filter(|node| !known.contains(node)).for_each(|node| core.begin_node(node, adopts_new));
        graph.nodes().filter(|it| it.is_added()).for_each(|node| core.watch_for_silence(node));
        drop(program);
        if core.header.template != state.header.template && core.header.is_active {
            if adopts_new {
                core.populate(true);
            }
            core.review_links(false);
            core.update_links(Wiring::Assume);
        }
        core.review_links(true);
        core.run_groups.restore(state.run_groups);
        for decision in repeated_decisions {
            core.restore_repeated_decision(decision);
        }
        core.restore_history(state.history, &state.event_data.into_iter().collect(), executions, is_warm);
        if !is_warm && core.step_waits.is_any_verifying() {
            core.header.deaf_time += (now.engine - state.header.now.engine).max(0);
        }
        core
    }

    /// Returns the nodes that have a record.
    fn restore_nodes(&mut self, records: Vec<NodeRecord>, template: u64) -> foldhash::HashSet<NodeId> {
        let mut known = foldhash::HashSet::default();
        let mut leaving = BTreeSet::new();
        for record in records {
            match self.program.graph.keyed(&record.node) {
                Some(node) if self.program.graph.is_node(node) => {
                    self.lifecycle_states.restore_node(node, &record, template);
                    self.scheduler.hold(node, record.held_until);
                    self.scheduler.set_process(node, record.process);
                    leaving.extend(self.program.graph.is_removed(node).then_some(node));
                    known.insert(node);
                }
                Some(relationship) => {
                    self.lifecycle_states.restore_relationship(relationship, record.done);
                    if self.program.graph.link_of(relationship).is_some_and(|it| it.is_leaving) {
                        self.added_node_runs.note_due_first(relationship);
                    }
                }
                None => {}
            }
        }
        for node in leaving {
            self.added_node_runs.note_due(node);
        }
        known
    }

    fn restore_state_entries(&mut self, state_entries: Vec<StateChange>) -> Executions {
        let mut executions = Executions::default();
        let mut deferred = Vec::new();
        for (key, state_entry) in
            state_entries.into_iter().filter_map(|(key, state_entry)| Some((key, state_entry?)))
        {
            let has_place = match &state_entry {
                StateEntry::Guarded { .. }
                | StateEntry::Keyed { .. }
                | StateEntry::Firing { .. }
                | StateEntry::Failures { .. } => self.guards.restore(
                    &crate::graph::View::new(&self.program.graph, &self.attribute_store),
                    &state_entry,
                ),
                StateEntry::ActiveAlert(alert) => {
                    self.attribute_store.set_alert(
                        &self.program.graph,
                        &alert.fingerprint,
                        Some(alert.clone()),
                    );
                    continue;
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
                StateEntry::Message(_) | StateEntry::Incident { .. } | StateEntry::Dropped { .. } => {
                    self.restore_for_channel(&state_entry)
                }
                StateEntry::Trouble { policy, reason } => self.restore_trouble(policy, reason),
                StateEntry::EarlyAlert(alert) => {
                    self.keep_early_alert(*alert.clone());
                    continue;
                }
                StateEntry::Redeployment(record) => {
                    self.restore_redeployment(*record.clone());
                    continue;
                }
                StateEntry::Scaled { template, next, is_populated } => {
                    self.restore_counter(template, *next, *is_populated);
                    continue;
                }
                StateEntry::Deferred(envelope) => {
                    deferred.push(envelope.clone());
                    continue;
                }
                StateEntry::Spooled { spool, number, id } => {
                    self.spooled.restore(*spool, *number, *id);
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

        self.deferred.restore(deferred);
        executions
    }
}
