//! `serve --nats`, against the oldest and the newest server.

use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats, OLDEST, SERVERS, tool};
use crate::support::peer::Peer;
use crate::support::site::{FLEET, Site, json_lines};
use crate::support::{ROOT, assert_has, columns, wait_until};

pub fn flag(nats: &Nats) -> String {
    format!("--nats {}", nats.url())
}

/// Stores an event that restarts this node alone.
pub fn overheat(peer: &Peer, node: &str) {
    peer.store(&format!("attr.{node}"), &[], r#"{"cpu":99}"#);
    peer.store("event.cpu.high", &[("Cuelight-Node", node)], "");
}

#[track_caller]
pub fn wait_for_restarts(site: &Site, nodes: &[&str]) {
    wait_until("they have run", || site.lines("acts").len() >= nodes.len());
    assert_eq!(columns(&site.history("run"), &["node"]), nodes);
}

#[test]
fn a_plain_publish_from_nats_py_runs_the_operation_on_the_matching_node() {
    for (server, version) in [(OLDEST, "2.9.10"), (NEWEST, "2.")] {
        let site = Site::new(FLEET);
        let nats = Nats::running(server);
        let _engine = Engine::ready(&site, &flag(&nats));
        let peer = Peer::of(&nats.url());
        assert_has(&peer.0.server_info().version, version);
        let mut decisions = peer.subscribe("cuelight.default.decision.*");
        let mut runs = peer.subscribe("cuelight.default.run.*");
        site.run(&format!(
            r#"PYTHONPATH='{}' python3 '{ROOT}/tests/support/publish.py' {} \
                cuelight.default.attr.web-1 '{{"cpu": 41}}' \
                cuelight.default.attr.web-2 '{{"cpu": 97}}' \
                cuelight.default.event.cpu.high ''"#,
            tool("python").display(),
            nats.url()
        ))
        .ok();
        for (node, outcome) in
            [("web-1", "condition_false"), ("web-2", "fired"), ("web-3", "condition_unknown")]
        {
            let (message, decision) = decisions.receive();
            assert_eq!(message.subject.to_string(), format!("cuelight.default.decision.{outcome}"));
            assert_eq!(decision["node"], node);
        }
        assert_eq!(&*runs.receive().0.subject, "cuelight.default.run.succeeded");
        assert_eq!(site.lines("acts"), ["web-2 Care.restart"]);
    }
}

#[test]
fn events_published_while_the_engine_is_down_are_handled_when_it_starts() {
    for server in SERVERS {
        let site = Site::new(FLEET);
        let nats = Nats::running(server);
        drop(Engine::ready(&site, &flag(&nats)));
        overheat(&Peer::of(&nats.url()), "web-3");
        site.run(&format!("notify {} -e cpu.high --node web-1 --set web-1.cpu=91", flag(&nats))).ok();
        let _engine = Engine::ready(&site, &flag(&nats));
        wait_for_restarts(&site, &["web-3", "web-1"]);
    }
}

#[test]
fn it_waits_for_nats_and_reconnects_without_flooding_the_log() {
    let site = Site::new(FLEET);
    let mut nats = Nats::stopped(NEWEST);
    let mut engine = Engine::spawn(&site, &flag(&nats));
    engine.wait_for_log("still trying");
    engine.wait_for_log("listening on");
    for (is_first, node) in [(true, "web-1"), (false, "web-2")] {
        if !is_first {
            nats.kill();
        }
        wait_until("it is not ready", || engine.get("/readyz").0 == 503);
        // Long enough for several attempts.
        std::thread::sleep(std::time::Duration::from_secs(2));
        nats.start();
        wait_until("it is ready", || engine.get("/readyz").0 == 200);
        overheat(&Peer::of(&nats.url()), node);
    }
    wait_for_restarts(&site, &["web-1", "web-2"]);
    assert!(engine.log().matches("WARN").count() <= 5, "{}", engine.log());
}

#[test]
fn a_new_instance_starts_at_the_end_of_the_users_stream_unless_asked() {
    for server in SERVERS {
        let nats = Nats::running(server);
        let peer = Peer::of(&nats.url());
        let flags = flag(&nats) + " --stream mine";
        let refusal = |flags: &str| {
            Site::new(FLEET).cuelight(&format!("serve service.yaml --listen 127.0.0.1:0 {flags}")).refused()
        };
        assert_has(&refusal(&flags), "there is no stream `mine`");
        peer.create_stream("mine", &["cuelight.>"]);
        assert_has(&refusal(&flag(&nats)), "--stream");
        overheat(&peer, "web-1");

        let site = Site::new(FLEET);
        let engine = Engine::ready(&site, &flags);
        overheat(&peer, "web-2");
        wait_for_restarts(&site, &["web-2"]);
        assert_has(&refusal(&flags), "another live instance");
        drop(engine);

        let site = Site::new(FLEET);
        let _engine = Engine::ready(&site, &(flags + " --from-start"));
        wait_for_restarts(&site, &["web-1", "web-2"]);
        assert!(site.history("notice").is_empty(), "its own decisions in the stream are no input");
    }
}

#[test]
fn a_stream_made_again_loses_no_event_although_it_reuses_numbers() {
    for server in SERVERS {
        let site = Site::new(FLEET);
        let nats = Nats::running(server);
        let mut engine = Engine::ready(&site, &flag(&nats));
        let peer = Peer::of(&nats.url());
        overheat(&peer, "web-1");
        wait_for_restarts(&site, &["web-1"]);
        engine.terminate();
        engine.exit_code();
        peer.delete_stream("cuelight-default");
        peer.create_stream("cuelight-default", &["cuelight.default.event.>", "cuelight.default.attr.>"]);
        ["web-2", "web-3"].iter().for_each(|node| overheat(&peer, node));
        let _engine = Engine::ready(&site, &flag(&nats));
        wait_for_restarts(&site, &["web-1", "web-2", "web-3"]);
        assert_eq!(columns(&site.history("notice"), &["cause"]), ["stream_changed"]);
    }
}

#[test]
fn the_sidecar_waits_for_its_runs_over_nats_with_credentials() {
    let site = Site::new(FLEET);
    let mut nats = Nats::stopped(OLDEST);
    nats.flags = vec!["--user", "ops", "--pass", "s3cret"];
    nats.start();
    let flags = format!("--nats nats://ops:s3cret@127.0.0.1:{} --service shop", nats.port);
    assert_has(&site.run(&format!("notify {flags} -e work")).refused(), "no stream captures");
    let engine = Engine::ready(&site, &flags);
    site.write("work.sh", "[ $CUELIGHT_NODE = web-1 ]");
    let printed = site.run(&format!("notify {flags} -e work --node web-1 --wait --format json")).ok();
    assert_eq!(json_lines(&printed)[0]["run"]["status"], "succeeded");
    assert_has(&site.run(&format!("notify {flags} -e work --node web-2 --wait")).refused(), "exit status 1");
    assert!(!engine.log().contains("s3cret"));
}

#[test]
fn it_keeps_within_a_servers_limits_on_pulls_and_memory() {
    let site = Site::new(FLEET);
    let mut nats = Nats::stopped(NEWEST);
    site.write(
        "nats.conf",
        "jetstream { max_memory_store: 0, limits { max_request_batch: 10, max_ack_pending: 10 } }",
    );
    nats.flags = vec!["-c", site.path("nats.conf").display().to_string().leak()];
    nats.start();
    let _engine = Engine::ready(&site, &flag(&nats));
    let peer = Peer::of(&nats.url());
    (0..20).for_each(|_| overheat(&peer, "web-1"));
    wait_for_restarts(&site, &["web-1"; 20]);
}

#[test]
fn a_structured_cloud_event_may_repeat_its_attributes_as_headers() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    let _engine = Engine::ready(&site, &flag(&nats));
    let headers = [("Content-Type", "application/cloudevents+json"), ("ce-type", "work")];
    let event = r#"{"specversion":"1.0","type":"work","source":"a","id":"1","subject":"web-2"}"#;
    Peer::of(&nats.url()).store("ingest", &headers, event);
    wait_until("it has run", || columns(&site.history("run"), &["node", "status"]) == ["web-2 succeeded"]);
}
