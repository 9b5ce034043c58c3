//! The functions that need only their arguments. Null is the result when one of those is missing.

use std::cmp::Ordering;

use super::{EvalError, Expr, Function, Scope};
use crate::value::{Arithmetic, MAX_VALUE_SIZE, Text, Value, ValueSet, length};

impl Function {
    pub(super) fn apply(self, values: Vec<Value>) -> Result<Value, String> {
        let is_list = |value: &Value| matches!(value, Value::List(_) | Value::Entity(_));
        let needs =
            |what: &str, given: &Value| format!("`{}` needs {what}, not {}", self.name(), given.described());
        match (self, values.as_slice()) {
            (Self::List, _) => Ok(Value::List(values.into())),
            (Self::Map, _) => {
                Ok(values.chunks_exact(2).map(|pair| (key(&pair[0]), pair[1].clone())).collect())
            }
            (Self::Index, [collection, keys @ ..]) => Ok(index(collection, keys).unwrap_or(Value::Null)),
            (Self::Concat, [_, ..]) if values.iter().all(|it| matches!(it, Value::List(_))) => {
                let all = Value::List(
                    values.iter().flat_map(Value::as_slice).take(MAX_VALUE_SIZE).cloned().collect(),
                );
                if all.is_within_limits() { Ok(all) } else { Err(too_large()) }
            }
            (Self::Concat, parts) => join(parts, ""),
            (Self::Join, [Value::List(parts)]) => join(parts, ""),
            (Self::Join, [Value::List(parts), between]) => join(parts, &between.to_string()),
            (Self::Token, [text, separators, index]) => token(text, separators, index),
            (Self::Length, [value]) => length(value).ok_or_else(|| needs("a text, a list or a map", value)),
            (Self::Count, [value]) if is_list(value) => Ok(Value::Int(value.as_slice().len() as i64)),
            (Self::Union | Self::Intersection, [first, others @ ..]) => {
                match values.iter().find(|it| !is_list(it)) {
                    Some(other) => Err(needs("lists", other)),
                    None if self == Self::Union => {
                        Ok(Value::distinct(values.iter().flat_map(Value::as_slice), |_| true))
                    }
                    None => {
                        let others: Vec<ValueSet<'_>> =
                            others.iter().map(|it| it.as_slice().iter().collect()).collect();
                        Ok(Value::distinct(first.as_slice().iter(), |entry| {
                            others.iter().all(|it| it.contains(entry))
                        }))
                    }
                }
            }
            (_, [Value::List(entries)]) if self.aggregates() => self.combine(entries),
            (Self::Arithmetic(_) | Self::Average | Self::Min | Self::Max, _) => self.combine(&values),
            // The standard rounds a half down.
            (Self::Round, [number]) => number.rounded(|it| (it - 0.5).ceil()),
            (Self::Floor, [number]) => number.rounded(f64::floor),
            (Self::Ceil, [number]) => number.rounded(f64::ceil),
            (Self::Xor, [a, b]) => Ok(Value::Bool(a != b)),
            (Self::FromJson, [Value::Text(text) | Value::Plain(text)]) => {
                Ok(Value::from_json(text).ok().filter(Value::is_within_limits).unwrap_or(Value::Null))
            }
            // An output or an attribute may have been read as JSON already.
            (Self::FromJson, [value]) => Ok(value.clone()),
            (_, [first, ..]) => Err(needs("a list", first)),
            (_, []) => Ok(Value::Null),
        }
    }

    fn combine(self, values: &[Value]) -> Result<Value, String> {
        let fold = |operation: Arithmetic| match values {
            [only] => Arithmetic::Add.apply(only, &Value::Int(0)),
            [first, rest @ ..] => {
                rest.iter().try_fold(first.clone(), |result, it| operation.apply(&result, it))
            }
            [] => Ok(Value::Int(0)),
        };
        match (self, values) {
            _ if values.iter().any(Value::is_null) => Ok(Value::Null),
            (Self::Arithmetic(operation), _) => fold(operation),
            (_, []) => Err(format!("`{}` of nothing has no value", self.name())),
            (Self::Average, _) => {
                Arithmetic::Divide.apply(&fold(Arithmetic::Add)?, &Value::Int(values.len() as i64))
            }
            (_, [first, rest @ ..]) => {
                rest.iter().map(Value::by_spelling).try_fold(first.by_spelling(), |best, it| {
                    let wanted = if self == Self::Min { Ordering::Less } else { Ordering::Greater };
                    let order = it.order(&best).ok_or_else(|| {
                        format!("{} and {} have no order", best.described(), it.described())
                    })?;
                    Ok(if order == wanted { it } else { best })
                })
            }
        }
    }
}

/// The part of a value under the keys that `words` evaluate to.
pub fn look_up<R>(value: &Value, words: &[Expr<R>], scope: &impl Scope<R>) -> Result<Value, EvalError> {
    let keys = words.iter().map(|word| word.evaluate(scope)).collect::<Result<Vec<_>, _>>()?;
    index(value, &keys).ok_or(EvalError::Unset)
}

fn index(collection: &Value, keys: &[Value]) -> Option<Value> {
    collection.at(&keys.iter().map(key).collect::<Vec<_>>()).cloned()
}

fn key(value: &Value) -> Text {
    value.to_string().into()
}

fn too_large() -> String {
    format!("the result grows past the limit of {} MiB", MAX_VALUE_SIZE >> 20)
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
            return Err(too_large());
        }
    }
    Ok(Value::text(&joined))
}

/// Each character of `separators` ends a token. A run of them counts as one.
fn token(text: &Value, separators: &Value, index: &Value) -> Result<Value, String> {
    let Ok(position) = index.to_string().parse::<usize>() else {
        return Err(format!("`token` needs an index from 0, not {}", index.described()));
    };
    let whole = text.to_string();
    let separators = separators.to_string();
    let mut tokens = whole.split(|it| separators.contains(it)).filter(|it| !it.is_empty());
    tokens.nth(position).map(Value::text).ok_or_else(|| format!("the text has no token {position}"))
}
