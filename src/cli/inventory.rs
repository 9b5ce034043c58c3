//! `cuelight inventory`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;

use super::Succeeded;
use super::output::Printer;
use super::shared::Destination;
use crate::migrate::template_from_inventory;

#[derive(Args)]
pub struct Inventory {
    /// An Ansible inventory: a file, a folder or a script
    inventory: PathBuf,
    #[command(flatten)]
    destination: Destination,
}

impl Inventory {
    pub fn run(self, out: &mut Printer) -> Result<Succeeded> {
        let (inventory, output) = (std::path::absolute(&self.inventory)?, self.destination.output.as_deref());
        if let Some(file) = output {
            ensure!(
                !file.exists(),
                "{} is there already, and may hold your triggers; name another file",
                file.display()
            );
        }
        // Where it can, the template names the inventory from its own folder, so the two move together.
        let template = output.map(std::path::absolute).transpose()?;
        let nearby =
            template.as_deref().and_then(Path::parent).and_then(|folder| inventory.strip_prefix(folder).ok());
        out.document(&template_from_inventory(&self.inventory, nearby.unwrap_or(&inventory))?, output)
            .map(|()| true)
    }
}
