//! While runs end by the hundred, an event waits in its source until its run can start. A long queue
//! would gain no time, and each run in it would be stored once more.

use std::time::Duration;

use tokio::time::Instant;

use crate::decide::Core;

/// So many results in one batch show that the queue moves quickly, and that is trusted for so long.
const MANY_RESULTS: usize = 128;
const TRUSTED_FOR: Duration = Duration::from_millis(20);
const SHORT_QUEUE: usize = 64;
/// A batch ends with so many steps to start, which then run while the next are decided.
const MOST_STEPS: usize = 256;

#[derive(Default)]
pub struct Backpressure {
    results: usize,
    quick_until: Option<Instant>,
}

impl Backpressure {
    pub fn count_result(&mut self) {
        self.results += 1;
    }

    /// Follows the commit, which is when the next steps start.
    pub fn end_batch(&mut self) {
        if std::mem::take(&mut self.results) >= MANY_RESULTS {
            self.quick_until = Some(Instant::now() + TRUSTED_FOR);
        }
    }

    /// When to ask [`Self::has_room`] again.
    pub fn next_change(&mut self) -> Option<Instant> {
        self.quick_until.take_if(|until| *until <= Instant::now());
        self.quick_until
    }

    pub fn has_room(&self, core: &Core) -> bool {
        let is_quick = self.quick_until.is_some() || self.results >= MANY_RESULTS;
        core.has_room() && !has_full_batch(core) && !(is_quick && core.waiting()[0] >= SHORT_QUEUE)
    }
}

pub fn has_full_batch(core: &Core) -> bool {
    core.steps_to_start() >= MOST_STEPS || core.has_large_batch()
}
