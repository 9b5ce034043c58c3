//! Which nodes are ill by the conditions of `storm` and `root_cause`. It follows from attributes and alerts, so it is
//! not stored. It is worked out when a run first needs it, and then kept up to date with each change.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::upstream::{Cycles, Illness};
use super::{Group, Guards, Pool, Wait};
use crate::compile::GuardId;
use crate::graph::{Affected, Change, Dependencies, NameId, View};
use crate::tosca::template::NodeId;
use crate::value::{Text, brief};

#[derive(Clone, Default)]
pub struct Health {
    cycles: Cycles,
    illnesses: BTreeMap<GuardId, Illness>,
    /// The nodes that count towards a storm, with their groups, and how many each pool has.
    counted: HashMap<(GuardId, NodeId), Group>,
    counts: BTreeMap<Pool, usize>,
    storms: BTreeSet<Pool>,
}

/// What follows from some changes for the runs that wait.
#[derive(Default)]
pub struct Consequences {
    /// The nodes on which an obstacle may have come or gone.
    pub nodes: Vec<NodeId>,
    pub concerns_all: bool,
    /// The waits for upstream nodes that are ill no longer.
    pub recovered: Vec<Wait>,
    pub resized: BTreeSet<Pool>,
}

impl Guards {
    /// Whether any guard needs [`Self::follow`].
    pub fn follows_changes(&self) -> bool {
        self.follows_changes
    }

    /// Precedes the first use, once the attributes are there.
    pub fn group_all(&mut self, view: &View<'_>) {
        let matcher = self.matcher.clone();
        for (id, guard) in
            matcher.guards.iter_enumerated().filter(|(_, it)| it.group_by.is_some() || it.storm.is_some())
        {
            guard.targets.members(view.graph).for_each(|node| drop(self.regroup(id, node, view)));
        }
    }

    /// Precedes [`Self::obstacle`].
    pub fn examine_all(&mut self, view: &View<'_>) {
        if self.health.is_some() {
            return;
        }
        let has_root_cause = self.matcher.guards.iter().any(|it| it.root_cause.is_some());
        let cycles = if has_root_cause { Cycles::of(view.graph) } else { Cycles::default() };
        self.health = Some(Health { cycles, ..Health::default() });
        self.follow_with(view, &[], |_| view.graph.nodes().collect());
    }

    pub fn follow(&mut self, changes: &[Change], view: &View<'_>) -> Consequences {
        let came_or_went: Vec<NodeId> = changes
            .iter()
            .filter(|it| [NameId::PRESENCE, NameId::LINKS].contains(&it.0))
            .filter_map(|it| it.1)
            .collect();
        // A node that others require may close a cycle, or part one.
        let is_required = |node: &NodeId| view.graph.incoming(*node).next().is_some();
        let is_outdated = self
            .health
            .take_if(|it| !it.illnesses.is_empty() && came_or_went.iter().any(is_required))
            .is_some();
        let mut consequences = self.follow_with(view, &came_or_went, |it| affected_nodes(it, changes, view));
        consequences.concerns_all |= is_outdated;
        consequences
    }

    /// The upstream node or the storm that keeps a run under these guards from the node. `named` is the node that it waits for already.
    pub fn obstacle(
        &self,
        guards: &[GuardId],
        node: NodeId,
        named: Option<&Text>,
        view: &View<'_>,
    ) -> Option<(Wait, String)> {
        let health = self.health.as_ref()?;
        let graph = view.graph;
        let upstream = |id: &GuardId| {
            let illness = health.illnesses.get(id).filter(|it| it.holds(node, &health.cycles))?;
            let known = named.and_then(|it| graph.node_named(it)).filter(|it| illness.is_ill(*it));
            let cause = known.or_else(|| illness.cause_of(node, graph, &health.cycles))?;
            let name = &self.rules(*id).name;
            let condition = brief(&self.rules(*id).root_cause.as_ref()?.condition.text);
            let reason = format!(
                "{name}: root_cause: waits while {}, which is upstream, meets `{condition}`",
                graph.name_of(cause)
            );
            Some((Wait::Upstream(*id, cause), reason))
        };
        let storm = |id: &GuardId| {
            let pool = Pool { guard: *id, group: self.states[*id].groups.of(node)?.clone() };
            let storm = self.rules(*id).storm.as_ref().filter(|_| health.storms.contains(&pool))?;
            let condition = brief(&storm.condition.text);
            let reason = format!(
                "{}: storm: waits while more than {} of the targets meet `{condition}`",
                self.label(&pool),
                storm.over
            );
            Some((Wait::Storm(*id), reason))
        };
        guards.iter().find_map(upstream).or_else(|| guards.iter().find_map(storm))
    }

    /// `outdated` gives the nodes on which something with these dependencies must be evaluated again.
    fn follow_with(
        &mut self,
        view: &View<'_>,
        leaves: &[NodeId],
        outdated: impl Fn(&Dependencies) -> Vec<NodeId>,
    ) -> Consequences {
        let matcher = self.matcher.clone();
        let mut consequences = Consequences::default();
        let root_causes =
            matcher.guards.iter_enumerated().filter_map(|(id, it)| Some((id, it.root_cause.as_ref()?)));
        for (id, root_cause) in root_causes {
            let Some(Health { cycles, illnesses, .. }) = &mut self.health else { break };
            let illness = illnesses.entry(id).or_default();
            for node in leaves {
                illness.relink_leaf(*node, view.graph, cycles);
            }
            consequences.nodes.extend(leaves);
            for node in outdated(&root_cause.dependencies) {
                let is_ill = !view.graph.is_removed(node) && root_cause.condition.holds(node, view);
                consequences
                    .recovered
                    .extend((illness.is_ill(node) && !is_ill).then_some(Wait::Upstream(id, node)));
                illness.set(node, is_ill, (view.graph, cycles), &mut consequences.nodes);
            }
        }
        let held_or_freed = consequences.nodes.clone();
        let mut touched = BTreeSet::new();
        for (id, guard) in
            matcher.guards.iter_enumerated().filter(|(_, it)| it.group_by.is_some() || it.storm.is_some())
        {
            let nodes = outdated(&guard.dependencies);
            for node in &nodes {
                let resized = self.regroup(id, *node, view);
                consequences.nodes.extend((!resized.is_empty()).then_some(*node));
                consequences.resized.extend(resized);
            }
            for node in nodes.iter().chain(&held_or_freed).filter(|_| guard.storm.is_some()) {
                self.recount(id, *node, view, &mut touched);
            }
        }
        for pool in touched.union(&consequences.resized) {
            match self.judge_storm(pool) {
                true if pool.group.is_none() => consequences.concerns_all = true,
                true => consequences.nodes.extend(self.states[pool.guard].groups.members(&pool.group)),
                false => {}
            }
        }
        consequences
    }

    /// A node that a `root_cause` holds does not count.
    fn recount(&mut self, guard: GuardId, node: NodeId, view: &View<'_>, touched: &mut BTreeSet<Pool>) {
        let (guards, Some(health)) = (&self.matcher.guards, &mut self.health) else { return };
        let is_held = |(id, illness): (&GuardId, &Illness)| {
            illness.holds(node, &health.cycles)
                && guards[*id].targets.contains(node)
                && guards[*id].targets.holds_now(node, view)
        };
        let counts = || {
            guards[guard].storm.iter().any(|it| it.condition.holds(node, view))
                && !health.illnesses.iter().any(is_held)
        };
        let group = self.states[guard].groups.of(node).filter(|_| counts());
        if health.counted.get(&(guard, node)) == group {
            return;
        }
        if let Some(group) = health.counted.remove(&(guard, node)) {
            let pool = Pool { guard, group };
            match health.counts.get_mut(&pool) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = health.counts.remove(&pool),
            }
            touched.insert(pool);
        }
        if let Some(group) = group {
            health.counted.insert((guard, node), group.clone());
            *health.counts.entry(Pool { guard, group: group.clone() }).or_default() += 1;
            touched.insert(Pool { guard, group: group.clone() });
        }
    }

    /// True when the storm has begun or ended.
    fn judge_storm(&mut self, pool: &Pool) -> bool {
        let (Some(storm), Some(health)) = (&self.matcher.guards[pool.guard].storm, &mut self.health) else {
            return false;
        };
        let most = storm.over.of(|| self.states[pool.guard].groups.size(&pool.group));
        match health.counts.get(pool).is_some_and(|count| *count > most) {
            true => health.storms.insert(pool.clone()),
            false => health.storms.remove(pool),
        }
    }
}

fn affected_nodes(dependencies: &Dependencies, changes: &[Change], view: &View<'_>) -> Vec<NodeId> {
    let mut nodes = Vec::new();
    let mut are_all = false;
    for (name, entity) in changes {
        let affected = dependencies.affected_by(*name);
        are_all |= affected == Affected::All || (affected == Affected::ThatNode && entity.is_none());
        nodes.extend(entity.filter(|it| affected != Affected::None && view.graph.is_node(*it)));
    }
    if are_all {
        nodes.extend(view.graph.nodes());
    }
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}
