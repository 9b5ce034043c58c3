//! Which nodes a trigger acts on, and which it watches.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::graph::{Graph, View};
use crate::tosca::diagnostics::Problems;
use crate::tosca::template::{NodeId, Policy, Selector, TargetFilter, Trigger};
use crate::value::Text;

pub struct NodeSet {
    /// In template order. When it follows attributes, all that can become members.
    pub nodes: Vec<NodeId>,
    /// One node of each type.
    pub(super) samples: Vec<NodeId>,
    /// A member must pass each of these at the time.
    tests: Vec<Arc<Test>>,
}

/// Nodes that are in whatever happens, and selectors that pick more as attributes change.
struct Test {
    always: Vec<NodeId>,
    selectors: Vec<Selector>,
}

pub struct TargetSet {
    pub targets: Arc<NodeSet>,
    /// Set when no target is watched: the condition is then tested on these, for every target.
    pub elsewhere: Option<Arc<NodeSet>>,
    pub(super) requirement: Option<Text>,
    pub(super) capability: Option<Text>,
}

/// Many triggers reach the same nodes, so each set is built once and shared.
#[derive(Default)]
pub struct TargetSets {
    sets: HashMap<Vec<Selector>, Arc<NodeSet>>,
    target_sets: HashMap<(*const NodeSet, Option<FilterKey>), Arc<TargetSet>>,
}

type FilterKey = (Selector, Option<Text>, Option<Text>);

impl NodeSet {
    fn new(graph: &Graph, nodes: Vec<NodeId>, tests: Vec<Arc<Test>>) -> Arc<Self> {
        Arc::new(Self { samples: graph.one_of_each_type(nodes.iter().copied()), nodes, tests })
    }

    fn picked_by(graph: &Graph, selectors: &[Selector]) -> Arc<Self> {
        let nodes = if selectors.is_empty() { graph.nodes().collect() } else { graph.select(selectors) };
        let (selectors, fixed): (Vec<_>, Vec<_>) =
            selectors.iter().cloned().partition(|it| graph.follows_attributes(it));
        let test =
            (!selectors.is_empty()).then(|| Arc::new(Test { always: graph.select(&fixed), selectors }));
        Self::new(graph, nodes, test.into_iter().collect())
    }

    /// Every node that any of the sets can hold.
    pub(super) fn union<'a>(graph: &Graph, sets: impl Iterator<Item = &'a Arc<Self>>) -> Arc<Self> {
        let mut seen = HashSet::default();
        let mut nodes: Vec<NodeId> =
            sets.filter(|it| seen.insert(Arc::as_ptr(it))).flat_map(|it| &it.nodes).copied().collect();
        nodes.sort_unstable();
        nodes.dedup();
        Self::new(graph, nodes, Vec::new())
    }

    pub fn follows_attributes(&self) -> bool {
        !self.tests.is_empty()
    }

    /// Whether one of `nodes` is a member with the attributes as they are.
    pub fn holds_now(&self, node: NodeId, view: &View<'_>) -> bool {
        self.tests.iter().all(|test| {
            test.always.binary_search(&node).is_ok() || test.selectors.iter().any(|it| view.picks(it, node))
        })
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.nodes.binary_search(&node).is_ok()
    }

    /// The members among `named`, or all of them when the event names none.
    pub fn narrowed<'a>(&'a self, named: Option<&'a [NodeId]>) -> impl Iterator<Item = NodeId> + Clone + 'a {
        named
            .unwrap_or(&self.nodes)
            .iter()
            .copied()
            .filter(move |node| named.is_none() || self.contains(*node))
    }
}

impl TargetSet {
    /// The nodes that an event's `nodes` narrows.
    pub fn watched(&self) -> &NodeSet {
        self.elsewhere.as_ref().unwrap_or(&self.targets)
    }

    /// The watched nodes for which this node's attributes may be read.
    pub fn watchers_of<'a>(&'a self, graph: &'a Graph, reader: NodeId) -> impl Iterator<Item = NodeId> + 'a {
        let links = self
            .requirement
            .iter()
            .flat_map(move |name| graph.incoming(reader).filter(move |it| it.requirement == *name));
        let nodes = links.map(|link| link.source).chain(self.requirement.is_none().then_some(reader));
        nodes.filter(|node| self.watched().contains(*node))
    }

    /// The nodes whose attributes are read for a watched node.
    pub(super) fn readers<'a>(
        &'a self,
        graph: &'a Graph,
        watched: NodeId,
    ) -> impl Iterator<Item = NodeId> + 'a {
        let links = if self.requirement.is_some() { graph.links(watched) } else { &[] };
        let linked = links.iter().filter(|link| Some(&link.requirement) == self.requirement.as_ref());
        linked.map(|link| link.target).chain(self.requirement.is_none().then_some(watched))
    }
}

impl TargetSets {
    pub fn targets(&mut self, graph: &Graph, policy: &Policy) -> Arc<NodeSet> {
        self.set(graph, &policy.targets)
    }

    fn set(&mut self, graph: &Graph, selectors: &[Selector]) -> Arc<NodeSet> {
        self.sets.entry(selectors.to_vec()).or_insert_with(|| NodeSet::picked_by(graph, selectors)).clone()
    }

    pub fn of(
        &mut self,
        graph: &Graph,
        targets: &Arc<NodeSet>,
        trigger: &Trigger,
        problems: &mut Problems,
    ) -> Arc<TargetSet> {
        let name = |part: &Option<(Text, _)>| part.as_ref().map(|(name, _)| name.clone());
        let filter =
            trigger.filter.as_ref().map(|it| (it.node.clone(), name(&it.requirement), name(&it.capability)));
        let key = (Arc::as_ptr(targets), filter);
        let target_set = self.target_sets.get(&key).cloned().unwrap_or_else(|| {
            let mut target_set =
                TargetSet { targets: targets.clone(), elsewhere: None, requirement: None, capability: None };
            if let Some((selector, requirement, capability)) = key.1.clone() {
                let watched = self.set(graph, &[selector]);
                let both: Vec<NodeId> = targets.narrowed(Some(&watched.nodes)).collect();
                if both.is_empty() {
                    target_set.elsewhere = Some(watched);
                } else {
                    target_set.targets =
                        NodeSet::new(graph, both, [&targets.tests[..], &watched.tests].concat());
                }
                (target_set.requirement, target_set.capability) = (requirement, capability);
            }
            Arc::new(target_set)
        });
        if (target_set.targets.nodes.is_empty() || target_set.watched().nodes.is_empty())
            && graph.service.faulty_nodes.is_empty()
        {
            problems.warning(trigger.span, format!("`{}` reaches no node, so it never fires", trigger.name));
        } else if let Some(filter) = &trigger.filter {
            check_filter(graph, &target_set, filter, problems);
        }
        self.target_sets.insert(key, target_set.clone());
        target_set
    }
}

fn check_filter(
    graph: &Graph,
    target_set: &TargetSet,
    filter: &TargetFilter<Selector>,
    problems: &mut Problems,
) {
    let service = &graph.service;
    let readers = || target_set.watched().nodes.iter().flat_map(|node| target_set.readers(graph, *node));
    if let Some((name, span)) = &filter.requirement
        && readers().next().is_none()
    {
        let known =
            target_set.watched().samples.iter().flat_map(|node| service.class_of(*node).requirements.keys());
        let hint = problems.suggest(name, known.filter(|known| *known != name));
        problems.error(*span, format!("no watched node has its requirement `{name}` met{hint}"));
    } else if let Some((name, span)) = &filter.capability
        && !readers().any(|node| service.capability_called(service.entities[node].class, name).is_some())
    {
        let hint = problems
            .suggest(name, readers().take(1).flat_map(|node| service.class_of(node).capabilities.keys()));
        problems.error(*span, format!("no watched node leads to a capability `{name}`{hint}"));
    }
}
