//! CloudEvents over HTTP and NATS, and the user's own subjects.

use serde_json::{Value, json};

use crate::support::engine::Engine;
use crate::support::nats::{Nats, SERVERS};
use crate::support::peer::Peer;
use crate::support::site::{FLEET, Site};
use crate::support::{RUNTIME, assert_has, wait_until};

fn site() -> Site {
    let site = Site::new(&FLEET.replace("event: work", "event: app.work"));
    site.write("work.sh", "echo $CUELIGHT_NODE $(cat $CUELIGHT_EVENT_FILE) >>acts");
    site
}

fn event(source: &str, id: &str) -> Value {
    json!({ "specversion": "1.0", "type": "app.work", "subject": "web-2", "source": source, "id": id, "data": id, "own": 1 })
}

fn binary(id: &str) -> [(&str, &str); 5] {
    [
        ("CE-SpecVersion", "1.0"),
        ("ce-type", "app.work"),
        ("ce-subject", "web%2D2"),
        ("ce-source", "/a"),
        ("Ce-Id", id),
    ]
}

#[test]
fn each_mode_over_http_has_source_and_id_as_its_identity() {
    let site = site();
    let engine = Engine::ready(&site, "");
    let post = |headers: &[(&str, &str)], body: &str| engine.post_with("/v1/events?wait=true", headers, body);
    let batch = [("content-type", "application/cloudevents-batch+json")];
    let mut encoded = event("/a", "3");
    (encoded["data"], encoded["data_base64"]) = (Value::Null, "dGhyZWU=".into());
    assert_eq!(
        post(
            &[("content-type", "application/cloudevents+json; charset=utf-8")],
            &format!("{:#}", event("/a", "1"))
        )
        .0,
        200
    );
    assert_eq!(
        [post(&binary("1"), "again").0, post(&binary("2"), r#"{"event":"two"}"#).0, post(&batch, "[]").0],
        [200; 3]
    );
    let (_, report) = post(
        &batch,
        &json!([event("/b", "1"), { "specversion": "1.0" }, event("/a", "2"), encoded]).to_string(),
    );
    assert_has(&report["notices"].to_string(), "event 2 of the batch");
    assert_eq!(site.lines("acts"), ["web-2 1", r#"web-2 {"event":"two"}"#, "web-2 1", "web-2 three"]);
    let (status, report) = post(&binary("4")[..4], "");
    assert_eq!(status, 400);
    assert_has(report["error"].as_str().unwrap(), "missing field `id`");
}

#[test]
fn cloud_events_and_subscribed_subjects_come_over_nats_also_while_the_engine_is_down() {
    for server in SERVERS {
        let site = site();
        let nats = Nats::running(server);
        let peer = Peer::of(&nats.url());
        let flags = format!("--nats {}", nats.url());
        drop(Engine::ready(&site, &flags));
        let flags = format!("{flags} --subscribe 'app.*' --subscribe 'app.>'");
        drop(Engine::ready(&site, &flags));
        peer.store("ingest", &[], event("/a", "1").to_string());
        peer.store("event.other", &binary("2"), "two");
        let publish = |subject: &'static str, body: String| {
            let mut headers = async_nats::HeaderMap::new();
            headers.insert("Cuelight-Node", "web-2");
            RUNTIME.block_on(peer.0.publish_with_headers(subject, headers, body.into())).unwrap();
        };
        publish("app.events", event("/a", "3").to_string());
        publish("app.work", "four".to_owned());
        let _engine = Engine::ready(&site, &flags);
        wait_until("all have run", || {
            site.lines("acts") == ["web-2 1", "web-2 two", "web-2 3", "web-2 four"]
        });

        peer.create_stream("theirs", &["taken.>"]);
        let other =
            format!("serve service.yaml -p other --service other --listen 127.0.0.1:0 --nats {}", nats.url());
        assert_has(
            &site.cuelight(&format!("{other} --subscribe 'taken.>'")).refused(),
            "name it with --stream",
        );
        assert_eq!(site.cuelight(&format!("{other} --subscribe '>'")).code, Some(2));
    }
}

#[test]
fn a_users_stream_may_hold_only_their_own_subjects() {
    let site = site();
    let nats = Nats::running(SERVERS[0]);
    let peer = Peer::of(&nats.url());
    peer.create_stream("theirs", &["app.>"]);
    let _engine =
        Engine::ready(&site, &format!("--nats {} --stream theirs --subscribe app.work", nats.url()));
    for subject in ["app.other", "app.work"] {
        RUNTIME.block_on(peer.0.publish(subject, "".into())).unwrap();
    }
    wait_until("it has run on all", || site.lines("acts").len() == 3);
    assert!(site.history("notice").is_empty());
}
