//! The order in which a `pick` or a `remove_first` takes nodes.

use std::cmp::Ordering;

use super::Value;

/// Least first. What is unknown, or has no order with the first known value, comes last.
pub fn sort_by_value(ranked: &mut [(usize, Value)]) {
    let sample =
        ranked.iter().map(|it| &it.1).find(|it| it.order(it).is_some()).cloned().unwrap_or(Value::Null);
    let is_odd = |value: &Value| {
        value.order(&sample).is_none() || value.as_text().is_some() != sample.as_text().is_some()
    };
    ranked.sort_by(|(_, a), (_, b)| match (is_odd(a), is_odd(b)) {
        (false, false) => a.order(b).unwrap_or(Ordering::Equal),
        (a, b) => a.cmp(&b),
    });
}
