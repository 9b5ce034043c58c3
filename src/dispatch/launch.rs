//! The command that runs an operation's file. Values reach it only through its environment and
//! files, never through a shell's parser.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use crate::record::StepOrder;
use crate::value::Value;

/// Linux refuses a longer environment variable.
const MAX_VARIABLE_SIZE: usize = 128 << 10;

/// A script needs no permission to execute: archives and some checkouts lose it.
pub fn command_for(file: &Path) -> Result<Command> {
    let mut start = Vec::new();
    File::open(file)
        .and_then(|it| it.take(256).read_to_end(&mut start))
        .with_context(|| format!("cannot read {}", file.display()))?;
    let start = String::from_utf8_lossy(&start);
    let first_line = start.trim_start_matches('\u{feff}').lines().next().unwrap_or_default();
    let by_ending = match file.extension().and_then(|it| it.to_str()).map(str::to_lowercase).as_deref() {
        Some("sh" | "bash") => Some("bash"),
        Some("py") => Some("python3"),
        _ => None,
    };
    let Some(interpreter) = first_line.strip_prefix("#!").map(str::trim).or(by_ending) else {
        return Ok(Command::new(file));
    };
    let (program, argument) = interpreter.split_once([' ', '\t']).unwrap_or((interpreter, ""));
    let has_carriage_returns = start.split_inclusive('\n').next().is_some_and(|line| line.ends_with("\r\n"));
    ensure!(
        !(has_carriage_returns && interpreter.split_whitespace().take(2).any(|word| word.ends_with("sh"))),
        "{} has Windows line endings, which a shell misreads; save it with LF",
        file.display()
    );
    let mut command = Command::new(program);
    command.args(Some(argument.trim()).filter(|it| !it.is_empty())).arg(file);
    Ok(command)
}

pub fn pass_inputs(command: &mut Command, order: &StepOrder) -> Result<()> {
    for (name, value) in &order.inputs {
        ensure!(
            !name.is_empty() && !name.contains(['=', '\0']),
            "the input `{name}` cannot be an environment variable"
        );
        if value.is_null() {
            command.env_remove(&**name);
            continue;
        }
        let text = value.to_string();
        ensure!(
            !text.contains('\0'),
            "the input `{name}` holds a NUL character; read CUELIGHT_EVENT_FILE instead"
        );
        ensure!(
            name.len() + text.len() + 2 <= MAX_VARIABLE_SIZE,
            "the input `{name}` is over the limit of 128 KiB; read CUELIGHT_EVENT_FILE instead"
        );
        command.env(&**name, text);
    }
    Ok(())
}

/// What the file of event data holds: text as it is, and anything else as the JSON that came.
pub fn event_file(data: &str) -> String {
    match data.starts_with('"').then(|| Value::from_event_data(data)) {
        Some(Value::Text(text)) => text.to_string(),
        _ => data.to_owned(),
    }
}
