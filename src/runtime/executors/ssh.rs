//! How the system's ssh client is called, for scripts and by Ansible alike.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use dashmap::DashMap;
use tempfile::TempDir;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use xxhash_rust::xxh3::xxh3_64;

use crate::format::Host;
use crate::value::Text;

/// With more than ten logins under way, sshd drops some at random (`MaxStartups`).
const LOGINS_AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Ssh {
    /// The sockets of shared connections, whose paths must be short.
    sockets: Mutex<Option<TempDir>>,
    logins: DashMap<Text, Arc<Semaphore>>,
}

/// How ssh is called to reach one host.
pub struct Route {
    pub program: String,
    pub arguments: Vec<String>,
    pub address: String,
    /// The folder from which the paths among the arguments count.
    pub folder: Option<PathBuf>,
}

impl Route {
    pub fn to(host: &Host) -> Self {
        let options = [
            ("-l", user(host)),
            ("-p", host.port.map(|it| it.to_string())),
            ("-i", identity_file(host).map(|it| it.display().to_string())),
        ];
        let arguments = options
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.to_owned(), value?]))
            .flatten()
            .collect();
        Self { program: "ssh".to_owned(), arguments, address: host.address.to_string(), folder: None }
    }
}

impl Ssh {
    /// A cleaner of /tmp may have removed it, and then anyone may have made another of its name.
    fn socket_folder(&self) -> io::Result<PathBuf> {
        let mut sockets = self.sockets.lock().unwrap_or_else(PoisonError::into_inner);
        let is_own = |folder: &Path| {
            folder
                .symlink_metadata()
                .is_ok_and(|it| it.is_dir() && it.uid() == rustix::process::geteuid().as_raw())
        };
        if let Some(lost) = sockets.take_if(|it| !is_own(it.path())) {
            drop(lost.keep());
        }
        let folder = match sockets.take() {
            Some(folder) => folder,
            None => tempfile::Builder::new()
                .prefix("cuelight-")
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in("/tmp")?,
        };
        Ok(sockets.insert(folder).path().to_owned())
    }

    /// Whether a shared connection to the host may be open.
    pub fn is_connected(&self, host: &Host) -> io::Result<bool> {
        let prefix = socket_prefix(Some(host));
        Ok(self
            .socket_folder()?
            .read_dir()?
            .flatten()
            .any(|it| it.file_name().to_string_lossy().starts_with(&prefix)))
    }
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
        let accepts_new = setting(&["CUELIGHT_SSH_ACCEPT_NEW_HOSTS"])
            .is_some_and(|it| matches!(&*it.to_lowercase(), "1" | "true" | "yes"));
        let fixed = [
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
        let socket = format!("ControlPath={}/{}%C", self.socket_folder()?.display(), socket_prefix(host));
        let mut options: Vec<String> =
            settings.chain([socket]).flat_map(|it| ["-o".to_owned(), it]).collect();
        if let Some(file) = setting(&["CUELIGHT_SSH_CONFIG"]) {
            options.extend(["-F".to_owned(), std::path::absolute(file)?.display().to_string()]);
        }
        Ok(options)
    }
}

/// `%C` alone can be the same for two machines with one private address behind different jump hosts.
fn socket_prefix(host: Option<&Host>) -> String {
    format!("{:016x}", host.map_or(0, |it| xxh3_64(format!("{} {}", it.node, it.address).as_bytes())))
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
