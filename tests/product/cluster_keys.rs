//! Only those with a cluster's key can read its log or steer it.

use crate::cluster::{member, status};
use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats};
use crate::support::peer::Peer;
use crate::support::site::{CLUSTER_KEY, FLEET, Site};
use crate::support::{ROOT, wait_until};

const LOG: &str = "cuelight_log_default";
const OTHER_KEY: &str = "another key, of just as many characters";

/// Whether the log and the snapshots hold nothing that begins as format 1 does, or that has this text.
pub fn is_sealed(peer: &Peer, text: &str) -> bool {
    let pieces =
        peer.messages("OBJ_cuelight_snapshots_default").into_iter().filter(|it| it.subject.contains(".C."));
    let all: Vec<_> = peer.messages(LOG).into_iter().chain(pieces.take(1)).collect();
    all.len() > 1
        && all.iter().all(|it| {
            it.payload.starts_with(b"CUE\x02") && !String::from_utf8_lossy(&it.payload).contains(text)
        })
}

#[test]
fn a_missing_short_or_wrong_key_is_named_and_changes_nothing() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    let _owner = member(&site, &nats.url(), "a", "service.yaml");
    for (key, cause) in [
        ("", "a cluster needs a key"),
        ("short-key", "has 9 characters, and needs at least 32"),
        (OTHER_KEY, "another key"),
    ] {
        for command in ["serve service.yaml --cluster -p b --listen 127.0.0.1:0", "status"] {
            let said = site
                .run(&format!("CUELIGHT_CLUSTER_KEY='{key}' cuelight {command} --nats {}", nats.url()))
                .refused();
            assert!(said.contains(cause) && (key.is_empty() || !said.contains(key)), "{said}");
        }
    }
    let now = &status(&site, &nats.url())[0];
    assert_eq!((&now["owner"], &now["epoch"]), (&"a".into(), &1.into()));
    site.write("work.sh", "[ -z \"$CUELIGHT_CLUSTER_KEY\" ]");
    site.run("cuelight reload -p a; cuelight notify -p a -e work").ok();
}

#[test]
fn entries_that_someone_else_wrote_or_played_again_are_passed_over() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    let mut owner = member(&site, &nats.url(), "a", "service.yaml");
    let mut standby = member(&site, &nats.url(), "b", "");
    let peer = Peer::of(&nats.url());
    site.cuelight("attr set -p a web-1 cpu 1").ok();
    let recorded = peer.messages(LOG).into_iter().map(|it| it.payload.to_vec());
    site.cuelight("attr set -p a web-1 cpu 2").ok();
    let claim_of_format_1 = vec![1, 1, 9, 1, 1, 0, 100, 0, 0];
    let of_another_key = [&b"CUE\x02"[..], &[7; 100]].concat();
    for forged in recorded.chain([b"nonsense".to_vec(), claim_of_format_1, of_another_key]) {
        peer.publish("cuelight_cluster.log.default", forged);
    }
    site.cuelight("attr set -p b web-2 cpu 3").ok();
    [&mut owner, &mut standby]
        .into_iter()
        .for_each(|it| it.wait_for_log("not written with this cluster's key"));
    assert_eq!(status(&site, &nats.url())[0]["epoch"], 1);
    drop((owner, standby));
    peer.publish("cuelight_cluster.log.default", "nonsense");
    let _newcomer = member(&site, &nats.url(), "c", "");
    site.cuelight("notify -p c -e work").ok();
    assert_eq!([site.attribute("-p c web-1 cpu"), site.attribute("-p c web-2 cpu")], ["2", "3"]);
}

#[test]
fn the_key_is_changed_with_nothing_lost_and_the_old_one_then_opens_nothing() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    let first = member(&site, &nats.url(), "a", "service.yaml");
    site.cuelight("attr set -p a web-1 note before-the-change").ok();
    let mut left_behind = member(&site, &nats.url(), "b", "");
    site.write("both", format!("\u{feff}{OTHER_KEY}\r\n{CLUSTER_KEY}\r\n"));
    site.write("new", OTHER_KEY);
    left_behind.signal(rustix::process::Signal::STOP);
    drop(first);
    member(&site, &nats.url(), "a", "--cluster-key-file both").wait_for_log("under the first key");
    left_behind.signal(rustix::process::Signal::CONT);
    left_behind.wait_for_log("another key");
    let _newcomer = member(&site, &nats.url(), "c", "--cluster-key-file new");
    assert_eq!(site.attribute("-p c web-1 note"), "before-the-change");
    assert!(is_sealed(&Peer::of(&nats.url()), "before-the-change") && !left_behind.log().contains("owning"));
}

#[test]
fn a_log_of_format_1_is_sealed_by_its_first_owner_and_never_taken_up_unasked() {
    let site = Site::new("");
    let mut nats = Nats::stopped(NEWEST);
    site.run(&format!(
        "tar -xzf '{ROOT}/tests/fixtures/format-1.tar.gz'; cp -r nats/* '{}'",
        nats.folder().display()
    ))
    .ok();
    nats.start();
    let peer = Peer::of(&nats.url());
    let mut unasked = Engine::serve(&site, &format!("--cluster --all -p all --nats {}", nats.url()));
    unasked.wait_for_log("the log is of format 1");
    assert!(!is_sealed(&peer, "web-1"));
    let mut owner = member(&site, &nats.url(), "named", "");
    owner.wait_for_log("under the first key");
    assert!(is_sealed(&peer, "web-1"));
    wait_until("the other has joined", || {
        site.cuelight("attr get -p all/services/default web-2 cpu").out == "95\n"
    });
}
