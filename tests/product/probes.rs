//! Attributes that the engine finds out by itself.

use axum::http::StatusCode;

use crate::support::engine::Engine;
use crate::support::nats::free_port;
use crate::support::prometheus::prometheus;
use crate::support::receiver::{Receiver, reply};
use crate::support::site::Site;
use crate::support::wait_until;

fn probing(kind: &str, probe: &str) -> Site {
    Site::new(&format!(
        "
node_types: {{ Web: {{ properties: {{ port: {{ type: integer, default: 9 }} }}, attributes: {{ found: {{ type: {kind} }} }} }} }}
topology_template:
  node_templates: {{ a: {{ type: Web }}, b: {{ type: Web }}, c: {{ type: Web }} }}
  policies:
    - look: {{ type: cuelight.policies.Probe, properties: {{ {probe}, every: 500 ms, timeout: 400 ms, attribute: found }} }}
"
    ))
}

#[track_caller]
fn wait_for(site: &Site, values: [&str; 3]) {
    let found = |node| site.query(&format!("if(is_set({node}:found), concat({node}:found), 'unknown')"));
    wait_until(&values.join(" "), || ["a", "b", "c"].map(found) == values);
}

#[test]
fn an_error_a_hang_and_a_closed_port_are_false() {
    let web = Receiver::answering(|request, _| match request.uri.path() {
        "/a" => reply("fine"),
        "/b" => reply(StatusCode::BAD_GATEWAY),
        _ => None,
    });
    let site = probing("boolean", &format!("http: '{}/{{{{ tosca_name }}}}'", web.url));
    let _engine = Engine::ready(&site, "");
    wait_for(&site, ["true", "false", "false"]);
    let site = probing("boolean", "tcp: '127.0.0.1:{{ port }}'");
    site.replace("default: 9", &format!("default: {}", free_port()));
    site.replace(
        "b: { type: Web",
        &format!("b: {{ type: Web, properties: {{ port: {} }}", web.url.rsplit(':').next().unwrap()),
    );
    let _engine = Engine::ready(&site, "");
    wait_for(&site, ["false", "true", "false"]);
}

#[test]
fn one_query_serves_all_targets_and_no_data_is_unknown() {
    let port = free_port();
    let exporter = Receiver::answering(|_, _| reply("load{node=\"a\"} 0.5\nload{node=\"b\"} 2.5\n"));
    let site = probing("float", &format!("prometheus: {{ url: 'http://127.0.0.1:{port}', query: load }}"));
    let target = exporter.url.replace("http://", "");
    site.write("prometheus.yml", format!("scrape_configs: [ {{ job_name: web, scrape_interval: 500ms, static_configs: [ targets: [ '{target}' ] ] }} ]"));
    let server = prometheus(&site, port);
    let _engine = Engine::ready(&site, "");
    wait_for(&site, ["0.5", "2.5", "unknown"]);
    drop(server);
    wait_for(&site, ["unknown"; 3]);
}
