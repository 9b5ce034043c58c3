//! The records that changed last, for consoles that ask again and again.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::format::{Entry, StoredRow};

const CAPACITY: usize = 500;
/// With nobody asking for this long, nothing is kept.
const INTEREST: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Feed(Mutex<Recent>);

#[derive(Default)]
struct Recent {
    rows: VecDeque<StoredRow>,
    /// How many there have been, kept or not.
    count: u64,
    asked: Option<Instant>,
}

impl Feed {
    pub fn add(&self, rows: &[StoredRow]) {
        let Ok(mut recent) = self.0.lock() else { return };
        recent.count += rows.len() as u64;
        if recent.asked.is_none_or(|it| it.elapsed() > INTEREST) {
            return recent.rows.clear();
        }
        recent.rows.extend(rows[rows.len().saturating_sub(CAPACITY)..].iter().cloned());
        let excess = recent.rows.len().saturating_sub(CAPACITY);
        recent.rows.drain(..excess);
    }

    /// What has come after a cursor, with the next cursor and whether any were missed.
    pub fn after(&self, cursor: Option<u64>) -> (Vec<Entry>, u64, bool) {
        let Ok(mut recent) = self.0.lock() else { return (Vec::new(), 0, true) };
        recent.asked = Some(Instant::now());
        let Some(wanted) = cursor.and_then(|it| recent.count.checked_sub(it)) else {
            return (Vec::new(), recent.count, true);
        };
        let first = recent.rows.len().saturating_sub(wanted as usize);
        (
            recent.rows.range(first..).flat_map(StoredRow::entry).collect(),
            recent.count,
            wanted > recent.rows.len() as u64,
        )
    }
}
