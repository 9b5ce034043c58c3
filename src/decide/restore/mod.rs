//! Rebuilds the core from what was stored. Everything is matched by name, so the template may
//! have changed in between.

mod runs;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Core, SeenId};
use crate::compile::Program;
use crate::format::{
    Cause, Changes, DeployedVersions, DeploymentRecord, LifecycleState, NodeRecord, Now, RULES, RuntimeState,
    Startup, StateChange, StateEntry, WorkflowRecord,
};
use crate::tosca::template::NodeId;

pub(super) use runs::reaction_link;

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
    pub fn has_deployment(&self) -> bool {
        self.state.state_entries.iter().any(|it| matches!(it.1, Some(StateEntry::Deployment(_))))
    }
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
}
