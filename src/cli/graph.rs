//! `cuelight graph`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::Succeeded;
use super::output::Printer;
use super::reading::{Reading, compile_for};
use super::shared::Common;
use crate::analysis::diagram::Diagram;
use crate::compile::Purpose;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    Dot,
    Mermaid,
}

#[derive(Args)]
pub struct Graph {
    /// The service template [default: the one that the instance has]
    template: Option<PathBuf>,
    /// The language of the drawing
    #[arg(long = "as", value_enum, ignore_case = true, default_value = "dot")]
    language: Language,
    #[command(flatten)]
    reading: Reading,
}

impl Graph {
    pub fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let program = match &self.template {
            Some(template) => compile_for(self.reading.origin(template)?, Purpose::Validate)?,
            None => common.committed()?.program,
        };
        let diagram = Diagram::of(&program);
        out.value(&diagram, || match self.language {
            Language::Dot => diagram.dot(),
            Language::Mermaid => diagram.mermaid(),
        })?;
        Ok(true)
    }
}
