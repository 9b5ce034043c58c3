//! Which values follow from sensitive inputs. It goes by names, so it may count too many, and never too few.

use foldhash::HashSet;

use super::{ActivityKind, Parameter, Service};
use crate::tosca::diagnostics::Problems;
use crate::tosca::expr::{Formula, Function, Kind, Query, Reference};
use crate::value::{Text, Value};

/// Some inputs, with the inputs of workflows, the properties and the attributes that are made from them.
#[derive(Clone, Default)]
pub struct Dependents {
    inputs: HashSet<Text>,
    fields: HashSet<Text>,
}

impl Dependents {
    pub(super) fn of(inputs: impl Iterator<Item = Text>, service: &Service) -> Self {
        let mut found = Self { inputs: inputs.collect(), fields: HashSet::default() };
        let mut known = 0;
        while known < found.inputs.len() + found.fields.len() {
            known = found.inputs.len() + found.fields.len();
            for (name, formula) in
                fields(service, false).chain(fields(service, true)).chain(assignments(service))
            {
                if found.is_read_by(formula) {
                    // A capability's is `capability.name`.
                    found.fields.extend([name.clone(), name.rsplit('.').next().unwrap_or(name).into()]);
                }
            }
            let calls = service.activities().filter_map(|it| it.kind.workflow_call()).map(|it| &it.inputs);
            for (name, Parameter { value, .. }) in
                calls.chain(service.workflows.values().map(|it| &it.inputs)).flatten()
            {
                if value.as_ref().is_some_and(|it| found.is_read_by(it)) {
                    found.inputs.insert(name.clone());
                }
            }
        }
        found
    }

    pub fn has_input(&self, name: &str) -> bool {
        self.inputs.contains(name)
    }

    pub fn is_read_by(&self, formula: &Formula) -> bool {
        self.first_read_by(formula, false).is_some()
    }

    /// For an expression of a sender's, which may also put a name together.
    pub fn may_be_read_by(&self, formula: &Formula) -> bool {
        self.first_read_by(formula, true).is_some()
    }

    fn first_read_by<'a>(&self, formula: &'a Formula, distrusts: bool) -> Option<&'a Formula> {
        if self.inputs.is_empty() {
            return None;
        }
        let names_field = |word: &Formula| match word.as_text() {
            Some(name) => self.fields.contains(name),
            None => distrusts && word.as_value().is_none() && !self.fields.is_empty(),
        };
        let reads = match &formula.kind {
            Kind::Read(Reference::Query(Query::Input), words) => {
                words.first().and_then(Formula::as_text).is_none_or(|name| self.inputs.contains(name))
            }
            Kind::Read(Reference::Named(path), _) => path.iter().any(|name| self.fields.contains(name)),
            Kind::Read(Reference::Query(Query::Follow | Query::Property | Query::Attribute), words)
            | Kind::Call(Function::Index, words) => words.iter().skip(1).any(names_field),
            _ => false,
        };
        reads.then_some(formula).or_else(|| formula.parts().find_map(|it| self.first_read_by(it, distrusts)))
    }
}

impl Service {
    /// The texts in the values of the sensitive inputs that the bundle holds.
    pub fn stored_secrets(&self) -> Vec<Text> {
        let inputs = self.inputs.values().filter(|it| it.is_sensitive && !it.is_unstored);
        let (mut open, mut texts): (Vec<&Value>, _) = (inputs.flat_map(|it| &it.value).collect(), Vec::new());
        while let Some(value) = open.pop() {
            match value {
                Value::List(items) => open.extend(items.iter()),
                Value::Map(entries) => open.extend(entries.values()),
                Value::Null | Value::Bool(_) => {}
                other => texts.push(other.to_string().into()),
            }
        }
        texts
    }

    /// What is stored or replayed must not depend on a secret that is not stored.
    pub(super) fn check_unstored_inputs(&self, problems: &mut Problems) {
        let mut check = |place: &str, formula: &Formula| {
            if let Some(read) = self.unstored.first_read_by(formula, false) {
                problems.error(read.span, format!("{place} {NEVER_STORED}"));
            }
        };
        if self.unstored.inputs.is_empty() {
            return;
        }
        fields(self, true).chain(assignments(self)).for_each(|(_, it)| check("an attribute", it));
        for activity in self.activities() {
            for expression in activity.kind.expressions() {
                check("a condition or a text", expression);
            }
        }
        for it in &self.selections {
            check("a selection", &it.formula);
        }
        for requirement in self.nodes.values().flat_map(|it| &it.requirements) {
            for it in &requirement.filters {
                check("a node filter", it);
            }
            if let super::Candidates::Selection(selection) = &requirement.candidates {
                check("a selection", selection);
            }
        }
        for policy in &self.policies {
            policy.triggers.iter().flat_map(|it| &it.condition).for_each(|it| check("a condition", it));
            let entity = &self.entities[policy.entity];
            let class = self.class_of(policy.entity);
            let built_in = class
                .lineage
                .iter()
                .map(|it| &self.classes[*it])
                .filter(|it| it.name.starts_with("cuelight."));
            let settings = built_in
                .flat_map(|it| it.properties.keys())
                .filter(|it| !ADDRESSES.contains(&&***it))
                .filter_map(|name| entity.property(class, name));
            settings.for_each(|it| check("a guard or a timer", it));
        }
        for workflow in self.workflows.values() {
            let filters = workflow.steps.values().flat_map(|it| &it.filter);
            filters
                .chain(workflow.preconditions.iter().map(|it| &it.condition))
                .for_each(|it| check("a condition", it));
        }
    }
}

/// The settings that only say how another service is reached. No decision depends on them.
const ADDRESSES: [&str; 7] = ["url", "prometheus", "http", "slack", "teams", "pagerduty", "signature"];

pub(super) const NEVER_STORED: &str = "cannot use a sensitive input from the environment, which is never stored; pass it to an operation, or give it with --inputs";

/// The attributes, or else the properties, that types and entities give a value.
fn fields(service: &Service, are_attributes: bool) -> impl Iterator<Item = (&Text, &Formula)> {
    let declared = service
        .classes
        .iter()
        .flat_map(move |it| if are_attributes { &it.attributes } else { &it.properties });
    let assigned = service
        .entities
        .iter()
        .flat_map(move |it| if are_attributes { &it.attributes } else { &it.properties });
    declared
        .filter_map(|(name, field)| Some((name, field.default.as_deref()?)))
        .chain(assigned.map(|(name, it)| (name, &**it)))
}

/// What the activity `set` writes.
fn assignments(service: &Service) -> impl Iterator<Item = (&Text, &Formula)> {
    let sets = service.activities().filter(|it| matches!(it.kind, ActivityKind::Set(_)));
    sets.filter_map(|it| it.kind.inputs())
        .flatten()
        .filter_map(|(name, it)| Some((name, it.value.as_deref()?)))
}
