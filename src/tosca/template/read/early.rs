//! Values that shape the graph, such as `count`, and so may read only inputs and indexes.

use super::Reader;
use crate::tosca::diagnostics::Span;
use crate::tosca::expr::{EvalError, Formula, Kind, Query, Reference, Scope, look_up};
use crate::tosca::template::Input;
use crate::tosca::template::sensitive::NEVER_STORED;
use crate::tosca::yaml::Node;
use crate::value::{Table, TypeId, Value};

#[derive(Clone, Copy, Default)]
pub struct Indexes {
    pub node: usize,
    pub relationship: usize,
}

struct Early<'a> {
    inputs: &'a Table<Input>,
    indexes: Indexes,
}

impl Reader<'_> {
    /// `None` when it is faulty, which is reported, or needs an input that has no value.
    pub(super) fn early_value(&mut self, node: &Node, indexes: Indexes) -> Option<Value> {
        let formula = self.syntax(node).value(node);
        self.early(&formula, indexes)
    }

    pub(super) fn early_count(&mut self, node: &Node, indexes: Indexes) -> Option<usize> {
        let formula = self.syntax(node).value(node);
        let formula = self.fitted(formula, TypeId::INTEGER);
        let value = self.early(&formula, indexes)?;
        let count = value.to_string().parse().ok();
        if count.is_none() {
            self.problems
                .error(node.span, format!("expected a whole number from 0, found {}", value.described()));
        }
        count
    }

    pub(super) fn early(&mut self, formula: &Formula, indexes: Indexes) -> Option<Value> {
        if formula.holds(&|kind| matches!(kind, Kind::Event(_))) {
            self.problems.error(formula.span, TOO_EARLY);
        }
        match formula.evaluate(&Early { inputs: &self.service.inputs, indexes }) {
            Ok(value) => return Some(value),
            Err(EvalError::Invalid(span, message)) => self.problems.error(span, &*message),
            Err(EvalError::Unset | EvalError::Pending(_)) => {}
        }
        None
    }
}

const TOO_EARLY: &str = "this is needed before there are nodes, so it can read only inputs and indexes";

impl Scope<Reference> for Early<'_> {
    fn read(&self, reference: &Reference, arguments: &[Formula], span: Span) -> Result<Value, EvalError> {
        let index = |index: usize| Ok(Value::Int(index as i64));
        match (reference, arguments) {
            (Reference::Query(Query::NodeIndex), _) => index(self.indexes.node),
            (Reference::Query(Query::RelationshipIndex), _) => index(self.indexes.relationship),
            (Reference::Query(Query::Follow), [start, keys @ ..]) => {
                look_up(&start.evaluate(self)?, keys, self)
            }
            (Reference::Query(Query::Input), [name, keys @ ..]) => {
                let name = name.evaluate(self)?.to_string();
                let unknown = || {
                    let hint = crate::tosca::diagnostics::did_you_mean(&name, self.inputs.keys());
                    EvalError::Invalid(span, format!("unknown input `{name}`{hint}").into())
                };
                let input = self.inputs.get(name.as_str()).ok_or_else(unknown)?;
                if input.is_unstored {
                    return Err(EvalError::Invalid(
                        span,
                        format!("what shapes the graph {NEVER_STORED}").into(),
                    ));
                }
                look_up(input.value.as_ref().ok_or(EvalError::Unset)?, keys, self)
            }
            _ => Err(EvalError::Invalid(span, TOO_EARLY.into())),
        }
    }
}
