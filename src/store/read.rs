//! Reads what is committed: the tables, with the journal laid over them.

use std::sync::Arc;

use anyhow::{Context, Result};
use rusqlite::{Connection, OptionalExtension};
use serde::de::DeserializeOwned;

use super::pending::Pending;
use super::state::{StateEntries, state, template_state};
use super::{Instance, format};
use crate::compile::Program;
use crate::format::{Changes, Row, StateChange};
use crate::value::Text;

/// One moment of an instance, which any process can read while the owner writes.
pub struct Reader {
    pub(super) database: Connection,
    pub(super) instance: Instance,
    pub(super) has_owner: bool,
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
}

pub(super) fn open_row(row: &rusqlite::Row<'_>) -> Result<Row> {
    Ok(Row { entry: record(row)?, is_open: true, data: row.get::<_, Option<i64>>(1)?.map(|key| key as u64) })
}

pub(super) fn state_entry(row: &rusqlite::Row<'_>) -> Result<StateChange> {
    Ok((row.get(1)?, Some(record(row)?)))
}

pub(super) fn event_data(row: &rusqlite::Row<'_>) -> Result<(u64, Text)> {
    Ok((row.get::<_, i64>(0)? as u64, row.get(1)?))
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
