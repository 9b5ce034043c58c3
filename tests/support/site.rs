//! A scratch folder in which the programs run.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub const HEAD: &str = "tosca_definitions_version: tosca_simple_yaml_1_3\n";

/// Three servers. `cpu.high` restarts those above 90, and `work` runs `work.sh`.
pub const FLEET: &str = "
node_types:
  Server:
    derived_from: tosca.nodes.Compute
    properties:
      zone: { type: string, default: eu }
    attributes:
      cpu: { type: integer }
      note: { type: string }
      private_address: { type: string, default: localhost }
    interfaces:
      Care:
        operations:
          restart: log.sh
          work: work.sh
topology_template:
  node_templates:
    web-1: { type: Server }
    web-2: { type: Server }
    web-3: { type: Server }
  policies:
    - heal:
        type: tosca.policies.Root
        triggers:
          restart:
            event: cpu.high
            condition: [ cpu: [ greater_than: 90 ] ]
            action: [ call_operation: Care.restart ]
          work:
            event: work
            action: [ call_operation: Care.work ]
";

/// [`FLEET`], under a guard with these properties.
pub fn guarded(properties: &str) -> String {
    format!("{FLEET}    - care: {{ type: cuelight.policies.Guard, properties: {{ {properties} }} }}\n")
}

/// Envelopes as JSON Lines, each from its second of a day in 2030 and its other fields.
pub fn timeline(envelopes: &[(u32, &str)]) -> String {
    let line = |(second, fields): &(u32, &str)| {
        format!(
            "{{\"time\":\"2030-01-01T{:02}:{:02}:{:02}Z\",{fields}}}\n",
            second / 3600,
            second / 60 % 60,
            second % 60
        )
    };
    envelopes.iter().map(line).collect()
}

/// A process that is killed with the test.
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Site(TempDir);

pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Site {
    /// With `service.yaml`, in TOSCA 1.3 unless it says otherwise, and `log.sh`, which notes each of its calls in `acts`.
    pub fn new(template: &str) -> Self {
        let site = Self(TempDir::new().unwrap());
        let head = if template.starts_with("tosca_definitions_version") { "" } else { HEAD };
        site.write("service.yaml", format!("{head}{template}"));
        site.write("log.sh", format!("{IN_SITE}echo \"$CUELIGHT_NODE $CUELIGHT_OPERATION\" >>acts\n"));
        site.write("work.sh", "");
        site
    }

    pub fn adopted(template: &str) -> Self {
        let site = Self::new(template);
        site.cuelight("deploy service.yaml --adopt").ok();
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Empty while there is no such file.
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn lines(&self, name: &str) -> Vec<String> {
        self.read(name).lines().map(str::to_owned).collect()
    }

    /// A shell's command line, with the two programs and Ansible on the path.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new("bash");
        command.args(["-ec", line]).current_dir(&self.0).stdin(Stdio::null());
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("CUELIGHT_")) {
            command.env_remove(name);
        }
        command.env("CUELIGHT_CLUSTER_KEY", CLUSTER_KEY);
        command.env(
            "PATH",
            format!(
                "{}:{}/.tools/ansible/bin:{}",
                programs().display(),
                super::ROOT,
                std::env::var("PATH").unwrap()
            ),
        );
        command
    }

    pub fn background(&self, line: &str) -> Background {
        let mut command = self.command(&format!("exec {line}"));
        Background(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    /// Copies a folder of `policies` into the site.
    pub fn of_example(name: &str) -> Self {
        let site = Self::new("");
        site.run(&format!("cp -r '{}/policies/{name}/.' .", super::ROOT)).ok();
        site
    }

    /// In the template. The text must be there.
    #[track_caller]
    pub fn replace(&self, old: &str, new: &str) {
        super::assert_has(&self.read("service.yaml"), old);
        self.write("service.yaml", self.read("service.yaml").replace(old, new));
    }

    /// Sorted.
    pub fn node_names(&self) -> Vec<String> {
        let mut names = super::columns(&self.records("nodes"), &["name"]);
        names.sort();
        names
    }

    #[track_caller]
    pub fn wait_for_history(&self, part: &str) {
        super::wait_until(part, || self.cuelight("history").out.contains(part));
    }

    pub fn run(&self, line: &str) -> Ran {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    pub fn cuelight(&self, arguments: &str) -> Ran {
        self.run(&format!("cuelight {arguments}"))
    }

    #[track_caller]
    pub fn records(&self, arguments: &str) -> Vec<Value> {
        json_lines(&self.cuelight(&format!("{arguments} --format json")).ok())
    }

    #[track_caller]
    pub fn history(&self, kind: &str) -> Vec<Value> {
        self.records("history").into_iter().filter(|record| record["kind"] == kind).collect()
    }

    #[track_caller]
    pub fn attribute(&self, node_and_name: &str) -> String {
        self.cuelight(&format!("attr get {node_and_name}")).ok().trim().to_owned()
    }

    /// What `query` prints for the expression.
    #[track_caller]
    pub fn query(&self, expression: &str) -> String {
        self.write("expression", expression);
        self.cuelight("query \"$(cat expression)\"").ok().trim().to_owned()
    }

    /// The template's problems, each as its severity, line and message.
    pub fn problems(&self) -> String {
        let ran = self.cuelight("validate service.yaml --format json");
        assert_eq!(ran.err, "");
        super::columns(&json_lines(&ran.out), &["severity", "line", "message"]).join("\n")
    }

    /// Runs these policy tests on the template, and fails with what they report.
    #[track_caller]
    pub fn passes(&self, tests: &str) {
        self.write("service.test.yaml", format!("tests:{tests}"));
        super::assert_has(&self.cuelight("test service.test.yaml").ok(), ", 0 failed");
    }

    /// The decisions that `replay` prints for these envelopes.
    #[track_caller]
    pub fn replay(&self, envelopes: &str) -> Vec<Value> {
        self.write("events.jsonl", envelopes);
        self.records("replay service.yaml --events events.jsonl")
    }
}

impl Ran {
    /// Standard output, after exit status 0.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.out, self.err);
        self.out
    }

    /// All that it printed, after exit status 1.
    #[track_caller]
    pub fn refused(self) -> String {
        assert_eq!(self.code, Some(1), "{}{}", self.out, self.err);
        self.out + &self.err
    }
}

pub fn programs() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_cuelight")).parent().unwrap()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Begins a script that writes into the site, since a cluster runs it in a copy.
pub const IN_SITE: &str = "cd \"${SITE:-.}\"\n";
pub const CLUSTER_KEY: &str = "the key that the clusters of the tests share";
