//! The pauses in force. Each stands alone, so the end of one ends no other.

use std::collections::BTreeMap;

use crate::format::{EngineTime, Pause, Scope};
use crate::value::Text;

#[derive(Clone, Default)]
pub struct Pauses {
    /// Those of each scope, oldest first.
    all: BTreeMap<Scope, Vec<Pause>>,
    next_end: Option<EngineTime>,
}

impl Pauses {
    pub fn of(&self, scope: &Scope) -> &[Pause] {
        self.all.get(scope).map_or(&[], Vec::as_slice)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Pause> {
        self.all.values().flatten()
    }

    pub fn insert(&mut self, pause: Pause) {
        self.next_end = self.next_end.into_iter().chain(pause.until_engine_time).min();
        let own = self.all.entry(pause.scope.clone()).or_default();
        own.insert(own.partition_point(|it| it.number < pause.number), pause);
    }

    pub fn remove(&mut self, pause: &Pause) {
        self.all.entry(pause.scope.clone()).or_default().retain(|it| it.number != pause.number);
        if self.of(&pause.scope).is_empty() {
            self.all.remove(&pause.scope);
        }
        self.next_end = self.iter().filter_map(|it| it.until_engine_time).min();
    }

    pub fn deadline(&self) -> Option<EngineTime> {
        self.next_end
    }

    /// The pause that covers what these policies do on the node.
    pub fn over<'a>(&self, policies: impl Iterator<Item = &'a Text>, node: &Text) -> Option<&Pause> {
        self.all.first_key_value()?;
        let policies = policies.cloned().map(Some).chain([None]);
        let nodes = [Some(node.clone()), None];
        let mut scopes =
            policies.flat_map(|policy| nodes.clone().map(|node| Scope { node, policy: policy.clone() }));
        scopes.find_map(|scope| self.of(&scope).first())
    }

    pub fn expired(&self, now: EngineTime) -> Vec<Pause> {
        if self.next_end.is_none_or(|end| end > now) {
            return Vec::new();
        }
        self.iter().filter(|it| it.until_engine_time.is_some_and(|end| end <= now)).cloned().collect()
    }
}
