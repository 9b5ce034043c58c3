//! Namespaces, profiles, and imports from an address.

use std::process::{Child, Stdio};

use crate::support::nats::free_port;
use crate::support::site::Site;
use crate::support::{assert_has, wait_until};
use crate::tosca_2::HEAD;

fn importing(header: &str, node_type: &str) -> Site {
    let site = Site::new(&format!(
        "{HEAD}{header}\nservice_template:\n  node_templates:\n    it: {{ type: '{node_type}' }}"
    ));
    site.write("lib/types.yaml", format!("{HEAD}imports: [ {{ url: base.yaml, namespace: base }} ]\nnode_types: {{ Shop: {{ derived_from: 'base:Thing' }} }}"));
    site.write("lib/base.yaml", format!("{HEAD}profile: org.example:1\nnode_types: {{ Thing: {{ properties: {{ size: {{ type: integer, default: 4 }} }} }} }}"));
    site
}

struct WebServer(Child);

impl WebServer {
    /// Serves the folder `lib`, and notes each request in `requests`.
    fn start(site: &Site, port: u16) -> Self {
        let mut command = site.command(&format!(
            "exec python3 -m http.server {port} --bind 127.0.0.1 --directory lib 2>requests"
        ));
        let server = Self(command.stdout(Stdio::null()).spawn().unwrap());
        wait_until("it listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }
}

impl Drop for WebServer {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn an_address_is_fetched_only_when_allowed_and_is_then_kept() {
    let port = free_port();
    let site = importing(&format!("imports: [ 'http://user:secret@127.0.0.1:{port}/types.yaml' ]"), "Shop");
    let server = WebServer::start(&site, port);
    let problems = site.problems();
    assert_has(&problems, "error 2 cannot import");
    assert_has(&problems, "--allow-remote-imports");
    assert!(!problems.contains("secret") && problems.lines().count() == 1, "{problems}");
    assert_eq!(site.read("requests"), "");

    site.run("NO_PROXY=127.0.0.1 cuelight deploy service.yaml --allow-remote-imports").ok();
    assert_has(&site.read("requests"), "GET /base.yaml");
    site.write(
        "lib/types.yaml",
        format!("{HEAD}imports: [ 'file://{}', missing.yaml ]", site.path("lib/base.yaml").display()),
    );
    let refusal =
        site.run("NO_PROXY=127.0.0.1 cuelight validate service.yaml --allow-remote-imports").refused();
    assert_has(&refusal, "only http and https are fetched");
    assert_has(&refusal, "404");
    drop(server);
    assert_eq!(site.query("it:size"), "4");
}

#[test]
fn an_address_or_a_repository_can_be_mapped_to_a_folder() {
    let repository = "repositories: { shared: 'https://types.invalid/v1/' }\nimports: [ { url: types.yaml, repository: shared, namespace: my } ]";
    for (header, node_type) in
        [("imports: [ 'https://types.invalid/v1/types.yaml' ]", "Shop"), (repository, "my:base:Thing")]
    {
        let site = importing(header, node_type);
        site.cuelight("validate service.yaml --import-map https://types.invalid/v=lib").refused();
        site.cuelight("deploy service.yaml --import-map https://types.invalid/v1=lib").ok();
        site.run("rm -r lib").ok();
        assert_eq!(site.query("it:size"), "4");
    }
    let local = importing(
        "repositories: { near: 'file:lib' }\nimports: [ { url: types.yaml, repository: near } ]",
        "Shop",
    );
    assert_eq!(local.problems(), "");
}

#[test]
fn a_profile_is_built_in_or_beside_the_file_or_mapped() {
    assert_has(&importing("", "Compute").problems(), "unknown node type `Compute`");
    assert_eq!(
        importing("imports: [ { profile: 'org.oasis-open.tosca.simple:2.0', namespace: s } ]", "s:Compute")
            .problems(),
        ""
    );
    let site = importing("imports: [ { profile: 'org.example:1', namespace: ex } ]", "ex:Thing");
    assert_has(&site.problems(), "warning 5 `ex:Thing` is not checked");
    assert_has(
        &site.cuelight("deploy service.yaml").refused(),
        "no file beside this one declares that profile",
    );
    site.cuelight("validate service.yaml --strict --import-map org.example:1=lib").ok();
    site.run("mv lib/base.yaml .").ok();
    assert_eq!(site.problems(), "");
}
