//! The containers, and what can be done to them.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;
use testcontainers::core::Mount;
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, ContainerRequest, GenericImage, ImageExt};

use crate::support::engine::{answer, client};
use crate::support::nats::free_port;
use crate::support::site::{Site, json_lines, programs};
use crate::support::{ROOT, RUNTIME};

pub const TOKEN: &str = "a-token-for-the-fault-suite";
const FAKETIME: &str = "/usr/$LIB/faketime/libfaketimeMT.so.1";

pub struct Rig {
    pub site: Site,
    servers: Vec<Container>,
    engines: Vec<Container>,
    pub server_addresses: Vec<String>,
    pub engine_urls: std::sync::Arc<Mutex<Vec<String>>>,
}

/// One that can be dropped outside the runtime.
pub struct Container(Option<ContainerAsync<GenericImage>>);

impl Container {
    pub fn start(request: ContainerRequest<GenericImage>) -> Self {
        Self(Some(RUNTIME.block_on(request.start()).unwrap()))
    }

    pub fn address(&self) -> String {
        RUNTIME.block_on(self.get_bridge_ip_address()).unwrap().to_string()
    }
}

impl std::ops::Deref for Container {
    type Target = ContainerAsync<GenericImage>;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref().unwrap()
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        RUNTIME.block_on(async { drop(self.0.take()) });
    }
}

/// The program under test, on a stand-in machine. It is a copy, so that a build does not change a long run.
pub fn machine(site: &Site) -> ContainerRequest<GenericImage> {
    site.run(&format!("cp -n '{}/cuelight' program || true", programs().display())).ok();
    let program = site.path("program").display().to_string();
    GenericImage::new("cuelight-stand-in-host", "latest")
        .with_mount(Mount::bind_mount(program, "/usr/local/bin/cuelight"))
        .with_env_var("CUELIGHT_TOKENS", format!("suite:admin:{TOKEN}"))
        .with_env_var("CUELIGHT_INSTANCE_PATH", "/instance")
        .with_env_var("CUELIGHT_CLUSTER_KEY", crate::support::site::CLUSTER_KEY)
}

impl Rig {
    pub fn start(variables: &[(&str, &str)]) -> Self {
        let site = Site::new("");
        let network = format!("cuelight-faults-{}", free_port());
        let urls = |port: u16| {
            (0..3).map(|it| format!("nats://{network}-nats-{it}:{port}")).collect::<Vec<_>>().join(",")
        };
        let server = |number: usize| {
            let name = format!("{network}-nats-{number}");
            let flags = ["-c", "/nats.conf", "-n", &name, "--routes", &urls(6222)].map(str::to_owned);
            let image = GenericImage::new("cuelight-stand-in-nats", "latest").with_cmd(flags);
            let settings = Mount::bind_mount(format!("{ROOT}/deploy/nats-cluster.conf"), "/nats.conf");
            Container::start(image.with_mount(settings).with_container_name(name).with_network(&network))
        };
        let engine = |number: usize| {
            site.write(&format!("clock-{number}"), "+0\n");
            // Only the first has the template, and only at its first start.
            let template = if number == 0 { "$(mkdir /begun 2>/dev/null && echo /service)" } else { "" };
            let flags = format!("--cluster --nats {} --listen 0.0.0.0:8620 --log-size 1MB", urls(4222));
            let start = format!("exec env 'LD_PRELOAD={FAKETIME}' cuelight serve {template} {flags}");
            let mut request = machine(&site)
                .with_cmd(["sh".to_owned(), "-c".to_owned(), start])
                .with_env_var("FAKETIME_TIMESTAMP_FILE", format!("/shared/clock-{number}"))
                .with_env_var("FAKETIME_CACHE_DURATION", "1")
                .with_env_var("FAKETIME_DONT_FAKE_MONOTONIC", "1")
                .with_env_var("NO_FAKE_STAT", "1")
                .with_mount(Mount::bind_mount(site.path("").display().to_string(), "/shared"))
                .with_mount(Mount::bind_mount(
                    site.path(&format!("disk-{number}")).display().to_string(),
                    "/instance",
                ))
                .with_cap_add("NET_ADMIN")
                .with_network(&network);
            std::fs::create_dir(site.path(&format!("disk-{number}"))).unwrap();
            if number == 0 {
                request =
                    request.with_mount(Mount::bind_mount(format!("{ROOT}/tests/outside/faults"), "/service"));
            }
            Container::start(
                variables.iter().fold(request, |it, (name, value)| it.with_env_var(*name, *value)),
            )
        };
        let servers: Vec<_> = (0..3).map(server).collect();
        let engines: Vec<_> = (0..3).map(engine).collect();
        let rig = Self {
            server_addresses: servers.iter().map(Container::address).collect(),
            engine_urls: Mutex::new(engines.iter().map(url_of).collect()).into(),
            site,
            servers,
            engines,
        };
        rig.wait_until_ready();
        rig
    }

    fn get(&self, engine: usize, path: &str) -> Option<String> {
        let url = self.engine_urls.lock().unwrap()[engine].clone() + path;
        let request = client().get(url).bearer_auth(TOKEN).timeout(Duration::from_secs(2));
        RUNTIME.block_on(async { request.send().await.ok()?.error_for_status().ok()?.text().await.ok() })
    }

    /// Longer than the other suites wait, as NATS may need several elections.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut is_so: impl FnMut() -> bool) {
        let started = Instant::now();
        while !is_so() {
            assert!(started.elapsed() < Duration::from_secs(180), "gave up waiting until {what}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    pub fn wait_until_ready(&self) {
        self.wait_until("all are ready", || (0..3).all(|it| self.get(it, "/readyz").is_some()));
    }

    pub fn owner(&self) -> usize {
        let is_owner =
            |it: &usize| self.get(*it, "/metrics").is_some_and(|it| it.contains("\ncuelight_owner 1"));
        let mut owners = Vec::new();
        self.wait_until("there is one owner", || {
            owners = (0..3).filter(is_owner).collect();
            owners.len() == 1
        });
        owners[0]
    }

    pub fn has_open_runs(&self) -> bool {
        self.get(self.owner(), "/v1/status").is_none_or(|it| !it.contains("\"open_runs\":0,"))
    }

    pub fn has_passing_nodes(&self) -> bool {
        self.get(self.owner(), "/v1/nodes").is_none_or(|it| it.contains("\"name\":\"passing-"))
    }

    pub fn status(&self) -> Value {
        let status = format!("status --format json --nats {}", self.server_addresses.join(","));
        json_lines(&self.site.cuelight(&status).out).pop().unwrap_or_default()
    }

    pub fn history(&self, engine: usize) -> Vec<Value> {
        json_lines(&self.inside(engine, "cuelight history --format json"))
    }

    fn inside(&self, engine: usize, line: &str) -> String {
        self.site.run(&format!("docker exec {} sh -ec '{line}'", self.engines[engine].id())).ok()
    }

    pub fn kill_engine(&self, engine: usize) {
        self.signal_engine(engine, "KILL");
        self.site.run(&format!("docker wait {}", self.engines[engine].id())).ok();
    }

    pub fn stop_engine(&self, engine: usize) {
        RUNTIME.block_on(self.engines[engine].stop_with_timeout(Some(40))).unwrap();
    }

    pub fn start_engine(&self, engine: usize) {
        RUNTIME.block_on(self.engines[engine].start()).unwrap();
        self.engine_urls.lock().unwrap()[engine] = url_of(&self.engines[engine]);
    }

    pub fn wipe_disk(&self, engine: usize) {
        self.site.run(&format!("rm -r disk-{engine}/*")).ok();
    }

    pub fn signal_engine(&self, engine: usize, signal: &str) {
        self.site.run(&format!("docker kill --signal {signal} {}", self.engines[engine].id())).ok();
    }

    pub fn while_paused(&self, engine: usize, wait: impl FnOnce()) {
        RUNTIME.block_on(self.engines[engine].pause()).unwrap();
        wait();
        RUNTIME.block_on(self.engines[engine].unpause()).unwrap();
    }

    /// Packets vanish, and no connection is closed.
    pub fn while_cut_off(&self, engine: usize, wait: impl FnOnce()) {
        let addresses = self.server_addresses.join(" ");
        let route = |verb: &str| {
            self.inside(engine, &format!("for it in {addresses}; do ip route {verb} blackhole $it; done"))
        };
        route("add");
        wait();
        route("del");
    }

    /// With SIGKILL. They may come back with each other's addresses.
    pub fn without_servers(&self, servers: &[usize], wait: impl FnOnce()) {
        let ids = servers.iter().map(|it| self.servers[*it].id()).collect::<Vec<_>>().join(" ");
        self.site.run(&format!("docker kill {ids}; docker wait {ids}")).ok();
        wait();
        servers.iter().for_each(|it| RUNTIME.block_on(self.servers[*it].start()).unwrap());
    }

    pub fn set_clock(&self, engine: usize, seconds: i64) {
        self.site.run(&format!("echo {seconds:+} >clock; mv clock clock-{engine}")).ok();
        self.wait_until("the owner decides by the clock that it was given", || {
            let owner = self.owner();
            let url = self.engine_urls.lock().unwrap()[owner].clone() + "/v1/events?dry_run=true";
            let (_, report) = answer(client().post(url).bearer_auth(TOKEN).body(r#"{"event":"quiet.0"}"#));
            let time = report["decisions"][0]["time"].as_str().map(|it| it.parse::<Timestamp>().unwrap());
            let offset: i64 = self.site.read(&format!("clock-{owner}")).trim().parse().unwrap();
            time.is_some_and(|it| (it.as_second() - Timestamp::now().as_second() - offset).abs() < 5)
        });
    }
}

/// After a failure, the logs stay in `target/tmp`.
impl Drop for Rig {
    fn drop(&mut self) {
        let folder = format!("{}/faults", env!("CARGO_TARGET_TMPDIR"));
        for (kind, containers) in
            [("engine", &self.engines), ("nats", &self.servers)].iter().filter(|_| std::thread::panicking())
        {
            for (number, container) in containers.iter().enumerate() {
                self.site.run(&format!("mkdir -p {folder}; cp acts {folder} || true; docker logs -t {} &>{folder}/{kind}-{number}.log", container.id()));
            }
        }
    }
}

pub fn url_of(engine: &Container) -> String {
    format!("http://{}:8620", engine.address())
}
