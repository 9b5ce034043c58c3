//! The alerts that have not resolved, whether or not a trigger listens. They go by the names of
//! their nodes, which every version of the template shares.

use std::collections::{BTreeMap, BTreeSet};

use crate::format::{ActiveAlert, EngineTime};
use crate::tosca::diagnostics::Span;
use crate::tosca::expr::EvalError;
use crate::value::{Text, Value, brief};

#[derive(Clone, Default)]
pub struct ActiveAlerts {
    by_fingerprint: BTreeMap<Text, ActiveAlert>,
    /// The fingerprints on each node.
    by_node: BTreeSet<(Text, Text)>,
    /// Those of the alerts that name no node, by the alert's name.
    without_node: BTreeSet<(Text, Text)>,
    /// By whether it is overdue, and by its last delivery.
    by_age: BTreeSet<(bool, EngineTime, Text)>,
}

fn under<'a>(index: &'a BTreeSet<(Text, Text)>, key: &'a Text) -> impl Iterator<Item = &'a Text> {
    index.range((key.clone(), Text::default())..).take_while(move |it| it.0 == *key).map(|it| &it.1)
}

impl ActiveAlerts {
    pub fn get(&self, fingerprint: &str) -> Option<&ActiveAlert> {
        self.by_fingerprint.get(fingerprint)
    }

    pub fn count(&self) -> usize {
        self.by_fingerprint.len()
    }

    pub fn on_node<'a>(&'a self, node: &'a Text) -> impl Iterator<Item = &'a ActiveAlert> {
        under(&self.by_node, node).filter_map(|it| self.get(it))
    }

    /// The one that was delivered longest ago, among the overdue or among the others.
    pub fn oldest(&self, is_overdue: bool) -> Option<&ActiveAlert> {
        let first = self.by_age.range((is_overdue, EngineTime::MIN, Text::default())..).next()?;
        self.get(&first.2).filter(|it| it.is_overdue == is_overdue)
    }

    pub(in crate::graph) fn insert(&mut self, alert: ActiveAlert) {
        let fingerprint = &alert.fingerprint;
        match &alert.nodes {
            Some(nodes) => self.by_node.extend(nodes.iter().map(|it| (it.clone(), fingerprint.clone()))),
            None => _ = self.without_node.insert((alert.name.clone(), fingerprint.clone())),
        }
        self.by_age.insert((alert.is_overdue, alert.delivered, fingerprint.clone()));
        self.by_fingerprint.insert(fingerprint.clone(), alert);
    }

    pub(in crate::graph) fn remove(&mut self, fingerprint: &str) -> Option<ActiveAlert> {
        let alert = self.by_fingerprint.remove(fingerprint)?;
        for node in alert.nodes.iter().flatten() {
            self.by_node.remove(&(node.clone(), alert.fingerprint.clone()));
        }
        self.without_node.remove(&(alert.name.clone(), alert.fingerprint.clone()));
        self.by_age.remove(&(alert.is_overdue, alert.delivered, alert.fingerprint.clone()));
        Some(alert)
    }

    /// An alert that names no node counts on every node, but only where it is asked for by name.
    /// Otherwise one that always fires, as a watchdog's does, would make every node ill.
    pub(super) fn is_active(&self, node: &Text, name: Option<&str>) -> Result<Value, EvalError> {
        let name = name.map(Text::from);
        let own = self.on_node(node).filter(|it| name.as_ref().is_none_or(|name| it.name == *name));
        let general =
            name.iter().flat_map(|name| under(&self.without_node, name)).filter_map(|it| self.get(it));
        let mut overdue = None;
        for alert in own.chain(general) {
            if !alert.is_overdue {
                return Ok(Value::Bool(true));
            }
            overdue = Some(&alert.name);
        }
        overdue.map_or(Ok(Value::Bool(false)), |name| {
            let cause =
                format!("`{}` has neither resolved nor come again within --alert-timeout", brief(name));
            Err(EvalError::Invalid(Span::default(), cause.into()))
        })
    }
}
