//! The instance on disk, in SQLite. A commit is one append and one sync, whatever it holds.

mod audit;
mod backup;
mod checkpoints;
mod format;
mod history;
mod inspection;
mod instance;
mod narrowing;
mod outbox;
mod pending;
mod read;
mod replica;
mod retention;
mod shortage;
mod state;
mod status;

use anyhow::{Context, Result};
use rusqlite::{Connection, params};

pub use checkpoints::{Checkpoint, Urgency};
pub use instance::{Instance, Ownership, create_durably};
pub use narrowing::Narrowing;
pub use outbox::Unconfirmed;
pub use read::Reader;
pub use retention::Retention;
pub use shortage::naming_shortage;

use crate::decide::{ReadyState, Stored};
use crate::format::{Bundle, Changes, EncodedCommit, EndedRun, Mark, Position, StoredRow};
pub use pending::Pending;

/// The owner's connection.
pub struct Store {
    database: Connection,
    pending: Pending,
    input_bytes: i64,
    duplicate_window: i64,
    retention: Retention,
    checkpoint: Option<checkpoints::Latest>,
    syncs_writes: bool,
}

impl Store {
    /// Ids are kept for `duplicate_window` milliseconds.
    pub fn open(owner: &Ownership, duplicate_window: i64) -> Result<Self> {
        let open = || {
            let database = format::open_for_writing(&owner.instance)?;
            let mut pending = Pending::default();
            pending.merge_journal(&database)?;
            let last = "SELECT coalesce((SELECT bytes_so_far FROM inputs ORDER BY id DESC LIMIT 1), 0)";
            let input_bytes = database.query_row(last, [], |row| row.get(0))?;
            let retention: Retention = read::keyed(&database, "retention")?.unwrap_or_default();
            let duplicate_window = duplicate_window.max(retention.id_milliseconds.unwrap_or(0));
            let mut store = Self {
                database,
                pending,
                input_bytes,
                duplicate_window,
                retention,
                checkpoint: None,
                syncs_writes: true,
            };
            store.checkpoint = store.latest_checkpoint()?;
            store.catch_up()?;
            anyhow::Ok(store)
        };
        open()
            .map_err(naming_shortage)
            .with_context(|| format!("cannot open {}", owner.instance.database().display()))
    }

    pub fn load(&self) -> Result<Stored> {
        self.with_seen_ids(Stored::of(self.state()?))
    }

    /// The same for a standby, which has most of it in memory.
    pub fn load_beside(&mut self, ready_state: ReadyState) -> Result<Stored> {
        self.catch_up()?;
        self.with_seen_ids(ready_state.into_stored(state::open_runs(&self.database)?))
    }

    fn with_seen_ids(&self, stored: Stored) -> Result<Stored> {
        let after = stored.state.header.now.engine - self.duplicate_window;
        Ok(Stored { seen_ids: state::seen_ids(&self.database, after.0, i64::MAX)?, ..stored })
    }

    pub fn state(&self) -> Result<Changes> {
        state::state(&self.database, state::StateEntries::All)
    }

    /// It also holds for the commands that own the instance later.
    pub fn set_retention(&mut self, retention: Retention) -> Result<()> {
        self.database.execute(
            "INSERT OR REPLACE INTO state VALUES ('retention', ?)",
            [serde_json::to_string(&retention)?],
        )?;
        (self.retention, self.duplicate_window) =
            (retention, retention.id_milliseconds.unwrap_or(self.duplicate_window));
        Ok(())
    }

    pub fn template(&mut self, version: u64) -> Result<Option<Bundle>> {
        self.catch_up()?;
        let query = format!("SELECT record FROM templates WHERE version = {version}");
        Ok(read::all(&self.database, &query, read::record)?.pop())
    }

    pub fn duplicate_window(&self) -> i64 {
        self.duplicate_window
    }

    pub fn retention(&self) -> Retention {
        self.retention
    }

    pub fn used_bytes(&self) -> Result<i64> {
        retention::used_bytes(&self.database)
    }

    pub fn ended_run(&mut self, id: &str) -> Result<Option<EndedRun>> {
        self.catch_up()?;
        history::ended_run(&self.database, id)
    }

    /// Where the stream was left.
    pub fn position(&self, stream: &str) -> Result<Option<Position>> {
        match self.pending.positions.get(stream) {
            Some(newer) => Ok(Some(newer.clone())),
            None => read::keyed(&self.database, &pending::position_key(stream)),
        }
    }

    /// On disk when it returns, unless the mark says that a cluster's log has it. After a failure
    /// the same commit can be tried again. Pass its changes to [`Self::absorb`] before the next one.
    pub fn commit(&mut self, commit: &EncodedCommit, mark: Option<Mark>) -> Result<()> {
        self.sync_writes(mark.is_none())?;
        let now = commit.now;
        let transaction = self.database.transaction()?;
        transaction
            .prepare_cached("INSERT INTO journal VALUES (NULL, ?, ?)")?
            .execute([&commit.changes.0, &commit.history.0])?;
        if let Some(mark) = mark {
            replica::write_mark(&transaction, Some(mark))?;
        }
        if !commit.ids.is_empty() {
            let mut insert =
                transaction.prepare_cached("INSERT INTO ids VALUES (NULL, ?, coalesce((SELECT count_so_far FROM ids ORDER BY id DESC LIMIT 1), 0) + ?, ?)")?;
            insert.execute(params![now.engine.0, commit.ids.len() as i64 / 16, commit.ids.as_slice()])?;
        }
        if !commit.fired_ids.is_empty() {
            let mut insert = transaction
                .prepare_cached("INSERT INTO fired_ids VALUES ((SELECT max(id) FROM ids), ?, ?)")?;
            insert.execute(params![now.engine.0, commit.fired_ids.as_slice()])?;
        }
        let mut input_bytes = self.input_bytes;
        for piece in &commit.inputs {
            input_bytes += piece.unpacked_length() as i64;
            let mut insert = transaction.prepare_cached("INSERT INTO inputs VALUES (NULL, ?, ?, ?, ?)")?;
            insert.execute(params![now.wall.as_millisecond(), now.engine.0, input_bytes, piece.0])?;
        }
        transaction.commit()?;
        self.input_bytes = input_bytes;
        Ok(())
    }

    pub fn absorb(&mut self, committed: Changes, history: Vec<StoredRow>) {
        self.pending.merge(committed, history);
    }

    /// Moves the journal into the tables, and drops what retention no longer keeps.
    pub fn catch_up(&mut self) -> Result<()> {
        let Some(now) = self.pending.header.map(|header| header.now) else { return Ok(()) };
        self.sync_writes(false)?;
        let transaction = self.database.transaction()?;
        self.pending.write_to_tables(&transaction)?;
        transaction.execute("DELETE FROM journal", [])?;
        self.retention.prune_inputs(&transaction, now, self.input_bytes, self.duplicate_window)?;
        self.retention.prune_history(&transaction, now)?;
        audit::prune(&transaction, now.wall.as_millisecond() - self.retention.of_audit())?;
        transaction.commit()?;
        self.pending = Pending::default();
        Ok(())
    }

    /// How many records of the history wait for [`Self::catch_up`].
    pub fn records_behind(&self) -> usize {
        self.pending.history.len()
    }

    /// Records that will change no more gain nothing by waiting, and take memory.
    pub fn has_much_behind(&self) -> bool {
        self.pending.closed_rows >= 16_384
    }

    /// What can be made again from the journal, or from a cluster's log, needs no sync. A power cut
    /// then loses whole transactions, and only those after the last synced one.
    fn sync_writes(&mut self, syncs: bool) -> Result<()> {
        if self.syncs_writes != syncs {
            self.database.pragma_update(None, "synchronous", if syncs { "FULL" } else { "NORMAL" })?;
            self.syncs_writes = syncs;
        }
        Ok(())
    }
}

#[cfg(test)]
mod migration_tests;
#[cfg(test)]
mod tests;
