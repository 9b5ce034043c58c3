//! `cuelight runs`.

use std::fmt::Write;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};

use super::Succeeded;
use super::history::run_line;
use super::output::{Printer, remark_on_failures};
use super::shared::{ActorFlags, Common, Running};
use crate::format::{Command, Entry, Run, Status, Verb};
use crate::value::brief;

#[derive(Args)]
pub struct Runs {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Subcommand)]
enum Action {
    /// List runs, oldest first; this is the default
    List(Filter),
    /// Print one run, with its steps and their output
    Show { id: String },
    /// Let a run that awaits approval start, if its condition still holds
    Approve(Order),
    /// Cancel a run that awaits approval
    Reject(Order),
    /// Run again the steps that did not succeed
    Retry(Order),
    /// End a queued or running run
    Cancel(Order),
}

#[derive(Args)]
struct Filter {
    /// Only those with this status
    #[arg(long)]
    status: Option<Status>,
    /// Only those on this node
    #[arg(long)]
    node: Option<String>,
    /// Only those that await approval
    #[arg(long)]
    awaiting: bool,
}

#[derive(Args)]
struct Order {
    id: String,
    /// Return at once, instead of when the run has ended
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    actor_flags: ActorFlags,
    #[command(flatten)]
    running: Running,
}

impl Runs {
    pub async fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let (action, order) = match self.action.unwrap_or(Action::List(self.filter)) {
            Action::List(filter) => return list(&filter, common, out).map(|()| true),
            Action::Show { id } => {
                let run = common
                    .reader()?
                    .run(&id)?
                    .with_context(|| format!("there is no run `{}`", brief(&id)))?;
                return out.value(&run, || details(&run).unwrap_or_default()).map(|()| true);
            }
            Action::Approve(order) => (Verb::Approve, order),
            Action::Reject(order) => (Verb::Reject, order),
            Action::Retry(order) => (Verb::Retry, order),
            Action::Cancel(order) => (Verb::Cancel, order),
        };
        let (actor, waits) = (order.actor_flags.actor(), !order.no_wait);
        let command = Command::Intervene { action, run: order.id.into(), actor, waits, ended: None };
        let mut runs = order.running.command(common, command).await?.runs;
        runs.iter().try_for_each(|run| out.record(run, || run_line(run)))?;
        out.finish()?;
        runs.retain(|run| matches!(action, Verb::Approve | Verb::Retry) && (waits || !run.status.is_open()));
        Ok(remark_on_failures(&runs))
    }
}

fn list(filter: &Filter, common: &Common, out: &mut Printer) -> Result<()> {
    let fits = |run: &Run| {
        filter.status.is_none_or(|it| it == run.status)
            && filter.node.as_ref().is_none_or(|it| **it == *run.node)
            && (!filter.awaiting || run.approval.is_some())
    };
    common.reader()?.history(0, |entry| match entry {
        Entry::Run(run) if fits(&run) => out.record(&run, || run_line(&run)),
        _ => Ok(()),
    })?;
    Ok(())
}

fn details(run: &Run) -> Result<String, std::fmt::Error> {
    let mut text = run_line(run);
    if let (Some(event), Some(policy), Some(trigger)) = (&run.event, &run.policy, &run.trigger) {
        write!(text, "\n  {} → {policy}/{trigger}", brief(event))?;
    }
    if !run.guards.is_empty() {
        write!(text, "\n  guards: {}", run.guards.join(", "))?;
    }
    for (index, it) in run.attempts.iter().enumerate() {
        write!(
            text,
            "\n  {:.0}  attempt {} {}: {}",
            it.ended,
            index + 1,
            it.status,
            it.reason.as_deref().unwrap_or_default()
        )?;
    }
    for it in &run.interventions {
        write!(text, "\n  {:.0}  {} by {}", it.time, it.action, it.by)?;
        it.reason.iter().try_for_each(|reason| write!(text, ": {}", brief(reason)))?;
    }
    for step in &run.steps {
        write!(text, "\n  {}  {}", step.operation, step.status)?;
        step.host.iter().try_for_each(|host| write!(text, " on {host}"))?;
        step.output.lines().try_for_each(|line| write!(text, "\n    | {line}"))?;
    }
    Ok(text)
}
