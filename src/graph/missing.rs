//! Finds the value whose absence leaves an expression without a value, or with a hole in it.

use super::access::{Owner, Place};
use super::{Access, AttributeStore, Bound, Context, Graph};
use crate::tosca::expr::{EvalError, Formula, Function, Kind};
use crate::value::{EventData, Value, brief};

/// Values follow each other no deeper than this.
const MAX_DEPTH: usize = 32;

struct Search<'a> {
    attribute_store: &'a mut AttributeStore,
    graph: &'a Graph,
    data: &'a EventData<'a>,
}

impl AttributeStore {
    /// The part that is missing, as it is written. An expression that only reads one value has no parts.
    pub fn missing_part(
        &mut self,
        graph: &Graph,
        formula: &Formula,
        context: &Context,
        data: &EventData<'_>,
    ) -> Option<String> {
        let data = EventData::new(data.text);
        Search { attribute_store: self, graph, data: &data }.find(formula, context, false, MAX_DEPTH)
    }
}

impl Search<'_> {
    fn find(&mut self, formula: &Formula, context: &Context, is_part: bool, depth: usize) -> Option<String> {
        let is_read = match &formula.kind {
            Kind::Value(_) => return None,
            Kind::Call(function, parts)
                if !function.aggregates()
                    && !function.takes_missing_values()
                    && !matches!(function, Function::Xor | Function::FromJson) =>
            {
                return parts.iter().find_map(|part| self.find(part, context, true, depth));
            }
            Kind::Read(..) | Kind::Event(_) | Kind::Unset => true,
            _ => false,
        };
        let bound = self.attribute_store.bind(self.graph, formula, context);
        let shown = || brief(formula.to_string().trim_start_matches(".:"));
        match bound.evaluate(&self.attribute_store.view_in(self.graph, context, self.data)) {
            Err(EvalError::Unset | EvalError::Pending(_)) if is_part || !is_read => Some(shown()),
            Ok(Value::List(values)) if reads_many(&bound) => values.iter().any(Value::is_null).then(shown),
            Ok(value) if !value.holds_null() => None,
            _ => self.find_behind(&bound, context, depth),
        }
    }

    /// A property or an attribute may itself be put together from other values.
    fn find_behind(&mut self, read: &Bound, context: &Context, depth: usize) -> Option<String> {
        let Kind::Read(Access::Field(place), _) = &read.kind else { return None };
        let entity = match place.owner {
            Owner::Entity(entity) => entity,
            Owner::This | Owner::Watched => context.this?,
            Owner::Given(_) => return None,
        };
        if !place.path.is_empty() || self.attribute_store.written(entity, place.name).is_some() {
            return None;
        }
        let name = self.attribute_store.names[place.name].clone();
        let context =
            Context { capability: self.graph.capability_holding(entity, &name), ..Context::of(entity) };
        self.find(self.graph.formula_of(entity, &name)?, &context, false, depth.checked_sub(1)?)
    }
}

/// Whether it reads one value on each of several entities.
fn reads_many(bound: &Bound) -> bool {
    match &bound.kind {
        Kind::Read(Access::Shared(_), inner) => reads_many(&inner[0]),
        Kind::Call(Function::List, _)
        | Kind::Read(Access::Field(Place { owner: Owner::Given(_), .. }), _) => true,
        _ => false,
    }
}
