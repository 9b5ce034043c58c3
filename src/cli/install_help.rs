//! `cuelight install-help`.

use std::fs::create_dir_all;
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Command};
use clap_complete::Shell;

use super::Succeeded;
use super::output::Printer;

#[derive(Args)]
pub struct InstallHelp {
    /// Such as ~/.local/share or /usr/local/share
    folder: PathBuf,
}

impl InstallHelp {
    pub fn run(self, programs: [Command; 2], out: &mut Printer) -> Result<Succeeded> {
        let shown = self.folder.display();
        programs
            .into_iter()
            .try_for_each(|it| self.write(it))
            .with_context(|| format!("cannot write to {shown}"))?;
        let summary = || format!("wrote man pages and completions under {shown}");
        out.value(&serde_json::json!({ "folder": self.folder }), summary).map(|()| true)
    }

    fn write(&self, mut program: Command) -> io::Result<()> {
        let name = program.get_name().to_owned();
        let pages = self.folder.join("man/man1");
        let completions = [
            (Shell::Bash, "bash-completion/completions", name.clone()),
            (Shell::Zsh, "zsh/site-functions", format!("_{name}")),
            (Shell::Fish, "fish/vendor_completions.d", format!("{name}.fish")),
        ];
        create_dir_all(&pages).and_then(|()| clap_mangen::generate_to(program.clone(), &pages))?;
        for (shell, folder, file) in completions {
            let mut script = Vec::new();
            let folder = self.folder.join(folder);
            clap_complete::generate(shell, &mut program, &name, &mut script);
            create_dir_all(&folder).and_then(|()| std::fs::write(folder.join(file), script))?;
        }
        Ok(())
    }
}
