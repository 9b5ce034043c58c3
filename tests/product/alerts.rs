//! The webhooks of Alertmanager and Grafana.

use ring::hmac;
use serde_json::{Value, json};

use crate::support::alerts::{alert, group, resolved};
use crate::support::engine::Engine;
use crate::support::site::{FLEET, Site, guarded};
use crate::support::{assert_has, columns};

/// The node and outcome of each decision, and then the cause of each notice.
fn send(engine: &Engine, alerts: &[Value]) -> Vec<String> {
    let (status, report) = engine.post("/v1/alertmanager?wait=true", &group(alerts));
    assert_eq!(status, 200, "{report}");
    let list = |key: &str, fields| columns(report[key].as_array().unwrap(), fields);
    [list("decisions", &["node", "outcome"]), list("notices", &["cause"])].concat()
}

#[test]
fn a_repeat_fires_only_where_the_alert_has_not_even_after_a_crash() {
    let site = Site::new(FLEET);
    let engine = Engine::ready(&site, "");
    let alerts = [alert("cpu.high", "node", "web-1"), alert("cpu.high", "node", "web-2")];
    site.cuelight("attr set web-1 cpu 99").ok();
    assert_eq!(send(&engine, &alerts), ["web-1 fired", "web-2 condition_unknown"]);
    drop(engine);
    let engine = Engine::ready(&site, "");
    site.cuelight("attr set web-2 cpu 99").ok();
    assert_eq!(send(&engine, &alerts), ["web-2 fired", "duplicate"]);
    let mut later = alerts[0].clone();
    later["startsAt"] = "2020-01-01T01:00:00.5+01:00".into();
    assert_eq!(send(&engine, &[later.clone()]), ["duplicate"]);
    later["startsAt"] = "2020-01-02T00:00:00Z".into();
    assert_eq!(send(&engine, &[later]), ["web-1 fired"]);
}

#[test]
fn an_alert_finds_its_nodes_by_name_or_address_and_never_spreads() {
    let site = Site::new(
        "
topology_template:
  node_templates:
    one: { type: Compute, attributes: { private_address: 10.0.0.1, public_address: One.example } }
    app: { type: SoftwareComponent, requirements: [ host: one ] }
    six: { type: Compute, attributes: { private_address: 'fd00::6' } }
    left: { type: Compute, attributes: { private_address: 10.0.0.2 } }
    right: { type: Compute, attributes: { private_address: 10.0.0.2 } }
  policies:
    - all: { type: tosca.policies.Root, triggers: { it: { event: Down, action: [] } } }
    - single: { type: tosca.policies.Root, targets: [ app ], triggers: { it: { event: Slow, action: [] } } }
    - wide: { type: cuelight.policies.Guard, properties: { fan_out: true }, targets: [ left, right ], triggers: { it: { event: Wide, action: [] } } }
",
    );
    let engine = Engine::ready(&site, "--node-label machine");
    for (name, label, value, expected) in [
        ("Down", "machine", "one", "one fired"),
        ("Down", "instance", "10.0.0.1:9100", "one fired, app fired"),
        ("Down", "instance", "https://one.example/health", "one fired, app fired"),
        ("Down", "instance", "[fd00:0::6]:9100", "six fired"),
        ("Down", "instance", "left:9100", "left fired"),
        ("Down", "instance", "10.0.0.2:9100", "ambiguous_node"),
        ("Down", "machine", "stranger", "unknown_node"),
        ("Slow", "machine", "stranger", "unknown_node"),
        ("Down", "node", "one", "one guarded, app guarded, six guarded, left guarded, right guarded"),
        ("Slow", "job", "any", "app fired"),
        ("Wide", "job", "any", "left fired, right fired"),
    ] {
        assert_eq!(send(&engine, &[alert(name, label, value)]).join(", "), expected, "{value}");
    }
    site.cuelight("attr set right private_address 10.0.0.3").ok();
    assert_eq!(send(&engine, &[alert("Down", "instance", "10.0.0.3:1")]), ["right fired"]);
}

#[test]
fn a_resolved_alert_cancels_its_approval() {
    let site = Site::new(&guarded("approval: true"));
    let engine = Engine::ready(&site, "");
    let alerts = [alert("work", "node", "web-1"), alert("work", "node", "web-2")];
    assert_eq!(send(&engine, &alerts), ["web-1 awaiting_approval", "web-2 awaiting_approval"]);
    assert_eq!(send(&engine, &[resolved(alerts[0].clone()), alerts[1].clone()]), ["no_trigger", "duplicate"]);
    assert_eq!(columns(&site.history("run"), &["status"]), ["cancelled", "queued"]);
}

#[test]
fn a_bad_alert_drops_no_other() {
    let site = Site::new(FLEET);
    site.write("work.sh", "cp $CUELIGHT_EVENT_FILE data");
    let engine = Engine::ready(&site, "");
    let good = alert("work", "node", "web-1");
    let alerts = [json!(7), json!({ "status": "firing", "labels": {} }), good.clone()];
    assert_eq!(send(&engine, &alerts), ["web-1 fired", "malformed", "malformed"]);
    assert_eq!(site.read("data"), good.to_string());
    let (status, report) = engine.post("/v1/alertmanager", r#"{"alerts": 1}"#);
    assert_eq!(status, 400);
    assert_has(report["error"].as_str().unwrap(), "no group of alerts");
    let cut = engine
        .post("/v1/alertmanager", &group(&[good]).replace("\"truncatedAlerts\":0", "\"truncatedAlerts\":4"));
    assert_eq!((cut.0, &cut.1["notices"][1]["cause"]), (202, &json!("truncated")));
}

#[test]
fn grafanas_signature_is_checked() {
    let site = Site::new(FLEET);
    site.write("secret", "\u{feff}shared\r\n");
    let engine = Engine::ready(&site, "--grafana-secret-file secret");
    let body = group(&[alert("work", "node", "web-1")]);
    let sign =
        |text: &str| hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"shared"), text.as_bytes()));
    let post = |signed: &str, time: Option<&str>| {
        let signature = sign(signed);
        let headers: Vec<_> = [("X-Grafana-Alerting-Signature", &*signature)]
            .into_iter()
            .chain(time.map(|it| ("X-Grafana-Alerting-Timestamp", it)))
            .collect();
        engine.post_with("/v1/grafana", &headers, &body).0
    };
    assert_eq!(
        [engine.post("/v1/grafana", &body).0, post("other", None), post(&format!("1:{body}"), Some("1"))],
        [401; 3]
    );
    assert!(site.history("run").is_empty());
    let now = jiff::Timestamp::now().as_second().to_string();
    assert_eq!([post(&body, None), post(&format!("{now}:{body}"), Some(&now))], [202; 2]);
    assert_eq!(site.history("run").len(), 1);
}

#[test]
fn an_alert_that_begins_again_acts_again_and_a_late_copy_does_not() {
    let site = Site::new(FLEET);
    let step = |after, status, expected| {
        let alert = format!(
            "{{ name: work, labels: {{ node: web-1 }}, startsAt: '2030-01-01T00:00:00Z', status: {status} }}"
        );
        format!("{{ after: {after}, alert: {alert}, expect: [ {expected} ] }}")
    };
    let steps = [
        step("1s", "firing", "node: web-1"),
        step("1m", "resolved", ""),
        step("2s", "firing", "notice: duplicate"),
        step("30m", "firing", "node: web-1"),
        step("1m", "firing", "notice: duplicate"),
    ];
    site.write(
        "a.test.yaml",
        format!("tests: [ {{ name: again, strict: true, steps: [ {} ] }} ]", steps.join(", ")),
    );
    site.cuelight("test").ok();
}
