//! A service as its template describes it, with names resolved and inheritance applied.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use index_vec::{Idx, IndexVec};
use jiff::Timestamp;

use super::{Activity, ActivityKind, Call, Dependents, Precedence, Scaled, Side, TypeNames, Workflow};
use crate::format::{Executor, Location, Login};
use crate::tosca::diagnostics::Span;
use crate::tosca::expr::{Formula, Method};
use crate::value::{EntityKind, Secrets, Table, Text, TypeId, Types, Value};

pub use crate::value::{ClassId, EntityId};

/// An entity that is known to be a node. Nodes are the first entities.
pub type NodeId = EntityId;

/// Nodes that follow each other in the template.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeRange {
    pub(super) start: usize,
    pub(super) end: usize,
}

impl NodeRange {
    pub fn of(node: NodeId) -> Self {
        Self { start: node.index(), end: node.index() + 1 }
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = NodeId> + Clone {
        (self.start..self.end).map(NodeId::from_usize)
    }

    /// Its node, if it has exactly one.
    pub fn only(self) -> Option<NodeId> {
        (self.end == self.start + 1).then(|| NodeId::from_usize(self.start))
    }

    /// An added node is in the range of its prototype.
    pub fn contains(self, node: NodeId) -> bool {
        (self.start..self.end).contains(&node.index())
    }
}

pub const MAX_NODES: usize = 1_000_000;
pub const MAX_RELATIONSHIPS: usize = 4_000_000;

#[derive(Clone, Default)]
pub struct Service {
    pub location: Arc<Location>,
    pub types: Types,
    pub classes: IndexVec<ClassId, Class>,
    pub type_names: TypeNames,
    /// The validation clauses that read more than the value, by the type that has them.
    pub validations: HashMap<TypeId, Arc<Formula>>,
    pub inputs: Table<Input>,
    pub secrets: Arc<Secrets>,
    pub sensitive: Dependents,
    /// The sensitive inputs that the environment gives, and their values.
    pub unstored: Dependents,
    pub unstored_secrets: Arc<Secrets>,
    /// There are such inputs, and they have not been read, because nothing is to run.
    pub lacks_secrets: bool,
    pub entities: IndexVec<EntityId, Entity>,
    pub nodes: Table<Node>,
    /// The nodes of each template that has a `count`, and each prototype.
    pub counted: Table<NodeRange>,
    /// The node templates whose instances are added at run time, in order. They are no nodes themselves.
    pub prototypes: Vec<NodeId>,
    /// Those among them whose instances Cuelight deploys, in order. The others' are found.
    pub scaled: Vec<Scaled>,
    pub has_names_from_events: bool,
    /// Nodes whose type is unknown, in order. Problems that follow from that are not reported.
    pub faulty_nodes: Vec<NodeId>,
    /// Relationship templates, groups and policies, by name.
    pub other_entities: Table<EntityId>,
    pub groups: Table<Group>,
    pub policies: Vec<Policy>,
    pub selections: Vec<Selection>,
    pub outputs: Table<Output>,
    pub workflows: Table<Workflow>,
}

/// A type of node, capability, relationship, interface, artifact, group or policy.
#[derive(Clone, Default)]
pub struct Class {
    pub name: Text,
    /// What is of this type. An artifact is no entity.
    pub kind: Option<EntityKind>,
    /// The class itself, then its ancestors.
    pub lineage: Vec<ClassId>,
    /// A node type also holds those of its capabilities, as `capability.name`.
    pub properties: Table<Field>,
    pub attributes: Table<Field>,
    pub capabilities: Table<ClassId>,
    pub requirements: Table<RequirementRule>,
    pub interfaces: Arc<Table<Interface>>,
    pub artifacts: Arc<Table<Text>>,
    /// The types that a relationship of this type, or to this capability, may involve.
    pub valid: Partners,
    /// The types that a group's members or a policy's targets may have.
    pub admits: Vec<ClassId>,
    pub triggers: Table<TriggerParts>,
    /// A relationship type's `cuelight.order` and `cuelight.teardown_order`.
    pub order: Option<Vec<Precedence>>,
    pub teardown_order: Option<Vec<Precedence>>,
}

/// An empty list allows any.
#[derive(Clone, Default)]
pub struct Partners {
    pub sources: Vec<ClassId>,
    pub targets: Vec<ClassId>,
    pub capabilities: Vec<ClassId>,
    pub relationships: Vec<ClassId>,
}

#[derive(Clone)]
pub struct Field {
    pub ty: TypeId,
    pub required: bool,
    /// The default is the only value that it may have.
    pub is_fixed: bool,
    /// The type of the relationship that it makes to each node that it holds.
    pub relationship: Option<ClassId>,
    pub default: Option<Arc<Formula>>,
    /// A template's own type declares it under the name of one of Cuelight's settings, and means something else by it.
    pub hides_setting: bool,
}

#[derive(Clone)]
pub struct Input {
    pub span: Span,
    pub ty: TypeId,
    pub value: Option<Value>,
    pub is_sensitive: bool,
    pub is_unstored: bool,
}

#[derive(Clone)]
pub struct Output {
    pub description: Text,
    pub ty: TypeId,
    pub value: Formula,
}

/// Anything that holds values: a node, a relationship, a group or a policy.
#[derive(Clone)]
pub struct Entity {
    pub name: Text,
    pub class: ClassId,
    /// What the template assigns. The class has the defaults.
    pub properties: Vec<(Text, Arc<Formula>)>,
    pub attributes: Vec<(Text, Arc<Formula>)>,
    pub interfaces: Arc<Table<Interface>>,
}

#[derive(Clone)]
pub struct Node {
    /// The name of its template, and its place among the nodes of that.
    pub template: Text,
    pub index: usize,
    pub artifacts: Arc<Table<Text>>,
    pub requirements: Vec<Requirement>,
    pub login: Option<Arc<Login>>,
    /// Its selections of targets follow live attributes.
    pub follows: bool,
}

#[derive(Clone, Default)]
pub struct RequirementRule {
    pub capability: Option<ClassId>,
    pub node: Option<ClassId>,
    pub relationship: Option<ClassId>,
    /// What the definition gives its relationship beyond the type.
    pub relationship_details: Option<Arc<Entity>>,
    pub filter: Option<Arc<Formula>>,
    pub at_least: usize,
    pub at_most: Option<usize>,
}

#[derive(Clone)]
pub struct Requirement {
    pub name: Text,
    pub span: Span,
    pub candidates: Candidates,
    /// How many relationships to make, or at most with a selection.
    pub count: usize,
    /// The template says how many, or which. Otherwise a scaled template stands for all its instances.
    pub has_count: bool,
    pub is_optional: bool,
    pub node_class: Option<ClassId>,
    pub capability: Option<WantedCapability>,
    pub filters: Vec<Arc<Formula>>,
    /// TOSCA 1.x does not type the values in a filter, so one that does not fit is not invalid.
    pub has_untyped_filters: bool,
    /// What each relationship takes from the properties of its capability.
    pub allocation: Vec<(Text, Value)>,
    /// The first relationship. Further ones are copies of it.
    pub relationship: EntityId,
}

/// Where a requirement's targets are looked for.
#[derive(Clone)]
pub enum Candidates {
    /// The nodes of the template that it names.
    Named(NodeRange),
    Any,
    /// Each of these that fits.
    Selection(Arc<Formula>),
    /// The nodes that the found item names.
    Found,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum WantedCapability {
    Named(Text),
    OfClass(ClassId),
}

#[derive(Clone, Default)]
pub struct Interface {
    pub class: Option<ClassId>,
    pub inputs: Table<Parameter>,
    pub operations: Table<Arc<Operation>>,
    pub notifications: Table<Arc<Operation>>,
}

#[derive(Clone, Default)]
pub struct Operation {
    pub implementation: Option<Executor>,
    pub timeout: Option<Duration>,
    pub host: Option<HostChoice>,
    /// The paths of the files that go with the implementation.
    pub dependencies: Vec<Text>,
    pub inputs: Table<Parameter>,
    /// The attribute that each output is written to.
    pub outputs: Table<OutputMapping>,
    /// The outputs that are only defined, and so go to the attributes of their own names.
    pub unmapped_outputs: Vec<Text>,
}

/// A value of `operation_host`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HostChoice {
    Orchestrator,
    Own,
    Host,
    End(Side),
}

#[derive(Clone)]
pub struct OutputMapping {
    /// The end of a relationship that has the attribute. With `None`, the operation's owner has it.
    pub end: Option<Side>,
    pub attribute: Text,
    pub span: Span,
}

#[derive(Clone)]
pub struct Parameter {
    pub ty: TypeId,
    pub required: bool,
    pub is_sensitive: bool,
    pub value: Option<Arc<Formula>>,
}

#[derive(Clone)]
pub struct Group {
    pub entity: EntityId,
    pub members: Vec<Selector>,
    /// The prototypes whose instances are members when their inventory says so.
    pub listing: Vec<NodeId>,
}

/// The members of a group, or the targets of a policy, as an expression.
#[derive(Clone)]
pub struct Selection {
    pub owner: EntityId,
    pub formula: Formula,
}

#[derive(Clone)]
pub struct Policy {
    pub entity: EntityId,
    pub span: Span,
    /// Empty means every node. What is written as `targets: []` is one selector of no nodes.
    pub targets: Vec<Selector>,
    pub triggers: Vec<Trigger>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Selector {
    Nodes(NodeRange),
    /// An index into [`Service::selections`].
    Selection(usize),
    /// An index into [`Service::groups`].
    Group(usize),
    /// The nodes of a node type, or the members of the groups of a group type.
    Class(ClassId),
}

/// What a policy type or a policy says of a trigger. A later one replaces the parts that it gives.
#[derive(Clone, Default)]
pub struct TriggerParts {
    pub span: Span,
    /// A part may be absent because it was misspelt, which has been reported.
    pub is_faulty: bool,
    pub event: Option<Text>,
    pub schedule: Option<Schedule>,
    pub filter: Option<TargetFilter<NodeOrType>>,
    pub condition: Option<Arc<Formula>>,
    pub window: WindowParts,
    pub action: Option<Arc<[Activity]>>,
    /// Each with the activity that opens it.
    pub on_failure: Option<Arc<[Activity]>>,
    pub always: Option<Arc<[Activity]>>,
}

/// The keys of a window, which may stand in a condition or beside it.
#[derive(Clone, Copy, Default)]
pub struct WindowParts {
    pub period: Option<Duration>,
    pub evaluations: Option<u32>,
    pub method: Option<Method>,
}

#[derive(Clone)]
pub struct Trigger {
    pub name: Text,
    pub span: Span,
    pub event: Text,
    pub schedule: Schedule,
    pub filter: Option<TargetFilter<Selector>>,
    pub condition: Option<Arc<Formula>>,
    /// With `on_failure` and `always`.
    pub action: Arc<[Activity]>,
}

/// Both ends are included.
#[derive(Clone, Copy, Default)]
pub struct Schedule {
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
}

#[derive(Clone)]
pub struct TargetFilter<N> {
    pub node: N,
    pub requirement: Option<(Text, Span)>,
    pub capability: Option<(Text, Span)>,
}

/// A name in a policy type, which is read before there are nodes.
#[derive(Clone)]
pub struct NodeOrType {
    pub name: Text,
    pub span: Span,
    pub class: Option<ClassId>,
}

impl Service {
    pub fn class_of(&self, entity: EntityId) -> &Class {
        &self.classes[self.entities[entity].class]
    }

    pub(in crate::tosca) fn name_of(&self, entity: EntityId) -> &Text {
        &self.entities[entity].name
    }

    /// `None` for an entity that is no node.
    pub fn node(&self, entity: EntityId) -> Option<&Node> {
        self.nodes.get_index(entity.index()).map(|(_, node)| node)
    }

    /// The template's nodes and prototypes.
    pub fn written_nodes(&self) -> NodeRange {
        NodeRange { start: 0, end: self.nodes.len() }
    }

    pub fn is_prototype(&self, entity: EntityId) -> bool {
        self.prototypes.binary_search(&entity).is_ok()
    }

    /// The node of this name, or all those of the template of this name.
    pub fn nodes_named(&self, name: &str) -> Option<NodeRange> {
        let node = self.nodes.get_index_of(name).map(NodeId::from_usize);
        node.map(NodeRange::of).or_else(|| self.counted.get(name).copied())
    }

    pub fn node_names(&self) -> impl Iterator<Item = &Text> {
        self.counted.keys().chain(self.nodes.keys())
    }

    pub fn is_faulty(&self, node: NodeId) -> bool {
        self.faulty_nodes.binary_search(&node).is_ok()
    }

    pub fn derives(&self, class: ClassId, ancestor: ClassId) -> bool {
        self.classes[class].lineage.contains(&ancestor)
    }

    pub fn derives_from_any(&self, class: ClassId, allowed: &[ClassId]) -> bool {
        allowed.is_empty() || allowed.iter().any(|ancestor| self.derives(class, *ancestor))
    }

    pub fn is_hosting(&self, requirement: &str, relationship: EntityId) -> bool {
        requirement == "host"
            || self.derives_from_named(self.entities[relationship].class, "tosca.relationships.HostedOn")
    }

    /// Whether the class is, or derives from, the built-in type of this full name.
    pub fn derives_from_named(&self, class: ClassId, ancestor: &str) -> bool {
        self.classes[class].lineage.iter().any(|id| &*self.classes[*id].name == ancestor)
    }

    /// A capability of the class by its name, or else by the full or short name of its type.
    pub fn capability_called(&self, class: ClassId, name: &str) -> Option<&Text> {
        let capabilities = &self.classes[class].capabilities;
        let is_called = |id: &ClassId| {
            let full = &*self.classes[*id].name;
            full == name
                || full.strip_prefix("tosca.capabilities.") == Some(name.trim_start_matches("tosca:"))
        };
        let by_type = || capabilities.iter().find(|(_, id)| self.classes[**id].lineage.iter().any(is_called));
        capabilities.get_key_value(name).or_else(by_type).map(|(name, _)| name)
    }

    /// Whether the interface is `Standard` or `Configure`, by its name or by its type's.
    pub fn is_interface(&self, name: &str, interface: &Interface, wanted: &str) -> bool {
        let types = interface.class.iter().flat_map(|class| &self.classes[*class].lineage);
        let mut names = std::iter::once(name).chain(types.map(|it| &*self.classes[*it].name));
        names.any(|name| name.rsplit(['.', ':']).next().is_some_and(|it| it.eq_ignore_ascii_case(wanted)))
    }

    /// An operation of such an interface, if it is implemented.
    pub fn implementation_of(
        &self,
        entity: EntityId,
        interface: &str,
        operation: &str,
    ) -> Option<(&Interface, &Operation)> {
        self.entities[entity].interfaces.iter().find_map(|(name, offered)| {
            let found = offered.operations.get(operation).filter(|it| it.implementation.is_some())?;
            self.is_interface(name, offered, interface).then_some((offered, &**found))
        })
    }

    /// The operations of all entities, and those that triggers and workflows define in place.
    pub fn operations(&self) -> impl Iterator<Item = &Arc<Operation>> {
        let declared =
            self.entities.iter().flat_map(|it| it.interfaces.values()).flat_map(|it| it.operations.values());
        let inline = self.activities().filter_map(|it| match &it.kind {
            ActivityKind::Perform(operation) => Some(operation),
            _ => None,
        });
        declared.chain(inline)
    }

    /// Those of every trigger and every workflow.
    pub fn activities(&self) -> impl Iterator<Item = &Activity> {
        let actions = self.policies.iter().flat_map(|it| &it.triggers).map(|it| &it.action);
        let steps = self.workflows.values().flat_map(|it| it.steps.values()).map(|it| &it.activities);
        actions.chain(steps).flat_map(|it| it.iter())
    }

    /// The entity's interface that has this call's operation, by its name or else by its type.
    pub fn interface_for(&self, entity: EntityId, call: &Call) -> Option<&Interface> {
        let interfaces = &self.entities[entity].interfaces;
        let has_operation = |interface: &&Interface| interface.operations.contains_key(&call.operation);
        let is_of_type = |interface: &&Interface| {
            interface.class.zip(call.class).is_some_and(|(own, wanted)| self.derives(own, wanted))
        };
        let by_type = || interfaces.values().filter(is_of_type).find(has_operation);
        interfaces.get(&call.interface).filter(has_operation).or_else(by_type)
    }
}

impl Entity {
    pub fn property<'a>(&'a self, class: &'a Class, name: &str) -> Option<&'a Arc<Formula>> {
        let assigned = self.properties.iter().find(|(own, _)| &**own == name);
        assigned.map(|(_, value)| value).or_else(|| class.properties.get(name)?.default.as_ref())
    }
}
