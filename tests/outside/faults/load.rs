//! Publishers that send each event once, with no id, and write down what they were told.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_nats::jetstream;
use serde_json::json;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{MissedTickBehavior, interval};

use super::rig::{Rig, TOKEN};
use crate::support::RUNTIME;
use crate::support::engine::client;

/// Each trigger, how many nodes it has, and its share of the events. With no nodes, each event brings a new one.
const MIX: [(&str, &str, usize, usize); 8] = [
    ("plain", "plain", 4, 6),
    ("limited", "limited", 4, 3),
    ("retried", "retried", 4, 3),
    ("cooled", "cooled", 1, 3),
    ("rated", "rated", 4, 3),
    // These take turns on a node, and each takes over a second.
    ("staged", "staged", 4, 1),
    ("passing", "passing", 0, 2),
    ("quiet", "plain", 4, 29),
];
const EVERY: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Told {
    Stored,
    NotStored,
    Nothing,
}

pub struct Sent {
    /// The trigger's name and a number.
    pub event: String,
    pub trigger: &'static str,
    pub time: f64,
    pub told: Told,
}

pub struct Load {
    is_over: Arc<AtomicBool>,
    task: JoinHandle<Vec<Sent>>,
}

pub fn uptime() -> f64 {
    std::fs::read_to_string("/proc/uptime").unwrap().split(' ').next().unwrap().parse().unwrap()
}

impl Load {
    pub fn start(rig: &Rig, seed: u64) -> Self {
        let is_over = Arc::<AtomicBool>::default();
        let publish = publish(rig.server_addresses.join(","), rig.engine_urls.clone(), seed, is_over.clone());
        Self { is_over, task: RUNTIME.spawn(publish) }
    }

    pub fn stop(mut self) -> Vec<Sent> {
        self.is_over.store(true, Ordering::Relaxed);
        RUNTIME.block_on(&mut self.task).unwrap()
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn publish(
    servers: String,
    engines: Arc<Mutex<Vec<String>>>,
    seed: u64,
    is_over: Arc<AtomicBool>,
) -> Vec<Sent> {
    let options = async_nats::ConnectOptions::new().ping_interval(Duration::from_secs(1));
    let nats = jetstream::new(options.connect(servers.split(',').collect::<Vec<_>>()).await.unwrap());
    let http = client();
    let mut random = fastrand::Rng::with_seed(seed);
    let mut sending = JoinSet::new();
    let mut turns = interval(EVERY);
    let mix: Vec<_> = MIX.iter().flat_map(|it| std::iter::repeat_n(it, it.3)).collect();
    turns.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while !is_over.load(Ordering::Relaxed) {
        turns.tick().await;
        let (trigger, kind, nodes, _) = *mix[random.usize(..mix.len())];
        let event = format!("{trigger}.{}", sending.len());
        let time = uptime();
        let noise: String = (0..200).map(|_| random.alphanumeric()).collect();
        let number = if nodes == 0 { sending.len() } else { random.usize(..nodes) };
        let body =
            json!({ "event": event, "nodes": [format!("{kind}-{number}")], "data": noise }).to_string();
        // One in four goes over HTTP, to any engine.
        let url = engines.lock().unwrap().get(random.usize(..12)).cloned();
        let nats = nats.clone();
        let http = http.clone();
        sending.spawn(async move {
            let told = match url {
                Some(url) => post(http.post(url + "/v1/events").body(body)).await,
                None => async { nats.publish("cuelight.default.ingest", body.into()).await.ok()?.await.ok() }
                    .await
                    .map(|_| Told::Stored),
            };
            Sent { event, trigger, time, told: told.unwrap_or(Told::Nothing) }
        });
    }
    sending.join_all().await
}

async fn post(request: reqwest::RequestBuilder) -> Option<Told> {
    let response = request.bearer_auth(TOKEN).timeout(Duration::from_secs(20)).send().await.ok()?;
    if response.status().is_success() {
        return Some(Told::Stored);
    }
    response.text().await.ok()?.contains("nothing was stored").then_some(Told::NotStored)
}
