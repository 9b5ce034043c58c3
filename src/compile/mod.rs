//! Triggers compiled once and indexed by event, so that an event costs only what it touches.

mod actions;
mod channels;
mod condition;
mod definitions;
mod fleets;
mod guards;
mod index;
mod mapping;
mod never_fires;
mod node_expression;
mod probes;
mod program;
mod routes;
mod settings;
mod sources;
mod targets;
mod timers;

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use index_vec::IndexVec;

pub use actions::operation_for;
pub use channels::{Channel, Medium};
pub use fleets::{Fleet, FleetSource, Item};
pub use guards::{Guard, GuardId, WhileOpen};
pub use mapping::{Mapping, Outside};
pub use node_expression::NodeExpression;
pub use probes::{Probe, ProbeKind};
pub use program::{Program, Purpose};
pub use sources::{PayloadSource, Signature};
pub use timers::{Timer, TimerSchedule};

use crate::graph::{Binder, Graph, Names, TemporalOp, TemporalState};
use crate::tosca::diagnostics::Problems;
use crate::tosca::expr::Formula;
use crate::tosca::template::{Activity, DISCOVERY_TYPE, EntityId, NodeId, Operation, Schedule};
use crate::value::{EventData, Table, Text};
use condition::Condition;
use node_expression::Moment;
use routes::Routes;
use settings::{Settings, is_of_type};
use targets::TargetSet;

index_vec::define_index_type! {
    /// Triggers are numbered in template order.
    pub struct TriggerId = u32;
}

type Triggers = IndexVec<TriggerId, Trigger>;

/// The engine's own events begin with this.
pub const ENGINE_EVENTS: &str = "cuelight.";

/// Followed by an event's name, this is raised when the last run that it started ends.
pub const HANDLED_EVENTS: &str = "cuelight.handled.";

/// Followed by an attribute's name, this is raised when its value changes.
pub const ATTRIBUTE_EVENTS: &str = "cuelight.attribute.";

pub struct Matcher {
    pub triggers: Triggers,
    routes: Routes,
    pub by_name: HashMap<Text, Vec<TriggerId>>,
    /// By event name, the nodes and prototypes that map that notification's data to attributes, in order.
    pub notifications: Table<Vec<(NodeId, Arc<Operation>)>>,
    /// When false, the engine need not raise its own events at all.
    pub hears_engine: bool,
    /// The triggers on an attribute's change whose condition has a `held_for`.
    pub span_triggers: Vec<TriggerId>,
    pub guards: IndexVec<GuardId, Guard>,
    pub fleets: Vec<Fleet>,
    /// The `remove_first` of each scaled template that has one.
    pub removal_orders: HashMap<NodeId, NodeExpression>,
    pub timers: Vec<Timer>,
    pub sources: Vec<PayloadSource>,
    pub probes: Vec<Probe>,
    pub channels: Vec<Channel>,
    /// Empty, and ready to keep what the conditions look back on.
    pub temporal: TemporalState,
}

pub struct Trigger {
    pub policy: EntityId,
    pub name: Text,
    pub event: Text,
    pub schedule: Schedule,
    pub target_set: Arc<TargetSet>,
    pub condition: Option<Condition>,
    /// It tests the silence of its own event, so it is also evaluated after this many milliseconds of that.
    pub silence: Option<i64>,
    /// Each governs it on those of its targets that are the guard's too.
    pub guards: Vec<GuardId>,
    pub written_condition: Option<Arc<Formula>>,
    definition: OnceLock<u32>,
    /// The address of some node's interfaces, and the hash of what the action runs with those.
    code: OnceLock<(usize, u32)>,
    pub action: Arc<[Activity]>,
    /// A run of it starts only when the one before it on the node has ended, although that may give the node up.
    pub is_serial: bool,
    /// For each operation that some targets lack: its name, and those targets in order.
    gaps: Vec<(Text, Arc<[NodeId]>)>,
}

/// What the index needs to know of an event.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub name: &'a str,
    pub nodes: Option<&'a [NodeId]>,
    /// With `None`, triggers that need other data are visited too.
    pub data: Option<&'a EventData<'a>>,
}

impl Matcher {
    fn compile(graph: &Graph, names: &mut Names, problems: &mut Problems) -> Self {
        let mut binder = Binder::new(graph, names, problems);
        let mut target_sets = targets::TargetSets::default();
        let mut gaps = actions::Gaps::default();
        let mut triggers = Triggers::new();
        let mut guards = Vec::new();
        let mut timers = Vec::new();
        let mut fleets = Vec::new();
        let mut removal_orders = HashMap::default();
        let mut temporal = TemporalState::default();
        let mut counts_engine_events = false;
        let mut span_triggers = Vec::new();
        let mut sources = Vec::new();
        let mut probes = Vec::new();
        let mut channels = Vec::new();
        for policy in &graph.service.policies {
            let targets = target_sets.targets(graph, policy);
            if is_of_type(graph, policy, guards::GUARD_TYPE) {
                guards.push((
                    policy,
                    targets.clone(),
                    triggers.len()..triggers.len() + policy.triggers.len(),
                ));
            } else if is_of_type(graph, policy, timers::TIMER_TYPE) {
                timers.extend(Timer::compile(Settings { policy, graph, binder: &mut binder }));
            } else if is_of_type(graph, policy, sources::SOURCE_TYPE) {
                sources.push(PayloadSource::compile(Settings { policy, graph, binder: &mut binder }));
            } else if is_of_type(graph, policy, probes::PROBE_TYPE) {
                probes
                    .extend(Probe::compile(Settings { policy, graph, binder: &mut binder }, targets.clone()));
            } else if is_of_type(graph, policy, channels::CHANNEL_TYPE) {
                channels.extend(Channel::compile(Settings { policy, graph, binder: &mut binder }));
            } else if is_of_type(graph, policy, DISCOVERY_TYPE) {
                fleets.extend(Fleet::compile(Settings { policy, graph, binder: &mut binder }));
            } else if let Some(scaled) =
                graph.service.scaled.iter().find(|it| it.policy == Some(policy.entity))
            {
                let settings = &mut Settings { policy, graph, binder: &mut binder };
                let order = NodeExpression::compile(
                    settings,
                    &["remove_first"],
                    &[scaled.prototype],
                    (Moment::Change, false),
                );
                removal_orders.extend(order.map(|it| (scaled.prototype, it)));
            }
            for written in &policy.triggers {
                let target_set = target_sets.of(graph, &targets, written, binder.problems);
                let hears_results = written.event.starts_with(HANDLED_EVENTS)
                    || ["cuelight.>", "cuelight.*."].iter().any(|it| written.event.starts_with(it));
                if let Some(condition) =
                    written.condition.as_ref().filter(|it| !hears_results && Binder::asks_for_handlers(it))
                {
                    let message = format!(
                        "the results of handlers are known only to a trigger on `{HANDLED_EVENTS}<event>`"
                    );
                    binder.problems.error(condition.span, message);
                }

                let condition = written
                    .condition
                    .as_ref()
                    .map(|it| Condition::compile(it, policy.entity, &target_set, graph, &mut binder));
                if let Some(condition) = &condition {
                    condition.prepare(&mut temporal, &target_set, graph, binder.names());
                }
                if let Some(formula) =
                    written.condition.as_ref().filter(|_| condition.iter().all(Condition::is_never_true))
                {
                    binder.problems.warning(
                        formula.span,
                        format!("this is never true, so `{}` never fires", written.name),
                    );
                }
                let temporal_ops = || condition.iter().flat_map(Condition::temporal_ops);
                if written.event.starts_with(ATTRIBUTE_EVENTS)
                    && temporal_ops().any(|it| matches!(it.0, TemporalOp::Held { .. }))
                {
                    span_triggers.push(triggers.next_idx());
                }
                counts_engine_events |= temporal_ops().any(|(it, _)| matches!(it, TemporalOp::Count { event, .. } | TemporalOp::Silence { event } if event.starts_with(ENGINE_EVENTS)));
                let is_own_silence =
                    |it: &TemporalOp| matches!(it, TemporalOp::Silence { event } if *event == written.event);
                triggers.push(Trigger {
                    silence: temporal_ops().filter(|it| is_own_silence(it.0)).map(|it| it.1).min(),
                    policy: policy.entity,
                    name: written.name.clone(),
                    event: written.event.clone(),
                    schedule: written.schedule,
                    condition,
                    guards: Vec::new(),
                    gaps: gaps.check(&written.action, policy.entity, &target_set.targets, graph, &mut binder),
                    written_condition: written.condition.clone(),
                    definition: OnceLock::new(),
                    code: OnceLock::new(),
                    action: written.action.clone(),
                    is_serial: graph.may_wait(&written.action),
                    target_set,
                });
            }
        }
        let mut by_name: HashMap<Text, Vec<TriggerId>> = HashMap::default();
        for (id, trigger) in triggers.iter_enumerated() {
            let full = format!("{}/{}", graph.name_of(trigger.policy), trigger.name);
            for name in [trigger.name.clone(), full.into()] {
                by_name.entry(name).or_default().push(id);
            }
        }
        let hears_engine =
            counts_engine_events || triggers.iter().any(|trigger| trigger.event.starts_with(ENGINE_EVENTS));
        let routes = Routes::new(&triggers);
        let notifications = notifications(graph);
        let mut matcher = Self {
            triggers,
            routes,
            by_name,
            notifications,
            hears_engine,
            span_triggers,
            guards: IndexVec::new(),
            fleets,
            removal_orders,
            timers,
            sources,
            probes,
            channels,
            temporal,
        };
        matcher.check_posts(graph, &mut binder);
        for (policy, targets, own) in guards {
            matcher.add_guard(Settings { policy, graph, binder: &mut binder }, targets, own);
        }
        matcher.temporal.holds.track_staleness(matcher.guards.iter().filter_map(|it| it.stale_after));
        // A trigger's own name, and a silence, can start runs too.
        let has_effect = |name: &str| {
            matcher.hears(name) || !matcher.called(name).is_empty() || name.starts_with("cuelight.silence.")
        };
        for (written, trigger) in
            graph.service.policies.iter().flat_map(|it| &it.triggers).zip(&matcher.triggers)
        {
            never_fires::check_event(written, &trigger.target_set, graph, has_effect, binder.problems);
        }
        matcher
    }

    /// Fills `found` with the triggers to evaluate, in order. False when none listens for the name.
    pub fn find(&self, query: Query<'_>, found: &mut Vec<TriggerId>) -> bool {
        found.clear();
        let mut is_heard = false;
        self.routes.visit(query.name, &mut |index| {
            is_heard = true;
            index.find(query, found);
        });
        found.sort_unstable();
        found.dedup();
        is_heard
    }

    pub fn hears(&self, event: &str) -> bool {
        let mut is_heard = self.temporal.tracks(event);
        self.routes.visit(event, &mut |_| is_heard = true);
        is_heard
    }

    pub fn find_trigger(&self, graph: &Graph, policy: &str, name: &str) -> Option<TriggerId> {
        let named = self.by_name.get(format!("{policy}/{name}").as_str())?;
        named.iter().copied().find(|it| **graph.name_of(self.triggers[*it].policy) == *policy)
    }

    /// The triggers called `trigger` or `policy/trigger`.
    pub fn called(&self, name: &str) -> &[TriggerId] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn source_named(&self, name: &str) -> Option<&PayloadSource> {
        self.sources.iter().find(|it| *it.name == *name)
    }

    /// The policies that reach another service, each with the kind of that.
    pub fn connections(&self) -> impl Iterator<Item = (&Text, &'static str)> {
        let fleets = self.fleets.iter().filter_map(|it| Some((&it.policy, it.source.as_ref()?.into())));
        let sources = self.sources.iter().filter(|it| it.subject.is_some()).map(|it| (&it.name, "source"));
        let probes = self.probes.iter().map(|it| (&it.name, "probe"));
        fleets
            .chain(sources)
            .chain(probes)
            .chain(self.channels.iter().map(|it| (&it.name, (&it.medium).into())))
    }

    pub fn fleet_of(&self, node: NodeId) -> Option<&Fleet> {
        self.fleets.iter().find(|it| it.prototype == node.prototype())
    }

    pub fn guard_named(&self, name: &str) -> Option<GuardId> {
        self.guards.position(|it| *it.name == *name)
    }

    /// The triggers called `trigger` or `policy/trigger`, unless an event has that very name.
    pub fn named(&self, name: &str) -> Option<&[TriggerId]> {
        self.by_name.get(name).filter(|_| !self.routes.has_exact(name)).map(Vec::as_slice)
    }
}

impl Trigger {
    /// A hash that changes with what the trigger says, and not with how that is laid out.
    pub fn definition(&self) -> u32 {
        *self.definition.get_or_init(|| {
            let mut parts = vec![format!("{} {:?} {:?}", self.event, self.schedule.start, self.schedule.end)];
            parts.extend(
                [&self.target_set.requirement, &self.target_set.capability]
                    .into_iter()
                    .flatten()
                    .map(Text::to_string),
            );
            parts.extend(self.written_condition.iter().map(|it| it.to_string()));
            for activity in self.action.iter() {
                parts.push(activity.label.to_string());
                parts.extend(activity.settings());
                let inputs = activity.kind.inputs().into_iter().flatten();
                parts.extend(inputs.filter_map(|(name, it)| Some(format!("{name} {}", it.value.as_ref()?))));
            }
            xxhash_rust::xxh3::xxh3_64(parts.join("\n").as_bytes()) as u32
        })
    }

    /// The first operation of the action that the node lacks.
    pub fn lacking(&self, node: NodeId) -> Option<&Text> {
        self.gaps
            .iter()
            .find(|(_, nodes)| nodes.binary_search(&node.prototype()).is_ok())
            .map(|(operation, _)| operation)
    }
}

/// A notification goes by the name of its interface, of that interface's type, or of an ancestor of the type.
fn notifications(graph: &Graph) -> Table<Vec<(NodeId, Arc<Operation>)>> {
    let mut by_event = Table::default();
    let classes = &graph.service.classes;
    for node in graph.written_nodes() {
        for (interface_name, interface) in graph.service.entities[node].interfaces.iter() {
            for (name, notification) in
                interface.notifications.iter().filter(|(_, it)| !it.outputs.is_empty())
            {
                let types =
                    interface.class.iter().flat_map(|it| &classes[*it].lineage).map(|it| &classes[*it].name);
                for prefix in std::iter::once(interface_name).chain(types) {
                    let notified: &mut Vec<(NodeId, _)> =
                        by_event.entry(format!("{prefix}.{name}").into()).or_default();
                    // Of two interfaces of one type, the one with that very name is meant.
                    if prefix == interface_name {
                        notified.pop_if(|it| it.0 == node);
                    }
                    if notified.last().is_none_or(|it| it.0 != node) {
                        notified.push((node, notification.clone()));
                    }
                }
            }
        }
    }
    by_event
}

#[cfg(test)]
mod tests;
