//! An event reaches the nodes that it names, and nothing when those cannot be read.

use crate::jetstream::flag;
use crate::support::alerts::{alert, group};
use crate::support::engine::{Engine, answer, client};
use crate::support::nats::{NEWEST, Nats, free_port};
use crate::support::peer::Peer;
use crate::support::site::{FLEET, Site};
use crate::support::{RUNTIME, assert_has, columns, wait_until};

fn run_nodes(site: &Site) -> Vec<String> {
    columns(&site.history("run"), &["node"])
}

#[test]
fn a_faulty_header_and_a_cut_cloud_event_reach_nothing() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    let _engine = Engine::ready(&site, &flag(&nats));
    let peer = Peer::of(&nats.url());
    peer.store("event.work", &[("Cuelight-Nodes", "web-1")], "");
    peer.store("event.work", &[("Cuelight-Dry-Run", "perhaps")], "");
    peer.store("event.work", &[], r#"{"specversion":"1.0","type":"work","subject":"web-1","id":"#);
    peer.store("event.work", &[("KV-Operation", "DEL")], "");
    let with_id =
        |dry_run| [("Cuelight-Node", "web-2"), ("Cuelight-Dry-Run", dry_run), ("Nats-Msg-Id", "one")];
    peer.store("event.work", &with_id("true"), "");
    std::thread::sleep(std::time::Duration::from_millis(500));
    peer.store("event.work", &with_id("False"), "");
    wait_until("the last one has run", || !run_nodes(&site).is_empty());
    assert_eq!(run_nodes(&site), ["web-2"]);
    assert_eq!(columns(&site.history("notice"), &["cause"]), ["malformed"; 3]);
}

#[test]
fn the_marker_for_an_expired_message_is_no_event() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    let peer = Peer::of(&nats.url());
    let config = r#"{"name":"own","subjects":["cuelight.default.event.>","cuelight.default.attr.>","cuelight.default.ingest"],
        "max_age":1000000000,"allow_msg_ttl":true,"allow_rollup_hdrs":true,"subject_delete_marker_ttl":60000000000}"#;
    RUNTIME.block_on(peer.0.request("$JS.API.STREAM.CREATE.own", config.into())).unwrap();
    let _engine = Engine::ready(&site, &format!("{} --stream own", flag(&nats)));
    peer.store("event.work", &[("Cuelight-Node", "web-1")], "");
    wait_until("the server has left its marker", || peer.stream("own").state.last_sequence == 2);
    peer.store("event.work", &[("Cuelight-Node", "web-3")], "");
    wait_until("the last one has run", || run_nodes(&site).len() > 1);
    assert_eq!(run_nodes(&site), ["web-1", "web-3"]);
}

#[test]
fn a_subject_that_cannot_be_read_names_no_node() {
    let site = Site::new(FLEET);
    let engine = Engine::ready(&site, "");
    for (id, subjects) in [("1", &[&b"w\xe9b-1"[..]][..]), ("2", &[b"web-1", b"web-2"])] {
        let request = client().post(engine.url() + "/v1/events?wait=true");
        let headers = [("ce-specversion", "1.0"), ("ce-type", "work"), ("ce-source", "/a"), ("ce-id", id)];
        let request = headers.into_iter().fold(request, |it, (name, value)| it.header(name, value));
        let (_, report) =
            answer(subjects.iter().fold(request, |it, subject| it.header("ce-subject", *subject)));
        assert_has(&report.to_string(), "unknown_node");
    }
    assert_eq!(run_nodes(&site), [""; 0]);
}

#[test]
fn an_alert_names_its_host_as_dns_does() {
    let site = Site::new(
        "
topology_template:
  node_templates:
    db.example: { type: Compute }
    Twin: { type: Compute }
    twin: { type: Compute }
    web: { type: Compute, attributes: { private_address: 'Web.Example.:2222' } }
    tunnel: { type: Compute, attributes: { private_address: 127.0.0.1 }, metadata: { cuelight.ssh_port: '2200' } }
  policies: [ p: { type: tosca.policies.Root, triggers: { t: { event: Down, action: [] } } } ]",
    );
    let engine = Engine::ready(&site, "");
    for (instance, reached) in [
        ("DB.example.:9100", "db.example"),
        ("https://web.example/health", "web"),
        ("twin:9100", "twin"),
        ("TWIN:9100", "ambiguous_node"),
        ("127.0.0.1:9100", "unknown_node"),
    ] {
        let (_, report) =
            engine.post("/v1/alertmanager?wait=true", &group(&[alert("Down", "instance", instance)]));
        let list = |key: &str, field| columns(report[key].as_array().unwrap(), &[field]);
        assert_eq!([list("decisions", "node"), list("notices", "cause")].concat(), [reached]);
    }
    assert_has(&site.cuelight("why 127.0.0.1").ok(), "no node has the name or address");
    assert_has(&site.cuelight("why wbe").ok(), "no node or trigger is named `wbe`");
}

#[test]
fn localhost_with_a_port_is_not_this_machine() {
    let port = free_port();
    for node in [
        format!("metadata: {{ cuelight.ssh_port: '{port}' }}"),
        format!("attributes: {{ private_address: 'localhost:{port}' }}"),
    ] {
        let site = Site::adopted(
            &FLEET.replace("web-1: { type: Server", &format!("web-1: {{ type: Server, {node}")),
        );
        let said = site.cuelight("notify -e cpu.high --node web-1 --set web-1.cpu=99").refused();
        assert_has(&said, &format!("port {port}"));
        assert_eq!(site.read("acts"), "");
    }
}

#[test]
fn empty_targets_reach_nothing() {
    for targets in ["targets: []", "targets:"] {
        let site =
            Site::new(&FLEET.replace("        triggers:", &format!("        {targets}\n        triggers:")));
        assert!(site.replay(r#"{"event":"work"} {"event":"work","nodes":["web-1"]}"#).is_empty());
        assert_has(&site.problems(), "warning");
    }
}
