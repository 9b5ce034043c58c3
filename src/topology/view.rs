//! Reading values: what was written, or else what the template presets.

use super::presets::Setting;
use super::{Binder, Context, Graph, Live, NameId, Owner, Place};
use crate::expr::{Formula, Gap, Scope};
use crate::source::Problems;
use crate::template::{EntityId, NodeId};
use crate::value::{EventData, Table, Text, TypeId, Value};

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub graph: &'a Graph,
    pub live: &'a Live,
    pub this: EntityId,
    pub watched: NodeId,
    pub data: Option<&'a EventData<'a>>,
}

impl<'a> View<'a> {
    pub fn new(graph: &'a Graph, live: &'a Live) -> Self {
        Self { graph, live, this: 0, watched: 0, data: None }
    }

    /// The attribute, or else the property of that name. Null when neither is set.
    pub fn attribute(&self, entity: EntityId, name: NameId) -> Value {
        let own = self.live.written(entity, name).cloned().or_else(|| self.preset(entity, name, true));
        own.or_else(|| self.preset(entity, name, false)).unwrap_or(Value::Null)
    }

    pub fn attribute_named(&self, node: NodeId, name: &str) -> Value {
        self.live.names.get_index_of(name).map_or(Value::Null, |name| self.attribute(node, name))
    }

    /// Every declared or written attribute of the node.
    pub fn attributes(&self, node: NodeId) -> Table<Value> {
        let declared = self.graph.service.class_of(node).attributes.keys();
        let with_value = |name: &Text| (name.clone(), self.attribute_named(node, name));
        declared.chain(self.live.written_names(node)).map(with_value).collect()
    }

    fn preset(&self, entity: EntityId, name: NameId, is_attribute: bool) -> Option<Value> {
        match self.graph.setting(entity, name, is_attribute)? {
            Setting::Constant(value) => Some(value.clone()),
            Setting::Live(live) => {
                let value = live.0.evaluate(&View { this: entity, data: None, ..*self }).ok()?;
                self.graph.service.types.convert(&value, live.1)
            }
        }
    }
}

impl Scope<Place> for View<'_> {
    fn read(&self, place: &Place) -> Option<Value> {
        let entity = match place.owner {
            Owner::This => self.this,
            Owner::Watched => self.watched,
            Owner::Entity(entity) => entity,
        };
        let own = if place.is_attribute {
            Some(self.attribute(entity, place.name))
        } else {
            self.preset(entity, place.name, false)
        };
        let value =
            own.filter(|it| !it.is_null()).or_else(|| self.preset(place.fallback?, place.name, false))?;
        if place.path.is_empty() && !value.is_null() { Some(value) } else { value.at(&place.path).cloned() }
    }

    fn event(&self, path: &[Text]) -> Option<Value> {
        self.data?.at(path)
    }
}

impl Live {
    /// Binds and evaluates in one go, for what is needed rarely. Null when it has no value.
    pub fn work_out(
        &mut self,
        graph: &Graph,
        formula: &Formula,
        ty: TypeId,
        context: &Context,
        data: &EventData<'_>,
    ) -> Result<Value, String> {
        let mut problems = Problems::default();
        let bound = Binder::new(graph, &mut self.names, &mut problems).bind(formula, context);
        let view =
            View { this: context.this.unwrap_or_default(), data: Some(data), ..View::new(graph, self) };
        match bound.evaluate(&view) {
            Ok(value) if ty == TypeId::ANY => Ok(value),
            Ok(value) => graph.service.types.fit_or_say(&value, ty),
            Err(Gap::Unset) => Ok(Value::Null),
            Err(Gap::Invalid(_, message)) => Err(message),
        }
    }
}
