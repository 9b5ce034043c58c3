//! The owner's end of the log. One append is in flight at a time: were two sent together, a former
//! owner's second could follow the new owner's claim.

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{Instrument, info, warn};

use super::entry::{Body, Entry, EntryHeader};
use super::key::Unopened;
use super::lease::{self, Lease};
use super::log::{AppendOutcome, Log, warn_of_forgery};
use crate::format::{EncodedCommit, Mark};
use crate::runtime::nats::NatsError;

/// An engine commits more often than this even when idle. One that does not is stuck, and its lease runs out.
const STUCK: Duration = Duration::from_secs(60);
/// For the head and the headers, which count towards `max_payload`.
const HEADROOM: usize = 512;
const MAX_PART: usize = 512 << 10;

#[derive(Debug, thiserror::Error)]
#[error("another engine has taken over")]
pub struct Fenced;

#[derive(Clone)]
pub struct Writer {
    orders: mpsc::Sender<(Order, oneshot::Sender<Mark>)>,
    task: AbortHandle,
    claimed: Instant,
    pub head: EntryHeader,
    pub lease: Lease,
}

enum Order {
    Commit(Bytes),
    Snapshot(u64),
    Release,
}

struct LogAppender {
    log: Log,
    head: EntryHeader,
    last: u64,
    lease: Lease,
    /// When the head's engine time was right.
    claimed: Instant,
    renewal: Instant,
}

impl Writer {
    /// Tries once to begin an epoch after the message `last`. `previous` is the cluster's last entry.
    pub async fn claim(log: &Log, previous: u64, last: u64, head: EntryHeader) -> Result<Self, NatsError> {
        let head = EntryHeader {
            leadership: fastrand::u64(..1 << 53),
            lease_ms: log.lease().as_millis() as u64,
            ..head
        };
        let (lease, sent, claimed) = (Lease::new(), lease::now(), Instant::now());
        let entry = Entry { head, body: Body::Claim, previous: Some(previous) }.seal(
            &log.cluster.key,
            &log.service,
            last + 1,
        );
        log.append(last, entry.map_err(NatsError::passing)?).await?;
        lease.extend(sent, log.lease());
        let (orders, waiting) = mpsc::channel(1);
        let renewal = claimed + log.lease() / 4;
        let appender =
            LogAppender { log: log.clone(), head, last: last + 1, lease: lease.clone(), claimed, renewal };
        let task = tokio::spawn(appender.run(waiting).in_current_span()).abort_handle();
        Ok(Self { orders, task, claimed, head, lease })
    }

    pub fn engine_time(&self) -> crate::format::EngineTime {
        self.head.engine_time + self.claimed.elapsed().as_millis() as i64
    }

    /// Returns when the log has it, however long NATS is away.
    pub async fn commit(&self, commit: &EncodedCommit) -> Result<Mark> {
        Ok(self.order(Order::Commit(postcard::to_stdvec(commit)?.into())).await?)
    }

    pub(super) async fn announce_snapshot(&self, sequence: u64) -> Result<Mark, Fenced> {
        self.order(Order::Snapshot(sequence)).await
    }

    /// Lets a standby take over at once. If NATS is away, the lease runs out instead.
    pub async fn release(&self) {
        let _ = timeout(Duration::from_secs(1), self.order(Order::Release)).await;
        self.task.abort();
        self.lease.end();
    }

    pub async fn fenced(&self) {
        self.orders.closed().await;
    }

    async fn order(&self, order: Order) -> Result<Mark, Fenced> {
        let (done, mark) = oneshot::channel();
        self.orders.send((order, done)).await.map_err(|_| Fenced)?;
        mark.await.map_err(|_| Fenced)
    }
}

impl LogAppender {
    async fn run(mut self, mut orders: mpsc::Receiver<(Order, oneshot::Sender<Mark>)>) {
        let _ = self.serve(&mut orders).await;
        self.lease.end();
    }

    async fn serve(&mut self, orders: &mut mpsc::Receiver<(Order, oneshot::Sender<Mark>)>) -> Result<()> {
        let mut committed = Instant::now();
        loop {
            let (order, done) = tokio::select! {
                biased;
                order = orders.recv() => order.ok_or(Fenced)?,
                () = sleep_until(self.renewal), if committed.elapsed() < STUCK => {
                    self.append(Body::Renewal).await?;
                    continue;
                }
            };
            match order {
                Order::Commit(packed) => {
                    let size = self.log.cluster.bus.client.max_payload().saturating_sub(HEADROOM);
                    let mut parts = packed.chunks(size.clamp(1, MAX_PART)).peekable();
                    while let Some(bytes) = parts.next() {
                        self.append(Body::Part {
                            bytes: packed.slice_ref(bytes),
                            is_last: parts.peek().is_none(),
                        })
                        .await?;
                    }
                    committed = Instant::now();
                }
                Order::Snapshot(sequence) => {
                    self.head.snapshot = Some(sequence);
                    self.append(Body::Renewal).await?;
                }
                Order::Release => {
                    self.lease.end();
                    return self.append(Body::Release).await;
                }
            }
            let _ = done.send(self.head.mark(self.last));
        }
    }

    async fn append(&mut self, body: Body) -> Result<()> {
        let engine_time = self.head.engine_time + self.claimed.elapsed().as_millis() as i64;
        let entry = Entry { head: EntryHeader { engine_time, ..self.head }, body, previous: Some(self.last) };
        let mut sealed = entry.seal(&self.log.cluster.key, &self.log.service, self.last + 1)?;
        // Any attempt may be the one that is stored, so the lease counts from the first.
        let sent = lease::now();
        let mut has_warned = false;
        self.renewal = Instant::now() + self.log.lease() / 4;
        loop {
            self.log.cluster.connected().await?;
            let Err(cause) = self.log.append(self.last, sealed.clone()).await else { break };
            match self.log.fate_of(self.last, &sealed).await {
                AppendOutcome::Stored => break,
                // While the lease holds, no engine has claimed the service, whatever its key.
                AppendOutcome::Displaced(cause) if cause == Unopened::Forged || self.lease.is_held() => {
                    self.last += 1;
                    warn_of_forgery(self.last);
                    sealed = entry.seal(&self.log.cluster.key, &self.log.service, self.last + 1)?;
                    continue;
                }
                AppendOutcome::Overtaken | AppendOutcome::Displaced(_) => return Err(Fenced.into()),
                AppendOutcome::Open if std::mem::replace(&mut has_warned, true) => {}
                AppendOutcome::Open => warn!(
                    "cannot write to the log: {cause}; nothing is acknowledged or started until it works"
                ),
            }
            sleep(Duration::from_millis(100)).await;
        }
        if has_warned {
            info!("the log takes writes again");
        }
        self.last += 1;
        if !matches!(entry.body, Body::Release) {
            self.lease.extend(sent, self.log.lease());
        }
        Ok(())
    }
}
