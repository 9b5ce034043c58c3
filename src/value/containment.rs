//! The operators that look for one value inside another.

use super::{Operator, Value, ValueSet};

/// `None` when the value is of a kind that the operator cannot judge.
pub fn holds(operator: Operator, value: &Value, operand: &Value) -> Option<bool> {
    use Operator::*;
    let listed = || if let Value::List(items) = operand { Some(items.iter()) } else { None };
    match (operator, value) {
        (HasPrefix | HasSuffix | Contains, Value::List(items)) => {
            let part = operand.as_slice();
            let stands_at = |start: usize| items[start..].iter().zip(part).all(|(a, b)| a.equals(b));
            Some(items.len().checked_sub(part.len()).is_some_and(|last| match operator {
                HasPrefix => stands_at(0),
                HasSuffix => stands_at(last),
                _ => (0..=last).any(stands_at),
            }))
        }
        (HasPrefix | HasSuffix | Contains, _) => {
            let (text, part) = (words(value)?, words(operand)?);
            Some(match operator {
                HasPrefix => text.starts_with(part),
                HasSuffix => text.ends_with(part),
                _ => text.contains(part),
            })
        }
        (HasKey | HasAllKeys | HasAnyKey, Value::Map(entries)) => {
            let has = |key: &Value| entries.contains_key(key.to_string().as_str());
            Some(match operator {
                HasKey => has(operand),
                HasAllKeys => listed()?.all(has),
                _ => listed()?.any(has),
            })
        }
        (HasEntry | HasAllEntries | HasAnyEntry, _) => {
            let entries: ValueSet<'_> = match value {
                Value::List(items) => items.iter().collect(),
                Value::Map(entries) => entries.values().collect(),
                _ => return None,
            };
            Some(match operator {
                HasEntry => entries.contains(operand),
                HasAllEntries => listed()?.all(|it| entries.contains(it)),
                _ => listed()?.any(|it| entries.contains(it)),
            })
        }
        _ => None,
    }
}

fn words(value: &Value) -> Option<&str> {
    value.as_entity().map(|entity| &*entity.name).or(value.as_text())
}
