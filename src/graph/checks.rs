//! Checks what is evaluated only later: the inputs and outputs of operations, and the outputs of
//! the template.

use std::sync::Arc;

use foldhash::HashSet;

use super::{Binder, Context, Graph, Names};
use crate::tosca::diagnostics::Problems;
use crate::tosca::template::{EntityId, Operation, OutputMapping, Parameter};
use crate::value::Table;

impl Graph {
    pub(super) fn check(&self, names: &mut Names, problems: &mut Problems) {
        let service = &self.service;
        let mut binder = Binder::new(self, names, problems);
        let mut checked = HashSet::default();
        let relationships = self.links.iter().flatten().map(|link| link.relationship);
        for node in self.written_nodes().chain(relationships) {
            let interfaces = &service.entities[node].interfaces;
            if !checked.insert((service.entities[node].class, Arc::as_ptr(interfaces))) {
                continue;
            }
            let context = Context { this: Some(node), ..Context::default() };
            for interface in interfaces.values() {
                binder.check_inputs(&interface.inputs, &context);
                for operation in interface.operations.values().chain(interface.notifications.values()) {
                    binder.check_inputs(&operation.inputs, &context);
                    self.check_outputs(node, operation, binder.problems);
                }
            }
            binder.finish();
        }
        for output in service.outputs.values() {
            binder.bind_as(&output.value, output.ty, &Context::default()).fitted(
                output.ty,
                self.fitter(),
                binder.problems,
            );
        }
        binder.finish();
        self.check_workflows(names, problems);
        if let Some(deadlock) = self.deadlock() {
            for span in &deadlock.spans {
                problems.warning(*span, format!("{deadlock}; as it is, the service can only be adopted"));
            }
        }
    }

    fn check_outputs(&self, owner: EntityId, operation: &Operation, problems: &mut Problems) {
        for OutputMapping { end, attribute: name, span } in operation.outputs.values() {
            let Some(holder) = self.end_of(owner, *end) else {
                problems.warning(
                    *span,
                    "only a relationship has a SOURCE and a TARGET, so this output is dropped",
                );
                continue;
            };
            let class = self.service.class_of(holder);
            if class.attributes.contains_key(name) {
                continue;
            }
            let whole = name.split('.').next().unwrap_or_default();
            if class.properties.contains_key(name) {
                problems.error(*span, format!("`{name}` is a property, which an output cannot change"));
            } else if class.attributes.contains_key(whole) {
                problems.unsupported(
                    *span,
                    format!("an output sets the whole of `{whole}`; setting a part is not supported"),
                );
            } else {
                let hint = problems.suggest(name, class.attributes.keys());
                problems.warning(*span, format!("`{}` declares no attribute `{name}`{hint}", class.name));
            }
        }
    }
}

impl Binder<'_> {
    pub fn check_inputs(&mut self, inputs: &Table<Parameter>, context: &Context) {
        for (value, ty) in inputs.values().filter_map(|input| Some((input.value.as_ref()?, input.ty))) {
            let bound = self.bind_as(value, ty, context);
            if let Some(constant) = bound.as_value().filter(|_| self.graph.service.types.holds_entities(ty)) {
                self.graph.fitted(Ok(constant.clone()), ty, bound.span, self.problems);
            }
        }
    }
}
