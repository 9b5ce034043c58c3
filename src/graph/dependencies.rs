//! Which writes can change what an expression on a node gives.

use foldhash::HashSet;

use super::access::Owner;
use super::{Access, Bound, NameId};
use crate::tosca::expr::{Function, Kind};

#[derive(Clone, Default)]
pub struct Dependencies {
    /// What it reads on its own node, and on others.
    pub(super) own: HashSet<NameId>,
    others: HashSet<NameId>,
    /// It reads something that follows attributes in ways of its own.
    pub(super) reads_all: bool,
}

/// The nodes on which an expression must be evaluated again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Affected {
    None,
    ThatNode,
    All,
}

impl Dependencies {
    /// `derived` are the names whose values follow other attributes.
    pub fn add(&mut self, bound: &Bound, derived: &HashSet<NameId>) {
        self.own.insert(NameId::PRESENCE);
        self.others.extend(bound.reads_fleet().then_some(NameId::PRESENCE));
        bound.walk(&mut |part| match &part.kind {
            Kind::Read(Access::Field(place), _) => {
                let is_own = matches!(place.owner, Owner::This | Owner::Watched);
                if is_own { &mut self.own } else { &mut self.others }.extend(place.names());
                self.reads_all |= place.names().any(|it| derived.contains(&it));
            }
            Kind::Read(Access::Alert { is_on_candidate, .. }, _) => {
                if *is_on_candidate { &mut self.others } else { &mut self.own }.insert(NameId::ALERTS);
            }
            Kind::Read(Access::Members, _) => self.reads_all = true,
            Kind::Read(Access::Ask(_), from) if !from.is_empty() => _ = self.others.insert(NameId::LINKS),
            _ => {}
        });
    }

    /// For a selection that is tested on one node at a time. What its own condition reads on the candidate is that node's.
    pub fn add_selection(&mut self, selection: &Bound, derived: &HashSet<NameId>) {
        match &selection.kind {
            Kind::Read(Access::Shared(_), inner) => self.add_selection(&inner[0], derived),
            Kind::Read(Access::Filter, parts)
                if is_all_nodes(&parts[0]) && reads_only_candidate(&parts[1]) =>
            {
                let mut read = Self::default();
                read.add(&parts[1], derived);
                self.own.extend(read.own.into_iter().chain(read.others));
                self.reads_all |= read.reads_all;
            }
            Kind::Call(Function::Union | Function::Intersection, parts) => {
                for part in parts {
                    self.add_selection(part, derived);
                }
            }
            _ if is_all_nodes(selection) => _ = self.own.insert(NameId::PRESENCE),
            _ => self.add(selection, derived),
        }
    }

    pub fn affected_by(&self, name: NameId) -> Affected {
        if self.reads_all || self.others.contains(&name) {
            Affected::All
        } else if self.own.contains(&name) {
            Affected::ThatNode
        } else {
            Affected::None
        }
    }
}

fn is_all_nodes(selection: &Bound) -> bool {
    matches!(&selection.kind, Kind::Read(Access::Ask(_), arguments) if arguments.is_empty())
        || selection.as_value().is_some()
}

fn reads_only_candidate(condition: &Bound) -> bool {
    !condition.reads_fleet()
        && !condition.holds(&|kind| match kind {
            Kind::Read(Access::Field(_), owner) => {
                !matches!(owner[..], [Bound { kind: Kind::Read(Access::Candidate, _), .. }])
            }
            Kind::Read(Access::Filter | Access::Each, _) => true,
            _ => false,
        })
}
