//! An expression as text, which reads back as the same tree.

use std::fmt::{self, Display, Formatter, Write};

use super::formula::is_true;
use super::signatures::{Callee, Parameter, Signature};
use super::syntax::is_literal;
use super::{Formula, Function, Kind, Query, Reference, Window};
use crate::value::{Arithmetic, Operator, Text, Value, spoken_time};

/// How tightly an expression binds. One that binds less than its place needs gets brackets.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Any,
    All,
    Negation,
    Comparison,
    Sum,
    Product,
    Literal,
    Path,
}

struct At<'a>(&'a Formula, Level);
struct Key<'a>(&'a str);

impl Display for Formula {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Value(value) => constant(value, out),
            Kind::Unset => out.write_str("null"),
            Kind::Event(path) if path.is_empty() => out.write_str("event()"),
            Kind::Event(path) => write!(out, "event:{}", keys(path)),
            Kind::Read(Reference::Named(path), _) => match path.split_first() {
                Some((first, rest)) if is_reserved(first) => {
                    write!(out, "`{first}`")?;
                    rest.iter().try_for_each(|key| write!(out, ".{}", Key(key)))
                }
                _ => out.write_str(&keys(path)),
            },
            Kind::Read(Reference::Query(query), arguments) => self::query(*query, arguments, out),
            Kind::Call(function, arguments) => self::function(*function, arguments, out),
            Kind::All(parts) => between(parts.iter().map(|it| At(bare(it), Level::Negation)), " & ", out),
            Kind::Any(parts) => between(parts.iter().map(|it| At(bare(it), Level::All)), " | ", out),
            Kind::Not(inner) => write!(out, "!{}", At(bare(inner), Level::Literal)),
            Kind::Test(test) => {
                let sign =
                    if test.operator.compares() { test.operator.symbol() } else { test.operator.name() };
                let sign = if test.operator == Operator::ValidValues { "in" } else { sign };
                write!(out, "{} {sign} {}", At(&test.subject, Level::Sum), At(&test.operand, Level::Sum))
            }
        }
    }
}

impl Formula {
    /// A condition as a person would write it.
    pub fn as_written(&self) -> String {
        bare(self).to_string()
    }
}

impl Display for At<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let level = match &self.0.kind {
            Kind::Any(_) => Level::Any,
            Kind::All(_) => Level::All,
            Kind::Not(_) => Level::Negation,
            Kind::Test(_) => Level::Comparison,
            Kind::Read(Reference::Query(Query::IsA), parts) if is_infix_is_a(parts) => Level::Comparison,
            Kind::Call(Function::Arithmetic(operation), parts) => {
                infix_level(*operation, parts).unwrap_or(Level::Path)
            }
            Kind::Value(_) | Kind::Unset => Level::Literal,
            _ => Level::Path,
        };
        if level < self.1 { write!(out, "({})", self.0) } else { self.0.fmt(out) }
    }
}

impl Display for Key<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if is_simple(self.0) { out.write_str(self.0) } else { write!(out, "`{}`", self.0.replace('`', "``")) }
    }
}

fn is_simple(key: &str) -> bool {
    key.split('-')
        .all(|part| !part.is_empty() && part.chars().all(|it| it.is_ascii_alphanumeric() || it == '_'))
}

/// Whether a name that begins an expression would be read as something else.
fn is_reserved(name: &str) -> bool {
    let is_word = matches!(name, "not" | "SELF" | "event")
        || name.starts_with("is_a")
        || Signature::named(name).is_some_and(|it| it.needs_no_arguments() && name.contains('_'));
    is_simple(name) && (is_word || is_literal(name) || name.starts_with(|first: char| first.is_ascii_digit()))
}

fn is_infix_is_a(arguments: &[Formula]) -> bool {
    arguments.last().and_then(Formula::as_text).is_some()
}

fn infix_level(operation: Arithmetic, operands: &[Formula]) -> Option<Level> {
    let is_over_selection = matches!(
        operands.first()?.as_query(),
        Some((Query::Nodes | Query::GroupMembers | Query::Outgoing | Query::Incoming, _))
    );
    let level =
        if matches!(operation, Arithmetic::Add | Arithmetic::Subtract) { Level::Sum } else { Level::Product };
    (operands.len() > 1 && !is_over_selection).then_some(level)
}

/// A condition without the `= true` that reading it back adds.
fn bare(condition: &Formula) -> &Formula {
    match &condition.kind {
        Kind::Test(test) if test.operator == Operator::Equal && is_true(&test.operand) => {
            match test.subject.kind {
                Kind::All(_) | Kind::Any(_) | Kind::Not(_) | Kind::Test(_) => condition,
                _ => &test.subject,
            }
        }
        _ => condition,
    }
}

fn keys(path: &[Text]) -> String {
    path.iter().map(|key| Key(key).to_string()).collect::<Vec<_>>().join(".")
}

fn between(
    parts: impl Iterator<Item = impl Display>,
    separator: &str,
    out: &mut Formatter<'_>,
) -> fmt::Result {
    parts
        .enumerate()
        .try_for_each(|(index, part)| write!(out, "{}{part}", if index == 0 { "" } else { separator }))
}

fn constant(value: &Value, out: &mut Formatter<'_>) -> fmt::Result {
    match value {
        Value::Plain(text) if is_literal(text) => out.write_str(text),
        Value::Text(_) | Value::Plain(_) | Value::Entity(_) => {
            write!(out, "'{}'", value.to_string().replace('\'', "''"))
        }
        other => other.fmt(out),
    }
}

fn function(function: Function, arguments: &[Formula], out: &mut Formatter<'_>) -> fmt::Result {
    match function {
        Function::List => {
            out.write_char('[')?;
            between(arguments.iter(), ", ", out)?;
            out.write_char(']')
        }
        Function::Map => {
            let entry = |pair: &[Formula]| match pair[0].as_value() {
                Some(Value::Text(_)) => format!("{}: {}", pair[0], pair[1]),
                _ => format!("({}): {}", pair[0], pair[1]),
            };
            write!(out, "{{{}}}", arguments.chunks_exact(2).map(entry).collect::<Vec<_>>().join(", "))
        }
        Function::Arithmetic(operation) => {
            let Some(level) = infix_level(operation, arguments) else {
                return call(Callee::Function(function), arguments, out);
            };
            // `5 % -3` would begin with a percentage.
            let tighter = match level {
                _ if operation == Arithmetic::Remainder
                    && arguments.iter().any(|it| it.to_string().starts_with('-')) =>
                {
                    Level::Path
                }
                Level::Sum => Level::Product,
                _ => Level::Literal,
            };
            between(arguments.iter().map(|it| At(it, tighter)), &format!(" {} ", operation.symbol()), out)
        }
        _ => call(Callee::Function(function), arguments, out),
    }
}

fn query(query: Query, arguments: &[Formula], out: &mut Formatter<'_>) -> fmt::Result {
    match (query, arguments) {
        (Query::This, _) => out.write_char('.'),
        (Query::Subject, []) => out.write_str("$value"),
        (Query::Holder, _) => out.write_str("SELF"),
        (Query::Windowed(Window { period, evaluations, method }), [condition]) => {
            write!(out, "{condition} ({} over {evaluations} × {})", method.name(), spoken_time(period))
        }
        (Query::IsA, [entity, name]) if is_infix_is_a(arguments) => {
            write!(out, "{} is_a {}", At(entity, Level::Sum), word(name))
        }
        (Query::Follow, [start, words @ ..]) => path(start, words, words.len(), out),
        (Query::Attribute, [start, words @ ..]) => {
            let is_step = |word: &Formula| {
                word.as_text().is_some_and(|it| it.chars().all(|it| it.is_ascii_uppercase()))
            };
            // Where the colon stands makes no difference to the tree, only to the reader.
            let after_steps = words.iter().rposition(is_step).map_or(0, |last| last + 2);
            let can_follow_colon = |at: &usize| words[*at].as_text().is_some();
            match (after_steps..words.len()).chain((0..words.len()).rev()).find(can_follow_colon) {
                Some(colon) => path(start, words, colon, out),
                None => call(Callee::Query(query), arguments, out),
            }
        }
        _ => call(Callee::Query(query), arguments, out),
    }
}

fn path(start: &Formula, words: &[Formula], colon: usize, out: &mut Formatter<'_>) -> fmt::Result {
    let is_this = matches!(start.as_query(), Some((Query::This, _)));
    At(start, Level::Path).fmt(out)?;
    words.iter().enumerate().try_for_each(|(index, word)| match word.as_text() {
        Some(key) if index == colon => write!(out, ":{}", Key(key)),
        Some(key) if index == 0 && is_this && is_reserved(key) => write!(out, "`{key}`"),
        Some(key) if index == 0 && is_this => Key(key).fmt(out),
        Some(key) => write!(out, ".{}", Key(key)),
        None => write!(out, "[{word}]"),
    })
}

/// An argument in whose place a bare word stands for itself.
fn word(argument: &Formula) -> String {
    let is_bare = |text: &str| text.split(['.', ':']).all(is_simple) && !text.starts_with("event:");
    match argument.as_text() {
        Some(text)
            if is_bare(text)
                && (text.parse::<usize>().is_ok()
                    || !is_reserved(text.split(['.', ':']).next().unwrap_or(text))) =>
        {
            text.to_string()
        }
        None if is_bare(&argument.to_string())
            && !matches!(argument.as_query(), Some((Query::Holder, _))) =>
        {
            format!("({argument})")
        }
        _ => argument.to_string(),
    }
}

fn call(callee: Callee, arguments: &[Formula], out: &mut Formatter<'_>) -> fmt::Result {
    let Some(signature) = Signature::of(callee) else { return Ok(()) };
    let argument = |(position, argument): (usize, &Formula)| match signature.parameter(position) {
        Parameter::Value => argument.to_string(),
        Parameter::Word => word(argument),
        Parameter::Condition => bare(argument).to_string(),
    };
    write!(out, "{}(", signature.name)?;
    between(arguments.iter().enumerate().map(argument), ", ", out)?;
    out.write_char(')')
}
