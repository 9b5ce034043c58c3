//! The activities of a trigger's action and of a workflow's step.

use std::sync::Arc;

use super::Reader;
use super::catalog::Kind;
use super::interfaces::Owner;
use super::shapes::Named;
use crate::tosca::expr::Formula;
use crate::tosca::template::{Activity, ActivityKind, Call, Operation, Parameter, WorkflowCall};
use crate::tosca::yaml::Node;
use crate::value::{Table, TypeId, brief};

const ACTIVITIES: [&str; 15] = [
    "run",
    "call_operation",
    "set",
    "set_state",
    "wait",
    "verify",
    "approve",
    "if",
    "escalate",
    "http",
    "request",
    "message",
    "scale",
    "delegate",
    "inline",
];
/// How deep `if` and `escalate` may stand in each other.
const MAX_NESTING: u8 = 8;
const MAX_RUNGS: usize = 16;

impl Reader<'_> {
    pub(super) fn action(&mut self, node: &Node) -> Arc<[Activity]> {
        let mut activities = Vec::new();
        self.add_list(node, 0, &mut activities);
        activities.into()
    }

    /// `on_failure` or `always`. An empty one takes away that of the policy's type.
    pub(super) fn handler(&mut self, key: Named<'_>, kind: ActivityKind) -> Arc<[Activity]> {
        let mut activities = vec![Activity::new(key.name.clone(), key.span, kind)];
        self.add_list(key.body, 1, &mut activities);
        if activities.len() == 1 { Arc::default() } else { activities.into() }
    }

    fn add_list(&mut self, node: &Node, level: u8, activities: &mut Vec<Activity>) {
        let is_bare = |node: &&Node| node.text().is_some() || node.is_null();
        if let Some(bare) = node.items().unwrap_or(std::slice::from_ref(node)).iter().find(is_bare) {
            return self.expected("a list of activities, such as `- call_operation: Standard.start`", bare);
        }
        let in_handler = activities.first().is_some_and(|it| it.kind.is_handler());
        if level > MAX_NESTING + u8::from(in_handler) {
            return self
                .problems
                .error(node.span, format!("over the limit of {MAX_NESTING} levels of `if` and `escalate`"));
        }
        for entry in self.listed_entries(Some(node)) {
            match &**entry.name {
                _ if entry.body.get("implementation").is_some() && !is_of_tosca(entry.name) => {
                    activities.push(Activity { level, ..self.inline_operation(entry.name, entry.body) });
                }
                "if" => self.add_branches(entry, level, activities),
                "escalate" => self.add_rungs(entry, level, activities),
                _ => activities.extend(self.activity(entry).map(|it| Activity { level, ..it })),
            }
        }
    }

    fn add_branches(&mut self, entry: Named<'_>, level: u8, activities: &mut Vec<Activity>) {
        self.check_keys(entry.body, &["condition", "then", "else"]);
        let otherwise = entry.body.get("else");
        let then = if otherwise.is_some() { entry.body.get("then") } else { self.require(entry, "then") };
        let Some(written) = self.require(entry, "condition") else { return };
        let condition = self.syntax(written).clause(written);
        let label = format!("if {}", brief(&condition.as_written()));
        activities
            .push(Activity { level, ..Activity::new(label, written.span, ActivityKind::If(condition)) });
        if let Some(then) = then {
            self.add_list(then, level + 1, activities);
        }
        if let Some(otherwise) = otherwise {
            activities.push(Activity { level, ..Activity::new("else", otherwise.span, ActivityKind::Else) });
            self.add_list(otherwise, level + 1, activities);
        }
    }

    fn add_rungs(&mut self, entry: Named<'_>, level: u8, activities: &mut Vec<Activity>) {
        let Some(rungs) = entry.body.items().filter(|it| !it.is_empty()) else {
            return self
                .problems
                .error(entry.span, "`escalate` takes a list of lists of activities, the gentlest first");
        };
        if rungs.len() > MAX_RUNGS {
            return self
                .problems
                .error(entry.span, format!("over the limit of {MAX_RUNGS} lists in one `escalate`"));
        }
        for (index, rung) in rungs.iter().enumerate() {
            let label = format!("rung {} of {}", index + 1, rungs.len());
            let kind = ActivityKind::Rung { is_first: index == 0 };
            activities.push(Activity { level, ..Activity::new(label, rung.span, kind) });
            let first = activities.len();
            self.add_list(rung, level + 1, activities);
            // With one dash too few, the check becomes a rung of its own, and the remedy before it always succeeds.
            if let [Activity { kind: ActivityKind::Verify { .. }, span, .. }] = &activities[first..]
                && index > 0
                && rung.items().is_none()
            {
                let message = "this `verify` is a rung of its own, so it checks nothing; put it into one list with its remedy, as in `- [ run: …, verify: … ]`";
                self.problems.error(*span, message);
            }
        }
    }

    fn activity(&mut self, entry: Named<'_>) -> Option<Activity> {
        let span = entry.body.span;
        match &**entry.name {
            "call_operation" => self.call(entry),
            "set_state" => {
                let state = self.text(entry.body)?.clone();
                Some(Activity::new(format!("set_state {state}"), span, ActivityKind::SetState(state)))
            }
            keyword @ ("delegate" | "inline") => {
                let (name, inputs) = self.name_and_inputs(entry, "workflow")?;
                let call = WorkflowCall { workflow: self.text(name)?.clone(), inputs };
                let label = format!("{keyword} {}", call.workflow);
                let kind = match (keyword, &*call.workflow) {
                    ("inline", _) => ActivityKind::Inline(call),
                    (_, "replace") if !self.has_replace_workflow => ActivityKind::Replace,
                    _ => ActivityKind::Delegate(call),
                };
                Some(Activity::new(label, name.span, kind))
            }
            "run" => self.run(entry),
            "set" => self.set(entry),
            "wait" => self.wait(entry),
            "scale" => self.scale(entry),
            "http" | "request" => self.request(entry),
            "message" => self.message(entry),
            "verify" => self.verify(entry),
            "approve" => self.approve(entry),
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

    fn inline_operation(&mut self, label: &str, body: &Node) -> Activity {
        let owner = Owner { is_type: false, runs: true, artifacts: &Table::default() };
        Activity::new(
            label,
            body.span,
            ActivityKind::Perform(self.operation(Operation::default(), body, owner)),
        )
    }

    /// The long form, which has an `implementation`, is an inline operation like any other.
    fn run(&mut self, entry: Named<'_>) -> Option<Activity> {
        if let Some(file) = entry.body.text() {
            return Some(self.inline_operation(&format!("run {file}"), entry.body));
        } else if entry.body.pairs().is_some() {
            self.inline_operation("run", entry.body);
            self.require(entry, "implementation");
        } else {
            self.expected("the name of a script or a playbook", entry.body);
        }
        None
    }

    fn set(&mut self, entry: Named<'_>) -> Option<Activity> {
        let mut values = Table::default();
        for Named { name, body, .. } in self.entries(Some(entry.body)) {
            let value = Some(Arc::new(self.syntax(body).value(body)));
            values.insert(
                name.clone(),
                Parameter { ty: TypeId::ANY, required: false, is_sensitive: false, value },
            );
        }
        if values.is_empty() {
            self.problems.error(
                entry.span,
                "`set` takes attributes with their values, as in `set: { mode: drained }`",
            );
            return None;
        }
        let names: Vec<&str> = values.keys().map(|it| &**it).collect();
        Some(Activity::new(
            format!("set {}", brief(&names.join(", "))),
            entry.body.span,
            ActivityKind::Set(values),
        ))
    }

    fn scale(&mut self, entry: Named<'_>) -> Option<Activity> {
        self.check_keys(entry.body, &["node", "by", "to"]);
        let node = self.require(entry, "node")?;
        let (written, key) = match (entry.body.get("by"), entry.body.get("to")) {
            (Some(by), None) => (by, "by"),
            (None, Some(to)) => (to, "to"),
            _ => {
                self.problems.error(entry.span, "`scale` takes either `by` or `to`");
                return None;
            }
        };
        let template = self.text(node)?.clone();
        let count = self.expression(written);
        let label = format!("scale {template} {key} {}", brief(&count.as_written()));
        let kind = ActivityKind::Scale {
            template,
            count: self.fitted(count, TypeId::INTEGER),
            is_relative: key == "by",
        };
        Some(Activity::new(label, node.span, kind))
    }

    /// Where text could only be meant as an expression.
    pub(super) fn expression(&mut self, node: &Node) -> Formula {
        match node.text() {
            Some(text) if text.parse::<i64>().is_err() => self.syntax(node).text(node),
            _ => self.syntax(node).value(node),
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
        Some(Activity::new(label, name.span, ActivityKind::Call(call)))
    }
}

fn is_of_tosca(activity: &str) -> bool {
    matches!(activity, "call_operation" | "set_state" | "delegate" | "inline")
}
