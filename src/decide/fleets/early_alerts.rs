//! Prometheus may know of a host before its source has been asked again. Its alert waits for it.

use crate::decide::deferred::store_envelope;
use crate::decide::{Arrival, Core};
use crate::format::fingerprint_of;
use crate::format::{Alert, Cause, EarlyAlert, Envelope, StateEntry};
use crate::graph::Refusal;
use crate::tosca::template::NodeId;
use crate::value::{EventData, Text};

const LONGEST_WAIT_MS: i64 = 300_000;
const MOST_WAITING: usize = 10_000;
const LARGEST_DATA: usize = 16 << 10;

impl Core {
    /// The nodes that an alert or a series is about, and the name or the address that says so. `None` when it names none.
    pub fn nodes_of_alert(
        &mut self,
        label: Option<&str>,
        data: &EventData<'_>,
    ) -> Option<(Text, Result<Vec<NodeId>, Refusal>)> {
        let given: Vec<Text> =
            self.program.matcher.fleets.iter().filter_map(|it| it.node_of_alert(data)).collect();
        let known = given.iter().find(|it| self.locate(it).is_ok());
        let place = known.or(given.first()).cloned().or_else(|| label.map(Text::from))?;
        let nodes = self.locate(&place);
        Some((place, nodes))
    }

    /// `Err` when the alert waits for its node. When it has none and does not wait, that is recorded.
    pub(in crate::decide) fn place_alert(
        &mut self,
        alert: &Alert,
        envelope: &Envelope<'_>,
        arrival: &Arrival,
    ) -> Result<Option<Vec<NodeId>>, Waits> {
        let data = EventData::new(&envelope.data);
        let Some((place, mut nodes)) = self.nodes_of_alert(alert.place.as_deref(), &data) else {
            return Ok(None);
        };
        if self.has_nodes_from_events() && (nodes.is_ok() || !alert.is_resolved) {
            let name = if self.program.graph.node_named(&place).is_some() {
                &place
            } else {
                crate::graph::host_in(&place)
            };
            self.hear_of(name, &data);
            nodes = self.locate(&place);
        }
        let fingerprint = Text::from(fingerprint_of(&alert.identity));
        let was_waiting = self.take_early_alert(&fingerprint).is_some();
        let Refusal { cause, reason } = match nodes {
            Ok(nodes) => return Ok(Some(nodes)),
            Err(refusal) => refusal,
        };
        let may_come =
            cause == Cause::UnknownNode && !alert.is_resolved && !self.program.matcher.fleets.is_empty();
        let has_room = self.fleets.early_alerts.len() < MOST_WAITING && envelope.data.len() <= LARGEST_DATA;
        let Some(envelope) =
            (may_come && has_room).then(|| store_envelope(self.next_seq(), envelope, arrival)).flatten()
        else {
            self.notice(cause, reason, arrival);
            return Ok(Some(Vec::new()));
        };
        self.notice(cause, format!("{reason}; its alert is decided if it comes within 5 m"), arrival);
        let early =
            EarlyAlert { fingerprint, place, until: self.header.now.engine + LONGEST_WAIT_MS, envelope };
        self.note(StateEntry::EarlyAlert(Box::new(early.clone())).kept());
        self.keep_early_alert(early);
        self.out.wants_refresh |= !was_waiting;
        Err(Waits)
    }

    pub(in crate::decide) fn keep_early_alert(&mut self, alert: EarlyAlert) {
        self.fleets.early_until.insert((alert.until, alert.fingerprint.clone()));
        self.fleets.early_alerts.insert(alert.fingerprint.clone(), alert);
    }

    fn take_early_alert(&mut self, fingerprint: &Text) -> Option<EarlyAlert> {
        let alert = self.fleets.early_alerts.remove(fingerprint)?;
        self.fleets.early_until.remove(&(alert.until, fingerprint.clone()));
        self.note(StateEntry::EarlyAlert(Box::new(alert.clone())).dropped());
        Some(alert)
    }

    pub(in crate::decide) fn expire_early_alerts(&mut self) {
        while let Some((_, fingerprint)) =
            self.fleets.early_until.first().filter(|it| it.0 < self.header.now.engine).cloned()
        {
            self.take_early_alert(&fingerprint);
        }
    }

    /// Those whose nodes have come, in the order in which they arrived.
    pub(super) fn decide_early_alerts(&mut self) {
        let waiting = self.fleets.early_alerts.values();
        let mut waiting: Vec<_> =
            waiting.map(|it| (it.envelope.number, it.fingerprint.clone(), it.place.clone())).collect();
        waiting.sort_unstable();
        for (_, fingerprint, place) in waiting {
            if let Some(alert) = self.locate(&place).ok().and_then(|_| self.take_early_alert(&fingerprint)) {
                self.decide_stored(&alert.envelope, None);
            }
        }
    }
}

/// The alert has been kept for a node that may yet come.
pub struct Waits;
