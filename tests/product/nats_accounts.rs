//! NATS as companies run it: quotas, domains, restricted inboxes, and streams with settings of their own.

use async_nats::jetstream;
use serde_json::{Value, json};

use crate::cluster::member;
use crate::jetstream::{flag, overheat, wait_for_restarts};
use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats, SERVERS, free_port};
use crate::support::peer::Peer;
use crate::support::site::{FLEET, Site};
use crate::support::{RUNTIME, assert_has, wait_until};

const STREAM: &str = "cuelight-default";

fn configured(site: &Site, server: &str, configuration: &str) -> Nats {
    let mut nats = Nats::stopped(server);
    let name = format!("{}.conf", nats.port);
    site.write(&name, configuration);
    nats.flags = vec!["-c", site.path(&name).display().to_string().leak()];
    nats.start();
    nats
}

/// One account with these limits, in which a client with no name lands.
fn account(limits: &str) -> String {
    format!(
        "accounts {{ ops {{ jetstream {{ {limits} }}, users: [ {{ user: u, password: p }} ] }} }}\nno_auth_user: u"
    )
}

fn ask(peer: &Peer, subject: &str, body: Value) -> Value {
    let reply = RUNTIME.block_on(peer.0.request(subject.to_owned(), body.to_string().into())).unwrap();
    serde_json::from_slice(&reply.payload).unwrap()
}

/// Stores 12 MB of events, each once there is room, and then one that restarts `web-1`.
fn fill(peer: &Peer) {
    let body = json!({ "text": "x".repeat(50_000) }).to_string();
    for _ in 0..240 {
        wait_until("there is room", || {
            RUNTIME.block_on(async {
                let context = jetstream::new(peer.0.clone());
                context
                    .publish("cuelight.default.event.cpu.high", body.clone().into())
                    .await
                    .unwrap()
                    .await
                    .is_ok()
            })
        });
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    overheat(peer, "web-1");
}

#[test]
fn decided_events_make_room_under_a_servers_or_an_accounts_quota() {
    for server in SERVERS {
        for limits in ["jetstream { max_file_store: 8MB }".to_owned(), account("max_file: 8MB, max_mem: 0")] {
            let site = Site::new(FLEET);
            let nats = configured(&site, server, &limits);
            let _engine = Engine::ready(&site, &flag(&nats));
            fill(&Peer::of(&nats.url()));
            wait_for_restarts(&site, &["web-1"]);
            assert!(site.history("notice").is_empty(), "{server} {limits}");
        }
    }
}

#[test]
fn decided_events_leave_room_for_a_clusters_log() {
    for limits in
        ["jetstream { max_file_store: 8MB }".to_owned(), account("max_file: 16MB, max_bytes_required: true")]
    {
        let site = Site::new(FLEET);
        let nats = configured(&site, NEWEST, &limits);
        let _engine = member(&site, &nats.url(), "a", "service.yaml");
        fill(&Peer::of(&nats.url()));
        wait_until("the last event has run", || site.read("acts") == "web-1 Care.restart\n");
    }
}

#[test]
fn nothing_is_removed_from_a_users_stream() {
    let site = Site::new(FLEET);
    let nats = configured(&site, NEWEST, "jetstream { max_file_store: 16MB }");
    let peer = Peer::of(&nats.url());
    peer.create_stream(
        "own",
        &["cuelight.default.event.>", "cuelight.default.attr.>", "cuelight.default.ingest"],
    );
    let _engine = Engine::ready(&site, &format!("{} --stream own", flag(&nats)));
    fill(&peer);
    wait_for_restarts(&site, &["web-1"]);
    assert_eq!(peer.stream("own").state.messages, 242);
}

#[test]
fn a_stream_gets_a_limit_where_the_account_requires_one() {
    for server in SERVERS {
        let site = Site::new(FLEET);
        let nats = configured(&site, server, &account("max_file: 400MB, max_bytes_required: true"));
        let _engine = Engine::ready(&site, &flag(&nats));
        let peer = Peer::of(&nats.url());
        overheat(&peer, "web-1");
        wait_for_restarts(&site, &["web-1"]);
        let config = peer.stream(STREAM).config;
        assert_eq!((config.max_bytes, config.discard), (100 << 20, jetstream::stream::DiscardPolicy::New));
    }
}

#[test]
fn the_stream_is_made_in_the_domain_that_is_named() {
    let site = Site::new(FLEET);
    let link = free_port();
    let hub = configured(
        &site,
        NEWEST,
        &format!("jetstream {{ domain: hub }}\nleafnodes {{ listen: \"127.0.0.1:{link}\" }}"),
    );
    let remote = format!(
        "jetstream {{ domain: edge }}\nleafnodes {{ remotes: [ {{ url: \"nats://127.0.0.1:{link}\" }} ] }}"
    );
    let leaf = configured(&site, NEWEST, &remote);
    let flags = format!("{} --nats-domain hub", flag(&leaf));
    let _engine = Engine::ready(&site, &flags);
    assert_has(&site.run(&format!("notify {flags} -e work --node web-1 --wait")).ok(), "succeeded");
    assert_eq!(Peer::of(&hub.url()).stream(STREAM).state.messages, 1);
}

#[test]
fn a_cluster_and_its_clients_work_with_a_restricted_inbox() {
    let site = Site::new(&FLEET.replace("work: work.sh", "work: 'nats:helper'"));
    let users = r#"authorization { users: [ { user: anyone, password: p },
        { user: engine, password: p, permissions: { subscribe: [ "cuelight.>", "cuelight_cluster.>", "_mine.>" ] } } ] }
        no_auth_user: anyone"#;
    let nats = configured(&site, NEWEST, users);
    let url = nats.url().replace("//", "//engine:p@");
    let prefix = "--nats-inbox-prefix '_mine.>'";
    let _owner = member(&site, &url, "a", &format!("service.yaml {prefix}"));
    let standby = member(&site, &url, "b", prefix);
    let peer = Peer::of(&nats.url());
    let mut requests = peer.subscribe("helper");
    assert_eq!(standby.post("/v1/events", r#"{"event":"work","nodes":["web-1"]}"#).0, 202);
    peer.reply(&requests.receive().0, r#"{"cpu":99}"#);
    wait_until("the reply is taken", || site.cuelight("attr get -p a web-1 cpu").out == "99\n");
    assert_has(&site.run(&format!("notify --nats {url} {prefix} -e cpu.high --wait")).ok(), "succeeded");
    assert_has(&site.cuelight(&format!("status --nats {url} {prefix}")).ok(), "owned by a");
}

#[test]
fn a_stream_keeps_its_settings_and_one_consumer_is_enough() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    let peer = Peer::of(&nats.url());
    let config = || ask(&peer, &format!("$JS.API.STREAM.INFO.{STREAM}"), json!({}))["config"].take();
    let subjects = ["event.>", "attr.>", "ingest"].map(|it| format!("cuelight.default.{it}"));
    let settings = json!({
        "name": STREAM, "subjects": subjects, "compression": "s2", "max_bytes": 1 << 30, "max_consumers": 1,
        "metadata": { "team": "ops" }, "consumer_limits": { "inactive_threshold": 20_000_000_000u64 },
    });
    assert_eq!(ask(&peer, &format!("$JS.API.STREAM.CREATE.{STREAM}"), settings)["error"], Value::Null);
    let before = config();
    let first = member(&site, &nats.url(), "a", "service.yaml --subscribe 'telemetry.>'");
    let _second = member(&site, &nats.url(), "b", "");
    let after = config();
    assert_has(&after["subjects"].to_string(), "telemetry");
    for key in ["compression", "max_bytes", "max_consumers", "metadata", "consumer_limits"] {
        assert_eq!(after[key], before[key], "{key}");
    }
    drop(first);
    overheat(&peer, "web-1");
    wait_until("the standby has acted", || !site.read("acts").is_empty());
}
