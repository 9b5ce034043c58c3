//! Condition clauses and constraint lists in YAML.

use super::{Formula, Kind, Reference, is_call, read_value, text};
use crate::source::{Problems, Span};
use crate::value::Operator;
use crate::yaml::Node;

const WINDOW_KEYS: [&str; 3] = ["period", "evaluations", "method"];

/// A trigger's `condition`, in any of its forms.
pub fn read_condition(node: &Node, problems: &mut Problems) -> Formula {
    let wrapper = ["constraint", "constraints"].into_iter().find(|key| node.get(key).is_some());
    let (Some(wrapper), Some(pairs)) = (wrapper, node.pairs()) else {
        return clause(node, problems);
    };
    let mut parts = Vec::new();
    for (key, value) in pairs {
        match key.text().map_or("", |name| name) {
            name if name == wrapper => parts.push(clause(value, problems)),
            name if WINDOW_KEYS.contains(&name) => {
                problems.unsupported(
                    key.span,
                    format!("`{name}` is not supported: a condition tests current values"),
                );
            }
            name => problems.unknown(key.span, "key", name, WINDOW_KEYS),
        }
    }
    all(node.span, parts)
}

/// The constraints on one value: a list of them, one, or a bare value, which means `equal`.
pub fn read_constraints(node: &Node, problems: &mut Problems) -> Vec<(Operator, Formula)> {
    let is_constraint = |item: &Node| item.pairs().is_some() && !is_call(item);
    let items = match node.items() {
        Some(items) if items.len() < 2 || items.iter().any(is_constraint) => items,
        _ => std::slice::from_ref(node),
    };
    let mut constraints = Vec::new();
    for item in items {
        let Some(pairs) = item.pairs().filter(|_| is_constraint(item)) else {
            constraints.push((Operator::Equal, read_value(item, problems)));
            continue;
        };
        for (key, operand) in pairs {
            let name = key.text().map_or("", |name| name);
            match Operator::named(name) {
                Some(operator) => constraints.push((operator, read_value(operand, problems))),
                None => problems.unknown(key.span, "operator", name, Operator::names()),
            }
        }
    }
    constraints
}

fn all(span: Span, mut parts: Vec<Formula>) -> Formula {
    match parts.pop() {
        Some(only) if parts.is_empty() => only,
        last => Formula { span, kind: Kind::All(parts.into_iter().chain(last).collect()) },
    }
}

fn clause(node: &Node, problems: &mut Problems) -> Formula {
    all(node.span, parts(node, problems))
}

/// The items of a list, or the entries of a map, each as a clause.
fn parts(node: &Node, problems: &mut Problems) -> Vec<Formula> {
    if let Some(items) = node.items() {
        items.iter().map(|item| clause(item, problems)).collect()
    } else if let Some(pairs) = node.pairs() {
        pairs.iter().map(|(key, value)| entry(key, value, problems)).collect()
    } else if node.is_null() {
        problems.error(node.span, "a condition is missing here");
        Vec::new()
    } else {
        vec![text::parse(node, problems)]
    }
}

fn entry(key: &Node, value: &Node, problems: &mut Problems) -> Formula {
    let span = value.span;
    let Some(name) = key.text() else {
        return assertion(&read_value(key, problems), value, problems);
    };
    let word = name.strip_prefix('$').unwrap_or(name);
    let is_empty = value.items().is_some_and(<[_]>::is_empty) || value.pairs().is_some_and(<[_]>::is_empty);
    if is_empty {
        problems.error(key.span, format!("`{name}` has nothing to test"));
    }
    let kind = match (word.to_ascii_lowercase().as_str(), Operator::named(word)) {
        ("and" | "assert", _) => return clause(value, problems),
        ("or", _) => Kind::Any(parts(value, problems)),
        ("not", _) => Kind::Not(Box::new(clause(value, problems))),
        (_, Some(operator)) if name.starts_with('$') => match value.items() {
            Some([subject, operand]) => {
                return Formula::test(read_value(subject, problems), operator, read_value(operand, problems));
            }
            _ => invalid(key, format!("`{name}` takes a list of two values"), problems),
        },
        // `length`, `pattern` and `schema` are also plausible names for an attribute.
        (_, Some(operator))
            if !matches!(operator, Operator::Length | Operator::Pattern | Operator::Schema) =>
        {
            let message = format!("`{name}` needs an attribute to test, as in `cpu: [ {name}: … ]`");
            invalid(key, message, problems)
        }
        _ if name.starts_with('$') => {
            let known = Operator::names().chain(["and", "or", "not"]).map(|it| format!("${it}"));
            problems.unknown(key.span, "condition function", name, known);
            Kind::Unset
        }
        _ => {
            let read = Kind::Read(Reference::Named(vec![name.clone()]));
            return assertion(&Formula { span: key.span, kind: read }, value, problems);
        }
    };
    Formula { span, kind }
}

fn assertion(subject: &Formula, constraints: &Node, problems: &mut Problems) -> Formula {
    let test = |(operator, operand)| Formula::test(subject.clone(), operator, operand);
    let tests: Vec<Formula> = read_constraints(constraints, problems).into_iter().map(test).collect();
    // With no test the clause would be true of every node.
    if tests.is_empty()
        && constraints
            .items()
            .is_some_and(|items| items.iter().any(|it| it.pairs().is_some_and(<[_]>::is_empty)))
    {
        problems.error(constraints.span, format!("`{subject}` has nothing to test"));
    }
    all(constraints.span, tests)
}

fn invalid(key: &Node, message: String, problems: &mut Problems) -> Kind<Reference> {
    problems.error(key.span, message);
    Kind::Unset
}
