//! Imperative workflows, which are checked but not run.

use super::Reader;
use super::fields::DEFINITION_KEYS;
use super::shapes::Named;
use crate::expr::Query;
use crate::source::Span;
use crate::template::{ActivityKind, Call, NodeId, Parameter};
use crate::value::{Table, TypeId};

const KEYS: [&str; 7] =
    ["description", "metadata", "inputs", "preconditions/precondition", "steps", "implementation", "outputs"];
const STEP_KEYS: [&str; 7] =
    ["target", "target_relationship", "operation_host", "filter", "activities", "on_success", "on_failure"];

impl Reader<'_> {
    pub(super) fn workflow(&mut self, workflow: Named<'_>) {
        self.problems.warning(
            workflow.span,
            format!("the workflow `{}` is not run: workflows are not supported", workflow.name),
        );
        self.check_keys(workflow.body, &KEYS);
        let mut inputs = Table::default();
        for input in self.entries(workflow.body.get("inputs")) {
            self.check_keys(input.body, &DEFINITION_KEYS);
            let is_sure = self.is_required(input.body) != Some(false) || input.body.get("default").is_some();
            inputs.insert(
                input.name.clone(),
                Parameter { ty: self.declared_type(input.body, None), required: is_sure, value: None },
            );
        }
        let steps = self.entries(workflow.body.get("steps"));
        for step in &steps {
            self.check_keys(step.body, &STEP_KEYS);
            for next in
                [self.items(step.body.get("on_success")), self.items(step.body.get("on_failure"))].concat()
            {
                if let Some(name) = self.text(&next).filter(|name| !steps.iter().any(|it| it.name == *name)) {
                    self.problems.unknown(next.span, "step", name, steps.iter().map(|it| it.name));
                }
            }
            let node = self.step_target(*step).filter(|_| step.body.get("target_relationship").is_none());
            for entry in self.listed_entries(step.body.get("activities")) {
                let activity = (&**entry.name == "call_operation").then(|| self.call(entry)).flatten();
                if let (Some(node), Some(activity)) = (node, activity)
                    && let ActivityKind::Call(call) = &activity.kind
                {
                    self.check_call(node, call, activity.span, &inputs);
                }
            }
        }
    }

    /// The first node of the target, unless that is a group.
    fn step_target(&mut self, step: Named<'_>) -> Option<NodeId> {
        let target = self.require(step, "target")?;
        let name = self.text(target)?;
        let nodes = self.service.nodes_named(name);
        if nodes.is_none() && !self.service.groups.contains_key(name) {
            self.problems.unknown(
                target.span,
                "node or group",
                name,
                self.service.node_names().chain(self.service.groups.keys()),
            );
        }
        nodes?.find(|node| !self.service.is_faulty(*node))
    }

    fn check_call(&mut self, node: NodeId, call: &Call, span: Span, available: &Table<Parameter>) {
        let (service, is_modern) = (&self.service, self.is_modern(span));
        let Some(interface) = service.interface_for(node, call) else {
            let message = format!(
                "`{}` has no operation `{}.{}`",
                service.name_of(node),
                call.interface,
                call.operation
            );
            return self.problems.error(span, message);
        };
        let declared = || interface.inputs.iter().chain(&interface.operations[&call.operation].inputs);
        for (name, _) in declared().filter(|(_, it)| it.required) {
            if !call.inputs.contains_key(name)
                && declared().all(|(other, it)| other != name || it.value.is_none())
            {
                self.problems.error(span, format!("this call needs the input `{name}`"));
            }
        }
        for (name, value) in call.inputs.iter().filter_map(|(name, it)| Some((name, it.value.as_ref()?))) {
            let Some((_, wanted)) = declared().rfind(|(other, _)| *other == name) else {
                if is_modern {
                    self.problems.unknown(value.span, "input", name, declared().map(|(name, _)| name));
                }
                continue;
            };
            let Some((Query::Input, [source])) = value.as_query() else { continue };
            let Some((source, given)) = source.as_text().and_then(|it| available.get_key_value(it)) else {
                continue;
            };
            if given.ty != TypeId::ANY && !service.types.are_comparable(given.ty, wanted.ty) {
                let (given, wanted) = (service.types.noun(given.ty), service.types.noun(wanted.ty));
                self.problems.error(value.span, format!("`{source}` is {given}, but `{name}` is {wanted}"));
            } else if wanted.required && !given.required {
                self.problems.error(value.span, format!("`{source}` is optional, but `{name}` is required"));
            }
        }
    }
}
