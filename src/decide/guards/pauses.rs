//! The pauses in force.

use std::collections::BTreeMap;

use crate::format::{EngineTime, Pause, Scope};
use crate::value::Text;

#[derive(Clone, Default)]
pub struct Pauses {
    all: BTreeMap<Scope, Pause>,
    next_end: Option<EngineTime>,
}

impl Pauses {
    pub fn insert(&mut self, pause: Pause) {
        self.all.insert(pause.scope.clone(), pause);
        self.find_next_end();
    }

    pub fn remove(&mut self, scope: &Scope) -> Option<Pause> {
        let pause = self.all.remove(scope)?;
        self.find_next_end();
        Some(pause)
    }

    pub fn deadline(&self) -> Option<EngineTime> {
        self.next_end
    }

    /// The pause that covers what these policies do on the node.
    pub fn over<'a>(&self, policies: impl Iterator<Item = &'a Text>, node: &Text) -> Option<&Pause> {
        self.all.first_key_value()?;
        let (policies, nodes) = (policies.cloned().map(Some).chain([None]), [Some(node.clone()), None]);
        let mut scopes =
            policies.flat_map(|policy| nodes.clone().map(|node| Scope { node, policy: policy.clone() }));
        scopes.find_map(|scope| self.all.get(&scope))
    }

    pub fn expired(&self, now: EngineTime) -> Vec<Scope> {
        if self.next_end.is_none_or(|end| end > now) {
            return Vec::new();
        }
        let ended = self.all.values().filter(|it| it.until_engine_time.is_some_and(|end| end <= now));
        ended.map(|it| it.scope.clone()).collect()
    }

    fn find_next_end(&mut self) {
        self.next_end = self.all.values().filter_map(|it| it.until_engine_time).min();
    }
}
