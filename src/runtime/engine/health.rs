//! Whether the engine can act on what it is sent, beyond being connected.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::format::Connection;

/// For so long a post waits for room, so a shorter hold-up turns nobody away.
pub const OFFER_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Health {
    /// Since when the loop has not been able to take an event.
    blocked_since: Mutex<Option<Instant>>,
    is_undeployed: AtomicBool,
    stalled_steps: AtomicUsize,
    /// How many streams of source policies are not being read.
    cut_off_sources: watch::Sender<usize>,
    pub connections: watch::Sender<Vec<Connection>>,
}

/// Counts such a stream, until it is dropped.
pub struct CutOff(watch::Sender<usize>);

impl Drop for CutOff {
    fn drop(&mut self) {
        self.0.send_modify(|it| *it -= 1);
    }
}

/// Counts a step that cannot start, until it is dropped.
pub struct Stall<'a>(&'a Health);

impl Health {
    /// Why it cannot, if that is so.
    pub fn obstacle(&self) -> Option<&'static str> {
        let blocked_since = *self.blocked_since.lock().unwrap_or_else(PoisonError::into_inner);
        if self.stalled_steps.load(Ordering::Relaxed) > 0 {
            Some("operations cannot start, for lack of disk space, file descriptors or processes")
        } else if self.is_undeployed.load(Ordering::Relaxed) {
            Some("the service is not deployed")
        } else {
            blocked_since
                .filter(|it| it.elapsed() > OFFER_TIMEOUT)
                .map(|_| "no event is being decided, as too many runs wait or a commit does not end")
        }
    }

    pub fn cut_off(&self) -> CutOff {
        self.cut_off_sources.send_modify(|it| *it += 1);
        CutOff(self.cut_off_sources.clone())
    }

    pub(super) fn hears_all_sources(&self) -> bool {
        *self.cut_off_sources.borrow() == 0
    }

    /// Gives up after a moment, since one source that fails must not keep the others' events out.
    pub(super) async fn wait_for_sources(&self) {
        let _ = tokio::time::timeout(
            Duration::from_secs(3),
            self.cut_off_sources.subscribe().wait_for(|it| *it == 0),
        )
        .await;
    }

    pub(super) fn set_blocked(&self, is_blocked: bool) {
        let mut since = self.blocked_since.lock().unwrap_or_else(PoisonError::into_inner);
        *since = is_blocked.then(|| since.unwrap_or_else(Instant::now));
    }

    pub(super) fn set_undeployed(&self, is_undeployed: bool) {
        self.is_undeployed.store(is_undeployed, Ordering::Relaxed);
    }

    pub(super) fn stall(&self) -> Stall<'_> {
        self.stalled_steps.fetch_add(1, Ordering::Relaxed);
        Stall(self)
    }
}

impl Drop for Stall<'_> {
    fn drop(&mut self) {
        self.0.stalled_steps.fetch_sub(1, Ordering::Relaxed);
    }
}
