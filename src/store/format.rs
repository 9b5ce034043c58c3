//! Opens the database, and makes sure that it is of a format that this release knows.

use std::time::Duration;

use anyhow::{Result, bail};
use rusqlite::{Connection, OpenFlags};

use super::Instance;

/// "CUEL".
const APPLICATION_ID: i64 = 0x4355_454c;
/// Entry `n` turns format `n` into format `n + 1`. Released entries never change.
const MIGRATIONS: [&str; 2] = [include_str!("schema.sql"), include_str!("format_2.sql")];
const TIMEOUT: Duration = Duration::from_secs(10);

pub fn open_for_writing(instance: &Instance) -> Result<Connection> {
    instance.make_private()?;
    let mut database = Connection::open(instance.database())?;
    let version = version(&database)?;
    // A lone event pays for each page that it touches, and a flood for each system call.
    database.execute_batch(
        "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         PRAGMA cache_size = -1024; PRAGMA journal_size_limit = 33554432",
    )?;
    for (index, migration) in MIGRATIONS.iter().enumerate().skip(version) {
        let transaction = database.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", index as i64 + 1)?;
        transaction.commit()?;
    }
    // A statement that may have to be undone would copy each page that it touches to a file.
    // It is set only now, since a migration may sort more than fits in memory.
    database.pragma_update(None, "temp_store", "MEMORY")?;
    Ok(database)
}

/// `None` when nothing has been stored yet.
pub fn open_for_reading(instance: &Instance) -> Result<Option<Connection>> {
    if !instance.exists() {
        return Ok(None);
    }
    let database = Connection::open_with_flags(instance.database(), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    Ok((version(&database)? > 0).then_some(database))
}

pub fn version(database: &Connection) -> Result<usize> {
    database.busy_timeout(TIMEOUT)?;
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
    let (application, version, tables): (i64, u32, i64) =
        database.query_row(query, [], |row| row.try_into())?;
    if application != APPLICATION_ID && tables > 0 {
        bail!("it is not a Cuelight store");
    }
    if version as usize > MIGRATIONS.len() {
        bail!(
            "it has format {version}, from a newer Cuelight; this one reads up to format {}",
            MIGRATIONS.len()
        );
    }
    Ok(version as usize)
}
