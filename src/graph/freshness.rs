//! For a `verify`: a value that events write counts only if it was written after the remedy. It also notes
//! what the condition has read, so that only a write to one of those has it judged again.

use std::cell::{Cell, RefCell};

use jiff::Timestamp;

use super::{NameId, View};
use crate::tosca::expr::EvalError;
use crate::tosca::template::EntityId;

/// Past this many values, any entity's value of a name is watched.
const MOST_WATCHED: usize = 8;

/// A value that was read. With `None`, that of any entity.
pub type Watch = (NameId, Option<EntityId>);

pub struct Freshness {
    /// A write must have been taken after the record of this number, and not be dated before this time.
    after_seq: u64,
    since: Timestamp,
    watched: RefCell<Vec<Watch>>,
    has_evidence: Cell<bool>,
    has_default: Cell<bool>,
}

impl Freshness {
    pub fn new(after_seq: u64, since: Timestamp) -> Self {
        let (watched, has_evidence, has_default) = Default::default();
        Self { after_seq, since, watched, has_evidence, has_default }
    }

    /// Whether every attribute that was read is one that nobody has ever written.
    pub fn rests_on_defaults(&self) -> bool {
        self.has_default.get() && !self.has_evidence.get()
    }

    pub fn into_watched(self) -> Vec<Watch> {
        self.watched.into_inner()
    }

    pub(super) fn note_evidence(&self, entity: EntityId, name: NameId) {
        self.has_evidence.set(true);
        self.watch(name, Some(entity));
    }

    pub(super) fn watch(&self, name: NameId, entity: Option<EntityId>) {
        let mut watched = self.watched.borrow_mut();
        let entity = entity.filter(|_| watched.len() < MOST_WATCHED);
        if !watched.contains(&(name, entity)) && !watched.contains(&(name, None)) {
            watched.push((name, entity));
        }
    }

    /// Precedes the reading of an attribute.
    pub(super) fn check(&self, view: &View<'_>, entity: EntityId, name: NameId) -> Result<(), EvalError> {
        let store = view.attribute_store;
        if store.written(entity, name).is_none() {
            self.watch(name, Some(entity));
            self.has_default.set(self.has_default.get() || view.graph.has_default(entity, name));
            return Ok(());
        }
        self.note_evidence(entity, name);
        match store.report(entity, name) {
            Some((seq, time)) if seq < self.after_seq || time < self.since => {
                Err(EvalError::Pending("no value has been reported since the step before ended".into()))
            }
            _ => Ok(()),
        }
    }
}
