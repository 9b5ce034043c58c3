//! The values that the template gives to properties and attributes. Those that depend on no
//! attribute are worked out once; the rest are evaluated each time that they are read.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Binder, Bound, Context, Graph, NameId, Names};
use crate::tosca::diagnostics::Problems;
use crate::tosca::expr::{Formula, Kind, Query, Reference};
use crate::tosca::template::{EntityId, NodeId};
use crate::value::{Text, TypeId, Value};

#[derive(Clone)]
pub struct InitialValue {
    name: NameId,
    is_attribute: bool,
    value: Setting,
}

#[derive(Clone)]
pub enum Setting {
    Constant(Value),
    Derived(Box<(Bound, TypeId)>),
}

/// A field of one entity.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Slot {
    pub entity: EntityId,
    pub name: NameId,
    pub is_attribute: bool,
}

type Written = (Slot, TypeId, Arc<Formula>);

impl Graph {
    pub(super) fn setting(&self, entity: EntityId, name: NameId, is_attribute: bool) -> Option<&Setting> {
        if entity.is_added() && is_attribute && Some(name) == self.tosca_id {
            return self.fleet.tosca_id(entity);
        }
        let initial_values = self.initial_values.get(entity)?;
        initial_values
            .iter()
            .find(|it| it.name == name && it.is_attribute == is_attribute)
            .map(|it| &it.value)
    }

    pub(super) fn constant(&self, entity: EntityId, property: NameId) -> Option<&Value> {
        match self.setting(entity, property, false)? {
            Setting::Constant(value) => Some(value),
            Setting::Derived(_) => None,
        }
    }

    pub(super) fn set(&mut self, Slot { entity, name, is_attribute }: Slot, value: Setting) {
        if !is_attribute && matches!(value, Setting::Derived(_)) {
            self.live_properties.insert(name);
        }
        self.initial_values[entity].push(InitialValue { name, is_attribute, value });
    }

    /// Whether the initial value of one of its attributes follows other attributes.
    pub fn has_derived_attributes(&self, node: NodeId) -> bool {
        self.initial_values[node].iter().any(|it| it.is_attribute && matches!(it.value, Setting::Derived(_)))
    }

    /// The names whose initial value follows attributes on some entity.
    pub fn derived_names(&self) -> HashSet<NameId> {
        self.initial_values
            .iter()
            .flatten()
            .filter(|it| matches!(it.value, Setting::Derived(_)))
            .map(|it| it.name)
            .collect()
    }

    /// Whether the template gives the attribute a value to begin with, which says nothing of how the node is.
    pub(super) fn has_default(&self, entity: EntityId, name: NameId) -> bool {
        matches!(self.setting(entity, name, true), Some(Setting::Constant(value)) if !value.is_null())
    }

    /// A property that the template alone decides. Null when it is not set.
    pub fn fixed_property(&self, entity: EntityId, name: Option<NameId>) -> Option<&Value> {
        match name.and_then(|name| self.setting(entity, name, false)) {
            Some(Setting::Constant(value)) => Some(value),
            Some(Setting::Derived(_)) => None,
            None => Some(&Value::Null),
        }
    }

    /// Whether the policy has a value for a property that is not one of a guard's or a timer's.
    pub(super) fn has_own_setting(&self, policy: EntityId, name: &str) -> bool {
        let class = self.service.class_of(policy);
        let classes = &self.service.classes;
        let mut built_in =
            class.lineage.iter().map(|it| &classes[*it]).filter(|it| it.name.starts_with("cuelight."));
        self.service.entities[policy].property(class, name).is_some()
            && !built_in.any(|it| it.properties.contains_key(name))
    }

    /// What the template gives as the attribute, or else as the property.
    pub(super) fn formula_of(&self, entity: EntityId, name: &str) -> Option<&Arc<Formula>> {
        let own = &self.service.entities[entity];
        let class = self.service.class_of(entity);
        let assigned = own.attributes.iter().find(|it| &*it.0 == name).map(|it| &it.1);
        assigned
            .or_else(|| class.attributes.get(name)?.default.as_ref())
            .or_else(|| own.property(class, name))
    }

    /// Whether nothing that came from outside can reach the value.
    pub fn is_from_template(&self, formula: &Formula, is_in_workflow: bool) -> bool {
        !formula.holds(&|kind| match kind {
            Kind::Read(Reference::Query(Query::Input), _) => is_in_workflow,
            Kind::Read(Reference::Query(Query::Property), _) => !self.live_properties.is_empty(),
            Kind::Read(Reference::Query(Query::Holder | Query::FromNode | Query::Artifact), _) => false,
            Kind::Read(..) | Kind::Event(_) => true,
            _ => false,
        })
    }

    /// Starts afresh, with the links that there are so far.
    pub(super) fn initial_value(&mut self, names: &mut Names, problems: &mut Problems) {
        self.initial_values = self.service.entities.iter().map(|_| Vec::new()).collect();
        self.selections = self.service.selections.iter().map(|_| Default::default()).collect();
        self.live_properties.clear();
        let mut references = Vec::new();
        let mut others = Vec::new();
        let mut refers = HashMap::default();
        for entity in self.service.entities.indices() {
            let formulas = self.formulas(entity, names);
            self.initial_values[entity].reserve_exact(formulas.len());
            for (slot, ty, formula) in formulas {
                match (
                    formula.as_value(),
                    *refers.entry(ty).or_insert_with(|| self.service.types.holds_entities(ty)),
                ) {
                    (_, true) => references.push((slot, ty, formula)),
                    (Some(value), _) => self.set(slot, Setting::Constant(value.clone())),
                    (None, _) => others.push((slot, ty, formula)),
                }
            }
        }
        // References come first, so that a path through one is known to lead to one very entity.
        let mut waiting = Vec::new();
        for (slot, ty, bound) in self.bind_all(&references, names, problems) {
            match bound.as_value() {
                Some(value) => self
                    .set(slot, Setting::Constant(self.fitted(Ok(value.clone()), ty, bound.span, problems))),
                None => waiting.push((slot, ty, bound)),
            }
        }
        waiting.extend(self.bind_all(&others, names, problems));
        self.settle(waiting, names, problems);
    }

    fn bind_all(
        &self,
        written: &[Written],
        names: &mut Names,
        problems: &mut Problems,
    ) -> Vec<(Slot, TypeId, Bound)> {
        let capabilities: Vec<_> = written
            .iter()
            .map(|(slot, ..)| self.capability_holding(slot.entity, &names[slot.name]))
            .collect();
        let mut binder = Binder::new(self, names, problems);
        let bind = |((slot, ty, formula), capability): (&Written, Option<Text>)| {
            let is_exact = !self.stands_for_instances(slot.entity);
            let bound =
                binder.bind_as(formula, *ty, &Context { capability, is_exact, ..Context::of(slot.entity) });
            binder.finish();
            (*slot, *ty, bound)
        };
        written.iter().zip(capabilities).map(bind).collect()
    }

    /// Whether it is a prototype, or a relationship of one.
    pub(super) fn stands_for_instances(&self, entity: EntityId) -> bool {
        self.is_dynamic()
            && (self.service.is_prototype(entity) || self.link_of(entity).is_some_and(|it| it.is_prototype))
    }

    /// The capability that a field named `capability.name` belongs to.
    pub(super) fn capability_holding(&self, entity: EntityId, field: &str) -> Option<Text> {
        let capabilities = &self.service.class_of(entity).capabilities;
        field
            .match_indices('.')
            .find_map(|(dot, _)| capabilities.get_key_value(&field[..dot]))
            .map(|(name, _)| name.clone())
    }

    fn formulas(&self, id: EntityId, names: &mut Names) -> Vec<Written> {
        let entity = &self.service.entities[id];
        let class = self.service.class_of(id);
        let (template, index) =
            self.service.node(id).map_or((&entity.name, 0), |it| (&it.template, it.index));
        let identity = |text: Text| Some(Arc::new(Formula::value(Default::default(), Value::Text(text))));
        let mut formulas = Vec::new();
        for (is_attribute, fields, assigned) in
            [(false, &class.properties, &entity.properties), (true, &class.attributes, &entity.attributes)]
        {
            for (name, field) in fields {
                let formula = match &**name {
                    "tosca_name" if is_attribute => identity(template.clone()),
                    "tosca_id" if is_attribute => identity(format!("{template}_{index}").into()),
                    _ => assigned
                        .iter()
                        .find(|it| it.0 == *name)
                        .map(|it| &it.1)
                        .or(field.default.as_ref())
                        .cloned(),
                };
                formulas.extend(formula.map(|formula| {
                    (Slot { entity: id, name: names.intern(name.clone()), is_attribute }, field.ty, formula)
                }));
            }
        }
        formulas
    }
}
