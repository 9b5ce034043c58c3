//! Runs the commands of the manual's pages, on the service that `cuelight init` writes. Only addresses and absolute
//! paths are changed. `examples.rs` follows the guides, which bring their own files.

use crate::support::engine::Engine;
use crate::support::manual::{commands, files, page};
use crate::support::nats::{NEWEST, Nats, free_port};
use crate::support::site::{CLUSTER_KEY, Site};
use crate::support::{assert_has, columns};

/// Each page, the commands that come before its own, and a part of what they must print.
const PAGES: [(&str, &str, &str); 12] = [
    ("ansible", "rm service.yaml; echo web-1 >web.ini; echo db-1 >db.ini", "adopted"),
    ("commands", "", "cpu = 97"),
    ("events", "cuelight serve service.yaml", r#""accepted":1"#),
    ("guards", "cuelight deploy service.yaml --adopt", "new disk"),
    (
        "http",
        "export TOKEN=a-token-for-the-manual\necho \"docs:read:$TOKEN\" >tokens\ncuelight serve service.yaml --tokens tokens",
        "[]",
    ),
    (
        "operations",
        "export CUELIGHT_OUTPUTS=/dev/stdout\ncp api.pem cert.pem",
        "certificate<<END\n-----BEGIN",
    ),
    ("security", "", "serve version 1"),
    ("sidecar", "cuelight serve service.yaml", ""),
    ("templates", "", ""),
    ("troubleshooting", "cuelight deploy service.yaml --adopt", "ok       disk"),
    (
        "upkeep",
        "sed -i 's/cooldown: 5 m/approval: true/' service.yaml\ncuelight serve service.yaml\nnotify -e cpu.checked --set web-1.cpu=97",
        "monday",
    ),
    (
        "why",
        "cuelight deploy service.yaml --adopt\ncuelight notify -e cpu.checked --set web-1.cpu=9",
        "cpu > 90",
    ),
];
/// These have tests of their own, here and in `examples.rs`.
const OTHER_PAGES: [&str; 6] = ["cluster", "serving", "first-policy", "tutorial", "rollout", "recipes"];

/// A terminal in which each `serve` goes on in the background.
struct Terminal {
    site: Site,
    exports: String,
    engines: Vec<Engine>,
    replacements: Vec<(&'static str, String)>,
    printed: String,
}

impl Terminal {
    fn new(nats: &str) -> Self {
        let site = Site::of_example("starter");
        crate::tls::make_certificate(&site, "api");
        site.write("password", "a password");
        site.write("cluster.key", CLUSTER_KEY);
        let address = format!("127.0.0.1:{}", free_port());
        let replacements = vec![
            ("127.0.0.1:8620", address.clone()),
            ("0.0.0.0:8620", address.clone()),
            ("engine:8620", address),
            ("nats://127.0.0.1:4222", nats.to_owned()),
            ("nats-1,nats-2,nats-3", nats.to_owned()),
            ("/run/secrets/", String::new()),
            ("/var/spool/", String::new()),
            ("my-app", r#"echo '{"event":"cpu.checked","nodes":["web-2"]}'"#.to_owned()),
        ];
        Self {
            site,
            exports: "unset CUELIGHT_CLUSTER_KEY; export no_proxy=127.0.0.1\n".to_owned(),
            engines: Vec::new(),
            replacements,
            printed: String::new(),
        }
    }

    fn enter(&mut self, line: &str) {
        let mut line = line.to_owned();
        let is_clustered = line.contains("--cluster");
        if line.contains("cuelight serve") && !line.contains("--listen") {
            line += if is_clustered { " --listen 127.0.0.1:0" } else { " --listen 127.0.0.1:8620" };
        }
        let line = self.replacements.iter().fold(line, |line, (shown, own)| line.replace(shown, own));
        if line.starts_with("export ") {
            self.exports += &format!("{line}\n");
        } else if line.contains("cuelight serve") {
            let machine =
                if is_clustered { format!("-p machine-{}", self.engines.len()) } else { String::new() };
            self.engines.retain(|_| is_clustered);
            let engine = Engine::run(&self.site, &format!("{}exec env {line} {machine}", self.exports));
            self.engines.push(engine.when_ready());
        } else {
            let ran = self.site.run(&format!("set -o pipefail\n{}{line}", self.exports));
            self.printed += &ran.err;
            self.printed += &ran.ok();
        }
    }
}

#[test]
fn each_pages_commands_work() {
    for (name, before, part) in PAGES {
        println!("docs/{name}.md");
        let mut terminal = Terminal::new("");
        before.lines().for_each(|line| terminal.enter(line));
        terminal.printed.clear();
        // Nothing here is eight hours old.
        commands(&page(name)).iter().for_each(|line| terminal.enter(&line.replace("--at 8h", "")));
        assert_has(&terminal.printed, part);
        if name == "sidecar" {
            assert_eq!(columns(&terminal.site.history("decision"), &["node"]), ["web-1", "web-2"]);
        }
    }
}

#[test]
fn the_commands_for_a_cluster_make_one() {
    let (_servers, urls) = Nats::cluster();
    let mut terminal = Terminal::new(&urls);
    commands(&page("cluster")).iter().for_each(|line| terminal.enter(line));
    assert_has(&terminal.printed, "default: owned by");
}

/// The outside suite runs that page's `kubectl` and `helm`, and `scripts/try-installs` its `cargo install`.
#[test]
fn the_commands_for_serving_work() {
    let nats = Nats::running(NEWEST);
    let mut terminal = Terminal::new(&nats.url());
    terminal.enter("export HOME=$PWD");
    commands(&page("serving"))
        .iter()
        .filter(|it| it.starts_with("cuelight"))
        .for_each(|line| terminal.enter(line));
    assert!(terminal.site.path(".local/share/man/man1/cuelight.1").exists());
    assert_eq!(terminal.engines[0].get("/readyz").0, 200);
}

#[test]
fn no_page_with_commands_is_left_out() {
    for (path, text) in files("docs/*.md") {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let is_run = OTHER_PAGES.contains(&name) || PAGES.iter().any(|it| it.0 == name);
        assert_eq!(is_run, !commands(&text).is_empty(), "{name}");
    }
}
