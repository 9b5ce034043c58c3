//! `cuelight workflow`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;

use super::Succeeded;
use super::lifecycle::conclude;
use super::output::Printer;
use super::shared::{Common, Running, counted};
use crate::format::{Command, MAX_EVENT_SIZE};
use crate::text::read_text;
use crate::tosca::diagnostics::Problems;
use crate::tosca::yaml;
use crate::value::{Table, Value};

#[derive(Args)]
pub struct Workflow {
    /// The workflow's name in the deployed template
    name: String,
    /// The workflow's inputs, as YAML or JSON
    #[arg(short, long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    #[command(flatten)]
    running: Running,
}

impl Workflow {
    pub async fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let read = |file: &Path| inputs_in(file).with_context(|| format!("cannot read {}", file.display()));
        let inputs = self.inputs.as_deref().map(read).transpose()?.unwrap_or_default();
        let report =
            self.running.command(common, Command::Workflow { name: self.name.clone(), inputs }).await?;
        conclude(
            &report,
            &format!("{} succeeded, with {}", self.name, counted(report.runs.len(), "run")),
            common,
            out,
        )
    }
}

fn inputs_in(file: &Path) -> Result<Table<Value>> {
    let text = read_text(file, MAX_EVENT_SIZE)?;
    let mut problems = Problems::default();
    let root = yaml::parse(&text, 0, &mut problems);
    if let Some(root) = &root {
        yaml::check_inputs(&text, root, &mut problems);
    }
    if let Some(problem) = problems.first_error() {
        let line = text.get(..problem.span.start as usize).unwrap_or_default().split('\n').count();
        bail!("line {line}: {}", problem.message);
    }
    match root.map_or(Value::Null, |it| it.to_value()) {
        Value::Map(inputs) => Ok(Table::clone(&inputs)),
        Value::Null => Ok(Table::default()),
        _ => bail!("it must be a map of the inputs' names and values"),
    }
}
