//! What one service's requests may take. Each service has its own, so that a flood in one refuses none of another's.

use std::sync::Arc;

use rustix::process::{Resource, getrlimit};
use tokio::sync::Semaphore;

const CONNECTIONS_OF_A_SERVICE: usize = 512;
const BYTES_OF_A_SERVICE: usize = 256 << 20;

pub struct Limits {
    /// Fewer than connections, so that there is always one to close for a newcomer.
    pub requests: Arc<Semaphore>,
    /// The requests among those that may wait for their runs.
    pub waiters: Arc<Semaphore>,
    pub bytes: Arc<Semaphore>,
    /// Readers of the store take turns, so that they use neither all the cores nor all the files that may be open.
    pub readers: Arc<Semaphore>,
}

/// For so many services together. Operations and the store need open files too, so clients get at most half of them.
pub fn most_connections(services: usize) -> usize {
    let wanted = CONNECTIONS_OF_A_SERVICE * services.max(1);
    getrlimit(Resource::Nofile).current.map_or(wanted, |files| (files as usize / 2).clamp(8, wanted))
}

/// The requests and the waiters of each of so many services.
fn shares(services: usize) -> [usize; 2] {
    let connections = most_connections(services) / services.max(1);
    [connections * 3 / 4, connections * 5 / 8].map(|it| it.max(1))
}

impl Limits {
    pub fn for_one_of(services: usize) -> Self {
        let [requests, waiters] = shares(services);
        let [requests, waiters, bytes, readers] =
            [requests, waiters, BYTES_OF_A_SERVICE, 2].map(|it| Arc::new(Semaphore::new(it)));
        Self { requests, waiters, bytes, readers }
    }

    /// Gives up what a further service needs, which makes them so many.
    pub fn share_among(&self, services: usize) {
        for ((turns, before), now) in
            [&self.requests, &self.waiters].into_iter().zip(shares(services - 1)).zip(shares(services))
        {
            let spare = turns.clone().acquire_many_owned(before.saturating_sub(now) as u32);
            tokio::spawn(async { spare.await.map(|it| it.forget()) });
        }
    }
}
