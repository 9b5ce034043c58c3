//! The history's records, in a form that can stay the same while the stored one grows.

use std::sync::Arc;
use std::time::SystemTime;

use crate::format::{Entry, Row};

/// What [`Decider::take`](super::Decider::take) returns, each list in the order in which it began.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Records {
    /// Each firing, and each series of another outcome that has begun or grown.
    pub decisions: Vec<Decision>,
    /// Inputs that had no effect, such as duplicates and those for unknown nodes.
    pub notices: Vec<Notice>,
}

/// What one trigger made of an event on one node.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Decision {
    /// The record's number. A series that grows comes again with the same one.
    pub seq: u64,
    /// How many events in a row have had this outcome. The other fields are those of the last.
    pub count: u64,
    /// When it was decided, by the decider's clock.
    pub time: SystemTime,
    /// The event's name.
    pub event: Arc<str>,
    /// The policy that has the trigger.
    pub policy: Arc<str>,
    /// The trigger's name.
    pub trigger: Arc<str>,
    /// The target node.
    pub node: Arc<str>,
    /// As in the history, such as `fired`, `condition_false` or `guarded`.
    pub outcome: &'static str,
    /// The deciding clause with the values that it saw, or the guard. It is meant for people.
    pub reason: String,
    /// Where the run of a firing stands, such as `queued` or `succeeded`. The record comes again when that changes.
    pub run_status: Option<&'static str>,
}

/// Why an input had no effect.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Notice {
    /// As in the history, such as `duplicate` or `unknown_node`.
    pub cause: &'static str,
    /// What was wrong, for people.
    pub reason: String,
}

impl Records {
    pub(super) fn of(mut rows: Vec<Row>) -> Self {
        let mut records = Self::default();
        rows.sort_by_cached_key(|row| row.entry.seq());
        for row in rows {
            match row.entry {
                Entry::Decision(it) => {
                    records.decisions.pop_if(|earlier| earlier.seq == it.tally.seq);
                    records.decisions.push(Decision {
                        seq: it.tally.seq,
                        count: it.tally.count,
                        time: SystemTime::try_from(it.tally.time).unwrap_or(SystemTime::UNIX_EPOCH),
                        event: it.event,
                        policy: it.policy,
                        trigger: it.trigger,
                        node: it.node,
                        outcome: it.outcome.into(),
                        run_status: it.run.map(|run| run.status.into()),
                        reason: it.reason,
                    });
                }
                Entry::Notice(it) => {
                    records.notices.push(Notice { cause: it.cause.into(), reason: it.reason })
                }
                Entry::Run(_) => {}
            }
        }
        records
    }
}
