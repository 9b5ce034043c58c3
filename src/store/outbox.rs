//! The firings and results that NATS has yet to confirm.

use std::collections::VecDeque;

use anyhow::Result;
use rusqlite::{Connection, params};

use super::{Pending, Reader, Store, read};
use crate::format::{OutboxChange, OutboxCursor, StoredRow};

const CURSOR: &str = "outbox";
const PAGE_BYTES: usize = 4 << 20;

/// A record of the history as JSON, behind its number.
pub type Unconfirmed = (u64, Box<[u8]>);

/// Most are confirmed before the tables catch up, and so are never written there.
#[derive(Clone, Default)]
pub(super) struct PendingOutbox {
    cursor: Option<OutboxCursor>,
    records: VecDeque<Unconfirmed>,
}

impl PendingOutbox {
    pub fn merge(&mut self, change: OutboxChange, history: &[StoredRow]) {
        let rows = change
            .numbered_rows()
            .filter_map(|(number, row)| Some((number, history.get(row)?.record.clone())));
        self.records.extend(rows);
        self.records.drain(..self.records.partition_point(|it| it.0 <= change.cursor.confirmed));
        self.cursor = Some(change.cursor);
    }

    pub fn write(&self, database: &Connection) -> Result<()> {
        let Some(cursor) = self.cursor else { return Ok(()) };
        let mut state = database.prepare_cached("INSERT OR REPLACE INTO state VALUES (?, ?)")?;
        state.execute([CURSOR, &serde_json::to_string(&cursor)?])?;
        database
            .prepare_cached("DELETE FROM outbox WHERE number <= ?")?
            .execute([cursor.confirmed as i64])?;
        let mut insert = database.prepare_cached("INSERT OR REPLACE INTO outbox VALUES (?, ?)")?;
        Ok(self
            .records
            .iter()
            .try_for_each(|(number, record)| insert.execute(params![*number as i64, record]).map(drop))?)
    }
}

impl Store {
    /// As of the last [`Self::catch_up`]. `None` unless the instance has been served on NATS.
    pub fn outbox_cursor(&self) -> Result<Option<OutboxCursor>> {
        read::keyed(&self.database, CURSOR)
    }
}

impl Reader {
    /// The next few after this number.
    pub fn unconfirmed_after(&self, number: u64) -> Result<Vec<Unconfirmed>> {
        let mut statement =
            self.database.prepare("SELECT number, record FROM outbox WHERE number > ? ORDER BY number")?;
        let mut rows = statement.query([number as i64])?;
        let mut page = Vec::new();
        let mut bytes = 0;
        while bytes < PAGE_BYTES
            && let Some(row) = rows.next()?
        {
            let record = row.get_ref(1)?.as_blob()?;
            bytes += record.len();
            page.push((row.get::<_, i64>(0)? as u64, record.into()));
        }
        if bytes < PAGE_BYTES {
            let mut journal = Pending::default();
            journal.merge_journal(&self.database)?;
            page.extend(journal.outbox.records.into_iter().filter(|it| it.0 > number));
        }
        Ok(page)
    }
}
