//! A spool may send an event again long after the duplicate window. What has fired from one is
//! remembered until the spool says that it has let go of it.

use std::collections::BTreeMap;

use crate::format::{SpoolPlace, StateChange, StateEntry};

/// The hash of each id, by the spool and the number there. A copy of a spool uses the same numbers for other events.
#[derive(Default)]
pub struct SpooledFirings(BTreeMap<(u64, u64), u64>);

impl SpooledFirings {
    pub fn restore(&mut self, spool: u64, number: u64, id: u64) {
        self.0.insert((spool, number), id);
    }

    pub fn contains(&self, place: SpoolPlace, hash: u128) -> bool {
        self.0.get(&(place.spool, place.number)) == Some(&(hash as u64))
    }

    pub fn add(&mut self, SpoolPlace { spool, number, .. }: SpoolPlace, hash: u128) -> StateChange {
        self.restore(spool, number, hash as u64);
        StateEntry::Spooled { spool, number, id: hash as u64 }.kept()
    }

    pub fn forget_confirmed(&mut self, place: SpoolPlace, changes: &mut Vec<StateChange>) {
        while let Some((&(spool, number), &id)) =
            self.0.range((place.spool, 0)..=(place.spool, place.confirmed)).next()
        {
            self.0.remove(&(spool, number));
            changes.push(StateEntry::Spooled { spool, number, id }.dropped());
        }
    }
}
