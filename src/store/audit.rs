//! The audit records, which have a retention of their own.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Connection, params};

use super::read::record;
use super::{Pending, Reader};
use crate::format::AuditRecord;

/// Anyone who reaches the port can be refused, so refusals must not fill the disk or push other records out.
const MOST_REFUSALS: i64 = 100_000;

pub(super) fn write(database: &Connection, records: &[AuditRecord]) -> Result<()> {
    for record in records {
        let values =
            params![record.time.as_millisecond(), record.refusal.is_some(), serde_json::to_string(record)?];
        database.prepare_cached("INSERT INTO audit VALUES (NULL, ?, ?, ?)")?.execute(values)?;
    }
    if records.iter().any(|it| it.refusal.is_some()) {
        database.execute(
            "DELETE FROM audit WHERE is_refused AND id <= (SELECT id FROM audit WHERE is_refused ORDER BY id DESC LIMIT 1 OFFSET ?)",
            [MOST_REFUSALS],
        )?;
    }
    Ok(())
}

pub(super) fn prune(database: &Connection, before: i64) -> Result<()> {
    let mut delete = database.prepare_cached(
        "DELETE FROM audit WHERE id < coalesce((SELECT id FROM audit WHERE time >= ? ORDER BY id LIMIT 1), (SELECT max(id) + 1 FROM audit))",
    )?;
    Ok(delete.execute([before]).map(drop)?)
}

impl Reader {
    /// Passes the records from this time on to `goes_on`, newest first, while that is true.
    pub fn audit(
        &self,
        since: Option<Timestamp>,
        mut goes_on: impl FnMut(AuditRecord) -> bool,
    ) -> Result<()> {
        let mut journal = Pending::default();
        let since = since.unwrap_or(Timestamp::MIN);
        journal.merge_journal(&self.database)?;
        let mut visit = |record: AuditRecord| record.time < since || goes_on(record);
        if !journal.audit.into_iter().rev().all(&mut visit) || self.format == 1 {
            return Ok(());
        }
        let mut statement =
            self.database.prepare("SELECT record FROM audit WHERE time >= ? ORDER BY id DESC")?;
        let mut rows = statement.query([since.as_millisecond()])?;
        while let Some(row) = rows.next()?
            && visit(record(row)?)
        {}
        Ok(())
    }
}
