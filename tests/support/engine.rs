//! A running `cuelight serve`.

use std::process::Child;

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::site::Site;
use super::{RUNTIME, wait_until};

pub struct Engine {
    process: Child,
    log: NamedTempFile,
}

impl Engine {
    pub fn spawn(site: &Site, flags: &str) -> Self {
        Self::serve(site, &format!("service.yaml {flags}"))
    }

    /// With no template, unless the flags have one.
    pub fn serve(site: &Site, flags: &str) -> Self {
        let listen = if flags.contains("--listen") { "" } else { "--listen 127.0.0.1:0" };
        Self::run(site, &format!("exec cuelight serve {listen} {flags}"))
    }

    /// From a shell's line that ends in `exec cuelight serve`.
    pub fn run(site: &Site, line: &str) -> Self {
        let log = NamedTempFile::new().unwrap();
        let place = line.contains("--cluster").then(|| ("SITE", site.path("")));
        Self { process: site.command(line).envs(place).stderr(log.reopen().unwrap()).spawn().unwrap(), log }
    }

    pub fn limit_open_files(&self, count: u64) {
        let limit = Rlimit { current: Some(count), ..getrlimit(Resource::Nofile) };
        prlimit(Some(Pid::from_child(&self.process)), Resource::Nofile, limit).unwrap();
    }

    #[track_caller]
    pub fn ready(site: &Site, flags: &str) -> Self {
        Self::spawn(site, flags).when_ready()
    }

    #[track_caller]
    pub fn when_ready(mut self) -> Self {
        self.wait_for_log(" ready\n");
        self
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, part: &str) {
        wait_until(part, || {
            let has_ended = self.process.try_wait().unwrap().is_some();
            let is_there = self.log().contains(part);
            assert!(is_there || !has_ended, "the engine ended:\n{}", self.log());
            is_there
        });
    }

    pub fn url(&self) -> String {
        self.log().split_once("listening on ").unwrap().1.lines().next().unwrap().to_owned()
    }

    pub fn get(&self, path: &str) -> (u16, Value) {
        answer(client().get(self.url() + path))
    }

    pub fn post(&self, path: &str, body: &str) -> (u16, Value) {
        answer(client().post(self.url() + path).body(body.to_owned()))
    }

    pub fn post_with(&self, path: &str, headers: &[(&str, &str)], body: &str) -> (u16, Value) {
        let request = client().post(self.url() + path).body(body.to_owned());
        answer(headers.iter().fold(request, |it, (name, value)| it.header(*name, *value)))
    }

    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        wait_until("the engine ends", || self.process.try_wait().unwrap().is_some());
        self.process.wait().unwrap().code()
    }
}

/// With SIGKILL.
impl Drop for Engine {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("an engine's log:\n{}", self.log());
        }
    }
}

pub fn client() -> reqwest::Client {
    #[allow(deprecated, reason = "it is the provider that the programs use")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

pub fn answer(request: reqwest::RequestBuilder) -> (u16, Value) {
    RUNTIME.block_on(async {
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    })
}
