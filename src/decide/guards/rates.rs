//! Rate limits, each counted for a group and a value of its `key`.

use std::collections::BTreeMap;

use super::cooldowns::MAX_KEYS;
use super::{Governed, Group, Guards, Pool};
use crate::compile::GuardId;
use crate::format::{EngineTime, StateEntry};
use crate::graph::View;
use crate::value::{Text, spoken_time};

type Counter = (Group, Option<Text>);

#[derive(Clone, Default)]
pub struct Rates {
    /// The firings that still count, by the end of that and their number.
    firings: BTreeMap<(EngineTime, u64), (GuardId, Counter)>,
    counts: BTreeMap<GuardId, BTreeMap<Counter, usize>>,
}

impl Guards {
    pub(super) fn rate_reached(&self, id: GuardId, run: Governed<'_>, view: &View<'_>) -> Option<String> {
        let limit = self.rules(id).rate_limit.as_ref()?;
        let counts = self.rates.counts.get(&id)?;
        let (group, key) = self.counter(id, run);
        // Firings from before the guard had groups or a key count towards each.
        let mut counters =
            vec![(None, None), (None, key.clone()), (group.clone(), None), (group.clone(), key.clone())];
        counters.sort_unstable();
        counters.dedup();
        let count: usize = counters.iter().filter_map(|it| counts.get(it)).sum();
        let pool = Pool { guard: id, group };
        let most = limit.count.of(|| self.size_of(&pool, view));
        if count >= most {
            let of_key = key.filter(|it| !it.is_empty()).map(|it| format!(" for {it}")).unwrap_or_default();
            return Some(format!(
                "{}: rate_limit of {most} in {}{of_key}",
                self.label(&pool),
                spoken_time(limit.per)
            ));
        }
        (key.is_some() && count == 0 && counts.len() >= MAX_KEYS).then(|| {
            format!("{}: over the limit of {MAX_KEYS} keys under its rate_limit", self.rules(id).name)
        })
    }

    pub(super) fn count_towards_rate(
        &mut self,
        id: GuardId,
        run: Governed<'_>,
        time: EngineTime,
        last_seq: &mut u64,
    ) {
        if self.rules(id).rate_limit.is_some() {
            *last_seq += 1;
            let guard = self.rules(id).name.clone();
            let (group, key) = self.counter(id, run);
            self.restore_firing(id, (&group, &key), time, *last_seq);
            self.changes.push(StateEntry::Firing { guard, seq: *last_seq, time, group, key }.kept());
        }
    }

    pub(super) fn restore_firing(
        &mut self,
        id: GuardId,
        (group, key): (&Group, &Option<Text>),
        time: EngineTime,
        seq: u64,
    ) -> Option<()> {
        let rules = self.rules(id);
        let limit = self.rules(id).rate_limit.as_ref()?;
        let counter =
            (group.clone().filter(|_| rules.group_by.is_some()), key.clone().filter(|_| limit.key.is_some()));
        let end = time + limit.per;
        *self.rates.counts.entry(id).or_default().entry(counter.clone()).or_default() += 1;
        self.rates.firings.insert((end, seq), (id, counter));
        Some(())
    }

    pub(super) fn expire_rates(&mut self, now: EngineTime) {
        while let Some(oldest) = self.rates.firings.first_entry().filter(|it| it.key().0 <= now) {
            let ((time, seq), (id, counter)) = oldest.remove_entry();
            let counts = self.rates.counts.entry(id).or_default();
            match counts.get_mut(&counter) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = counts.remove(&counter),
            }
            let guard = self.rules(id).name.clone();
            self.changes.push(StateEntry::Firing { guard, seq, time, group: None, key: None }.dropped());
        }
    }

    fn counter(&self, id: GuardId, run: Governed<'_>) -> Counter {
        self.scope(id, run).map(|it| (it.group.clone(), it.rate_key.clone())).unwrap_or_default()
    }
}
