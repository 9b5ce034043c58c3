//! The NATS connection, the stream and its consumer.

mod access;
mod claim;
mod consumer;
mod messages;

mod request;
mod results;
mod storage;
mod stream;
mod subjects;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use async_nats::{Client, Event, jetstream};
use tokio::sync::watch;
use tracing::{info, warn};

pub use access::Access;
pub use claim::{Claim, Claimant};
pub use consumer::{Consumer, Delivered};
pub use messages::{Received, receive};

pub use request::RequestOutcome;
pub use results::{Publication, ResultSender};
pub use storage::{Storage, required_max_bytes};
pub use stream::{NatsError, Resumption, StreamChoice};
pub use subjects::{Channel, Subjects, headers};

#[derive(Clone)]
pub struct Bus {
    pub client: Client,
    link: watch::Receiver<Link>,
    inbox: Arc<request::Inbox>,
    domain: Option<String>,
    /// Counts the writes that JetStream refused for lack of room.
    shortages: Arc<AtomicU64>,
}

#[derive(Clone, Copy, Default)]
struct Link {
    is_up: bool,
    /// How many times the connection has been lost.
    breaks: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConnectMode {
    FailFast,
    /// Returns at once, and connects whenever the server is there.
    Wait,
    /// The same, and leaves a silent server for another within seconds.
    Roam,
}

impl Bus {
    pub async fn connect(access: &Access, max_wait: ConnectMode) -> Result<Self> {
        let servers = access.servers()?;
        // Without its credentials, the address is safe to log.
        let shown =
            servers.iter().map(|it| format!("{}:{}", it.host(), it.port())).collect::<Vec<_>>().join(", ");
        let (link, watched) = watch::channel(Link::default());
        let watcher = Arc::new(Watcher {
            link,
            shown: shown.clone(),
            is_verbose: max_wait != ConnectMode::FailFast,
            last: Mutex::default(),
        });
        let mut options = access
            .options()?
            .name("cuelight")
            // Lets a claim find that no other engine listens, although this one does.
            .no_echo()
            .ping_interval(Duration::from_secs(if max_wait == ConnectMode::Roam { 2 } else { 10 }))
            .connection_timeout(Duration::from_secs(if max_wait == ConnectMode::Roam { 2 } else { 5 }))
            .reconnect_delay_callback(|attempts| {
                Duration::from_millis(100 * attempts.saturating_sub(1).min(10) as u64)
            })
            .event_callback(move |event| {
                watcher.observe(&event);
                std::future::ready(())
            });
        if max_wait != ConnectMode::FailFast {
            info!("connecting to NATS at {shown}");
            options = options.retry_on_initial_connect();
        }
        let client = options
            .connect(servers)
            .await
            .map_err(|error| anyhow::anyhow!("cannot reach NATS at {shown}: {error}"))?;
        Ok(Self {
            inbox: request::Inbox::open(&client).await?,
            client,
            link: watched,
            domain: access.domain.clone(),
            shortages: Arc::default(),
        })
    }

    /// A request that meets an election is never answered, so a cluster's engine soon asks again.
    pub fn jetstream(&self, is_clustered: bool) -> jetstream::Context {
        let mut context = match &self.domain {
            Some(domain) => jetstream::with_domain(self.client.clone(), domain),
            None => jetstream::new(self.client.clone()),
        };
        context.set_timeout(Duration::from_secs(if is_clustered { 2 } else { 5 }));
        context
    }

    /// Has every [`Storage`] on this connection say once that room is short.
    pub fn note_shortage(&self) {
        self.shortages.fetch_add(1, Ordering::Relaxed);
    }

    /// Waits until connected. The number changes whenever the connection is lost.
    pub async fn connected(&self) -> u64 {
        let breaks = self.link.clone().wait_for(|link| link.is_up).await.map(|link| link.breaks);
        match breaks {
            Ok(breaks) => breaks,
            Err(_) => std::future::pending().await,
        }
    }

    pub fn is_broken_since(&self, connected: u64) -> bool {
        self.link.borrow().breaks != connected
    }

    pub async fn broken_since(&self, connected: u64) {
        let _ = self.link.clone().wait_for(|link| link.breaks != connected).await;
    }
}

/// Follows the client's events, and logs only what is new, however often it retries.
struct Watcher {
    link: watch::Sender<Link>,
    shown: String,
    is_verbose: bool,
    last: Mutex<Vec<String>>,
}

impl Watcher {
    fn observe(&self, event: &Event) {
        match event {
            Event::Connected => self.link.send_modify(|link| link.is_up = true),
            Event::Disconnected => {
                self.link.send_modify(|link| *link = Link { is_up: false, breaks: link.breaks + 1 })
            }
            _ => {}
        }
        let (Ok(mut logged), true) = (self.last.lock(), self.is_verbose) else { return };
        let line = event.to_string();
        match event {
            Event::Connected => {
                logged.clear();
                info!("connected to NATS at {}", self.shown);
            }
            Event::Closed | Event::Draining => {}
            _ if logged.contains(&line) || logged.len() >= 8 => {}
            _ => {
                warn!("NATS at {}: {line}; still trying", self.shown);
                logged.push(line);
            }
        }
    }
}
