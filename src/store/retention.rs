//! What is dropped as it grows old. The state, and records that may still change, never are.

use std::time::Duration;

use anyhow::Result;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use crate::format::Now;

const USUAL_INPUT_BYTES: i64 = 256 << 20;
pub(super) const USUAL_INPUT_MS: i64 = 7 * 86_400_000;
/// A year, and the time to review it.
const USUAL_AUDIT_MS: i64 = 400 * 86_400_000;
/// Twice what the core remembers, which leaves enough for replays.
const MOST_IDS: i64 = 8_000_000;
const ROWS_AT_A_TIME: i64 = 1_000;
/// This bounds the pause that a newly set limit makes.
const MOST_ROUNDS: usize = 200;
/// However small the limit of size, the newest records stay.
const FEWEST_RECORDS: i64 = 1_000;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Retention {
    pub milliseconds: Option<i64>,
    pub bytes: Option<i64>,
    #[serde(default)]
    pub audit_milliseconds: Option<i64>,
    /// The duplicate window, which a command on the instance must not cut short.
    #[serde(default)]
    pub id_milliseconds: Option<i64>,
}

impl Retention {
    pub(super) fn of_audit(self) -> i64 {
        self.audit_milliseconds.unwrap_or(USUAL_AUDIT_MS)
    }

    /// Only a commit drops anything, so an idle engine makes one this often.
    pub fn interval(self) -> Duration {
        Duration::from_millis(
            (self.of_inputs().0.min(self.of_audit()) / 8).clamp(1_000, 3_600_000).unsigned_abs(),
        )
    }

    /// The age and the size of the log of inputs, with its checkpoints.
    pub(super) fn of_inputs(self) -> (i64, i64) {
        (self.milliseconds.unwrap_or(USUAL_INPUT_MS), self.bytes.map_or(USUAL_INPUT_BYTES, |it| it / 2))
    }

    /// Rows are in order of time, so each search stops at the first one to keep. The newest row of
    /// the logs always stays, so that their numbers go on.
    pub(super) fn prune_inputs(
        self,
        database: &Connection,
        now: Now,
        input_bytes: i64,
        duplicate_window: i64,
    ) -> Result<()> {
        let (age, bytes) = self.of_inputs();
        let run = |statement: &str, values: &[&dyn rusqlite::ToSql]| {
            database.prepare_cached(statement)?.execute(values)
        };
        // A large fleet's checkpoint fills the usual room alone, and would leave no past to explain.
        let spared = if self.bytes.is_some() { 0 } else { 1 };
        let dropped = run(
            "DELETE FROM checkpoints WHERE id < (SELECT max(id) FROM checkpoints)
                AND (engine_time <= ? OR (bytes_so_far <= ? AND id < (SELECT max(id) FROM checkpoints) - ?))",
            params![now.engine.0 - age, input_bytes - bytes, spared],
        )?;
        if dropped > 0 {
            database.execute_batch(
                "DELETE FROM checkpoint_rows WHERE checkpoint < (SELECT min(id) FROM checkpoints);
                 DELETE FROM inputs WHERE id < (SELECT min(last_input) FROM checkpoints);
                 DELETE FROM templates WHERE version < (SELECT min(header ->> '$.template') FROM checkpoints)
                    AND version NOT IN (SELECT versions.value FROM nodes, json_each(record, '$.deployed') AS versions)
                 AND version NOT IN (
                     SELECT coalesce(record ->> '$.template', record ->> '$.workflow.template', 0) FROM (
                         SELECT record FROM history WHERE is_open
                         UNION ALL SELECT record FROM facts WHERE key GLOB '[[]\"workflow\"*'
                         UNION ALL SELECT record FROM checkpoint_rows WHERE part IN ('history', 'facts')
                             AND checkpoint = (SELECT min(id) FROM checkpoints)))",
            )?;
        }
        run(
            "DELETE FROM ids WHERE id < (SELECT id FROM ids
                WHERE engine_time > coalesce((SELECT min(engine_time) FROM checkpoints), ?1) - ?2
                    AND count_so_far > (SELECT count_so_far FROM ids ORDER BY id DESC LIMIT 1) - ?3
                ORDER BY id LIMIT 1)",
            params![now.engine.0, duplicate_window, MOST_IDS],
        )?;
        run(
    "DELETE FROM fired_ids WHERE id < (SELECT id FROM fired_ids
        WHERE engine_time > coalesce((SELECT min(engine_time) FROM checkpoints), ?1) - ?2 ORDER BY id LIMIT 1)",
    params![now.engine.0, duplicate_window],
)?;
        Ok(())
    }

    pub(super) fn prune_history(self, database: &Connection, now: Now) -> Result<()> {
        for _ in 0..MOST_ROUNDS {
            let is_too_large = self.bytes.is_some_and(|most| used_bytes(database).is_ok_and(|it| it > most));
            let (before, spared) = match self.milliseconds {
                _ if is_too_large => (i64::MAX, FEWEST_RECORDS),
                Some(age) => (now.wall.as_millisecond() - age, 0),
                None => break,
            };
            let mut delete = database.prepare_cached(
                "DELETE FROM history WHERE seq IN (SELECT seq FROM history WHERE NOT is_open ORDER BY seq LIMIT ?1)
                    AND time < ?2 AND seq <= (SELECT seq FROM history ORDER BY seq DESC LIMIT 1 OFFSET ?3) RETURNING data",
            )?;
            let keys = delete.query_map([ROWS_AT_A_TIME, before, spared], |row| row.get(0))?;
            let keys = keys.collect::<Result<Vec<Option<i64>>, _>>()?;
            release_event_data(database, keys.iter().flatten().copied())?;
            if keys.is_empty() {
                break;
            }
        }
        Ok(())
    }
}

pub(super) fn release_event_data(database: &Connection, keys: impl IntoIterator<Item = i64>) -> Result<()> {
    let mut delete = database.prepare_cached(
        "DELETE FROM event_data WHERE key = ?1 AND NOT EXISTS (SELECT 1 FROM history WHERE data = ?1)",
    )?;
    keys.into_iter().try_for_each(|key| delete.execute([key]).map(drop)).map_err(Into::into)
}

/// Freed pages stay in the file, and are used again.
pub(super) fn used_bytes(database: &Connection) -> Result<i64> {
    let query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    Ok(database.prepare_cached(query)?.query_row([], |row| row.get(0))?)
}
