//! The instance's folder, and the lock that makes one process its owner.

use std::ffi::OsStr;
use std::fs::{DirBuilder, DirEntry, File, Permissions, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

#[derive(Clone)]
pub struct Instance {
    folder: PathBuf,
}

/// Proof of ownership. The lock lasts until every copy of the file's handle is closed.
pub struct Ownership {
    pub instance: Instance,
    pub lock: File,
}

impl Ownership {
    pub fn share(&self) -> io::Result<Self> {
        Ok(Self { instance: self.instance.clone(), lock: self.lock.try_clone()? })
    }

    /// Names the lock itself, so that a copy of the folder counts as another engine.
    pub fn identity(&self) -> io::Result<u64> {
        let lock = self.lock.metadata()?;
        let machine = rustix::system::uname();
        let parts = format!("{:?} {} {}.{}", machine.nodename(), lock.ino(), lock.mtime(), lock.mtime_nsec());
        // Any reader of JSON takes 53 bits.
        Ok(xxhash_rust::xxh3::xxh3_64(parts.as_bytes()) >> 11)
    }
}

impl Instance {
    pub fn at(folder: &Path) -> io::Result<Self> {
        Ok(Self { folder: std::path::absolute(folder)? })
    }

    pub fn is_at(folder: &Path) -> bool {
        Self { folder: folder.to_owned() }.exists()
    }

    /// Whether an instance's folder may have an entry of its own by this name.
    pub fn has_entry(name: &OsStr) -> bool {
        const OWN: [&str; 7] =
            ["lock", "engine.sock", "running", "archives", "artifacts", "given", "services"];
        OWN.iter().any(|own| name == *own) || name.to_string_lossy().starts_with("cuelight.db")
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn exists(&self) -> bool {
        self.database().exists()
    }

    pub(super) fn database(&self) -> PathBuf {
        self.folder.join("cuelight.db")
    }

    /// Holds the files of the operations that are running.
    pub fn scratch(&self) -> PathBuf {
        self.folder.join("running")
    }

    /// Holds the unpacked archives that were deployed.
    pub fn archives(&self) -> PathBuf {
        self.folder.join("archives")
    }

    /// Holds the artifacts that came with a cluster's templates.
    pub fn artifact_caches(&self) -> PathBuf {
        self.folder.join("artifacts")
    }

    /// Notes the template with which an engine was last started.
    pub fn given(&self) -> PathBuf {
        self.folder.join("given")
    }

    /// Holds a further service of the same engine.
    pub fn of_service(&self, name: &str) -> Self {
        Self { folder: self.folder.join("services").join(name) }
    }

    /// Calls `use_path` with a path to the owner's socket.
    pub fn with_socket<T>(&self, use_path: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        const NAME: &str = "engine.sock";
        // A socket's path may have only about 100 bytes, so a deep folder is named by its handle.
        if self.folder.as_os_str().len() < 80 {
            return use_path(&self.folder.join(NAME));
        }
        let folder = File::open(&self.folder)?;
        use_path(Path::new(&format!("/proc/self/fd/{}/{NAME}", folder.as_raw_fd())))
    }

    /// A folder that holds something else, such as `.` or xOpera's, keeps its permissions. SQLite
    /// gives the database's to the files beside it.
    pub(super) fn make_private(&self) -> io::Result<()> {
        let restrict = |path: &Path, mode: u32| std::fs::set_permissions(path, Permissions::from_mode(mode));
        let is_own = |entry: io::Result<DirEntry>| entry.is_ok_and(|it| Self::has_entry(&it.file_name()));
        if std::fs::read_dir(&self.folder)?.all(is_own) {
            // A mounted volume may belong to someone else.
            let _ = restrict(&self.folder, 0o700);
        }
        // Closing any handle of an open database would drop this process's locks on it.
        if !self.exists() {
            File::options().create(true).append(true).mode(0o600).open(self.database())?;
        }
        restrict(&self.database(), 0o600)?;
        if self.archives().exists() { restrict(&self.archives(), 0o700) } else { Ok(()) }
    }

    /// `None` while another process owns the instance.
    pub fn try_own(&self) -> Result<Option<Ownership>> {
        // What root made there would keep the instance's own user out.
        if rustix::process::geteuid().is_root()
            && let Some(user) = self.database().metadata().ok().map(|it| it.uid()).filter(|it| *it != 0)
        {
            let folder = self.folder.display();
            anyhow::ensure!(
                self.is_owned(),
                "the instance in {folder} belongs to the user {user}, and no engine is running on it; give the command as that user"
            );
            return Ok(None);
        }
        let attempt = || {
            create_durably(&self.folder)?;
            let lock = File::options().create(true).append(true).open(self.folder.join("lock"))?;
            match lock.try_lock() {
                Ok(()) => Ok(Some(Ownership { instance: self.clone(), lock })),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(error),
            }
        };
        attempt().with_context(|| format!("cannot use the instance path {}", self.folder.display()))
    }

    pub fn is_disk_full(&self) -> bool {
        let is_root = rustix::process::geteuid().is_root();
        rustix::fs::statvfs(&self.folder)
            .is_ok_and(|it| it.f_blocks > 0 && (if is_root { it.f_bfree } else { it.f_bavail }) == 0)
    }

    pub fn is_owned(&self) -> bool {
        File::open(self.folder.join("lock")).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }
}

/// Makes a private folder that a power cut does not take away with what is synced in it.
pub fn create_durably(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|it| !it.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}
