//! Which engines there are, by what they say of themselves. It only decides who tries to take a
//! service, and when. A wrong picture costs time, never safety.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, MissedTickBehavior, interval, timeout_at};

use super::key::Unopened;
use super::{Cluster, PROTOCOL, SUBJECTS};
use crate::format::Position;

const PLACE: &str = "heartbeat";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Heartbeat {
    /// Random, for this process.
    pub id: u64,
    /// It counts up, so that a recorded heartbeat is not believed again.
    number: u64,
    pub name: String,
    pub services: BTreeMap<String, ServiceStatus>,
}

/// What one engine is to one service.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceStatus {
    pub engine: u64,
    pub is_owner: bool,
    /// A standby that could take over now.
    pub is_fit: bool,
    pub epoch: u64,
    /// The last commit in its copy.
    pub sequence: u64,
    pub position: Option<Position>,
    pub trouble: Option<String>,
    /// An owner's.
    pub connections: Vec<crate::format::Connection>,
    /// The files of sources that a standby would need as the owner.
    pub lacking: Vec<String>,
    /// An owner's. They are read whenever the engine speaks, so that it is never behind its own replies.
    #[serde(skip)]
    pub commits: Option<watch::Receiver<(u64, Option<Position>)>>,
}

#[derive(Clone)]
pub struct Membership {
    engines: Arc<Mutex<Engines>>,
    changed: Arc<Notify>,
    lease: Duration,
}

struct Engines {
    own: Heartbeat,
    others: BTreeMap<u64, (Heartbeat, Instant)>,
    /// The highest number that each engine has sent.
    numbers: BTreeMap<u64, u64>,
}

impl Engines {
    /// True for an engine that was not known.
    fn hear(&mut self, heartbeat: Heartbeat) -> bool {
        let highest = self.numbers.entry(heartbeat.id).or_default();
        let is_new = heartbeat.number > *highest;
        *highest = heartbeat.number.max(*highest);
        is_new
            && heartbeat.id != self.own.id
            && self.others.insert(heartbeat.id, (heartbeat, Instant::now())).is_none()
    }
}

impl Heartbeat {
    fn open(cluster: &Cluster, sealed: &[u8]) -> Result<Self, Unopened> {
        serde_json::from_slice(&cluster.key.open(PLACE, sealed)?).map_err(|_| Unopened::OtherKey)
    }

    fn load(&self) -> usize {
        self.services.values().filter(|it| it.is_owner).count()
    }

    fn is_fit_for(&self, service: &str) -> bool {
        self.services.get(service).is_some_and(|it| it.is_fit)
    }
}

impl ServiceStatus {
    fn note_last_commit(&mut self) {
        if let Some((sequence, position)) = self.commits.as_ref().map(|it| it.borrow().clone()) {
            (self.sequence, self.position) = (sequence.max(self.sequence), position.or(self.position.take()));
        }
    }
}

impl Membership {
    pub fn new(name: String, lease: Duration) -> Self {
        let own = Heartbeat { id: fastrand::u64(..1 << 53), name, number: 0, services: BTreeMap::new() };
        Self {
            engines: Arc::new(Engines { own, others: BTreeMap::new(), numbers: BTreeMap::new() }.into()),
            changed: Arc::default(),
            lease,
        }
    }

    /// Tells the others of this engine, and listens to them. An empty message asks all to speak.
    pub async fn keep(&self, cluster: &Cluster) -> Result<Infallible> {
        let bus = &cluster.bus;
        let mut turns = interval(self.lease / 4);
        turns.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut messages = bus.client.subscribe(subject()).await?;
        loop {
            tokio::select! {
                Some(message) = messages.next() => {
                    let is_newcomer = || Heartbeat::open(cluster, &message.payload).is_ok_and(|it| self.engines().hear(it));
                    if !message.payload.is_empty() && !is_newcomer() {
                        continue;
                    }
                }
                _ = turns.tick() => {}
                () = self.changed.notified() => {}
            }
            bus.connected().await;
            bus.client.publish(subject(), cluster.key.seal(PLACE, &self.own_heartbeat()?)?.into()).await?;
        }
    }

    fn own_heartbeat(&self) -> serde_json::Result<Vec<u8>> {
        let own = &mut self.engines().own;
        own.number += 1;
        own.services.values_mut().for_each(ServiceStatus::note_last_commit);
        serde_json::to_vec(own)
    }

    /// The engines that answer in this time, or until all that are `expected` have.
    pub async fn ask(
        cluster: &Cluster,
        time: Duration,
        expected: Option<&[Heartbeat]>,
    ) -> Result<Vec<Heartbeat>> {
        let bus = &cluster.bus;
        let mut has_strangers = false;
        let mut messages = bus.client.subscribe(subject()).await?;
        let mut engines = BTreeMap::new();
        bus.client.publish(subject(), "".into()).await?;
        let end = Instant::now() + time;
        while !expected
            .is_some_and(|all| all.iter().all(|it| engines.contains_key(&(it.name.clone(), it.id))))
            && let Ok(Some(message)) = timeout_at(end, messages.next()).await
        {
            match Heartbeat::open(cluster, &message.payload) {
                Ok(it) => _ = engines.insert((it.name.clone(), it.id), it),
                Err(cause) => has_strangers |= cause == Unopened::OtherKey,
            }
        }
        ensure!(!engines.is_empty() || !has_strangers, "the engines on this NATS have another key");
        Ok(engines.into_values().collect())
    }

    pub fn update(&self, service: &str, change: impl FnOnce(&mut ServiceStatus)) {
        let mut engines = self.engines();
        let status = engines.own.services.entry(service.to_owned()).or_default();
        let before = (status.is_owner, status.is_fit, status.epoch);
        status.note_last_commit();
        change(status);
        if before != (status.is_owner, status.is_fit, status.epoch) {
            self.changed.notify_one();
        }
    }

    /// What the other engines are to the service.
    pub fn others(&self, service: &str) -> Vec<ServiceStatus> {
        self.engines().others.values().filter_map(|(it, _)| it.services.get(service).cloned()).collect()
    }

    /// How many engines should get a vacant service before this one: those that own less.
    pub fn rank(&self, service: &str) -> usize {
        let order =
            |it: &Heartbeat| (it.load(), xxhash_rust::xxh3::xxh3_64_with_seed(service.as_bytes(), it.id));
        let engines = self.engines();
        engines
            .others
            .values()
            .filter(|(it, _)| it.is_fit_for(service) && order(it) < order(&engines.own))
            .count()
    }

    /// Whether handing the service over would make the shares more even.
    pub fn is_better_elsewhere(&self, service: &str) -> bool {
        let engines = self.engines();
        engines.others.values().any(|(it, _)| it.is_fit_for(service) && it.load() + 2 <= engines.own.load())
    }

    fn engines(&self) -> MutexGuard<'_, Engines> {
        let mut engines = self.engines.lock().unwrap_or_else(PoisonError::into_inner);
        engines.others.retain(|_, (_, heard)| heard.elapsed() < self.lease);
        engines
    }
}

fn subject() -> String {
    format!("{SUBJECTS}.{PROTOCOL}.engines")
}
