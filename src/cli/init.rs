//! `cuelight init`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::Succeeded;
use super::output::{Printer, remark};

const FILES: [(&str, &str); 3] = [
    ("service.yaml", include_str!("../../policies/starter/service.yaml")),
    ("service.test.yaml", include_str!("../../policies/starter/service.test.yaml")),
    ("restart.sh", include_str!("../../policies/starter/restart.sh")),
];

#[derive(Args)]
pub struct Init {
    /// The folder to write into
    #[arg(default_value = ".")]
    folder: PathBuf,
}

impl Init {
    pub fn run(self, out: &mut Printer) -> Result<Succeeded> {
        let files = FILES.map(|(name, text)| (self.folder.join(name), text));
        for (path, _) in &files {
            ensure!(
                path.symlink_metadata().is_err(),
                "{} is there already; nothing was written",
                path.display()
            );
        }
        for (path, text) in &files {
            let written = std::fs::create_dir_all(&self.folder).and_then(|()| std::fs::write(path, text));
            written.with_context(|| format!("cannot write {}", path.display()))?;
            out.record(&serde_json::json!({ "file": path }), || format!("wrote {}", path.display()))?;
        }
        out.finish()?;
        remark("next, in that folder: `cuelight test`, and `cuelight serve service.yaml` for the console");
        Ok(true)
    }
}
