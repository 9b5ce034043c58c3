//! Imperative workflows.

use super::Reader;
use super::fields::{DEFINITION_KEYS, value_in};
use super::shapes::Named;
use crate::tosca::diagnostics::Span;
use crate::tosca::expr::Query;
use crate::tosca::template::{
    ActivityKind, Call, NodeId, Parameter, Precondition, Selector, Subjects, Workflow, WorkflowStep,
};
use crate::tosca::yaml::Node;
use crate::value::{Table, TypeId};

const KEYS: [&str; 7] =
    ["description", "metadata", "inputs", "preconditions/precondition", "steps", "implementation", "outputs"];
const STEP_KEYS: [&str; 7] =
    ["target", "target_relationship", "operation_host", "filter", "activities", "on_success", "on_failure"];

impl Reader<'_> {
    pub(super) fn workflows(&mut self, workflows: &[Named<'_>]) {
        for entry in workflows {
            let workflow = self.workflow(entry.body);
            self.service.workflows.insert(entry.name.clone(), workflow);
        }
    }

    fn workflow(&mut self, body: &Node) -> Workflow {
        self.check_keys(body, &KEYS);
        let mut inputs = Table::default();
        for input in self.entries(body.get("inputs")) {
            self.check_keys(input.body, &DEFINITION_KEYS);
            let ty = self.declared_type(input.body, None);
            let value = value_in(input.body).map(|it| self.assigned(it, ty));
            let required = self.is_required(input.body) != Some(false) || value.is_some();
            inputs.insert(
                input.name.clone(),
                Parameter { ty, required, is_sensitive: self.is_sensitive(input.body), value },
            );
        }
        let obstacle = body.get("implementation").map(|written| {
            let obstacle = "a workflow in another language is not run; give it `steps`";
            self.problems.warning(written.span, obstacle);
            obstacle
        });
        if let Some(outputs) = body.get("outputs") {
            self.problems.warning(
                outputs.span,
                "the outputs of a workflow are not written; map those of its operations",
            );
        }
        let written: Table<Named<'_>> =
            self.entries(body.get("steps")).into_iter().map(|it| (it.name.clone(), it)).collect();
        let steps =
            written.values().map(|step| (step.name.clone(), self.step(*step, &written, &inputs))).collect();
        Workflow { preconditions: self.preconditions(body), inputs, steps, obstacle }
    }

    fn preconditions(&mut self, workflow: &Node) -> Vec<Precondition> {
        let Some(section) = self.get(workflow, "preconditions/precondition") else { return Vec::new() };
        let precondition = |body: &Node| {
            if body.get("target").is_none() {
                return Some(Precondition { subjects: None, condition: self.syntax(body).clause(body) });
            }
            self.check_keys(body, &["target", "target_relationship", "condition"]);
            let subjects = Some(self.subjects(Named { name: &"precondition".into(), span: body.span, body }));
            Some(Precondition { subjects, condition: self.syntax(body).clause(body.get("condition")?) })
        };
        section.one_or_many().iter().filter_map(precondition).collect()
    }

    fn step(&mut self, step: Named<'_>, steps: &Table<Named<'_>>, inputs: &Table<Parameter>) -> WorkflowStep {
        self.check_keys(step.body, &STEP_KEYS);
        let [on_success, on_failure] = ["on_success", "on_failure"].map(|key| {
            let index = |next: &Node| {
                let name = self.text(next)?;
                if !steps.contains_key(name) {
                    self.problems.unknown(next.span, "step", name, steps.keys());
                }
                steps.get_index_of(name)
            };
            step.body.all_at(key).iter().filter_map(index).collect()
        });
        let activities = step
            .body
            .get("activities")
            .filter(|it| !it.is_null())
            .map(|it| self.action(it))
            .unwrap_or_default();
        // A workflow that is inlined names its own nodes.
        let needs_target = activities.iter().any(|it| it.kind.needs_target());
        if needs_target {
            self.require(step, "target");
        }
        let subjects = self.subjects(step);
        if let (Some(Selector::Nodes(nodes)), None) = (&subjects.nodes, &subjects.requirement)
            && let Some(node) = nodes.iter().find(|node| !self.service.is_faulty(*node))
        {
            for activity in activities.iter() {
                if let ActivityKind::Call(call) = &activity.kind {
                    self.check_call(node, call, activity.span, inputs);
                }
            }
        }
        let filter = step.body.get("filter").map(|filter| self.syntax(filter).clause(filter));
        WorkflowStep {
            span: step.span,
            subjects,
            host: self.operation_host(step.body),
            filter,
            activities,
            on_success,
            on_failure,
        }
    }

    fn subjects(&mut self, owner: Named<'_>) -> Subjects {
        let requirement = self.text_at(owner.body, "target_relationship").cloned();
        let nodes = owner.body.get("target").and_then(|target| {
            let name = self.text(target)?;
            let service = &self.service;
            let found = service
                .nodes_named(name)
                .map(Selector::Nodes)
                .or(service.groups.get_index_of(name).map(Selector::Group));
            if found.is_none() {
                self.problems.unknown(
                    target.span,
                    "node or group",
                    name,
                    service.node_names().chain(service.groups.keys()),
                );
            }
            Some(found.unwrap_or(Selector::Nodes(Default::default())))
        });
        Subjects { nodes, requirement }
    }

    fn check_call(&mut self, node: NodeId, call: &Call, span: Span, available: &Table<Parameter>) {
        let service = &self.service;
        let is_modern = self.is_modern(span);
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
                let given = service.types.noun(given.ty);
                let wanted = service.types.noun(wanted.ty);
                self.problems.error(value.span, format!("`{source}` is {given}, but `{name}` is {wanted}"));
            } else if wanted.required && !given.required {
                self.problems.error(value.span, format!("`{source}` is optional, but `{name}` is required"));
            }
        }
    }
}
