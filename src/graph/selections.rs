//! The members of groups and the targets of policies. Those that follow attributes are not kept
//! up to date: each node is tested when an event reaches it, so a write costs nothing more.

use super::questions::Question;
use super::{Access, Bound, Dependencies, Graph, View};
use crate::tosca::diagnostics::Problems;
use crate::tosca::expr::{EvalError, Function, Kind};
use crate::tosca::template::{ClassId, EntityId, Group, NodeId, Selector};
use crate::value::EntityKind;

#[derive(Clone, Default)]
pub struct Selected {
    /// The nodes and prototypes that it can ever hold, in order.
    candidates: Vec<NodeId>,
    /// Which of them it holds now, when that follows attributes.
    test: Option<Bound>,
}

/// Those of one group.
#[derive(Clone)]
pub(super) struct Members {
    /// In order.
    pub named: Vec<NodeId>,
    pub selections: Vec<usize>,
    /// The prototypes whose instances are members when their inventory says so.
    pub listing: Vec<NodeId>,
}

impl Graph {
    pub(super) fn gather_groups(&mut self) {
        let gather = |group: &Group| {
            let mut nodes = Vec::new();
            let mut selections = Vec::new();
            for member in &group.members {
                match member {
                    Selector::Nodes(named) => nodes.extend(named.iter()),
                    Selector::Selection(index) => selections.push(*index),
                    _ => {}
                }
            }
            Members { named: in_order(nodes), selections, listing: group.listing.clone() }
        };
        self.groups = self.service.groups.values().map(gather).collect();
    }

    fn is_listed_in(&self, group: usize, node: NodeId) -> bool {
        let name = self.name_of(self.service.groups[group].entity);
        let ties = || self.addition_of(node)?.ties.as_ref();
        self.groups[group].listing.contains(&node.prototype())
            && ties().is_some_and(|it| it.groups.contains(name))
    }

    /// The nodes and prototypes that any of the selectors can pick, in template order.
    pub fn select(&self, selectors: &[Selector]) -> Vec<NodeId> {
        let mut nodes = Vec::new();
        for selector in selectors {
            match selector {
                Selector::Nodes(named) => nodes.extend(named.iter()),
                Selector::Selection(index) => nodes.extend(&self.selections[*index].candidates),
                Selector::Group(group) => nodes.extend(
                    self.select(&self.service.groups[*group].members)
                        .iter()
                        .chain(&self.groups[*group].listing),
                ),
                Selector::Class(class) => {
                    nodes.extend(self.written_nodes().filter(|node| self.is_of(*node, *class)));
                    nodes.extend(
                        self.select(&self.groups_of(*class).map(Selector::Group).collect::<Vec<_>>()),
                    );
                }
            }
        }
        in_order(nodes)
    }

    /// Whether the selector picks different nodes as attributes change.
    pub fn follows_attributes(&self, selector: &Selector) -> bool {
        match selector {
            Selector::Nodes(_) => false,
            Selector::Selection(index) => self.selections[*index].test.is_some(),
            Selector::Group(group) => {
                let Members { selections, listing, .. } = &self.groups[*group];
                !listing.is_empty() || selections.iter().any(|it| self.selections[*it].test.is_some())
            }
            Selector::Class(class) => {
                self.groups_of(*class).any(|it| self.follows_attributes(&Selector::Group(it)))
            }
        }
    }

    /// Adds what decides whether the selector picks a node.
    pub fn add_dependencies_of(&self, selector: &Selector, dependencies: &mut Dependencies) {
        let selections: Vec<usize> = match selector {
            Selector::Nodes(_) => Vec::new(),
            Selector::Selection(index) => vec![*index],
            Selector::Group(group) => self.groups[*group].selections.clone(),
            Selector::Class(class) => {
                self.groups_of(*class).flat_map(|it| self.groups[it].selections.clone()).collect()
            }
        };
        for test in selections.into_iter().filter_map(|it| self.selections[it].test.as_ref()) {
            dependencies.add_selection(test, &self.derived_names());
        }
    }

    pub(super) fn is_of(&self, entity: EntityId, class: ClassId) -> bool {
        self.service.derives(self.service.entities[entity].class, class)
    }

    fn groups_of(&self, class: ClassId) -> impl Iterator<Item = usize> {
        (0..self.groups.len()).filter(move |group| self.is_of(self.service.groups[*group].entity, class))
    }

    /// The groups whose members an expression may ask for.
    pub(super) fn groups_asked(&self, groups: &Bound) -> Vec<usize> {
        match groups.as_value() {
            Some(named) => {
                named.entities().filter_map(|it| self.service.groups.get_index_of(&it.name)).collect()
            }
            None => (0..self.groups.len()).collect(),
        }
    }

    /// Whether it depends on which instances there are, or on which of them it is evaluated on.
    pub(super) fn follows_fleet(&self, bound: &Bound) -> bool {
        let is_of_instance = |kind: &Kind<Access>| matches!(kind, Kind::Read(Access::This, _));
        self.is_dynamic() && (bound.reads_fleet() || bound.holds(&is_of_instance))
    }

    pub(super) fn is_live(&self, bound: &Bound) -> bool {
        self.follows_fleet(bound)
            || bound.reads_alerts()
            || bound.holds(&|kind| match kind {
                Kind::Read(Access::Field(place), _) => {
                    place.is_attribute || self.live_properties.contains(&place.name)
                }
                Kind::Read(Access::Members, groups) => self
                    .groups_asked(&groups[0])
                    .into_iter()
                    .any(|it| self.follows_attributes(&Selector::Group(it))),
                _ => false,
            })
    }

    /// A selection that holds at least the same nodes, whatever the attributes are.
    pub(super) fn widened(&self, bound: &Bound) -> Bound {
        let kind = match &bound.kind {
            _ if !self.is_live(bound) => return bound.clone(),
            Kind::Read(Access::Shared(_), inner) => return self.widened(&inner[0]),
            Kind::Read(Access::Filter, parts) => {
                let fixed =
                    parts[1].conjuncts().into_iter().filter(|it| !self.is_live(it)).cloned().collect();
                Kind::Read(
                    Access::Filter,
                    vec![self.widened(&parts[0]), Bound { span: bound.span, kind: Kind::All(fixed) }],
                )
            }
            Kind::Read(Access::Members, groups) => {
                let groups: Vec<_> = self.groups_asked(&groups[0]).into_iter().map(Selector::Group).collect();
                Kind::Value(self.references(self.select(&groups)))
            }
            Kind::Call(function @ (Function::Union | Function::Intersection), parts) => {
                Kind::Call(*function, parts.iter().map(|it| self.widened(it)).collect())
            }
            Kind::Read(Access::Ask(Question::Instances(nodes)), _) => {
                Kind::Value(self.references(nodes.iter()))
            }
            Kind::Read(Access::Ask(Question::OfClass(class)), _) => {
                Kind::Value(self.references(self.select(&[Selector::Class(*class)])))
            }
            _ if self.is_dynamic() => Kind::Value(self.references(self.written_nodes())),
            _ => Kind::Read(Access::Ask(Question::Nodes), Vec::new()),
        };
        Bound { span: bound.span, kind }
    }
}

impl View<'_> {
    /// Works a selection out as far as the template decides it.
    pub(super) fn settle_selection(
        &self,
        index: usize,
        bound: &Bound,
        is_live: bool,
        problems: &mut Problems,
    ) -> Selected {
        let graph = self.graph;
        let service = &self.graph.service;
        let owner = service.selections[index].owner;
        let widest = if is_live { &graph.widened(bound) } else { bound };
        let mut admitted = service.class_of(owner).admits.clone();
        admitted.retain(|class| service.classes[*class].kind == Some(EntityKind::Node));
        let nodes = match widest.evaluate(&self.on(owner)) {
            Ok(selection) => selection.entities().map(|it| it.id).collect(),
            Err(EvalError::Unset | EvalError::Pending(_)) => Vec::new(),
            Err(EvalError::Invalid(span, message)) => {
                problems.error(span, &*message);
                Vec::new()
            }
        };
        let mut candidates = in_order(nodes);
        candidates.retain(|node| {
            graph.is_node(*node) && service.derives_from_any(service.entities[*node].class, &admitted)
        });
        Selected { candidates, test: is_live.then(|| bound.clone()) }
    }

    /// Whether the selector picks the node now.
    pub fn picks(&self, selector: &Selector, node: NodeId) -> bool {
        match selector {
            Selector::Nodes(named) => named.contains(node),
            Selector::Selection(index) => self.is_selected(*index, node),
            Selector::Group(group) => self.is_in_group(*group, node),
            Selector::Class(class) => {
                self.graph.is_of(node, *class)
                    || self.graph.groups_of(*class).any(|it| self.is_in_group(it, node))
            }
        }
    }

    fn is_selected(&self, index: usize, node: NodeId) -> bool {
        let Selected { candidates, test } = &self.graph.selections[index];
        let view = self.on(self.graph.service.selections[index].owner);
        candidates.binary_search(&node.prototype()).is_ok()
            && test
                .as_ref()
                .is_none_or(|test| view.selects(test, &self.graph.reference(node)).unwrap_or(false))
    }

    pub(super) fn is_in_group(&self, group: usize, node: NodeId) -> bool {
        let Members { named, selections, .. } = &self.graph.groups[group];
        named.binary_search(&node.prototype()).is_ok()
            || self.graph.is_listed_in(group, node)
            || selections.iter().any(|index| self.is_selected(*index, node))
    }

    pub(super) fn group_members(&self, group: usize) -> impl Iterator<Item = NodeId> {
        let Members { named, selections, listing } = &self.graph.groups[group];
        let listed = listing
            .iter()
            .flat_map(|it| self.graph.instances(*it))
            .filter(move |it| self.graph.is_listed_in(group, *it));
        let selected = move |index: &usize| {
            let (index, candidates) = (*index, &self.graph.selections[*index].candidates);
            candidates
                .iter()
                .flat_map(|it| self.graph.instances(*it))
                .filter(move |node| self.is_selected(index, *node))
        };
        named
            .iter()
            .flat_map(|it| self.graph.instances(*it))
            .chain(selections.iter().flat_map(selected))
            .chain(listed)
    }
}

fn in_order(mut nodes: Vec<NodeId>) -> Vec<NodeId> {
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}
