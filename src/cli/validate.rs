//! `cuelight validate`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::Succeeded;
use super::output::{Format, Printer, remark};
use super::reading::Reading;
use super::shared::counted;
use crate::compile::{Program, Purpose};
use crate::runtime::executors::check_operations;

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
    /// Also check that each script and playbook could run, with its files and its inventory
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
        out.finish()?;
        let obstacles = program.as_ref().filter(|_| self.executors).map(check_operations).unwrap_or_default();
        for obstacle in &obstacles {
            remark(format_args!("error: {obstacle}"));
        }
        if out.format == Format::Text {
            let warnings = findings.list.len() - findings.errors();
            let warnings = if warnings == 0 {
                String::new()
            } else {
                format!(", with {}", counted(warnings, "warning"))
            };
            match findings.errors() + obstacles.len() {
                0 => out.line(format_args!("{name} is valid{warnings}"))?,
                errors => out.line(format_args!("{name} has {}{warnings}", counted(errors, "error")))?,
            }
        }
        Ok(program.is_some() && obstacles.is_empty())
    }
}
