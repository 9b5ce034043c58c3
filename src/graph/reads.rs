//! Which attributes a result was worked out from, so that a write drops only what it can change.

use super::{NameId, View};
use crate::tosca::template::EntityId;

/// It may include more than was read, and never less.
#[derive(Clone, Copy)]
pub struct Reads {
    /// One bit stands for every 128th name.
    names: u128,
    first: EntityId,
    last: EntityId,
}

impl Default for Reads {
    fn default() -> Self {
        Self { names: 0, first: EntityId::MAX, last: 0 }
    }
}

impl Reads {
    /// With `None`, of all the entity's attributes.
    pub(super) fn of(entity: EntityId, name: Option<NameId>) -> Self {
        Self { names: name.map_or(u128::MAX, |name| 1 << (name % 128)), first: entity, last: entity }
    }

    pub(super) fn with(self, other: Self) -> Self {
        Self {
            names: self.names | other.names,
            first: self.first.min(other.first),
            last: self.last.max(other.last),
        }
    }

    pub fn may_include(&self, entity: EntityId, name: NameId) -> bool {
        self.names & 1 << (name % 128) != 0 && (self.first..=self.last).contains(&entity)
    }

    pub fn is_within(&self, entity: EntityId) -> bool {
        self.first >= entity && self.last <= entity
    }
}

impl View<'_> {
    pub fn tracking_reads<T>(&self, work: impl FnOnce(&Self) -> T) -> (T, Reads) {
        let outer = self.attribute_store.reads.take();
        let (result, own) = (work(self), self.attribute_store.reads.get());
        self.attribute_store.note_reads(outer);
        (result, own)
    }
}
