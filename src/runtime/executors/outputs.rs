//! The file CUELIGHT_OUTPUTS, to which a script writes its outputs.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::text::read_text;
use crate::value::{Table, Value};

pub const MAX_OUTPUTS_SIZE: usize = 1 << 20;
const SEVERAL_LINES: &str = "write a value of several lines between `name<<END` and `END`";

/// Opening a named pipe would block the thread that all operations share.
pub fn read_outputs(file: &Path) -> Result<String> {
    ensure!(file.metadata()?.is_file(), "it is no longer a regular file");
    Ok(read_text(file, MAX_OUTPUTS_SIZE)?)
}

pub fn outputs_in(text: &str) -> Result<Table<Value>> {
    ensure!(
        text.len() <= MAX_OUTPUTS_SIZE,
        "CUELIGHT_OUTPUTS is over the limit of {} MiB",
        MAX_OUTPUTS_SIZE >> 20
    );
    let mut outputs = Table::default();
    let mut lines = (1..).zip(text.split('\n'));
    let mut previous = "";
    while let Some((number, line)) = lines.next() {
        let line = line.strip_suffix('\r').unwrap_or(line);
        if line.trim().is_empty() {
            continue;
        } else if let Some((name, end)) = line.split_once("<<").filter(|(name, _)| is_name(name)) {
            let mut inner = Vec::new();
            let is_closed = lines.by_ref().any(|(_, line)| {
                inner.push(line);
                line.trim_end_matches('\r') == end.trim()
            });
            ensure!(is_closed, "the value that begins on line {number} of CUELIGHT_OUTPUTS never ends");
            outputs.insert(name.trim().into(), Value::text(&inner[..inner.len() - 1].join("\n")));
            previous = "";
            continue;
        }
        let assignment =
            line.split_once('=').filter(|(name, value)| is_name(name) && !is_end_of_base64(previous, value));
        let (name, value) = assignment.with_context(|| {
            format!("line {number} of CUELIGHT_OUTPUTS is not name=value; {SEVERAL_LINES}")
        })?;
        outputs.insert(name.trim().into(), Value::Plain(value.into()));
        previous = value;
    }
    Ok(outputs)
}

fn is_name(text: &str) -> bool {
    !text.trim().is_empty() && !text.contains('=')
}

/// `base64` and `openssl` wrap their lines, and their padding would make the last one pass for an output.
fn is_end_of_base64(previous: &str, value: &str) -> bool {
    matches!(value, "" | "=")
        && matches!(previous.len(), 64 | 76)
        && previous.bytes().all(|it| it.is_ascii_alphanumeric() || b"+/".contains(&it))
        && !previous.bytes().all(|it| it.is_ascii_hexdigit())
}
