//! A copy of an instance, made while its owner goes on writing.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rusqlite::Connection;

use super::{Instance, Store, format, read, replica};

const BACKED_UP: &str = "backup";

impl Store {
    /// When the instance was made, if that was as a backup.
    pub fn backed_up(&self) -> Result<Option<Timestamp>> {
        read::keyed(&self.database, BACKED_UP)
    }
}

impl Instance {
    /// The copy is an instance too, and in no cluster. It is whole, or has no database at all.
    pub fn back_up(&self, copy: &Self) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(copy.folder())?;
        ensure!(std::fs::read_dir(copy.folder())?.next().is_none(), "the folder is not empty");
        for name in self.further_services()? {
            self.of_service(&name)
                .back_up(&copy.of_service(&name))
                .with_context(|| format!("the service `{name}`"))?;
        }
        if !self.exists() {
            return Ok(());
        }
        let partial = copy.folder().join("partial");
        let time = Timestamp::now();
        let file = File::options().create_new(true).write(true).mode(0o600).open(&partial)?;
        self.copy_database(&partial)?;
        let database = Connection::open(&partial)?;
        replica::write_mark(&database, None)?;
        database.execute(
            "INSERT OR REPLACE INTO state VALUES (?, ?)",
            [BACKED_UP, &serde_json::to_string(&time)?],
        )?;
        drop(database);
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

    /// The names of those that have stored anything.
    pub fn further_services(&self) -> Result<Vec<String>> {
        let folder = self.of_service("").folder().to_owned();
        let mut names = Vec::new();
        for entry in folder.exists().then(|| folder.read_dir()).transpose()?.into_iter().flatten() {
            names.push(entry?.file_name().to_string_lossy().into_owned());
        }
        names.retain(|name| self.of_service(name).exists());
        names.sort();
        Ok(names)
    }

    pub(super) fn copy_database(&self, file: &Path) -> Result<()> {
        let database = format::open_for_reading(self)?.context("nothing is stored")?;
        database.execute("VACUUM INTO ?", [file.to_str().context("the path is not UTF-8")?])?;
        Ok(())
    }
}
