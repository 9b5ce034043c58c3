//! Reads of properties and attributes: on one entity that is known, or on whichever is given.

use std::sync::Arc;

use super::paths::Taken;
use super::samples::Samples;
use super::{Binder, Context, Site, Typed};
use crate::graph::Access;
use crate::graph::access::{Choice, Owner, Place};
use crate::graph::attributes::output_name;
use crate::graph::locate::{Field, Found};
use crate::tosca::diagnostics::{Severity, Span};
use crate::tosca::expr::{Formula, Function, Kind, Query};
use crate::tosca::template::EntityId;
use crate::value::{EntityKind, EntityRef, Shape, Text, TypeId, Value};

/// The field that a path has come to.
struct Wanted<'a> {
    keys: &'a [Text],
    is_attribute: bool,
    site: Site,
    policy: Option<EntityId>,
}

impl Binder<'_> {
    pub(super) fn field(
        &mut self,
        at: Typed,
        samples: &Samples,
        words: &[Formula],
        reading: Query,
        site: Site,
        context: &Context,
    ) -> Taken {
        let graph = self.graph;
        let span = site.0;
        let mut keys: Vec<Text> = words.iter().map_while(|it| it.as_text().cloned()).collect();
        let written = keys.len();
        if keys.is_empty() || samples.kind == EntityKind::Interface {
            return (self.no_values(site, samples.kind), words.len());
        } else if let Some(Value::List(known)) = at.bound.as_value() {
            let read = |it: &Value| {
                self.follow(
                    Typed::known(graph, span, samples.kind, it.clone()),
                    words,
                    reading,
                    span,
                    context,
                )
                .bound
            };
            return (
                Typed::new(span, Kind::Call(Function::List, known.iter().map(read).collect()), TypeId::LIST),
                words.len(),
            );
        }
        let owner = self.owner_of(&at);
        let is_current = matches!(at.bound.kind, Kind::Read(Access::Candidate | Access::Watched, _))
            || owner.as_ref().map(|it| it.0) == context.this;
        let capability = at.bound.as_value().and_then(Value::as_entity).and_then(|it| graph.part_name(it));
        keys.splice(..0, capability.map(Text::from));
        let wanted = Wanted {
            keys: &keys,
            is_attribute: reading != Query::Property,
            site,
            policy: context.policy.filter(|_| is_current),
        };
        let (typed, left) = match owner {
            Some((entity, owner)) => self.own_field(entity, owner, &wanted, context.is_exact),
            None => self.given_field(at, samples, &wanted),
        };
        (typed, written.saturating_sub(left).max(1))
    }

    /// The entity, when one bound expression needs to serve only it and others of its type.
    pub(super) fn owner_of(&self, at: &Typed) -> Option<(EntityId, Owner)> {
        let sample = || at.samples.as_ref()?.list.first().map(|it| it.id);
        match &at.bound.kind {
            Kind::Read(Access::This, _) => Some((sample()?, Owner::This)),
            Kind::Read(Access::Watched, _) => Some((sample()?, Owner::Watched)),
            Kind::Value(Value::Entity(entity)) => Some((entity.id, Owner::Entity(entity.id))),
            _ => None,
        }
    }

    /// Also returns how many keys are left, to go on from an entity that the field holds.
    fn own_field(
        &mut self,
        entity: EntityId,
        owner: Owner,
        wanted: &Wanted<'_>,
        is_exact: bool,
    ) -> (Typed, usize) {
        let graph = self.graph;
        let service = &self.graph.service;
        let span = wanted.site.0;
        let on_policy =
            wanted.policy.and_then(|policy| graph.field(policy, &wanted.keys[0], &wanted.keys[1..], false));
        let fallback = on_policy.as_ref().map(|field| field.entity);
        let hidden =
            fallback.filter(|policy| *policy != entity && graph.has_own_setting(*policy, &wanted.keys[0]));
        let found = match (
            graph.locate(entity, wanted.keys, wanted.is_attribute, &mut self.follows_links),
            on_policy,
        ) {
            (Found::Field(field), _) | (Found::Undeclared, Some(field)) => field,
            (Found::Undeclared, None) if !service.is_faulty(entity) => {
                return (self.undeclared(entity, owner, wanted), 0);
            }
            _ => return (Typed::unset(span), 0),
        };
        self.resolved(wanted.site);
        if let Some(policy) = hidden.filter(|policy| *policy != found.entity) {
            let name = &wanted.keys[0];
            let policy = graph.name_of(policy);
            self.problems.warning(
                span,
                format!("the node's `{name}` hides the policy's; to say which is meant, rename one or write `get_property: [ {policy}, {name} ]`"),
            );
        }
        let (ty, path, left) = self.descend(found.ty, found.rest, span);
        let owner = if found.entity == entity { owner } else { Owner::Entity(found.entity) };
        let is_property =
            !wanted.is_attribute || service.class_of(found.entity).attributes.get(&found.name).is_none();
        let place = self.place(&found.name, path, owner, !is_property, fallback.filter(|_| is_property));
        // A policy's threshold then gets the same check and preparation as a written constant.
        let referent = service.types.referent(ty);
        let is_fixed =
            is_property && (Some(found.entity) == wanted.policy || (is_exact && referent.is_some()));
        let constant =
            graph.constant(found.entity, place.name).filter(|_| is_fixed).and_then(|it| it.at(path)).cloned();
        let typed = match (constant, referent) {
            (Some(value), Some((kind, ..))) => Typed::known(graph, span, kind, value),
            (Some(value), None) => Typed::new(span, Kind::Value(value), ty),
            (None, _) => Typed {
                samples: Samples::of_type(graph, ty),
                ..Typed::new(span, Kind::Read(Access::Field(place), Vec::new()), ty)
            },
        };
        (typed, left)
    }

    /// A property must be declared. An attribute can still be written while the service runs.
    fn undeclared(&mut self, entity: EntityId, owner: Owner, wanted: &Wanted<'_>) -> Typed {
        let graph = self.graph;
        let class = self.graph.service.class_of(entity);
        let in_capability = wanted.keys.len() > 1 && class.capabilities.contains_key(&wanted.keys[0]);
        let (name, rest) = wanted.keys.split_at(1 + usize::from(in_capability));
        let name = name.join(".");
        let (severity, noun) = gravity(wanted);
        let unset = self.miss(wanted.site, severity, |problems| {
            let hint = graph.suggest_field(entity, &name, wanted.is_attribute, problems);
            match owner {
                Owner::Watched => format!("no target declares the attribute `{name}`{hint}"),
                _ => format!("`{}` declares no {noun} `{name}`{hint}", class.name),
            }
        });
        if !wanted.is_attribute {
            return unset;
        }
        Typed::new(
            wanted.site.0,
            Kind::Read(Access::Field(self.place(&name, rest, owner, true, None)), Vec::new()),
            TypeId::ANY,
        )
    }

    pub(super) fn operation_output(
        &mut self,
        at: &Typed,
        [interface, operation, output]: [&Text; 3],
        span: Span,
    ) -> Typed {
        let Some(samples) = at.samples.as_ref().filter(|it| !it.is_many) else {
            return if at.is_unset() {
                Typed::unset(span)
            } else {
                self.refuse(span, "an output belongs to one node or relationship")
            };
        };
        let declares = |it: &EntityRef| {
            self.graph.interfaces(it.id).values().any(|it| it.operations.contains_key(operation))
        };
        if self.is_checkable(samples) && !samples.list.iter().any(declares) {
            self.miss((span, 0), Severity::Warning, |_| {
                format!("there is no operation `{interface}.{operation}` to give this output")
            });
        } else {
            self.resolved((span, 0));
        }
        let place = self.place(
            &output_name(interface, operation, output),
            &[],
            Owner::Given(Arc::default()),
            true,
            None,
        );
        Typed::new(span, Kind::Read(Access::Field(place), vec![at.bound.clone()]), TypeId::ANY)
    }

    fn given_field(&mut self, at: Typed, samples: &Samples, wanted: &Wanted<'_>) -> (Typed, usize) {
        let graph = self.graph;
        let service = &self.graph.service;
        let span = wanted.site.0;
        let first = &wanted.keys[0];
        let rest = &wanted.keys[1..];
        let declared: Vec<Field<'_>> = samples
            .list
            .iter()
            .filter_map(|it| graph.field(it.id, &self.full_name(it, first), rest, wanted.is_attribute))
            .collect();
        let on_policy = wanted.policy.filter(|it| graph.field(*it, first, rest, false).is_some());
        if let (Some(policy), true) = (on_policy, declared.is_empty()) {
            return self.own_field(policy, Owner::Entity(policy), wanted, false);
        } else if declared.is_empty() && self.is_checkable(samples) {
            let (severity, noun) = gravity(wanted);
            let names = samples.list.iter().map(|it| (self.full_name(it, first), it.id)).collect::<Vec<_>>();
            self.miss(wanted.site, severity, |problems| {
                let hint = names
                    .iter()
                    .map(|(name, id)| graph.suggest_field(*id, name, wanted.is_attribute, problems))
                    .find(|it| !it.is_empty());
                format!(
                    "no {} that this can be declares the {noun} `{first}`{}",
                    samples.kind.noun(),
                    hint.unwrap_or_default()
                )
            });
        } else {
            self.resolved(wanted.site);
        }
        // Where the types disagree, each value is compared as what it is.
        let agrees = |a: TypeId, b: TypeId| {
            service.types.get(a).name == service.types.get(b).name
                || (service.types.are_comparable(a, b)
                    && matches!(service.types.shape(a), Shape::Scalar(_) | Shape::Float))
        };
        let common = declared
            .iter()
            .map(|it| it.ty)
            .find(|ty| declared.iter().all(|other| other.ty != TypeId::ANY && agrees(*ty, other.ty)));
        let (ty, path, left) = self.descend(common.unwrap_or(TypeId::ANY), rest, span);
        let is_attribute = wanted.is_attribute
            && (declared.is_empty()
                || declared.iter().any(|it| service.class_of(it.entity).attributes.contains_key(&it.name)));
        let choice = |sample: &EntityRef| {
            let name = self.full_name(sample, first);
            let capability = graph.part_name(sample).map(Text::from);
            Choice { class: service.entities[sample.id].class, capability, name: self.names.intern(name) }
        };
        let owner = Owner::Given(samples.list.iter().map(choice).collect());
        let read = Kind::Read(
            Access::Field(self.place(first, path, owner, is_attribute, on_policy.filter(|_| !is_attribute))),
            vec![at.bound],
        );
        let typed = match (samples.is_many, Samples::of_type(graph, ty)) {
            (true, Some(held)) if !held.is_many => Samples { is_many: true, ..held }.typed(span, read),
            (true, _) => Typed::new(span, read, TypeId::LIST),
            (false, held) => Typed { samples: held, ..Typed::new(span, read, ty) },
        };
        (typed, left)
    }

    fn place(
        &mut self,
        name: &str,
        path: &[Text],
        owner: Owner,
        is_attribute: bool,
        fallback: Option<EntityId>,
    ) -> Place {
        let name = self.names.id_of(name).unwrap_or_else(|| self.names.intern(name.into()));
        Place {
            owner,
            name,
            is_attribute,
            fallback,
            path: path.into(),
            lookback: self.lookback.filter(|_| is_attribute),
        }
    }

    /// Follows keys into a type, up to where it holds entities: that type, those keys, and how many are left.
    fn descend<'k>(&mut self, mut ty: TypeId, keys: &'k [Text], span: Span) -> (TypeId, &'k [Text], usize) {
        let mut taken = 0;
        while taken < keys.len() && self.graph.service.types.referent(ty).is_none() {
            ty = self.part(ty, &keys[taken], span);
            taken += 1;
        }
        (ty, &keys[..taken], keys.len() - taken)
    }

    pub(super) fn part(&mut self, ty: TypeId, key: &str, span: Span) -> TypeId {
        let types = &self.graph.service.types;
        types
            .part(ty, key)
            .unwrap_or_else(|| self.refuse(span, format!("{} has no part `{key}`", types.noun(ty))).ty)
    }

    /// A capability's fields are kept on its node.
    fn full_name(&self, entity: &EntityRef, name: &Text) -> Text {
        self.graph.part_name(entity).map_or_else(|| name.clone(), |part| format!("{part}.{name}").into())
    }

    /// Nothing can be said of a name when no entity is there to have it, or one has an unknown type.
    pub(super) fn is_checkable(&self, samples: &Samples) -> bool {
        !samples.list.is_empty() && !samples.list.iter().any(|it| self.graph.service.is_faulty(it.id))
    }

    pub(super) fn declares_field(&self, samples: &Samples, name: &Text) -> bool {
        samples.list.iter().any(|it| self.graph.field(it.id, &self.full_name(it, name), &[], true).is_some())
    }

    pub(super) fn declares_capability(&self, samples: &Samples, name: &str) -> bool {
        let service = &self.graph.service;
        samples.kind == EntityKind::Node
            && samples
                .list
                .iter()
                .any(|it| service.capability_called(service.entities[it.id].class, name).is_some())
    }

    /// A capability or a requirement.
    pub(super) fn declares_part(&self, samples: &Samples, name: &str) -> bool {
        self.declares_capability(samples, name)
            || samples.list.iter().any(|it| self.graph.declares_relationship(it.id, name))
    }
}

fn gravity(wanted: &Wanted<'_>) -> (Severity, &'static str) {
    if wanted.is_attribute { (Severity::Warning, "attribute") } else { (Severity::Error, "property") }
}
