//! The place from which Ansible is called: the user's project, or a temporary view of it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::format::Location;
use crate::runtime::executors::environment;
use crate::runtime::executors::staging::StagingDir;
use crate::tosca::template::ansible::{common_folder, configured_folder};
use crate::tosca::template::artifacts::in_cache;

pub struct Workspace {
    temporary: TempDir,
    inventories: Vec<PathBuf>,
    /// The working directory, in which Ansible finds `ansible.cfg`.
    pub folder: PathBuf,
    pub playbook: Option<PathBuf>,
}

impl Workspace {
    /// A playbook runs where it is, unless it needs its files beside it, is a cluster's copy, or
    /// follows xOpera's conventions on a node that is in no inventory. It then runs from a
    /// temporary folder that has links to everything around it.
    pub fn new(
        temporary: TempDir,
        location: &Location,
        inventories: &[PathBuf],
        playbook: Option<(&Path, &StagingDir)>,
    ) -> Result<Self> {
        let original = playbook.map(|(file, _)| {
            match location.artifact_cache.as_ref().and_then(|it| file.strip_prefix(it).ok()) {
                Some(path) => Path::new("/").join(path),
                None => file.to_owned(),
            }
        });
        let configured =
            configured_folder(location, original.iter().chain(inventories).map(PathBuf::as_path));
        let project = configured.unwrap_or(&location.folder);
        let mut workspace = Self {
            temporary,
            inventories: inventories.to_vec(),
            folder: project.to_owned(),
            playbook: original.clone(),
        };
        if location.artifact_cache.is_none()
            && playbook.is_none_or(|(_, staging_dir)| !inventories.is_empty() && !staging_dir.has_others())
        {
            return Ok(workspace);
        }
        let beside = original.as_deref().and_then(Path::parent).unwrap_or(project);
        let top = common_folder(common_folder(beside, project), &location.folder);
        let view = workspace.own("project");
        let in_view = |path: &Path| view.join(path.strip_prefix(top).unwrap_or(Path::new("")));
        fs::create_dir_all(in_view(project)).and_then(|()| fs::create_dir_all(in_view(beside)))?;
        if let Some((_, staging_dir)) = playbook {
            staging_dir.unpack_in(&in_view(beside))?;
        }
        let layers: Vec<PathBuf> =
            location.artifact_cache.iter().map(|it| in_cache(it, top)).chain([top.to_owned()]).collect();
        link_into(&view, &layers, &[&in_view(project), &in_view(beside)])
            .context("cannot gather the playbook's files")?;
        if configured.is_none() && inventories.is_empty() {
            workspace.folder = in_view(beside);
        } else if location.artifact_cache.is_some() {
            workspace.folder = in_view(project);
        }
        workspace.playbook = original.as_deref().map(in_view);
        Ok(workspace)
    }

    /// A path for a file of Cuelight's own.
    pub fn own(&self, name: &str) -> PathBuf {
        self.temporary.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.own(name);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, content))
            .context("cannot create the operation's files")?;
        Ok(path)
    }

    /// One of Ansible's programs, on the inventories. With any `hosts`, it is limited to those.
    pub fn command(&self, program: &str, hosts: &[&str]) -> Result<Command> {
        let mut command = environment::command(program);
        command.current_dir(&self.folder).stdin(Stdio::null());
        command
            .env("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "true")
            .env("ANSIBLE_INVENTORY_UNPARSED_FAILED", "true")
            .env("ANSIBLE_NOCOLOR", "true");
        for inventory in &self.inventories {
            command.arg("--inventory").arg(inventory);
        }
        if !hosts.is_empty() {
            // A line of this file that is a host's name means that host alone, even if a group has the name too.
            let line = |name: &&str| {
                if name.contains(['!', '&', '*', '?', '[', '~']) {
                    format!("~^{}$\n", regex::escape(name))
                } else {
                    format!("{name}\n")
                }
            };
            let limit = self.write("limit", hosts.iter().map(line).collect::<String>())?;
            command.arg(format!("--limit=@{}", limit.display()));
        }
        Ok(command)
    }
}

/// Links each entry of the layers that `view` lacks, from the first layer that has it. The folders on
/// the way to one of `opened` are there already, and are filled in the same way.
fn link_into(view: &Path, layers: &[PathBuf], opened: &[&Path]) -> std::io::Result<()> {
    let names: std::collections::BTreeSet<_> = layers
        .iter()
        .filter_map(|it| it.read_dir().ok())
        .flatten()
        .flatten()
        .map(|it| it.file_name())
        .collect();
    for name in names {
        let link = view.join(&name);
        let is_whole = name == "roles" || name == "collections";
        let sources: Vec<PathBuf> = layers.iter().map(|it| it.join(&name)).filter(|it| it.exists()).collect();
        if opened.iter().any(|it| it.starts_with(&link)) {
            link_into(&link, &sources, opened)?;
        } else if link.symlink_metadata().is_ok() {
            continue;
        } else if sources.len() > 1 && !is_whole && sources.iter().all(|it| it.is_dir()) {
            // Only a part of this folder has travelled.
            fs::create_dir(&link).and_then(|()| link_into(&link, &sources, opened))?;
        } else if let Some(source) = sources.first() {
            std::os::unix::fs::symlink(source, &link)?;
        }
    }
    Ok(())
}
