//! Which nodes a trigger acts on, and which it watches.

use std::sync::Arc;

use either::Either;
use foldhash::{HashMap, HashSet};

use crate::graph::{Dependencies, Graph, Link, View};
use crate::tosca::diagnostics::Problems;
use crate::tosca::template::{NodeId, Policy, Selector, TargetFilter, Trigger};
use crate::value::Text;

pub struct NodeSet {
    /// Nodes and prototypes, in template order. When it follows attributes, all that can become members.
    pub written: Vec<NodeId>,
    prototypes: Vec<NodeId>,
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
        let prototypes =
            graph.service.prototypes.iter().copied().filter(|it| nodes.binary_search(it).is_ok()).collect();
        Arc::new(Self {
            samples: graph.one_of_each_type(nodes.iter().copied()),
            written: nodes,
            prototypes,
            tests,
        })
    }

    fn picked_by(graph: &Graph, selectors: &[Selector]) -> Arc<Self> {
        let nodes =
            if selectors.is_empty() { graph.written_nodes().collect() } else { graph.select(selectors) };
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
            sets.filter(|it| seen.insert(Arc::as_ptr(it))).flat_map(|it| &it.written).copied().collect();
        nodes.sort_unstable();
        nodes.dedup();
        Self::new(graph, nodes, Vec::new())
    }

    pub(super) fn add_dependencies(&self, graph: &Graph, dependencies: &mut Dependencies) {
        for selector in self.tests.iter().flat_map(|it| &it.selectors) {
            graph.add_dependencies_of(selector, dependencies);
        }
    }

    pub fn follows_attributes(&self) -> bool {
        !self.tests.is_empty()
    }

    /// Whether a node that it [`Self::contains`] is a member, with the attributes as they are.
    pub fn holds_now(&self, node: NodeId, view: &View<'_>) -> bool {
        let passes = |test: &Arc<Test>| {
            test.always.binary_search(&node.prototype()).is_ok()
                || test.selectors.iter().any(|it| view.picks(it, node))
        };
        !view.graph.is_removed(node) && self.tests.iter().all(passes)
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.written.binary_search(&node.prototype()).is_ok()
    }

    /// The nodes that it contains now, in order.
    pub fn members<'a>(&'a self, graph: &'a Graph) -> impl Iterator<Item = NodeId> + 'a {
        self.written.iter().flat_map(|it| graph.instances(*it))
    }

    pub fn size(&self, graph: &Graph) -> usize {
        self.written.len() - self.prototypes.len()
            + self.prototypes.iter().map(|it| graph.instance_count(*it)).sum::<usize>()
    }

    /// The members among `named`, or all of them when the event names none.
    pub fn narrowed<'a>(
        &'a self,
        graph: &'a Graph,
        named: Option<&'a [NodeId]>,
    ) -> impl Iterator<Item = NodeId> + 'a {
        match named {
            Some(named) => Either::Left(named.iter().copied().filter(|node| self.contains(*node))),
            None => Either::Right(self.members(graph)),
        }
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
        self.readers_over(
            watched,
            self.requirement.as_ref().map(|_| graph.links(watched)).into_iter().flatten(),
        )
    }

    /// The same with prototypes for the nodes that are added later.
    pub(super) fn written_readers<'a>(
        &'a self,
        graph: &'a Graph,
        watched: NodeId,
    ) -> impl Iterator<Item = NodeId> + 'a {
        self.readers_over(watched, graph.written_links(watched).iter().filter(|_| self.requirement.is_some()))
    }

    fn readers_over<'a>(
        &'a self,
        watched: NodeId,
        links: impl Iterator<Item = &'a Link> + 'a,
    ) -> impl Iterator<Item = NodeId> + 'a {
        let linked = links.filter(|link| Some(&link.requirement) == self.requirement.as_ref());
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
                let both: Vec<NodeId> = targets.narrowed(graph, Some(&watched.written)).collect();
                if both.is_empty() {
                    target_set.elsewhere = Some(watched);
                } else {
                    target_set.targets =
                        NodeSet::new(graph, both, [&targets.tests[..], &watched.tests].concat());
                }
                target_set.requirement = requirement;
                target_set.capability = capability;
            }
            Arc::new(target_set)
        });
        if (target_set.targets.written.is_empty() || target_set.watched().written.is_empty())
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
    let readers =
        || target_set.watched().written.iter().flat_map(|node| target_set.written_readers(graph, *node));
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
