//! What the shape of the graph answers, whatever the attributes are.

use foldhash::HashSet;

use super::{Graph, Link};
use crate::tosca::template::{ClassId, NodeId, NodeRange, Side, WantedCapability};
use crate::value::{Arithmetic, Directory, EntityKind, EntityRef, Text, Value};

#[derive(Clone)]
pub enum Question {
    Nodes,
    Groups,
    /// The nodes of a template, or the one at an index.
    Instances(NodeRange),
    /// The node of this prototype that belongs to the same scaled instance as the entity.
    ScaledPart(NodeId),
    OfClass(ClassId),
    /// The entities that one name, or a list of them, means.
    Named(EntityKind),
    /// From an entity or a selection, perhaps with an index into where the step leads.
    Step(Step),
    /// What a node requires at any depth, or with `Side::Source`, what requires it.
    Reachable(Side),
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

impl Question {
    /// Whether its answer can depend on which nodes there are.
    pub(super) fn follows_fleet(&self) -> bool {
        matches!(
            self,
            Self::Nodes
                | Self::Instances(_)
                | Self::OfClass(_)
                | Self::HasRelationship(_)
                | Self::Reachable(_)
                | Self::Step(Step::Outgoing(_) | Step::Incoming | Step::Host)
        )
    }
}

impl Graph {
    /// Whether the answer for these arguments changes as nodes come and go.
    pub(super) fn may_change(&self, question: &Question, arguments: &[Value]) -> bool {
        let mut prototypes = self.service.prototypes.iter();
        match question {
            Question::Instances(nodes) => prototypes.any(|it| nodes.contains(*it)),
            Question::OfClass(class) => prototypes.any(|it| self.is_of(*it, *class)),
            Question::Reachable(_) => self.is_dynamic(),
            _ => {
                question.follows_fleet()
                    && arguments.iter().flat_map(Value::entities).any(|it| self.has_changing_links(it.id))
            }
        }
    }

    /// Null when there is no such entity.
    pub(super) fn answer(&self, question: &Question, arguments: &[Value]) -> Result<Value, String> {
        let one = |entity: Option<EntityRef>| entity.map_or(Value::Null, Value::Entity);
        let number = |index: Option<usize>| index.map_or(Value::Null, |it| Value::Int(it as i64));
        Ok(match (question, arguments) {
            (Question::Nodes, _) => self.every_node.get_or_init(|| self.references(self.nodes())).clone(),
            (Question::Groups, _) => self.references(self.service.groups.values().map(|it| it.entity)),
            (Question::Instances(nodes), []) => {
                self.references(nodes.iter().flat_map(|it| self.instances(it)))
            }
            (Question::OfClass(class), _) => {
                let written = self.written_nodes().filter(|it| self.is_of(*it, *class));
                self.references(written.flat_map(|it| self.instances(it)))
            }
            (Question::Instances(nodes), [index]) => {
                let node = match nodes.only() {
                    Some(only) => self.instances(only).nth(position(index)?),
                    None => nodes.iter().nth(position(index)?),
                };
                one(node.map(|it| self.reference(it)))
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
            (Question::ScaledPart(part), [Value::Entity(entity)]) => {
                let node = self.link_of(entity.id).map_or(entity.id, |link| link.source);
                let own = self.addition_of(node).map_or(Some(*part), |it| self.scaled_part(*part, it.index?));
                one(own.map(|it| self.reference(it)))
            }
            (Question::Reachable(side), [Value::Entity(node)]) => {
                self.references(self.reachable(node.id, *side))
            }
            (Question::IsA(class), [Value::Entity(entity)]) => Value::Bool(self.is_a(entity, *class)),
            (Question::HasRelationship(class), [sources, targets]) => {
                Value::Bool(self.relates(sources, *class, targets))
            }
            (Question::NodeIndex, [Value::Entity(entity)]) => {
                let node = self.link_of(entity.id).map_or(entity.id, |link| link.source);
                match self.addition_of(node) {
                    Some(addition) => number(addition.index.map(|it| it as usize)),
                    None => number(self.service.node(node).map(|it| it.index)),
                }
            }
            (Question::RelationshipIndex, [Value::Entity(entity)]) => {
                number(self.link_of(entity.id).filter(|it| !it.is_prototype).map(|it| it.index))
            }
            (Question::Artifact(name), [Value::Entity(entity)]) => {
                let file = self.service.node(entity.id).and_then(|node| node.artifacts.get(name));
                file.cloned().map_or(Value::Null, Value::Text)
            }
            (Question::Allocated(name), [Value::Entity(entity), total]) => {
                let name = self
                    .part_name(entity)
                    .map_or_else(|| name.clone(), |part| format!("{part}.{name}").into());
                let taken = self.allocated.get(&(entity.id, name));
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
        let id = from.id;
        let link = || self.link_of(from.id);
        let capability = |node: NodeId, name: &Text| self.part_reference(EntityKind::Capability, node, name);
        let only = match step {
            Step::Outgoing(name) => {
                let links =
                    self.links(id).filter(move |link| name.as_ref().is_none_or(|it| *it == link.requirement));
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
        let ids = |entities: &Value| entities.entities().map(|it| it.id).collect::<HashSet<_>>();
        let sources = ids(sources);
        let targets = ids(targets);
        // A node that stands for a group has many links, so the search starts at the end with fewer.
        let mut outgoing = sources.iter().flat_map(|it| self.links(*it));
        let mut incoming = targets.iter().flat_map(|it| self.incoming(*it));
        if outgoing.all(|_| incoming.next().is_some()) {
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
