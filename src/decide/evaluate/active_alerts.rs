//! Keeps track of the alerts that have not resolved, for `alert_active` and for ladders.

use super::alerts::MEMORY_MS;
use crate::decide::Core;
use crate::format::{ActiveAlert, Alert, EngineTime, StateEntry};
use crate::format::{RESOLVED, fingerprint_of};
use crate::tosca::template::NodeId;
use crate::value::Text;

/// Longer than Alertmanager's usual `repeat_interval` of 4 h.
const USUAL_TIMEOUT_MS: i64 = 5 * 3_600_000;
/// Past this many, the one that was delivered longest ago is forgotten.
const MOST_ACTIVE: usize = 1_000_000;

impl Core {
    /// `name` is that of its event.
    pub(super) fn track_alert(&mut self, alert: &Alert, name: &str, nodes: Option<&[NodeId]>) {
        let fingerprint = Text::from(fingerprint_of(&alert.identity));
        let known = self.attribute_store.temporal.alerts.get(&fingerprint);
        if known.is_some_and(|it| it.began > alert.began) || (known.is_none() && alert.is_resolved) {
            return;
        } else if nodes.is_some_and(<[_]>::is_empty) && !alert.is_resolved && self.has_incident(&fingerprint)
        {
            // Its node has gone, and a pager must still hear of its end.
            return;
        } else if alert.is_resolved || nodes.is_some_and(<[_]>::is_empty) {
            self.close_incidents(&fingerprint, alert.is_resolved);
            return self.set_alert(fingerprint, None);
        }
        let nodes =
            nodes.map(|nodes| nodes.iter().map(|it| self.program.graph.name_of(*it).clone()).collect());
        let began = alert.began;
        let delivered = self.header.now.engine;
        let active = ActiveAlert {
            fingerprint: fingerprint.clone(),
            name: name.into(),
            nodes,
            began,
            delivered,
            is_overdue: false,
        };
        self.set_alert(fingerprint, Some(active));
    }

    /// Whether no alert with the labels of this one is firing. A run that the end of an alert has fired waits for no end.
    pub(in crate::decide) fn is_alert_over(&self, identity: &str) -> bool {
        !identity.ends_with(RESOLVED)
            && self.attribute_store.temporal.alerts.get(fingerprint_of(identity)).is_none()
    }

    pub(in crate::decide) fn next_overdue_alert(&self) -> Option<EngineTime> {
        let oldest = self.attribute_store.temporal.alerts.oldest(false)?;
        Some(oldest.delivered + self.header.alert_timeout.unwrap_or(USUAL_TIMEOUT_MS))
    }

    pub(in crate::decide) fn expire_active_alerts(&mut self) {
        let now = self.header.now;
        if self.attribute_store.temporal.alerts.count() == 0 {
            return;
        }
        while self.next_overdue_alert().is_some_and(|it| it <= now.engine)
            && let Some(alert) = self.attribute_store.temporal.alerts.oldest(false).cloned()
        {
            self.set_alert(alert.fingerprint.clone(), Some(ActiveAlert { is_overdue: true, ..alert }));
        }
        loop {
            let alerts = &self.attribute_store.temporal.alerts;
            let oldest = alerts.oldest(true).or_else(|| alerts.oldest(false));
            match oldest.filter(|it| {
                alerts.count() > MOST_ACTIVE || (it.is_overdue && now.engine - it.delivered > MEMORY_MS)
            }) {
                Some(alert) => {
                    let fingerprint = alert.fingerprint.clone();
                    self.close_incidents(&fingerprint, false);
                    self.set_alert(fingerprint, None);
                }
                None => return,
            }
        }
    }

    fn set_alert(&mut self, fingerprint: Text, alert: Option<ActiveAlert>) {
        self.earlier_versions.set_alert(&fingerprint, alert.as_ref());
        self.attribute_store.set_alert(&self.program.graph, &fingerprint, alert.clone());
        let is_active = alert.is_some();
        self.note(
            StateEntry::ActiveAlert(alert.unwrap_or(ActiveAlert { fingerprint, ..ActiveAlert::default() }))
                .kept_if(is_active),
        );
        self.test_holds(self.header.now.wall);
    }
}
