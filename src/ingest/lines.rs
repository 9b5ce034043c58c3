//! Several envelopes in one text: as JSON Lines, spread over lines, or in an array.

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::check_size;
use super::envelope::{cause_of, envelope};
use crate::format::Envelope;
use crate::text::text_of;

type Visit<'v> = &'v mut dyn FnMut(usize, Result<Envelope<'_>, String>);

/// Tells from their layout where one envelope's lines end, so that a slip in one hides no other.
#[derive(Default)]
pub struct Splitter {
    /// The part so far, unless it has only blank lines.
    part: Option<Part>,
}

struct Part {
    indentation: usize,
    is_array: bool,
    has_one_line: bool,
    last_byte: u8,
}

impl Splitter {
    /// The inner lines of an object are indented further than its first.
    pub fn begins_part(&mut self, line: &[u8]) -> bool {
        let text = line.trim_ascii();
        let (Some(&first), Some(&last_byte)) = (text.first(), text.last()) else { return false };
        let indentation = line.len() - line.trim_ascii_start().len();
        let goes_on = |part: &&mut Part| {
            let follows_object = part.has_one_line && part.last_byte == b'}' && first == b'{';
            let awaits_member = part.is_array && b"[,".contains(&part.last_byte);
            !follows_object && (awaits_member || indentation > part.indentation || b"}]\",".contains(&first))
        };
        match self.part.as_mut().filter(goes_on) {
            Some(part) => (part.has_one_line, part.last_byte) = (false, last_byte),
            None => {
                self.part =
                    Some(Part { indentation, is_array: first == b'[', has_one_line: true, last_byte });
                return true;
            }
        }
        false
    }

    pub fn is_in_array(&self) -> bool {
        self.part.as_ref().is_some_and(|it| it.is_array)
    }
}

/// Passes each envelope with its line to `visit`. False when there is nothing but white space.
pub fn for_each_envelope(body: &[u8], first_line: usize, visit: Visit<'_>) -> bool {
    let whole = text_of(body);
    // Most bodies are one sound envelope, and need not be searched for their lines.
    if let Ok(text) = whole.as_deref()
        && text.starts_with('{')
        && let Ok(envelope) = envelope(text)
    {
        visit(first_line, Ok(envelope));
        return true;
    }
    let body = whole.as_deref().map_or(body, str::as_bytes);
    let mut take = |part: &[u8], line: usize| match text_of(part) {
        Ok(text) => visit_part(&text, line, visit),
        Err(cause) => visit(line, Err(format!("line {}: it is not UTF-8 text", line + cause.line - 1))),
    };
    if !body.trim_ascii().contains(&b'\n') || serde_json::from_slice::<IgnoredAny>(body).is_ok() {
        take(body, first_line);
        return !body.trim_ascii().is_empty();
    }
    let mut splitter = Splitter::default();
    let mut start = 0;
    let mut start_line = first_line;
    let mut offset = 0;
    for (index, line) in body.split_inclusive(|byte| *byte == b'\n').enumerate() {
        if splitter.begins_part(line) {
            take(&body[start..offset], start_line);
            start = offset;
            start_line = first_line + index;
        }
        offset += line.len();
    }
    take(&body[start..], start_line);
    true
}

fn visit_part(text: &str, first_line: usize, visit: Visit<'_>) {
    // Nearly every part is one sound envelope, which is then read in one pass.
    if let Some(Ok(envelope)) = text.starts_with('{').then(|| envelope(text)) {
        return visit(first_line, Ok(envelope));
    }
    let mut line = first_line;
    let mut counted = 0;
    let mut line_of = |part: &str| {
        let start = part.as_ptr().addr() - text.as_ptr().addr();
        line += text[std::mem::replace(&mut counted, start)..start].matches('\n').count();
        line
    };
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let mut rest = text;
    while let Some(value) = values.next() {
        let json = match value {
            Ok(value) => value.get(),
            Err(error) => return visit_fault(rest.trim(), line_of(rest.trim()), first_line, &error, visit),
        };
        rest = &text[values.byte_offset()..];
        match json.starts_with('[').then(|| serde_json::from_str::<Vec<&RawValue>>(json)) {
            Some(Ok(members)) => {
                for (index, member) in members.into_iter().enumerate() {
                    let line = line_of(member.get());
                    visit(
                        line,
                        envelope(member.get()).map_err(|cause| {
                            format!("line {line}: event {} of the batch: {cause}", index + 1)
                        }),
                    );
                }
            }
            _ => {
                let line = line_of(json);
                visit(line, envelope(json).map_err(|cause| format!("line {line}: {cause}")));
            }
        }
    }
}

/// `unread` is what the fault takes with it, from `line` on. The parser counts from `first_line`.
fn visit_fault(unread: &str, line: usize, first_line: usize, error: &serde_json::Error, visit: Visit<'_>) {
    let place = if error.is_eof() { line } else { first_line + error.line().saturating_sub(1) };
    let lost = match unread.matches('\n').count() {
        0 => String::new(),
        more => format!("; lines {line} to {} are not taken", line + more),
    };
    let cause = check_size(unread.lines().next().unwrap_or_default().as_bytes())
        .err()
        .unwrap_or_else(|| format!("invalid JSON: {}", cause_of(error)));
    visit(place, Err(format!("line {place}: {cause}{lost}")));
}
