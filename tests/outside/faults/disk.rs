//! One engine, whose disk fills up.

use std::time::Duration;

use async_nats::jetstream;
use testcontainers::core::{Mount, WaitFor};
use testcontainers::{GenericImage, ImageExt};

use super::rig::{Container, TOKEN, machine, url_of};
use crate::support::engine::{answer, client};
use crate::support::nats::free_port;
use crate::support::peer::Peer;
use crate::support::site::{FLEET, Site, json_lines};
use crate::support::{RUNTIME, assert_has, columns, wait_until};

#[test]
fn a_full_disk_stops_acknowledgements_and_work_goes_on_once_there_is_room() {
    let (site, network) = (Site::new(FLEET), format!("cuelight-disk-{}", free_port()));
    let nats = GenericImage::new("cuelight-stand-in-nats", "latest")
        .with_wait_for(WaitFor::message_on_stderr("Server is ready"));
    let nats = Container::start(nats.with_cmd(["-js"]).with_network(&network));
    let engine = Container::start(
        machine(&site)
            .with_cmd([
                "cuelight",
                "serve",
                "/service",
                "--listen",
                "0.0.0.0:8620",
                "--nats",
                &nats.address(),
            ])
            .with_ready_conditions(vec![WaitFor::message_on_stderr(" ready")])
            .with_mount(Mount::bind_mount(site.path("").display().to_string(), "/service"))
            .with_mount(Mount::tmpfs_mount("/instance").with_size("16m"))
            .with_network(&network),
    );
    let (peer, url) = (Peer::of(&nats.address()), url_of(&engine));
    let inside = |line: &str| site.run(&format!("docker exec {} sh -c '{line}'", engine.id()));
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
    // Larger than what the store has set aside, so that each needs room.
    let heat = |node: &str| {
        format!(
            r#"{{"event":"cpu.high","nodes":["{node}"],"attributes":{{"{node}":{{"cpu":99}}}},"data":"{}"}}"#,
            "x".repeat(500_000)
        )
    };
    peer.store("ingest", &[], heat("web-1"));
    wait_until("it has run", || site.lines("acts").len() == 1 && acknowledged() == 1);

    assert_has(&inside("cat /dev/zero >/instance/filler").err, "No space left");
    ["web-2", "web-3"].iter().for_each(|node| peer.store("ingest", &[], heat(node)));
    wait_until("it is not ready", || answer(client().get(format!("{url}/readyz"))).0 == 503);
    let post = client().post(format!("{url}/v1/events")).bearer_auth(TOKEN).timeout(Duration::from_secs(30));
    let (code, said) = answer(post.body(heat("web-1")));
    assert_eq!(code, 503, "{said}");
    assert_eq!((acknowledged(), site.lines("acts").len()), (1, 1));

    inside("rm /instance/filler").ok();
    let runs = || {
        columns(&json_lines(&inside("cuelight history --kind run --format json").ok()), &["node", "status"])
    };
    wait_until("the rest has run", || runs() == ["web-1 succeeded", "web-2 succeeded", "web-3 succeeded"]);
    assert_eq!(
        (acknowledged(), site.lines("acts").len(), answer(client().get(format!("{url}/readyz"))).0),
        (3, 3, 200)
    );
}
