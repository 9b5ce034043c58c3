//! `cuelight pause` and `cuelight resume`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;

use super::Succeeded;
use super::output::{Printer, remark};
use super::shared::{ActorFlags, Common, Running, counted, duration};
use crate::format::{Command, STILL_IN_FORCE, Scope, StateEntry};
use crate::value::parse_timestamp;

#[derive(Args)]
pub struct Resume {
    /// Only this node
    #[arg(long)]
    node: Option<String>,
    /// Only this policy's triggers, or those that this guard governs
    #[arg(long)]
    policy: Option<String>,
    #[command(flatten)]
    actor_flags: ActorFlags,
    #[command(flatten)]
    running: Running,
}

#[derive(Args)]
pub struct Pause {
    #[command(flatten)]
    order: Resume,
    /// End it after this long
    #[arg(long = "for", value_parser = duration, value_name = "TIME")]
    length: Option<Duration>,
    /// End it at this time, which is UTC unless it gives an offset
    #[arg(long, value_parser = instant, conflicts_with = "length", value_name = "TIMESTAMP")]
    until: Option<Timestamp>,
    /// Pause nothing, and list the pauses, failures and unavailable nodes
    #[arg(long, conflicts_with_all = ["node", "policy", "length", "until", "reason"])]
    list: bool,
}

impl Pause {
    pub async fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        if self.list {
            return restraints(common)?
                .iter()
                .try_for_each(|(state_entry, words)| out.record(state_entry, || words))
                .map(|()| true);
        }
        let until = self.length.map(|it| Timestamp::now() + it).or(self.until);
        let command =
            Command::Pause { scope: self.order.scope(), until, actor: self.order.actor_flags.actor() };
        self.order.give(command, common, out).await.map(|()| true)
    }
}

impl Resume {
    pub async fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        self.give(Command::Resume { scope: self.scope(), actor: self.actor_flags.actor() }, common, out)
            .await
            .map(|()| true)
    }

    fn scope(&self) -> Scope {
        Scope { node: self.node.as_deref().map(Into::into), policy: self.policy.as_deref().map(Into::into) }
    }

    async fn give(&self, command: Command, common: &Common, out: &mut Printer) -> Result<()> {
        let report = self.running.command(common, command).await?;
        for notice in &report.notices {
            let (done, brakes) = notice
                .reason
                .rsplit_once(STILL_IN_FORCE)
                .map_or((&*notice.reason, None), |it| (it.0, Some(it.1)));
            out.record(notice, || done)?;
            out.finish()?;
            if let Some(brakes) = brakes {
                remark(format_args!("note: still in force: {brakes}"));
            }
        }
        Ok(())
    }
}

fn restraints(common: &Common) -> Result<Vec<(StateEntry, String)>> {
    let with_words = |state_entry: StateEntry| {
        let words = match &state_entry {
            // The next owner will find that it has ended.
            StateEntry::Pause(pause) if pause.until.is_some_and(|end| end <= Timestamp::now()) => {
                return None;
            }
            StateEntry::Pause(pause) => pause.to_string(),
            StateEntry::Failures { guard, group, count, .. } => {
                let group = group
                    .as_ref()
                    .filter(|it| !it.is_empty())
                    .map(|it| format!(" in the group {it}"))
                    .unwrap_or_default();
                format!("{guard}: {} in a row{group}", counted(*count as usize, "failed run"))
            }
            StateEntry::Guarded { guard, node, .. } => format!("{guard}: {node} is unavailable"),
            _ => return None,
        };
        Some((state_entry, words))
    };
    Ok(common.reader()?.restraints()?.into_iter().filter_map(with_words).collect())
}

fn instant(text: &str) -> Result<Timestamp, &'static str> {
    parse_timestamp(text).ok_or("write a time such as 2030-01-31T06:00:00+01:00")
}
