//! The record of who changed something, or tried to.

use crate::cluster::member;
use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats};
use crate::support::site::{FLEET, Site};
use crate::support::{assert_has, columns, wait_until};

fn audit(site: &Site, flags: &str) -> Vec<String> {
    let line = |it: serde_json::Value| {
        format!("{} {}{}", it["by"], it["action"], if it["refusal"].is_null() { "" } else { " refused" })
            .replace('"', "")
    };
    site.records(&format!("audit {flags}")).into_iter().map(line).collect()
}

#[test]
fn each_command_and_each_refusal_has_one_record_with_no_value_in_it() {
    let site = Site::new(FLEET);
    site.write("tokens", "board:read:token-of-the-board\non-call:admin:token-of-on-call");
    site.run("export USER=ada SUDO_USER=; cuelight deploy service.yaml --adopt; cuelight attr set web-1 note a-private-note; ! cuelight pause --node none").ok();
    let engine =
        Engine::run(&site, "USER=unit SUDO_USER= exec cuelight serve --listen 127.0.0.1:0 --tokens tokens")
            .when_ready();
    let post = |token: &str, path: &str, body: &str| {
        engine.post_with(path, &[("authorization", &format!("Bearer {token}"))], body).0
    };
    assert_eq!(post("token-of-on-call", "/v1/pause", r#"{"node":"web-1","reason":"new\ndisk"}"#), 200);
    assert_eq!(post("token-of-on-call", "/v1/resume", r#"{"policy":"none"}"#), 409);
    assert_eq!(post("token-of-on-call", "/v1/events", r#"{"event":"work"}"#), 202);
    assert_eq!(
        [post("token-of-the-board", "/v1/resume", ""), post("a-guessed-token", "/v1/events", "")],
        [403, 401]
    );
    wait_until("the refusals are stored", || audit(&site, "--refused").len() == 4);
    drop(engine);
    let mut records = audit(&site, "");
    records[6..].sort();
    assert_eq!(
        records,
        [
            "ada deploy --adopt",
            "ada set web-1.note",
            "ada pause the node none refused",
            "unit serve version 1 of the template",
            "on-call pause the node web-1",
            "on-call resume the policy none refused",
            "anonymous POST /v1/events refused",
            "board POST /v1/resume refused",
        ]
    );
    let text = site.cuelight("audit").ok();
    assert!(
        text.lines().count() == 8 && !text.contains("private-note") && !text.contains("guessed"),
        "{text}"
    );
    assert_eq!(audit(&site, "--by ada -n 1"), ["ada pause the node none refused"]);
}

#[test]
fn it_outlasts_the_history_and_an_idle_engine_drops_each_in_its_own_time() {
    let site = Site::new(FLEET);
    let engine = Engine::ready(&site, "--keep-for 1s");
    site.run("cuelight notify -e work; cuelight pause").ok();
    wait_until("the history is dropped", || site.history("run").is_empty());
    assert_eq!(audit(&site, "").len(), 2);
    drop(engine);
    let _engine = Engine::ready(&site, "--keep-audit-for 1s");
    wait_until("the audit is dropped", || audit(&site, "").is_empty());
}

#[test]
fn a_command_given_to_a_standby_is_in_every_engines_copy() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    let _engines = [member(&site, &nats.url(), "a", "service.yaml"), member(&site, &nats.url(), "b", "")];
    site.run("USER=ada SUDO_USER= cuelight pause -p b --reason upkeep").ok();
    for engine in ["a", "b"] {
        assert_eq!(
            columns(&site.records(&format!("audit -p {engine} --by ada")), &["action", "reason"]),
            ["pause everything upkeep"]
        );
    }
    assert_has(&site.cuelight("audit -p b").ok(), "serve --cluster");
}
