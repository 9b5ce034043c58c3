//! `cuelight history`.

use anyhow::Result;

use super::Succeeded;
use super::output::{Printer, course, heading};
use super::shared::Common;
use crate::record::{Entry, Run, Tally};

pub fn print(common: &Common, out: &mut Printer) -> Result<Succeeded> {
    common.reader()?.history(|entry| out.record(&entry, || line(&entry)))?;
    Ok(true)
}

fn line(entry: &Entry) -> String {
    match entry {
        Entry::Decision(it) => {
            tallied(it.tally, &format!("{}  {}  {}  {}", heading(it), it.node, it.outcome, it.reason))
        }
        Entry::Notice(it) => tallied(it.tally, &format!("{}  {}", it.cause, it.reason)),
        Entry::Run(run) => run_line(run),
    }
}

pub fn run_line(run: &Run) -> String {
    let steps: Vec<&str> = run.steps.iter().map(|step| &*step.operation).collect();
    let workflow = run.workflow.as_ref().map(|it| format!("{it} ")).unwrap_or_default();
    format!(
        "{:.0}  run {}  {}  {workflow}[{}]  {}",
        run.time,
        run.id,
        run.node,
        steps.join(", "),
        course(run)
    )
}

fn tallied(Tally { first_time, time, count, .. }: Tally, what: &str) -> String {
    let repeats = if count > 1 { format!("  ({count} times, last at {time:.0})") } else { String::new() };
    format!("{first_time:.0}  {what}{repeats}")
}
