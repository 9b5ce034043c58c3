//! The time until which no other engine can have taken over.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tokio::sync::watch;

#[derive(Clone)]
pub struct Lease(watch::Sender<Duration>);

/// Unlike `Instant`, this clock goes on while the machine is suspended.
pub fn now() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().unwrap_or(Duration::MAX)
}

impl Lease {
    pub(super) fn new() -> Self {
        Self(watch::Sender::default())
    }

    /// A standby counts from when it reads an entry, which is after that was `sent`. The tenth
    /// that is left allows for clocks that run at different speeds.
    pub(super) fn extend(&self, sent: Duration, length: Duration) {
        self.0.send_replace(sent.saturating_add(length * 9 / 10));
    }

    pub(super) fn end(&self) {
        self.0.send_replace(Duration::ZERO);
    }

    pub fn is_held(&self) -> bool {
        now() < *self.0.borrow() || !super::is_fenced()
    }

    pub async fn held(&self) {
        let mut changes = self.0.subscribe();
        while !self.is_held() && changes.changed().await.is_ok() {}
    }
}
