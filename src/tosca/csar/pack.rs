//! Makes an archive of a folder.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use walkdir::{DirEntry, WalkDir};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::{ENTRY_KEY, META_FILES};

/// Instances hold inputs and outputs, which may be secrets.
const LEFT_OUT: [&str; 3] = [".cuelight", ".opera", ".git"];

/// `entry` is the main template, within `folder`. A `TOSCA.meta` is written unless one names it.
pub fn pack(folder: &Path, entry: &Path, output: &Path, is_private: impl Fn(&Path) -> bool) -> Result<()> {
    let attempt = || {
        let folder = folder.canonicalize()?;
        let output = std::path::absolute(output)?;
        let partial = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(0o666))
            .tempfile_in(output.parent().unwrap_or(&folder))?;
        let own = [output.canonicalize().ok(), partial.path().canonicalize().ok()];
        let has_meta = super::meta(&folder)?.is_some()
            && super::entry_of(&folder).ok() == super::inside(&folder, entry).ok();
        let is_wanted = |it: &DirEntry| {
            let is_replaced = !has_meta && META_FILES.iter().any(|name| it.path() == folder.join(name));
            !(LEFT_OUT.iter().any(|name| it.file_name() == *name)
                || is_replaced
                || own.iter().flatten().any(|own| own == it.path())
                || is_private(it.path()))
        };
        let mut zip = ZipWriter::new(partial.as_file());
        for found in WalkDir::new(&folder)
            .follow_links(true)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_wanted)
        {
            let found = found?;
            let name = found.path().strip_prefix(&folder)?;
            let about = found.path().metadata()?;
            if about.is_file() {
                zip.start_file_from_path(
                    name,
                    SimpleFileOptions::default().unix_permissions(about.permissions().mode()),
                )?;
                io::copy(&mut File::open(found.path())?, &mut zip)?;
            }
        }
        if !has_meta {
            let entry = super::inside(&folder, entry)?;
            zip.start_file(META_FILES[0], SimpleFileOptions::default())?;
            let name = entry.strip_prefix(&folder)?.display();
            writeln!(
                zip,
                "TOSCA-Meta-File-Version: 1.1\nCSAR-Version: 1.1\nCreated-By: Cuelight\n{ENTRY_KEY}: {name}"
            )?;
        }
        zip.finish()?;
        partial.persist(&output)?;
        anyhow::Ok(())
    };
    attempt().with_context(|| format!("cannot pack {}", folder.display()))
}
