//! From an event's name to the triggers that listen for it, exactly or by wildcard.

use foldhash::HashMap;

use super::index::Index;
use super::{ENGINE_EVENTS, TriggerId, Triggers};
use crate::value::Text;

pub struct Routes {
    exact: HashMap<Text, Index>,
    patterns: Branch,
}

/// Patterns as a tree of their dot-separated parts.
#[derive(Default)]
struct Branch {
    children: HashMap<Text, Branch>,
    ending_here: Option<Index>,
}

impl Routes {
    pub fn new(triggers: &Triggers) -> Self {
        let mut by_event: HashMap<&Text, Vec<TriggerId>> = HashMap::default();
        for (id, trigger) in triggers.iter_enumerated() {
            by_event.entry(&trigger.event).or_default().push(id);
        }
        let mut routes = Self { exact: HashMap::default(), patterns: Branch::default() };
        for (event, ids) in by_event {
            let index = Index::new(ids, triggers);
            if event.split('.').any(|part| matches!(part, "*" | ">")) {
                let leaf = event
                    .split('.')
                    .fold(&mut routes.patterns, |at, part| at.children.entry(part.into()).or_default());
                leaf.ending_here = Some(index);
            } else {
                routes.exact.insert(event.clone(), index);
            }
        }
        routes
    }

    pub fn has_exact(&self, name: &str) -> bool {
        self.exact.contains_key(name)
    }

    pub fn visit(&self, name: &str, visit: &mut impl FnMut(&Index)) {
        if let Some(index) = self.exact.get(name) {
            visit(index);
        }
        // A catch-all trigger must not hear the end of its own run, so a pattern hears the
        // engine's events only when it spells out their first part.
        let (start, rest) = match name.strip_prefix(ENGINE_EVENTS) {
            Some(rest) => (self.patterns.children.get(ENGINE_EVENTS.trim_end_matches('.')), rest),
            None => (Some(&self.patterns), name),
        };
        if let Some(start) = start.filter(|it| !it.children.is_empty()) {
            start.visit(Some(rest), visit);
        }
    }
}

impl Branch {
    fn visit(&self, name: Option<&str>, visit: &mut impl FnMut(&Index)) {
        let Some(name) = name else { return self.ending_here.iter().for_each(visit) };
        let (part, rest) = name.split_once('.').map_or((name, None), |(part, rest)| (part, Some(rest)));
        let literal = Some(part).filter(|part| !matches!(*part, "*" | ">")).map(|part| (part, rest));
        for (key, rest) in [("*", rest), (">", None)].into_iter().chain(literal) {
            if let Some(child) = self.children.get(key) {
                child.visit(rest, visit);
            }
        }
    }
}
