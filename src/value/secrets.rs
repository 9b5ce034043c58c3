//! The values of sensitive inputs, and how they are kept out of text.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;

use super::escaping::{in_json, in_url};
use super::spellings::Spellings;
use super::{Text, Value};

pub const MASK: &str = "***";
/// A shorter part of a secret gives little away, and would match all over the place.
const SHORTEST_PART: usize = 4;

/// Each secret, and each of its lines, longest first.
#[derive(Clone, Debug, Default)]
pub struct Secrets(Vec<Secret>);

#[derive(Clone, Debug)]
struct Secret {
    text: String,
    /// How it may be escaped, quoted or wrapped.
    spellings: Option<Arc<Spellings>>,
}

impl Secret {
    fn rank(&self) -> (Reverse<usize>, &str, bool) {
        (Reverse(self.text.len()), &self.text, self.spellings.is_none())
    }
}

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, value: &Value) {
        match value {
            Value::List(items) => items.iter().for_each(|it| self.add(it)),
            Value::Map(entries) => entries.values().for_each(|it| self.add(it)),
            _ if matches!(value.settled(), Value::Null | Value::Bool(_)) => {}
            _ => self.add_text(&value.to_string()),
        }
    }

    fn add_text(&mut self, text: &str) {
        let lines = text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_PART);
        let lines = lines.chain([text.trim()].into_iter().filter(|it| !it.contains('\n')));
        let escaped = lines
            .map(|line| Secret { text: line.to_owned(), spellings: Spellings::escaped(line).map(Arc::new) });
        let encoded = Spellings::in_base64(text)
            .into_iter()
            .map(|(text, it)| Secret { text, spellings: Some(Arc::new(it)) });
        let whole =
            [text, &in_json(text), &in_url(text)].map(|it| Secret { text: it.to_owned(), spellings: None });
        self.0.extend(escaped.chain(encoded).chain(whole).filter(|it| !it.text.trim().is_empty()));
        self.0.sort_by(|a, b| a.rank().cmp(&b.rank()));
        self.0.dedup_by(|later, earlier| later.text == earlier.text);
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::from(text);
        for Secret { text: secret, spellings } in &self.0 {
            if text.contains(secret) {
                text = text.replace(secret, MASK).into();
            }
            if let Some(masked) = spellings.as_ref().and_then(|it| it.replace(&text, MASK)) {
                text = masked.into();
            }
        }
        if self.is_empty() || !text.contains('…') {
            return text;
        }
        text.split('…').map(|piece| self.mask_ends(piece)).collect::<Vec<_>>().join("…").into()
    }

    /// Long text is shortened at an ellipsis, which may have cut a secret in two.
    fn mask_ends(&self, piece: &str) -> String {
        let (start, rest) = piece.split_at(if piece.starts_with("]\n") { 2 } else { 0 });
        let (inner, end) = rest.strip_suffix("\n[").map_or((rest, ""), |inner| (inner, "\n["));
        let mut inner = inner.to_owned();
        for Secret { text: secret, .. } in &self.0 {
            let halves = || secret.char_indices().map(|(at, _)| secret.split_at(at));
            let is_telling = |part: &&str| part.len() >= SHORTEST_PART;
            if let Some(head) = halves().map(|it| it.0).filter(is_telling).rfind(|it| inner.ends_with(it)) {
                inner.replace_range(inner.len() - head.len().., MASK);
            }
            if let Some(tail) = halves().map(|it| it.1).filter(is_telling).find(|it| inner.starts_with(it)) {
                inner.replace_range(..tail.len(), MASK);
            }
        }
        format!("{start}{inner}{end}")
    }

    pub fn mask_in(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.mask(text) {
            *text = masked;
        }
    }

    pub fn masked(&self, value: &Value) -> Value {
        match value {
            _ if self.is_empty() => value.clone(),
            Value::List(items) => Value::List(items.iter().map(|it| self.masked(it)).collect()),
            Value::Map(entries) => {
                entries.iter().map(|(key, it)| (Text::from(self.mask(key)), self.masked(it))).collect()
            }
            _ => match self.mask(&value.to_string()) {
                masked if masked == value.to_string() => value.clone(),
                masked => Value::text(&masked),
            },
        }
    }
}
