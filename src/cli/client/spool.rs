//! Envelopes on disk, in order, until the engine has them. Several sidecars may share one spool:
//! each sends the oldest first, and ids make a second sending harmless.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, TransactionBehavior};

use crate::store::create_durably;

const FORMAT: i64 = 1;
/// Pages have 4 KiB, so this is 1 GiB.
const MAX_PAGES: i64 = 1 << 18;

pub struct Spool {
    database: Connection,
    folder: PathBuf,
}

/// The oldest envelopes, as JSON Lines.
pub struct Oldest {
    pub envelopes: String,
    pub count: usize,
    last: i64,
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
            anyhow::Ok(Self { database, folder: folder.to_owned() })
        };
        open().with_context(|| format!("cannot use the spool {}", folder.display()))
    }

    /// They are on disk when it returns.
    pub fn add<'a>(&mut self, envelopes: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let add = || {
            let transaction = self.database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for json in envelopes {
                transaction.prepare_cached("INSERT INTO envelopes (json) VALUES (?)")?.execute([json])?;
            }
            transaction.commit()
        };
        add().with_context(|| {
            format!("cannot write to the spool {}, which holds up to 1 GiB", self.folder.display())
        })
    }

    /// At least one, and as many as fit into `bytes`.
    pub fn oldest(&self, bytes: usize) -> Result<Option<Oldest>> {
        let mut statement = self.database.prepare_cached("SELECT id, json FROM envelopes ORDER BY id")?;
        let (mut rows, mut oldest) =
            (statement.query([])?, Oldest { envelopes: String::new(), count: 0, last: 0 });
        while let Some(row) = rows.next()? {
            let json = row.get_ref(1)?.as_str()?;
            if oldest.count > 0 && oldest.envelopes.len() + json.len() >= bytes {
                break;
            }
            // A line break in JSON is only white space.
            oldest.envelopes.extend([&json.replace(['\r', '\n'], " "), "\n"]);
            (oldest.count, oldest.last) = (oldest.count + 1, row.get(0)?);
        }
        Ok((oldest.count > 0).then_some(oldest))
    }

    pub fn remove(&self, sent: &Oldest) -> Result<()> {
        self.database.execute("DELETE FROM envelopes WHERE id <= ?", [sent.last])?;
        Ok(())
    }

    /// Moves what can never be sent out of the way of the rest, and says where to.
    pub fn set_aside(&self, refused: &Oldest) -> Result<PathBuf> {
        let path = self.folder.join("refused.jsonl");
        let mut file = private(&path)?;
        file.write_all(refused.envelopes.as_bytes()).and_then(|()| file.sync_all())?;
        File::open(&self.folder)?.sync_all()?;
        self.remove(refused).map(|()| path)
    }

    pub fn count(&self) -> Result<usize> {
        Ok(self.database.query_row("SELECT count(*) FROM envelopes", [], |row| row.get::<_, i64>(0))?
            as usize)
    }
}

fn private(path: &Path) -> std::io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(path)
}
