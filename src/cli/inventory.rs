//! `cuelight inventory`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;

use super::Succeeded;
use super::import::template_from_inventory;
use super::output::Printer;
use super::shared::Destination;

#[derive(Args)]
pub struct Inventory {
    /// An Ansible inventory: a file, a folder or a script; several are read together
    #[arg(required_unless_present = "more", value_name = "INVENTORY")]
    inventories: Vec<PathBuf>,
    /// The same, as Ansible writes it; may be repeated
    #[arg(short = 'i', long = "inventory", value_name = "INVENTORY")]
    more: Vec<PathBuf>,
    #[command(flatten)]
    destination: Destination,
}

impl Inventory {
    pub fn run(self, out: &mut Printer) -> Result<Succeeded> {
        let inventories: Vec<PathBuf> =
            self.inventories.iter().chain(&self.more).map(std::path::absolute).collect::<Result<_, _>>()?;
        let output = self.destination.output.as_deref();
        if let Some(file) = output {
            ensure!(
                !file.exists(),
                "{} is there already, and may hold your triggers; name another file",
                file.display()
            );
        }
        // Where it can, the template names the inventory from its own folder, so the two move together.
        let template = output.map(std::path::absolute).transpose()?;
        let folder = template.as_deref().and_then(Path::parent);
        let references: Vec<&Path> = inventories
            .iter()
            .map(|it| folder.and_then(|folder| it.strip_prefix(folder).ok()).unwrap_or(it))
            .collect();
        let folder = folder.map_or_else(std::env::current_dir, |it| Ok(it.to_owned()))?;
        out.document(&template_from_inventory(folder, &inventories, &references)?, output).map(|()| true)
    }
}
