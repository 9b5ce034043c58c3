//! The Ansible project around a playbook: where it is, and what of it travels in a cluster.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::Service;
use super::artifacts::in_cache;
use crate::format::{Executor, Location};
use crate::text::{read_text, text_of};

pub const CONFIG: &str = "ansible.cfg";
/// Where Ansible looks by itself, besides the folders that end in `_plugins`.
const FOLDERS: [&str; 11] = [
    "roles",
    "collections",
    "group_vars",
    "host_vars",
    "library",
    "module_utils",
    "files",
    "templates",
    "vars",
    "tasks",
    "handlers",
];
const LARGEST_PLAYBOOK: usize = 4 << 20;

/// A line of `ansible-config dump`.
#[derive(Deserialize)]
struct Setting {
    #[serde(default)]
    name: String,
    #[serde(default)]
    value: serde_json::Value,
}

/// The nearest folder with an `ansible.cfg` above one of the files, which are a playbook and its
/// inventories. The search goes no higher than where their path joins the template's.
pub fn configured_folder<'a>(
    location: &'a Location,
    files: impl IntoIterator<Item = &'a Path>,
) -> Option<&'a Path> {
    let above = |file: &'a Path| {
        let top = common_folder(file, &location.folder);
        file.ancestors().take_while(move |it| it.starts_with(top))
    };
    let has_config = |folder: &&Path| {
        let config = folder.join(CONFIG);
        config.is_file()
            || location
                .artifact_cache
                .as_ref()
                .is_some_and(|artifact_cache| in_cache(artifact_cache, &config).is_file())
    };
    files.into_iter().flat_map(above).chain([location.folder.as_path()]).find(has_config)
}

pub fn common_folder<'a>(one: &'a Path, other: &Path) -> &'a Path {
    one.ancestors().find(|it| other.starts_with(it)).unwrap_or(Path::new("/"))
}

/// What the playbooks among `artifacts` need besides themselves. A vault's password, keys and
/// inventories stay on each machine.
pub fn travelling_with(service: &Service, artifacts: &BTreeSet<PathBuf>) -> Result<BTreeSet<PathBuf>> {
    let playbooks: BTreeSet<&Path> = service
        .operations()
        .filter_map(|it| match &it.implementation {
            Some(Executor::Playbook { file }) if artifacts.contains(file) => Some(file.as_path()),
            _ => None,
        })
        .collect();
    let inventories: BTreeSet<&Path> = service
        .nodes
        .values()
        .flat_map(|it| &it.login)
        .flat_map(|it| &it.inventories)
        .map(PathBuf::as_path)
        .collect();
    let files = || playbooks.iter().chain(&inventories).copied();
    let projects: BTreeSet<&Path> =
        files().filter_map(|it| configured_folder(&service.location, [it])).collect();
    let mut paths = BTreeSet::new();
    for project in &projects {
        paths.insert(project.join(CONFIG));
        paths.extend(configured_paths(project, common_folder(project, &service.location.folder))?);
    }
    for folder in playbooks.iter().filter_map(|it| it.parent()).chain(projects).collect::<BTreeSet<_>>() {
        for entry in folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))? {
            let path = entry?.path();
            let name = path.file_name().and_then(|it| it.to_str()).unwrap_or_default();
            if path.is_dir() && (FOLDERS.contains(&name) || name.ends_with("_plugins")) {
                paths.insert(path);
            }
        }
    }
    for playbook in &playbooks {
        add_named_files(playbook, &service.location.folder, &mut paths);
    }
    paths.retain(|it| !inventories.contains(it.as_path()));
    // A file that is also in one of the folders would count twice towards the limit.
    let all: BTreeSet<PathBuf> = paths.union(artifacts).cloned().collect();
    paths.retain(|path| !path.ancestors().skip(1).any(|it| all.contains(it)));
    Ok(paths)
}

/// The folders under `top` in which the project's configuration has Ansible look for roles and plugins.
fn configured_paths(project: &Path, top: &Path) -> Result<Vec<PathBuf>> {
    let output = Command::new("ansible-config")
        .args(["dump", "--only-changed", "--format", "json"])
        .current_dir(project)
        .env("ANSIBLE_CONFIG", project.join(CONFIG))
        .stdin(Stdio::null())
        .output()
        .context("cannot run ansible-config; install it with `pip install ansible-core`")?;
    ensure!(
        output.status.success(),
        "Ansible cannot read {}:\n{}",
        project.join(CONFIG).display(),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    let settings: Vec<Setting> =
        serde_json::from_str(&text_of(&output.stdout)?).context("ansible-config printed no settings")?;
    let is_search_path = |name: &str| {
        ["ROLES_PATH", "COLLECTIONS_PATHS", "PLUGIN_PATH", "MODULE_PATH", "UTILS_PATH"]
            .iter()
            .any(|it| name.ends_with(it))
    };
    let lists = settings.iter().filter(|it| is_search_path(&it.name)).filter_map(|it| it.value.as_array());
    let folders = lists.flatten().filter_map(|it| Some(path_clean::clean(project.join(it.as_str()?))));
    // The whole project would take the vault's password along.
    Ok(folders.filter(|it| it.is_dir() && it.starts_with(top) && !project.starts_with(it)).collect())
}

/// Adds the playbooks, tasks, variables and templates that a playbook names, and those that they name.
fn add_named_files(playbook: &Path, template_folder: &Path, paths: &mut BTreeSet<PathBuf>) {
    let top = common_folder(playbook, template_folder);
    let mut open = vec![playbook.to_owned()];
    while let Some(file) = open.pop() {
        let (Ok(text), Some(folder)) = (read_text(&file, LARGEST_PLAYBOOK), file.parent()) else { continue };
        let words = text.split(|it: char| it.is_whitespace() || "\"'=,:[]{}()".contains(it));
        for name in words.filter(|word| [".yml", ".yaml", ".j2"].iter().any(|it| word.ends_with(it))) {
            // A slash at the start follows `{{ playbook_dir }}`.
            let named = path_clean::clean(folder.join(name.trim_start_matches('/')));
            if named.starts_with(top) && named.is_file() && paths.insert(named.clone()) {
                open.push(named);
            }
        }
    }
}
