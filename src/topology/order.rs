//! The order of a deployment: a node follows the nodes that it requires.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::Graph;
use crate::source::Span;
use crate::template::NodeId;

impl Graph {
    /// Fails when some of the included nodes wait for each other.
    pub fn check_order(&self, includes: &dyn Fn(NodeId) -> bool) -> Result<(), (Span, String)> {
        let mut waits = DiGraph::<(), Span>::new();
        self.nodes().for_each(|_| _ = waits.add_node(()));
        for node in self.nodes().filter(|node| includes(*node)) {
            for link in self.links(node) {
                waits.add_edge(NodeIndex::new(node), NodeIndex::new(link.target), link.span);
            }
        }
        for mut group in kosaraju_scc(&waits) {
            group.sort_unstable();
            if let Some(edge) = group.iter().find_map(|other| waits.find_edge(group[0], *other)) {
                let names: Vec<&str> =
                    group.iter().take(20).map(|it| &**self.service.name_of(it.index())).collect();
                return Err((waits[edge], format!("these nodes require each other: {}", names.join(", "))));
            }
        }
        Ok(())
    }
}
