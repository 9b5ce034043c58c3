//! Copies of the state, and the inputs that followed each.

use std::ops::ControlFlow;

use anyhow::{Context, Result};
use jiff::Timestamp;
use rusqlite::{OptionalExtension, params};

use super::read::{self, all, record};
use super::{Pending, Reader, Store};
use crate::decide::Stored;
use crate::format::{AttributeRecord, Bundle, Changes, EngineTime, NodeRecord, Packed, Row, RuntimeState};

/// A replay reads up to this much before it comes to what was asked for.
const USUAL_DISTANCE: i64 = 16 << 20;
/// And it makes up to this many decisions again, since one small event may reach every node.
const USUAL_DECISIONS: i64 = 1 << 20;
/// The log is cut at checkpoints, so it has at least this many.
const FEWEST: i64 = 8;

#[derive(PartialEq, Eq)]
pub enum Urgency {
    None,
    Due,
    Overdue,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Checkpoint {
    id: i64,
    /// The piece of the log after which it stands.
    pub last_input: i64,
    pub time: Timestamp,
}

/// When the last one was made, where in the log it began, and its size.
#[derive(Clone, Copy, Default)]
pub(super) struct Latest {
    pub engine_time: i64,
    pub bytes_so_far: i64,
    pub size: i64,
    pub decisions: i64,
}

impl Store {
    pub(super) fn latest_checkpoint(&self) -> Result<Option<Latest>> {
        let query = "SELECT engine_time, bytes_so_far,
                (SELECT coalesce(sum(octet_length(record)), 0) FROM checkpoint_rows WHERE checkpoint = checkpoints.id),
                coalesce(header ->> '$.decisions', 0)
            FROM checkpoints ORDER BY id DESC LIMIT 1";
        let latest = |row: &rusqlite::Row<'_>| {
            Ok(Latest {
                engine_time: row.get(0)?,
                bytes_so_far: row.get(1)?,
                size: row.get(2)?,
                decisions: row.get(3)?,
            })
        };
        Ok(self.database.query_row(query, [], latest).optional()?)
    }

    pub fn needs_checkpoint(&self, now: EngineTime, decisions: u64) -> Urgency {
        let (Some(latest), (age, bytes)) = (self.checkpoint, self.retention.of_inputs()) else {
            return Urgency::Overdue;
        };
        let distance = USUAL_DISTANCE.min(bytes / FEWEST).max(3 * latest.size).max(1);
        match ((self.input_bytes - latest.bytes_so_far) / distance)
            .max((now.0 - latest.engine_time) / (age / FEWEST).max(1_000))
            .max((decisions as i64 - latest.decisions) / USUAL_DECISIONS.max(latest.size / 4))
        {
            ..1 => Urgency::None,
            1..3 => Urgency::Due,
            _ => Urgency::Overdue,
        }
    }

    /// Of all that has been committed.
    pub fn make_checkpoint(&mut self, runtime_state: &RuntimeState, now: crate::format::Now) -> Result<()> {
        self.catch_up()?;
        self.sync_writes(false)?;
        let transaction = self.database.transaction()?;
        transaction.execute(
            "INSERT INTO checkpoints VALUES (NULL, (SELECT coalesce(max(id), 0) FROM inputs), (SELECT coalesce(max(id), 0) FROM ids),
                ?, ?, ?, coalesce((SELECT record FROM state WHERE key = 'header'), '{}'), ?)",
            params![now.wall.as_millisecond(), now.engine.0, self.input_bytes, serde_json::to_string(runtime_state)?],
        )?;
        transaction.execute(
            "INSERT INTO checkpoint_rows
                SELECT ?1, 'nodes', NULL, record FROM nodes
                UNION ALL SELECT ?1, 'attributes', NULL, record FROM attributes
                UNION ALL SELECT ?1, 'history', data, record FROM history WHERE is_open
                UNION ALL SELECT ?1, 'event_data', key, data FROM event_data WHERE key IN (SELECT data FROM history WHERE is_open)
                UNION ALL SELECT ?1, 'handlings', NULL, record FROM handlings
                UNION ALL SELECT ?1, 'facts', key, record FROM facts",
            [transaction.last_insert_rowid()],
        )?;
        transaction.commit()?;
        self.checkpoint = self.latest_checkpoint()?;
        self.input_bytes += self.checkpoint.unwrap_or_default().size;
        Ok(())
    }
}

impl Reader {
    /// Oldest first.
    pub fn checkpoints(&self) -> Result<Vec<Checkpoint>> {
        all(&self.database, "SELECT id, last_input, wall_time FROM checkpoints ORDER BY id", |row| {
            Ok(Checkpoint {
                id: row.get(0)?,
                last_input: row.get(1)?,
                time: Timestamp::from_millisecond(row.get(2)?)?,
            })
        })
    }

    /// A fleet has many of these, so they are read apart from the rest.
    pub fn nodes_at(&self, checkpoint: Checkpoint) -> Result<(Vec<NodeRecord>, Vec<AttributeRecord>)> {
        let nodes = all(&self.database, &rows_of(checkpoint.id, "nodes", "record"), record)?;
        Ok((nodes, all(&self.database, &rows_of(checkpoint.id, "attributes", "record"), record)?))
    }

    /// Without what [`Self::nodes_at`] gives.
    pub fn state_at(&self, Checkpoint { id, .. }: Checkpoint) -> Result<(Stored, RuntimeState)> {
        let database = &self.database;
        let query = format!("SELECT header, wakefulness, last_ids FROM checkpoints WHERE id = {id}");
        let (header, runtime_state, last_ids): (String, String, i64) =
            database.query_row(&query, [], |row| row.try_into())?;
        let rows = |part: &str, columns: &str| rows_of(id, part, columns);
        let header: crate::format::Header = serde_json::from_str(&header)?;
        let state = Changes {
            header,
            template: self.template(header.template).ok(),

            history: all::<Row>(database, &rows("history", "record, key"), read::open_row)?,
            event_data: all(database, &rows("event_data", "key, record"), read::event_data)?,
            run_groups: all(database, &rows("handlings", "record"), record)?,
            state_entries: all(database, &rows("facts", "record, key"), read::state_entry)?,
            ..Changes::default()
        };
        Ok((
            Stored { seen_ids: super::state::seen_ids(database, i64::MIN, last_ids)?, ..Stored::of(state) },
            serde_json::from_str(&runtime_state)?,
        ))
    }

    pub fn template(&self, version: u64) -> Result<Bundle> {
        let mut journal = Pending::default();
        journal.merge_journal(&self.database)?;
        let stored =
            all(&self.database, &format!("SELECT record FROM templates WHERE version = {version}"), record)?
                .pop();
        stored
            .or(journal.templates.remove(&version))
            .with_context(|| format!("version {version} of the template is not kept"))
    }

    /// Passes each piece of the log after this one to `visit`: oldest first, or else newest first.
    pub fn inputs(
        &self,
        after: i64,
        is_backwards: bool,
        mut visit: impl FnMut(i64, &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let order = if is_backwards { "DESC" } else { "ASC" };
        let mut statement = self
            .database
            .prepare(&format!("SELECT id, piece FROM inputs WHERE id > ? ORDER BY id {order}"))?;
        let mut rows = statement.query([after])?;
        while let Some(row) = rows.next()? {
            if visit(row.get(0)?, &Packed::unpack(row.get_ref(1)?.as_blob()?)?)?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

fn rows_of(checkpoint: i64, part: &str, columns: &str) -> String {
    format!("SELECT {columns} FROM checkpoint_rows WHERE checkpoint = {checkpoint} AND part = '{part}'")
}
