//! Which nodes have an ill node upstream. A change is passed on only as far as it changes that, so each link is
//! followed once however many paths lead through it. The nodes of a cycle count as one.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use crate::graph::Graph;
use crate::tosca::template::NodeId;

/// The members of each node's cycle, in order. The first stands for them all.
#[derive(Clone, Default)]
pub struct Cycles(HashMap<NodeId, Arc<[NodeId]>>);

/// What one `root_cause` knows. The counts go by the first node of a cycle.
#[derive(Clone, Default)]
pub struct Illness {
    ill: HashSet<NodeId>,
    ill_members: HashMap<NodeId, usize>,
    /// How many of its links lead to what is ill, or is itself held.
    ill_links: HashMap<NodeId, usize>,
}

impl Cycles {
    pub fn of(graph: &Graph) -> Self {
        let mut linked = DiGraph::<NodeId, ()>::new();
        let mut indexes = HashMap::default();
        for link in graph.nodes().flat_map(|it| graph.links(it)).filter(|it| !graph.is_removed(it.target)) {
            let [source, target] = [link.source, link.target]
                .map(|node| *indexes.entry(node).or_insert_with(|| linked.add_node(node)));
            linked.add_edge(source, target, ());
        }
        let mut cycles = HashMap::default();
        for component in kosaraju_scc(&linked).into_iter().filter(|it| it.len() > 1) {
            let mut members: Vec<NodeId> = component.into_iter().map(|it| linked[it]).collect();
            members.sort_unstable();
            let members: Arc<[NodeId]> = members.into();
            cycles.extend(members.iter().map(|node| (*node, members.clone())));
        }
        Self(cycles)
    }

    fn first(&self, node: NodeId) -> NodeId {
        self.0.get(&node).map_or(node, |it| it[0])
    }

    fn members<'a>(&'a self, node: &'a NodeId) -> &'a [NodeId] {
        self.0.get(node).map_or(std::slice::from_ref(node), |it| it)
    }

    /// What the node's cycle requires outside itself.
    fn above<'a>(&'a self, graph: &'a Graph, node: &'a NodeId) -> impl Iterator<Item = NodeId> + 'a {
        let targets = self.members(node).iter().flat_map(|it| graph.links(*it)).map(|link| link.target);
        targets
            .filter(|it| !graph.is_removed(*it))
            .map(|it| self.first(it))
            .filter(|it| *it != self.first(*node))
    }
}

impl Illness {
    pub fn is_ill(&self, node: NodeId) -> bool {
        self.ill.contains(&node)
    }

    pub fn holds(&self, node: NodeId, cycles: &Cycles) -> bool {
        self.ill_links.contains_key(&cycles.first(node))
    }

    /// The ill node that lies furthest up one path from this one.
    pub fn cause_of(&self, node: NodeId, graph: &Graph, cycles: &Cycles) -> Option<NodeId> {
        let mut at = Some(cycles.first(node)).filter(|it| self.ill_links.contains_key(it))?;
        while self.ill_links.contains_key(&at) {
            let next = cycles.above(graph, &at).find(|it| self.spreads(*it))?;
            at = next;
        }
        cycles.members(&at).iter().copied().find(|it| self.is_ill(*it))
    }

    /// Adds to `changed` the nodes that come to be held by this, or are held no longer.
    pub fn set(
        &mut self,
        node: NodeId,
        is_ill: bool,
        (graph, cycles): (&Graph, &Cycles),
        changed: &mut Vec<NodeId>,
    ) {
        if !if is_ill { self.ill.insert(node) } else { self.ill.remove(&node) } {
            return;
        }
        let first = cycles.first(node);
        let has_flipped = count(&mut self.ill_members, first, is_ill) && !self.ill_links.contains_key(&first);
        let mut open = Vec::from_iter(has_flipped.then_some(first));
        while let Some(above) = open.pop() {
            let sources =
                cycles.members(&above).iter().flat_map(|it| graph.incoming(*it)).map(|link| link.source);
            for below in sources
                .filter(|it| !graph.is_removed(*it))
                .map(|it| cycles.first(it))
                .filter(|it| *it != above)
            {
                if count(&mut self.ill_links, below, is_ill) {
                    changed.extend(cycles.members(&below));
                    open.extend((!self.ill_members.contains_key(&below)).then_some(below));
                }
            }
        }
    }

    /// For a node that has come or gone, and that nothing requires.
    pub fn relink_leaf(&mut self, node: NodeId, graph: &Graph, cycles: &Cycles) {
        match cycles.above(graph, &node).filter(|it| !graph.is_removed(node) && self.spreads(*it)).count() {
            0 => self.ill_links.remove(&node),
            links => self.ill_links.insert(node, links),
        };
    }

    fn spreads(&self, first: NodeId) -> bool {
        self.ill_members.contains_key(&first) || self.ill_links.contains_key(&first)
    }
}

/// True when the count has left 0, or has come to it.
fn count(counts: &mut HashMap<NodeId, usize>, node: NodeId, rises: bool) -> bool {
    let count = counts.entry(node).or_default();
    *count = if rises { *count + 1 } else { count.saturating_sub(1) };
    if *count == 0 { counts.remove(&node).is_some() } else { rises && *count == 1 }
}
