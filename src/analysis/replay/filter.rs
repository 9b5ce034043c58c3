//! Which records of the history are wanted.

use jiff::Timestamp;
use serde::Deserialize;

use crate::format::{Entry, Kind, Outcome, Status};
use crate::store::{Narrowing, Reader};

const MOST_OUTPUT_OF_A_PAGE: usize = 32 << 20;

/// A record must fit all that is given, so one that has no such field does not.
#[derive(Clone, Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub kind: Option<Kind>,
    pub node: Option<String>,
    pub policy: Option<String>,
    /// Also as `policy/trigger`.
    pub trigger: Option<String>,
    /// A name or an id.
    pub event: Option<String>,
    pub outcome: Option<Outcome>,
    pub status: Option<Status>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// A `seq`, for the page before.
    pub before: Option<u64>,
    #[param(minimum = 1, maximum = 10000, default = 1000)]
    pub limit: Option<usize>,
}

impl Filter {
    pub fn admits(&self, entry: &Entry) -> bool {
        let (kind, [node, policy, trigger, event, id], outcome, status) = match entry {
            Entry::Decision(it) => {
                let names = [
                    Some(&it.node),
                    Some(&it.policy),
                    Some(&it.trigger),
                    Some(&it.event),
                    it.event_id.as_ref(),
                ];
                (Kind::Decision, names, Some(it.outcome), it.run.as_ref().map(|run| run.status))
            }
            Entry::Run(it) => (
                Kind::Run,
                [Some(&it.node), it.policy.as_ref(), it.trigger.as_ref(), it.event.as_ref(), None],
                None,
                Some(it.status),
            ),
            Entry::Notice(_) => (Kind::Notice, [None; 5], None, None),
        };
        let is = |wanted: &Option<String>, name: Option<&crate::value::Text>| {
            wanted.as_deref().is_none_or(|it| Some(it) == name.map(|it| &**it))
        };
        let full_name = || policy.zip(trigger).map(|(policy, trigger)| format!("{policy}/{trigger}"));
        let (first, last) = entry.times();
        self.kind.is_none_or(|it| it == kind)
            && is(&self.node, node)
            && is(&self.policy, policy)
            && (is(&self.trigger, trigger) || self.trigger == full_name())
            && (is(&self.event, event) || is(&self.event, id))
            && (self.outcome.is_none() || self.outcome == outcome)
            && (self.status.is_none() || self.status == status)
            && self.since.is_none_or(|since| last >= since)
            && self.until.is_none_or(|until| first <= until)
    }

    pub fn narrowing(&self) -> Narrowing<'_> {
        Narrowing { kind: self.kind, status: self.status, since: self.since, node: self.node.as_deref() }
    }

    /// The last records that fit, oldest first.
    pub fn newest(&self, reader: &Reader, limit: usize) -> anyhow::Result<Vec<Entry>> {
        self.newest_within(reader, limit, usize::MAX)
    }

    /// The same, but fewer if their steps have printed much.
    pub fn newest_page(&self, reader: &Reader, limit: usize) -> anyhow::Result<Vec<Entry>> {
        self.newest_within(reader, limit, MOST_OUTPUT_OF_A_PAGE)
    }

    fn newest_within(&self, reader: &Reader, limit: usize, mut room: usize) -> anyhow::Result<Vec<Entry>> {
        let mut found = Vec::new();
        reader.history_before(self.before.unwrap_or(u64::MAX), &self.narrowing(), |entry| {
            if found.len() < limit && self.admits(&entry) {
                room = room.saturating_sub(
                    entry.as_run().iter().flat_map(|it| &it.steps).map(|it| it.output.len()).sum(),
                );
                found.push(entry);
            }
            found.len() < limit && room > 0
        })?;
        found.reverse();
        Ok(found)
    }
}
