//! `cuelight plan`.

use anyhow::{Result, anyhow};
use clap::Args;

use super::Succeeded;
use super::output::Printer;
use super::reading::TemplateChoice;
use super::shared::Common;
use crate::decide::{Core, PlannedStep};

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    template: TemplateChoice,
    /// Show the undeployment instead
    #[arg(long)]
    undeploy: bool,
}

impl Plan {
    pub fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let steps = Core::preview(self.template.inspect(&common.instance()?)?, self.undeploy)
            .map_err(|cause| anyhow!(cause))?;
        let width = |column: fn(&PlannedStep) -> &str| {
            steps.iter().map(|it| column(it).chars().count()).max().unwrap_or(0).min(60)
        };
        let entities = width(|it| &it.entity);
        let operations = width(|it| &it.operation);
        let hosts = width(|it| &it.host);
        for step in &steps {
            out.record(step, || {
                let why = if step.is_implemented { &step.why } else { "nothing to run" };
                let after = if step.after.is_empty() {
                    String::new()
                } else {
                    format!("; after {}", step.after.join(", "))
                };
                format!(
                    "{:entities$}  {:operations$}  {:hosts$}  {why}{after}",
                    step.entity, step.operation, step.host
                )
            })?;
        }
        Ok(true)
    }
}
