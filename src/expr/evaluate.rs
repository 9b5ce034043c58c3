//! The value of an expression.

use super::{Expr, Function, Kind, Truth};
use crate::source::Span;
use crate::value::{MAX_VALUE_SIZE, Text, Value};

/// What an expression can see.
pub trait Scope<R> {
    /// `None` when the value is not set.
    fn read(&self, place: &R) -> Option<Value>;

    /// The event's data under a path.
    fn event(&self, _path: &[Text]) -> Option<Value> {
        None
    }
}

/// Why an expression has no value.
#[derive(Debug)]
pub enum Gap {
    Unset,
    Invalid(Span, String),
}

struct Nothing;

impl<R> Scope<R> for Nothing {
    fn read(&self, _: &R) -> Option<Value> {
        None
    }
}

impl<R> Expr<R> {
    pub fn evaluate(&self, scope: &impl Scope<R>) -> Result<Value, Gap> {
        match &self.kind {
            Kind::Value(Value::Null) | Kind::Unset => Err(Gap::Unset),
            Kind::Value(value) => Ok(value.clone()),
            Kind::Read(place) => scope.read(place).ok_or(Gap::Unset),
            Kind::Event(path) => scope.event(path).ok_or(Gap::Unset),
            Kind::Call(function, arguments) => {
                // A collection keeps an unset member as null. Any other function has no result.
                let keeps_gaps = matches!(function, Function::List | Function::Map);
                let values = arguments.iter().map(|argument| match argument.evaluate(scope) {
                    Err(Gap::Unset) if keeps_gaps => Ok(Value::Null),
                    other => other,
                });
                let values = values.collect::<Result<Vec<_>, _>>()?;
                match function.apply(values) {
                    Ok(Value::Null) => Err(Gap::Unset),
                    Ok(value) => Ok(value),
                    Err(message) => Err(Gap::Invalid(self.span, message)),
                }
            }
            Kind::All(_) | Kind::Any(_) | Kind::Not(_) | Kind::Test(_) => {
                match self.judge(scope, &mut Vec::new()) {
                    Truth::Unknown => Err(Gap::Unset),
                    truth => Ok(Value::Bool(truth == Truth::True)),
                }
            }
        }
    }

    /// The value, with everything that it reads taken as unset.
    pub fn evaluate_alone(&self) -> Result<Value, Gap> {
        self.evaluate(&Nothing)
    }
}

impl Function {
    fn apply(self, values: Vec<Value>) -> Result<Value, String> {
        let key = |value: &Value| Text::from(value.to_string());
        match (self, values.as_slice()) {
            (Self::List, _) => Ok(Value::List(values.into())),
            (Self::Map, _) => {
                Ok(values.chunks_exact(2).map(|pair| (key(&pair[0]), pair[1].clone())).collect())
            }
            (Self::Index, [collection, keys @ ..]) => {
                let path: Vec<Text> = keys.iter().map(key).collect();
                Ok(collection.at(&path).cloned().unwrap_or(Value::Null))
            }
            (Self::Concat, parts) => join(parts, ""),
            (Self::Join, [Value::List(parts)]) => join(parts, ""),
            (Self::Join, [Value::List(parts), between]) => join(parts, &between.to_string()),
            (Self::Token, [text, separators, index]) => token(text, separators, index),
            _ => Err("`join` needs a list as its first argument".to_owned()),
        }
    }
}

fn join(parts: &[Value], between: &str) -> Result<Value, String> {
    let mut joined = String::new();
    for (index, part) in parts.iter().enumerate() {
        if part.is_null() {
            return Ok(Value::Null);
        }
        if index > 0 {
            joined.push_str(between);
        }
        joined.push_str(&part.to_string());
        if joined.len() > MAX_VALUE_SIZE {
            return Err(format!("the text grows past the limit of {} MiB", MAX_VALUE_SIZE >> 20));
        }
    }
    Ok(Value::text(&joined))
}

/// Each character of `separators` ends a token. A run of them counts as one.
fn token(text: &Value, separators: &Value, index: &Value) -> Result<Value, String> {
    let Ok(position) = index.to_string().parse::<usize>() else {
        return Err(format!("`token` needs an index from 0, not {}", index.described()));
    };
    let (whole, separators) = (text.to_string(), separators.to_string());
    let mut tokens = whole.split(|it| separators.contains(it)).filter(|it| !it.is_empty());
    tokens.nth(position).map(Value::text).ok_or_else(|| format!("the text has no token {position}"))
}
