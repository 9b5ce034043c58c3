//! Timestamps in RFC 3339 and in YAML's looser notation.

use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;

static LOOSE_FORM: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let form = r"(?x) ^ ([0-9]{4}) [-/] ([0-9]{1,2}) [-/] ([0-9]{1,2})
        (?: (?:[Tt]|\ +) ([0-9]{1,2}) : ([0-9]{2}) (?: : ([0-9]{2}) (\.[0-9]{1,9})? [0-9]* )?
            \ * (?: [Zz] | UTC | GMT | ([-+]) ([0-9]{1,2}) (?: :? ([0-9]{2}) )? )? )? $";
    Regex::new(form).ok()
});

/// The year comes first, so day and month are never guessed. With no zone the time is UTC.
pub fn parse_timestamp(text: &str) -> Option<Timestamp> {
    let text = text.trim();
    if let Ok(instant) = text.parse() {
        return Some(instant);
    }
    let parts = LOOSE_FORM.as_ref()?.captures(text)?;
    let part = |index: usize| parts.get(index).map_or("", |found| found.as_str());
    let sign = if part(8) == "-" { '-' } else { '+' };
    let date = format!("{}-{:0>2}-{:0>2}", part(1), part(2), part(3));
    let time = format!("{:0>2}:{:0>2}:{:0>2}{}", part(4), part(5), part(6), part(7));
    format!("{date}T{time}{sign}{:0>2}:{:0>2}", part(9), part(10)).parse().ok()
}
