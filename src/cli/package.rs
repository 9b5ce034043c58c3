//! `cuelight package` and `cuelight unpackage`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::Succeeded;
use super::import::is_of_opera;
use super::output::{Printer, remark};
use super::reading::compile_for;
use crate::compile::Purpose;
use crate::store::Instance;
use crate::text::read_text;
use crate::tosca::diagnostics::Problems;
use crate::tosca::template::{Input, Origin, Sources};
use crate::tosca::{csar, yaml};
use crate::value::Table;

#[derive(Args)]
pub struct Package {
    /// The folder with the template and its files
    folder: PathBuf,
    /// The main template, within the folder [default: the one that TOSCA.meta names, or the only one]
    #[arg(short = 't', long, value_name = "FILE")]
    service_template: Option<PathBuf>,
    /// The archive to write; .zip is added unless it ends in .zip or .csar [default: the folder's name]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Args)]
pub struct Unpackage {
    #[arg(value_name = "CSAR")]
    archive: PathBuf,
    /// The folder to unpack into [default: the archive's name]
    #[arg(short, long, value_name = "DIR")]
    destination: Option<PathBuf>,
}

impl Package {
    pub fn run(self, out: &mut Printer) -> Result<Succeeded> {
        let folder =
            self.folder.canonicalize().with_context(|| format!("cannot read {}", self.folder.display()))?;
        ensure!(folder.is_dir(), "{} is no folder", self.folder.display());
        let template = match &self.service_template {
            Some(name) if !folder.join(name).exists() && name.exists() => name.canonicalize()?,
            Some(name) => folder.join(name),
            None => csar::entry_of(&folder).context("name the main template with --service-template")?,
        };
        let entry = template.strip_prefix(&folder).context("the main template is not in the folder")?;
        let program = compile_for(
            Origin::Disk { template: template.clone(), inputs: None, sources: Sources::default() },
            Purpose::Validate,
        )?;
        let mut output =
            self.output.unwrap_or_else(|| folder.file_name().unwrap_or("service".as_ref()).into());
        if !output
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("zip") || it.eq_ignore_ascii_case("csar"))
        {
            output.as_mut_os_string().push(".zip");
        }
        let is_private = |path: &Path| {
            let is_private =
                is_of_instance(path, &folder) || gives_secret(path, &program.graph.service.inputs);
            if is_private {
                remark(format_args!(
                    "note: {} is left out, as it may hold secrets",
                    path.strip_prefix(&folder).unwrap_or(path).display()
                ));
            }
            is_private
        };
        csar::pack(&folder, entry, &output, is_private)?;
        out.value(&output, || output.display()).map(|()| true)
    }
}

/// Under any name: an instance, a backup, a spool or xOpera's folder; or an instance's part, if `top` is one.
fn is_of_instance(path: &Path, top: &Path) -> bool {
    let is_part = path.parent() == Some(top)
        && Instance::is_at(top)
        && path.file_name().is_some_and(Instance::has_entry);
    is_part || Instance::is_at(path) || path.join("spool.db").exists() || is_of_opera(path)
}

/// Whether it is a file of inputs with a value for a sensitive one.
fn gives_secret(path: &Path, inputs: &Table<Input>) -> bool {
    const LARGEST: usize = 1 << 20;
    let mut sensitive = inputs.iter().filter(|it| it.1.is_sensitive).map(|it| it.0).peekable();
    let text =
        (sensitive.peek().is_some() && path.is_file()).then(|| read_text(path, LARGEST).ok()).flatten();
    let Some(file) = text.and_then(|it| yaml::parse(&it, 0, &mut Problems::default())) else { return false };
    let mut keys = file.pairs().unwrap_or_default().iter().filter_map(|(key, _)| key.text());
    keys.all(|it| inputs.contains_key(it))
        && sensitive.any(|name| file.get(name).is_some_and(|it| !it.is_null()))
}

impl Unpackage {
    pub fn run(self, out: &mut Printer) -> Result<Succeeded> {
        let default = || Path::new(self.archive.file_stem().unwrap_or("service".as_ref()));
        let folder = self.destination.as_deref().unwrap_or_else(default);
        csar::unpack(&self.archive, folder)?;
        csar::entry_of(folder)
            .with_context(|| format!("{} was unpacked, but is no CSAR", self.archive.display()))?;
        out.value(&folder, || folder.display()).map(|()| true)
    }
}
