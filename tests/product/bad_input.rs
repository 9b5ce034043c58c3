//! Events that cannot be taken are recorded, change nothing and block nothing.

use crate::support::engine::Engine;
use crate::support::nats::{Nats, OLDEST};
use crate::support::peer::Peer;
use crate::support::site::{FLEET, Site};
use crate::support::{RUNTIME, assert_has, columns, wait_until};

#[test]
fn faulty_messages_are_recorded_and_acknowledged() {
    let site = Site::new(FLEET);
    let nats = Nats::running(OLDEST);
    let _engine = Engine::ready(&site, &format!("--nats {}", nats.url()));
    let peer = Peer::of(&nats.url());
    let before = site.records("attr get web-1");
    let faults: [(&str, &[u8], &str); 8] = [
        ("ingest", b"{not json", "malformed"),
        ("attr.web-1", b"\xff\xfe", "malformed"),
        ("attr.web-1", b"[1]", "malformed"),
        ("attr.web-9", br#"{"cpu":1}"#, "unknown_node"),
        ("attr.web-1", br#"{"note":"kept out","cpu":"high"}"#, "invalid_value"),
        ("attr.web-1", br#"{"private_address":"10.6.6.6"}"#, "protected"),
        ("attr.web-1", br#"{"tosca_name":"web-2"}"#, "protected"),
        ("ingest", br#"{"event":"work","attributes":{"web-1":{"zone":"us"}}}"#, "protected"),
    ];
    faults.iter().for_each(|(subject, body, _)| peer.store(subject, &[], *body));
    peer.store("event.work", &[("cuelight-node", "web-8")], "");
    peer.store("attr.web-2", &[], r#"{"cpu":"97"}"#);
    peer.store("event.cpu.high", &[], "");
    wait_until("the sound event has run", || site.lines("acts") == ["web-2 Care.restart"]);
    let causes: Vec<&str> = faults.iter().map(|(.., cause)| *cause).chain(["unknown_node"]).collect();
    assert_eq!(columns(&site.history("notice"), &["cause"]), causes);
    assert_eq!((site.records("attr get web-1"), site.history("run").len()), (before, 1));

    let request =
        async || peer.0.request("$JS.API.CONSUMER.INFO.cuelight-default.cuelight-default", "".into()).await;
    wait_until("all are acknowledged", || {
        let info: serde_json::Value =
            serde_json::from_slice(&RUNTIME.block_on(request()).unwrap().payload).unwrap();
        info["ack_floor"]["stream_seq"] == 11
    });
}

#[test]
fn http_says_what_was_wrong() {
    let site = Site::new(FLEET);
    let engine = Engine::ready(&site, "");
    let large = format!(r#"{{"event":"work","data":"{}"}}"#, "x".repeat(1 << 20));
    for (body, status, reason) in [
        ("{", 400, "invalid JSON"),
        (large.as_str(), 400, "limit of 1 MiB"),
        (r#"{"event":"work","nodes":["web-9"]}"#, 422, "unknown node `web-9`"),
        ("nonsense\n{\"attributes\":{\"web-1\":{\"cpu\":3}}}", 202, "line 1"),
    ] {
        let (actual, report) = engine.post("/v1/events", body);
        assert_eq!(actual, status, "{report}");
        assert_has(&report.to_string(), reason);
    }
    assert_eq!((site.attribute("web-1 cpu"), site.history("run").len()), ("3".to_owned(), 0));
}

#[test]
fn replay_names_a_malformed_line_and_goes_on() {
    let site = Site::new(FLEET);
    site.write(
        "events",
        "\u{feff}{\"event\":\"other\"}\r\n\r\n{\"evnt\":1}\r\n{\"event\":\"work\",\"nodes\":[\"web-3\"]}",
    );
    let printed = site.cuelight("replay service.yaml --events events").refused();
    assert_has(&printed, "events: line 3: unknown field `evnt`");
    assert_has(&printed, "web-3  fired");
}

#[test]
fn a_notification_that_was_meant_as_json_is_not_sent_as_text_in_silence() {
    let site = Site::adopted(FLEET);
    ["note.JSON", "note.txt"].iter().for_each(|name| site.write(name, "{\n  \"load\": 9,\n}"));
    assert_has(
        &site.cuelight("notify -e work -n note.JSON").refused(),
        "note.JSON is not JSON: key must be a string at line 3",
    );
    assert!(site.history("run").is_empty());
    assert_has(&site.cuelight("notify -e work -n note.txt").err, "it is sent as text");
}
