//! Reading values: what was written, or else what the template gives.

use jiff::Timestamp;

use super::access::{Owner, Place};
use super::initial_values::Setting;
use super::{Access, AttributeStore, Binder, Bound, Context, Freshness, Graph, NameId, Reads};
use crate::tosca::diagnostics::{Problems, Span};
use crate::tosca::expr::{EvalError, Formula, Scope};
use crate::tosca::template::{EntityId, NodeId};
use crate::value::{EntityRef, EventData, Table, Text, TypeId, Value};

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub graph: &'a Graph,
    pub attribute_store: &'a AttributeStore,
    pub this: EntityId,
    pub watched: NodeId,
    pub data: Option<&'a EventData<'a>>,
    pub candidate: Option<&'a EntityRef>,
    pub subject: Option<&'a Value>,
    pub staleness: Option<Staleness>,
    pub freshness: Option<&'a Freshness>,
    /// A map of what [`Context::locals`] names.
    pub locals: Option<&'a Value>,
}

/// What a source wrote before this time is unknown, by this guard's word.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Staleness {
    pub before: Timestamp,
    /// The guard's `stale_after`, in milliseconds.
    pub limit: i64,
    pub guard: EntityId,
}

impl<'a> View<'a> {
    pub fn new(graph: &'a Graph, attribute_store: &'a AttributeStore) -> Self {
        Self {
            graph,
            attribute_store,
            this: EntityId::FIRST,
            watched: EntityId::FIRST,
            data: None,
            candidate: None,
            subject: None,
            staleness: None,
            freshness: None,
            locals: None,
        }
    }

    /// Where an expression of this entity's own is evaluated.
    pub fn on(self, entity: EntityId) -> Self {
        Self { this: entity, watched: entity, data: None, ..self }
    }

    /// The attribute, or else the property of that name. Null when neither is set.
    pub fn attribute(&self, entity: EntityId, name: NameId) -> Value {
        let own = self
            .attribute_store
            .written(entity, name)
            .cloned()
            .or_else(|| self.initial_value(entity, name, true));
        own.or_else(|| self.initial_value(entity, name, false)).unwrap_or(Value::Null)
    }

    pub fn attribute_named(&self, node: NodeId, name: &str) -> Value {
        self.attribute_store.names.id_of(name).map_or(Value::Null, |name| self.attribute(node, name))
    }

    /// Every declared or written attribute of the node.
    pub fn attributes(&self, node: NodeId) -> Table<Value> {
        let declared = self.graph.service.class_of(node).attributes.keys();
        let with_value = |name: &Text| (name.clone(), self.attribute_named(node, name));
        declared.chain(self.attribute_store.written_names(node)).map(with_value).collect()
    }

    fn initial_value(&self, entity: EntityId, name: NameId, is_attribute: bool) -> Option<Value> {
        match self.graph.setting(entity, name, is_attribute)? {
            Setting::Constant(value) => Some(value.clone()),
            Setting::Derived(derived) => {
                self.graph.fitter().convert(&derived.0.evaluate(&self.on(entity)).ok()?, derived.1)
            }
        }
    }

    fn field(&self, entity: EntityId, name: NameId, place: &Place) -> Result<Value, EvalError> {
        if let Some(Staleness { before, guard, .. }) = self.staleness.filter(|_| place.is_attribute)
            && let Some(time) = self.attribute_store.reported_at(entity, name).filter(|time| *time <= before)
        {
            let guard = self.graph.name_of(guard);
            let cause =
                format!("it was last written at {time:.0}, longer ago than the stale_after of {guard}");
            return Err(EvalError::Invalid(Span::default(), cause.into()));
        }
        if let Some(freshness) = self.freshness.filter(|_| place.is_attribute) {
            freshness.check(self, entity, name)?;
        }
        let current = self.current(entity, name, place);
        let temporal = &self.attribute_store.temporal;
        match place.lookback {
            Some(lookback) => {
                temporal.windows.value(entity, (name, &place.path), lookback, temporal.event_time, current)
            }
            None => current.ok_or(EvalError::Unset),
        }
    }

    fn current(&self, entity: EntityId, name: NameId, place: &Place) -> Option<Value> {
        let own = if place.is_attribute {
            Some(self.attribute(entity, name))
        } else {
            self.initial_value(entity, name, false)
        };
        let value =
            own.filter(|it| !it.is_null()).or_else(|| self.initial_value(place.fallback?, name, false))?;
        if place.path.is_empty() && !value.is_null() { Some(value) } else { value.at(&place.path).cloned() }
    }

    fn note_read_of_fleet(&self) {
        self.attribute_store.note_reads(Reads::of_fleet());
        if let Some(freshness) = &self.freshness {
            freshness.watch(NameId::PRESENCE, None);
        }
    }

    fn read_place(&self, place: &Place, arguments: &[Bound]) -> Result<Value, EvalError> {
        let choices = match &place.owner {
            Owner::This => return self.field(self.this, place.name, place),
            Owner::Watched => return self.field(self.watched, place.name, place),
            Owner::Entity(entity) => return self.field(*entity, place.name, place),
            Owner::Given(choices) => choices,
        };
        let read = |entity: &EntityRef| {
            let name = match self.graph.part_name(entity) {
                None => place.name,
                part => {
                    choices.iter().find(|it| it.capability.as_deref() == part).ok_or(EvalError::Unset)?.name
                }
            };
            self.field(entity.id, name, place)
        };
        match arguments[0].evaluate(self)? {
            Value::Entity(entity) => read(&entity),
            many => {
                self.spend(many.as_slice().len(), arguments[0].span)?;
                Ok(Value::List(many.entities().map(|it| read(it).unwrap_or(Value::Null)).collect()))
            }
        }
    }
}

impl Scope<Access> for View<'_> {
    fn read(&self, access: &Access, arguments: &[Bound], span: Span) -> Result<Value, EvalError> {
        match access {
            Access::Field(place) => self.read_place(place, arguments),
            Access::This => Ok(Value::Entity(self.graph.reference(self.this))),
            Access::Watched => Ok(Value::Entity(self.graph.reference(self.watched))),
            Access::Candidate => self.candidate.cloned().map(Value::Entity).ok_or(EvalError::Unset),
            Access::Subject => self.subject.cloned().ok_or(EvalError::Unset),
            Access::Ask(question) => {
                if question.follows_fleet() && self.graph.is_dynamic() {
                    self.note_read_of_fleet();
                }
                let values = arguments.iter().map(|it| it.evaluate(self)).collect::<Result<Vec<_>, _>>()?;
                let answer = self
                    .graph
                    .answer(question, &values)
                    .map_err(|cause| EvalError::Invalid(span, cause.into()))?;
                self.spend(values.iter().chain([&answer]).map(|it| it.as_slice().len()).sum(), span)?;
                if answer.is_null() { Err(EvalError::Unset) } else { Ok(answer) }
            }
            Access::Filter => self.filter(&arguments[0], &arguments[1]),
            Access::Each => self.each(&arguments[0], &arguments[1]),
            Access::Members => {
                self.note_read_of_fleet();
                self.members(&arguments[0])
            }
            Access::Among => self.is_among(&arguments[0], &arguments[1]).map(Value::Bool),
            Access::TemporalOp(temporal_op, span) => self.temporal_op(temporal_op, *span),
            Access::Alert { name, .. } => self.is_alert_active(name.as_deref()),
            Access::Now => self.now().map(Value::Timestamp),
            Access::During(weekly) => self.now().map(|it| Value::Bool(weekly.contains(it))),
            Access::Local(path) => self.locals.and_then(|it| it.at(path)).cloned().ok_or(EvalError::Unset),
            // What is fresh differs from one run to the next.
            Access::Shared(_) if self.freshness.is_some() => {
                arguments[0].evaluate(&View { candidate: None, ..*self })
            }
            Access::Shared(mark) => self.shared(mark, &arguments[0]),
        }
    }

    fn event(&self, path: &[Text]) -> Option<Value> {
        self.data?.at(path)
    }
}

impl AttributeStore {
    /// For an expression that has been checked.
    pub fn bind(&mut self, graph: &Graph, formula: &Formula, context: &Context) -> Bound {
        Binder::new(graph, &mut self.names, &mut Problems::default()).bind(formula, context)
    }

    pub fn view_in<'a>(
        &'a self,
        graph: &'a Graph,
        context: &'a Context,
        data: &'a EventData<'a>,
    ) -> View<'a> {
        let view = View::new(graph, self).on(context.this.unwrap_or_default());
        View { data: Some(data), locals: context.locals.as_ref(), ..view }
    }

    /// Binds and evaluates in one go, for what is needed rarely. Null when it has no value.
    pub fn work_out(
        &mut self,
        graph: &Graph,
        formula: &Formula,
        ty: TypeId,
        context: &Context,
        data: &EventData<'_>,
    ) -> Result<Value, String> {
        let bound = self.bind(graph, formula, context);
        match bound.evaluate(&self.view_in(graph, context, data)) {
            Ok(value) if ty == TypeId::ANY => Ok(value),
            Ok(value) => graph.fitter().fit_or_say(&value, ty),
            Err(EvalError::Unset | EvalError::Pending(_)) => Ok(Value::Null),
            Err(EvalError::Invalid(_, message)) => Err(message.to_string()),
        }
    }
}
