//! Results on standard output, in the chosen format, and remarks on standard error.

use std::fmt::{Display, Write as _};
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::path::Path;

use anyhow::{Context, Result};
use foldhash::HashMap;
use serde::Serialize;

use crate::format::{Decision, Notice, Run, Status};
use crate::value::{ExactJson, Value, printable};

/// How much of a failed operation's output is shown. The history has the rest.
const LAST_LINES: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
}

#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct Closed;

pub struct Printer {
    pub format: Format,
    out: BufWriter<Stdout>,
}

impl Printer {
    pub fn new(format: Format) -> Self {
        Self { format, out: BufWriter::with_capacity(64 << 10, io::stdout()) }
    }

    /// One record of a list.
    pub fn record<T: Display>(&mut self, record: &impl Serialize, text: impl FnOnce() -> T) -> Result<()> {
        match self.format {
            Format::Yaml => self.value(&[record], text),
            _ => self.value(record, text),
        }
    }

    /// A result that stands alone.
    pub fn value<T: Display>(&mut self, value: &impl Serialize, text: impl FnOnce() -> T) -> Result<()> {
        match self.format {
            Format::Text => self.line(text()),
            Format::Json => self.line(serde_json::to_string(value)?),
            Format::Yaml => self.line(yaml(value)?),
        }
    }

    /// A result whose text is YAML, which may go to a file.
    pub fn document(&mut self, value: &impl Serialize, file: Option<&Path>) -> Result<()> {
        let text = if self.format == Format::Json { serde_json::to_string(value)? } else { yaml(value)? };
        match file {
            Some(file) => {
                std::fs::write(file, text + "\n").with_context(|| format!("cannot write {}", file.display()))
            }
            None => self.line(text),
        }
    }

    pub fn line(&mut self, line: impl Display) -> Result<()> {
        writeln!(self.out, "{}", printable(&line.to_string())).map_err(failure)
    }

    /// A value that a script may read as it is. Only a terminal is kept from obeying it.
    pub fn bare_value(&mut self, value: &Value) -> Result<()> {
        match self.format {
            Format::Text if !io::stdout().is_terminal() => writeln!(self.out, "{value}").map_err(failure),
            Format::Json => self.value(&ExactJson(value), || value),
            _ => self.value(value, || value),
        }
    }

    pub fn finish(&mut self) -> Result<()> {
        self.out.flush().map_err(failure)
    }

    /// As text, decisions stand under their event and trigger, and each firing shows its run.
    pub fn decisions(
        &mut self,
        decisions: &[Decision],
        runs: &[Run],
        heading: impl Fn(&Decision) -> String,
    ) -> Result<()> {
        let runs: HashMap<&str, &Run> = runs.iter().map(|run| (&*run.id, run)).collect();
        let width = decisions.iter().map(|it| it.node.chars().count()).max().unwrap_or(0).min(60);
        for group in
            decisions.chunk_by(|a, b| (&a.event, &a.policy, &a.trigger) == (&b.event, &b.policy, &b.trigger))
        {
            if self.format == Format::Text {
                self.line(heading(&group[0]))?;
            }
            for decision in group {
                self.record(decision, || {
                    let run = decision.run.as_ref().and_then(|it| runs.get(&*it.id));
                    let run = run.map(|run| format!("; run {} {}", run.id, course(run))).unwrap_or_default();
                    let mut line = String::with_capacity(width + decision.reason.len() + run.len() + 32);
                    // Writing to a string cannot fail.
                    let _ = write!(
                        line,
                        "  {:width$}  {:17}  {}{run}",
                        decision.node, decision.outcome, decision.reason
                    );
                    line
                })?;
            }
        }
        Ok(())
    }
}

fn yaml(value: &impl Serialize) -> Result<String> {
    Ok(serde_yaml::to_string(value)?.trim_end().to_owned())
}

pub fn heading(decision: &Decision) -> String {
    format!("{} → {}/{}", crate::value::brief(&decision.event), decision.policy, decision.trigger)
}

pub fn timed_heading(decision: &Decision) -> String {
    format!("{:.0}  {}", decision.tally.time, heading(decision))
}

/// How a run went, such as `succeeded in 0.4 s`.
pub fn course(run: &Run) -> String {
    let rung = run.rung().map(|it| format!(" at {}", it.operation)).unwrap_or_default();
    if let Some(wait) = &run.waiting_for {
        return format!("{}{rung}, waiting for: {}", run.status, wait.lines().next().unwrap_or_default());
    }
    match (&run.reason, run.started.zip(run.ended)) {
        (Some(reason), _) => format!("{}: {reason}", run.status),
        (None, Some((started, ended))) => {
            format!("{}{rung} in {:.1} s", run.status, ended.duration_since(started).as_secs_f64())
        }
        (None, None) => format!("{}{rung}", run.status),
    }
}

/// Standard error, for the log, which writes each line whole.
pub struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(printable(&String::from_utf8_lossy(line)).as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

pub fn remark(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}

pub fn remark_on_notice(notice: &Notice, is_error: bool) {
    remark(format_args!("{}: {}", if is_error { "error" } else { "note" }, notice.reason));
}

/// Shows what the steps that succeeded printed.
pub fn remark_on_output(runs: &[Run]) {
    for run in runs {
        for step in run
            .steps
            .iter()
            .filter(|step| step.status == Status::Succeeded && !step.is_internal && !step.output.is_empty())
        {
            remark(format_args!("{}: {} printed", run.node, step.operation));
            step.output.lines().for_each(|line| remark(format_args!("  | {line}")));
        }
    }
}

/// Explains each run that did not succeed, and says whether all did. One may still await approval.
pub fn remark_on_failures(runs: &[Run]) -> bool {
    let is_failure = |run: &Run| run.status != Status::Succeeded && run.approval.is_none();
    for run in runs.iter().filter(|run| is_failure(run)) {
        remark(format_args!("error: {} {}", run.node, course(run)));
        for step in run.steps.iter().filter(|step| step.status != Status::Succeeded && !step.is_internal) {
            let lines: Vec<&str> = step.output.lines().collect();
            for line in &lines[lines.len().saturating_sub(LAST_LINES)..] {
                remark(format_args!("  | {line}"));
            }
        }
    }
    !runs.iter().any(is_failure)
}

fn failure(error: io::Error) -> anyhow::Error {
    if error.kind() == io::ErrorKind::BrokenPipe { Closed.into() } else { error.into() }
}
