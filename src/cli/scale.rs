//! `cuelight scale`.

use anyhow::Result;
use clap::Args;

use super::Succeeded;
use super::output::{remark_on_failures, remark_on_output};
use super::shared::{ActorFlags, Common, Running};
use crate::format::Command;
use crate::value::Text;

#[derive(Args)]
pub struct Scale {
    /// A node template that a scaling policy targets
    node: Text,
    /// How many instances it is to have
    count: usize,
    #[command(flatten)]
    actor: ActorFlags,
    #[command(flatten)]
    running: Running,
}

impl Scale {
    pub async fn run(self, common: &Common) -> Result<Succeeded> {
        let command = Command::Scale { template: self.node, count: self.count, actor: self.actor.actor() };
        let report = self.running.command(common, command).await?;
        if common.verbose {
            remark_on_output(&report.runs);
        }
        Ok(remark_on_failures(&report.runs))
    }
}
