//! What guards and pauses remember, and what they allow. Nothing here knows of runs beyond their numbers.

mod cooldowns;
mod groups;
mod halts;
mod health;
mod pauses;
mod rates;
mod removed;
mod slots;
mod upstream;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use index_vec::{IndexVec, index_vec};

pub use pauses::Pauses;
pub use waiting::{Due, Wait, WaitingRuns};

use crate::compile::{Guard, GuardId, Matcher, NodeExpression, Trigger};
use crate::format::{EngineTime, GuardMarks, GuardScope, StateChange, StateEntry};
use crate::graph::{Graph, View};
use crate::tosca::template::NodeId;
use crate::value::{Text, brief};

/// A value of `group_by`, which is empty for the nodes that have none. `None` stands for all of a guard's targets.
pub type Group = Option<Text>;

/// The targets that share a guard's slots, its failures and its storm.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pool {
    pub guard: GuardId,
    pub group: Group,
}

/// A firing or a run, as its guards see it.
#[derive(Clone, Copy)]
pub struct Governed<'a> {
    pub guards: &'a [GuardId],
    pub scopes: &'a [GuardScope],
    pub node: NodeId,
    pub node_name: &'a Text,
}

#[derive(Clone)]
pub struct Guards {
    matcher: Arc<Matcher>,
    states: IndexVec<GuardId, GuardState>,
    keys: cooldowns::KeyedCooldowns,
    rates: rates::Rates,
    health: Option<health::Health>,
    follows_changes: bool,
    /// When the cooldown of each removed node ends.
    removed_cooldowns: BTreeSet<(EngineTime, GuardId, Text)>,
    changed_marks: BTreeSet<(NodeId, GuardId)>,
    /// The slots that operations which may still be running keep, by the end of that.
    lingering: BTreeSet<(EngineTime, GuardId, NodeId)>,
    changes: Vec<StateChange>,
}

/// What one guard remembers.
#[derive(Clone, Default)]
struct GuardState {
    marks: HashMap<NodeId, GuardMarks>,
    /// Those of removed nodes, by name.
    removed: HashMap<Text, GuardMarks>,
    failures: BTreeMap<Group, u64>,
    slots: BTreeMap<Group, slots::Slots>,
    groups: groups::Groups,
}

impl GuardState {
    fn marks_of(&self, node: NodeId) -> GuardMarks {
        self.marks.get(&node).cloned().unwrap_or_default()
    }
}

impl Guards {
    pub fn new(matcher: Arc<Matcher>) -> Self {
        let states = index_vec![GuardState::default(); matcher.guards.len()];
        let (keys, rates, health, lingering, removed_cooldowns, changed_marks, changes) = Default::default();
        let follows_changes = matcher.guards.iter().any(|it| it.group_by.is_some() || it.settle().is_some());
        Self {
            matcher,
            states,
            follows_changes,
            keys,
            rates,
            health,
            lingering,
            removed_cooldowns,
            changed_marks,
            changes,
        }
    }

    /// The guards that govern the trigger on this node, with the attributes as they are.
    pub fn over(&self, trigger: &Trigger, node: NodeId, view: &View<'_>) -> Vec<GuardId> {
        let governs = |id: &GuardId| {
            let targets = &self.rules(*id).targets;
            targets.contains(node) && targets.holds_now(node, view)
        };
        trigger.guards.iter().copied().filter(governs).collect()
    }

    /// The group and the keys under each guard. What `known` has of those stays as it is.
    pub fn scopes(
        &self,
        guards: &[GuardId],
        node: NodeId,
        view: &View<'_>,
        known: &[GuardScope],
    ) -> Vec<GuardScope> {
        let scope_under = |id: &GuardId| {
            let Guard { name, group_by, key, rate_limit, .. } = self.rules(*id);
            let rate_key = rate_limit.as_ref().and_then(|it| it.key.as_ref());
            group_by.as_ref().or(key.as_ref()).or(rate_key)?;
            let known = known.iter().find(|it| it.guard == *name).cloned().unwrap_or_default();
            let value = |expression: Option<&NodeExpression>, known: Option<Text>| {
                expression.map(|it| known.unwrap_or_else(|| key_of(it, node, view)))
            };
            Some(GuardScope {
                guard: name.clone(),
                group: value(group_by.as_ref(), known.group),
                key: value(key.as_ref(), known.key),
                rate_key: value(rate_key, known.rate_key),
            })
        };
        guards.iter().filter_map(scope_under).collect()
    }

    pub fn pools<'a>(&'a self, run: Governed<'a>) -> impl Iterator<Item = Pool> + 'a {
        run.guards.iter().map(move |id| self.pool(*id, run))
    }

    /// Why a trigger under these guards may not fire on the node now.
    pub fn objection(&self, run: Governed<'_>, now: EngineTime, view: &View<'_>) -> Option<String> {
        run.guards.iter().find_map(|id| {
            self.halt_reason(&self.pool(*id, run))
                .or_else(|| self.cooldown_left(*id, run, now))
                .or_else(|| self.rate_reached(*id, run, view))
        })
    }

    /// Counts a firing towards the cooldowns and the rate limits.
    pub fn count_firing(&mut self, run: Governed<'_>, now: EngineTime, last_seq: &mut u64) {
        for id in run.guards {
            self.restart_cooldown(*id, run, |cooldown| cooldown.fired = Some(now));
            self.count_towards_rate(*id, run, now, last_seq);
        }
    }

    pub fn deadline(&self) -> Option<EngineTime> {
        self.lingering.first().map(|it| it.0).into_iter().chain(self.keys.deadline()).min()
    }

    /// Forgets what has run out, and returns the pools that have a slot free by that.
    pub fn expire(&mut self, now: EngineTime) -> Vec<Pool> {
        self.expire_removed(now);
        self.expire_keys(now);
        self.expire_rates(now);
        std::iter::from_fn(|| self.expire_lingering(now)).collect()
    }

    pub fn take_changes(&mut self, graph: &Graph) -> Vec<StateChange> {
        for (node, guard) in std::mem::take(&mut self.changed_marks) {
            self.store_marks(guard, graph.key_of(node), self.states[guard].marks_of(node));
        }
        std::mem::take(&mut self.changes)
    }

    /// `None` when the template has no place for the entry any more.
    pub fn restore(&mut self, view: &View<'_>, state_entry: &StateEntry) -> Option<()> {
        let matcher = self.matcher.clone();
        let graph = view.graph;
        match state_entry {
            StateEntry::Guarded { guard, node: name, marks } => {
                let guard = matcher.guard_named(guard)?;
                let node = graph.keyed(name);
                let regroup = |it| marks.group.clone().or_else(|| node.map(|node| key_of(it, node, view)));
                let group = matcher.guards[guard].group_by.as_ref().map(|it| regroup(it).unwrap_or_default());
                let marks = GuardMarks { group, ..marks.clone() };
                match node {
                    None if marks.is_removed => self.keep_removed(guard, name, marks),
                    None => return None,
                    Some(node) => {
                        self.lingering.extend(marks.busy_until.map(|until| (until, guard, node)));
                        self.put_marks(guard, node, GuardMarks { is_removed: false, ..marks });
                    }
                }
            }
            StateEntry::Keyed { guard, node, key, cooldown } => {
                return self.restore_key(matcher.guard_named(guard)?, (node, key), *cooldown, graph);
            }
            StateEntry::Firing { guard, seq, time, group, key } => {
                return self.restore_firing(matcher.guard_named(guard)?, (group, key), *time, *seq);
            }
            StateEntry::Failures { guard, group, count, .. } => {
                self.states[matcher.guard_named(guard)?].failures.insert(group.clone(), *count);
            }
            _ => return None,
        }
        Some(())
    }

    /// The guard's name, with the group if it has one.
    pub fn label(&self, pool: &Pool) -> String {
        let name = &self.rules(pool.guard).name;
        match pool.group.as_deref() {
            None => name.to_string(),
            Some("") => format!("{name}, among the nodes with no group"),
            Some(group) => format!("{name}, in the group {group}"),
        }
    }

    fn rules(&self, guard: GuardId) -> &Guard {
        &self.matcher.guards[guard]
    }

    fn scope<'a>(&self, guard: GuardId, run: Governed<'a>) -> Option<&'a GuardScope> {
        run.scopes.iter().find(|it| it.guard == self.rules(guard).name)
    }

    fn pool(&self, guard: GuardId, run: Governed<'_>) -> Pool {
        Pool { guard, group: self.scope(guard, run).and_then(|it| it.group.clone()) }
    }

    /// False when nothing changed.
    fn mark(&mut self, guard: GuardId, node: NodeId, change: impl FnOnce(&mut GuardMarks)) -> bool {
        let before = self.states[guard].marks_of(node);
        let mut marks = before.clone();
        change(&mut marks);
        let has_changed = marks != before;
        if has_changed {
            self.put_marks(guard, node, marks);
            self.changed_marks.insert((node, guard));
        }
        has_changed
    }

    fn put_marks(&mut self, guard: GuardId, node: NodeId, marks: GuardMarks) {
        let state = &mut self.states[guard];
        let group = marks.group.clone();
        if let Some(earlier) = state.marks.insert(node, marks).filter(|it| it.group != group) {
            state.count_slots(node, &earlier.group);
        }
        state.count_slots(node, &group);
    }

    fn store_marks(&mut self, guard: GuardId, node: Text, marks: GuardMarks) {
        let guard = self.rules(guard).name.clone();
        let matters = GuardMarks { group: None, ..marks.clone() } != GuardMarks::default();
        self.changes.push(StateEntry::Guarded { guard, node, marks }.kept_if(matters));
    }
}

/// The expression's value as a short text, which is empty when it has none.
fn key_of(expression: &NodeExpression, node: NodeId, view: &View<'_>) -> Text {
    let whole = expression.value(node, view).map(|it| it.to_string()).unwrap_or_default();
    match brief(&view.graph.service.secrets.mask(&whole)) {
        short if short == whole => short.into(),
        short => format!("{short} {:016x}", xxhash_rust::xxh3::xxh3_64(whole.as_bytes())).into(),
    }
}

#[cfg(test)]
mod tests;
