//! Looks for damage before anything is written, so that a damaged store stays as it was found.

use anyhow::{Context, Result, ensure};

use super::{Instance, format, state};

impl Instance {
    /// It reads every page, unless the file has more than `most_bytes`.
    pub fn inspect(&self, most_bytes: u64) -> Result<()> {
        let inspect = || {
            let Some(database) = format::open_for_reading(self)? else { return Ok(()) };
            if self.database().metadata()?.len() > most_bytes {
                return Ok(());
            }
            let verdict: String = database.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            ensure!(verdict == "ok", "it is damaged: {}", verdict.lines().last().unwrap_or_default());
            state::check_state(&database).context("a record in it is damaged")
        };
        inspect().with_context(|| format!("cannot open {}", self.database().display()))
    }
}
