//! Several engines on one service. `tests/outside/faults` does the same under load.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats, OLDEST};
use crate::support::peer::Peer;
use crate::support::site::{FLEET, Site, guarded, json_lines};
use crate::support::{assert_has, columns, is_alive, wait_until};

/// Its first attempt on `web-1` goes on until it is killed.
const HANGS: &str = r#"
cd "$SITE"
echo "$CUELIGHT_NODE $CUELIGHT_EPOCH $CUELIGHT_ATTEMPT" >>begun
if [ $CUELIGHT_NODE = web-1 ] && mkdir hung 2>/dev/null; then echo $$ >pid; exec sleep 300; fi
"#;

/// An engine with this instance path and name.
pub fn member(site: &Site, urls: &str, name: &str, flags: &str) -> Engine {
    Engine::serve(site, &format!("--cluster --nats {urls} -p {name} --name {name} {flags}")).when_ready()
}

pub fn status(site: &Site, urls: &str) -> Vec<Value> {
    json_lines(&site.cuelight(&format!("status --nats {urls} --format json")).out)
}

fn history(site: &Site, engine: &str, kind: &str, fields: &[&str]) -> Vec<String> {
    columns(&site.records(&format!("history -p {engine} --kind {kind}")), fields)
}

#[track_caller]
fn send(engine: &Engine, envelope: Value) -> Value {
    let (code, report) = engine.post("/v1/events", &envelope.to_string());
    assert_eq!(code, 202, "{report}");
    report
}

#[test]
fn a_standby_takes_over_with_attributes_windows_cooldowns_approvals_and_queued_runs() {
    let policies = "
    - slow:
        type: cuelight.policies.Guard
        properties: { cooldown: 1 h }
        triggers: { cool: { event: cool, action: [ call_operation: Care.restart ] } }
    - careful:
        type: cuelight.policies.Guard
        properties: { approval: true }
        triggers: { ask: { event: ask, action: [ call_operation: Care.restart ] } }
    - trend:
        type: tosca.policies.Root
        triggers:
          peak:
            event: peak
            condition: event_count(peak, 1h) = 2
            action: [ call_operation: Care.restart ]
";
    let site = Site::new(&(FLEET.to_owned() + &policies[1..]));
    let (_servers, urls) = Nats::cluster();
    site.write("work.sh", HANGS);
    let a = member(&site, &urls, "a", "service.yaml");
    let b = member(&site, &urls, "b", "");
    let outcome = |event: &str, node: &str| {
        send(&b, json!({ "event": event, "nodes": [node] }));
        b.get("/v1/decisions?limit=1").1[0].clone()
    };
    send(&b, json!({ "attributes": { "web-3": { "cpu": 97 } } }));
    assert_eq!(outcome("peak", "web-3")["outcome"], "condition_false");
    assert_eq!(outcome("cool", "web-2")["outcome"], "fired");
    let asked = outcome("ask", "web-2")["run"]["id"].as_str().unwrap().to_owned();
    assert_eq!(
        [outcome("work", "web-1"), outcome("work", "web-1")].map(|it| it["outcome"].clone()),
        ["fired", "fired"]
    );
    wait_until("the first is running", || !site.read("pid").is_empty());
    drop(a);

    assert_eq!(outcome("cool", "web-2")["outcome"], "guarded");
    assert_eq!(outcome("peak", "web-3")["outcome"], "fired");
    assert_eq!(b.get("/v1/nodes/web-3").1["attributes"]["cpu"], 97);
    site.cuelight(&format!("runs approve {asked} -p b")).ok();
    let work = || columns(&site.records("history -p b --kind run --trigger work"), &["status"]);
    // Nobody knows yet that the first one's process is dead.
    assert_eq!(work(), ["interrupted", "queued"]);
    let _a = member(&site, &urls, "a", "");
    wait_until("the queued run has run", || work() == ["interrupted", "succeeded"]);
    assert_eq!(site.lines("begun"), ["web-1 1 1", "web-1 2 1"]);
    assert_eq!(site.lines("acts").len(), 3);
    wait_until("both have the same history", || site.records("history -p a") == site.records("history -p b"));
    assert_has(&site.cuelight("why -p a cool").ok(), "cooldown");
    let copies = |stream| Peer::of(urls.split(',').next().unwrap()).stream(stream).config.num_replicas;
    assert_eq!([copies("cuelight-default"), copies("cuelight_log_default")], [3, 3]);
}

#[test]
fn a_frozen_owner_commits_nothing_and_its_run_follows_on_interrupt() {
    let site = Site::new(&guarded("on_interrupt: retry"));
    let nats = Nats::running(NEWEST);
    site.write("work.sh", HANGS);
    let mut a = member(&site, &nats.url(), "a", "service.yaml");
    let mut b = member(&site, &nats.url(), "b", "");
    send(&a, json!({ "event": "work", "nodes": ["web-1"] }));
    wait_until("it is running", || !site.read("pid").is_empty());
    a.signal(Signal::STOP);
    // Both engines get this one.
    Peer::of(&nats.url()).store("event.work", &[("Cuelight-Node", "web-2")], "");
    b.wait_for_log("owning the service");
    wait_until("the new owner has run it", || site.lines("begun").len() == 2);
    assert!(is_alive(&site.read("pid")));
    a.signal(Signal::CONT);
    a.wait_for_log("another engine has taken over");
    wait_until("the first is tried again", || {
        history(&site, "a", "run", &["status"]) == ["succeeded", "succeeded"]
    });
    assert!(!is_alive(&site.read("pid")));
    assert_eq!(site.lines("begun"), ["web-1 1 1", "web-2 2 1", "web-1 2 2"]);
}

#[test]
fn an_empty_engine_joins_from_a_snapshot_with_the_artifacts_and_the_log_stays_bounded() {
    let site = Site::new("");
    let nats = Nats::running(NEWEST);
    site.write("far/service.yaml", format!("{}{FLEET}", crate::support::site::HEAD));
    site.write("far/log.sh", format!("echo $CUELIGHT_NODE >>{}", site.path("acts").display()));
    let mut a = member(&site, &nats.url(), "a", "far --log-size 1MB");
    let peer = Peer::of(&nats.url());
    // Noise, which makes one commit larger than a NATS message may be.
    let mut random = fastrand::Rng::with_seed(7);
    let mut noise = || json!({ "event": "cpu.high", "data": (0..700_000).map(|_| random.alphanumeric()).collect::<String>() });
    assert_eq!(a.post("/v1/events", &format!("{}\n{}\n{}", noise(), noise(), noise())).0, 202);
    wait_until("the log is cut", || peer.stream("cuelight_log_default").state.bytes < 1_000_000);
    send(&a, json!({ "attributes": { "web-2": { "cpu": 97 } } }));
    site.run("rm -r far").ok();

    let b = member(&site, &nats.url(), "b", "");
    assert_has(&b.log(), "restored the cluster's snapshot");
    assert_eq!(site.records("history -p a"), site.records("history -p b"));
    assert_eq!(b.post("/v1/events", &format!("{}\n{}", noise(), noise())).1["accepted"], 2);
    wait_until("the first owner has run them", || site.lines("acts").len() == 2);
    a.terminate();
    assert_eq!(a.exit_code(), Some(0));
    site.run("rm -r a").ok();
    site.cuelight("notify -p b -e cpu.high --node web-2").ok();
    assert_eq!(site.lines("acts"), ["web-2"; 3]);

    drop(b);
    site.run("rm -r b/artifacts/*").ok();
    let _b = member(&site, &nats.url(), "b", "");
    site.cuelight("notify -p b -e cpu.high --node web-2").ok();
    assert_eq!(site.lines("acts"), ["web-2"; 4]);
}

#[test]
fn a_single_engines_instance_moves_in_and_out_with_nothing_lost() {
    let site = Site::new(&guarded("cooldown: 1 h"));
    let nats = Nats::running(NEWEST);
    let url = nats.url();
    let peer = Peer::of(&nats.url());
    let single = Engine::ready(&site, &format!("-p a --nats {url} --subscribe 'work'"));
    send(
        &single,
        json!({ "event": "work", "nodes": ["web-1"], "attributes": { "web-1": { "note": "kept" } }, "id": "one" }),
    );
    let join =
        |flags: &str| site.cuelight(&format!("serve --listen 127.0.0.1:0 --nats {url} {flags}")).refused();
    assert_has(&join("service.yaml -p c --cluster"), "another live instance");
    wait_until("it has run", || history(&site, "a", "run", &["status"]) == ["succeeded"]);
    drop(single);
    peer.store("event.work", &[("Cuelight-Node", "web-2")], "");

    let mut a = member(&site, &url, "a", "--subscribe work");
    let b = member(&site, &url, "b", "");
    a.terminate();
    a.exit_code();
    assert_eq!(send(&b, json!({ "event": "work", "id": "one" }))["notices"][0]["cause"], "duplicate");
    // The new owner was not told of this subject.
    site.run(&format!(
        "PYTHONPATH='{}' python3 '{}/tests/support/publish.py' {url} work ''",
        crate::support::nats::tool("python").display(),
        crate::support::ROOT
    ))
    .ok();
    let decisions = || history(&site, "b", "decision", &["node", "outcome"]);
    wait_until("all is decided", || decisions().len() == 5);
    assert_eq!(decisions(), ["web-1 fired", "web-2 fired", "web-1 guarded", "web-2 guarded", "web-3 fired"]);

    assert_has(&site.cuelight("notify -p a -e work").refused(), "belongs to a cluster");
    assert_has(&join("-p a"), "belongs to a cluster");
    assert_has(&join("service.yaml -p d"), "a cluster serves the service `default`");
    assert_has(&join("-p d --cluster"), "holds another instance");
    site.cuelight("backup -p b alone").ok();
    site.cuelight("attr set -p alone web-1 cpu 1").ok();
    assert_eq!(site.attribute("-p alone web-1 note"), "kept");
}

#[test]
fn a_standby_takes_events_alerts_and_commands_and_answers_reads() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    let _a = member(&site, &nats.url(), "a", "service.yaml");
    let b = member(&site, &nats.url(), "b", "");
    assert_eq!(b.get("/readyz").0, 200);
    site.cuelight("attr set -p b web-2 cpu 97").ok();
    assert_eq!(site.attribute("-p b web-2 cpu"), "97");
    assert_eq!(b.get("/v1/nodes/web-2").1["attributes"]["cpu"], 97);
    let alert = json!({ "status": "firing", "labels": { "alertname": "cpu.high", "node": "web-2" }, "fingerprint": "f", "startsAt": "2020-01-01T00:00:00Z" });
    let (code, report) =
        b.post("/v1/alertmanager?wait=true", &json!({ "version": "4", "alerts": [alert] }).to_string());
    assert_eq!((code, &report["runs"][0]["status"]), (200, &json!("succeeded")));
    assert_eq!(b.get("/v1/runs").1[0]["id"], report["runs"][0]["id"]);
    assert_eq!(b.post("/v1/events", "{").0, 400);
    assert_eq!(b.post("/v1/pause", r#"{"node":"web-1"}"#).0, 200);
    assert_has(&site.cuelight("pause -p a --list").ok(), "the node web-1");

    site.write("log.sh", "echo edited >>$SITE/acts");
    site.cuelight("notify -p b -e cpu.high --node web-2").ok();
    assert_has(&site.cuelight("reload -p b service.yaml").ok(), "now version 2");
    site.cuelight("notify -p b -e cpu.high --node web-2").ok();
    assert_eq!(site.lines("acts"), ["web-2 Care.restart", "web-2 Care.restart", "edited"]);
    let service = &status(&site, &nats.url())[0];
    assert_eq!(
        [&service["owner"], &service["lag"], &service["standbys"][0]["name"]],
        [&json!("a"), &json!(0), &json!("b")]
    );
}

#[test]
fn only_a_template_that_changed_since_the_engines_last_start_is_reloaded() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    let (start, has_node) = (
        |name| member(&site, &nats.url(), name, "service.yaml"),
        |it: &Engine, node: &str| it.get(&format!("/v1/nodes/{node}")).0 == 200,
    );
    let a = start("a");
    let b = start("b");
    wait_until("it has noted its template", || site.path("b/given").exists());
    drop(b);
    site.write("newer.yaml", site.read("service.yaml").replace("web-3", "web-4"));
    site.cuelight("reload -p a newer.yaml").ok();
    let mut b = start("b");
    b.wait_for_log("the cluster runs another template");
    assert!(has_node(&b, "web-4"));
    drop(b);
    site.write("service.yaml", site.read("service.yaml").replace("web-3", "web-5"));
    let _b = start("b");
    wait_until("the owner has it", || has_node(&a, "web-5"));
}

#[test]
fn a_lost_log_is_not_begun_again_from_a_copy_that_may_be_behind() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    let mut a = member(&site, &nats.url(), "a", "service.yaml");
    site.cuelight("attr set -p a web-1 cpu 5").ok();
    Peer::of(&nats.url()).delete_stream("cuelight_log_default");
    a.wait_for_log("NATS has no log for this instance");
    assert_eq!(a.get("/readyz").0, 503);
    drop(a);
    site.cuelight("backup -p a recovered").ok();
    let _recovered = member(&site, &nats.url(), "recovered", "");
    let b = member(&site, &nats.url(), "b", "");
    assert_eq!(b.get("/v1/nodes/web-1").1["attributes"]["cpu"], 5);
    assert_eq!(status(&site, &nats.url())[0]["epoch"], 2);
}

#[test]
fn a_server_that_is_too_old_is_refused_by_name_and_version() {
    let site = Site::new(FLEET);
    let mut nats = Nats::stopped(OLDEST);
    nats.flags = vec!["-n", "ancient"];
    let mut early = Engine::spawn(&site, &format!("--cluster --nats {} -p early", nats.url()));
    early.wait_for_log("still trying");
    nats.start();
    let said = site
        .cuelight(&format!("serve service.yaml --cluster --listen 127.0.0.1:0 --nats {}", nats.url()))
        .refused();
    assert_eq!(early.exit_code(), Some(1));
    for said in [said, early.log()] {
        assert_has(
            &said,
            &format!("`ancient` on port {} is version 2.9.10; a cluster needs 2.11", nats.port),
        );
    }
}

#[test]
fn the_first_engine_too_runs_a_script_among_only_the_files_that_travel() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    site.write("common.sh", "");
    site.write("work.sh", "set -e; test -e log.sh; . ./common.sh");
    let _engine = member(&site, &nats.url(), "a", "service.yaml");
    assert_has(&site.cuelight("notify -p a -e work --node web-1").refused(), "common.sh: No such file");
    site.write(
        "service.yaml",
        site.read("service.yaml").replace(
            "work: work.sh",
            "work: { implementation: { primary: work.sh, dependencies: [ common.sh, log.sh ] } }",
        ),
    );
    site.run("cuelight reload -p a service.yaml; cuelight notify -p a -e work --node web-1").ok();
}
