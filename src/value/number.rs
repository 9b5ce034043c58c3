//! Numbers and booleans as people write them.

use super::Value;

/// An integer or a float in YAML's notation. Not-a-number is refused: it compares with nothing.
pub fn parse(text: &str) -> Option<Value> {
    if let Ok(whole) = text.parse() {
        return Some(Value::Int(whole));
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
