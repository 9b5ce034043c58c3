//! An engine on NATS, as a process.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tempfile::TempDir;

pub const CUELIGHT: &str = env!("CARGO_BIN_EXE_cuelight");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const PATIENCE: Duration = Duration::from_secs(600);

static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());

pub struct Engine {
    pub process: Child,
    pub started: Instant,
    log: std::path::PathBuf,
}

pub fn run<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async { tokio::time::timeout(4 * PATIENCE, work).await.expect("an end") })
}

pub fn install(what: &str) {
    assert!(Command::new(format!("{ROOT}/scripts/install-{what}")).status().unwrap().success());
}

/// On the disk of the build, because a temporary folder in memory would make syncs free.
pub fn folder_with(template: &str) -> TempDir {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::fs::write(folder.path().join("service.yaml"), template).unwrap();
    folder
}

/// One line of a live process's status, such as `VmRSS`.
pub fn megabytes(pid: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// How many decisions the history counts.
pub fn decisions_in(folder: &Path) -> u64 {
    let mut command = Command::new(CUELIGHT);
    let history =
        command.args(["history", "--kind=decision", "--format=json"]).current_dir(folder).output().unwrap();
    let records = serde_json::Deserializer::from_slice(&history.stdout).into_iter::<serde_json::Value>();
    records.map(|it| it.unwrap()["count"].as_u64().unwrap()).sum()
}

impl Engine {
    pub fn start(folder: &Path, url: &str, flags: &[&str]) -> Self {
        let mut command = Command::new(CUELIGHT);
        let log = folder.join("log");
        command.args(["serve", "service.yaml", "--listen", "127.0.0.1:0", "--nats", url]).args(flags);
        command.env("CUELIGHT_CLUSTER_KEY", "the key of the benchmarks' clusters");
        command.current_dir(folder).stdin(Stdio::null()).stderr(std::fs::File::create(&log).unwrap());
        Self { started: Instant::now(), process: command.spawn().unwrap(), log }
    }

    pub async fn ready(folder: &Path, url: &str, flags: &[&str]) -> Self {
        let engine = Self::start(folder, url, flags);
        engine.until_ready().await;
        engine
    }

    pub async fn until_ready(&self) {
        while !self.log().contains(" ready\n") {
            assert!(self.started.elapsed() < PATIENCE, "{}", self.log());
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub fn url(&self) -> String {
        self.log().split_once("listening on ").unwrap().1.lines().next().unwrap().to_owned()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub fn megabytes(&self, field: &str) -> f64 {
        megabytes(self.process.id(), field)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
