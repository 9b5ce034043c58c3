//! An engine that serves a fleet over HTTP.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::engine::CUELIGHT;

pub struct Served {
    pub engine: Child,
    pub url: String,
}

/// A template with one policy, on servers that have a `cpu`.
pub fn fleet(nodes: u64, policy: &str) -> String {
    let nodes: String = (0..nodes).map(|node| format!("    node-{node}: {{ type: Server }}\n")).collect();
    format!(
        "tosca_definitions_version: tosca_simple_yaml_1_3
node_types: {{ Server: {{ attributes: {{ cpu: {{ type: integer }} }} }} }}
topology_template:
  policies:
    - watch:{policy}
  node_templates:
{nodes}"
    )
}

/// The status and the body.
pub fn get(url: &str) -> (u16, String) {
    crate::engine::run(async {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let response = client.get(url).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    })
}

impl Served {
    pub fn start(folder: &Path) -> Self {
        let mut command = Command::new(CUELIGHT);
        command.args(["serve", "service.yaml", "--listen", "127.0.0.1:0"]).current_dir(folder);
        let mut engine = command.stderr(Stdio::piped()).spawn().unwrap();
        let log = BufReader::new(engine.stderr.take().unwrap()).lines().map(Result::unwrap);
        let log: Vec<String> = log.take_while(|it| !it.ends_with(" ready")).collect();
        let url = log.iter().find_map(|it| it.split_once("listening on ")).unwrap().1.to_owned();
        Self { engine, url }
    }

    /// Through the sidecar. Returns what that prints.
    pub fn send(&self, envelopes: &str, flags: &[&str]) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_notify"));
        command.args(["--url", &self.url, "--follow"]).args(flags);
        let mut sidecar = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        sidecar.stdin.take().unwrap().write_all(envelopes.as_bytes()).unwrap();
        let output = sidecar.wait_with_output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.engine.kill().unwrap();
        self.engine.wait().unwrap();
    }
}
