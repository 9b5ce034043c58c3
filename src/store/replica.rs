//! The store as one engine's copy of a clustered instance.

use std::path::Path;

use anyhow::{Context, Result};
use rusqlite::backup::Progress;
use rusqlite::{Connection, MAIN_DB};

use super::{Instance, Ownership, Store, format, read};
use crate::format::{Changes, EncodedCommit, Intake, Mark, Position, StoredRow, decode_commit};

const MARK: &str = "cluster";

impl Store {
    /// `None` for an instance that is in no cluster.
    pub fn mark(&self) -> Result<Option<Mark>> {
        read::keyed(&self.database, MARK)
    }

    pub fn set_mark(&mut self, mark: Option<Mark>) -> Result<()> {
        self.sync_writes(true)?;
        write_mark(&self.database, mark)
    }

    /// As of the last [`Self::catch_up`].
    pub fn intake(&self) -> Result<Intake> {
        Ok(read::keyed(&self.database, "intake")?.unwrap_or_default())
    }

    /// The newest position in any stream, as of the same.
    pub fn any_position(&self) -> Result<Option<Position>> {
        let all: Vec<Position> =
            read::all(&self.database, "SELECT record FROM state WHERE key GLOB 'position *'", read::record)?;
        Ok(all.into_iter().max_by_key(|it| it.time))
    }

    /// Takes another engine's commit, whose changes then go to [`Self::absorb`].
    pub fn follow(&mut self, commit: &EncodedCommit, mark: Mark) -> Result<(Changes, Vec<StoredRow>)> {
        let changes = decode_commit(&commit.changes.0, &commit.history.0)?;
        if let Some((runtime_state, now)) =
            commit.checkpoint.as_deref().map(serde_json::from_str).transpose()?
        {
            self.make_checkpoint(&runtime_state, now)?;
        }
        self.commit(commit, Some(mark)).map(|()| changes)
    }
}

impl Instance {
    /// Copies the database as of one commit to a new or empty file, and says which that was.
    pub fn write_snapshot(&self, file: &Path) -> Result<Mark> {
        self.copy_database(file)?;
        read::keyed(&Connection::open(file)?, MARK)?.context("the instance is in no cluster")
    }
}

impl Ownership {
    /// Replaces all that is stored in one transaction, so readers see the old or the new.
    pub fn restore_snapshot(&self, file: &Path) -> Result<()> {
        format::version(&Connection::open(file)?)?;
        Ok(format::open_for_writing(&self.instance)?.restore(MAIN_DB, file, None::<fn(Progress)>)?)
    }
}

pub(super) fn write_mark(database: &Connection, mark: Option<Mark>) -> Result<()> {
    match mark {
        Some(mark) => database
            .prepare_cached("INSERT OR REPLACE INTO state VALUES (?, ?)")?
            .execute([MARK, &serde_json::to_string(&mark)?])?,
        None => database.execute("DELETE FROM state WHERE key = ?", [MARK])?,
    };
    Ok(())
}
