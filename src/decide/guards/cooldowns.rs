//! Cooldowns: of a node, and of each value of a guard's `key` on a node.

use std::collections::{BTreeMap, BTreeSet};

use super::{Governed, Guards};
use crate::compile::GuardId;
use crate::format::{Cooldown, EngineTime, StateEntry};
use crate::graph::Graph;
use crate::value::{Text, spoken_time};

/// The most keys of one guard that are in their cooldown at once. A sender can make up any number.
pub(super) const MAX_KEYS: usize = 100_000;
/// Keys whose cooldowns end within so many milliseconds are forgotten in one commit.
const SWEEP_MS: i64 = 1_000;

/// A guard, the name of a node, and a value.
type Key = (GuardId, Text, Text);

#[derive(Clone, Default)]
pub struct KeyedCooldowns {
    all: BTreeMap<Key, Cooldown>,
    by_end: BTreeSet<(EngineTime, Key)>,
    counts: BTreeMap<GuardId, usize>,
}

impl KeyedCooldowns {
    pub fn deadline(&self) -> Option<EngineTime> {
        self.by_end.first().map(|(end, _)| *end + (-end.0).rem_euclid(SWEEP_MS))
    }
}

impl Guards {
    pub(super) fn cooldown_left(&self, id: GuardId, run: Governed<'_>, now: EngineTime) -> Option<String> {
        let name = &self.rules(id).name;
        let length = self.rules(id).cooldown?;
        let key = self.key(id, run);
        let left = self.cooldown_of(id, run).fired.map_or(0, |fired| length - (now - fired));
        if left > 0 {
            let of_key =
                key.filter(|it| !it.2.is_empty()).map(|it| format!(" for {}", it.2)).unwrap_or_default();
            return Some(format!(
                "{name}: cooldown of {}{of_key}, with {} left",
                spoken_time(length),
                spoken_time(left)
            ));
        }
        let is_full = self.keys.counts.get(&id).is_some_and(|it| *it >= MAX_KEYS);
        key.filter(|it| is_full && !self.keys.all.contains_key(it))
            .map(|_| format!("{name}: over the limit of {MAX_KEYS} keys in their cooldown"))
    }

    /// Until when, and why, a run must wait because the one before it on the node started late.
    pub fn cooling(&self, run: Governed<'_>, now: EngineTime) -> Option<(EngineTime, String)> {
        let end = |id: &GuardId| {
            let length = self.rules(*id).cooldown?;
            Some((self.cooldown_of(*id, run).started? + length, *id))
        };
        let (until, id) = run.guards.iter().filter_map(end).max().filter(|(until, _)| *until > now)?;
        Some((until, format!("{}: waits out the cooldown since the last run started", self.rules(id).name)))
    }

    pub fn count_start(&mut self, run: Governed<'_>, now: EngineTime) {
        for id in run.guards {
            self.restart_cooldown(*id, run, |cooldown| cooldown.started = Some(now));
        }
    }

    pub(super) fn restart_cooldown(
        &mut self,
        id: GuardId,
        run: Governed<'_>,
        change: impl FnOnce(&mut Cooldown),
    ) {
        if self.rules(id).cooldown.is_none() {
            return;
        }
        let Some(key) = self.key(id, run) else {
            self.mark(id, run.node, |marks| change(&mut marks.cooldown));
            return;
        };
        let mut cooldown = self.take_key(&key).unwrap_or_default();
        change(&mut cooldown);
        self.changes.push(self.state_entry(&key, cooldown).kept());
        self.put_key(key, cooldown);
    }

    pub(super) fn end_of_cooldown(&self, guard: GuardId, cooldown: Cooldown) -> Option<EngineTime> {
        Some(cooldown.fired.max(cooldown.started)? + self.rules(guard).cooldown.unwrap_or_default())
    }

    pub(super) fn expire_keys(&mut self, now: EngineTime) {
        while let Some((_, key)) = self.keys.by_end.first().filter(|(end, _)| *end <= now).cloned() {
            let cooldown = self.take_key(&key).unwrap_or_default();
            self.changes.push(self.state_entry(&key, cooldown).dropped());
        }
    }

    /// Under a guard that has lost its `key`, the cooldown becomes the node's.
    pub(super) fn restore_key(
        &mut self,
        guard: GuardId,
        (node, key): (&Text, &Text),
        cooldown: Cooldown,
        graph: &Graph,
    ) -> Option<()> {
        if self.rules(guard).key.is_none() {
            self.mark(guard, graph.keyed(node)?, |marks| marks.cooldown = later(marks.cooldown, cooldown));
            return None;
        }
        self.put_key((guard, node.clone(), key.clone()), cooldown);
        Some(())
    }

    fn key(&self, id: GuardId, run: Governed<'_>) -> Option<Key> {
        Some((id, run.node_name.clone(), self.scope(id, run)?.key.clone()?))
    }

    /// That of the node counts too, since the guard may have had no `key` when it began.
    fn cooldown_of(&self, id: GuardId, run: Governed<'_>) -> Cooldown {
        let of_key = self.key(id, run).and_then(|it| self.keys.all.get(&it).copied());
        let of_node = self.states[id].marks.get(&run.node).map(|it| it.cooldown);
        later(of_node.unwrap_or_default(), of_key.unwrap_or_default())
    }

    fn put_key(&mut self, key: Key, cooldown: Cooldown) {
        let end = self.end_of_cooldown(key.0, cooldown).unwrap_or_default();
        *self.keys.counts.entry(key.0).or_default() += 1;
        self.keys.by_end.insert((end, key.clone()));
        self.keys.all.insert(key, cooldown);
    }

    fn take_key(&mut self, key: &Key) -> Option<Cooldown> {
        let cooldown = self.keys.all.remove(key)?;
        let end = self.end_of_cooldown(key.0, cooldown).unwrap_or_default();
        self.keys.counts.entry(key.0).and_modify(|count| *count -= 1);
        self.keys.by_end.remove(&(end, key.clone()));
        Some(cooldown)
    }

    fn state_entry(&self, (guard, node, key): &Key, cooldown: Cooldown) -> StateEntry {
        StateEntry::Keyed {
            guard: self.rules(*guard).name.clone(),
            node: node.clone(),
            key: key.clone(),
            cooldown,
        }
    }
}

fn later(a: Cooldown, b: Cooldown) -> Cooldown {
    Cooldown { fired: a.fired.max(b.fired), started: a.started.max(b.started) }
}
