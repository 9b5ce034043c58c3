//! An engine whose disk fills up, alone and in a cluster.

use std::time::Duration;

use async_nats::jetstream;
use serde_json::json;
use testcontainers::core::{Mount, WaitFor};
use testcontainers::{GenericImage, ImageExt};

use super::rig::{Container, TOKEN, machine, url_of};
use crate::support::engine::{answer, client};
use crate::support::nats::free_port;
use crate::support::peer::Peer;
use crate::support::site::{FLEET, Ran, Site, json_lines};
use crate::support::{RUNTIME, assert_has, columns, wait_until};

/// A service, and a NATS server on a network of its own.
struct Room {
    site: Site,
    nats: Container,
    network: String,
}

impl Room {
    fn new() -> Self {
        let network = format!("cuelight-disk-{}", free_port());
        let nats = GenericImage::new("cuelight-stand-in-nats", "latest")
            .with_wait_for(WaitFor::message_on_stderr("Server is ready"));
        let nats = Container::start(nats.with_cmd(["-js"]).with_network(&network));
        Self { site: Site::new(FLEET), nats, network }
    }

    fn engine_with_a_small_disk(&self, flags: &str) -> Container {
        let line =
            format!("cuelight serve /service --listen 0.0.0.0:8620 --nats {} {flags}", self.nats.address());
        Container::start(
            machine(&self.site)
                .with_cmd(line.split_whitespace())
                .with_env_var("SITE", "/service")
                .with_ready_conditions(vec![WaitFor::message_on_stderr(" ready")])
                .with_mount(Mount::bind_mount(self.site.path("").display().to_string(), "/service"))
                .with_mount(Mount::tmpfs_mount("/instance").with_size("16m"))
                .with_network(&self.network),
        )
    }

    fn inside(&self, engine: &Container, line: &str) -> Ran {
        self.site.run(&format!("docker exec {} sh -c '{line}'", engine.id()))
    }

    fn fill_disk(&self, engine: &Container) {
        assert_has(&self.inside(engine, "cat /dev/zero >/instance/filler").err, "No space left");
    }

    fn history(&self, engine: &Container, kind: &str, field: &str) -> Vec<String> {
        let records = self.inside(engine, &format!("cuelight history --kind {kind} --format json")).ok();
        columns(&json_lines(&records), &["node", field])
    }
}

fn readiness(engine: &Container) -> u16 {
    answer(client().get(url_of(engine) + "/readyz")).0
}

/// Larger than what the store has set aside, so that each needs room.
fn large_event(node: &str, cpu: u32) -> String {
    let mut random = fastrand::Rng::with_seed(7);
    let noise: String = (0..500_000).map(|_| random.alphanumeric()).collect();
    json!({ "event": "cpu.high", "nodes": [node], "attributes": { node: { "cpu": cpu } }, "data": noise })
        .to_string()
}

#[test]
fn a_full_disk_stops_acknowledgements_and_work_goes_on_once_there_is_room() {
    let room = Room::new();
    let engine = room.engine_with_a_small_disk("");
    let peer = Peer::of(&room.nats.address());
    let acts = || room.site.lines("acts").len();
    let acknowledged = || {
        let info = async {
            jetstream::new(peer.0.clone())
                .get_stream("cuelight-default")
                .await
                .unwrap()
                .consumer_info("cuelight-default")
                .await
        };
        RUNTIME.block_on(info).unwrap().ack_floor.stream_sequence
    };
    peer.store("ingest", &[], large_event("web-1", 99));
    wait_until("it has run", || acts() == 1 && acknowledged() == 1);

    room.fill_disk(&engine);
    ["web-2", "web-3"].iter().for_each(|node| peer.store("ingest", &[], large_event(node, 99)));
    wait_until("it is not ready", || readiness(&engine) == 503);
    let post =
        client().post(url_of(&engine) + "/v1/events").bearer_auth(TOKEN).timeout(Duration::from_secs(30));
    let (code, said) = answer(post.body(large_event("web-1", 99)));
    assert_eq!(code, 503, "{said}");
    assert_eq!((acknowledged(), acts()), (1, 1));

    room.inside(&engine, "rm /instance/filler").ok();
    wait_until("the rest has run", || {
        room.history(&engine, "run", "status") == ["web-1 succeeded", "web-2 succeeded", "web-3 succeeded"]
    });
    assert_eq!((acknowledged(), acts(), readiness(&engine)), (3, 3, 200));
}

#[test]
fn an_owner_with_a_full_disk_gives_the_service_up_and_stands_by_once_there_is_room() {
    let room = Room::new();
    let [full, other] = ["--cluster"; 2].map(|flags| room.engine_with_a_small_disk(flags));
    let peer = Peer::of(&room.nats.address());
    room.fill_disk(&full);
    peer.store("ingest", &[], large_event("web-1", 99));
    wait_until("it is not ready", || readiness(&full) == 503);
    peer.store("ingest", &[], large_event("web-2", 99));
    let runs = || room.history(&other, "run", "status");
    wait_until("the other has run it", || runs() == ["web-1 interrupted", "web-2 succeeded"]);
    assert_eq!(readiness(&full), 503);

    room.inside(&full, "rm /instance/filler").ok();
    wait_until("it stands by", || readiness(&full) == 200);
    for engine in [&full, &other] {
        assert_eq!(room.history(engine, "decision", "outcome"), ["web-1 fired", "web-2 fired"]);
    }
    assert_eq!(room.site.lines("acts"), ["web-2 Care.restart"]);
}
