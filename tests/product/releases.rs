//! What a release has stored opens in every later one. `scripts/make-fixture` makes the archives.

use serde_json::Value;

use crate::cluster::member;
use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats};
use crate::support::site::{Site, json_lines};
use crate::support::{ROOT, assert_has, columns};

const FIXTURES: [&str; 2] = ["format-1", "format-2"];

fn unpacked(name: &str) -> Site {
    let site = Site::new("");
    site.run(&format!("tar -xzf '{ROOT}/tests/fixtures/{name}.tar.gz'")).ok();
    site
}

/// A later release may add fields. An open record goes on, so only its number is compared.
#[track_caller]
fn assert_kept(stored: &str, now: &[Value], has_gone_on: bool) {
    let stored = json_lines(stored);
    assert!(stored.len() > 8 && now.len() >= stored.len());
    for (old, new) in stored.iter().zip(now) {
        let is_open = has_gone_on
            && [&old["status"], &old["run"]["status"]].iter().any(|it| *it == "queued" || *it == "running");
        for (field, value) in old.as_object().unwrap().iter().filter(|(field, _)| !is_open || *field == "seq")
        {
            assert_eq!(&new[field], value, "`{field}` of {old}");
        }
    }
}

#[test]
fn a_stored_instance_opens_whole_and_goes_on() {
    for site in FIXTURES.map(unpacked) {
        assert_kept(&site.read("single.jsonl"), &site.records("history -p single"), false);
        assert_has(&site.cuelight("why -p single restart web-1").ok(), "cooldown");
        let replayed = site.records("replay -p single");
        assert_eq!(columns(&replayed, &["trigger", "node", "outcome"])[0], "restart web-1 fired");
        site.cuelight("attr set -p single web-1 cpu 1").ok();
        assert_kept(&site.read("single.jsonl"), &site.records("history -p single"), true);
        assert_eq!(site.attribute("-p single web-2 cpu"), "95");
        assert_has(
            &site.records("notify -p single -e cpu.checked --node web-2")[0]["reason"].to_string(),
            "new disks",
        );
    }
}

#[test]
fn an_empty_engine_joins_a_stored_log_and_snapshot() {
    for site in FIXTURES.map(unpacked) {
        let mut nats = Nats::stopped(NEWEST);
        site.run(&format!("cp -r nats/* '{}'", nats.folder().display())).ok();
        nats.start();
        let _engine = member(&site, &nats.url(), "joined", "");
        assert_kept(&site.read("cluster.jsonl"), &site.records("history -p joined"), true);
        assert_eq!(
            [site.attribute("-p joined web-1 cpu"), site.attribute("-p joined web-2 cpu")],
            ["12", "95"]
        );
        let asked = site.records("notify -p joined -e replace --node web-1");
        site.cuelight(&format!("runs approve -p joined {}", asked[0]["run"]["id"])).ok();
    }
}

/// The first release deployed the archive's `service.yaml`, and then sent each trigger its event.
#[test]
fn a_stored_template_that_would_now_be_refused_opens_and_gives_no_wrong_answer() {
    let site = unpacked("format-1-ambiguous");
    let refusal = site.cuelight("validate service.yaml -i inputs.yaml").refused();
    ["for a tag", "with itself", "inputs.yaml:1", "10 is not allowed"]
        .iter()
        .for_each(|it| assert_has(&refusal, it));
    assert_kept(&site.read("stored.jsonl"), &site.records("history -p stored"), false);
    for question in ["negated held", "--event negated --node held", "empty held", "own_site"] {
        let answer = site.cuelight(&format!("why -p stored {question}")).ok();
        assert!(answer.contains("fired") && answer.contains("an earlier release"), "{question}: {answer}");
        assert!(!answer.contains("needs") && !answer.contains("not set"), "{question}: {answer}");
    }
    let decided =
        |event| columns(&site.records(&format!("notify -p stored -e {event}")), &["node", "outcome"]);
    assert_eq!(decided("negated"), ["held condition_false", "free fired"]);
    assert_has(&site.cuelight("why -p stored negated free").ok(), "└─ false: on_hold");
    assert_eq!(decided("own_site"), ["held condition_unknown", "free condition_unknown"]);
    assert_eq!(decided("empty"), [""; 0]);
    assert_has(&Engine::serve(&site, "-p stored").when_ready().log(), "mend the stored template");
}

#[test]
fn found_nodes_instances_and_waiting_messages_of_format_2_are_kept() {
    let site = unpacked("format-2");
    site.run("mv single .cuelight").ok();
    assert_eq!(site.attribute("db-7 cpu"), "7");
    let engine = Engine::serve(&site, "").when_ready();
    crate::support::wait_until("the message waits", || {
        engine.get("/v1/status").1["connections"].to_string().contains(r#""waiting":1"#)
    });
    site.cuelight("scale worker 3").ok();
    assert_eq!(site.node_names(), ["db-7", "web-1", "web-2", "worker_0", "worker_1", "worker_3"]);
}
