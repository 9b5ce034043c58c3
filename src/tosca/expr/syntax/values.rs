//! YAML values and function calls as expressions.

use super::Syntax;
use crate::tosca::diagnostics::{Span, nearest};
use crate::tosca::expr::signatures::{Callee, Parameter, Signature};
use crate::tosca::expr::{Formula, Function, Kind, Query};
use crate::tosca::yaml::{self, Node};
use crate::value::{Text, Value};

/// The functions of TOSCA 1.x, which have no `$`.
const OLDER_FUNCTIONS: [&str; 9] = [
    "get_input",
    "get_property",
    "get_attribute",
    "get_nodes_of_type",
    "get_artifact",
    "get_operation_output",
    "concat",
    "join",
    "token",
];
/// Alone, these are as likely to be the variables of a script or of nginx.
const TEXT_WITHOUT_ARGUMENTS: [&str; 7] =
    ["subject", "value", "event", "now", "upstream", "downstream", "alert_active"];

/// Holds a text expression where a string would be taken as it is.
const TEXT_FUNCTION: &str = "expr";

/// Whether the node may be a function call, as opposed to a map that is data.
pub fn is_call(node: &Node) -> bool {
    matches!(node.pairs(), Some([(key, argument)]) if dollar_name(key).or(older_name(key, argument)).is_some())
}

/// A second `$` begins a suffix, which lets one function give several keys of a map.
pub(super) fn dollar_name(node: &Node) -> Option<&str> {
    let written = node.text()?.strip_prefix('$')?;
    let name = written.split('$').next()?;
    let is_name = name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && written.chars().all(|it| it.is_alphanumeric() || "_-.:$".contains(it));
    is_name.then_some(name)
}

fn older_name(key: &Node, argument: &Node) -> Option<&'static str> {
    let name = OLDER_FUNCTIONS.into_iter().find(|known| key.text().is_some_and(|it| **it == **known))?;
    // `{ token: abc }` is a credential, not a call.
    (!matches!(name, "token" | "join") || argument.items().is_some()).then_some(name)
}

impl Syntax<'_> {
    pub fn value(&mut self, node: &Node) -> Formula {
        let span = node.span;
        let kind = match &node.kind {
            yaml::Kind::Null => Kind::Value(Value::Null),
            yaml::Kind::Plain(_) | yaml::Kind::Quoted(_) => match self.bare_call(node) {
                Some(name) => return self.call(name, span, &Node { span, kind: yaml::Kind::Null }),
                None => Kind::Value(self.scalar(node)),
            },
            yaml::Kind::List(items) => {
                Kind::Call(Function::List, items.iter().map(|it| self.value(it)).collect())
            }
            yaml::Kind::Map(pairs) => {
                if let [(key, argument)] = &**pairs
                    && let Some(name) = self.called(key, argument)
                {
                    return self.call(name, key.span, argument);
                }
                Kind::Call(
                    Function::Map,
                    pairs.iter().flat_map(|(key, value)| [self.key(key), self.value(value)]).collect(),
                )
            }
        };
        Formula { span, kind }
    }

    /// A selection: a function, or a text expression.
    pub fn selection(&mut self, node: &Node) -> Formula {
        if node.text().is_some() { self.text(node) } else { self.value(node) }
    }

    fn scalar(&self, node: &Node) -> Value {
        let text = node.text().cloned().unwrap_or_default();
        match node.kind {
            _ if self.dialect.needs_dollar && text.starts_with("$$") => Value::text(&text[1..]),
            yaml::Kind::Plain(_) => Value::Plain(text),
            _ => Value::Text(text),
        }
    }

    fn key(&mut self, key: &Node) -> Formula {
        if self.dialect.needs_dollar && dollar_name(key).is_some() {
            self.problems.error(
                key.span,
                "a function is the only key of its map; write `$$` for a key that begins with `$`",
            );
        }
        if key.text().is_some() {
            Formula::value(key.span, self.scalar(key)).into_word()
        } else {
            self.value(key)
        }
    }

    /// Before TOSCA 2.0 a string such as `$HOME` is text.
    fn bare_call<'n>(&self, node: &'n Node) -> Option<&'n str> {
        let is_ours = |name: &str| {
            matches!(node.kind, yaml::Kind::Plain(_))
                && !TEXT_WITHOUT_ARGUMENTS.contains(&name)
                && Signature::named(name).is_some_and(|it| it.needs_no_arguments())
        };
        dollar_name(node).filter(|name| self.dialect.needs_dollar || is_ours(name))
    }

    /// The function that a map's only key names.
    fn called<'n>(&mut self, key: &'n Node, argument: &Node) -> Option<&'n str> {
        let written: &Text = key.text()?;
        let is_known = |name: &&str| Signature::named(name).is_some() || *name == TEXT_FUNCTION;
        let meant = match (dollar_name(key), older_name(key, argument)) {
            (Some(name), _) if self.dialect.needs_dollar || is_known(&name) => return Some(name),
            (_, Some(name)) if !self.dialect.needs_dollar => return Some(name),
            (Some(name), _) => nearest(name, Signature::names()).map(|it| format!("${it}")),
            (_, Some(name)) => Some(format!("${name}")),
            _ => nearest(written, OLDER_FUNCTIONS)
                .filter(|it| it.len() > 6 && written.len() > 5)
                .map(str::to_owned),
        };
        self.problems.warning(
            key.span,
            format!("`{written}` is no function, so this is a map; did you mean `{}`?", meant?),
        );
        None
    }

    pub(super) fn call(&mut self, name: &str, name_span: Span, argument: &Node) -> Formula {
        let span = argument.span;
        let arguments = argument.one_or_many();
        if name == TEXT_FUNCTION {
            return self.text(if let [only] = arguments { only } else { argument });
        }
        let Some(signature) = self.signature(name, name_span, arguments.len()) else {
            return Formula::unset(span);
        };
        if let (Callee::Query(reading @ (Query::Property | Query::Attribute)), [only]) =
            (signature.callee, arguments)
            && only.text().is_some_and(|text| text.contains(':'))
        {
            return self.text_path(only, reading);
        }
        let mut formulas: Vec<Formula> = Vec::new();
        for (position, node) in arguments.iter().enumerate() {
            formulas.push(match (signature.parameter(position), signature.callee, formulas.as_slice()) {
                (Parameter::Condition, ..) => self.clause(node),
                // After a selection, a string is what to read on each member.
                (_, Callee::Function(function), [first])
                    if function.aggregates() && !first.is_constant() && is_wordy(node) =>
                {
                    self.text(node)
                }
                _ => self.value(node),
            });
        }
        signature.call(span, formulas, self.problems)
    }

    fn text_path(&mut self, node: &Node, reading: Query) -> Formula {
        let path = self.text(node);
        match path.as_query() {
            Some((Query::Attribute, arguments)) => Formula::query(path.span, reading, arguments.to_vec()),
            _ => path,
        }
    }

    /// `None` for a function that is not Cuelight's, which is reported.
    pub(super) fn signature(&mut self, name: &str, span: Span, arguments: usize) -> Option<Signature> {
        let declared =
            self.dialect.functions.and_then(|all| all.get(name.rsplit(':').next().unwrap_or(name)));
        let meant = || nearest(name, Signature::names());
        match (declared, Signature::named(name)) {
            (Some(counts), _) if !counts.iter().any(|count| count.contains(&arguments)) => {
                self.problems.error(span, format!("no signature of `{name}` takes {arguments} arguments"));
            }
            (Some(_), _) => self
                .problems
                .unsupported(span, format!("`{name}` is a custom function, and those are not run")),
            (None, Some(signature)) => return Some(signature),
            // TOSCA 2.0 lets a template rely on a function that only some orchestrator has.
            _ if self.dialect.needs_dollar && meant().is_none() => {
                self.problems.unsupported(
                    span,
                    format!("Cuelight has no function `{name}`; {}", advice(name, arguments)),
                );
            }
            _ => self.problems.unknown(span, "function", name, Signature::names()),
        }
        None
    }
}

/// Text that is no number, size or date.
fn is_wordy(node: &Node) -> bool {
    node.text().is_some_and(|text| !super::is_literal(text) && !text.starts_with(['+', '$']))
}

fn advice(unknown: &str, arguments: usize) -> String {
    match Signature::names().find(|known| known.starts_with(unknown) && unknown.len() > 3) {
        Some(meant) => format!("did you mean `${meant}`?"),
        None if arguments == 0 => format!(
            "write `{{ $get_attribute: [ SELF, {unknown} ] }}` for an attribute, or `$${unknown}` for text"
        ),
        None => "the manual lists those that it has".to_owned(),
    }
}
