//! What the engine says of itself, and what still gets through under load.

use std::io::Write;
use std::net::TcpStream;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use crate::support::alerts::{alert, group};
use crate::support::engine::{Engine, answer, client};
use crate::support::site::{FLEET, Site};
use crate::support::{RUNTIME, assert_has, columns, wait_until};

const WORK: &str = r#"{"event":"work","nodes":["web-1"]}"#;

fn metrics(engine: &Engine) -> String {
    RUNTIME.block_on(async { client().get(engine.url() + "/metrics").send().await?.text().await }).unwrap()
}

fn connect(engine: &Engine) -> TcpStream {
    TcpStream::connect(engine.url().trim_start_matches("http://")).unwrap()
}

#[test]
fn each_refusal_leaves_one_counted_notice_and_a_metric() {
    let site = Site::new(FLEET);
    site.write("tokens", "app:ingest+read:a-very-secret-token");
    let engine = Engine::ready(&site, "--tokens tokens");
    let token = [("authorization", "Bearer a-very-secret-token")];
    assert_eq!([(); 3].map(|()| engine.post("/v1/events", WORK).0), [401; 3]);
    assert_eq!(engine.post_with("/v1/event", &token, WORK).0, 404);
    assert_eq!(engine.post_with("/v1/events", &[token[0], ("content-encoding", "br")], WORK).0, 415);
    let counted = || {
        let mut notices = columns(&site.history("notice"), &["cause", "count"]);
        notices.sort();
        notices
    };
    wait_until("all are noted", || counted() == ["refused 1", "refused 1", "refused 3"]);
    let request = client().get(engine.url() + "/metrics").header(token[0].0, token[0].1);
    let metrics = RUNTIME.block_on(async { request.send().await?.text().await }).unwrap();
    assert_has(&metrics, "cuelight_notices_total{cause=\"refused\"} 5");
    assert!(site.records("replay").is_empty());
}

#[test]
fn an_engine_that_would_not_act_is_not_ready() {
    let site = Site::new(FLEET);
    let engine = Engine::ready(&site, "");
    assert_eq!(engine.get("/readyz").0, 200);
    site.cuelight("undeploy").ok();
    assert_eq!(engine.get("/readyz"), (503, json!({ "error": "the service is not deployed" })));
    assert_has(&metrics(&engine), "cuelight_ready 0");
    site.cuelight("deploy --adopt").ok();
    assert_eq!(engine.get("/readyz").0, 200);
}

#[test]
fn a_step_that_lacks_room_waits_and_the_engine_is_not_ready() {
    let site = Site::new(FLEET);
    site.write("work.sh", "echo ran >>acts");
    let engine = Engine::ready(&site, "");
    let mut posting = connect(&engine);

    let mut answered = |head: &str, body: &str| {
        write!(posting, "{head} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            .unwrap();
        let mut answer = [0; 4096];
        let length = std::io::Read::read(&mut posting, &mut answer).unwrap();
        String::from_utf8_lossy(&answer[..length]).into_owned()
    };
    assert_has(&answered("GET /readyz", ""), "200");
    // By this answer it has looked for further connections, which it cannot do with no file to spare.
    assert_has(&answered("GET /healthz", ""), "200");
    engine.limit_open_files(3);
    assert_has(&answered("POST /v1/events", WORK), "202");
    wait_until("it says so", || answered("GET /readyz", "").contains("operations cannot start"));
    engine.limit_open_files(1024);
    wait_until("the step has run", || site.read("acts") == "ran\n");
    assert_eq!(engine.get("/readyz").0, 200);
}

#[test]
fn operations_start_while_clients_hold_more_connections_than_there_are_files() {
    let site = Site::new(FLEET);
    let engine = Engine::run(&site, "ulimit -n 256; exec cuelight serve service.yaml --listen 127.0.0.1:0")
        .when_ready();
    let _idle: Vec<TcpStream> = (0..300).map(|_| connect(&engine)).collect();
    let (_, report) = engine.post("/v1/events?wait=true", r#"{"event":"work"}"#);
    assert_eq!(columns(report["runs"].as_array().unwrap(), &["status"]), ["succeeded"; 3]);
}

#[test]
fn a_pause_and_a_probe_pass_senders_that_wait() {
    let site = Site::new(FLEET);
    site.write("work.sh", "sleep 300");
    let engine = Engine::ready(&site, "");
    let wait = |_| {
        let mut stream = connect(&engine);
        let head = format!(
            "POST /v1/events?wait=true HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}",
            WORK.len()
        );
        write!(stream, "{head}\r\n\r\n{WORK}").unwrap();
        stream
    };
    let _waiters: Vec<TcpStream> = (0..450).map(wait).collect();
    wait_until("the last are turned away", || {
        metrics(&engine).contains("cuelight_refused_requests_total{code=\"503\"}")
    });
    assert_eq!(
        [engine.post("/v1/pause", "").0, engine.get("/healthz").0, engine.post("/v1/events", WORK).0],
        [200, 200, 202]
    );
}

#[test]
fn grafana_waits_for_room_where_alertmanager_is_told_to_come_back() {
    let site = Site::new(&FLEET.replace("      Care:", "      Standard: { create: slow.sh }\n      Care:"));
    site.write("slow.sh", "touch begun; until [ -e done ]; do sleep 0.1; done");
    let engine = Engine::spawn(&site, "--deploy");
    wait_until("it deploys", || site.path("begun").exists() && engine.log().contains("listening on"));
    let alerts = group(&[alert("work", "node", "web-1")]);
    let grafana = RUNTIME.spawn(client().post(engine.url() + "/v1/grafana").body(alerts.clone()).send());
    assert_eq!(engine.post("/v1/alertmanager", &alerts).0, 503);
    assert!(!grafana.is_finished());
    site.write("done", "");
    assert_eq!(RUNTIME.block_on(grafana).unwrap().unwrap().status(), 202);
}

#[test]
fn a_group_of_ten_thousand_alerts_is_taken_plain_or_compressed() {
    let site = Site::new(FLEET);
    let engine = Engine::ready(&site, "");
    let large = |last: &str| {
        let mut alerts: Vec<_> =
            (0..10_000).map(|it| alert("other", "disk", &format!("{it:01000}"))).collect();
        alerts.push(alert("work", "node", last));
        group(&alerts)
    };
    assert_eq!(engine.post("/v1/alertmanager?wait=true", &large("web-1")).0, 200);
    let compressed = |path: &str, body: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(body).unwrap();
        answer(
            client()
                .post(engine.url() + path)
                .header("content-encoding", "gzip")
                .body(encoder.finish().unwrap()),
        )
        .0
    };
    assert_eq!(compressed("/v1/alertmanager?wait=true", large("web-2").as_bytes()), 200);
    assert_eq!(compressed("/v1/events", &vec![b' '; 9 << 20]), 413);
    assert_eq!(columns(&site.history("run"), &["node"]), ["web-1", "web-2"]);
}
