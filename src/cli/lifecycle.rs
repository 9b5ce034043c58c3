//! `cuelight deploy`, `undeploy` and `update`.

use std::io::{IsTerminal, stdin};

use anyhow::{Result, ensure};
use clap::Args;
use foldhash::HashSet;

use super::Succeeded;
use super::diff::compare_with_instance;
use super::output::{Format, Printer, remark, remark_on_failures, remark_on_output};
use super::reading::TemplateChoice;
use super::shared::{Common, Forcing, Running, calling_run, counted, request_for};

use crate::format::{Command, Lifecycle, LifecycleState, Report};
use crate::store::Reader;

#[derive(Args)]
pub struct Deploy {
    #[command(flatten)]
    template: TemplateChoice,
    /// Run nothing and mark the nodes as started, for a system that already exists
    #[arg(long)]
    adopt: bool,
    /// Run again the steps that failed or were cut off, and go on
    #[arg(short, long)]
    resume: bool,
    /// Forget what is deployed, without undeploying it, and start afresh
    #[arg(short, long, alias = "clean", conflicts_with = "resume")]
    clean_state: bool,
    #[command(flatten)]
    forcing: Forcing,
    #[command(flatten)]
    running: Running,
}

#[derive(Args)]
pub struct Undeploy {
    /// Also stop and delete adopted nodes, instead of only forgetting them
    #[arg(long)]
    destroy_adopted: bool,
    /// Go on from where it stopped, which it always does
    #[arg(short, long)]
    resume: bool,
    #[command(flatten)]
    forcing: Forcing,
    #[command(flatten)]
    running: Running,
}

#[derive(Args)]
pub struct Update {
    #[command(flatten)]
    template: TemplateChoice,
    /// Also stop and delete adopted nodes that are changed or removed
    #[arg(long)]
    destroy_adopted: bool,
    /// Run again the steps that failed or were cut off, and go on
    #[arg(short, long)]
    resume: bool,
    #[command(flatten)]
    running: Running,
}

impl Deploy {
    pub async fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let instance = common.instance()?;
        let program = self.template.compile(&instance)?;
        let state = Reader::open(&instance)?.filter(|_| self.clean_state).map(|it| it.state()).transpose()?;
        if let Some(state) = state.filter(|it| it.template.is_some()) {
            let deployed =
                state.nodes.iter().filter(|it| it.lifecycle_state != LifecycleState::Absent).count();
            ensure!(deployed == 0 || self.forcing.force || agrees_to_forget(deployed)?, "nothing was done");
            self.running.command(common, Command::Forget).await?;
        }
        let nodes = program.graph.node_count();
        let command = Command::Deploy { adopt: self.adopt, resume: self.resume };
        let request = request_for(command, Some(program.bundle.clone()));
        let report = self.running.ask(common, request, Some(program)).await?;
        let summary = match nodes_in(&report, Lifecycle::Deploy) {
            _ if self.adopt => format!("adopted {}", counted(nodes, "node")),
            0 if nodes > 0 => "every node is already deployed".to_owned(),
            nodes => format!("deployed {}", counted(nodes, "node")),
        };
        conclude(&report, &summary, common, out)
    }
}

impl Undeploy {
    pub async fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let command =
            Command::Undeploy { destroy_adopted: self.destroy_adopted, only: None, caused_by: calling_run() };
        let report = self.running.command(common, command).await?;
        let summary = match nodes_in(&report, Lifecycle::Undeploy) {
            0 => "undeployed, with nothing to stop".to_owned(),
            nodes => format!("undeployed {}", counted(nodes, "node")),
        };
        conclude(&report, &summary, common, out)
    }
}

impl Update {
    pub async fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let reader = common.reader()?;
        let program = self.template.compile(&common.instance()?)?;
        let state = reader.state()?;
        let outdated = compare_with_instance(reader, &state, &program, self.destroy_adopted)?.outdated;
        // Nothing is taken down for a deployment that would then be refused.
        let stuck =
            state.nodes.iter().find(|it| it.has_failed && !self.resume && !outdated.contains(&it.node));
        stuck.map_or(Ok(()), |it| {
            Err(anyhow::anyhow!(
                "a step failed or was cut off on {}; `update --resume` runs it again",
                it.node
            ))
        })?;
        let is_all_adopted = state.nodes.iter().all(|it| it.lifecycle_state == LifecycleState::Adopted);
        if let Some(deadlock) = program.graph.deadlock().filter(|_| !is_all_adopted) {
            anyhow::bail!("{deadlock}");
        }
        let Self { destroy_adopted, resume, .. } = &self;
        let template = program.bundle.clone().into();
        let command = Command::Update {
            outdated,
            destroy_adopted: *destroy_adopted,
            resume: *resume,
            template,
            caused_by: calling_run(),
        };
        let report = self.running.command(common, command).await?;
        let [down, up] = [Lifecycle::Undeploy, Lifecycle::Deploy].map(|it| nodes_in(&report, it));
        conclude(&report, &format!("undeployed {} and deployed {up}", counted(down, "node")), common, out)
    }
}

/// Only a person at a terminal is asked.
fn agrees_to_forget(nodes: usize) -> Result<bool> {
    let mut answer = String::new();
    if stdin().is_terminal() {
        remark(format_args!("Forget {} without undeploying? [y/N]", counted(nodes, "deployed node")));
        stdin().read_line(&mut answer)?;
    }
    Ok(!stdin().is_terminal() || answer.trim_start().starts_with(['y', 'Y']))
}

fn nodes_in(report: &Report, lifecycle: Lifecycle) -> usize {
    report
        .runs
        .iter()
        .filter(|run| run.lifecycle == Some(lifecycle))
        .map(|run| &run.node)
        .collect::<HashSet<_>>()
        .len()
}

pub fn conclude(report: &Report, summary: &str, common: &Common, out: &mut Printer) -> Result<Succeeded> {
    if common.verbose {
        remark_on_output(&report.runs);
    }
    let has_succeeded = remark_on_failures(&report.runs);
    match out.format {
        Format::Text if has_succeeded => out.line(summary)?,
        Format::Text => {}
        _ => report.runs.iter().try_for_each(|run| out.record(run, || ""))?,
    }
    Ok(has_succeeded)
}
