//! The activities of a trigger's action.

use std::sync::Arc;

use super::Reader;
use super::catalog::Kind;
use super::interfaces::Owner;
use super::shapes::Named;
use crate::template::{Activity, ActivityKind, Call, Operation};
use crate::value::Table;
use crate::yaml::Node;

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
            name @ ("delegate" | "inline") => {
                self.problems
                    .unsupported(entry.span, format!("`{name}` is not supported: workflows are not run"));
                None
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

    pub(super) fn call(&mut self, entry: Named<'_>) -> Option<Activity> {
        let (mut name, mut inputs) = (entry.body, Table::default());
        if name.text().is_none() {
            self.check_keys(entry.body, &["operation", "inputs"]);
            self.refine_parameters(&mut inputs, entry.body.get("inputs"), false);
            name = self.require(entry, "operation")?;
        }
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
