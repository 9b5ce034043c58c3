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
    /// It asked which nodes or relationships there are.
    pub has_fleet: bool,
}

impl Default for Reads {
    fn default() -> Self {
        Self { names: 0, first: EntityId::LAST, last: EntityId::FIRST, has_fleet: false }
    }
}

impl Reads {
    /// With `None`, of all the entity's attributes.
    pub(super) fn of(entity: EntityId, name: Option<NameId>) -> Self {
        Self {
            names: name.map_or(u128::MAX, |name| 1 << (name.index() % 128)),
            first: entity,
            last: entity,
            has_fleet: false,
        }
    }

    pub(super) fn of_fleet() -> Self {
        Self { has_fleet: true, ..Self::default() }
    }

    pub fn with(self, other: Self) -> Self {
        Self {
            names: self.names | other.names,
            first: self.first.min(other.first),
            last: self.last.max(other.last),
            has_fleet: self.has_fleet || other.has_fleet,
        }
    }

    pub fn may_include(&self, entity: EntityId, name: NameId) -> bool {
        self.names & 1 << (name.index() % 128) != 0 && (self.first..=self.last).contains(&entity)
    }

    pub fn is_within(&self, entity: EntityId) -> bool {
        self.first >= entity && self.last <= entity && !self.has_fleet
    }
}

impl View<'_> {
    pub fn tracking_reads<T>(&self, work: impl FnOnce(&Self) -> T) -> (T, Reads) {
        let outer = self.attribute_store.reads.take();
        let result = work(self);
        let own = self.attribute_store.reads.get();
        self.attribute_store.note_reads(outer);
        (result, own)
    }
}
