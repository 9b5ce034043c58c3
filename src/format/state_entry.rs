//! What guards, windows, timers, alerts and executions remember. Each entry is one row, under its own key.
//! Everything is named, so that it follows the template through a change.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{DeferredEnvelope, DeploymentRecord, EngineTime, Scope, WorkflowRecord};
use crate::value::{Text, Value, brief};

/// A key, with `None` when its entry no longer holds.
pub type StateChange = (String, Option<StateEntry>);

/// A time that is a plain number is event time, in milliseconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StateEntry {
    Guarded {
        guard: Text,
        node: Text,
        marks: GuardMarks,
    },
    /// A firing that still counts towards a rate limit.
    Firing {
        guard: Text,
        seq: u64,
        time: EngineTime,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        group: Option<Text>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<Text>,
    },
    /// The cooldown of one value of a guard's `key` on a node.
    Keyed {
        guard: Text,
        node: Text,
        key: Text,
        cooldown: Cooldown,
    },
    ActiveAlert(ActiveAlert),
    Failures {
        guard: Text,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        group: Option<Text>,
        count: u64,
        /// Format 1 does not say.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        halted: Option<bool>,
    },
    Pause(Pause),
    /// `due` is wall time for a cron timer, and engine time for the others. `rule` tells when the timer was edited.
    Timer {
        timer: Text,
        rule: Text,
        due: i64,
    },
    /// Each policy, trigger and node on which an alert has fired.
    Alert {
        identity: Text,
        seen: EngineTime,
        fired: Vec<[Text; 3]>,
    },
    /// The trigger has fired for the node's present silence.
    Silence {
        policy: Text,
        trigger: Text,
        node: Text,
    },
    /// The event time at which a window began to be kept.
    Window {
        window: Text,
        began: i64,
    },
    /// With no node, it counts the events that named none.
    Bucket {
        window: Text,
        node: Option<Text>,
        bucket: Bucket,
    },
    /// The event time since which a condition has been true.
    Held {
        condition: Text,
        node: Text,
        since: i64,
        /// For each `stale_after`, when a value that was stale by that limit was last replaced.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        refreshed: Vec<(i64, i64)>,
    },
    /// The trigger has been evaluated for the spans of its `held_for` that end up to this event time.
    SpanReached {
        policy: Text,
        trigger: Text,
        node: Text,
        time: i64,
    },
    Workflow(Box<WorkflowRecord>),
    Deployment(DeploymentRecord),
    Deferred(DeferredEnvelope),
    /// An alert for a node that a source may be about to list.
    EarlyAlert(Box<EarlyAlert>),
    Redeployment(Box<super::RedeploymentRecord>),
    /// `next` is the number of the next instance. Once it `is_populated`, it does not get its `default_instances` again.
    Scaled {
        template: Text,
        next: u32,
        is_populated: bool,
    },
    Trouble {
        policy: Text,
        reason: Text,
    },
    Message(std::sync::Arc<super::ChannelMessage>),
    /// The channel has been paged for the alert with this fingerprint, and is told when that resolves.
    Incident {
        fingerprint: Text,
        channel: Text,
    },
    /// So many messages were given up, and the channel has not been told yet.
    Dropped {
        channel: Text,
        count: u64,
    },
    /// An envelope that has fired, and that its spool may send again. `id` is a hash.
    Spooled {
        spool: u64,
        number: u64,
        id: u64,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EarlyAlert {
    pub fingerprint: Text,
    pub place: Text,
    pub until: EngineTime,
    pub envelope: DeferredEnvelope,
}

/// An alert that has not resolved.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ActiveAlert {
    /// The same for every alert with its labels.
    pub fingerprint: Text,
    pub name: Text,
    /// `None` when it names no node.
    pub nodes: Option<Vec<Text>>,
    pub began: Timestamp,
    pub delivered: EngineTime,
    pub is_overdue: bool,
}

/// When a guard last let something fire, and last let it start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cooldown {
    pub fired: Option<EngineTime>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<EngineTime>,
}

/// What one guard remembers of one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GuardMarks {
    #[serde(flatten)]
    pub cooldown: Cooldown,
    /// The group in which it is down or busy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Text>,
    /// Its last run did not succeed.
    pub is_down: bool,
    /// An operation that was cut off may be running until then.
    pub busy_until: Option<EngineTime>,
    /// The node was removed at run time. Its cooldown and its slot outlast it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_removed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pause {
    #[serde(flatten)]
    pub scope: Scope,
    /// Tells the pauses of one scope apart. A later one has a higher number.
    #[serde(default)]
    pub number: u32,
    pub by: Text,
    pub reason: Option<Text>,
    pub time: Timestamp,
    pub until: Option<Timestamp>,
    pub until_engine_time: Option<EngineTime>,
}

/// The writes of one stretch of a window.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bucket {
    /// Its end, in buckets since 1970.
    pub index: i64,
    pub count: u32,
    /// How many of the values were numbers or scalars. The next three are of those.
    pub numbers: u32,
    pub sum: f64,
    pub min: f64,
    pub max: f64,
    pub last: Value,
}

impl Bucket {
    pub fn empty(index: i64) -> Self {
        Self { index, count: 0, numbers: 0, sum: 0.0, min: f64::MAX, max: f64::MIN, last: Value::Null }
    }
}

impl StateEntry {
    /// The names of the nodes that it is about.
    pub fn nodes_mut(&mut self) -> Vec<&mut Text> {
        match self {
            Self::Guarded { node, .. }
            | Self::Keyed { node, .. }
            | Self::Silence { node, .. }
            | Self::Held { node, .. }
            | Self::SpanReached { node, .. } => vec![node],
            Self::Bucket { node, .. } | Self::Pause(Pause { scope: Scope { node, .. }, .. }) => {
                node.iter_mut().collect()
            }
            Self::ActiveAlert(alert) => alert.nodes.iter_mut().flatten().collect(),
            Self::Alert { fired, .. } => fired.iter_mut().map(|[_, _, node]| node).collect(),
            _ => Vec::new(),
        }
    }

    pub fn kept(self) -> StateChange {
        self.kept_if(true)
    }

    pub fn dropped(self) -> StateChange {
        self.kept_if(false)
    }

    pub fn kept_if(self, holds: bool) -> StateChange {
        let key = match &self {
            Self::Guarded { guard, node, .. } => json!(["guarded", guard, node]),
            Self::Firing { guard, seq, .. } => json!(["firing", guard, seq]),
            Self::Keyed { guard, node, key, .. } => json!(["keyed", guard, node, key]),
            Self::ActiveAlert(alert) => json!(["active_alert", alert.fingerprint]),
            Self::Failures { guard, group: None, .. } => json!(["failures", guard]),
            Self::Failures { guard, group, .. } => json!(["failures", guard, group]),
            Self::Pause(Pause { scope, number: 0, .. }) => json!(["pause", scope.node, scope.policy]),
            Self::Pause(Pause { scope, number, .. }) => json!(["pause", scope.node, scope.policy, number]),
            Self::Spooled { spool, number, .. } => json!(["spooled", spool, number]),
            Self::Timer { timer, .. } => json!(["timer", timer]),
            Self::Alert { identity, .. } => json!(["alert", identity]),
            Self::Silence { policy, trigger, node } => json!(["silence", policy, trigger, node]),
            Self::Window { window, .. } => json!(["window", window]),
            Self::Bucket { window, node, bucket } => json!(["bucket", window, node, bucket.index]),
            Self::Held { condition, node, .. } => json!(["held", condition, node]),
            Self::SpanReached { policy, trigger, node, .. } => json!(["span_reached", policy, trigger, node]),
            Self::Workflow(record) => json!(["workflow", record.id]),
            Self::Deployment(_) => json!(["deployment"]),
            Self::Message(message) => json!(["message", message.number]),
            Self::Incident { fingerprint, channel } => json!(["incident", fingerprint, channel]),
            Self::Dropped { channel, .. } => json!(["dropped", channel]),
            Self::EarlyAlert(alert) => json!(["early_alert", alert.fingerprint]),
            Self::Redeployment(record) => json!(["redeployment", record.id]),
            Self::Scaled { template, .. } => json!(["scaled", template]),
            Self::Trouble { policy, .. } => json!(["trouble", policy]),
            Self::Deferred(deferred) => json!(["deferred", deferred.number]),
        };
        (key.to_string(), holds.then_some(self))
    }
}

impl std::fmt::Display for Pause {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} paused {}", self.by, self.scope)?;
        if let Some(until) = &self.until {
            write!(out, " until {until:.0}")?;
        }
        self.reason.iter().try_for_each(|reason| write!(out, ": {}", brief(reason)))
    }
}
