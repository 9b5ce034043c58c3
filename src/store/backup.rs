//! A copy of an instance, made while its owner goes on writing.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;

use super::{Instance, format, replica};

impl Instance {
    /// The copy is an instance too, and in no cluster. It is whole, or has no database at all.
    pub fn back_up(&self, copy: &Self) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(copy.folder())?;
        ensure!(std::fs::read_dir(copy.folder())?.next().is_none(), "the folder is not empty");
        let partial = copy.folder().join("partial");
        let file = File::options().create_new(true).write(true).mode(0o600).open(&partial)?;
        self.copy_database(&partial)?;
        replica::write_mark(&Connection::open(&partial)?, None)?;
        for entry in walkdir::WalkDir::new(self.archives()).into_iter().filter(|_| self.archives().exists()) {
            let entry = entry?;
            let target = copy.folder().join(entry.path().strip_prefix(self.folder())?);
            if entry.file_type().is_dir() {
                DirBuilder::new().mode(0o700).create(target)?;
            } else {
                std::fs::copy(entry.path(), target)?;
            }
        }
        file.sync_all()?;
        std::fs::rename(partial, copy.database())?;
        Ok(File::open(copy.folder())?.sync_all()?)
    }

    pub(super) fn copy_database(&self, file: &Path) -> Result<()> {
        let database = format::open_for_reading(self)?.context("nothing is stored")?;
        database.execute("VACUUM INTO ?", [file.to_str().context("the path is not UTF-8")?])?;
        Ok(())
    }
}
