//! Reads what is committed: the tables, with the journal laid over them.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use rusqlite::{Connection, OptionalExtension};
use serde::de::DeserializeOwned;

use super::narrowing::OPEN_RUNS;
use super::pending::Pending;
use super::{Instance, Narrowing, format};
use crate::compile::Program;
use crate::decide::StoredIds;
use crate::format::{
    AttributeRecord, CUT_OFF, Changes, EndedRun, Entry, NodeRecord, Row, Run, StateChange, Status, StoredRow,
};
use crate::value::Text;

/// One moment of an instance, which any process can read while the owner writes.
pub struct Reader {
    pub(super) database: Connection,
    instance: Instance,
    has_owner: bool,
    pub(super) format: usize,
}

impl Reader {
    /// `None` when nothing has been stored.
    pub fn open(instance: &Instance) -> Result<Option<Self>> {
        let open = || {
            let had_owner = instance.is_owned();
            let Some(database) = format::open_for_reading(instance)? else { return Ok(None) };
            // The first read fixes the moment that the transaction sees.
            database.execute_batch("BEGIN")?;
            database.query_row("SELECT count(*) FROM state", [], |_| Ok(()))?;
            anyhow::Ok(Some(Self {
                format: format::version(&database)?,
                database,
                instance: instance.clone(),
                has_owner: had_owner || instance.is_owned(),
            }))
        };
        open()
            .map_err(super::naming_shortage)
            .with_context(|| format!("cannot open {}", instance.database().display()))
    }

    pub fn state(&self) -> Result<Changes> {
        self.state_with(StateEntries::None)
    }

    /// Only its header and its template, at a cost that does not grow with the nodes.
    pub fn template_state(&self) -> Result<Changes> {
        template_state(&self.database).with_context(|| self.damage())
    }

    /// All that an expression can read.
    pub fn state_with_alerts(&self) -> Result<Changes> {
        self.state_with(StateEntries::ActiveAlerts)
    }

    fn state_with(&self, state_entries: StateEntries) -> Result<Changes> {
        state(&self.database, state_entries).with_context(|| self.damage())
    }

    fn damage(&self) -> String {
        format!("{} is damaged", self.database.path().unwrap_or_default())
    }

    /// The template with the nodes that have been added to it.
    pub fn with_added_nodes(&self, mut program: Arc<Program>) -> Result<Arc<Program>> {
        if program.graph.is_dynamic() {
            let mut journal = Pending::default();
            journal.merge_journal(&self.database)?;
            let stored = all(&self.database, "SELECT record FROM nodes", record)?;
            Program::restore_nodes(&mut program, &journal.into_state_over(stored, Vec::new())?.nodes);
        }
        Ok(program)
    }

    /// The same with only those of these names, at a cost that does not grow with the nodes.
    pub fn with_nodes_named(&self, mut program: Arc<Program>, names: &[&str]) -> Result<Arc<Program>> {
        let mut journal = Pending::default();
        journal.merge_journal(&self.database)?;
        let mut statement = self.database.prepare("SELECT record FROM nodes WHERE node = ?")?;
        let mut stored = Vec::new();
        for name in names {
            stored.extend(statement.query_and_then([name], record)?.next().transpose()?);
        }
        let mut nodes = journal.into_state_over(stored, Vec::new())?.nodes;
        nodes.retain(|it| names.contains(&&*it.node));
        Program::restore_nodes(&mut program, &nodes);
        Ok(program)
    }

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

/// Windows can be large, and only the owner needs them.
pub enum StateEntries {
    None,
    ActiveAlerts,
    All,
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

pub(super) fn open_row(row: &rusqlite::Row<'_>) -> Result<Row> {
    Ok(Row { entry: record(row)?, is_open: true, data: row.get::<_, Option<i64>>(1)?.map(|key| key as u64) })
}

fn stored_open_row(row: &rusqlite::Row<'_>) -> Result<StoredRow> {
    Ok(StoredRow {
        seq: row.get::<_, i64>(0)? as u64,
        is_open: true,
        time: row.get(1)?,
        data: row.get::<_, Option<i64>>(2)?.map(|key| key as u64),
        needs_data: true,
        record: row.get_ref(3)?.as_bytes()?.into(),
    })
}

pub(super) fn state_entry(row: &rusqlite::Row<'_>) -> Result<StateChange> {
    Ok((row.get(1)?, Some(record(row)?)))
}

pub(super) fn event_data(row: &rusqlite::Row<'_>) -> Result<(u64, Text)> {
    Ok((row.get::<_, i64>(0)? as u64, row.get(1)?))
}

pub fn state(database: &Connection, state_entries: StateEntries) -> Result<Changes> {
    // These are many, and the journal changes few, so they are not sorted into maps.
    let nodes = all(database, "SELECT record FROM nodes", record)?;
    let attributes = all(database, "SELECT record FROM attributes", record)?;
    rest_of_state(database, state_entries)?.into_state_over(nodes, attributes)
}

/// Reads every record that [`state`] would, and keeps none of a fleet's.
pub fn check_state(database: &Connection) -> Result<()> {
    all(database, "SELECT record FROM nodes", |row| record::<NodeRecord>(row).map(drop))?;
    all(database, "SELECT record FROM attributes", |row| record::<AttributeRecord>(row).map(drop))?;
    let rest = rest_of_state(database, StateEntries::All)?;
    rest.history.values().try_for_each(|row| row.entry().map(drop).map_err(Into::into))
}

/// All but the tables of nodes and attributes.
fn rest_of_state(database: &Connection, state_entries: StateEntries) -> Result<Pending> {
    let wanted = match state_entries {
        StateEntries::None => "0",

        StateEntries::ActiveAlerts => r#"key > '["active_alert"' AND key < '["active_alert#'"#,
        StateEntries::All => "1",
    };
    let mut merged = with_template(database)?;
    // Only an owner needs the open decisions that have no run, of which a fleet has one for each node.
    let open_rows = match state_entries {
        StateEntries::All => "is_open".to_owned(),
        _ => open_runs_and_firings(),
    };
    let history = all(
        database,
        &format!("SELECT seq, time, data, record FROM history WHERE {open_rows}"),
        stored_open_row,
    )?;
    merged.merge(
        Changes {
            header: merged.header.unwrap_or_default(),

            event_data: data_of_open_runs(database)?,
            state_entries: all(
                database,
                &format!("SELECT record, key FROM facts WHERE {wanted}"),
                state_entry,
            )?,
            run_groups: all(database, "SELECT record FROM handlings", record)?,
            ..Changes::default()
        },
        history,
    );
    merged.merge_journal(database)?;
    Ok(merged)
}

/// A condition on the history. A firing stands just before its run.
fn open_runs_and_firings() -> String {
    format!(
        "+is_open AND seq IN (SELECT seq FROM history WHERE {OPEN_RUNS} UNION ALL SELECT seq - 1 FROM history WHERE {OPEN_RUNS})"
    )
}

fn data_of_open_runs(database: &Connection) -> Result<Vec<(u64, Text)>> {
    let query =
        format!("SELECT key, data FROM event_data WHERE key IN (SELECT data FROM history WHERE {OPEN_RUNS})");
    all(database, &query, event_data)
}

/// As of the last catching up, with their firings, their data and their groups.
pub fn open_runs(database: &Connection) -> Result<Changes> {
    let rows = format!("SELECT record, data FROM history WHERE {} ORDER BY seq", open_runs_and_firings());
    Ok(Changes {
        history: all(database, &rows, open_row)?,
        event_data: data_of_open_runs(database)?,
        run_groups: all(database, "SELECT record FROM handlings", record)?,
        ..Changes::default()
    })
}

pub fn template_state(database: &Connection) -> Result<Changes> {
    let mut merged = with_template(database)?;
    merged.merge_journal(database)?;
    Ok(Changes {
        header: merged.header.unwrap_or_default(),
        template: merged.templates.into_values().next_back(),
        ..Changes::default()
    })
}

fn with_template(database: &Connection) -> Result<Pending> {
    let mut merged = Pending::default();
    merged.add(Changes {
        header: keyed(database, "header")?.unwrap_or_default(),
        template: all(database, "SELECT record FROM templates ORDER BY version DESC LIMIT 1", record)?.pop(),
        ..Changes::default()
    })?;
    Ok(merged)
}

/// Those after an engine time, up to a row.
pub fn seen_ids(database: &Connection, after: i64, last: i64) -> Result<StoredIds> {
    let of = |table: &str| {
        let query = format!(
            "SELECT engine_time, hashes FROM {table} WHERE engine_time > {after} AND id <= {last} ORDER BY id"
        );
        let batches = all(database, &query, |row| {
            let time = crate::format::EngineTime(row.get(0)?);
            let (hashes, _) = row.get_ref(1)?.as_blob()?.as_chunks();
            Ok(hashes.iter().map(|hash| (u128::from_le_bytes(*hash), time)).collect::<Vec<_>>())
        })?;
        anyhow::Ok(batches.into_iter().flatten().collect())
    };
    let fired = if format::version(database)? > 1 { of("fired_ids")? } else { Vec::new() };
    Ok(StoredIds { seen: of("ids")?, fired })
}

pub fn keyed<T: DeserializeOwned>(database: &Connection, key: &str) -> Result<Option<T>> {
    let found =
        database.query_row("SELECT record FROM state WHERE key = ?", [key], |row| row.get::<_, String>(0));
    Ok(found.optional()?.map(|json| serde_json::from_str(&json)).transpose()?)
}

pub(super) fn record<T: DeserializeOwned>(row: &rusqlite::Row<'_>) -> Result<T> {
    Ok(serde_json::from_str(row.get_ref(0)?.as_str()?)?)
}

pub(super) fn all<T>(
    database: &Connection,
    query: &str,
    read: impl FnMut(&rusqlite::Row<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    database.prepare(query)?.query_and_then([], read)?.collect()
}
