//! Payloads of any shape, over HTTP and NATS.

use async_nats::jetstream::stream::RetentionPolicy;
use serde_json::json;

use crate::cluster::member;
use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats, SERVERS};
use crate::support::peer::Peer;
use crate::support::site::{FLEET, Site};
use crate::support::{assert_has, columns, wait_until};

fn taking(properties: &str) -> Site {
    let site = Site::new(&format!(
        "{FLEET}    - hook: {{ type: cuelight.policies.Source, properties: {{ {properties} }} }}\n"
    ));
    site.write("work.sh", site.read("log.sh"));
    site
}

const CHECKS: &str = r#"each: "event:checks", when: "event:level != 'ok'", event: "'cpu.high'", node: "event:host", id: "event:id", attributes: { cpu: "event:load" }"#;

#[test]
fn each_item_is_an_event_and_one_with_no_known_node_reaches_nothing() {
    let site = taking(CHECKS);
    let engine = Engine::ready(&site, "");
    let payload = json!({ "checks": [
        { "id": "a", "host": "web-1", "level": "bad", "load": 95 },
        { "id": "b", "host": "web-2", "level": "ok", "load": 99 },
        { "id": "c", "level": "bad", "load": 99 },
        { "id": "d", "host": "stranger", "level": "bad", "load": 99 },
        { "id": "e", "host": "", "level": "bad", "load": 99 },
    ] })
    .to_string();
    let (_, tried) = engine.post("/v1/hooks/hook?dry_run=true", &payload);
    assert_has(&tried["mapped"].to_string(), "web-1");
    assert!(site.history("decision").is_empty());
    for _ in 0..2 {
        engine.post("/v1/hooks/hook?wait=true", &payload);
    }
    assert_eq!(site.lines("acts"), ["web-1 Care.restart"]);
    assert_eq!(site.query("count(nodes(cpu > 0))"), "1");
    assert_has(&site.cuelight("why restart web-1").ok(), "the id `hook/a` was seen before");
    assert_eq!(columns(&site.records("replay"), &["node", "outcome"])[0], "web-1 fired");
    assert_eq!(engine.post("/v1/hooks/other", "{}").0, 404);
    assert_has(&engine.post("/v1/hooks/hook", "{ broken").1.to_string(), "JSON");
    let many = json!({ "checks": vec![0; 10_001] }).to_string();
    assert_has(&engine.post("/v1/hooks/hook", &many).1.to_string(), "limit");
}

#[test]
fn a_signature_stands_in_for_a_token() {
    let site = taking(
        "event: \"'work'\", node: header('X-Host'), signature: { header: X-Signature, secret: hush-hush }",
    );
    site.write("tokens", "ops:admin:the-token-of-the-operators\n");
    let engine = Engine::ready(&site, "--tokens tokens");
    let signature = site
        .run("python3 -c 'import hmac; print(hmac.new(b\"hush-hush\", b\"{}\", \"sha256\").hexdigest())'")
        .ok();
    let send = |signature: &str, body| {
        engine
            .post_with("/v1/hooks/hook?wait=true", &[("x-signature", signature), ("x-host", "web-2")], body)
            .0
    };
    assert_eq!(
        [send("", "{}"), send(signature.trim(), "{ }"), send(&format!("sha256={}", signature.trim()), "{}")],
        [401, 401, 200]
    );
    assert_eq!(site.lines("acts"), ["web-2 Care.work"]);
}

const ON_STREAM: &str = "subject: 'plant.*', stream: plant, event: \"'work'\", node: subject(1)";

#[test]
fn a_users_stream_is_read_once_across_a_kill_and_never_changed() {
    for server in SERVERS {
        let site = taking(ON_STREAM);
        let nats = Nats::running(server);
        let peer = Peer::of(&nats.url());
        let flags = format!("--nats {}", nats.url());
        peer.create_stream("plant", &["plant.>"]);
        let before = peer.stream("plant").config;
        let engine = Engine::ready(&site, &flags);
        peer.publish("plant.web-1", "{}");
        wait_until("it has acted", || site.records("runs --status succeeded").len() == 1);
        drop(engine);
        peer.publish("plant.web-2", "{}");
        let _engine = Engine::ready(&site, &flags);
        wait_until("it has acted again", || site.lines("acts").len() > 1);
        assert_eq!(site.lines("acts"), ["web-1 Care.work", "web-2 Care.work"]);
        assert_eq!((peer.stream("plant").config, peer.stream("plant").state.messages), (before, 2));
    }
}

#[test]
fn a_takeover_goes_on_where_the_stream_was_left() {
    let site = taking(ON_STREAM);
    let nats = Nats::running(NEWEST);
    let peer = Peer::of(&nats.url());
    peer.create_stream("plant", &["plant.>"]);
    let [owner, _standby] = ["x", "y"].map(|name| member(&site, &nats.url(), name, "service.yaml"));
    peer.publish("plant.web-1", "{}");
    wait_until("it has acted", || site.records("runs -p y --status succeeded").len() == 1);
    drop(owner);
    peer.publish("plant.web-2", "{}");
    wait_until("it has acted again", || site.lines("acts").len() > 1);
    assert_eq!(site.lines("acts"), ["web-1 Care.work", "web-2 Care.work"]);
}

#[test]
fn a_stream_that_reading_would_empty_is_refused() {
    let site = taking(ON_STREAM);
    let nats = Nats::running(NEWEST);
    let peer = Peer::of(&nats.url());
    let config = async_nats::jetstream::stream::Config {
        name: "plant".into(),
        subjects: vec!["plant.>".into()],
        retention: RetentionPolicy::WorkQueue,
        ..Default::default()
    };
    crate::support::RUNTIME
        .block_on(async { async_nats::jetstream::new(peer.0.clone()).create_stream(config).await.unwrap() });
    peer.publish("plant.web-1", "{}");
    let _engine = Engine::ready(&site, &format!("--nats {}", nats.url()));
    site.wait_for_history("needs `limits` retention");
    assert_eq!((peer.stream("plant").state.messages, peer.stream("plant").state.consumer_count), (1, 0));
}
