//! What a standby keeps in memory as it follows the commits, so that a takeover need not read it from the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Stored;
use crate::compile::Program;
use crate::decide::GraphReplica;
use crate::format::{Changes, Decision, Entry, Header, NodeRecord, RULES, StateEntry, StoredRow};
use crate::value::Table;

/// All of the state that grows with the fleet. Open runs are limited in number, and stay in the store.
pub struct ReadyState {
    pub template: Arc<Program>,
    pub replica: GraphReplica,
    header: Header,
    nodes: Table<NodeRecord>,
    /// The records that count a trigger's repeated inaction on a node, by `seq`.
    repeated_decisions: BTreeMap<u64, Decision>,
    state_entries: BTreeMap<String, StateEntry>,
}

impl ReadyState {
    pub fn new(template: Arc<Program>, state: Changes) -> Self {
        let replica = GraphReplica::new(template.clone(), &state);
        let repeated_decisions = state.history.into_iter().filter_map(|row| repeated_decision(row.entry));
        Self {
            template,
            replica,
            header: state.header,
            nodes: state.nodes.into_iter().map(|it| (it.node.clone(), it)).collect(),
            repeated_decisions: repeated_decisions.map(|it| (it.tally.seq, it)).collect(),
            state_entries: state.state_entries.into_iter().filter_map(|(key, it)| Some((key, it?))).collect(),
        }
    }

    /// For a commit that leaves the template as it is.
    pub fn follow(&mut self, changes: &Changes, history: &[StoredRow]) -> serde_json::Result<()> {
        self.replica.follow(changes);
        self.header = changes.header;
        for node in &changes.forgotten {
            self.nodes.swap_remove(node);
        }
        self.nodes.extend(changes.nodes.iter().map(|it| (it.node.clone(), it.clone())));
        for (key, state_entry) in &changes.state_entries {
            match state_entry {
                Some(state_entry) => self.state_entries.insert(key.clone(), state_entry.clone()),
                None => self.state_entries.remove(key),
            };
        }
        for row in history {
            let decision =
                if row.may_be_repeated_decision() { repeated_decision(row.entry()?) } else { None };
            match decision {
                Some(decision) => self.repeated_decisions.insert(row.seq, decision),
                None => self.repeated_decisions.remove(&row.seq),
            };
        }
        Ok(())
    }

    /// False when a new owner has records to mend or to report, for which it must read them as they are stored.
    pub fn is_complete(&self) -> bool {
        self.header.rules == RULES && !self.replica.has_misfits
    }

    /// `open_runs` has the rest of the state.
    pub fn into_stored(self, open_runs: Changes) -> Stored {
        let state = Changes {
            header: self.header,
            template: Some(self.template.bundle.clone()),
            nodes: self.nodes.into_values().collect(),
            state_entries: self.state_entries.into_iter().map(|(key, it)| (key, Some(it))).collect(),
            ..open_runs
        };
        Stored {
            replica: Some(self.replica),
            repeated_decisions: self.repeated_decisions.into_values().collect(),
            ..Stored::of(state)
        }
    }
}

fn repeated_decision(entry: Entry) -> Option<Decision> {
    match entry {
        Entry::Decision(decision) if decision.run.is_none() => Some(decision),
        _ => None,
    }
}
