//! The ids of recent envelopes.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::format::EngineTime;

/// Past this many, the oldest ids are forgotten before their window ends.
const MAX_SEEN_IDS: usize = 4_000_000;

/// An id's hash, and the engine time at which it was seen.
pub type SeenId = (u128, EngineTime);

#[derive(Default)]
pub struct SeenIds {
    /// For each id, how often it was seen. Bytes pack tighter than `u128`.
    counts: HashMap<[u8; 16], u32>,
    seen_ids: VecDeque<([u8; 16], EngineTime)>,
}

impl SeenIds {
    /// Stored hashes depend on this function, so it never changes.
    pub fn hash(id: &str) -> u128 {
        xxhash_rust::xxh3::xxh3_128(id.as_bytes())
    }

    pub fn contains(&self, hash: u128) -> bool {
        self.counts.contains_key(&hash.to_le_bytes())
    }

    pub fn add(&mut self, (hash, time): SeenId) {
        if self.seen_ids.len() == MAX_SEEN_IDS {
            self.forget_oldest();
        }
        *self.counts.entry(hash.to_le_bytes()).or_default() += 1;
        self.seen_ids.push_back((hash.to_le_bytes(), time));
    }

    pub fn restore(&mut self, seen_ids: Vec<SeenId>) {
        self.counts.reserve(seen_ids.len().min(MAX_SEEN_IDS));
        seen_ids.into_iter().for_each(|seen_id| self.add(seen_id));
    }

    pub fn expire(&mut self, up_to: EngineTime) {
        while self.seen_ids.front().is_some_and(|(_, time)| *time <= up_to) {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        let Some((hash, _)) = self.seen_ids.pop_front() else { return };
        match self.counts.get_mut(&hash) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.counts.remove(&hash)),
        }
    }
}
