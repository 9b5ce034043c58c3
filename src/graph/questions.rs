//! What the shape of the graph answers, whatever the attributes are.

use std::ops::Range;

use foldhash::HashSet;

use super::{Graph, Link};
use crate::tosca::template::{ClassId, NodeId, WantedCapability};
use crate::value::{Arithmetic, Directory, EntityKind, EntityRef, Text, Value};

#[derive(Clone)]
pub enum Question {
    Nodes,
    Groups,
    /// The nodes of a template, or the one at an index.
    Instances(Range<NodeId>),
    /// The entities that one name, or a list of them, means.
    Named(EntityKind),
    /// From an entity or a selection, perhaps with an index into where the step leads.
    Step(Step),
    IsA(ClassId),
    HasRelationship(ClassId),
    NodeIndex,
    RelationshipIndex,
    Artifact(Text),
    /// How much of a capability's property its relationships take.
    Allocated(Text),
}

#[derive(Clone)]
pub enum Step {
    Capability(Text),
    /// The capability by which a node would meet a requirement.
    Offered(Option<WantedCapability>),
    TargetCapability,
    Interface(Text),
    Outgoing(Option<Text>),
    Incoming,
    Source,
    Target,
    Container,
    Host,
}

impl Graph {
    /// Null when there is no such entity.
    pub(super) fn answer(&self, question: &Question, arguments: &[Value]) -> Result<Value, String> {
        let one = |entity: Option<EntityRef>| entity.map_or(Value::Null, Value::Entity);
        let number = |index: Option<usize>| index.map_or(Value::Null, |it| Value::Int(it as i64));
        Ok(match (question, arguments) {
            (Question::Nodes, _) => self.every_node.get_or_init(|| self.references(self.nodes())).clone(),
            (Question::Groups, _) => self.references(self.service.groups.values().map(|it| it.entity)),
            (Question::Instances(nodes), []) => self.references(nodes.clone()),
            (Question::Instances(nodes), [index]) => {
                one(nodes.clone().nth(position(index)?).map(|it| self.reference(it)))
            }
            (Question::Named(kind), [Value::List(names)]) => Value::List(
                names
                    .iter()
                    .map(|it| self.entity(it, *kind, None).map(Value::Entity))
                    .collect::<Result<_, _>>()?,
            ),
            (Question::Named(kind), [name]) => Value::Entity(self.entity(name, *kind, None)?),
            (Question::Step(step), [from, index @ ..]) => {
                let (skipped, most) =
                    index.first().map_or(Ok((0, usize::MAX)), |it| position(it).map(|at| (at, 1)))?;
                let mut reached =
                    from.entities().flat_map(|entity| self.take_step(step, entity).skip(skipped).take(most));
                let is_plural = index.is_empty() && matches!(step, Step::Outgoing(_) | Step::Incoming);
                if is_plural || matches!(from, Value::List(_)) {
                    Value::List(reached.map(Value::Entity).collect())
                } else {
                    one(reached.next())
                }
            }
            (Question::IsA(class), [Value::Entity(entity)]) => Value::Bool(self.is_a(entity, *class)),
            (Question::HasRelationship(class), [sources, targets]) => {
                Value::Bool(self.relates(sources, *class, targets))
            }
            (Question::NodeIndex, [Value::Entity(entity)]) => {
                let node = self.link_of(entity.index()).map_or(entity.index(), |link| link.source);
                number(self.service.nodes.get_index(node).map(|(_, node)| node.index))
            }
            (Question::RelationshipIndex, [Value::Entity(entity)]) => {
                number(self.link_of(entity.index()).map(|it| it.index))
            }
            (Question::Artifact(name), [Value::Entity(entity)]) => {
                let file = self
                    .service
                    .nodes
                    .get_index(entity.index())
                    .and_then(|(_, node)| node.artifacts.get(name));
                file.cloned().map_or(Value::Null, Value::Text)
            }
            (Question::Allocated(name), [Value::Entity(entity), total]) => {
                let name = self
                    .part_name(entity)
                    .map_or_else(|| name.clone(), |part| format!("{part}.{name}").into());
                let taken = self.allocated.get(&(entity.index(), name));
                taken.map_or(Ok(total.clone()), |taken| Arithmetic::Subtract.apply(total, taken))?
            }
            (_, [first, ..]) => return Err(format!("{} is not one entity", first.described())),
            (_, []) => Value::Null,
        })
    }

    pub(super) fn take_step<'a>(
        &'a self,
        step: &'a Step,
        from: &'a EntityRef,
    ) -> Box<dyn Iterator<Item = EntityRef> + 'a> {
        let (id, link) = (from.index(), || self.link_of(from.index()));
        let capability = |node: NodeId, name: &Text| self.part_reference(EntityKind::Capability, node, name);
        let only = match step {
            Step::Outgoing(name) => {
                let links = self
                    .links(id)
                    .iter()
                    .filter(move |link| name.as_ref().is_none_or(|it| *it == link.requirement));
                return Box::new(links.map(|link| self.reference(link.relationship)));
            }
            Step::Incoming => {
                let part = self.part_name(from);
                let links = self
                    .incoming(id)
                    .filter(move |link| part.is_none() || link.capability.as_deref() == part);
                return Box::new(links.map(|link| self.reference(link.relationship)));
            }
            Step::Capability(name) => self
                .service
                .capability_called(self.service.entities[id].class, name)
                .map(|it| capability(id, it)),
            Step::Offered(wanted) => self.offered(wanted.as_ref(), id).map(|it| capability(id, it)),
            Step::TargetCapability => {
                link().and_then(|link| Some(capability(link.target, link.capability.as_ref()?)))
            }
            Step::Interface(name) => self
                .interfaces(id)
                .contains_key(name)
                .then(|| self.part_reference(EntityKind::Interface, id, name)),
            Step::Source => link().map(|link| self.reference(link.source)),
            Step::Target => link().map(|link| self.reference(link.target)),
            Step::Container => Some(self.reference(id)),
            Step::Host => self.hosts(id).next().map(|it| self.reference(it)),
        };
        Box::new(only.into_iter())
    }

    fn relates(&self, sources: &Value, class: ClassId, targets: &Value) -> bool {
        let is_of_class =
            |link: &&Link| self.service.derives(self.service.entities[link.relationship].class, class);
        let ids = |entities: &Value| entities.entities().map(EntityRef::index).collect::<HashSet<_>>();
        let (sources, targets) = (ids(sources), ids(targets));
        // A node that stands for a group has many links, so the search starts at the end with fewer.
        let outgoing: usize = sources.iter().map(|it| self.links(*it).len()).sum();
        if outgoing <= targets.iter().filter_map(|it| self.incoming.get(it)).map(Vec::len).sum() {
            sources
                .iter()
                .flat_map(|it| self.links(*it))
                .filter(is_of_class)
                .any(|link| targets.contains(&link.target))
        } else {
            targets
                .iter()
                .flat_map(|it| self.incoming(*it))
                .filter(is_of_class)
                .any(|link| sources.contains(&link.source))
        }
    }
}

fn position(index: &Value) -> Result<usize, String> {
    index
        .to_string()
        .parse()
        .map_err(|_| format!("an index is a whole number from 0, not {}", index.described()))
}
