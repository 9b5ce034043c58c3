//! `cuelight deploy` and `cuelight undeploy`.

use anyhow::Result;
use clap::Args;

use super::Succeeded;
use super::output::{Format, Printer, remark_on_failures};
use super::shared::{Common, Running, TemplateChoice, counted};
use crate::record::{Command, Report, Request};

#[derive(Args)]
pub struct Deploy {
    #[command(flatten)]
    template: TemplateChoice,
    /// Run nothing and mark the nodes as started, for a system that already exists
    #[arg(long)]
    adopt: bool,
    #[command(flatten)]
    running: Running,
}

#[derive(Args)]
pub struct Undeploy {
    /// Also stop and delete adopted nodes, instead of only forgetting them
    #[arg(long)]
    destroy_adopted: bool,
    #[command(flatten)]
    running: Running,
}

impl Deploy {
    pub async fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let program = self.template.compile(&common.instance()?)?;
        let nodes = program.graph.nodes().len();
        let request = Request::Command {
            command: Command::Deploy { adopt: self.adopt },
            template: Some(program.bundle.clone()),
        };
        let report = self.running.ask(common, request, Some(program)).await?;
        let summary = match report.runs.len() {
            _ if self.adopt => format!("adopted {}", counted(nodes, "node")),
            0 if nodes > 0 => "every node is already deployed".to_owned(),
            runs => format!("deployed {}", counted(runs, "node")),
        };
        conclude(&report, &summary, out)
    }
}

impl Undeploy {
    pub async fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let command = Command::Undeploy { destroy_adopted: self.destroy_adopted };
        let report = self.running.ask(common, Request::Command { command, template: None }, None).await?;
        let summary = match report.runs.len() {
            0 => "undeployed, with nothing to stop".to_owned(),
            runs => format!("undeployed {}", counted(runs, "node")),
        };
        conclude(&report, &summary, out)
    }
}

fn conclude(report: &Report, summary: &str, out: &mut Printer) -> Result<Succeeded> {
    let has_succeeded = remark_on_failures(&report.runs);
    match out.format {
        Format::Text if has_succeeded => out.line(summary)?,
        Format::Text => {}
        _ => report.runs.iter().try_for_each(|run| out.record(run, || ""))?,
    }
    Ok(has_succeeded)
}
