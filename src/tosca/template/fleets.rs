//! The node templates whose instances come and go.

use super::{EntityId, NodeId, Service};

pub const DISCOVERY_TYPE: &str = "cuelight.policies.Discovery";
pub const SCALING_TYPE: &str = "cuelight.policies.Scaling";

/// The attributes that every found node has.
pub const LABELS: &str = "labels";
pub const MISSING: &str = "missing";
pub const PRIVATE_ADDRESS: &str = "private_address";

/// A node template that a scaling policy targets, or whose `scalable` capability allows several instances.
#[derive(Clone)]
pub struct Scaled {
    pub prototype: NodeId,
    /// It and the node templates that it hosts, in order. Each instance has a node of each.
    pub parts: Vec<NodeId>,
    pub least: usize,
    pub most: usize,
    pub default: usize,
    pub policy: Option<EntityId>,
}

impl Service {
    /// The scaled template that the node, or its prototype, is a part of.
    pub fn scaled_with(&self, node: NodeId) -> Option<&Scaled> {
        self.scaled.iter().find(|it| it.parts.binary_search(&node.prototype()).is_ok())
    }

    pub fn scaled_named(&self, name: &str) -> Option<&Scaled> {
        self.scaled.iter().find(|it| **self.name_of(it.prototype) == *name)
    }

    /// Whether they are two parts of one scaled template.
    pub fn are_scaled_together(&self, one: NodeId, other: NodeId) -> bool {
        one.prototype() != other.prototype()
            && self.scaled_with(one).is_some_and(|it| it.parts.contains(&other.prototype()))
    }

    /// Whether a discovery policy targets it, or its prototype.
    pub fn is_found(&self, node: NodeId) -> bool {
        self.is_prototype(node.prototype()) && self.scaled_with(node).is_none()
    }
}
