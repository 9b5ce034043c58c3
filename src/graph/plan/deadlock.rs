//! Finds steps that wait for each other.

use std::collections::VecDeque;
use std::fmt;

use foldhash::HashMap;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

use super::{Plan, Scope};
use crate::format::Lifecycle;
use crate::graph::Graph;
use crate::tosca::diagnostics::Span;
use crate::tosca::template::{EntityId, Phase};

const MOST_NAMED: usize = 20;

/// One cycle.
pub struct Deadlock {
    lifecycle: Lifecycle,
    /// Each relationship in it, in words, and where it is written.
    pub links: Vec<String>,
    pub spans: Vec<Span>,
}

impl Graph {
    /// A deadlock in deploying the whole service, or else in undeploying it.
    pub fn deadlock(&self) -> Option<Deadlock> {
        let whole = |lifecycle, phases| {
            let nodes = self.nodes().map(|node| (node, phases)).collect();
            self.deadlock_in(&self.plan(&Scope { lifecycle, nodes, is_due: &|_, _| false }), lifecycle)
        };
        whole(Lifecycle::Deploy, Phase::DEPLOYING).or_else(|| self.teardown_deadlock())
    }

    /// The mirror of a sound order is sound, so only an order of its own needs the search.
    pub fn teardown_deadlock(&self) -> Option<Deadlock> {
        self.service.classes.iter().find(|class| class.teardown_order.is_some())?;
        let lifecycle = Lifecycle::Undeploy;
        let nodes = self.nodes().map(|node| (node, Phase::UNDEPLOYING)).collect();
        self.deadlock_in(&self.plan(&Scope { lifecycle, nodes, is_due: &|_, _| false }), lifecycle)
    }

    pub fn deadlock_in(&self, plan: &Plan, lifecycle: Lifecycle) -> Option<Deadlock> {
        let mut relationships = cycle(plan)?;
        relationships.dedup();
        let links = relationships.iter().take(MOST_NAMED).filter_map(|it| self.link_of(*it));
        let name = |node| self.name_of(node);
        let (links, spans) = links
            .map(|it| {
                (
                    format!("`{}` requires `{}` as `{}`", name(it.source), name(it.target), it.requirement),
                    it.span,
                )
            })
            .unzip();
        Some(Deadlock { lifecycle, links, spans })
    }
}

/// The relationships along a short cycle.
fn cycle(plan: &Plan) -> Option<Vec<EntityId>> {
    plan.waits.first()?;
    let mut steps = DiGraph::<(), Option<EntityId>>::new();
    let mut starts = Vec::new();
    for chain in &plan.chains {
        starts.push(steps.node_count());
        for at in 0..chain.acts.len() {
            let step = steps.add_node(());
            if at > 0 {
                steps.add_edge(NodeIndex::new(step.index() - 1), step, None);
            }
        }
    }
    for wait in &plan.waits {
        let [first, then] = [wait.first, wait.then].map(|(chain, at)| NodeIndex::new(starts[chain] + at));
        steps.add_edge(first, then, Some(wait.relationship));
    }
    let cycles =
        kosaraju_scc(&steps).into_iter().filter(|it| it.len() > 1 || steps.contains_edge(it[0], it[0]));
    let start = cycles.flatten().min()?;
    let mut reached_by = HashMap::default();
    let mut open = VecDeque::from([start]);
    while !reached_by.contains_key(&start) {
        for edge in steps.edges(open.pop_front()?) {
            reached_by.entry(edge.target()).or_insert_with(|| {
                open.push_back(edge.target());
                edge
            });
        }
    }
    let back = std::iter::successors(reached_by.get(&start), |edge| {
        reached_by.get(&edge.source()).filter(|_| edge.source() != start)
    });
    Some(back.filter_map(|edge| *edge.weight()).collect())
}

impl fmt::Display for Deadlock {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = if self.lifecycle == Lifecycle::Deploy { "order" } else { "teardown_order" };
        write!(
            out,
            "a deadlock in {}: {}. To break this cycle, give one of these a relationship type with `metadata: {{ cuelight.{key}: none }}`",
            self.lifecycle,
            self.links.join(", "),
        )
    }
}
