//! Validation clauses that read other values than the one that they judge.

use std::sync::Arc;

use super::{AttributeStore, Binder, Context, Graph, Names, View};
use crate::tosca::diagnostics::Problems;
use crate::tosca::expr::Formula;
use crate::tosca::template::EntityId;
use crate::value::{TypeId, Value};

impl Graph {
    /// Binds the clauses of each type's fields, and applies them to what the template gives.
    pub(super) fn validate(&mut self, names: &mut Names, problems: &mut Problems) {
        if self.service.validations.is_empty() {
            return;
        }
        let samples = self.one_of_each_type(self.service.entities.indices());
        let mut binder = Binder::new(self, names, problems);
        let mut validations = foldhash::HashMap::<_, Vec<_>>::default();
        for entity in samples {
            let class = self.service.class_of(entity);
            for (name, field) in class.properties.iter().chain(&class.attributes) {
                let capability = self.capability_holding(entity, name);
                let context =
                    Context { this: Some(entity), capability, subject: Some(field.ty), ..Context::default() };
                let clauses =
                    self.clauses(field.ty).map(|clause| (name.clone(), binder.bind(clause, &context)));
                validations.entry(self.service.entities[entity].class).or_default().extend(clauses);
            }
        }
        let unwritten = AttributeStore::default();
        for input in self.service.inputs.values() {
            for clause in self.clauses(input.ty) {
                let bound = binder.bind(clause, &Context { subject: Some(input.ty), ..Context::default() });
                let view = View { subject: input.value.as_ref(), ..View::new(self, &unwritten) };
                if let Some((value, objection)) = input.value.as_ref().zip(bound.objection(&view)) {
                    binder
                        .problems
                        .error(input.span, format!("{} is not allowed: {objection}", value.brief()));
                }
            }
        }
        binder.finish();
        self.validations = validations;
        let view = View::new(self, &unwritten);
        for (id, entity) in self.service.entities.iter_enumerated() {
            for (name, clause) in self.validations.get(&entity.class).into_iter().flatten() {
                let value = names.id_of(name).map_or(Value::Null, |name| view.attribute(id, name));
                if let Err(why) = view.validate(id, name, &value) {
                    let assigned =
                        entity.properties.iter().chain(&entity.attributes).find(|(own, _)| own == name);
                    problems.error(
                        assigned.map_or(clause.span, |it| it.1.span),
                        format!("{}.{name}: {why}", entity.name),
                    );
                }
            }
        }
    }

    fn clauses(&self, ty: TypeId) -> impl Iterator<Item = &Arc<Formula>> {
        self.service.types.lineage(ty).filter_map(|it| self.service.validations.get(&it))
    }
}

impl View<'_> {
    pub(super) fn validate(&self, entity: EntityId, field: &str, value: &Value) -> Result<(), String> {
        let clauses =
            self.graph.validations.get(&self.graph.service.entities[entity].class).into_iter().flatten();
        let view = View { subject: Some(value), ..self.on(entity) };
        let objection = clauses
            .filter(|(name, _)| **name == *field && !value.is_null())
            .find_map(|(_, it)| it.objection(&view));
        objection.map_or(Ok(()), |objection| Err(format!("{} is not allowed: {objection}", value.brief())))
    }
}
