//! The properties of Cuelight's own policy types, which the template alone must decide.

use crate::graph::{Binder, Graph};
use crate::tosca::diagnostics::Span;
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
        let (service, entity) = (&self.graph.service, self.policy.entity);
        service.entities[entity].property(service.class_of(entity), name).map(|it| it.span)
    }

    pub fn span(&self, name: &str) -> Span {
        self.place(name).unwrap_or(self.policy.span)
    }

    pub fn refuse(&mut self, name: &str, message: String) {
        self.binder.problems.error(self.span(name), message);
    }
}
