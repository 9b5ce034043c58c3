//! The changes that waiting runs and guards have not been told of yet.

use super::NameId;
use crate::tosca::template::EntityId;

/// A write to this name. With `None`, on every node.
pub type Change = (NameId, Option<EntityId>);

#[derive(Clone, Default)]
pub struct ChangeLog {
    /// Only changes to these names are noted. One bit stands for every 128th.
    followed: u128,
    changes: Vec<Change>,
}

impl ChangeLog {
    pub fn follow(&mut self, name: NameId) {
        self.followed |= 1 << (name.index() % 128);
    }

    pub fn follow_all(&mut self) {
        self.followed = u128::MAX;
    }

    pub(super) fn note(&mut self, name: NameId, entity: Option<EntityId>) {
        if self.followed & 1 << (name.index() % 128) != 0 {
            self.changes.push((name, entity));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn take(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }
}
