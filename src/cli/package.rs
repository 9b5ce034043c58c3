//! `cuelight package` and `cuelight unpackage`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::Succeeded;
use super::output::Printer;
use super::reading::compile_for;
use crate::compile::Purpose;
use crate::tosca::csar;
use crate::tosca::template::{Origin, Sources};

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
        compile_for(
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
        csar::pack(&folder, entry, &output)?;
        out.value(&output, || output.display()).map(|()| true)
    }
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
