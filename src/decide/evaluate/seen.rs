//! The ids of recent envelopes.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::format::EngineTime;

/// Past this many, the oldest ids that fired nothing are forgotten before their window ends.
const MAX_SEEN_IDS: usize = 4_000_000;

/// An id's hash, and the engine time at which it was seen.
pub type SeenId = (u128, EngineTime);

/// Each is oldest first.
#[derive(Default)]
pub struct StoredIds {
    pub seen: Vec<SeenId>,
    pub fired: Vec<SeenId>,
}

#[derive(Default)]
pub struct SeenIds {
    all: Sightings,
    fired: Sightings,
}

#[derive(Default)]
struct Sightings {
    /// For each id, how often it was seen. Bytes pack tighter than `u128`.
    counts: HashMap<[u8; 16], u32>,
    in_order: VecDeque<([u8; 16], EngineTime)>,
}

impl SeenIds {
    /// Stored hashes depend on this function, so it never changes.
    pub fn hash(id: &str) -> u128 {
        xxhash_rust::xxh3::xxh3_128(id.as_bytes())
    }

    pub fn contains(&self, hash: u128) -> bool {
        self.all.contains(hash) || self.has_fired(hash)
    }

    pub fn has_fired(&self, hash: u128) -> bool {
        self.fired.contains(hash)
    }

    pub fn add(&mut self, seen_id: SeenId) {
        if self.all.in_order.len() == MAX_SEEN_IDS {
            self.all.forget_oldest();
        }
        self.all.add(seen_id);
    }

    pub fn add_fired(&mut self, seen_id: SeenId) {
        self.fired.add(seen_id);
    }

    pub fn restore(&mut self, StoredIds { seen, fired }: StoredIds) {
        self.all.counts.reserve(seen.len().min(MAX_SEEN_IDS));
        for seen_id in seen {
            self.add(seen_id);
        }
        for seen_id in fired {
            self.add_fired(seen_id);
        }
    }

    pub fn expire(&mut self, up_to: EngineTime) {
        for sightings in [&mut self.all, &mut self.fired] {
            while sightings.in_order.front().is_some_and(|(_, time)| *time <= up_to) {
                sightings.forget_oldest();
            }
        }
    }
}

impl Sightings {
    fn contains(&self, hash: u128) -> bool {
        self.counts.contains_key(&hash.to_le_bytes())
    }

    fn add(&mut self, (hash, time): SeenId) {
        *self.counts.entry(hash.to_le_bytes()).or_default() += 1;
        self.in_order.push_back((hash.to_le_bytes(), time));
    }

    fn forget_oldest(&mut self) {
        let Some((hash, _)) = self.in_order.pop_front() else { return };
        match self.counts.get_mut(&hash) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.counts.remove(&hash)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_that_fired_stays_for_its_window_however_many_follow() {
        let mut ids = SeenIds::default();
        ids.add_fired((0, EngineTime(1)));
        (0..MAX_SEEN_IDS as u128 + 2).for_each(|hash| ids.add((hash, EngineTime(1))));
        assert_eq!([0, 1, 2].map(|it| ids.contains(it)), [true, false, true]);
        ids.expire(EngineTime(1));
        assert!(!ids.contains(0));
    }
}
