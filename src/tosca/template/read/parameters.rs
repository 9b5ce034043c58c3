//! The template's inputs, with the values given for them, and its outputs.

use std::sync::Arc;

use super::Reader;
use super::fields::{DEFINITION_KEYS, value_in};
use crate::tosca::diagnostics::{Severity, Span};
use crate::tosca::template::environment::variable_of;
use crate::tosca::template::{Input, Output};
use crate::tosca::yaml::{self, Node};
use crate::value::{Secrets, Value};

impl Reader<'_> {
    pub(super) fn inputs(&mut self, section: Option<&Node>, missing_input: Option<Severity>) {
        let file = self.files.inputs.map(|file| yaml::parse(self.files.text(file), file, self.problems));
        let is_unreadable = matches!(file, Some(None));
        let file = file.flatten();
        let entries = self.entries(section);
        for entry in entries.iter().copied() {
            self.check_keys(entry.body, &DEFINITION_KEYS);
            let ty = self.declared_type(entry.body, None);
            let default = value_in(entry.body);
            let given = file.as_ref().and_then(|it| it.get(entry.name)).filter(|it| !it.is_null());
            let [default_value, given_value] =
                [default, given].map(|it| it.and_then(|it| self.constant(it, ty)));
            let is_marked = self.is_sensitive(entry.body);
            self.look_in_environment(entry, &entries, is_marked, given.is_some());
            let from_environment = self.files.bundle.environment.get(entry.name).cloned();
            let is_unstored = from_environment == Some(None);
            let is_sensitive = is_marked || is_unstored;
            if is_sensitive {
                let secrets = Arc::make_mut(&mut self.service.secrets);
                if let Some(it) = given.or(default) {
                    add_texts(it, secrets);
                }
                // Its type may spell it otherwise, as `7` for `007`.
                given_value
                    .iter()
                    .chain(default_value.iter().filter(|_| given.is_none()))
                    .for_each(|it| secrets.add(it));
            }
            let is_missing = self.is_required(entry.body).unwrap_or(true)
                && given.or(default).is_none()
                && from_environment.is_none();
            if let Some(severity) = missing_input.filter(|_| is_missing && !is_unreadable) {
                let message = format!(
                    "the input `{}` has no value; give one with --inputs, or in {}",
                    entry.name,
                    variable_of(entry.name)
                );
                self.problems.report(severity, entry.span, message);
            }
            let value = match from_environment {
                Some(stored) => self.value_from_environment(entry, stored, ty, is_sensitive),
                None => given_value.or(default_value),
            };
            self.service.inputs.insert(
                entry.name.clone(),
                Input {
                    span: given.or(default).map_or(entry.span, |it| it.span),
                    ty,
                    value,
                    is_sensitive,
                    is_unstored,
                },
            );
        }
        if let Some(section) = section.filter(|_| missing_input.is_some()) {
            self.report_unused_variables(Span { end: section.span.start, ..section.span });
        }
        if let Some(file) = &file {
            yaml::check_inputs(self.files.text(file.span.file), file, self.problems);
        }
        for given in self.entries(file.as_ref()) {
            if !self.service.inputs.contains_key(given.name) {
                self.problems.unknown(given.span, "input", given.name, self.service.inputs.keys());
            }
        }
    }

    pub(super) fn outputs(&mut self, section: Option<&Node>) {
        for entry in self.entries(section) {
            let mut value = Some(entry.body);
            if entry.body.pairs().is_some() && !crate::tosca::expr::is_call(entry.body) {
                self.check_keys(entry.body, &DEFINITION_KEYS);
                self.refuse_sensitive_mark(entry.body);
                value = value_in(entry.body).or_else(|| self.require(entry, "value"));
            }
            let Some(value) = value else { continue };
            let output = Output {
                description: entry.body.get("description").and_then(Node::text).cloned().unwrap_or_default(),
                ty: self.declared_type(entry.body, None),
                value: self.syntax(value).value(value),
            };
            self.service.outputs.insert(entry.name.clone(), output);
        }
    }
}

/// As written, so that a secret which does not fit its type is masked too.
fn add_texts(node: &Node, secrets: &mut Secrets) {
    if let Some(text) = node.text() {
        secrets.add(&Value::Plain(text.clone()));
    }
    let values = node.pairs().unwrap_or_default().iter().map(|(_, value)| value);
    node.items().unwrap_or_default().iter().chain(values).for_each(|it| add_texts(it, secrets));
}
