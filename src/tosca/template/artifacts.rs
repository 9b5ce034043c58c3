//! The files that a template's operations name, carried in its bundle from one engine to another.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::format::{Artifact, Bundle};

const MAX_SIZE: u64 = 64 << 20;
/// A larger file is an image or a package, which every command would be slow to read.
const MAX_HASHED_SIZE: u64 = 8 << 20;

/// Reads the files, and those under the folders.
pub fn gather(paths: &BTreeSet<PathBuf>) -> Result<BTreeMap<String, Artifact>> {
    let mut artifacts = BTreeMap::new();
    let mut size = 0;
    for entry in paths.iter().flat_map(|path| walkdir::WalkDir::new(path).follow_links(true)) {
        let entry = entry?;
        let path = entry.path();
        let metadata = fs::metadata(entry.path())?;
        if !metadata.is_file() {
            continue;
        }
        size += metadata.len();
        ensure!(
            size <= MAX_SIZE,
            "with {}, the artifacts are over a cluster's limit of {} MiB; put it on each engine, and name it by its absolute path",
            path.display(),
            MAX_SIZE >> 20
        );
        let content = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let artifact = Artifact {
            is_executable: metadata.permissions().mode() & 0o100 != 0,
            content: BASE64_STANDARD.encode(content).into(),
        };
        artifacts.insert(path.to_string_lossy().into_owned(), artifact);
    }
    Ok(artifacts)
}

/// Of the files that the bundle carries, or else of these as they are now. What cannot be read has none.
pub fn hash_scripts(bundle: &Bundle, paths: &BTreeSet<PathBuf>) -> BTreeMap<String, u64> {
    let carried = bundle.artifacts.iter().flatten();
    let carried =
        carried.filter_map(|(path, it)| Some((path.clone(), BASE64_STANDARD.decode(&*it.content).ok()?)));
    let is_script =
        |path: &&PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_HASHED_SIZE);
    let on_disk =
        paths.iter().filter(is_script).filter_map(|it| Some((it.to_str()?.to_owned(), fs::read(it).ok()?)));
    on_disk.chain(carried).map(|(path, content)| (path, xxhash_rust::xxh3::xxh3_64(&content))).collect()
}

/// Writes the bundle's artifacts into a folder under `artifact_caches` that is named after them.
pub fn cache_artifacts(bundle: &Bundle, artifact_caches: &Path) -> Result<Option<PathBuf>> {
    let Some(artifacts) = &bundle.artifacts else { return Ok(None) };
    let artifact_cache = artifact_caches.join(cache_name(artifacts)?);
    if artifact_cache.exists() {
        return Ok(Some(artifact_cache));
    }
    DirBuilder::new().recursive(true).mode(0o700).create(artifact_caches)?;
    let partial = tempfile::tempdir_in(artifact_caches)?;
    let make_room = |path: &str| {
        let path = in_cache(partial.path(), Path::new(path));
        path.parent().map_or(Ok(()), fs::create_dir_all).map(|()| path)
    };
    for (path, artifact) in artifacts {
        let mode = if artifact.is_executable { 0o755 } else { 0o644 };
        let mut file = File::options().write(true).create_new(true).mode(mode).open(make_room(path)?)?;
        file.write_all(&BASE64_STANDARD.decode(&*artifact.content)?)?;
        file.sync_all()?;
    }
    // Another thread may have made the same meanwhile.
    fs::rename(partial.path(), &artifact_cache)
        .or_else(|error| if artifact_cache.exists() { Ok(()) } else { Err(error) })?;
    Ok(Some(artifact_cache))
}

fn cache_name(artifacts: &BTreeMap<String, Artifact>) -> Result<String> {
    Ok(format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&serde_json::to_vec(artifacts)?)))
}

/// Removes the folders of all other bundles. One that is being written has a name that begins with a dot.
pub fn keep_caches_of(bundles: &[Bundle], artifact_caches: &Path) -> Result<()> {
    let kept = bundles.iter().flat_map(|it| &it.artifacts).map(cache_name).collect::<Result<Vec<_>>>()?;
    for entry in fs::read_dir(artifact_caches)? {
        let entry = entry?;
        if entry
            .file_name()
            .to_str()
            .is_some_and(|name| !name.starts_with('.') && !kept.iter().any(|it| it == name))
        {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}

pub fn in_cache(artifact_cache: &Path, path: &Path) -> PathBuf {
    artifact_cache
        .join(path.components().filter(|it| matches!(it, Component::Normal(_))).collect::<PathBuf>())
}

/// Whether the file, or something in the folder, is among them.
pub(super) fn holds(artifacts: &BTreeMap<String, Artifact>, path: &Path) -> bool {
    let file = path.to_string_lossy();
    let folder = format!("{}/", path.display());
    artifacts.contains_key(&*file)
        || artifacts.range(folder.clone()..).next().is_some_and(|(key, _)| key.starts_with(&folder))
}
