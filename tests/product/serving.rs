//! `serve` with nothing but itself: HTTP, commands through the engine, and stopping.

use crate::support::engine::Engine;
use crate::support::site::{FLEET, Site, json_lines};
use crate::support::{assert_has, columns, is_alive, wait_until};

#[test]
fn an_envelope_over_http_is_stored_once_and_acted_on() {
    let site = Site::new(FLEET);
    let engine = Engine::ready(&site, "");
    assert_eq!([engine.get("/healthz").0, engine.get("/readyz").0], [200, 200]);
    let envelope = r#"{"event":"cpu.high","attributes":{"web-2":{"cpu":"97"}},"id":"a1"}"#;
    assert_eq!(engine.post("/v1/events?wait=true", envelope).0, 200);
    assert_eq!(site.lines("acts"), ["web-2 Care.restart"]);
    assert_eq!(engine.get("/v1/nodes").1[1]["attributes"]["cpu"], 97);

    drop(engine);
    let (status, report) = Engine::ready(&site, "").post("/v1/events", envelope);
    assert_eq!((status, report["notices"][0]["cause"].as_str()), (202, Some("duplicate")));
    assert_eq!(site.history("run").len(), 1);
}

#[test]
fn commands_go_through_the_running_engine() {
    let site = Site::new(FLEET);
    let engine = Engine::ready(&site, "");
    site.cuelight("attr set web-3 cpu 99").ok();
    assert_eq!(engine.get("/v1/nodes").1[2]["attributes"]["cpu"], 99);
    assert_eq!(columns(&site.records("notify -e cpu.high --node web-3"), &["outcome"]), ["fired"]);
    assert_has(&site.cuelight("serve --listen 127.0.0.1:0").refused(), "another process owns");
}

#[test]
fn the_sidecar_sends_over_http_or_to_the_instance_path() {
    let site = Site::new(FLEET);
    let engine = Engine::ready(&site, "");
    let url = engine.url();
    assert_eq!(site.run(&format!("CUELIGHT_URL={url} notify -p elsewhere --set web-1.cpu=95")).ok(), "");
    for route in [format!("--url {url}"), String::new()] {
        let printed = site.run(&format!("notify {route} -e cpu.high --node web-1 --wait --format json")).ok();
        assert_eq!(json_lines(&printed)[0]["run"]["status"], "succeeded");
    }
    drop(engine);
    assert_has(&site.run(&format!("notify --url {url} -e cpu.high")).refused(), "cannot reach");
}

#[test]
fn sigterm_lets_a_running_operation_finish_and_keeps_the_queue() {
    let site = Site::new(FLEET);
    site.write("work.sh", "echo $CUELIGHT_NODE >>begun; until [ -e go ]; do sleep 0.02; done");
    let mut engine = Engine::ready(&site, "--workers 1");
    engine.post("/v1/events", r#"{"event":"work","nodes":["web-1","web-2"]}"#);
    wait_until("it has begun", || site.path("begun").exists());
    engine.terminate();
    wait_until("events are refused", || engine.post("/v1/events", r#"{"event":"other"}"#).0 == 503);
    site.write("go", "");
    assert_eq!(engine.exit_code(), Some(0));
    assert_eq!(columns(&site.history("run"), &["status"]), ["succeeded", "queued"]);
    let _engine = Engine::ready(&site, "");
    wait_until("the second has run", || site.lines("begun") == ["web-1", "web-2"]);
}

#[test]
fn after_the_grace_time_an_operation_is_interrupted() {
    let site = Site::new(FLEET);
    site.write("work.sh", "echo $$ >pid; sleep 100");
    let mut engine = Engine::ready(&site, "--grace 200ms");
    engine.post("/v1/events", r#"{"event":"work","nodes":["web-1"]}"#);
    wait_until("it has begun", || site.read("pid").ends_with('\n'));
    engine.terminate();
    assert_eq!(engine.exit_code(), Some(0));
    assert!(!is_alive(&site.read("pid")));
    assert_eq!(columns(&site.history("run"), &["status"]), ["interrupted"]);
}

#[test]
fn a_changed_template_keeps_attributes_and_adopts_new_nodes() {
    let site = Site::adopted(FLEET);
    site.cuelight("attr set web-1 cpu 99").ok();
    site.write("service.yaml", site.read("service.yaml").replace("web-3", "web-4"));
    let _engine = Engine::ready(&site, "");
    assert_eq!([site.attribute("web-1 cpu"), site.attribute("web-4 state")], ["99", "started"]);
    site.cuelight("attr get web-3").refused();
}
