//! Envelopes on disk, in order, until the engine has them. Several sidecars may share one spool.
//! They take turns to send the oldest, and ids make a second sending harmless.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::ops::RangeInclusive;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use crate::format::{MAX_EVENT_SIZE, SpoolPlace};
use crate::store::create_durably;

const FORMAT: i64 = 1;
/// Pages have 4 KiB, so this is 1 GiB.
const MAX_PAGES: i64 = 1 << 18;
/// A spool that has become empty gives more than this back to its volume.
const SPARE_PAGES: i64 = 16;

pub struct Spool {
    database: Connection,
    folder: PathBuf,
    /// Tells it from other spools.
    id: u64,
    /// The last envelope that is sent, but that a full volume has kept from being removed.
    unremoved: Option<i64>,
}

/// The oldest envelopes, as JSON Lines.
pub struct Oldest {
    pub envelopes: String,
    pub count: usize,
    pub last: i64,
}

/// While one sidecar has it, no other sends.
pub struct Turn {
    _lock: File,
}

pub fn is_full(error: &anyhow::Error) -> bool {
    error.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code)
        == Some(ErrorCode::DiskFull)
}

impl Spool {
    pub fn open(folder: &Path) -> Result<Self> {
        let open = || {
            create_durably(folder)?;
            let file = folder.join("spool.db");
            // Closing any handle of an open database would drop this process's locks on it.
            if !file.exists() {
                private(&file)?;
            }
            let mut database = Connection::open(file)?;
            database.busy_timeout(Duration::from_secs(30))?;
            // A commit is the removal of its journal, and only this level syncs that too.
            database.pragma_update(None, "synchronous", "EXTRA")?;
            database.pragma_update(None, "max_page_count", MAX_PAGES)?;
            database.pragma_update(None, "temp_store", "MEMORY")?;
            let setup = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let format: i64 = setup.pragma_query_value(None, "user_version", |row| row.get(0))?;
            ensure!(format <= FORMAT, "it has format {format}, from a newer Cuelight");
            if format == 0 {
                setup.execute_batch(
                    "CREATE TABLE envelopes (id INTEGER PRIMARY KEY AUTOINCREMENT, json TEXT NOT NULL)",
                )?;
                setup.pragma_update(None, "user_version", FORMAT)?;
            }
            setup.commit()?;
            // A spool that has no id yet, and no room for one, must still be sent.
            let id = identity(&database)
                .or_else(|it| if is_full(&it) { Ok(fastrand::i64(0..)) } else { Err(it) })?;
            anyhow::Ok(Self { database, folder: folder.to_owned(), id: id.unsigned_abs(), unremoved: None })
        };
        open().with_context(|| format!("cannot use the spool {}", folder.display()))
    }

    /// They are on disk when it returns their numbers.
    pub fn add(&mut self, envelopes: &[&str]) -> Result<RangeInclusive<i64>> {
        let mut add = || {
            let transaction = self.database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for json in envelopes {
                transaction.prepare_cached("INSERT INTO envelopes (json) VALUES (?)")?.execute([json])?;
            }
            let last = transaction.last_insert_rowid();
            transaction.commit().map(|()| last + 1 - envelopes.len() as i64..=last)
        };
        add().with_context(|| {
            format!("cannot write to the spool {}, which holds up to 1 GiB", self.folder.display())
        })
    }

    /// `None` while another sidecar has it.
    pub fn take_turn(&self) -> Result<Option<Turn>> {
        let lock = File::open(&self.folder)?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Turn { _lock: lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause.into()),
        }
    }

    /// The number of the oldest that has not been sent.
    pub fn first(&self) -> Result<Option<i64>> {
        self.first_after(self.unremoved.unwrap_or(0))
    }

    fn first_after(&self, number: i64) -> Result<Option<i64>> {
        Ok(self
            .database
            .query_row("SELECT min(id) FROM envelopes WHERE id > ?", [number], |row| row.get(0))?)
    }

    /// Of those with these numbers, at least one, and as many as fit into `bytes`.
    pub fn oldest(&self, numbers: RangeInclusive<i64>, bytes: usize) -> Result<Oldest> {
        let confirmed = self.first_after(0)?.map_or(0, |it| it.unsigned_abs() - 1);
        let mut statement = self
            .database
            .prepare_cached("SELECT id, json FROM envelopes WHERE id BETWEEN ? AND ? ORDER BY id")?;
        let mut rows = statement.query([numbers.start(), numbers.end()])?;
        let mut oldest = Oldest { envelopes: String::new(), count: 0, last: 0 };
        while let Some(row) = rows.next()? {
            let number: i64 = row.get(0)?;
            let line = line_of(
                row.get_ref(1)?.as_str()?,
                SpoolPlace { spool: self.id, number: number.unsigned_abs(), confirmed },
            );
            if oldest.count > 0 && oldest.envelopes.len() + line.len() > bytes {
                break;
            }
            oldest.envelopes.push_str(&line);
            oldest.count += 1;
            oldest.last = number;
        }
        Ok(oldest)
    }

    pub fn remove(&mut self, sent: &Oldest) -> Result<()> {
        match self.delete_up_to(sent.last) {
            Err(cause) if is_full(&cause) => self.unremoved = Some(sent.last),
            removed => self.unremoved = removed.map(|()| None)?,
        }
        let spare: i64 = self.database.pragma_query_value(None, "freelist_count", |row| row.get(0))?;
        if (self.unremoved.is_some() || spare > SPARE_PAGES) && self.first()?.is_none() {
            self.shrink(sent.last)?;
        }
        Ok(())
    }

    /// Removing needs room for a journal. With none, and nothing left to lose, that is kept in memory.
    fn shrink(&mut self, last: i64) -> Result<()> {
        let shrink = || self.delete_up_to(last).and_then(|()| Ok(self.database.execute_batch("VACUUM")?));
        if shrink().is_err_and(|it| is_full(&it)) {
            self.database.pragma_update(None, "journal_mode", "MEMORY")?;
            let shrunk = shrink();
            self.database.pragma_update(None, "journal_mode", "DELETE")?;
            shrunk?;
        }
        self.unremoved = None;
        Ok(())
    }

    fn delete_up_to(&self, last: i64) -> Result<()> {
        Ok(self.database.execute("DELETE FROM envelopes WHERE id <= ?", [last]).map(drop)?)
    }

    /// Moves what cannot be taken out of the way of the rest, and says where to.
    pub fn set_aside(&mut self, refused: &Oldest) -> Result<PathBuf> {
        let path = self.folder.join("refused.jsonl");
        let mut file = private(&path)?;
        file.write_all(without_places(&refused.envelopes).as_bytes()).and_then(|()| file.sync_all())?;
        File::open(&self.folder)?.sync_all()?;
        self.remove(refused).map(|()| path)
    }

    pub fn count(&self) -> Result<usize> {
        let query = "SELECT count(*) FROM envelopes WHERE id > ?";
        Ok(self.database.query_row(query, [self.unremoved.unwrap_or(0)], |row| row.get::<_, i64>(0))?
            as usize)
    }
}

fn identity(database: &Connection) -> Result<i64> {
    database
        .execute_batch("CREATE TABLE IF NOT EXISTS identity AS SELECT random() & 0x7fffffffffffffff AS id")?;
    Ok(database.query_row("SELECT id FROM identity", [], |row| row.get(0))?)
}

const PLACE: &str = r#"{"spool":""#;

/// With its place, the engine knows it again however late it comes.
fn line_of(json: &str, place: SpoolPlace) -> String {
    // A line break in JSON is only white space.
    let json = json.replace(['\r', '\n'], " ");
    let placed = json.strip_prefix('{').map(|fields| format!("{PLACE}{place}\",{fields}\n"));
    placed.filter(|it| it.len() <= MAX_EVENT_SIZE).unwrap_or(json + "\n")
}

fn without_places(lines: &str) -> String {
    let fields =
        |line| str::strip_prefix(line, PLACE).and_then(|it| it.split_once("\",")).map(|(_, fields)| fields);
    lines
        .lines()
        .map(|line| fields(line).map_or_else(|| format!("{line}\n"), |it| format!("{{{it}\n")))
        .collect()
}

fn private(path: &Path) -> std::io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(path)
}
