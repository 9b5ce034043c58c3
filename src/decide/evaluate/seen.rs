//! The ids of recent envelopes.

use std::collections::VecDeque;

use foldhash::HashMap;

/// Past this many, the oldest ids are forgotten before their window ends.
const MAX_SIGHTINGS: usize = 4_000_000;

/// An id's hash, and the engine time at which it was seen.
pub type Sighting = (u128, i64);

#[derive(Default)]
pub struct SeenIds {
    /// For each id, how many of the sightings are of it. Bytes pack tighter than `u128`.
    counts: HashMap<[u8; 16], u32>,
    sightings: VecDeque<([u8; 16], i64)>,
}

impl SeenIds {
    /// Stored hashes depend on this function, so it never changes.
    pub fn hash(id: &str) -> u128 {
        xxhash_rust::xxh3::xxh3_128(id.as_bytes())
    }

    pub fn contains(&self, hash: u128) -> bool {
        self.counts.contains_key(&hash.to_le_bytes())
    }

    pub fn add(&mut self, (hash, time): Sighting) {
        if self.sightings.len() == MAX_SIGHTINGS {
            self.forget_oldest();
        }
        *self.counts.entry(hash.to_le_bytes()).or_default() += 1;
        self.sightings.push_back((hash.to_le_bytes(), time));
    }

    pub fn restore(&mut self, sightings: Vec<Sighting>) {
        self.counts.reserve(sightings.len().min(MAX_SIGHTINGS));
        sightings.into_iter().for_each(|sighting| self.add(sighting));
    }

    pub fn expire(&mut self, up_to: i64) {
        while self.sightings.front().is_some_and(|(_, time)| *time <= up_to) {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        let Some((hash, _)) = self.sightings.pop_front() else { return };
        match self.counts.get_mut(&hash) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.counts.remove(&hash)),
        }
    }
}
