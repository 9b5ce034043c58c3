//! An operation's files, gathered in one folder by their base names.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::format::StepOrder;
use crate::value::{Table, Text, Value};

/// The folder in a staging folder for Cuelight's own files.
pub const OWN: &str = ".cuelight";

pub struct StagingDir {
    /// By base name. The first is the implementation.
    files: Table<PathBuf>,
    own: Vec<(PathBuf, Vec<u8>)>,
}

impl StagingDir {
    pub fn of(order: &StepOrder, primary: &Path) -> Result<Self> {
        Self::new(primary, &order.dependencies, &order.artifacts)
    }

    pub fn new(primary: &Path, dependencies: &[Text], artifacts: &Table<Text>) -> Result<Self> {
        let mut files: Table<PathBuf> = Table::default();
        for file in [primary].into_iter().chain(dependencies.iter().map(|it| Path::new(&**it))) {
            ensure!(file.exists(), "there is no file {}", file.display());
            let known = files.entry(base_name(file)).or_insert_with(|| file.to_owned());
            ensure!(
                known == file,
                "{} and {} would have the same name in one folder",
                known.display(),
                file.display()
            );
        }
        // An artifact may also be the name of an image, or an address.
        for file in artifacts.values().map(|it| Path::new(&**it)).filter(|it| it.exists()) {
            files.entry(base_name(file)).or_insert_with(|| file.to_owned());
        }
        Ok(Self { files, own: Vec::new() })
    }

    pub fn add(&mut self, name: &str, content: impl Into<Vec<u8>>) {
        self.own.push((Path::new(OWN).join(name), content.into()));
    }

    /// Whether it holds more than the implementation.
    pub fn has_others(&self) -> bool {
        self.files.len() > 1
    }

    /// The inputs, with the base name where one is the path of a file in here.
    pub fn inputs(&self, order: &StepOrder) -> Table<Value> {
        let local = |value: &Value| {
            let path = Path::new(value.as_text()?);
            self.files
                .get_key_value(&base_name(path))
                .filter(|(_, own)| *own == path)
                .map(|(name, _)| Value::Text(name.clone()))
        };
        order
            .inputs
            .iter()
            .map(|(name, value)| (name.clone(), local(value).unwrap_or_else(|| value.clone())))
            .collect()
    }

    /// A tar archive, in a file with no name under `scratch`.
    pub fn packed(&self, scratch: &Path) -> Result<File> {
        let mut tar = tar::Builder::new(tempfile::tempfile_in(scratch)?);
        tar.sparse(false);
        for (name, file) in &self.files {
            let added = if file.is_dir() {
                tar.append_dir_all(&**name, file)
            } else {
                tar.append_path_with_name(file, &**name)
            };
            added.with_context(|| format!("cannot read {}", file.display()))?;
        }
        for (path, content) in &self.own {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o600);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(1);
            tar.append_data(&mut header, path, content.as_slice())?;
        }
        let mut file = tar.into_inner()?;
        file.flush()?;
        file.rewind()?;
        Ok(file)
    }

    pub fn unpack_in(&self, folder: &Path) -> Result<()> {
        Ok(tar::Archive::new(self.packed(folder)?).unpack(folder)?)
    }
}

pub fn base_name(file: &Path) -> Text {
    file.file_name().unwrap_or_default().to_string_lossy().into()
}
