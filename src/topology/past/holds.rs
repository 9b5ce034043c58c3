//! Since when each condition under `held_for` has been true. It is tested after each write that
//! could change it, so a dip between two events is not missed.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::expr::{Kind, Truth};
use crate::record::{Fact, FactChange};
use crate::template::{EntityId, NodeId};
use crate::topology::access::Owner;
use crate::topology::{Access, Bound, Graph, Live, NameId, View};
use crate::value::{Table, Text};

#[derive(Clone, Default)]
pub struct Holds {
    /// By the condition's text.
    conditions: Table<Hold>,
    /// The conditions and nodes to test again. With `None`, all of its nodes.
    due: Vec<(usize, Option<NodeId>)>,
    changed: HashSet<(usize, NodeId)>,
}

#[derive(Clone, Default)]
struct Hold {
    tests: HashMap<NodeId, Arc<Bound>>,
    /// What it reads on its own node, and on others.
    own: HashSet<NameId>,
    others: HashSet<NameId>,
    /// It reads something that follows attributes in ways of its own.
    reads_all: bool,
    since: HashMap<NodeId, i64>,
}

impl Holds {
    /// `derived` are the names whose values follow other attributes.
    pub fn keep(&mut self, name: &Text, node: NodeId, test: &Arc<Bound>, derived: &HashSet<NameId>) {
        let hold = self.conditions.entry(name.clone()).or_default();
        hold.tests.insert(node, test.clone());
        test.walk(&mut |part| match &part.kind {
            Kind::Read(Access::Field(place), _) => {
                let is_own = matches!(place.owner, Owner::This | Owner::Watched);
                if is_own { &mut hold.own } else { &mut hold.others }.extend(place.names());
                hold.reads_all |= place.names().any(|it| derived.contains(&it));
            }
            Kind::Read(Access::Members, _) => hold.reads_all = true,
            _ => {}
        });
    }

    pub fn note_write(&mut self, entity: EntityId, name: NameId) {
        for (index, hold) in self.conditions.values().enumerate() {
            if hold.reads_all || hold.others.contains(&name) {
                self.due.push((index, None));
            } else if hold.own.contains(&name) {
                self.due.push((index, Some(entity)));
            }
        }
    }

    pub fn test_all(&mut self) {
        self.due.extend((0..self.conditions.len()).map(|index| (index, None)));
    }

    pub fn since(&self, name: &str, node: NodeId) -> Option<i64> {
        self.conditions.get(name)?.since.get(&node).copied()
    }

    pub fn restore(&mut self, name: &str, node: NodeId, since: i64) -> Option<()> {
        let hold = self.conditions.get_mut(name).filter(|it| it.tests.contains_key(&node))?;
        hold.since.insert(node, since);
        Some(())
    }

    pub fn take_changes(&mut self, graph: &Graph, facts: &mut Vec<FactChange>) {
        for (index, node) in std::mem::take(&mut self.changed) {
            let Some((name, hold)) = self.conditions.get_index(index) else { continue };
            let (condition, since) = (name.clone(), hold.since.get(&node).copied());
            let fact = Fact::Held { condition, node: graph.key_of(node), since: since.unwrap_or_default() };
            facts.push(fact.kept_if(since.is_some()));
        }
    }
}

impl Live {
    /// Follows a set of writes that belong together, and were made at this event time.
    pub fn test_holds(&mut self, graph: &Graph, time: i64) {
        if self.past.holds.due.is_empty() {
            return;
        }
        let mut holds = std::mem::take(&mut self.past.holds);
        holds.due.sort_unstable();
        holds.due.dedup();
        for (index, only) in holds.due.drain(..) {
            let Hold { tests, since, .. } = &mut holds.conditions[index];
            let mut test = |(node, test): (&NodeId, &Arc<Bound>)| {
                let is_true = test.judge(&View::new(graph, self).on(*node), &mut Vec::new()) == Truth::True;
                if is_true != since.contains_key(node) {
                    _ = if is_true { since.insert(*node, time) } else { since.remove(node) };
                    holds.changed.insert((index, *node));
                }
            };
            match only {
                Some(node) => tests.get_key_value(&node).into_iter().for_each(&mut test),
                None => tests.iter().for_each(&mut test),
            }
        }
        self.past.holds = holds;
    }
}
