//! The operators that look for one value inside another.

use super::compare::all_of;
use super::{Operator, Value, ValueSet};

/// `None` when the value or the operand is of a kind that the operator cannot judge.
pub fn holds(operator: Operator, value: &Value, operand: &Value) -> Option<bool> {
    use Operator::*;
    let listed = || if let Value::List(items) = operand { Some(items.iter()) } else { None };
    match (operator, value) {
        (HasPrefix | HasSuffix | Contains, Value::List(items)) => {
            let part = operand.as_slice();
            let stands_at = |start: usize| items[start..].iter().zip(part).all(|(a, b)| a.equals(b));
            let is_there = items.len().checked_sub(part.len()).is_some_and(|last| match operator {
                HasPrefix => stands_at(0),
                HasSuffix => stands_at(last),
                _ => (0..=last).any(stands_at),
            });
            (is_there || part.iter().all(|it| could_be_among(it, items.iter()))).then_some(is_there)
        }
        (HasPrefix | HasSuffix | Contains, _) => {
            let text = words(value)?;
            let part = words(operand)?;
            Some(match operator {
                HasPrefix => text.starts_with(part),
                HasSuffix => text.ends_with(part),
                _ => text.contains(part),
            })
        }
        (HasKey | HasAllKeys | HasAnyKey, Value::Map(entries)) => {
            let has = |key: &Value| match key {
                Value::Null | Value::List(_) | Value::Map(_) => None,
                _ => Some(entries.contains_key(key.to_string().as_str())),
            };
            match operator {
                HasKey => has(operand),
                HasAllKeys => all_of(listed()?.map(has)),
                _ => all_of(listed()?.map(|key| has(key).map(|it| !it))).map(|has_none| !has_none),
            }
        }
        (HasEntry | HasAllEntries | HasAnyEntry, _) => {
            let entries: Vec<&Value> = match value {
                Value::List(items) => items.iter().collect(),
                Value::Map(entries) => entries.values().collect(),
                _ => return None,
            };
            let set: ValueSet<'_> = entries.iter().copied().collect();
            let is_of_their_kind = |wanted: &Value| could_be_among(wanted, entries.iter().copied());
            match operator {
                HasEntry => is_among(operand, entries.iter().copied()),
                HasAllEntries => match listed()?.find(|it| !set.contains(it)) {
                    Some(absent) => is_of_their_kind(absent).then_some(false),
                    None => Some(true),
                },
                _ if listed()?.any(|it| set.contains(it)) => Some(true),
                _ => listed()?.all(is_of_their_kind).then_some(false),
            }
        }
        _ => None,
    }
}

/// `None` when the value can be compared with none of the entries.
pub fn is_among<'a>(value: &Value, entries: impl Iterator<Item = &'a Value> + Clone) -> Option<bool> {
    let is_there = entries.clone().any(|it| it.equals(value));
    (is_there || could_be_among(value, entries)).then_some(is_there)
}

fn could_be_among<'a>(value: &Value, entries: impl Iterator<Item = &'a Value>) -> bool {
    let mut entries = entries.peekable();
    entries.peek().is_none() || entries.any(|it| it.equality(value).is_some())
}

pub fn words(value: &Value) -> Option<&str> {
    value.as_entity().map(|entity| &*entity.name).or(value.as_text())
}
