//! The Dockerfile and docker-compose.yml, on the images of `scripts/build-stand-in-images`.

use std::sync::LazyLock;

use testcontainers::core::{Mount, WaitFor};
use testcontainers::runners::AsyncRunner;
use testcontainers::{GenericImage, ImageExt};

use crate::support::nats::free_port;
use crate::support::peer::Peer;
use crate::support::site::{Ran, Site, json_lines};
use crate::support::{ROOT, RUNTIME, columns, wait_until};

const NATS_IMAGE: &str = "cuelight-stand-in-nats";

/// Built once, by Compose, as a user's would be.
static ENGINE_IMAGE: LazyLock<&str> = LazyLock::new(|| {
    Compose::new().run("build engine").ok();
    "cuelight-under-test"
});

struct Compose {
    site: Site,
    /// Of the NATS servers, and of Prometheus.
    ports: [u16; 4],
}

impl Compose {
    fn new() -> Self {
        Self { site: Site::new(""), ports: [(); 4].map(|()| free_port()) }
    }

    fn run(&self, arguments: &str) -> Ran {
        let [port, second, third, prometheus_port] = self.ports;
        self.site.run(&format!(
            "NATS_1_PORT={port} NATS_2_PORT={second} NATS_3_PORT={third} NATS_IMAGE={NATS_IMAGE} BUILD_IMAGE=cuelight-stand-in-build RUNTIME_IMAGE=cuelight-stand-in-runtime \
             ENGINE_IMAGE=cuelight-under-test PROFILE=dev NATS_PORT={port} PROMETHEUS_PORT={prometheus_port} \
             PROMETHEUS_IMAGE=cuelight-stand-in-prometheus ALERTMANAGER_IMAGE=cuelight-stand-in-alertmanager \
             docker-compose -f '{ROOT}/docker-compose.yml' -p cuelight-test-{port} {arguments}"
        ))
    }
}

impl Drop for Compose {
    fn drop(&mut self) {
        self.run("--profile cluster down --volumes --timeout 1");
    }
}

#[test]
fn compose_brings_up_monitoring_and_an_engine_that_restarts_a_killed_server() {
    LazyLock::force(&ENGINE_IMAGE);
    let compose = Compose::new();
    compose.run("up -d").ok();
    wait_until("the engine is ready", || compose.run("logs engine").ok().contains(" ready"));
    let inside = |line: &str| compose.run(&format!("exec -T engine sh -c '{line}'"));
    let pids = || ["web-1", "web-2"].map(|node| inside(&format!("cuelight attr get {node} pid")).ok());
    let before = pids();
    inside(&format!("kill -9 {}", before[0])).ok();

    let history = || json_lines(&inside("cuelight history -f json").ok());
    wait_until("the alert is resolved", || history().iter().any(|it| it["trigger"] == "recovered"));
    let decisions: Vec<_> = history().into_iter().filter(|it| it["kind"] == "decision").collect();
    assert_eq!(
        columns(&decisions, &["event", "node", "outcome", "by"]),
        ["TargetDown web-1 fired alertmanager", "TargetDown.resolved web-1 fired alertmanager"]
    );
    let after = pids();
    assert!(after[0] != before[0] && after[1] == before[1], "{before:?} {after:?}");

    let send =
        format!("notify --nats 127.0.0.1:{} -e TargetDown --node web-2 --wait -f json", compose.ports[0]);
    assert_eq!(json_lines(&compose.site.run(&send).ok())[0]["run"]["status"], "succeeded");
}

#[test]
fn the_cluster_profile_goes_on_without_an_engine_and_a_server() {
    LazyLock::force(&ENGINE_IMAGE);
    let compose = Compose::new();
    let run = |arguments: &str| compose.run(&format!("--profile cluster {arguments}"));
    run("up -d engine-1 engine-2 engine-3").ok();
    let mut key = String::new();
    wait_until("there is a key", || {
        key = run("exec -T engine-1 cat /tokens/cluster-key").out;
        !key.is_empty()
    });
    compose.site.write("key", key);
    let status = || {
        json_lines(
            &compose
                .site
                .cuelight(&format!(
                    "status --nats 127.0.0.1:{} --cluster-key-file key -f json",
                    compose.ports[0]
                ))
                .out,
        )
        .pop()
    };
    let ready = |it: &serde_json::Value| {
        it["standbys"].as_array().unwrap().iter().filter(|it| it["ready"] == true).count()
    };
    wait_until("two stand by", || status().is_some_and(|it| ready(&it) == 2));
    let before = status().unwrap()["owner"].as_str().unwrap().to_owned();
    run(&format!("kill {} nats-3", before.split(':').next().unwrap())).ok();
    wait_until("another owns it", || {
        status().is_some_and(|it| it["owner"].as_str().is_some_and(|it| it != before))
    });
    // The id makes it safe to send again while NATS elects the stream's leader.
    let send =
        format!("notify --nats 127.0.0.1:{} -e cpu.checked --set web-1.cpu=97 --id one", compose.ports[0]);
    wait_until("NATS has the event", || compose.site.run(&send).code == Some(0));
    wait_until("it has run", || run("logs").ok().contains("status=succeeded"));
}

#[test]
fn an_event_outlives_a_restart_of_both_containers() {
    let image = *ENGINE_IMAGE;
    let network = format!("cuelight-test-{}", std::process::id());
    let nats = GenericImage::new(NATS_IMAGE, "latest")
        .with_wait_for(WaitFor::message_on_stderr("Server is ready"))
        .with_cmd(["-js", "-sd", "/data"])
        .with_container_name(&network)
        .with_network(&network);
    let engine = GenericImage::new(image, "latest")
        .with_wait_for(WaitFor::message_on_stderr(" ready"))
        .with_cmd(["serve", "/service/service.yaml", "--nats", &network])
        .with_mount(Mount::bind_mount(format!("{ROOT}/policies/quickstart"), "/service"))
        .with_network(&network);
    RUNTIME.block_on(async {
        let nats = nats.start().await.unwrap();
        let engine = engine.start().await.unwrap();
        engine.stop_with_timeout(Some(0)).await.unwrap();
        let address = nats.get_bridge_ip_address().await.unwrap().to_string();
        let event = r#"{"event":"health.checked","nodes":["green"],"attributes":{"green":{"alive":false}}}"#;
        tokio::task::block_in_place(|| Peer::of(&address).store("ingest", &[], event));
        nats.stop_with_timeout(Some(0)).await.unwrap();
        engine.start().await.unwrap();
        nats.start().await.unwrap();

        let site = Site::new("");
        let history = format!("docker exec {} cuelight history -f json", engine.id());
        wait_until("the event has run once", || {
            let runs: Vec<_> =
                json_lines(&site.run(&history).ok()).into_iter().filter(|it| it["kind"] == "run").collect();
            columns(&runs, &["node", "status"]) == ["green succeeded"]
        });
    });
}
