//! `cuelight validate`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::Succeeded;
use super::output::{Format, Printer};
use super::reading::Reading;
use super::shared::counted;
use crate::dispatch::check_playbook;
use crate::matcher::{Program, Purpose};
use crate::record::Executor;

#[derive(Args)]
pub struct Validate {
    /// The service template, CSAR or folder
    #[arg(default_value = ".")]
    template: PathBuf,
    #[command(flatten)]
    reading: Reading,
    /// Make warnings errors
    #[arg(long)]
    strict: bool,
    /// Also have Ansible check the syntax of each playbook
    #[arg(short, long)]
    executors: bool,
}

impl Validate {
    pub fn run(self, out: &mut Printer) -> Result<Succeeded> {
        let purpose = if self.strict { Purpose::ValidateStrictly } else { Purpose::Validate };
        let name = self.template.display().to_string();
        let (program, findings) = Program::compile(self.reading.origin(&self.template)?, purpose)?;
        for finding in &findings.list {
            out.record(finding, || format!("{}\n", findings.render(finding).trim_end()))?;
        }
        if let Some(program) = program.as_ref().filter(|_| self.executors) {
            out.finish()?;
            check_playbooks(program)?;
        }
        if out.format == Format::Text {
            let warnings = findings.list.len() - findings.errors();
            let warnings = if warnings == 0 {
                String::new()
            } else {
                format!(", with {}", counted(warnings, "warning"))
            };
            match findings.errors() {
                0 => out.line(format_args!("{name} is valid{warnings}"))?,
                errors => out.line(format_args!("{name} has {}{warnings}", counted(errors, "error")))?,
            }
        }
        Ok(program.is_some())
    }
}

fn check_playbooks(program: &Program) -> Result<()> {
    let interfaces = program.graph.service.entities.iter().flat_map(|it| it.interfaces.values());
    let mut checked = BTreeSet::new();
    for operation in interfaces.flat_map(|it| it.operations.values()) {
        if let Some(Executor::Playbook { file }) = &operation.implementation
            && checked.insert(file)
        {
            check_playbook(file)?;
        }
    }
    Ok(())
}
