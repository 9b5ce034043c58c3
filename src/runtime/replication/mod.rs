//! What the engines of a cluster share through NATS. All agreement is JetStream's: an entry joins a
//! service's log only if its writer knew the one before it.

mod entry;
mod follower;
mod key;
mod lease;
mod log;
mod membership;
mod relay;
mod snapshots;
mod writer;

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_nats::{ServerInfo, jetstream};
use futures_util::TryStreamExt;
use futures_util::future::join_all;

pub use entry::EntryHeader;
pub use follower::{Follower, LogHead};
pub use key::ClusterKey;
pub use lease::Lease;
pub use log::{Beginning, Log, other_key};
pub use membership::{Heartbeat, Membership};
pub use relay::{Callers, Conversation};
pub use writer::{Fenced, Writer};

use super::nats::{Access, Bus, ConnectMode, NatsError};

/// Before it, a replicated stream could take two writes that expected the same sequence.
const OLDEST_SERVER: [u32; 2] = [2, 11];
/// Outside `cuelight.>`, which a user's stream may capture.
const SUBJECTS: &str = "cuelight_cluster";
/// Part of the subjects on which engines talk, so that none misreads an engine of another release.
const PROTOCOL: &str = "v2";

#[derive(Clone)]
pub struct Cluster {
    pub bus: Bus,
    jetstream: jetstream::Context,
    replicas: Option<usize>,
    pub lease: Duration,
    pub key: ClusterKey,
}

impl Cluster {
    pub fn new(bus: Bus, key: ClusterKey, replicas: Option<usize>, lease: Duration) -> Self {
        Self { jetstream: bus.jetstream(true), bus, replicas, lease, key }
    }

    /// Follows a connection.
    pub fn replicas(&self) -> usize {
        self.replicas.unwrap_or(if self.bus.client.server_info().cluster.is_some() { 3 } else { 1 })
    }

    /// The services that have a log.
    pub async fn services(&self) -> Result<Vec<String>> {
        let streams: Vec<String> = self.jetstream.stream_names().try_collect().await?;
        Ok(streams.iter().filter_map(|it| it.strip_prefix(log::STREAMS)).map(str::to_owned).collect())
    }

    /// The number of a stream's last message.
    pub async fn end_of(&self, stream: &str) -> Result<u64> {
        Ok(self.jetstream.get_stream(stream).await?.cached_info().state.last_sequence)
    }

    /// Waits for a connection, and refuses its server if that is too old.
    pub async fn connected(&self) -> Result<u64, NatsError> {
        let connection = self.bus.connected().await;
        check_version(&self.bus.client.server_info()).map_err(|it| NatsError::Lasting(it.to_string()))?;
        Ok(connection)
    }

    /// A server that is cut off from the others still answers pings, so this looks for another.
    pub async fn avoid_isolation(&self) -> Infallible {
        let mut failures = 0;
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            self.bus.connected().await;
            failures = if self.jetstream.query_account().await.is_ok() { 0 } else { failures + 1 };
            if failures == 3 {
                failures = 0;
                let _ = self.bus.client.force_reconnect().await;
            }
        }
    }
}

/// Refuses any of the named servers that is up and too old.
pub async fn check_servers(access: &Access) -> Result<()> {
    let check = async |url: &str| {
        let one = Access { urls: url.to_owned(), ..access.clone() };
        match tokio::time::timeout(Duration::from_secs(1), Bus::connect(&one, ConnectMode::FailFast)).await {
            Ok(Ok(bus)) => check_version(&bus.client.server_info()),
            _ => Ok(()),
        }
    };
    join_all(access.urls.split(',').map(check)).await.into_iter().collect()
}

fn check_version(server: &ServerInfo) -> Result<()> {
    let ServerInfo { server_name, version, port, .. } = server;
    let [major, minor] = OLDEST_SERVER;
    ensure!(
        version.split('.').map(|it| it.parse().unwrap_or(0)).ge(OLDEST_SERVER),
        "the nats-server `{server_name}` on port {port} is version {version}; a cluster needs {major}.{minor} or later"
    );
    Ok(())
}

/// Lets the fault suite show that its checker can fail. A release build is always fenced.
fn is_fenced() -> bool {
    !(cfg!(debug_assertions) && std::env::var_os("CUELIGHT_TEST_UNFENCED").is_some())
}
