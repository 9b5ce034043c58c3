//! One engine, whose store or stream is not as it was left.

use crate::jetstream::{flag, overheat, wait_for_restarts};
use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats, SERVERS};
use crate::support::peer::Peer;
use crate::support::site::{FLEET, Site};
use crate::support::{assert_has, columns, wait_until};

const DATABASE: &str = ".cuelight/cuelight.db";
const PAGE: usize = 8 << 10;

#[test]
fn a_damaged_or_newer_store_is_refused_and_left_untouched() {
    let site = Site::adopted(FLEET);
    site.cuelight("notify -e work").ok();
    let whole = std::fs::read(site.path(DATABASE)).unwrap();
    let changed = |at: usize, bytes: &[u8]| [&whole[..at], bytes, &whole[at + bytes.len()..]].concat();
    let records =
        regex::bytes::Regex::new("last_seq").unwrap().replace_all(&whole, b"last\"seq").into_owned();
    let cases = [
        (changed(0, b"not SQLite"), "not a database"),
        (whole[..whole.len() / 2].to_vec(), "malformed"),
        (changed(2 * PAGE, &[0xa5; PAGE]), "damaged"),
        (records, "damaged"),
        (changed(60, &99u32.to_be_bytes()), "format 99, from a newer Cuelight"),
    ];
    for (bytes, cause) in cases {
        site.write(DATABASE, &bytes);
        for command in
            ["serve --listen 127.0.0.1:0", "serve service.yaml --listen 127.0.0.1:0", "notify -e work"]
        {
            let said = site.run(&format!("timeout 20 cuelight {command}")).refused();
            assert_has(&said, "cuelight.db");
            assert_has(&said, cause);
            assert!(std::fs::read(site.path(DATABASE)).unwrap() == bytes, "`{command}` changed it");
        }
    }
}

#[test]
fn a_stream_that_lost_its_last_writes_is_noticed_and_no_new_event_is_skipped() {
    for server in SERVERS {
        let site = Site::new(FLEET);
        let mut nats = Nats::running(server);
        let engine = Engine::ready(&site, &flag(&nats));
        let folder = nats.folder().display().to_string();
        overheat(&Peer::of(&nats.url()), "web-1");
        wait_for_restarts(&site, &["web-1"]);
        site.run(&format!("cp -a {folder}/jetstream synced")).ok();
        overheat(&Peer::of(&nats.url()), "web-2");
        wait_for_restarts(&site, &["web-1", "web-2"]);
        drop(engine);
        nats.kill();
        site.run(&format!("rm -r {folder}/jetstream; mv synced {folder}/jetstream")).ok();
        nats.start();
        // These get the numbers of the lost ones, and more.
        ["web-3", "web-1"].iter().for_each(|node| overheat(&Peer::of(&nats.url()), node));
        assert_eq!(Peer::of(&nats.url()).stream("cuelight-default").state.last_sequence, 6);
        let _engine = Engine::ready(&site, &flag(&nats));
        wait_for_restarts(&site, &["web-1", "web-2", "web-3", "web-1"]);
        assert_has(site.history("notice")[0]["reason"].as_str().unwrap(), "was made again or lost writes");
    }
}

#[test]
fn events_that_expired_while_the_engine_was_down_are_reported() {
    for server in SERVERS {
        let site = Site::new(FLEET);
        let nats = Nats::running(server);
        drop(Engine::ready(&site, &flag(&nats)));
        let peer = Peer::of(&nats.url());
        peer.change_stream("cuelight-default", |it| it.max_messages = 2);
        ["web-1", "web-2", "web-3"].iter().for_each(|node| overheat(&peer, node));
        let engine = Engine::ready(&site, &flag(&nats));
        wait_for_restarts(&site, &["web-3"]);
        let reason = "messages 1 to 4 left the stream `cuelight-default` before they were read";
        assert_eq!(
            columns(&site.history("notice"), &["cause", "count", "reason"]),
            [format!("stream_changed 1 {reason}")]
        );
        assert_has(&engine.log(), reason);
    }
}

#[test]
fn events_that_expire_while_the_engine_is_behind_are_reported() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    let engine = Engine::ready(&site, &flag(&nats));
    let peer = Peer::of(&nats.url());
    peer.change_stream("cuelight-default", |it| it.max_messages = 100);
    engine.signal(rustix::process::Signal::STOP);
    // More than it has asked for in advance.
    let sent = 400;
    let padding = "x".repeat(100_000);
    (0..sent).for_each(|_| peer.store("event.cpu.high", &[("Cuelight-Node", "web-1")], padding.as_str()));
    engine.signal(rustix::process::Signal::CONT);
    let numbers = regex::Regex::new(r"^messages (\d+) to (\d+) left").unwrap();
    let lost = |notice: &serde_json::Value| {
        let found = numbers.captures(notice["reason"].as_str().unwrap()).unwrap();
        found[2].parse::<u64>().unwrap() + 1 - found[1].parse::<u64>().unwrap()
    };
    wait_until("each is decided or reported", || {
        let decided: u64 = site.history("decision").iter().map(|it| it["count"].as_u64().unwrap()).sum();
        decided + site.history("notice").iter().map(lost).sum::<u64>() == sent
    });
    assert!(!site.history("notice").is_empty());
}
