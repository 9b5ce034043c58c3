//! How the system's ssh client is called, for scripts and by Ansible alike.

use std::io;
use std::path::PathBuf;
use std::sync::OnceLock;

use tempfile::TempDir;

use crate::record::Host;

#[derive(Default)]
pub struct Ssh {
    /// The sockets of shared connections, whose paths must be short.
    sockets: OnceLock<TempDir>,
}

impl Ssh {
    /// The options that do not depend on the host. They come before any in the user's configuration.
    pub fn options(&self) -> io::Result<Vec<String>> {
        if self.sockets.get().is_none() {
            let _ = self.sockets.set(tempfile::Builder::new().prefix("cuelight-").tempdir_in("/tmp")?);
        }
        let accepts_new = setting(&["CUELIGHT_SSH_ACCEPT_NEW_HOSTS"])
            .is_some_and(|it| matches!(&*it.to_lowercase(), "1" | "true" | "yes"));
        let fixed = [
            "BatchMode=yes",
            "ConnectTimeout=15",
            "ServerAliveInterval=15",
            "ControlMaster=auto",
            "ControlPersist=30",
        ];
        let settings = fixed
            .map(str::to_owned)
            .into_iter()
            .chain([format!("StrictHostKeyChecking={}", if accepts_new { "accept-new" } else { "yes" })]);
        let sockets = self.sockets.get().map(|folder| format!("ControlPath={}/%C", folder.path().display()));
        let mut options: Vec<String> = settings.chain(sockets).flat_map(|it| ["-o".to_owned(), it]).collect();
        if let Some(file) = setting(&["CUELIGHT_SSH_CONFIG"]) {
            options.extend(["-F".to_owned(), std::path::absolute(file)?.display().to_string()]);
        }
        Ok(options)
    }
}

pub fn user(host: &Host) -> Option<String> {
    host.login
        .user
        .as_deref()
        .map(str::to_owned)
        .or_else(|| setting(&["CUELIGHT_SSH_USER", "OPERA_SSH_USER"]))
}

pub fn identity_file(host: &Host) -> Option<PathBuf> {
    let given = || PathBuf::from(setting(&["CUELIGHT_SSH_IDENTITY_FILE", "OPERA_SSH_IDENTITY_FILE"])?).into();
    let file: PathBuf = host.login.identity_file.clone().or_else(given)?;
    if file.starts_with("~") { Some(file) } else { std::path::absolute(file).ok() }
}

fn setting(names: &[&str]) -> Option<String> {
    names.iter().filter_map(|name| std::env::var(name).ok()).find(|it| !it.is_empty())
}

/// One word for a POSIX shell.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
