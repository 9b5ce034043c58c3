//! A copy of an instance, made while its owner goes on writing.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};

use anyhow::{Context, Result, ensure};

use super::{Instance, format};

impl Instance {
    /// The copy is an instance too. It is whole, or has no database at all.
    pub fn back_up(&self, copy: &Self) -> Result<()> {
        let database = format::open_for_reading(self)?.context("nothing is stored")?;
        DirBuilder::new().recursive(true).mode(0o700).create(copy.folder())?;
        ensure!(std::fs::read_dir(copy.folder())?.next().is_none(), "the folder is not empty");
        let partial = copy.folder().join("partial");
        let file = File::options().create_new(true).write(true).mode(0o600).open(&partial)?;
        database.execute("VACUUM INTO ?", [partial.to_str().context("the path is not UTF-8")?])?;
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
}
