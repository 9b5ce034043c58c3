//! The type of an entity or a selection: one real example of each sort that it may hold.

use std::rc::Rc;

use foldhash::HashSet;

use super::Typed;
use crate::graph::questions::Step;
use crate::graph::{Access, Graph};
use crate::tosca::diagnostics::Span;
use crate::tosca::expr::Kind;
use crate::tosca::template::{ClassId, EntityId, NodeId};
use crate::value::{EntityKind, EntityRef, TypeId, Value};

#[derive(Clone)]
pub struct Samples {
    pub kind: EntityKind,
    pub list: Rc<[EntityRef]>,
    pub is_many: bool,
}

impl Samples {
    pub fn of(
        graph: &Graph,
        kind: EntityKind,
        entities: impl IntoIterator<Item = EntityRef>,
        is_many: bool,
    ) -> Self {
        let mut seen = HashSet::default();
        let is_new = |entity: &EntityRef| {
            let class = |id: EntityId| graph.service.entities[id].class;
            let ends = graph
                .link_of(entity.id)
                .map(|link| (class(link.source), class(link.target), link.capability.clone()));
            seen.insert((class(entity.id), graph.part_name(entity).map(str::to_owned), ends))
        };
        Self { kind, list: entities.into_iter().filter(is_new).collect(), is_many }
    }

    pub fn of_nodes(graph: &Graph, nodes: impl Iterator<Item = NodeId>, is_many: bool) -> Self {
        let list = graph.one_of_each_type(nodes).into_iter().map(|it| graph.reference(it)).collect();
        Self { kind: EntityKind::Node, list, is_many }
    }

    /// For any entity of a kind, perhaps of one class.
    pub fn every(graph: &Graph, kind: EntityKind, class: Option<ClassId>, is_many: bool) -> Self {
        let service = &graph.service;
        let nodes = graph.node_samples.iter().copied();
        let entities: Vec<EntityRef> = match kind {
            EntityKind::Node => nodes.map(|it| graph.reference(it)).collect(),
            EntityKind::Relationship => graph.link_samples.iter().map(|it| graph.reference(*it)).collect(),
            EntityKind::Group => service.groups.values().map(|it| graph.reference(it.entity)).collect(),
            EntityKind::Policy => service.policies.iter().map(|it| graph.reference(it.entity)).collect(),
            EntityKind::Capability => nodes
                .flat_map(|node| {
                    service
                        .class_of(node)
                        .capabilities
                        .keys()
                        .map(move |it| graph.part_reference(kind, node, it))
                })
                .collect(),
            EntityKind::Interface => nodes
                .flat_map(|node| {
                    graph.interfaces(node).keys().map(move |it| graph.part_reference(kind, node, it))
                })
                .collect(),
        };
        Self::of(
            graph,
            kind,
            entities.into_iter().filter(|it| class.is_none_or(|class| graph.is_a(it, class))),
            is_many,
        )
    }

    pub fn of_type(graph: &Graph, ty: TypeId) -> Option<Self> {
        graph
            .service
            .types
            .referent(ty)
            .map(|(kind, class, is_list)| Self::every(graph, kind, class, is_list))
    }

    /// `None` unless all are entities of one kind.
    pub fn joined<'a>(graph: &Graph, parts: impl Iterator<Item = Option<&'a Self>>) -> Option<Self> {
        let parts: Vec<&Self> = parts.collect::<Option<_>>()?;
        let kind = parts.first()?.kind;
        let entities = parts.iter().flat_map(|it| it.list.iter().cloned());
        parts.iter().all(|it| it.kind == kind).then(|| Self::of(graph, kind, entities, true))
    }

    /// Where a step may lead. Over a link, that is wherever any node of these types has one.
    pub fn after(&self, graph: &Graph, step: &Step, is_many: bool) -> Self {
        let class = |id: EntityId| graph.service.entities[id].class;
        let links = graph.link_samples.iter().filter_map(|it| graph.link_of(*it));
        let is_at = |node: EntityId| self.list.iter().any(|it| class(it.id) == class(node));
        let (kind, entities): (_, Vec<EntityRef>) = match step {
            Step::Host => return Self::every(graph, EntityKind::Node, None, is_many),
            Step::Outgoing(name) => {
                let links = links.filter(|link| {
                    is_at(link.source) && name.as_ref().is_none_or(|it| *it == link.requirement)
                });
                (EntityKind::Relationship, links.map(|link| graph.reference(link.relationship)).collect())
            }
            Step::Incoming => (
                EntityKind::Relationship,
                links
                    .filter(|link| is_at(link.target))
                    .map(|link| graph.reference(link.relationship))
                    .collect(),
            ),
            _ => {
                let reached: Vec<EntityRef> =
                    self.list.iter().flat_map(|from| graph.take_step(step, from)).collect();
                let kind = match step {
                    Step::Capability(_) | Step::Offered(_) | Step::TargetCapability => EntityKind::Capability,
                    Step::Interface(_) => EntityKind::Interface,
                    _ => reached.first().map_or(EntityKind::Node, |it| it.kind),
                };
                (kind, reached)
            }
        };
        Self::of(graph, kind, entities, is_many)
    }

    pub fn one(&self) -> Self {
        Self { is_many: false, ..self.clone() }
    }

    pub(super) fn typed(self, span: Span, kind: Kind<Access>) -> Typed {
        let ty = if self.is_many { TypeId::LIST } else { TypeId::of_entity(self.kind) };
        Typed { samples: Some(self), ..Typed::new(span, kind, ty) }
    }
}

impl Typed {
    pub(super) fn entity(graph: &Graph, span: Span, entity: EntityId) -> Self {
        Self::known(graph, span, EntityKind::Node, Value::Entity(graph.reference(entity)))
    }

    /// An entity or a selection that is known already.
    pub(super) fn known(graph: &Graph, span: Span, kind: EntityKind, value: Value) -> Self {
        if value.is_null() {
            return Self::unset(span);
        }
        let kind = value.entities().next().map_or(kind, |it| it.kind);
        Samples::of(graph, kind, value.entities().cloned(), matches!(value, Value::List(_)))
            .typed(span, Kind::Value(value))
    }
}
