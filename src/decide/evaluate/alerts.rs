//! Alerts come again and again. Each is remembered, with where it has fired.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::triggers::Event;
use crate::compile::TriggerId;
use crate::decide::{Arrival, Core};
use crate::format::{Alert, Cause, EngineTime, StateEntry};
use crate::format::{RESOLVED, fingerprint_of};
use crate::tosca::template::NodeId;
use crate::value::{Text, brief};

/// Longer than any sensible `repeat_interval`.
pub const MEMORY_MS: i64 = 30 * 86_400_000;
/// Past this many that have fired nothing or are resolved, the one that was seen longest ago is forgotten early.
const MOST_REMEMBERED: usize = 200_000;

/// A firing this soon after its resolve is a late copy from another Alertmanager, whose peers
/// wait 15 s for each other. After that, the alert has begun again with the same `startsAt`.
const LATE_COPY_MS: i64 = 60_000;

pub type Firings = BTreeSet<(TriggerId, NodeId)>;

#[derive(Clone, Default)]
pub struct Alerts {
    /// By identity: when it was last seen, and where it has fired.
    known: HashMap<Text, (EngineTime, Firings)>,
    by_age: BTreeSet<(EngineTime, Text)>,
    /// Those that may be forgotten early.
    dispensable: BTreeSet<(EngineTime, Text)>,
    changed: BTreeSet<Text>,
    /// The alerts that have fired on each added node.
    on_added: BTreeSet<(NodeId, Text)>,
}

/// An alert as a trigger meets it.
pub struct AlertState {
    pub identity: Text,
    pub fired: Firings,
    pub is_repeat: bool,
}

impl Alerts {
    fn take(&mut self, identity: Text) -> AlertState {
        let known = self.known.remove(&identity);
        if let Some(entry) = known.as_ref().map(|(seen, _)| (*seen, identity.clone())) {
            self.by_age.remove(&entry);
            self.dispensable.remove(&entry);
        }
        for (_, node) in known.iter().flat_map(|(_, fired)| fired).filter(|(_, node)| node.is_added()) {
            self.on_added.remove(&(*node, identity.clone()));
        }
        self.changed.insert(identity.clone());
        AlertState { identity, is_repeat: known.is_some(), fired: known.unwrap_or_default().1 }
    }

    fn put(&mut self, identity: Text, seen: EngineTime, fired: Firings) {
        self.by_age.insert((seen, identity.clone()));
        let firing = identity.strip_suffix(RESOLVED);
        if let Some((firing, (seen, _))) = firing.and_then(|it| self.known.get_key_value(it)) {
            self.dispensable.insert((*seen, firing.clone()));
        }
        if fired.is_empty() || firing.is_some() || self.known.contains_key(&*format!("{identity}{RESOLVED}"))
        {
            self.dispensable.insert((seen, identity.clone()));
        }
        self.on_added.extend(
            fired.iter().filter(|(_, node)| node.is_added()).map(|(_, node)| (*node, identity.clone())),
        );
        self.known.insert(identity, (seen, fired));
    }

    /// Another node may come under its name, and has not been acted on.
    pub fn forget_node(&mut self, node: NodeId) {
        while let Some(entry) =
            self.on_added.range((node, Text::default())..).next().filter(|it| it.0 == node).cloned()
        {
            self.on_added.remove(&entry);
            if let Some((_, fired)) = self.known.get_mut(&entry.1) {
                fired.retain(|(_, own)| *own != node);
                self.changed.insert(entry.1);
            }
        }
    }

    pub fn unmark(&mut self, identity: &Text, firing: (TriggerId, NodeId)) {
        if self.known.get_mut(identity).is_some_and(|(_, fired)| fired.remove(&firing)) {
            self.changed.insert(identity.clone());
        }
    }

    pub fn expire(&mut self, now: EngineTime) {
        while let Some((_, oldest)) = self
            .by_age
            .first()
            .filter(|(seen, _)| now - *seen > MEMORY_MS)
            .or_else(|| self.dispensable.first().filter(|_| self.dispensable.len() > MOST_REMEMBERED))
        {
            self.take(oldest.clone());
        }
    }
}

impl Core {
    pub(in crate::decide) fn decide_alert(&mut self, alert: &Alert, event: Event<'_>, arrival: &Arrival) {
        let firing = Text::from(alert.identity.as_str());
        let resolved = Text::from(format!("{firing}{RESOLVED}"));
        let has_been_over = |(seen, _): &(EngineTime, Firings)| self.header.now.engine - *seen > LATE_COPY_MS;
        if !alert.is_resolved && self.alerts.known.get(&resolved).is_some_and(has_been_over) {
            self.alerts.take(firing.clone());
            self.alerts.take(resolved.clone());
        }
        let is_late_copy = !alert.is_resolved && self.alerts.known.contains_key(&resolved);
        if !is_late_copy {
            self.track_alert(alert, event.name, event.nodes);
        }
        let identity = if alert.is_resolved { resolved } else { firing.clone() };
        if alert.is_resolved {
            self.end_alert_runs((firing.clone(), 0)..(firing.clone(), u64::MAX), "the alert was resolved");
            // Those of the same labels' earlier alerts may still be climbing their ladders.
            let fingerprint = fingerprint_of(&firing);
            let of_labels = self
                .alert_runs
                .range((format!("{fingerprint}@").into(), 0)..(format!("{fingerprint}A").into(), 0));
            for seq in of_labels.filter(|it| self.is_alert_over(&it.0)).map(|it| it.1).collect::<Vec<_>>() {
                self.stand_down_for_resolved_alert(seq);
            }
        } else if let Some((labels, _)) =
            firing.rsplit_once('@').filter(|_| !self.alerts.known.contains_key(&firing))
        {
            // It ended and began again too fast for its end to be sent.
            self.end_alert_runs(
                (format!("{labels}@").into(), 0)..(firing.clone(), 0),
                "the alert has begun again",
            );
        }
        let mut alert_state = self.alerts.take(identity);
        if !alert_state.fired.is_empty() {
            let place = alert.place.as_deref().map(|it| format!(" for {}", brief(it))).unwrap_or_default();
            let reason =
                format!("the alert `{}`{place} does not fire again where it has fired", brief(event.name));
            self.notice(Cause::Duplicate, reason, arrival);
        }
        let fired = self.decide(&Event { alert: Some(&alert_state), ..event }, arrival);
        alert_state.fired.extend(fired);
        self.alerts.put(alert_state.identity, self.header.now.engine, alert_state.fired);
    }

    /// Cancels the queued runs of alerts that are over. A late copy of those does not fire again.
    fn end_alert_runs(&mut self, alerts: std::ops::Range<(Text, u64)>, reason: &str) {
        for run in self.alert_runs.range(alerts).cloned().collect::<Vec<_>>() {
            if self.run_numbered(run.1).is_none_or(|it| it.status == crate::format::Status::Queued) {
                self.alert_runs.remove(&run);
                self.cancel_queued(&[run.1], reason);
            }
        }
    }

    pub(in crate::decide) fn restore_alert(
        &mut self,
        identity: &Text,
        seen: EngineTime,
        fired: &[[Text; 3]],
    ) {
        let graph = &self.program.graph;
        let matcher = &self.program.matcher;
        let find = |[policy, trigger, node]: &[Text; 3]| {
            // Its policy may have been renamed.
            let namesake = || matcher.by_name.get(trigger).filter(|it| it.len() == 1).map(|it| it[0]);
            matcher.find_trigger(graph, policy, trigger).or_else(namesake).zip(graph.node_named(node))
        };
        self.alerts.put(identity.clone(), seen, fired.iter().filter_map(find).collect());
    }

    pub(in crate::decide) fn flush_alerts(&mut self) {
        let graph = &self.program.graph;
        let triggers = &self.program.matcher.triggers;
        let names = |(id, node): &(TriggerId, NodeId)| {
            [graph.name_of(triggers[*id].policy), &triggers[*id].name, graph.name_of(*node)].map(Text::clone)
        };
        for identity in std::mem::take(&mut self.alerts.changed) {
            let known = self.alerts.known.get(&identity);
            let (seen, fired) =
                known.map(|(seen, fired)| (*seen, fired.iter().map(names).collect())).unwrap_or_default();
            self.out
                .commit
                .changes
                .state_entries
                .push(StateEntry::Alert { identity, seen, fired }.kept_if(known.is_some()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alert_that_fired_outlasts_any_flood_until_it_is_resolved() {
        let mut alerts = Alerts::default();
        let fired = Firings::from([(TriggerId::new(0), NodeId::default())]);
        for identity in ["open", "over", "over resolved"] {
            alerts.put(identity.into(), EngineTime(0), fired.clone());
        }
        (0..MOST_REMEMBERED).for_each(|it| alerts.put(it.to_string().into(), EngineTime(1), Firings::new()));
        alerts.expire(EngineTime(1));
        assert_eq!(["open", "over", "0"].map(|it| alerts.known.contains_key(it)), [true, false, true]);
    }
}
