//! Turns the names in an expression into indexes, and its constants into typed values.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::locate::{Field, Found};
use super::{Context, Graph, NameId, Names};
use crate::expr::{Expr, Formula, Kind, Reference, Test};
use crate::source::{Problems, Severity, Span};
use crate::template::EntityId;
use crate::value::{Constraint, Text, TypeId, Value};

pub type Bound = Expr<Place>;

#[derive(Clone)]
pub struct Place {
    pub owner: Owner,
    pub name: NameId,
    /// A live attribute comes first, and the property of that name second.
    pub is_attribute: bool,
    /// The policy whose property stands in when the node has no value.
    pub fallback: Option<EntityId>,
    pub path: Box<[Text]>,
}

/// Relative owners let one bound expression serve every node of a type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    This,
    Watched,
    Entity(EntityId),
}

/// Binds one expression in several contexts. A name is a problem only if it resolves in none.
pub struct Binder<'a> {
    graph: &'a Graph,
    names: &'a mut Names,
    pub problems: &'a mut Problems,
    /// Something was reached over a link, so the result is good for that one node only.
    pub follows_links: bool,
    /// Per reference, its problem, or `None` once it has resolved somewhere.
    verdicts: BTreeMap<Span, Option<(Severity, String)>>,
}

type Typed = (Kind<Place>, TypeId);
const UNSET: Typed = (Kind::Unset, TypeId::ANY);

impl<'a> Binder<'a> {
    pub fn new(graph: &'a Graph, names: &'a mut Names, problems: &'a mut Problems) -> Self {
        Self { graph, names, problems, follows_links: false, verdicts: BTreeMap::new() }
    }

    pub fn bind(&mut self, formula: &Formula, context: &Context) -> Bound {
        self.typed(formula, context).0
    }

    /// Reports the names that resolved nowhere, and starts afresh.
    pub fn finish(&mut self) {
        self.follows_links = false;
        for (span, verdict) in std::mem::take(&mut self.verdicts) {
            if let Some((severity, message)) = verdict {
                self.problems.report(severity, span, message);
            }
        }
    }

    fn typed(&mut self, formula: &Formula, context: &Context) -> (Bound, TypeId) {
        let mut each = |parts: &[Formula]| parts.iter().map(|part| self.bind(part, context)).collect();
        let (kind, ty) = match &formula.kind {
            Kind::Value(value) => (Kind::Value(value.clone()), TypeId::ANY),
            Kind::Unset => UNSET,
            Kind::Event(path) => (Kind::Event(path.clone()), TypeId::ANY),
            Kind::Call(function, parts) => (Kind::Call(*function, each(parts)), TypeId::ANY),
            Kind::All(parts) => (Kind::All(each(parts)), TypeId::BOOLEAN),
            Kind::Any(parts) => (Kind::Any(each(parts)), TypeId::BOOLEAN),
            Kind::Not(inner) => (Kind::Not(Box::new(self.bind(inner, context))), TypeId::BOOLEAN),
            Kind::Test(test) => (Kind::Test(Arc::new(self.test(test, context))), TypeId::BOOLEAN),
            Kind::Read(reference) => self.reference(reference, formula.span, context),
        };
        (Expr { span: formula.span, kind }, ty)
    }

    fn test(&mut self, test: &Test<Reference>, context: &Context) -> Test<Place> {
        let types = &self.graph.service.types;
        let (subject, ty) = self.typed(&test.subject, context);
        let operand = self.bind(&test.operand, context);
        let mut prepared = None;
        if operand.is_constant() {
            let constant = operand.evaluate_alone().unwrap_or(Value::Null);
            let noun = if ty == TypeId::ANY { "untyped".to_owned() } else { types.noun(ty) };
            match Constraint::typed(test.operator, &constant, ty, types) {
                Ok(constraint) => prepared = Some(constraint),
                Err(cause) => {
                    self.problems.error(operand.span, format!("`{}` is {noun}, so {cause}", test.label))
                }
            }
        }
        Test { label: test.label.clone(), subject, operator: test.operator, operand, prepared }
    }

    fn miss(&mut self, span: Span, severity: Severity, words: impl FnOnce(&mut Problems) -> String) -> Typed {
        self.verdicts.entry(span).or_insert_with(|| Some((severity, words(self.problems))));
        UNSET
    }

    fn unknown<S: AsRef<str>>(
        &mut self,
        span: Span,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Typed {
        self.miss(span, Severity::Error, |problems| {
            format!("unknown {what} `{name}`{}", problems.suggest(name, known))
        })
    }

    fn reference(&mut self, reference: &Reference, span: Span, context: &Context) -> Typed {
        let (graph, service) = (self.graph, &self.graph.service);
        match reference {
            Reference::Input(path) => {
                let Some((name, keys)) = path.split_first() else { return UNSET };
                let Some(input) = service.inputs.get(name) else {
                    return self.unknown(span, "input", name, service.inputs.keys());
                };
                let value = input.value.as_ref().and_then(|value| value.at(keys));
                (value.cloned().map_or(Kind::Unset, Kind::Value), self.part(input.ty, keys, span))
            }
            Reference::NodesOfType(name) => {
                let Some(class) = service.node_classes.get(name) else {
                    return self.unknown(span, "node type", name, service.node_classes.keys());
                };
                let nodes = graph.select(&[crate::template::Selector::Class(*class)]).into_iter();
                (
                    Kind::Value(Value::List(
                        nodes.map(|it| Value::Text(service.name_of(it).clone())).collect(),
                    )),
                    TypeId::ANY,
                )
            }
            Reference::Named(path) => {
                let Some((node, capability)) = &context.watched else { return UNSET };
                let path: Vec<Text> = capability.iter().chain(path).cloned().collect();
                self.field_of(*node, Owner::Watched, &path, true, span, context.policy)
            }
            Reference::Property(entity, path) => self.entity_field(entity, path, false, span, context),
            Reference::Attribute(entity, path) => self.entity_field(entity, path, true, span, context),
        }
    }

    fn entity_field(
        &mut self,
        word: &str,
        path: &[Text],
        is_attribute: bool,
        span: Span,
        context: &Context,
    ) -> Typed {
        let (graph, service) = (self.graph, &self.graph.service);
        let entity = match (word, context.this) {
            ("SELF", Some(this)) => {
                return self.field_of(this, Owner::This, path, is_attribute, span, context.policy);
            }
            ("SELF" | "HOST", None) => {
                return self
                    .miss(span, Severity::Error, |_| format!("`{word}` means nothing here; name a node"));
            }
            ("HOST", Some(this)) => {
                self.follows_links = true;
                let declares =
                    |host: &_| matches!(graph.locate(*host, path, is_attribute, &mut false), Found::Field(_));
                graph.hosts(this).find(declares).or_else(|| graph.hosts(this).next())
            }
            ("SOURCE" | "TARGET", this) if this.is_none_or(|it| graph.nodes().contains(&it)) => {
                return self.miss(span, Severity::Error, |_| {
                    format!("`{word}` has a meaning only in a relationship")
                });
            }
            ("SOURCE", Some(this)) => graph.ends.get(&this).map(|ends| ends.0),
            ("TARGET", Some(this)) => graph.ends.get(&this).map(|ends| ends.1),
            _ => match graph.node_named(word).or_else(|| service.other_entities.get(word).copied()) {
                None => {
                    let known = service.nodes.keys().chain(service.other_entities.keys()).map(|it| &**it);
                    return self.unknown(span, "node", word, known.chain(["SELF", "HOST"]));
                }
                found => found,
            },
        };
        entity.map_or(UNSET, |it| self.field_of(it, Owner::Entity(it), path, is_attribute, span, None))
    }

    fn field_of(
        &mut self,
        entity: EntityId,
        owner: Owner,
        path: &[Text],
        is_attribute: bool,
        span: Span,
        policy: Option<EntityId>,
    ) -> Typed {
        let (graph, service) = (self.graph, &self.graph.service);
        let Some((first, rest)) = path.split_first() else { return UNSET };
        let on_policy = policy.and_then(|policy| graph.field(policy, first, rest, false));
        let fallback = on_policy.as_ref().map(|field| field.entity);
        let found = match (graph.locate(entity, path, is_attribute, &mut self.follows_links), on_policy) {
            (Found::Field(field), _) | (Found::Undeclared, Some(field)) => field,
            (Found::Dangling, _) => return UNSET,
            (Found::Undeclared, None) if service.is_faulty(entity) => return UNSET,
            (Found::Undeclared, None) => return self.undeclared(entity, owner, path, is_attribute, span),
        };
        self.verdicts.insert(span, None);
        let ty = self.part(found.ty, found.rest, span);
        let owner = if found.entity == entity { owner } else { Owner::Entity(found.entity) };
        let is_property = service.class_of(found.entity).attributes.get(&found.name).is_none();
        let place = self.place(&found, owner, is_attribute && !is_property, fallback.filter(|_| is_property));
        // A policy's threshold then gets the same check and preparation as a written constant.
        let constant = graph.constant(found.entity, place.name).filter(|_| Some(found.entity) == policy);
        (constant.and_then(|it| it.at(found.rest)).cloned().map_or(Kind::Read(place), Kind::Value), ty)
    }

    /// A property must be declared. An attribute can still be written while the service runs.
    fn undeclared(
        &mut self,
        entity: EntityId,
        owner: Owner,
        path: &[Text],
        is_attribute: bool,
        span: Span,
    ) -> Typed {
        let (graph, service) = (self.graph, &self.graph.service);
        let in_capability = path.len() > 1 && service.class_of(entity).capabilities.contains_key(&path[0]);
        let (name, rest) = path.split_at(1 + usize::from(in_capability));
        let name = name.join(".");
        let (severity, noun) =
            if is_attribute { (Severity::Warning, "attribute") } else { (Severity::Error, "property") };
        self.miss(span, severity, |problems| {
            let hint = graph.suggest_field(entity, &name, is_attribute, problems);
            match owner {
                Owner::Watched => format!("no target declares the attribute `{name}`{hint}"),
                _ => format!("`{}` declares no {noun} `{name}`{hint}", service.class_of(entity).name),
            }
        });
        if !is_attribute {
            return UNSET;
        }
        let field = Field { entity, name: name.into(), ty: TypeId::ANY, rest };
        (Kind::Read(self.place(&field, owner, true, None)), TypeId::ANY)
    }

    fn place(
        &mut self,
        field: &Field<'_>,
        owner: Owner,
        is_attribute: bool,
        fallback: Option<EntityId>,
    ) -> Place {
        let name = self.names.insert_full(field.name.clone()).0;
        Place { owner, name, is_attribute, fallback, path: field.rest.into() }
    }

    /// The type of the part under `keys`.
    fn part(&mut self, mut ty: TypeId, keys: &[Text], span: Span) -> TypeId {
        let types = &self.graph.service.types;
        for key in keys {
            let Some(part) = types.part(ty, key) else {
                self.problems.error(span, format!("{} has no part `{key}`", types.noun(ty)));
                return TypeId::ANY;
            };
            ty = part;
        }
        ty
    }
}
