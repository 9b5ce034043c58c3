//! The properties of Cuelight's own policy types, which the template alone must decide.

use crate::graph::{Binder, Graph, TextExpression};
use crate::tosca::diagnostics::{Problems, Span};
use crate::tosca::expr::{Formula, Interpolation};
use crate::tosca::template::Policy;
use crate::value::{Text, Value, parse_duration};

pub struct Settings<'a, 'b> {
    pub policy: &'a Policy,
    pub graph: &'a Graph,
    pub binder: &'a mut Binder<'b>,
}

pub fn is_of_type(graph: &Graph, policy: &Policy, name: &str) -> bool {
    graph.service.derives_from_named(graph.service.entities[policy.entity].class, name)
}

pub fn milliseconds(time: &Value) -> Option<i64> {
    parse_duration(&time.to_string()).map(|it| (it.as_secs_f64() * 1e3).round() as i64)
}

pub fn whole(count: &Value) -> Option<usize> {
    if let Value::Int(count) = count { usize::try_from(*count).ok() } else { None }
}

impl<'a> Settings<'a, '_> {
    pub fn get(&mut self, name: &str) -> Option<&'a Value> {
        self.graph
            .service
            .class_of(self.policy.entity)
            .properties
            .get(name)
            .filter(|it| !it.hides_setting)?;
        let value = self.graph.fixed_property(self.policy.entity, self.binder.name_id(name));
        if value.is_none() {
            self.refuse(name, format!("`{name}` cannot follow attributes; give a constant or an input"));
        }
        value.filter(|it| !it.is_null())
    }

    /// A property, or a part of one.
    pub fn at(&mut self, path: &[&str]) -> Option<&'a Value> {
        let keys: Vec<Text> = path.iter().skip(1).map(|it| Text::from(*it)).collect();
        self.get(path.first()?)?.at(&keys)
    }

    pub fn span_at(&self, path: &[&str]) -> Span {
        path.first().map_or(self.policy.span, |name| self.span(name))
    }

    pub fn refuse_at(&mut self, path: &[&str], message: String) {
        self.binder.problems.error(self.span_at(path), message);
    }

    /// Whether the template gives it, although that may be by an input that has no value here.
    pub fn has(&self, name: &str) -> bool {
        let service = &self.graph.service;
        let entity = self.policy.entity;
        let formula = service.entities[entity].property(service.class_of(entity), name);
        formula.is_some_and(|it| !it.as_value().is_some_and(Value::is_null))
    }

    /// The one of these properties that is given. Several are an error.
    pub fn one_of(&mut self, names: &[&'static str]) -> Option<&'static str> {
        let given: Vec<&str> = names.iter().copied().filter(|it| self.has(it)).collect();
        if let [first, second, ..] = given[..] {
            self.refuse(second, format!("give `{first}` or `{second}`, not both"));
        }
        given.first().copied()
    }

    pub fn name(&self) -> Text {
        self.graph.name_of(self.policy.entity).clone()
    }

    pub fn text_at(&mut self, path: &[&str]) -> Option<Text> {
        self.at(path).map(|it| it.to_string().into())
    }

    pub fn texts(&mut self, name: &str) -> Vec<Text> {
        self.get(name).map_or(&[][..], Value::as_slice).iter().map(|it| it.to_string().into()).collect()
    }

    /// Those of a property that is a map.
    pub fn keys(&mut self, name: &str) -> Vec<Text> {
        if let Some(Value::Map(entries)) = self.get(name) {
            entries.keys().cloned().collect()
        } else {
            Vec::new()
        }
    }

    /// Empty where a sensitive input gives it, and has not been read. It is never shown, as it may hold a secret.
    pub fn address(&mut self, path: &[&str]) -> Text {
        let address = self.text_at(path).unwrap_or_default();
        let is_sound =
            url::Url::parse(address.trim()).is_ok_and(|it| matches!(it.scheme(), "http" | "https"));
        if !address.is_empty() && !is_sound {
            self.refuse_at(
                path,
                format!("`{}` is an address that begins with http:// or https://", path.join(".")),
            );
        }
        address.trim().into()
    }

    pub fn expression(&mut self, path: &[&str]) -> Option<Formula> {
        let text = self.at(path)?.to_string();
        let parsed = TextExpression::parse(&text)
            .map_err(|fault| self.refuse_at(path, format!("`{}`, {fault}", path.join("."))));
        parsed.ok().map(TextExpression::into_formula)
    }

    pub fn interpolation(&mut self, path: &[&str]) -> Option<Interpolation> {
        let parsed = TextExpression::parse_interpolation(&self.text_at(path)?);
        parsed.map_err(|fault| self.refuse_at(path, format!("`{}`, {fault}", path.join(".")))).ok()
    }

    /// An expression in a property has no place in a file, so its problems are reported at the property.
    pub fn reporting_at<T>(&mut self, path: &[&str], bind: impl FnOnce(&mut Self) -> T) -> T {
        let mut problems = Problems::default();
        std::mem::swap(&mut problems, self.binder.problems);
        let bound = bind(self);
        self.binder.finish();
        std::mem::swap(&mut problems, self.binder.problems);
        let span = self.span_at(path);
        let name = path.join(".");
        for problem in problems.iter() {
            self.binder.problems.report(problem.severity, span, format!("`{name}`: {}", problem.message));
        }
        bound
    }

    pub fn time(&mut self, name: &str) -> Option<i64> {
        self.get(name).and_then(milliseconds)
    }

    pub fn flag(&mut self, name: &str) -> Option<bool> {
        self.get(name).map(|it| *it == Value::Bool(true))
    }

    pub fn text(&mut self, name: &str) -> Option<&'a str> {
        self.get(name).and_then(Value::as_text)
    }

    /// Where the property is written, if it is.
    pub fn place(&self, name: &str) -> Option<Span> {
        let service = &self.graph.service;
        let entity = self.policy.entity;
        service.entities[entity].property(service.class_of(entity), name).map(|it| it.span)
    }

    pub fn span(&self, name: &str) -> Span {
        self.place(name).unwrap_or(self.policy.span)
    }

    pub fn refuse(&mut self, name: &str, message: String) {
        self.binder.problems.error(self.span(name), message);
    }
}
