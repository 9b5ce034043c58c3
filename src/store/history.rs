//! Reads the history: decisions, runs and notices.

use super::Narrowing;
use super::Reader;
use super::pending::Pending;
use super::read::{all, event_data, record};
use crate::format::{CUT_OFF, EndedRun, Entry, Run, Status};
use anyhow::Result;
use rusqlite::Connection;
use std::collections::BTreeMap;

impl Reader {
    pub fn run(&self, id: &str) -> Result<Option<Run>> {
        Ok(self.entries(Run::seq_in(id).into_iter())?.pop().and_then(|it| run_with_id(it, id)))
    }

    /// Passes the entries before this `seq` to `goes_on`, newest first, while that is true.
    pub fn history_before(
        &self,
        end: u64,
        narrowing: &Narrowing<'_>,
        mut goes_on: impl FnMut(Entry) -> bool,
    ) -> Result<()> {
        let mut goes_on = |entry| goes_on(if self.has_owner { entry } else { without_owner(entry) });
        let mut journal = Pending::default();
        journal.merge_journal(&self.database)?;
        let mut newer = journal.history.into_iter().rev().filter(|(seq, _)| *seq < end).peekable();
        let mut statement = self.database.prepare(&format!(
            "SELECT record, seq FROM {} seq < ? ORDER BY seq DESC",
            self.narrowed(narrowing)?
        ))?;
        let mut rows = statement.query([i64::try_from(end).unwrap_or(i64::MAX)])?;
        while let Some(row) = rows.next()? {
            let seq = row.get::<_, i64>(1)? as u64;
            let mut is_replaced = false;
            while let Some((newer, row)) = newer.next_if(|(newer, _)| *newer >= seq) {
                is_replaced = newer == seq;
                if !goes_on(row.entry()?) {
                    return Ok(());
                }
            }
            if !is_replaced && !goes_on(record(row)?) {
                return Ok(());
            }
        }
        for (_, row) in newer {
            if !goes_on(row.entry()?) {
                break;
            }
        }
        Ok(())
    }

    /// The entries with these numbers.
    pub fn entries(&self, wanted: impl Iterator<Item = u64>) -> Result<Vec<Entry>> {
        let mut journal = Pending::default();
        journal.merge_journal(&self.database)?;
        let mut entries = Vec::new();
        for seq in wanted {
            match journal.history.remove(&seq) {
                Some(row) => entries.push(row.entry()?),
                None => entries.extend(all::<Entry>(
                    &self.database,
                    &format!("SELECT record FROM history WHERE seq = {seq}"),
                    record,
                )?),
            }
        }
        Ok(entries
            .into_iter()
            .map(|entry| if self.has_owner { entry } else { without_owner(entry) })
            .collect())
    }

    /// The next page of the history after this `seq`, oldest first. It is empty at the end.
    fn history_after(&self, after: u64, narrowing: &Narrowing<'_>) -> Result<Vec<Entry>> {
        const PAGE: usize = 4_096;
        let mut journal = Pending::default();
        journal.merge_journal(&self.database)?;
        let query = format!(
            "SELECT record FROM {} seq > {after} ORDER BY seq LIMIT {PAGE}",
            self.narrowed(narrowing)?
        );
        let stored = all::<Entry>(&self.database, &query, record)?;
        let end = stored.get(PAGE - 1).map_or(u64::MAX, Entry::seq);
        let mut page: BTreeMap<u64, Entry> = stored.into_iter().map(|it| (it.seq(), it)).collect();
        for (seq, row) in journal.history.range(after..=end).filter(|(seq, _)| **seq > after) {
            page.insert(*seq, row.entry()?);
        }
        Ok(page
            .into_values()
            .map(|entry| if self.has_owner { entry } else { without_owner(entry) })
            .collect())
    }

    /// Passes each entry after this `seq` to `visit`, oldest first, up to the last that there is now, whose
    /// `seq` it returns. No reader is open meanwhile: under a pager it would keep the owner's log from being cut.
    pub fn history(
        self,
        mut after: u64,
        narrowing: &Narrowing<'_>,
        mut visit: impl FnMut(Entry) -> Result<()>,
    ) -> Result<u64> {
        let mut end = after;
        let instance = self.instance.clone();
        self.history_before(u64::MAX, &Narrowing::default(), |entry| {
            end = end.max(entry.seq());
            false
        })?;
        let mut reader = Some(self);
        while let Some(page) = reader.take().map(|it| it.history_after(after, narrowing)).transpose()? {
            after = page.last().map_or(end, Entry::seq);
            page.into_iter().take_while(|it| it.seq() <= end).try_for_each(&mut visit)?;
            reader = if after < end { Self::open(&instance)? } else { None };
        }
        Ok(end)
    }
}

/// With no owner nothing runs, so a run marked as running was cut off, as the next owner will record.
fn without_owner(mut entry: Entry) -> Entry {
    let cut_off = |status: &mut Status| {
        if *status == Status::Running {
            *status = Status::Interrupted;
        }
    };
    match &mut entry {
        Entry::Decision(decision) => {
            decision.run.iter_mut().filter(|it| !it.is_between_steps).for_each(|run| cut_off(&mut run.status))
        }
        // One that is between two steps, or waits for a workflow, goes on with the next owner.
        Entry::Run(run) if run.is_outside() || (run.status == Status::Running && run.lifecycle.is_some()) => {
            run.status = Status::Interrupted;
            run.reason = Some(CUT_OFF.to_owned());
            for step in &mut run.steps {
                cut_off(&mut step.status);
            }
        }
        _ => {}
    }
    entry
}

fn run_with_id(entry: Entry, id: &str) -> Option<Run> {
    if let Entry::Run(run) = entry { run.id.eq_ignore_ascii_case(id.trim()).then_some(run) } else { None }
}

/// As of the last catching up.
pub fn ended_run(database: &Connection, id: &str) -> Result<Option<EndedRun>> {
    let Some(seq) = Run::seq_in(id) else { return Ok(None) };
    let entry = |seq: u64| {
        anyhow::Ok(
            all::<Entry>(database, &format!("SELECT record FROM history WHERE seq = {seq}"), record)?.pop(),
        )
    };
    let Some(run) = entry(seq)?.and_then(|it| run_with_id(it, id)) else { return Ok(None) };
    let decision = match entry(seq.saturating_sub(1))? {
        Some(Entry::Decision(decision)) if decision.run.as_ref().is_some_and(|it| it.id == run.id) => {
            Some(decision)
        }
        _ => None,
    };
    let query =
        format!("SELECT key, data FROM event_data WHERE key = (SELECT data FROM history WHERE seq = {seq})");
    Ok(Some(EndedRun { run, decision, data: all(database, &query, event_data)?.pop() }))
}
