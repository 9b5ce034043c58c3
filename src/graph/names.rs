//! The names of attributes and properties, as numbers.

use std::ops::Index;

use indexmap::IndexSet;

use crate::value::Text;

index_vec::define_index_type! {
    pub struct NameId = u32;
}

impl NameId {
    /// Whatever follows attributes follows a node's alerts, and its coming and going, under these.
    pub const ALERTS: Self = Self::from_raw_unchecked(0);
    pub const PRESENCE: Self = Self::from_raw_unchecked(1);
    /// A relationship from the node has been chosen, or no longer is.
    pub const LINKS: Self = Self::from_raw_unchecked(2);
}

#[derive(Clone)]
pub struct Names(IndexSet<Text, foldhash::fast::RandomState>);

impl Default for Names {
    fn default() -> Self {
        Self(["(alerts)", "(presence)", "(links)"].into_iter().map(Text::from).collect())
    }
}

impl Names {
    pub fn id_of(&self, name: &str) -> Option<NameId> {
        self.0.get_index_of(name).map(NameId::new)
    }

    pub fn intern(&mut self, name: Text) -> NameId {
        NameId::new(self.0.insert_full(name).0)
    }

    pub fn get(&self, name: &str) -> Option<&Text> {
        self.0.get(name)
    }

    /// Drops again the names that `work` adds.
    pub(super) fn with_scratch<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let known = self.0.len();
        let result = work(self);
        self.0.truncate(known);
        result
    }
}

impl Index<NameId> for Names {
    type Output = Text;

    fn index(&self, name: NameId) -> &Text {
        &self.0[name.index()]
    }
}
