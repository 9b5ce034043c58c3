//! The graph of steps that deploys or undeploys some nodes.

mod acts;
mod deadlock;

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;

pub use acts::{Act, LinkOperation};

use super::{Graph, Link};
use crate::format::Lifecycle;
use crate::tosca::template::{EntityId, NodeId, Phase, Precedence, Side};

/// What a plan has to cover.
pub struct Scope<'a> {
    pub lifecycle: Lifecycle,
    /// The nodes, each with the phases that it has left.
    pub nodes: Vec<(NodeId, &'static [Phase])>,
    /// Whether an operation of a relationship of those nodes has yet to run.
    pub is_due: &'a dyn Fn(&Link, LinkOperation) -> bool,
}

/// A chain, and a step in it.
pub type Position = (usize, usize);

#[derive(Default)]
pub struct Plan {
    /// Those about one node are in an order in which they can run one after another.
    pub chains: Vec<Chain>,
    pub waits: Vec<Wait>,
}

/// Steps on one node that follow each other.
pub struct Chain {
    pub node: NodeId,
    pub acts: Vec<Act>,
}

pub struct Wait {
    pub first: Position,
    pub then: Position,
    /// The relationship that asks for it.
    pub relationship: EntityId,
}

/// A node's chain, and where each phase lies in it, with the relationships' operations around it.
struct Layout {
    chain: usize,
    phases: Vec<(Phase, Range<usize>)>,
}

struct Planner<'a> {
    graph: &'a Graph,
    scope: &'a Scope<'a>,
    phases: HashMap<NodeId, &'static [Phase]>,
    layouts: HashMap<NodeId, Layout>,
    plan: Plan,
}

impl Graph {
    pub fn plan(&self, scope: &Scope<'_>) -> Plan {
        let phases: HashMap<_, _> = scope.nodes.iter().copied().collect();
        let arriving = |node| self.incoming(node).filter(|link| !phases.contains_key(&link.source));
        let links: Vec<&Link> =
            scope.nodes.iter().flat_map(|(node, _)| self.links(*node).chain(arriving(*node))).collect();
        let mut planner =
            Planner { graph: self, scope, phases, layouts: HashMap::default(), plan: Plan::default() };
        let is_deploying = scope.lifecycle == Lifecycle::Deploy;
        let removals: Vec<_> =
            links.iter().filter(|_| !is_deploying).map(|link| planner.loose_chains(link)).collect();
        scope
            .nodes
            .iter()
            .filter(|(_, phases)| !phases.is_empty())
            .for_each(|(node, phases)| planner.lay_out(*node, phases));
        for (index, link) in links.into_iter().enumerate() {
            for rule in self.order(link, scope.lifecycle).iter() {
                let first = planner.end_of(link.end(rule.leader), rule.finishes);
                planner.wait(first, planner.beginning_of(link.end(rule.leader.other()), rule.before), link);
            }
            let loose = if is_deploying { planner.loose_chains(link) } else { removals[index] };
            for node in [link.source, link.target] {
                match loose {
                    Some((first, _)) if is_deploying => {
                        planner.wait(planner.end_of(node, Phase::Start), Some(first), link)
                    }
                    Some((_, last)) => {
                        planner.wait(Some(last), planner.beginning_of(node, Phase::Stop), link)
                    }
                    None => {}
                }
            }
        }
        planner.plan
    }

    pub fn order(&self, link: &Link, lifecycle: Lifecycle) -> Cow<'_, [Precedence]> {
        let class = self.service.class_of(link.relationship);
        let order = class.order.as_deref().unwrap_or(&[Precedence::TARGET_FIRST]);
        match (lifecycle, &class.teardown_order) {
            (Lifecycle::Deploy, _) => order.into(),
            (Lifecycle::Undeploy, Some(given)) => given.into(),
            (Lifecycle::Undeploy, None) => order.iter().map(|it| it.mirrored()).collect(),
        }
    }

    pub fn implements(&self, link: &Link, operation: LinkOperation) -> bool {
        self.service.implementation_of(link.relationship, "Configure", operation.name()).is_some()
    }
}

impl Planner<'_> {
    fn lay_out(&mut self, node: NodeId, phases: &[Phase]) {
        let graph = self.graph;
        let sides = || {
            let outgoing = graph.links(node).map(|link| (link, Side::Source));
            outgoing.chain(graph.incoming(node).map(|link| (link, Side::Target)))
        };
        let woven = |operations: &dyn Fn(Side) -> Vec<LinkOperation>| -> Vec<Act> {
            let offered =
                sides().flat_map(|(link, side)| operations(side).into_iter().map(move |it| (link, side, it)));
            let due = offered
                .filter(|(link, side, it)| self.is_due(link, *it) && self.carrier(link, *it) == Some(*side));
            due.map(|(link, _, it)| Act::Link(link.relationship, it)).collect()
        };
        let mut acts = Vec::new();
        let mut places = Vec::new();
        for &phase in phases {
            let start = acts.len();
            match phase {
                Phase::Configure => acts.extend(woven(&|side| vec![LinkOperation::PreConfigure(side)])),
                Phase::Stop => {
                    acts.extend(woven(&|_| [Side::Target, Side::Source].map(LinkOperation::Remove).into()))
                }
                _ => {}
            }
            acts.push(Act::Phase(phase));
            if phase == Phase::Configure {
                acts.extend(woven(&|side| vec![LinkOperation::PostConfigure(side)]));
            }
            places.push((phase, start..acts.len()));
        }
        // A node that failed just after `configure` still has these to do before it starts.
        if phases == [Phase::Start] {
            acts.splice(..0, woven(&|side| vec![LinkOperation::PostConfigure(side)]));
            places = vec![(Phase::Configure, 0..acts.len() - 1), (Phase::Start, acts.len() - 1..acts.len())];
            places.retain(|(_, steps)| !steps.is_empty());
        }
        self.layouts.insert(node, Layout { chain: self.plan.chains.len(), phases: places });
        self.plan.chains.push(Chain { node, acts });
    }

    fn is_due(&self, link: &Link, operation: LinkOperation) -> bool {
        self.graph.implements(link, operation) && (self.scope.is_due)(link, operation)
    }

    /// The end whose own chain has the operation, if either has.
    fn carrier(&self, link: &Link, operation: LinkOperation) -> Option<Side> {
        let order = self.graph.order(link, self.scope.lifecycle);
        let (side, phase) = match operation {
            LinkOperation::PreConfigure(side) => (side, Phase::Configure),
            LinkOperation::PostConfigure(side) => (side, Phase::Start),
            // As late as can be: just before the first of the two ends stops.
            LinkOperation::Remove(_) => {
                (order.iter().find(|it| it.before == Phase::Stop)?.leader, Phase::Stop)
            }
            _ => return None,
        };
        (!order.is_empty() && self.phases.get(&link.end(side))?.contains(&phase)).then_some(side)
    }

    /// Adds a chain on each end for the operations that no node's chain has, and returns the first
    /// step and the last.
    fn loose_chains(&mut self, link: &Link) -> Option<(Position, Position)> {
        let sides = match self.scope.lifecycle {
            Lifecycle::Deploy => {
                [Side::Source, Side::Target].map(|side| (side, LinkOperation::deploying(side).to_vec()))
            }
            Lifecycle::Undeploy => {
                [Side::Target, Side::Source].map(|side| (side, vec![LinkOperation::Remove(side)]))
            }
        };
        let mut ends: Option<(Position, Position)> = None;
        for (side, operations) in sides {
            let loose = operations
                .into_iter()
                .filter(|it| self.is_due(link, *it) && self.carrier(link, *it).is_none());
            let acts: Vec<Act> = loose.map(|it| Act::Link(link.relationship, it)).collect();
            let (chain, Some(last)) = (self.plan.chains.len(), acts.len().checked_sub(1)) else { continue };
            self.plan.chains.push(Chain { node: link.end(side), acts });
            self.wait(ends.map(|(_, last)| last), Some((chain, 0)), link);
            ends = Some((ends.map_or((chain, 0), |(first, _)| first), (chain, last)));
        }
        ends
    }

    /// The last step that the node has left, up to the end of this phase.
    fn end_of(&self, node: NodeId, phase: Phase) -> Option<Position> {
        let layout = self.layouts.get(&node)?;
        layout.phases.iter().rfind(|(own, _)| *own <= phase).map(|(_, steps)| (layout.chain, steps.end - 1))
    }

    /// The first step that the node has left, from this phase on.
    fn beginning_of(&self, node: NodeId, phase: Phase) -> Option<Position> {
        let layout = self.layouts.get(&node)?;
        layout.phases.iter().find(|(own, _)| *own >= phase).map(|(_, steps)| (layout.chain, steps.start))
    }

    fn wait(&mut self, first: Option<Position>, then: Option<Position>, link: &Link) {
        self.plan.waits.extend(first.zip(then).map(|(first, then)| Wait {
            first,
            then,
            relationship: link.relationship,
        }));
    }
}
