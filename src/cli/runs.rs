//! `cuelight runs`.

use anyhow::{Context, Result};
use clap::{Args, Subcommand};

use super::Succeeded;
use super::output::{Printer, remark_on_failures};
use super::run_text::{run_details, run_line, run_with_alert};
use super::shared::{ActorFlags, Common, Running};
use crate::format::{Command, Entry, Kind, Run, Status, Verb, variant_named};
use crate::store::Narrowing;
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
    /// Let a run that awaits approval start or go on
    Approve(Answer),
    /// Cancel a run that awaits approval, or fail the step that does
    Reject(Answer),
    /// Run again the steps that did not succeed
    Retry {
        id: String,
        #[command(flatten)]
        order: Order,
    },
    /// End a queued or running run
    Cancel {
        id: String,
        #[command(flatten)]
        order: Order,
    },
}

#[derive(Args)]
struct Filter {
    /// Only those with this status
    #[arg(long, value_parser = variant_named::<Status>)]
    status: Option<Status>,
    /// Only those on this node
    #[arg(long)]
    node: Option<String>,
    /// Only those that await approval
    #[arg(long)]
    awaiting: bool,
}

#[derive(Args)]
struct Answer {
    #[arg(required_unless_present = "restored")]
    id: Option<String>,
    /// Answer for every run that is held because the instance is a restored backup
    #[arg(long, conflicts_with = "id")]
    restored: bool,
    #[command(flatten)]
    order: Order,
}

#[derive(Args)]
struct Order {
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
        let (action, id, order) = match self.action.unwrap_or(Action::List(self.filter)) {
            Action::List(filter) => return list(&filter, common, out).map(|()| true),
            Action::Show { id } => {
                let run = common
                    .reader()?
                    .run(&id)?
                    .with_context(|| format!("there is no run `{}`", brief(&id)))?;
                return out.value(&run, || run_details(&run)).map(|()| true);
            }
            Action::Approve(Answer { id, order, .. }) => (Verb::Approve, id, order),
            Action::Reject(Answer { id, order, .. }) => (Verb::Reject, id, order),
            Action::Retry { id, order } => (Verb::Retry, Some(id), order),
            Action::Cancel { id, order } => (Verb::Cancel, Some(id), order),
        };
        let actor = order.actor_flags.actor();
        let waits = !order.no_wait && id.is_some();
        let command = match id {
            Some(id) => Command::Intervene { action, run: id.into(), actor, waits, ended: None },
            None => Command::InterveneInRestored { action, actor },
        };
        let mut runs = order.running.command(common, command).await?.runs;
        for run in &runs {
            out.record(run, || run_line(run))?;
        }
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
    // Any open status narrows the search to the open runs.
    let status = filter.status.or(filter.awaiting.then_some(Status::Queued));
    let narrowing = Narrowing { kind: Some(Kind::Run), status, since: None, node: filter.node.as_deref() };
    common.reader()?.history(0, &narrowing, |entry| match entry {
        Entry::Run(run) if fits(&run) && filter.awaiting => out.record(&run, || run_with_alert(&run)),
        Entry::Run(run) if fits(&run) => out.record(&run, || run_line(&run)),
        _ => Ok(()),
    })?;
    Ok(())
}
