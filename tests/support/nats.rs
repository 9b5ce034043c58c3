//! A real nats-server, as a process on loopback.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tokio::net::TcpSocket;

/// The names under which `scripts/install-tools` keeps the two versions.
pub const SERVERS: [&str; 2] = [OLDEST, NEWEST];
pub const OLDEST: &str = "nats-server-oldest";
pub const NEWEST: &str = "nats-server-newest";

pub struct Nats {
    program: PathBuf,
    store: TempDir,
    process: Option<Child>,
    pub port: u16,
    pub flags: Vec<&'static str>,
}

pub fn tool(name: &str) -> PathBuf {
    let path = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(".tools").join(name);
    assert!(path.exists(), "{} is missing; run scripts/install-tools", path.display());
    path
}

/// Below the range that the system hands out, so that a port stays free while its server restarts.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let base = 10_000 + (std::process::id() % 100) as u16 * 200;
    let mut ports = std::iter::repeat_with(|| base + NEXT.fetch_add(1, Ordering::Relaxed)).take(1000);
    // The probe must not listen: another test's child holds it until its exec, and would pass for the server.
    let is_free = |port: &u16| {
        let probe = TcpSocket::new_v4().unwrap();
        probe.set_reuseaddr(true).unwrap();
        probe.bind(([127, 0, 0, 1], *port).into()).is_ok()
    };
    ports.find(is_free).expect("a free port")
}

impl Nats {
    pub fn stopped(server: &str) -> Self {
        let store = TempDir::new().unwrap();
        Self { program: tool(server), store, process: None, port: free_port(), flags: Vec::new() }
    }

    pub fn running(server: &str) -> Self {
        let mut nats = Self::stopped(server);
        nats.start();
        nats
    }

    /// Three servers of the newest version, and their URLs with commas between them.
    pub fn cluster() -> ([Self; 3], String) {
        let routes = [(); 3].map(|()| format!("nats://127.0.0.1:{}", free_port()));
        let all: &str = routes.join(",").leak();
        let servers = routes.map(|route| {
            let mut nats = Self::stopped(NEWEST);
            let name = format!("nats-{}", nats.port).leak();
            nats.flags =
                vec!["-n", name, "--cluster_name", "test", "--cluster", route.leak(), "--routes", all];
            nats.start();
            nats
        });
        let urls = servers.each_ref().map(Self::url).join(",");
        (servers, urls)
    }

    pub fn folder(&self) -> &Path {
        self.store.path()
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    pub fn start(&mut self) {
        let mut command = Command::new(&self.program);
        command.args(["-js", "-a", "127.0.0.1", "-p", &self.port.to_string(), "-sd"]).arg(self.store.path());
        self.process = Some(command.args(&self.flags).stderr(Stdio::null()).spawn().unwrap());
        let started = Instant::now();
        while TcpStream::connect(("127.0.0.1", self.port)).is_err() {
            assert!(started.elapsed() < Duration::from_secs(30), "nats-server did not start");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// With SIGTERM, after which it has lost nothing.
    pub fn stop(&mut self) {
        let mut process = self.process.take().unwrap();
        rustix::process::kill_process(
            rustix::process::Pid::from_child(&process),
            rustix::process::Signal::TERM,
        )
        .unwrap();
        process.wait().unwrap();
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        self.kill();
    }
}
