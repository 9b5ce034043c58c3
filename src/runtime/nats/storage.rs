//! How much room JetStream has left, by the account's quota and by the server's.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_nats::jetstream::context::CreateStreamErrorKind;
use async_nats::jetstream::stream::{Config, DiscardPolicy, Info};
use async_nats::jetstream::{Context, ErrorCode};
use serde::Deserialize;
use tokio::time::Instant;

use super::Bus;

/// The most that a stream gets where the account requires a limit.
const LARGEST_SHARE: u64 = 1 << 30;
/// Less than this in use is not worth a question to the server.
const LEAST_USED: u64 = 256 << 10;
/// For so long room that was found is taken to be there still.
const TRUSTED_FOR: Duration = Duration::from_secs(600);

/// Read by hand, as the client's own type does not take what nats-server 2.9 sends.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Account {
    storage: u64,
    reserved_storage: u64,
    limits: Limits,
    /// Hosted NATS has limits for each number of replicas, as `R1` and `R3`.
    tiers: HashMap<String, Account>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Limits {
    max_storage: i64,
    storage_max_stream_bytes: i64,
    max_bytes_required: bool,
}

pub struct Storage {
    bus: Bus,
    context: Context,
    /// The name of a stream that exists only for a moment.
    probe: String,
    found: (u64, Instant),
    shortages: u64,
}

impl Account {
    /// A user who may not ask is taken to have no limits.
    async fn of(context: &Context, replicas: usize) -> Self {
        let mut account: Self = context.request("INFO", &serde_json::json!({})).await.unwrap_or_default();
        account.tiers.remove(&format!("R{}", replicas.max(1))).unwrap_or(account)
    }
}

/// The `max_bytes` for a new stream: 0 for none, unless the account requires one. A quarter of what
/// is free leaves room for a cluster's other two streams, and for further services.
pub async fn required_max_bytes(context: &Context, replicas: usize) -> i64 {
    let Account { storage, reserved_storage, limits, .. } = Account::of(context, replicas).await;
    if !limits.max_bytes_required {
        return 0;
    }
    let limit = |bytes: i64| u64::try_from(bytes).ok().filter(|it| *it > 0);
    let share = limit(limits.max_storage)
        .map(|all| all.saturating_sub(storage.max(reserved_storage)) / 4 / replicas.max(1) as u64);
    share.into_iter().chain(limit(limits.storage_max_stream_bytes)).fold(LARGEST_SHARE, u64::min).max(1)
        as i64
}

impl Storage {
    pub fn new(bus: &Bus, stream: &str) -> Self {
        let shortages = bus.shortages.load(Ordering::Relaxed);
        Self {
            bus: bus.clone(),
            context: bus.jetstream(true),
            probe: format!("cuelight_probe_{stream}"),
            found: (0, Instant::now()),
            shortages,
        }
    }

    /// Whether over half of the room that the stream can have is in use.
    pub async fn is_short(&mut self, stream: &Info) -> bool {
        let Info { config, state, .. } = stream;
        let shortages = self.bus.shortages.load(Ordering::Relaxed);
        let is_half_full = |used: u64, most: i64| most > 0 && used > most as u64 / 2;
        // Otherwise the server drops the oldest messages itself.
        let refuses = config.discard == DiscardPolicy::New;
        if std::mem::replace(&mut self.shortages, shortages) != shortages
            || (refuses
                && (is_half_full(state.bytes, config.max_bytes)
                    || is_half_full(state.messages, config.max_messages)))
        {
            return true;
        }
        let account = Account::of(&self.context, config.num_replicas).await;
        let used = (account.storage / config.num_replicas.max(1) as u64).max(state.bytes);
        is_half_full(account.storage, account.limits.max_storage)
            || (config.max_bytes <= 0
                && used > LEAST_USED
                && !self.server_has(2 * used, config.num_replicas).await)
    }

    /// A server tells no client of its own limit, but it refuses to reserve more than that.
    async fn server_has(&mut self, bytes: u64, replicas: usize) -> bool {
        if bytes <= self.found.0 && self.found.1.elapsed() < TRUSTED_FOR {
            return true;
        }
        for asked in [4 * bytes, bytes] {
            if self.can_reserve(asked, replicas).await {
                self.found = (asked, Instant::now());
                return true;
            }
        }
        false
    }

    async fn can_reserve(&self, bytes: u64, num_replicas: usize) -> bool {
        // A crash may have left one behind, which this removes too.
        let created = self
            .context
            .create_stream(Config {
                name: self.probe.clone(),
                max_bytes: bytes as i64,
                num_replicas,
                ..Config::default()
            })
            .await;
        let is_refused = created.as_ref().is_err_and(|error| match error.kind() {
            CreateStreamErrorKind::JetStream(cause) => {
                cause.error_code() == ErrorCode::STORAGE_RESOURCES_EXCEEDED
                    || cause.to_string().contains("insufficient storage")
            }
            _ => false,
        });
        if !is_refused {
            let _ = self.context.delete_stream(&self.probe).await;
        }
        !is_refused
    }
}
