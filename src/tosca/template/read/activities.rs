//! The activities of a trigger's action and of a workflow's step.

use std::sync::Arc;

use super::Reader;
use super::catalog::Kind;
use super::interfaces::Owner;
use super::shapes::Named;
use crate::tosca::template::{Activity, ActivityKind, Call, Operation, Parameter, WorkflowCall};
use crate::tosca::yaml::Node;
use crate::value::Table;

const ACTIVITIES: [&str; 4] = ["call_operation", "set_state", "delegate", "inline"];

impl Reader<'_> {
    pub(super) fn action(&mut self, node: &Node) -> Arc<[Activity]> {
        let is_bare = |node: &&Node| node.text().is_some() || node.is_null();
        if let Some(bare) = node.items().unwrap_or(std::slice::from_ref(node)).iter().find(is_bare) {
            self.expected("a list of activities, such as `- call_operation: Standard.start`", bare);
            return Arc::default();
        }
        self.listed_entries(Some(node)).into_iter().filter_map(|entry| self.activity(entry)).collect()
    }

    fn activity(&mut self, entry: Named<'_>) -> Option<Activity> {
        let span = entry.body.span;
        match &**entry.name {
            "call_operation" => self.call(entry),
            "set_state" => {
                let state = self.text(entry.body)?.clone();
                Some(Activity {
                    label: format!("set_state {state}").into(),
                    span,
                    kind: ActivityKind::SetState(state),
                })
            }
            keyword @ ("delegate" | "inline") => {
                let (name, inputs) = self.name_and_inputs(entry, "workflow")?;
                let call = WorkflowCall { workflow: self.text(name)?.clone(), inputs };
                let label = format!("{keyword} {}", call.workflow).into();
                let kind = if keyword == "inline" {
                    ActivityKind::Inline(call)
                } else {
                    ActivityKind::Delegate(call)
                };
                Some(Activity { label, span: name.span, kind })
            }
            _ if entry.body.get("implementation").is_some() => {
                let owner = Owner { is_type: false, runs: true, artifacts: &Table::default() };
                let operation = self.operation(Operation::default(), entry.body, owner);
                Some(Activity { label: entry.name.clone(), span, kind: ActivityKind::Perform(operation) })
            }
            name => {
                let hint = self.problems.suggest(name, ACTIVITIES);
                let hint = if hint.is_empty() {
                    format!("; the activities are {}", ACTIVITIES.join(", "))
                } else {
                    hint
                };
                self.problems.error(entry.span, format!("unknown activity `{name}`{hint}"));
                None
            }
        }
    }

    /// A name alone, or under `key` with `inputs` beside it.
    fn name_and_inputs<'n>(&mut self, entry: Named<'n>, key: &str) -> Option<(&'n Node, Table<Parameter>)> {
        let mut inputs = Table::default();
        if entry.body.text().is_some() {
            return Some((entry.body, inputs));
        }
        self.check_keys(entry.body, &[key, "inputs"]);
        self.refine_parameters(&mut inputs, entry.body.get("inputs"), false);
        Some((self.require(entry, key)?, inputs))
    }

    fn call(&mut self, entry: Named<'_>) -> Option<Activity> {
        let (name, inputs) = self.name_and_inputs(entry, "operation")?;
        let label = self.text(name)?.clone();
        let Some((interface, operation)) = label.rsplit_once('.') else {
            self.problems.error(
                name.span,
                format!("write the operation with its interface, as in `Standard.{label}`"),
            );
            return None;
        };
        let class = self.service.type_names.find(Kind::Interface, interface, name.span.file);
        let call = Call { interface: interface.into(), class, operation: operation.into(), inputs };
        Some(Activity { label, span: name.span, kind: ActivityKind::Call(call) })
    }
}
