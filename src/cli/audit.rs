//! `cuelight audit`.

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;

use super::Succeeded;
use super::output::Printer;
use super::shared::{Common, past_time};
use crate::format::AuditRecord;

#[derive(Args)]
pub struct Audit {
    /// Only of this person, token or user
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Only what was refused
    #[arg(long)]
    refused: bool,
    /// From this timestamp, or this long ago
    #[arg(long, value_parser = past_time, value_name = "TIME")]
    since: Option<Timestamp>,
    /// Up to this timestamp, or this long ago
    #[arg(long, value_parser = past_time, value_name = "TIME")]
    until: Option<Timestamp>,
    /// Only the last so many
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
}

impl Audit {
    pub fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let mut found = Vec::new();
        let limit = self.limit.unwrap_or(usize::MAX);
        common.reader()?.audit(self.since, |record| {
            found.extend((found.len() < limit && self.admits(&record)).then_some(record));
            found.len() < limit
        })?;
        found.iter().rev().try_for_each(|record| out.record(record, || line(record))).map(|()| true)
    }

    fn admits(&self, record: &AuditRecord) -> bool {
        self.by.as_ref().is_none_or(|it| **it == *record.requester.by)
            && (!self.refused || record.refusal.is_some())
            && self.until.is_none_or(|until| record.time <= until)
    }
}

fn line(AuditRecord { time, requester, action, reason, refusal, count }: &AuditRecord) -> String {
    let reason = reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
    let refusal = refusal.as_ref().map(|it| format!("  refused: {it}")).unwrap_or_default();
    let repeats = if *count > 1 { format!("  ({count} times)") } else { String::new() };
    // A reason must not pass for a record of its own.
    format!("{time:.0}  {} ({})  {action}{reason}{refusal}{repeats}", requester.by, requester.via)
        .replace(['\r', '\n'], " ")
}
