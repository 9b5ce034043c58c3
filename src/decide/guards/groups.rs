//! The group that each target of a guard is in now. It is kept only for a guard with `group_by` or `storm`.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::{Group, Guards, Pool, key_of};
use crate::compile::GuardId;
use crate::graph::View;
use crate::tosca::template::NodeId;

#[derive(Clone, Default)]
pub struct Groups {
    of_node: HashMap<NodeId, Group>,
    members: BTreeMap<Group, BTreeSet<NodeId>>,
}

impl Groups {
    /// `None` for a node that is no target.
    pub fn of(&self, node: NodeId) -> Option<&Group> {
        self.of_node.get(&node)
    }

    pub fn members(&self, group: &Group) -> impl Iterator<Item = NodeId> {
        self.members.get(group).into_iter().flatten().copied()
    }

    pub fn size(&self, group: &Group) -> usize {
        self.members.get(group).map_or(0, BTreeSet::len)
    }

    fn remove(&mut self, node: NodeId) -> Option<Group> {
        let group = self.of_node.remove(&node)?;
        if self.members.get_mut(&group).is_some_and(|it| it.remove(&node) && it.is_empty()) {
            self.members.remove(&group);
        }
        Some(group)
    }
}

impl Guards {
    /// How many targets a share is of.
    pub(super) fn size_of(&self, pool: &Pool, view: &View<'_>) -> usize {
        match pool.group {
            Some(_) => self.states[pool.guard].groups.size(&pool.group),
            None => self.rules(pool.guard).target_count(view),
        }
    }

    /// Puts the node where it belongs now, and returns the pools whose size has changed by that.
    pub(super) fn regroup(&mut self, guard: GuardId, node: NodeId, view: &View<'_>) -> Vec<Pool> {
        let rules = self.rules(guard);
        let is_target = rules.targets.contains(node) && rules.targets.holds_now(node, view);
        let group = is_target.then(|| rules.group_by.as_ref().map(|it| key_of(it, node, view)));
        let groups = &mut self.states[guard].groups;
        if groups.of(node) == group.as_ref() {
            return Vec::new();
        }
        let earlier = groups.remove(node);
        if let Some(group) = &group {
            groups.of_node.insert(node, group.clone());
            groups.members.entry(group.clone()).or_default().insert(node);
        }
        earlier.into_iter().chain(group).map(|group| Pool { guard, group }).collect()
    }
}
