//! Unpacks an archive, whose entries cannot leave their folder.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xxhash_rust::xxh3::Xxh3;
use zip::ZipArchive;

use super::stays_inside;

const MAX_ENTRIES: usize = 100_000;
const MAX_UNPACKED_SIZE: u64 = 4 << 30;

/// Nothing is written unless every entry is sound.
pub fn unpack(archive: &Path, folder: &Path) -> Result<()> {
    let attempt = || {
        let mut zip = ZipArchive::new(File::open(archive)?)?;
        for (index, path) in checked_paths(&mut zip, folder)?.into_iter().enumerate() {
            let mut entry = zip.by_index(index)?;
            if entry.is_dir() {
                fs::create_dir_all(&path)?;
                continue;
            }
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            let size = entry.size();
            let mut file = File::create(&path).with_context(|| path.display().to_string())?;
            ensure!(
                io::copy(&mut entry.by_ref().take(size + 1), &mut file)? == size,
                "{} is not of the size that it declares",
                path.display()
            );
            if entry.unix_mode().is_some_and(|mode| mode & 0o100 != 0) {
                file.set_permissions(Permissions::from_mode(0o755))?;
            }
        }
        Ok(())
    };
    attempt().with_context(|| format!("cannot unpack {}", archive.display()))
}

fn checked_paths(zip: &mut ZipArchive<File>, folder: &Path) -> Result<Vec<PathBuf>> {
    ensure!(zip.len() <= MAX_ENTRIES, "it is over the limit of {MAX_ENTRIES} entries");
    let mut size = 0u64;
    let entries = zip.len();
    let path_of = |index| {
        let entry = zip.by_index_raw(index)?;
        // Some tools on Windows write backslashes.
        let name = entry.name()?.replace('\\', "/");
        let path = folder.join(&name);
        size = size.saturating_add(entry.size());
        ensure!(size <= MAX_UNPACKED_SIZE, "it is over the limit of {} GiB", MAX_UNPACKED_SIZE >> 30);
        ensure!(stays_inside(Path::new(&name)), "the entry `{name}` leads out of its folder");
        ensure!(
            !entry.is_symlink(),
            "the entry `{name}` is a symbolic link, which could lead out of its folder"
        );
        let link = path.ancestors().take_while(|it| *it != folder).find(|it| it.is_symlink());
        ensure!(link.is_none(), "the entry `{name}` would be written through a symbolic link");
        Ok(path)
    };
    (0..entries).map(path_of).collect()
}

/// Unpacks into a folder under `store` that is named after the content, unless that is there already.
pub fn unpack_once(archive: &Path, store: &Path) -> Result<PathBuf> {
    let mut hash = Xxh3::new();
    io::copy(&mut File::open(archive)?, &mut hash)?;
    let folder = store.join(format!("{:032x}", hash.digest128()));
    if !folder.exists() {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(store)?;
        let partial = tempfile::tempdir_in(store)?;
        unpack(archive, partial.path())?;
        fs::rename(partial.path(), &folder)?;
    }
    Ok(folder)
}
