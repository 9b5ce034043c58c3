//! The node templates whose instances come and go, with what their discovery policies say.

use super::settings::{Settings, whole};
use crate::tosca::template::{NodeId, Selector};

pub struct Fleet {
    pub prototype: NodeId,
    pub max_nodes: usize,
}

impl Fleet {
    pub(super) fn compile(mut settings: Settings<'_, '_>) -> Option<Self> {
        let [Selector::Nodes(nodes)] = settings.policy.targets[..] else { return None };
        Some(Self { prototype: nodes.only()?, max_nodes: settings.get("max_nodes").and_then(whole)? })
    }
}
