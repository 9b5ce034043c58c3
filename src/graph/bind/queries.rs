//! The functions that need the template or the graph.

use super::paths::is_step;
use super::samples::Samples;
use super::{Binder, Context, Typed};
use crate::graph::questions::{Question, Step};
use crate::graph::{Access, Bound, NodeId};
use crate::tosca::diagnostics::Span;
use crate::tosca::expr::{Formula, Kind, Query};
use crate::tosca::template::{ClassId, EntityId, Side, TypeKind};
use crate::value::{EntityKind, Shape, Text, TypeId, Value};

impl<'a> Binder<'a> {
    pub(super) fn query(
        &mut self,
        query: Query,
        arguments: &[Formula],
        span: Span,
        context: &Context,
    ) -> Typed {
        let graph = self.graph;
        let flag = |name: &str| Typed::new(span, Kind::Event(vec![name.into()]), TypeId::BOOLEAN);
        let every = |kind, question| {
            Samples::every(graph, kind, None, true).typed(span, Kind::Read(Access::Ask(question), Vec::new()))
        };
        match (query, arguments) {
            (Query::Input, [name, keys @ ..]) => self.input(name, keys, span, context),
            (Query::Subject, keys) => match context.subject {
                Some(ty) => self.index(
                    Typed::new(span, Kind::Read(Access::Subject, Vec::new()), ty),
                    keys,
                    span,
                    context,
                ),
                None => self.refuse(span, "`$value` has a value only in a validation clause"),
            },
            (Query::This, _) => self.current(true, span, context),
            (Query::Holder, _) => self.current(false, span, context),
            (Query::TriggerTarget, _) => self.trigger_target(span, context),
            (Query::FromNode, [name]) => self.node(name, None, context),
            (Query::FromGroup, [name]) => self.entities(name, EntityKind::Group, context),
            (Query::Follow | Query::Property | Query::Attribute, [start, words @ ..]) => {
                self.path(start, words, query, span, context)
            }
            (Query::Artifact, [start, words @ ..]) => self.artifact(start, words, span, context),
            (Query::OperationOutput, [start, steps @ .., interface, operation, output]) => {
                let owner = self.path(start, steps, Query::Follow, span, context);
                match [interface, operation, output].map(Formula::as_text) {
                    [Some(interface), Some(operation), Some(output)] => {
                        self.operation_output(&owner, [interface, operation, output], span)
                    }
                    _ => self.refuse(
                        span,
                        "the names of the interface, the operation and the output are written out",
                    ),
                }
            }
            (
                Query::Windowed(_) | Query::Over(_) | Query::HeldFor | Query::EventCount | Query::SilentFor,
                _,
            ) => self.in_time(query, arguments, span, context),
            (Query::AvailableAllocation, [start, words @ .., name]) => {
                let total = self.path(start, &arguments[1..], Query::Property, span, context);
                let holder = self.path(start, words, Query::Follow, span, context);
                let name = name.as_text().cloned().unwrap_or_default();
                Typed::new(
                    span,
                    Kind::Read(Access::Ask(Question::Allocated(name)), vec![holder.bound, total.bound]),
                    total.ty,
                )
            }
            (Query::Nodes, condition) => {
                self.filtered(every(EntityKind::Node, Question::Nodes), condition.first(), context)
            }
            (Query::Groups, condition) => {
                self.filtered(every(EntityKind::Group, Question::Groups), condition.first(), context)
            }
            (Query::Outgoing | Query::Incoming, condition) => {
                let node = self.current_node(span, context);
                let step = if query == Query::Incoming { Step::Incoming } else { Step::Outgoing(None) };
                let relationships = self.take(node, step, None, span);
                self.filtered(relationships, condition.first(), context)
            }
            (Query::Upstream | Query::Downstream, _) => {
                let side = if query == Query::Upstream { Side::Target } else { Side::Source };
                let node = self.current_node(span, context);
                let samples = Samples::every(graph, EntityKind::Node, None, true);
                self.ask_for_entities(Question::Reachable(side), vec![node.bound], samples, span)
            }
            (Query::AlertActive, name) => self.alert(name.first(), span, context),
            (Query::Now, _) => Typed::new(span, Kind::Read(Access::Now, Vec::new()), TypeId::TIMESTAMP),
            (Query::During, [weekly, zone @ ..]) => self.during(weekly, zone.first(), span, context),
            (Query::NodesOfType, [name]) => match self.class(name, EntityKind::Node) {
                Some(class) => {
                    let samples = Samples::every(graph, EntityKind::Node, Some(class), true);
                    self.ask_for_entities(Question::OfClass(class), Vec::new(), samples, span)
                }
                None => Typed::unset(span),
            },
            (Query::GroupMembers, [group]) => {
                let groups = self.entities(group, EntityKind::Group, context);
                self.members(groups, span)
            }
            (Query::IsA, [entity, name]) => self.is_a(entity, name, span, context),
            (Query::HasRelationship, [source, name, target]) => {
                let ends = [source, target].map(|end| self.entities(end, EntityKind::Node, context).bound);
                match self.class(name, EntityKind::Relationship) {
                    Some(class) => {
                        self.ask(Question::HasRelationship(class), ends.into(), TypeId::BOOLEAN, span)
                    }
                    None => Typed::unset(span),
                }
            }
            (Query::NodeIndex | Query::RelationshipIndex, _) => {
                let current = self.current(false, span, context);
                match (query, current.samples.as_ref().map(|it| it.kind)) {
                    (_, None) => current,
                    (Query::NodeIndex, Some(EntityKind::Node | EntityKind::Relationship)) => {
                        self.ask(Question::NodeIndex, vec![current.bound], TypeId::INTEGER, span)
                    }
                    (_, Some(EntityKind::Relationship)) => {
                        self.ask(Question::RelationshipIndex, vec![current.bound], TypeId::INTEGER, span)
                    }
                    (_, Some(kind)) => self.refuse(span, format!("a {} has no such index", kind.noun())),
                }
            }
            (Query::AllHandlersSucceeded, _) => flag("all_succeeded"),
            (Query::AnyHandlerFailed, _) => flag("any_failed"),
            _ => Typed::unset(span),
        }
    }

    fn alert(&mut self, name: Option<&Formula>, span: Span, context: &Context) -> Typed {
        let current = self.current(false, span, context);
        let written = name.map(|it| self.typed(it, context));
        match (current.samples.map(|it| it.kind), &written) {
            (None, _) => return Typed::unset(span),
            (_, Some(name)) if name.is_unset() => return Typed::unset(span),
            (_, Some(name)) if name.bound.as_text().is_none() => {
                return self.refuse(name.bound.span, "the name of the alert is written out, or is an input");
            }
            (Some(EntityKind::Node), _) => {}
            (Some(kind), _) => return self.refuse(span, format!("a {} has no alerts", kind.noun())),
        }
        let name = written.and_then(|it| it.bound.as_text().cloned());
        let access = Access::Alert { name, is_on_candidate: self.candidate.is_some() };
        Typed::new(span, Kind::Read(access, Vec::new()), TypeId::BOOLEAN)
    }

    /// Answered now if its arguments are known.
    pub(super) fn ask(&mut self, question: Question, arguments: Vec<Bound>, ty: TypeId, span: Span) -> Typed {
        let known: Option<Vec<Value>> = arguments.iter().map(|it| it.as_value().cloned()).collect();
        match known
            .filter(|values| !self.graph.may_change(&question, values))
            .map(|values| self.graph.answer(&question, &values))
        {
            _ if arguments.iter().any(|it| matches!(it.kind, Kind::Unset)) => Typed::unset(span),
            Some(Ok(Value::Null)) => Typed::unset(span),
            Some(Ok(value)) => Typed::new(span, Kind::Value(value), ty),
            Some(Err(cause)) => self.refuse(span, cause),
            None => Typed::new(span, Kind::Read(Access::Ask(question), arguments), ty),
        }
    }

    pub(super) fn ask_for_entities(
        &mut self,
        question: Question,
        arguments: Vec<Bound>,
        samples: Samples,
        span: Span,
    ) -> Typed {
        match self.ask(question, arguments, TypeId::ANY, span).bound.kind {
            Kind::Unset => Typed::unset(span),
            Kind::Value(value) => Typed::known(self.graph, span, samples.kind, value),
            kind => samples.typed(span, kind),
        }
    }

    fn input(&mut self, name: &Formula, keys: &[Formula], span: Span, context: &Context) -> Typed {
        let graph = self.graph;
        let inputs = &self.graph.service.inputs;
        let Some(name) = name.as_text() else {
            return self.refuse(name.span, "the name of an input is written out");
        };
        if let Some((ty, value)) = context.inputs.as_ref().and_then(|it| it.get(name)) {
            let kind = if value.is_null() { Kind::Unset } else { Kind::Value(value.clone()) };
            return self.index(Typed::new(span, kind, *ty), keys, span, context);
        }
        let Some(input) = inputs.get(name) else {
            return self.unknown((span, 0), "input", name, inputs.keys());
        };
        let whole = match (&input.value, graph.service.types.referent(input.ty)) {
            (Some(value), Some((kind, ..))) => Typed::known(
                graph,
                span,
                kind,
                graph.fitted(Ok(value.clone()), input.ty, input.span, self.problems),
            ),
            (value, _) => Typed::new(span, value.clone().map_or(Kind::Unset, Kind::Value), input.ty),
        };
        self.follow(whole, keys, Query::Follow, span, context)
    }

    /// The node of this name, or with an index, one or all of those of a template.
    pub(super) fn node(&mut self, name: &Formula, index: Option<&Formula>, context: &Context) -> Typed {
        let graph = self.graph;
        let service = &self.graph.service;
        let span = name.span;
        let written = name;
        let Some(name) = name.as_text() else { return self.entities(name, EntityKind::Node, context) };
        let Some(nodes) = service.nodes_named(name) else {
            if let Some(added) = graph.node_named(name).filter(|_| self.names_entities(name, span)) {
                return Typed::entity(graph, span, added);
            }
            let known = service.node_names().chain(service.other_entities.keys()).map(|it| &**it);
            let named = service.other_entities.get(name).map(|it| graph.first_uses.get(it).unwrap_or(it));
            return match named.or_else(|| self.only_policy_of(written)) {
                Some(other) => Typed::entity(graph, span, *other),
                None => self.unknown((span, 0), "node", name, known.chain(["SELF", "HOST"])),
            };
        };
        let owner = context.this.map(|it| graph.link_of(it).map_or(it, |link| link.source));
        // To a part of a scaled instance, the name of any part means that of its own instance.
        let is_own = |part: &NodeId| {
            owner.and_then(|it| service.scaled_with(it)).is_some_and(|it| it.parts.contains(part))
        };
        if let Some(part) = nodes.only().filter(|it| index.is_none() && is_own(it)) {
            let this = context.this.filter(|_| context.is_exact).map(|it| Value::Entity(graph.reference(it)));
            let this = Bound { span, kind: this.map_or(Kind::Read(Access::This, Vec::new()), Kind::Value) };
            return self.ask_for_entities(
                Question::ScaledPart(part),
                vec![this],
                Samples::of_nodes(graph, nodes.iter(), false),
                span,
            );
        }
        let index = self.bound_index(index, span, context);
        let samples = Samples::of_nodes(graph, nodes.iter().take(1), index.is_none());
        self.ask_for_entities(Question::Instances(nodes), index.into_iter().collect(), samples, span)
    }

    /// xOpera lets the name of a policy type stand for the policy of that type.
    fn only_policy_of(&self, name: &Formula) -> Option<&'a EntityId> {
        let class = self.find_class(name, EntityKind::Policy)?;
        let service = &self.graph.service;
        let mut policies =
            service.policies.iter().map(|it| &it.entity).filter(|it| service.entities[**it].class == class);
        policies.next().filter(|_| policies.next().is_none())
    }

    /// Where entities of a kind are expected, names stand for them.
    pub(super) fn entities(&mut self, formula: &Formula, kind: EntityKind, context: &Context) -> Typed {
        let graph = self.graph;
        let span = formula.span;
        let typed = self.maybe_entities(formula, context);
        let shape = graph.service.types.shape(typed.ty);
        match (typed.bound.as_text(), &typed.samples) {
            (_, Some(samples)) if samples.kind == kind => typed,
            (_, Some(samples)) => self.refuse(
                span,
                format!("this is a {}, but a {} is needed here", samples.kind.noun(), kind.noun()),
            ),
            (Some(name), _) if kind == EntityKind::Group && !graph.service.groups.contains_key(name) => {
                self.unknown((span, 0), "group", name, graph.service.groups.keys())
            }
            _ if matches!(shape, Shape::Any | Shape::String | Shape::List(_)) => {
                let samples = Samples::every(graph, kind, None, matches!(shape, Shape::List(_)));
                self.ask_for_entities(Question::Named(kind), vec![typed.bound], samples, span)
            }
            _ => self.refuse(
                span,
                format!(
                    "this is {}, but a {} is needed here",
                    graph.service.types.noun(typed.ty),
                    kind.noun()
                ),
            ),
        }
    }

    fn is_a(&mut self, entity: &Formula, name: &Formula, span: Span, context: &Context) -> Typed {
        let mut typed = self.typed(entity, context);
        if typed.samples.is_none() && !typed.is_unset() {
            typed = self.entities(entity, EntityKind::Node, context);
        }
        match typed.samples.map(|samples| (samples.is_many, self.class(name, samples.kind))) {
            Some((true, _)) => self.refuse(entity.span, "`is_a` takes one entity, not a selection"),
            Some((_, Some(class))) => {
                self.ask(Question::IsA(class), vec![typed.bound], TypeId::BOOLEAN, span)
            }
            _ => Typed::unset(span),
        }
    }

    pub(super) fn find_class(&self, name: &Formula, kind: EntityKind) -> Option<ClassId> {
        self.graph.service.type_names.find(TypeKind::of(kind), name.as_text()?, name.span.file)
    }

    fn class(&mut self, name: &Formula, kind: EntityKind) -> Option<ClassId> {
        let found = self.find_class(name, kind);
        let kind = TypeKind::of(kind);
        match (found, name.as_text()) {
            (None, Some(text)) => self.problems.unknown(
                name.span,
                kind.noun(),
                text,
                self.graph.service.type_names.known(kind, name.span.file),
            ),
            (None, None) => self.problems.error(name.span, "the name of a type is written out"),
            _ => {}
        }
        found
    }

    fn artifact(&mut self, start: &Formula, words: &[Formula], span: Span, context: &Context) -> Typed {
        // TOSCA 1.x may add a place to copy the file to, and whether to remove it afterwards.
        let at = if words.first().is_some_and(is_step) { words.len() - 1 } else { 0 };
        let (node, Some(name)) =
            (self.path(start, &words[..at], Query::Follow, span, context), words[at].as_text())
        else {
            return self.refuse(span, "the name of an artifact is written out");
        };
        if let Some(place) =
            words.get(at + 1).filter(|it| it.as_text().is_none_or(|it| &**it != "LOCAL_FILE"))
        {
            self.problems
                .unsupported(place.span, "an artifact is not copied to another place; give LOCAL_FILE");
        }
        let samples =
            node.samples.iter().flat_map(|it| it.list.iter()).filter_map(|it| self.graph.service.node(it.id));
        let known: Vec<&Text> = samples.flat_map(|node| node.artifacts.keys()).collect();
        // Nodes of one type may differ in their artifacts, so only a node that is named is sure.
        if node.bound.as_value().is_some() && !known.contains(&name) {
            return self.unknown((span, 0), "artifact", name, known);
        }
        self.ask(Question::Artifact(name.clone()), vec![node.bound], TypeId::STRING, span)
    }
}
