//! Evaluating selections: as a whole, or for one entity without looking at the others.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use foldhash::HashMap;

use super::access::Mark;
use super::questions::Question;
use super::{Access, Bound, NameId, Reads, Staleness, View};
use crate::tosca::diagnostics::Span;
use crate::tosca::expr::{EvalError, Function, Kind, Truth};
use crate::tosca::template::EntityId;
use crate::value::{EntityKind, EntityRef, Value};

/// The most entities that one selection may visit, with those nested in it.
const MAX_VISITS: usize = 20_000_000;
const MOST_REMEMBERED: usize = 1024;

/// A result holds its mark, so that the address is not used again.
type Remembered = (Arc<Mark>, Result<Value, EvalError>, Reads);

/// What is kept between evaluations. It changes no result, only what they cost.
#[derive(Clone, Default)]
pub struct SharedResults {
    results: RefCell<HashMap<(usize, Option<Staleness>), Remembered>>,
    /// The sizes of selections, by the policy that has them as its targets.
    sizes: RefCell<HashMap<EntityId, (usize, Reads)>>,
    visits: Cell<usize>,
}

impl SharedResults {
    pub fn forget_all(&mut self) {
        self.results.get_mut().clear();
        self.sizes.get_mut().clear();
    }

    /// Windows take the write in too, and what reads those counts as reading the event.
    pub fn forget_readers_of(&mut self, entity: EntityId, name: NameId) {
        self.results
            .get_mut()
            .retain(|_, (mark, _, reads)| !mark.reads_event && !reads.may_include(entity, name));
        self.sizes.get_mut().retain(|_, (_, reads)| !reads.may_include(entity, name));
    }

    pub fn forget_event(&mut self) {
        self.results.get_mut().retain(|_, (mark, ..)| !mark.reads_event);
    }
}

impl View<'_> {
    /// It counts again only after a write to something that it read.
    pub fn size_of_targets(&self, policy: EntityId, count: impl FnOnce(&Self) -> usize) -> usize {
        let sizes = &self.attribute_store.shared_results.sizes;
        let known = sizes.borrow().get(&policy).copied();
        let counted = known.unwrap_or_else(|| self.tracking_reads(count));
        sizes.borrow_mut().insert(policy, counted);
        counted.0
    }

    /// Counts visits within the outermost selection.
    pub(super) fn spend(&self, visits: usize, span: Span) -> Result<(), EvalError> {
        let spent = &self.attribute_store.shared_results.visits;
        spent.set(if self.candidate.is_some() { spent.get() + visits } else { 0 });
        if spent.get() > MAX_VISITS {
            return Err(EvalError::Invalid(
                span,
                format!("over the limit of {MAX_VISITS} visits for one selection").into(),
            ));
        }
        Ok(())
    }

    /// An entity on which the condition is unknown is not selected.
    pub(super) fn holds_on(&self, condition: &Bound, entity: &EntityRef) -> Result<bool, EvalError> {
        let view = View { candidate: Some(entity), ..*self };
        let truth = condition.judge(&view, &mut Vec::new());
        view.spend(1, condition.span).map(|()| truth == Truth::True)
    }

    pub(super) fn filter(&self, source: &Bound, condition: &Bound) -> Result<Value, EvalError> {
        let source = source.evaluate(self)?;
        let mut selected = Vec::new();
        self.spend(0, condition.span)?;
        for entity in source.entities() {
            if self.holds_on(condition, entity)? {
                selected.push(Value::Entity(entity.clone()));
            }
        }
        Ok(Value::List(selected.into()))
    }

    /// A member without a value leaves the whole without one: a sum of the others would mislead.
    pub(super) fn each(&self, source: &Bound, value: &Bound) -> Result<Value, EvalError> {
        let source = source.evaluate(self)?;
        self.spend(0, value.span)?;
        let on = |entity: &EntityRef| {
            let view = View { candidate: Some(entity), ..*self };
            view.spend(1, value.span)?;
            value.evaluate(&view).map_err(|gap| match gap {
                EvalError::Unset => {
                    EvalError::Invalid(value.span, format!("it is not set on {}", entity.name).into())
                }
                EvalError::Invalid(span, cause) => {
                    EvalError::Invalid(span, format!("{cause}, on {}", entity.name).into())
                }
                EvalError::Pending(cause) => {
                    EvalError::Pending(format!("{cause}, on {}", entity.name).into())
                }
            })
        };
        source.entities().map(on).collect::<Result<_, _>>().map(Value::List)
    }

    pub(super) fn members(&self, groups: &Bound) -> Result<Value, EvalError> {
        let mut nodes = Vec::new();
        for group in groups
            .evaluate(self)?
            .entities()
            .filter_map(|it| self.graph.service.groups.get_index_of(&it.name))
        {
            nodes.extend(self.group_members(group));
        }
        self.spend(nodes.len(), groups.span)?;
        nodes.sort_unstable();
        nodes.dedup();
        Ok(self.graph.references(nodes))
    }

    pub(super) fn is_among(&self, entity: &Bound, selection: &Bound) -> Result<bool, EvalError> {
        let entity = entity.evaluate(self)?;
        let entity = entity.as_entity().ok_or(EvalError::Unset)?;
        let order = |it: &EntityRef| (it.id, it.name.clone());
        match selection.as_value() {
            Some(sorted) => Ok(sorted
                .as_slice()
                .binary_search_by_key(&Some(order(entity)), |it| it.as_entity().map(order))
                .is_ok()),
            None => self.selects(selection, entity),
        }
    }

    /// Whether the selection holds the entity.
    pub(super) fn selects(&self, selection: &Bound, entity: &EntityRef) -> Result<bool, EvalError> {
        match &selection.kind {
            Kind::Read(Access::Shared(_), inner) if is_testable(&inner[0]) => self.selects(&inner[0], entity),
            Kind::Read(Access::Ask(Question::Nodes), _) => Ok(entity.kind == EntityKind::Node),
            Kind::Read(Access::Ask(Question::Instances(nodes)), index) if index.is_empty() => {
                Ok(entity.kind == EntityKind::Node && nodes.contains(entity.id))
            }
            Kind::Read(Access::Ask(Question::OfClass(class)), _) => {
                Ok(entity.kind == EntityKind::Node && self.graph.is_a(entity, *class))
            }
            Kind::Read(Access::Filter, parts) => {
                self.spend(0, selection.span)?;
                Ok(self.selects(&parts[0], entity)? && self.holds_on(&parts[1], entity)?)
            }
            Kind::Read(Access::Members, groups) => {
                let groups = groups[0].evaluate(self)?;
                let mut groups =
                    groups.entities().filter_map(|it| self.graph.service.groups.get_index_of(&it.name));
                Ok(entity.kind == EntityKind::Node && groups.any(|group| self.is_in_group(group, entity.id)))
            }
            Kind::Call(Function::Union, parts) => {
                parts.iter().try_fold(false, |any, it| Ok(self.selects(it, entity)? || any))
            }
            Kind::Call(Function::Intersection, parts) => {
                parts.iter().try_fold(true, |all, it| Ok(self.selects(it, entity)? && all))
            }
            _ => {
                let members = selection.evaluate(self)?;
                self.spend(members.as_slice().len(), selection.span)?;
                Ok(members.entities().any(|it| it == entity))
            }
        }
    }

    pub(super) fn shared(&self, mark: &Arc<Mark>, inner: &Bound) -> Result<Value, EvalError> {
        let results = &self.attribute_store.shared_results.results;
        let key = (Arc::as_ptr(mark).addr(), self.staleness);
        if let Some((_, known, reads)) = results.borrow().get(&key) {
            self.attribute_store.note_reads(*reads);
            return known.clone();
        }
        // It counts its own visits, so that its result does not depend on who asked first.
        let spent = self.attribute_store.shared_results.visits.get();
        let (result, reads) = View { candidate: None, ..*self }.tracking_reads(|view| inner.evaluate(view));
        self.attribute_store.shared_results.visits.set(spent);
        let mut results = results.borrow_mut();
        if results.len() == MOST_REMEMBERED {
            results.clear();
        }
        results.insert(key, (mark.clone(), result.clone(), reads));
        result
    }
}

fn is_testable(selection: &Bound) -> bool {
    matches!(
        selection.kind,
        Kind::Read(Access::Filter | Access::Members | Access::Ask(Question::OfClass(_)), _)
            | Kind::Call(Function::Union | Function::Intersection, _)
    ) || matches!(&selection.kind, Kind::Read(Access::Ask(Question::Instances(_)), index) if index.is_empty())
}
