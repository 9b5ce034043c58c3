//! CSAR archives: zip files that hold a template with everything that it needs.

mod pack;
mod unpack;

use std::io::Read;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

pub use pack::pack;
pub use unpack::{unpack, unpack_once};

use crate::text::read_text;
use crate::value::Table;

/// Where TOSCA 1.2 and later put the description of an archive.
const META_FILES: [&str; 2] = ["TOSCA-Metadata/TOSCA.meta", "TOSCA.meta"];
const ENTRY_KEY: &str = "Entry-Definitions";
const MAX_META_SIZE: usize = 1 << 20;

pub fn is_archive(path: &Path) -> bool {
    let mut start = [0; 4];
    // A pipe could not be read a second time.
    path.is_file()
        && std::fs::File::open(path).and_then(|mut it| it.read_exact(&mut start)).is_ok()
        && start.starts_with(b"PK")
        && start[2] < 9
}

/// The top folder of the unpacked archive whose main template this is.
pub fn top_of(template: &Path) -> Option<&Path> {
    template.ancestors().skip(1).find(|folder| {
        meta(folder).is_ok_and(|it| it.is_some()) && entry_of(folder).is_ok_and(|entry| entry == template)
    })
}

/// The first block of the folder's `TOSCA.meta`.
pub fn meta(folder: &Path) -> Result<Option<Table<String>>> {
    let Some(file) = META_FILES.iter().map(|name| folder.join(name)).find(|it| it.is_file()) else {
        return Ok(None);
    };
    let text = read_text(&file, MAX_META_SIZE).context("cannot read TOSCA.meta")?;
    let mut pairs = Table::default();
    for (name, value) in text.lines().filter_map(|line| line.split_once(':')) {
        pairs.entry(name.trim().into()).or_insert_with(|| value.trim().trim_matches(['"', '\'']).to_owned());
    }
    Ok(Some(pairs))
}

/// The main template: the one that `TOSCA.meta` names, or else the only one at the top.
pub fn entry_of(folder: &Path) -> Result<PathBuf> {
    if let Some(meta) = meta(folder)? {
        let named = meta.iter().find(|(key, _)| key.eq_ignore_ascii_case(ENTRY_KEY));
        let (_, name) = named.with_context(|| format!("TOSCA.meta has no `{ENTRY_KEY}`"))?;
        return inside(folder, Path::new(name)).with_context(|| format!("the `{ENTRY_KEY}` of TOSCA.meta"));
    }
    let is_template = |path: &PathBuf| {
        path.extension().is_some_and(|it| it.eq_ignore_ascii_case("yaml") || it.eq_ignore_ascii_case("yml"))
            && read_text(path, 64 << 20).map_or(true, |text| text.contains("tosca_definitions_version"))
    };
    let files = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    let mut templates: Vec<PathBuf> = files.into_iter().filter(is_template).collect();
    templates.sort();
    match templates.as_slice() {
        [only] => Ok(only.clone()),
        [] => bail!("there is no TOSCA.meta, and no template at the top"),
        several => {
            let names: Vec<_> =
                several.iter().filter_map(|it| it.file_name()).map(|it| it.to_string_lossy()).collect();
            bail!("there is no TOSCA.meta to say which template is the main one: {}", names.join(", "))
        }
    }
}

fn inside(folder: &Path, name: &Path) -> Result<PathBuf> {
    ensure!(stays_inside(name), "`{}` leads out of the archive", name.display());
    let path: PathBuf = folder.join(name).components().collect();
    ensure!(path.is_file(), "there is no file `{}`", name.display());
    Ok(path)
}

fn stays_inside(name: &Path) -> bool {
    name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}
