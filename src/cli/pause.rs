//! `cuelight pause` and `cuelight resume`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;

use super::Succeeded;
use super::output::{Printer, remark};
use super::shared::{Common, Running, Signing, counted, duration};
use crate::format::{Command, Fact, Scope};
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
    signing: Signing,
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
                .try_for_each(|(fact, words)| out.record(fact, || words))
                .map(|()| true);
        }
        let until = self.length.map(|it| Timestamp::now() + it).or(self.until);
        let command =
            Command::Pause { scope: self.order.scope(), until, signature: self.order.signing.signature() };
        self.order.give(command, common, out).await.map(|()| true)
    }
}

impl Resume {
    pub async fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        self.give(Command::Resume { scope: self.scope(), signature: self.signing.signature() }, common, out)
            .await?;
        out.finish()?;
        let pauses = restraints(common)?.into_iter().filter(|(fact, _)| matches!(fact, Fact::Pause(_)));
        pauses.for_each(|(_, words)| remark(format_args!("note: still in force: {words}")));
        Ok(true)
    }

    fn scope(&self) -> Scope {
        Scope { node: self.node.as_deref().map(Into::into), policy: self.policy.as_deref().map(Into::into) }
    }

    async fn give(&self, command: Command, common: &Common, out: &mut Printer) -> Result<()> {
        let report = self.running.command(common, command).await?;
        report.notices.iter().try_for_each(|notice| out.record(notice, || &notice.reason))
    }
}

fn restraints(common: &Common) -> Result<Vec<(Fact, String)>> {
    let with_words = |fact: Fact| {
        let words = match &fact {
            // The next owner will find that it has ended.
            Fact::Pause(pause) if pause.until.is_some_and(|end| end <= Timestamp::now()) => return None,
            Fact::Pause(pause) => pause.to_string(),
            Fact::Failures { guard, count } => {
                format!("{guard}: {} in a row", counted(*count as usize, "failed run"))
            }
            Fact::Guarded { guard, node, .. } => format!("{guard}: {node} is unavailable"),
            _ => return None,
        };
        Some((fact, words))
    };
    Ok(common.reader()?.restraints()?.into_iter().filter_map(with_words).collect())
}

fn instant(text: &str) -> Result<Timestamp, &'static str> {
    parse_timestamp(text).ok_or("write a time such as 2030-01-31T06:00:00+01:00")
}
