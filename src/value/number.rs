//! Numbers and booleans as people write them.

use std::cmp::Ordering;

use super::Value;

/// An integer or a float in YAML's notation. Not-a-number is refused: it compares with nothing.
pub fn parse(text: &str) -> Option<Value> {
    if let Ok(whole) = text.parse() {
        return Some(Value::Int(whole));
    }
    if let Some(big) = big_integer(text) {
        return Some(big);
    }
    for (prefix, radix) in [("0x", 16), ("0o", 8)] {
        if let Some(digits) = text.strip_prefix(prefix) {
            return i64::from_str_radix(digits, radix).ok().map(Value::Int);
        }
    }
    match text {
        ".inf" | "+.inf" | ".Inf" | ".INF" => Some(Value::Float(f64::INFINITY)),
        "-.inf" | "-.Inf" | "-.INF" => Some(Value::Float(f64::NEG_INFINITY)),
        _ => text.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float),
    }
}

/// Also takes infinity as Prometheus, Java and JavaScript write it.
pub fn parse_reported(text: &str) -> Option<Value> {
    let is_word = || text.ends_with(char::is_alphabetic);
    parse(text)
        .or_else(|| text.parse().ok().filter(|it: &f64| it.is_infinite() && is_word()).map(Value::Float))
}

fn big_integer(text: &str) -> Option<Value> {
    let (sign, digits) = match text.strip_prefix('-') {
        Some(digits) => ("-", digits),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    (!digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit()))
        .then(|| Value::BigInt(format!("{sign}{}", digits.trim_start_matches('0')).into()))
}

/// Exact for whole numbers of any size, which a float would round.
pub fn order(a: &Value, b: &Value) -> Option<Ordering> {
    let x = a.as_number()?;
    let y = b.as_number()?;
    if x != y || whole(x).is_some() {
        return x.partial_cmp(&y);
    }
    let digits = |value: &Value| match value {
        Value::Float(number) => format!("{number:.0}"),
        whole => whole.to_string(),
    };
    let a = digits(a);
    let b = digits(b);
    let by_size = a.len().cmp(&b.len()).then(a.cmp(&b));
    Some(if x < 0.0 { by_size.reverse() } else { by_size })
}

pub fn parse_boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 3]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_among(["true", "yes", "on"]) {
        Some(true)
    } else {
        is_among(["false", "no", "off"]).then_some(false)
    }
}

/// A float that is exactly an integer, such as `97.0`.
pub fn whole(number: f64) -> Option<i64> {
    const EXACT_BELOW: f64 = 9_007_199_254_740_992.0;
    (number.fract() == 0.0 && number.abs() < EXACT_BELOW).then_some(number as i64)
}
