//! Condition clauses and constraint lists in YAML.

use super::values::dollar_name;
use super::{Syntax, is_call};
use crate::tosca::expr::{Formula, Kind};
use crate::tosca::yaml::Node;
use crate::value::{Operator, Value};

impl Syntax<'_> {
    /// A condition in any of its forms: a list, a map, a function or text.
    pub fn clause(&mut self, node: &Node) -> Formula {
        Formula::connected(node.span, Kind::All, self.parts(node))
    }

    /// The constraints on one value: a list of them, one, or a bare value, which means `equal`.
    pub fn constraints(&mut self, node: &Node) -> Vec<(Operator, Formula)> {
        let is_constraint = |item: &Node| item.pairs().is_some() && !is_call(item);
        let items = match node.items() {
            Some(items) if items.len() < 2 || items.iter().any(is_constraint) => items,
            _ => std::slice::from_ref(node),
        };
        let mut constraints = Vec::new();
        for item in items {
            let Some(pairs) = item.pairs().filter(|_| is_constraint(item)) else {
                constraints.push((Operator::Equal, self.value(item)));
                continue;
            };
            for (key, operand) in pairs {
                let name = key.text().map_or("", |name| name);
                match Operator::named(name) {
                    Some(operator) => constraints.push((operator, self.value(operand))),
                    None => self.problems.unknown(key.span, "operator", name, Operator::names()),
                }
            }
        }
        constraints
    }

    /// The items of a list, or the entries of a map, each as a clause.
    fn parts(&mut self, node: &Node) -> Vec<Formula> {
        if let Some(items) = node.items() {
            items.iter().map(|item| self.clause(item)).collect()
        } else if let Some(pairs) = node.pairs() {
            pairs.iter().map(|(key, value)| self.entry(key, value)).collect()
        } else if node.is_null() {
            self.problems.error(node.span, "a condition is missing here");
            Vec::new()
        } else {
            let formula = self.text(node);
            if formula.as_value().is_some_and(|it| !matches!(it.settled(), Value::Bool(_))) {
                self.problems.error(
                    node.span,
                    format!(
                        "`{formula}` alone is no condition; say what to compare with it, as in \"cpu > 50\""
                    ),
                );
                return vec![Formula::unset(node.span)];
            }
            vec![formula.into_condition()]
        }
    }

    fn entry(&mut self, key: &Node, value: &Node) -> Formula {
        use Operator::*;
        let span = value.span;
        let Some(name) = key.text() else {
            let subject = self.value(key);
            return self.assertion(&subject, value);
        };
        let word = name.strip_prefix('$').unwrap_or(name).to_ascii_lowercase();
        let is_connective = matches!(word.as_str(), "and" | "assert" | "or" | "not");
        if let Some(function) = dollar_name(key).filter(|_| !is_connective) {
            return self.call(function, key.span, value).into_condition();
        }
        if value.items().is_some_and(<[_]>::is_empty) || value.pairs().is_some_and(<[_]>::is_empty) {
            self.problems.error(key.span, format!("`{name}` has nothing to test"));
        }
        match (word.as_str(), Operator::named(name)) {
            ("and" | "assert", _) => self.clause(value),
            ("or", _) => Formula::connected(span, Kind::Any, self.parts(value)),
            ("not", _) => self.clause(value).negated(span),
            // These are also plausible names for an attribute.
            (_, None | Some(Length | Pattern | Schema | Matches | Contains)) => {
                self.assertion(&Formula::named(key.span, vec![name.clone()]), value)
            }
            _ => {
                let message = format!("`{name}` needs an attribute to test, as in `cpu: [ {name}: … ]`");
                self.problems.error(key.span, message);
                Formula::unset(span)
            }
        }
    }

    fn assertion(&mut self, subject: &Formula, constraints: &Node) -> Formula {
        let test = |(operator, operand)| Formula::test(subject.clone(), operator, operand);
        let tests: Vec<Formula> = self.constraints(constraints).into_iter().map(test).collect();
        let is_empty_map = |item: &Node| item.pairs().is_some_and(<[_]>::is_empty);
        // With no test the clause would be true of every node.
        if tests.is_empty() && constraints.items().is_some_and(|items| items.iter().any(is_empty_map)) {
            self.problems.error(constraints.span, format!("`{subject}` has nothing to test"));
        }
        Formula::connected(constraints.span, Kind::All, tests)
    }
}
