//! `cuelight init`.

mod alert_rules;
mod draft;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::Succeeded;
use super::output::{Printer, remark};
use crate::format::Location;
use crate::runtime::executors::{ANSIBLE_MISSING, Inventory};
#[cfg(feature = "fuzz")]
pub use alert_rules::of_files as alerts_in_rules;
use draft::Hosts;

const STARTER: [(&str, &str); 3] = [
    ("service.yaml", include_str!("../../../policies/starter/service.yaml")),
    ("service.test.yaml", include_str!("../../../policies/starter/service.test.yaml")),
    ("restart.sh", include_str!("../../../policies/starter/restart.sh")),
];

#[derive(Args)]
pub struct Init {
    /// The folder to write into
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Take the hosts from this Ansible inventory
    #[arg(long, value_name = "INVENTORY")]
    ansible: Option<PathBuf>,
    /// Take the hosts and the alerts from this Prometheus, unless the other flags give them
    #[arg(long, value_name = "URL")]
    prometheus: Option<String>,
    /// Write a trigger for each alert in this file of Prometheus rules; may be repeated
    #[arg(long, value_name = "FILE")]
    rules: Vec<PathBuf>,
}

impl Init {
    pub async fn run(self, out: &mut Printer) -> Result<Succeeded> {
        if self.ansible.is_none() && self.prometheus.is_none() && self.rules.is_empty() {
            self.write(&STARTER.map(|(name, text)| (name, text.to_owned())), out)?;
            remark(
                "next, in that folder: `cuelight test`, and `cuelight serve service.yaml` for the console",
            );
            return Ok(true);
        }
        let hosts = match (&self.ansible, &self.prometheus) {
            (Some(inventory), _) => Hosts::Inventory(self.checked_inventory(inventory)?),
            (None, Some(url)) => Hosts::Prometheus(url.clone()),
            (None, None) => Hosts::FromAlerts,
        };
        let alerts = match &self.prometheus {
            Some(url) if self.rules.is_empty() => alert_rules::of_server(url).await?,
            _ => alert_rules::of_files(&self.rules)?,
        };
        self.write(&draft::files(&hosts, &alert_rules::usable(alerts)), out)?;
        remark(
            "next, in that folder: `cuelight serve service.yaml`, and add alertmanager.example.yml to Alertmanager's configuration",
        );
        Ok(true)
    }

    /// Returns its path as the template should name it.
    fn checked_inventory(&self, inventory: &Path) -> Result<String> {
        let whole =
            inventory.canonicalize().with_context(|| format!("cannot read {}", inventory.display()))?;
        let location = Location { folder: std::env::current_dir()?, artifact_cache: None };
        let (mut command, _workspace) = Inventory::command(std::slice::from_ref(&whole), &location)?;
        let listed = command.output().context(ANSIBLE_MISSING)?;
        let said = String::from_utf8_lossy(&listed.stderr);
        if !listed.status.success() {
            let line = faulty_line(&whole, &said).map(|it| format!(":{it}")).unwrap_or_default();
            bail!("Ansible cannot read {}{line}; nothing was written:\n{}", inventory.display(), said.trim());
        }
        let within = self.folder.canonicalize().ok().and_then(|it| whole.strip_prefix(it).ok());
        Ok(within.filter(|it| it.file_name().is_some()).unwrap_or(&whole).display().to_string())
    }

    fn write(&self, files: &[(&str, String)], out: &mut Printer) -> Result<()> {
        for (name, _) in files {
            let path = self.folder.join(name);
            ensure!(
                path.symlink_metadata().is_err(),
                "{} is there already; nothing was written",
                path.display()
            );
        }
        for (name, text) in files {
            let path = self.folder.join(name);
            let created =
                std::fs::create_dir_all(&self.folder).and_then(|()| std::fs::File::create_new(&path));
            created
                .and_then(|mut it| it.write_all(text.as_bytes()))
                .with_context(|| format!("cannot write {}", path.display()))?;
            out.record(&serde_json::json!({ "file": path }), || format!("wrote {}", path.display()))?;
        }
        out.finish()
    }
}

/// From 2.19 on, Ansible quotes the fault in an INI file and no longer gives its line.
fn faulty_line(inventory: &Path, said: &str) -> Option<usize> {
    const LARGEST: usize = 64 << 20;
    let complaint = said.lines().find_map(|it| it.strip_prefix("Failed to parse inventory: "))?;
    let quoted = complaint.split_once("got: ").map(|it| it.1).or_else(|| complaint.split('\'').nth(1))?;
    let text = crate::text::read_text(inventory, LARGEST).ok()?;
    let is_there =
        |line: &str| line.trim() == quoted || line.split_whitespace().skip(1).any(|it| it == quoted);
    text.lines().position(is_there).map(|it| it + 1)
}
