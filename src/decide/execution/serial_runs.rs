//! The open runs of the triggers that have one run at a time on a node.

use std::collections::BTreeSet;

use crate::compile::TriggerId;
use crate::tosca::template::NodeId;

#[derive(Clone, Default)]
pub struct SerialRuns(BTreeSet<(TriggerId, NodeId, u64)>);

impl SerialRuns {
    pub fn insert(&mut self, trigger: TriggerId, node: NodeId, seq: u64) {
        self.0.insert((trigger, node, seq));
    }

    /// False when it was not among them.
    pub fn remove(&mut self, trigger: TriggerId, node: NodeId, seq: u64) -> bool {
        self.0.remove(&(trigger, node, seq))
    }

    /// The oldest one from this number on.
    pub fn first_from(&self, trigger: TriggerId, node: NodeId, seq: u64) -> Option<u64> {
        self.0.range((trigger, node, seq)..=(trigger, node, u64::MAX)).next().map(|it| it.2)
    }
}
