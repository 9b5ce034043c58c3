//! `cuelight history`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;

use super::Succeeded;
use super::output::{Printer, heading};
use super::run_text::run_with_alert;
use super::shared::{Common, past_time};
use crate::analysis::replay::Filter;
use crate::format::{Entry, Kind, Outcome, Status, Tally, variant_named};

const POLL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub struct History {
    /// Only decision, run or notice
    #[arg(long, value_parser = variant_named::<Kind>)]
    kind: Option<Kind>,
    /// Only on this node
    #[arg(long)]
    node: Option<String>,
    /// Only of this policy
    #[arg(long)]
    policy: Option<String>,
    /// Only of this trigger
    #[arg(short, long)]
    trigger: Option<String>,
    /// Only for the event with this name or id
    #[arg(short, long)]
    event: Option<String>,
    /// Only decisions with this outcome
    #[arg(long, value_parser = variant_named::<Outcome>)]
    outcome: Option<Outcome>,
    /// Only where the run has this status
    #[arg(long, value_parser = variant_named::<Status>)]
    status: Option<Status>,
    /// From this timestamp, or this long ago
    #[arg(long, value_parser = past_time, value_name = "TIME")]
    since: Option<Timestamp>,
    /// Up to this timestamp, or this long ago
    #[arg(long, value_parser = past_time, value_name = "TIME")]
    until: Option<Timestamp>,
    /// Only the last so many
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Go on with new records, and with each run again when its status changes
    #[arg(long, conflicts_with = "until")]
    follow: bool,
}

impl History {
    pub fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let Self { kind, node, policy, trigger, event, outcome, status, since, until, limit, follow } = self;
        let filter =
            Filter { kind, node, policy, trigger, event, outcome, status, since, until, ..Filter::default() };
        let reader = common.reader()?;
        let state = if follow { reader.state()? } else { Default::default() };
        let open = reader.entries(
            state.history.iter().filter(|row| stage(&row.entry).is_some()).map(|row| row.entry.seq()),
        )?;
        let mut print =
            |entry: &Entry| if filter.admits(entry) { out.record(entry, || line(entry)) } else { Ok(()) };
        match limit {
            Some(limit) => {
                let newest = filter.newest(&reader, limit)?;
                drop(reader);
                newest.iter().try_for_each(print)?
            }
            None => _ = reader.history(0, &filter.narrowing(), |entry| print(&entry))?,
        }
        if !follow {
            return Ok(true);
        }
        follow_from(
            state.header.last_seq,
            open.iter().filter_map(|it| Some((it.seq(), stage(it)?))).collect(),
            &filter,
            common,
            out,
        )
    }
}

/// Of a record that will change in a way worth showing again.
type Stage = (Option<Outcome>, Option<Status>, Option<crate::value::Text>);

fn stage(entry: &Entry) -> Option<Stage> {
    match entry {
        Entry::Run(run) if run.status.is_open() => Some((None, Some(run.status), run.waiting_for.clone())),
        Entry::Decision(it)
            if it.run.as_ref().is_some_and(|run| run.status.is_open()) && it.outcome != Outcome::Fired =>
        {
            Some((Some(it.outcome), None, None))
        }
        _ => None,
    }
}

fn follow_from(
    mut last: u64,
    mut open: BTreeMap<u64, Stage>,
    filter: &Filter,
    common: &Common,
    out: &mut Printer,
) -> Result<Succeeded> {
    loop {
        out.finish()?;
        std::thread::sleep(POLL);
        let reader = common.reader()?;
        let mut changed = reader.entries(open.keys().copied())?;
        changed.retain(|entry| stage(entry) != open.get(&entry.seq()).cloned());
        let mut show = |entry: Entry| {
            _ = match stage(&entry) {
                Some(stage) => open.insert(entry.seq(), stage),
                None => open.remove(&entry.seq()),
            };
            if filter.admits(&entry) { out.record(&entry, || line(&entry)) } else { Ok(()) }
        };
        drop(reader);
        changed.into_iter().try_for_each(&mut show)?;
        last = common.reader()?.history(last, &Default::default(), show)?;
    }
}

fn line(entry: &Entry) -> String {
    match entry {
        Entry::Decision(it) => {
            tallied(it.tally, &format!("{}  {}  {}  {}", heading(it), it.node, it.outcome, it.reason))
        }
        Entry::Notice(it) => tallied(it.tally, &format!("{}  {}", it.cause, it.reason)),
        Entry::Run(run) => run_with_alert(run),
    }
}

fn tallied(Tally { first_time, time, count, .. }: Tally, what: &str) -> String {
    let repeats = if count > 1 { format!("  ({count} times, last at {time:.0})") } else { String::new() };
    format!("{first_time:.0}  {what}{repeats}")
}
