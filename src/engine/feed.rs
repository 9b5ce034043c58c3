//! The records that changed last, for consoles that ask again and again.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::record::{Entry, Row};

const CAPACITY: usize = 500;
/// With nobody asking for this long, nothing is kept.
const INTEREST: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Feed(Mutex<Recent>);

#[derive(Default)]
struct Recent {
    entries: VecDeque<Entry>,
    /// How many there have been, kept or not.
    count: u64,
    asked: Option<Instant>,
}

impl Feed {
    pub fn add(&self, rows: &[Row]) {
        let Ok(mut recent) = self.0.lock() else { return };
        recent.count += rows.len() as u64;
        if recent.asked.is_none_or(|it| it.elapsed() > INTEREST) {
            return recent.entries.clear();
        }
        recent
            .entries
            .extend(rows[rows.len().saturating_sub(CAPACITY)..].iter().map(|row| row.entry.clone()));
        let excess = recent.entries.len().saturating_sub(CAPACITY);
        recent.entries.drain(..excess);
    }

    /// What has come after a cursor, with the next cursor and whether any were missed.
    pub fn after(&self, cursor: Option<u64>) -> (Vec<Entry>, u64, bool) {
        let Ok(mut recent) = self.0.lock() else { return (Vec::new(), 0, true) };
        recent.asked = Some(Instant::now());
        let Some(wanted) = cursor.and_then(|it| recent.count.checked_sub(it)) else {
            return (Vec::new(), recent.count, true);
        };
        let first = recent.entries.len().saturating_sub(wanted as usize);
        (recent.entries.range(first..).cloned().collect(), recent.count, wanted > recent.entries.len() as u64)
    }
}
