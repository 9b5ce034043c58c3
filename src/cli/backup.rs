//! `cuelight backup`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use super::Succeeded;
use super::output::Printer;
use super::shared::Common;
use crate::runtime::engine::no_instance;
use crate::store::Instance;

#[derive(Args)]
pub struct Backup {
    /// A new or empty folder, which becomes an instance path
    folder: PathBuf,
}

impl Backup {
    pub fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let (instance, shown) = (common.instance()?, self.folder.display());
        if !instance.exists() {
            return Err(no_instance(&instance));
        }
        instance
            .back_up(&Instance::at(&self.folder)?)
            .with_context(|| format!("cannot back up to {shown}"))?;
        out.value(&serde_json::json!({ "folder": self.folder }), || format!("backed up to {shown}"))
            .map(|()| true)
    }
}
