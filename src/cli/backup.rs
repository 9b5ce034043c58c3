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
        let instance = common.instance()?;
        let shown = self.folder.display();
        let services = instance.further_services()?;
        if !instance.exists() && services.is_empty() {
            return Err(no_instance(&instance));
        }
        instance
            .back_up(&Instance::at(&self.folder)?)
            .with_context(|| format!("cannot back up to {shown}"))?;
        let also = if services.is_empty() {
            String::new()
        } else {
            format!(", with the services {}", services.join(", "))
        };
        out.value(&serde_json::json!({ "folder": self.folder, "services": services }), || {
            format!("backed up to {shown}{also}")
        })
        .map(|()| true)
    }
}
