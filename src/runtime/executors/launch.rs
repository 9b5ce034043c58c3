//! The command that runs an operation's file. Values reach it only through its environment and
//! files, never through a shell's parser.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::format::StepOrder;
use crate::value::{Table, Value};

/// Linux refuses a longer environment variable.
const MAX_VARIABLE_SIZE: usize = 128 << 10;

/// So much of a script is checked before it runs.
const CHECKED_BYTES: u64 = 1 << 20;

/// The words that stand before the file's name. So a script needs no permission to execute, which
/// archives and some checkouts lose.
pub fn interpreter_of(file: &Path) -> Result<Vec<String>> {
    let mut start = Vec::new();
    File::open(file)
        .and_then(|it| it.take(CHECKED_BYTES).read_to_end(&mut start))
        .with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(
        !matches!(start[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]),
        "{} is saved as UTF-16; save it as UTF-8",
        file.display()
    );
    // What follows a NUL is a program, or an archive at the end of a script.
    let start = String::from_utf8_lossy(start.split(|byte| *byte == 0).next().unwrap_or_default());
    let first_line = start.trim_start_matches('\u{feff}').lines().next().unwrap_or_default();
    let by_ending = match file.extension().and_then(|it| it.to_str()).map(str::to_lowercase).as_deref() {
        Some("sh" | "bash") => Some("bash"),
        Some("py") => Some("python3"),
        _ => None,
    };
    let Some(interpreter) = first_line.strip_prefix("#!").map(str::trim).or(by_ending) else {
        return Ok(Vec::new());
    };
    let (program, argument) = interpreter.split_once([' ', '\t']).unwrap_or((interpreter, ""));
    if interpreter.split_whitespace().take(3).any(|word| word.ends_with("sh")) {
        check_for_shell(&start, file)?;
    }
    Ok([program, argument.trim()].into_iter().filter(|it| !it.is_empty()).map(str::to_owned).collect())
}

/// A shell takes these for parts of words, and goes on past the lines that they spoil.
fn check_for_shell(script: &str, file: &Path) -> Result<()> {
    let file = file.display();
    ensure!(
        !script.starts_with('\u{feff}'),
        "{file} begins with a byte order mark, which a shell misreads; save it as UTF-8 without one"
    );
    if let Some(index) = script.split_inclusive('\n').position(|line| line.ends_with("\r\n")) {
        bail!(
            "{file} has Windows line endings from line {}, which a shell misreads; save it with LF",
            index + 1
        );
    }
    ensure!(
        !script.contains('\r') || script.trim_end().contains('\n'),
        "{file} ends its lines with CR, which a shell misreads; save it with LF"
    );
    Ok(())
}

/// The environment of a script. An input with no value has `None`, and must not be inherited.
pub fn variables<'a>(
    order: &'a StepOrder,
    inputs: &'a Table<Value>,
) -> Result<Vec<(&'a str, Option<String>)>> {
    let mut variables = Vec::new();
    for (name, value) in inputs {
        ensure!(
            !name.is_empty() && !name.contains(['=', '\0']),
            "the input `{name}` cannot be an environment variable"
        );
        let text = value.to_string();
        ensure!(
            !text.contains('\0'),
            "the input `{name}` holds a NUL character; read CUELIGHT_EVENT_FILE instead"
        );
        ensure!(
            name.len() + text.len() + 2 <= MAX_VARIABLE_SIZE,
            "the input `{name}` is over the limit of 128 KiB; read CUELIGHT_EVENT_FILE instead"
        );
        variables.push((&**name, (!value.is_null()).then_some(text)));
    }
    variables.extend(identity(order).map(|(name, value)| (name, Some(value))));
    Ok(variables)
}

pub fn identity(order: &StepOrder) -> [(&'static str, String); 6] {
    [
        ("CUELIGHT_NODE", order.node.to_string()),
        ("CUELIGHT_OPERATION", order.operation.to_string()),
        ("CUELIGHT_EVENT", order.event.as_deref().unwrap_or_default().to_owned()),
        ("CUELIGHT_RUN_ID", order.run_id.to_string()),
        ("CUELIGHT_ATTEMPT", order.attempt.to_string()),
        ("CUELIGHT_EPOCH", order.epoch.to_string()),
    ]
}

/// What the file of event data holds: text as it is, and anything else as the JSON that came.
pub fn event_file(data: &str) -> String {
    match data.starts_with('"').then(|| Value::from_event_data(data)) {
        Some(Value::Text(text)) => text.to_string(),
        _ => data.to_owned(),
    }
}
