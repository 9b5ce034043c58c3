//! How the system's ssh client is called, for scripts and by Ansible alike.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use dashmap::DashMap;
use tempfile::TempDir;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use xxhash_rust::xxh3::xxh3_64;

use crate::record::Host;
use crate::value::Text;

/// With more than ten logins under way, sshd drops some at random (`MaxStartups`).
const LOGINS_AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Ssh {
    /// The sockets of shared connections, whose paths must be short.
    sockets: OnceLock<TempDir>,
    logins: DashMap<Text, Arc<Semaphore>>,
}

impl Ssh {
    pub async fn turn_to_log_in(&self, host: &Host) -> Option<OwnedSemaphorePermit> {
        let turns = self
            .logins
            .entry(host.address.clone())
            .or_insert_with(|| Semaphore::new(LOGINS_AT_ONCE).into())
            .clone();
        turns.acquire_owned().await.ok()
    }

    /// They come before any in the user's configuration.
    pub fn options(&self, host: Option<&Host>) -> io::Result<Vec<String>> {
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
            "RemoteCommand=none",
        ];
        let settings = fixed
            .map(str::to_owned)
            .into_iter()
            .chain([format!("StrictHostKeyChecking={}", if accepts_new { "accept-new" } else { "yes" })]);
        // `%C` alone can be the same for two machines with one private address behind different jump hosts.
        let node = host.map_or(0, |it| xxh3_64(format!("{} {}", it.node, it.address).as_bytes()));
        let sockets =
            self.sockets.get().map(|folder| format!("ControlPath={}/{node:x}%C", folder.path().display()));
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
