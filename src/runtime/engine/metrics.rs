//! What Prometheus scrapes. No label takes a value from an event or a node, so the series do not grow with the fleet.

use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{
    Gauge, Histogram, HistogramOpts, HistogramVec, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    Result, TextEncoder,
};

use strum::VariantArray;

use crate::decide::{Batch, Core};
use crate::format::{Cause, Connection, Entry, Outcome, Status};

pub struct Metrics {
    registry: Registry,
    decisions: IntCounterVec,
    notices: IntCounterVec,
    pub refused_requests: IntCounterVec,
    run_times: HistogramVec,
    open_runs: IntGaugeVec,
    commit_times: Histogram,
    /// Whether each connection works, how many nodes it lists, and how many messages wait for it.
    connections: [IntGaugeVec; 3],
    lag_messages: IntGauge,
    lag_seconds: Gauge,
    pub ready: IntGauge,
    pub owner: IntGauge,
    pub workers: IntGauge,
    pub store_bytes: IntGauge,
    pub template: IntGauge,
}

fn registered<T: Collector + Clone + 'static>(registry: &Registry, metric: Result<T>) -> Result<T> {
    metric.and_then(|it| registry.register(Box::new(it.clone())).map(|()| it))
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::new_custom(Some("cuelight".to_owned()), None)?;
        let counter = |name: &str, help: &str, label: &str| {
            registered(&registry, IntCounterVec::new(Opts::new(name, help), &[label]))
        };
        let gauge = |name: &str, help: &str| registered(&registry, IntGauge::new(name, help));
        let runs = HistogramOpts::new("run_duration_seconds", "Runs that have ended, from their start.");
        let runs = runs.buckets(vec![0.01, 0.1, 0.5, 1.0, 5.0, 15.0, 60.0, 300.0, 900.0]);
        let commits = HistogramOpts::new("commit_duration_seconds", "Writes to the store, with their sync.");
        let commits = commits.buckets(vec![0.001, 0.005, 0.025, 0.1, 0.5, 2.5]);
        let open_runs =
            Opts::new("open_runs", "Runs that are running, queued, or held back by a guard or a pause.");
        let of_policy = |name: &str, help: &str| {
            registered(&registry, IntGaugeVec::new(Opts::new(name, help), &["policy", "kind"]))
        };
        let metrics = Self {
            connections: [
                of_policy(
                    "connection_up",
                    "1 unless the last try of a discovery policy, a source, a probe or a channel failed.",
                )?,
                of_policy("found_nodes", "The nodes that a discovery policy has.")?,
                of_policy("waiting_messages", "The messages that a channel has not taken yet.")?,
            ],
            decisions: counter("decisions_total", "Decisions on a trigger and a node.", "outcome")?,
            notices: counter(
                "notices_total",
                "Inputs that were refused or had no effect, and other notices.",
                "cause",
            )?,
            refused_requests: counter(
                "refused_requests_total",
                "HTTP requests that got a 4xx or a 5xx.",
                "code",
            )?,
            run_times: registered(&registry, HistogramVec::new(runs, &["status"]))?,
            open_runs: registered(&registry, IntGaugeVec::new(open_runs, &["state"]))?,
            commit_times: registered(&registry, Histogram::with_opts(commits))?,
            lag_messages: gauge("lag_messages", "Messages that the stream held behind the last one taken.")?,
            lag_seconds: registered(
                &registry,
                Gauge::new("lag_seconds", "How long the last message taken had waited in the stream."),
            )?,
            ready: gauge("ready", "1 while /readyz is 200.")?,
            workers: gauge("workers", "The most runs in progress at once.")?,
            owner: gauge("owner", "1 while this engine decides, and 0 while it stands by.")?,
            store_bytes: gauge("store_bytes", "The pages of the store that are in use.")?,
            template: gauge("template_version", "The version of the template in force.")?,
            registry,
        };
        // A series that begins at zero lets `increase` see its first count.
        Outcome::VARIANTS
            .iter()
            .filter(|it| **it != Outcome::NotReached)
            .for_each(|it| _ = metrics.decisions.with_label_values(&[it.to_string()]));
        for it in Cause::VARIANTS {
            metrics.notices.with_label_values(&[it.to_string()]);
        }
        Status::OF_RUNS
            .iter()
            .filter(|it| !it.is_open())
            .for_each(|it| _ = metrics.run_times.with_label_values(&[it.to_string()]));
        Ok(metrics)
    }

    pub(super) fn count(&self, batch: &Batch, commit_time: Duration) {
        for (outcome, count) in Outcome::VARIANTS.iter().zip(batch.outcomes).filter(|it| it.1 > 0) {
            self.decisions.with_label_values(&[outcome.to_string()]).inc_by(count);
        }
        for (cause, count) in Cause::VARIANTS.iter().zip(batch.causes).filter(|it| it.1 > 0) {
            self.notices.with_label_values(&[cause.to_string()]).inc_by(count);
        }
        for entry in &batch.publications {
            if let Entry::Run(run) = entry {
                let seconds = run
                    .started
                    .zip(run.ended)
                    .map_or(0.0, |(start, end)| end.duration_since(start).as_secs_f64());
                self.run_times.with_label_values(&[<&str>::from(run.status)]).observe(seconds.max(0.0));
            }
        }
        self.commit_times.observe(commit_time.as_secs_f64());
        self.template.set(batch.commit.changes.header.template as i64);
    }

    pub(super) fn show_open_runs(&self, core: &Core) {
        let [queued, held_back] = core.waiting();
        for (state, count) in [("running", core.running()), ("queued", queued), ("held_back", held_back)] {
            self.open_runs.with_label_values(&[state]).set(count as i64);
        }
    }

    pub(super) fn show_connections(&self, connections: &[Connection], earlier: &[Connection]) {
        for gone in earlier
            .iter()
            .filter(|old| connections.iter().all(|it| (&it.policy, &it.kind) != (&old.policy, &old.kind)))
        {
            for connection in &self.connections {
                drop(connection.remove_label_values(&[&*gone.policy, &*gone.kind]));
            }
        }
        for Connection { policy, kind, trouble, nodes, waiting } in connections {
            for (gauge, value) in
                self.connections.iter().zip([Some(trouble.is_none().into()), *nodes, *waiting])
            {
                if let Some(value) = value {
                    gauge.with_label_values(&[&**policy, &**kind]).set(value as i64);
                }
            }
        }
    }

    pub(super) fn set_lag(&self, messages: u64, waited: jiff::SignedDuration) {
        self.lag_messages.set(messages as i64);
        self.lag_seconds.set(waited.as_secs_f64().max(0.0));
    }

    /// A standby's figures are not those of its time as the owner.
    pub fn stand_by(&self) {
        self.owner.set(0);
        self.open_runs.reset();
        self.connections.iter().for_each(IntGaugeVec::reset);
        self.set_lag(0, jiff::SignedDuration::ZERO);
    }

    pub fn text(&self) -> Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}
