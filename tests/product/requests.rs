//! The activities `http` and `request`.

use axum::http::StatusCode;
use serde_json::json;

use crate::channels::HOSTILE;
use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats};
use crate::support::peer::Peer;
use crate::support::receiver::{Receiver, reply};
use crate::support::site::{FLEET, Site};
use crate::support::{assert_has, columns, wait_until};

fn calling(activity: &str) -> Site {
    let site = Site::new(&format!(
        "
node_types: {{ Web: {{ attributes: {{ ticket: {{ type: integer }} }} }} }}
topology_template:
  inputs: {{ token: {{ type: string, default: hush-hush, metadata: {{ cuelight.sensitive: true }} }} }}
  node_templates: {{ web: {{ type: Web }} }}
  policies: [ care: {{ type: tosca.policies.Root, triggers: {{ call: {{ event: call, action: [ {activity} ] }} }} }} ]
"
    ));
    site.write(
        "event.json",
        json!({ "event": "call", "data": { "text": HOSTILE, "line": "a\"<b>", "size": 3 } }).to_string(),
    );
    site
}

/// The run's status and reason.
fn outcome(activity: &str, variables: &str) -> String {
    let site = calling(activity);
    site.write("data.json", json!({ "text": HOSTILE, "dots": ".." }).to_string());
    site.run(&format!(
        "cuelight deploy service.yaml --adopt; {variables} cuelight notify -e call -n data.json"
    ));
    assert!(!site.cuelight("history --format json").ok().contains("hush"));
    columns(&site.records("runs"), &["status", "reason"]).join("")
}

#[test]
fn event_text_stays_text_in_an_address_a_header_and_a_body() {
    let api = Receiver::answering(|_, _| reply(r#"{"id":7}"#));
    let site = calling(&format!(
        r#"http: {{ url: '{}/a/{{{{ event:text }}}}?q={{{{ event:text }}}}', method: PUT,
          headers: {{ X-Line: '{{{{ event:line }}}}', Authorization: 'Bearer {{{{ get_input(token) }}}}' }},
          json: {{ text: 'is {{{{ event:text }}}}', size: '{{{{ event:size }}}}' }}, outputs: {{ ticket: 'response:body.id' }} }}"#,
        api.url
    ));
    let engine = Engine::ready(&site, "");
    engine.post("/v1/events?wait=true", &site.read("event.json"));
    let request = api.all().remove(0);
    let decoded = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8().unwrap().into_owned();
    assert_eq!(request.uri.path().split('/').map(decoded).collect::<Vec<_>>(), ["", "a", HOSTILE]);
    assert_eq!(
        request.uri.query().unwrap().split('&').map(decoded).collect::<Vec<_>>(),
        [format!("q={HOSTILE}")]
    );
    assert_eq!(
        (request.method.as_str(), request.json()),
        ("PUT", json!({ "text": format!("is {HOSTILE}"), "size": 3 }))
    );
    assert_eq!(
        [&request.headers["x-line"], &request.headers["authorization"]],
        ["a\"<b>", "Bearer hush-hush"]
    );
    assert!(request.headers.contains_key("idempotency-key"));
    assert_eq!(site.attribute("web ticket"), "7");
    assert!(!(site.cuelight("history --format json").ok() + &engine.log()).contains("hush"));
    assert_has(&calling("http: { url: 'http://{{ event:text }}/' }").problems(), "host");
}

#[test]
fn each_failure_says_why_and_nothing_is_sent_twice_or_to_another_host() {
    let other = Receiver::taking_all();
    let elsewhere = other.url.clone();
    let api = Receiver::answering(move |request, _| match request.uri.path() {
        "/slow" => None,
        "/large" => reply("x".repeat(2 << 20)),
        "/moved" => reply(axum::response::Redirect::temporary(&elsewhere)),
        "/echo" => reply((StatusCode::FORBIDDEN, format!("bad {:?}", request.headers["authorization"]))),
        _ => reply(r#"{"ok":false}"#),
    });
    let call = |path: &str, more: &str| {
        outcome(
            &format!(
                "http: {{ url: '{}/{path}', headers: {{ Authorization: '{{{{ get_input(token) }}}}' }}, {more} }}",
                api.url
            ),
            "",
        )
    };
    assert_has(&call("slow", "timeout: 300 ms"), "timed_out");
    assert_has(&call("large", "expect: 'response:body.ok'"), "limit");
    assert_has(&call("moved", ""), "307");
    assert_has(&call("echo", ""), "403");
    assert_has(&call("no", "expect: 'response:body.ok = true'"), "failed");
    for unsent in ["{{ event:none }}", "{{ event:dots }}"] {
        assert_has(&call(unsent, ""), "failed");
    }
    assert_eq!((api.all().len(), other.all().len()), (5, 0));
    outcome(&format!("http: {{ url: '{}', headers: {{ X-Text: '{{{{ event:text }}}}' }} }}", other.url), "");
    assert!(other.all().iter().all(|it| it.headers["x-text"].to_str().unwrap().ends_with("&z=#")));
}

#[test]
fn a_private_ca_and_a_proxy_work_and_an_unknown_certificate_is_named() {
    let site = Site::new(FLEET);
    crate::tls::make_certificate(&site, "api");
    let server = Engine::ready(&site, "--tls-cert api.pem --tls-key api.key");
    let get = format!("http: {{ url: '{}/healthz' }}", server.url());
    assert_has(&outcome(&get, ""), "certificate");
    assert_has(&outcome(&get, &format!("CUELIGHT_CA_FILE={}", site.path("api.pem").display())), "succeeded");
    let proxy = Receiver::taking_all();
    let variables = format!("no_proxy= NO_PROXY= http_proxy={0} HTTP_PROXY={0}", proxy.url);
    assert_has(&outcome("http: { url: 'http://127.0.0.1:9/x' }", &variables), "succeeded");
    assert_eq!(proxy.all()[0].uri, "http://127.0.0.1:9/x");
}

#[test]
fn a_value_in_a_subject_is_one_token_or_nothing_is_sent() {
    let site = calling("request: { subject: 'cmd.{{ event:text }}', json: { a: 1 } }");
    let nats = Nats::running(NEWEST);
    let peer = Peer::of(&nats.url());
    let engine = Engine::ready(&site, &format!("--nats {}", nats.url()));
    let send = |text: &str, wait| {
        engine.post(
            &format!("/v1/events?wait={wait}"),
            &json!({ "event": "call", "data": { "text": text } }).to_string(),
        )
    };
    send("nobody", true);
    let mut commands = peer.subscribe("cmd.>");
    for text in ["a.b", "*", ">", "a b", "", HOSTILE] {
        send(text, true);
    }
    send("one", false);
    let (request, body) = commands.receive();
    assert_eq!((&*request.subject, body), ("cmd.one", json!({ "a": 1 })));
    peer.reply(&request, "{}");
    wait_until("it has ended", || site.records("runs --status succeeded").len() == 1);
    assert_eq!(site.records("runs --status failed").len(), 7);
    assert_has(&site.cuelight("runs").ok(), "respond");
}
