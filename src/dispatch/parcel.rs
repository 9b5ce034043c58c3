//! An operation's files, gathered in one folder by their base names.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::record::StepOrder;
use crate::value::{Table, Text, Value};

/// The folder in a parcel for Cuelight's own files.
pub const OWN: &str = ".cuelight";

pub struct Parcel {
    /// By base name. The first is the implementation.
    files: Table<PathBuf>,
    own: Vec<(PathBuf, Vec<u8>)>,
}

impl Parcel {
    pub fn of(order: &StepOrder, primary: &Path) -> Result<Self> {
        let mut files: Table<PathBuf> = Table::default();
        for file in [primary].into_iter().chain(order.dependencies.iter().map(|it| Path::new(&**it))) {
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
        for file in order.artifacts.values().map(|it| Path::new(&**it)).filter(|it| it.exists()) {
            files.entry(base_name(file)).or_insert_with(|| file.to_owned());
        }
        Ok(Self { files, own: Vec::new() })
    }

    pub fn add(&mut self, name: &str, content: impl Into<Vec<u8>>) {
        self.add_at(Path::new(OWN).join(name), content);
    }

    pub fn add_at(&mut self, path: impl Into<PathBuf>, content: impl Into<Vec<u8>>) {
        self.own.push((path.into(), content.into()));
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
    pub async fn packed(self, scratch: PathBuf) -> Result<File> {
        let pack = move || {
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
        };
        tokio::task::spawn_blocking(pack).await?
    }

    pub async fn unpack_in(self, folder: &Path) -> Result<()> {
        let (packed, folder) = (self.packed(folder.to_owned()).await?, folder.to_owned());
        Ok(tokio::task::spawn_blocking(move || tar::Archive::new(packed).unpack(folder)).await??)
    }
}

pub fn base_name(file: &Path) -> Text {
    file.file_name().unwrap_or_default().to_string_lossy().into()
}
