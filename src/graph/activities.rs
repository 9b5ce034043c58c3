//! The checks of activities that need the graph.

use super::{AttributeStore, Binder, Context, Given, Graph};
use crate::format::{Executor, RESPONSE_PARTS, Run, Source};
use crate::text::read_text;
use crate::tosca::diagnostics::{did_you_mean, nearest};
use crate::tosca::template::{Activity, ActivityKind, EntityId, Operation, Parameter, RESPONSE, RUN, Scaled};
use crate::value::{Table, Text, Value, brief};

const LARGEST_SCRIPT: usize = 8 << 20;

impl Context {
    /// For a check of what an activity reads.
    pub fn in_activity(&self, has_reply: bool) -> Self {
        let shape = |name: &str, parts: [&str; 3]| {
            (Text::from(name), parts.into_iter().map(|it| (Text::from(it), Value::Null)).collect())
        };
        let locals =
            [shape(RUN, Run::READABLE)].into_iter().chain(has_reply.then(|| shape(RESPONSE, RESPONSE_PARTS)));
        Self { locals: Some(locals.collect()), ..self.clone() }
    }
}

impl Graph {
    /// `contexts` has one for each type of subject. The operations of `subjects` may differ even within a type.
    pub fn check_activities(
        &self,
        activities: &[Activity],
        contexts: &[Context],
        subjects: &[EntityId],
        binder: &mut Binder<'_>,
    ) {
        for (index, activity) in activities.iter().enumerate() {
            self.check_workflow_call(activity, binder.problems);
            for context in contexts {
                let on_reply = context.in_activity(activity.kind.request().is_some());
                let context = context.in_activity(false);
                if let Some(inputs) = activity.kind.inputs() {
                    binder.check_inputs(inputs, &context);
                }
                for expression in activity.kind.expressions() {
                    drop(binder.bind(expression, &on_reply));
                }
                if let Some(request) = activity.kind.request() {
                    request.sent().for_each(|it| drop(binder.bind(it, &context)));
                    if request.method.is_some() {
                        self.check_host(&request.address, &context, binder);
                    }
                }
            }
            if let ActivityKind::Set(values) = &activity.kind {
                self.check_assignments(values, contexts.iter().filter_map(|it| it.this).collect(), binder);
            }
            if let ActivityKind::Scale { template, .. } = &activity.kind
                && let Err(cause) = self.scaled_named(template)
            {
                binder.problems.error(activity.span, cause);
            }
            let has_own_run = |it: &EntityId| self.field(*it, RUN, &[], true).is_some();
            if activity.reads_run
                && self.service.nodes_named(RUN).is_none()
                && !subjects.iter().any(has_own_run)
            {
                self.check_outputs_read(activity, &activities[..index], subjects, binder);
            }
        }
    }

    pub fn scaled_named(&self, name: &str) -> Result<&Scaled, String> {
        let service = &self.service;
        let host = || Some(self.name_of(service.scaled_with(self.prototype_named(name)?)?.prototype));
        service.scaled_named(name).ok_or_else(|| match host() {
            Some(host) => format!("`{name}` is copied with `{host}`, which hosts it; scale that"),
            None if service.nodes_named(name).is_some() => format!("no scaling policy targets `{name}`"),
            None => {
                let hint = did_you_mean(name, service.scaled.iter().map(|it| self.name_of(it.prototype)));
                format!("unknown node template `{}`{hint}", brief(name))
            }
        })
    }

    /// They are written as an event would write them.
    fn check_assignments(&self, values: &Table<Parameter>, subjects: Vec<EntityId>, binder: &mut Binder<'_>) {
        let store = AttributeStore::new(binder.names().clone());
        for (name, formula) in values.iter().filter_map(|(name, it)| Some((name, it.value.as_ref()?))) {
            let value =
                formula.evaluate_alone().ok().filter(|_| formula.is_constant()).unwrap_or(Value::Null);
            let check = |it: &EntityId| {
                store.check(self, *it, name, Given::Value(&value), Source::Http, &mut Vec::new()).err()
            };
            let declared = || subjects.iter().flat_map(|it| self.service.class_of(*it).attributes.keys());
            if let Some(refusal) = subjects.iter().find_map(check) {
                binder.problems.error(formula.span, format!("`set` cannot write {}", refusal.reason));
            } else if !subjects.is_empty() && !declared().any(|it| it == name) {
                let hint = binder.problems.suggest(name, declared());
                binder
                    .problems
                    .warning(formula.span, format!("no target declares the attribute `{name}`{hint}"));
            }
        }
    }

    fn check_outputs_read(
        &self,
        activity: &Activity,
        earlier: &[Activity],
        subjects: &[EntityId],
        binder: &mut Binder<'_>,
    ) {
        let mut operations: Vec<&Operation> = Vec::new();
        for activity in earlier {
            match &activity.kind {
                ActivityKind::Perform(operation) => operations.push(operation),
                ActivityKind::Call(call) => {
                    let interfaces = subjects.iter().filter_map(|it| self.service.interface_for(*it, call));
                    operations.extend(
                        interfaces.filter_map(|it| it.operations.get(&call.operation)).map(|it| &**it),
                    );
                }
                _ => {}
            }
        }
        operations.sort_unstable_by_key(|it| std::ptr::from_ref(*it));
        operations.dedup_by_key(|it| std::ptr::from_ref(*it));
        let of_requests =
            || earlier.iter().filter_map(|it| it.kind.request()).flat_map(|it| it.outputs.keys());
        let declared = || {
            operations
                .iter()
                .flat_map(|it| it.outputs.keys().chain(&it.unmapped_outputs))
                .chain(of_requests())
        };
        for (name, span) in activity.outputs_read().filter_map(|(name, span)| Some((name?, span))) {
            if declared().any(|it| it == name)
                || (nearest(name, declared()).is_none() && operations.iter().any(|it| may_give(it, name)))
            {
                continue;
            }
            let hint = binder.problems.suggest(name, declared());
            let hint = if hint.is_empty() {
                "; name it in the `outputs` of the step that does".to_owned()
            } else {
                hint
            };
            // A script may have been edited since the template was stored.
            binder.problems.ambiguous(span, format!("no earlier step gives the output `{name}`{hint}"));
        }
    }
}

/// An operation need not declare its outputs. A script that never spells the name is taken not to give it.
fn may_give(operation: &Operation, output: &str) -> bool {
    match &operation.implementation {
        Some(Executor::Process { file } | Executor::Playbook { file }) => {
            let is_in_name = |it: char| it.is_alphanumeric() || it == '_' || it == '-';
            let spells = |text: String| {
                text.replace("\\n", " ").split(|it| !is_in_name(it)).any(|word| word == output)
            };
            read_text(file, LARGEST_SCRIPT)
                .map_or(operation.outputs.is_empty() && operation.unmapped_outputs.is_empty(), spells)
        }
        other => other.as_ref().is_some_and(Executor::is_request),
    }
}
