//! `cuelight doctor`.

use crate::support::nats::{NEWEST, Nats, OLDEST, free_port};
use crate::support::peer::Peer;
use crate::support::receiver::Receiver;
use crate::support::site::{FLEET, Site, json_lines};
use crate::support::{assert_has, columns};

/// The exit status, and what is not well.
fn examine(site: &Site, flags: &str) -> (i32, String) {
    let ran = site.cuelight(&format!("doctor --format json {flags}"));
    assert!(!ran.out.contains("hush") && !ran.out.is_empty(), "{}{}", ran.out, ran.err);
    let mut findings = json_lines(&ran.out);
    findings.retain(|it| it["verdict"] != "ok");
    assert!(findings.iter().all(|it| it["advice"].is_string()));
    (ran.code.unwrap(), columns(&findings, &["verdict", "check", "detail"]).join("\n"))
}

#[test]
fn it_changes_nothing_and_fails_only_for_what_would_stop_a_remedy() {
    let chat = Receiver::taking_all();
    let nats = Nats::running(NEWEST);
    let closed = free_port();
    let channel = |name, url: &str| {
        format!(
            "    - {name}: {{ type: cuelight.policies.Channel, properties: {{ slack: '{url}/hush' }} }}\n"
        )
    };
    let site = Site::new(
        &[FLEET, &channel("ops", &chat.url), &channel("gone", &format!("http://127.0.0.1:{closed}"))]
            .concat(),
    );
    let (code, findings) = examine(&site, &format!("--nats {}", nats.url()));
    assert!(code == 0 && findings.starts_with("warning gone") && findings.lines().count() == 1, "{findings}");
    assert_eq!((chat.all().len(), chat.all()[0].method.as_str(), chat.all()[0].uri.path()), (1, "HEAD", "/"));
    assert!(!site.path(".cuelight").exists() && !site.path("acts").exists());
    // This would overlap a stream that the command had made.
    Peer::of(&nats.url()).create_stream("own", &["cuelight.default.>"]);
    assert_eq!(examine(&site, &format!("--nats {} --stream own", nats.url())).0, 0);

    let old = Nats::running(OLDEST);
    for (flags, problem) in [
        (format!("--nats 127.0.0.1:{closed}"), "problem NATS cannot reach"),
        (format!("--nats {} --cluster", old.url()), "older than 2.11"),
        (format!("--nats {} --stream none", nats.url()), "problem stream"),
    ] {
        let (code, findings) = examine(&site, &flags);
        assert_has(&findings, problem);
        assert_eq!(code, 1);
    }
}

#[test]
fn it_names_a_source_a_script_and_a_login_that_do_not_work() {
    let site = Site::of_example("inventory");
    site.write("inputs.yaml", "chat: http://127.0.0.1:9/hush");
    assert_eq!(examine(&site, "service.yaml -i inputs.yaml").0, 0);
    let chat = Receiver::taking_all();
    assert_has(
        &site.run(&format!("CUELIGHT_INPUT_CHAT={} cuelight doctor", chat.url)).ok(),
        "its server answers",
    );
    site.write("inventory", format!("[web]\nweb-1 ansible_host=127.0.0.1 ansible_port={}\n", free_port()));
    assert_has(&examine(&site, "service.yaml -i inputs.yaml").1, "problem login to web-1 ssh: connect");
    site.run("rm inventory; echo '- nonsense' >playbooks/prune.yml").ok();
    let (code, findings) = examine(&site, "service.yaml -i inputs.yaml");
    assert!(
        code == 1
            && findings.contains("problem fleet cannot read")
            && findings.contains("problem operations"),
        "{findings}"
    );
}
