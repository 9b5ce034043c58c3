//! Who may use the HTTP API, what it describes, and how it bears load.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::engine::{Engine, answer, client};
use crate::support::site::{FLEET, Site, guarded};
use crate::support::{PATIENCE, RUNTIME, assert_has, columns, wait_until};

const TOKENS: &str = "\u{feff}# who: may: token\r\napp:ingest:token-of-the-app-1\r\n\r\nboard : Read : token-of-the-board\r\non-call:admin:token-of-on-call:1\r\n";
const WORK: &str = r#"{"event":"work","nodes":["web-1"]}"#;

fn ask(engine: &Engine, token: &str, method: &str, path: &str, body: &str) -> (u16, Value) {
    answer(
        client()
            .request(method.parse().unwrap(), engine.url() + path)
            .bearer_auth(token)
            .body(body.to_owned()),
    )
}

#[test]
fn a_token_is_revoked_without_a_restart_and_a_faulty_file_changes_nothing() {
    let site = Site::new(FLEET);
    site.write("tokens", TOKENS);
    let mut engine = Engine::ready(&site, "--tokens tokens");
    let may_read = |engine: &Engine, token| ask(engine, token, "GET", "/v1/nodes", "").0 == 200;
    site.write("tokens", "on-call:boss:a-very-secret-token\n");
    engine.wait_for_log("tokens: line 1: a role is");
    assert!(may_read(&engine, "token-of-the-board") && !engine.log().contains("very-secret"));
    site.write("tokens", "lead:approve:token-of-the-lead\n");
    wait_until("it is revoked", || !may_read(&engine, "token-of-the-board"));
    assert!(may_read(&engine, "token-of-the-lead"));
    site.write("tokens", "");
    wait_until("the last is revoked too", || !may_read(&engine, "token-of-the-lead"));
    assert_eq!(engine.get("/v1/nodes").0, 401);
}

#[test]
fn the_history_names_who_sent_and_who_approved() {
    let site = Site::new(&guarded("approval: true"));
    site.write("tokens", TOKENS);
    let engine = Engine::ready(&site, "--tokens tokens");
    let send = format!("notify --url {} -e work", engine.url());
    assert_has(&site.run(&send).refused(), "401");
    site.run(&format!("CUELIGHT_TOKEN=token-of-the-app-1 {send}")).ok();
    let admin = |method: &str, path: &str, body: &str| ask(&engine, "token-of-on-call:1", method, path, body);
    let list = |path: &str, fields| columns(admin("GET", path, "").1.as_array().unwrap(), fields);
    assert_eq!(
        list("/v1/decisions?limit=2", &["node", "outcome", "by"]),
        ["web-2 awaiting_approval app", "web-3 awaiting_approval app"]
    );
    let run = format!("/v1/runs/{}", list("/v1/runs?node=web-2&status=queued", &["id"])[0]);
    assert_eq!(admin("POST", "/v1/pause", r#"{"nodes":"web-2"}"#).0, 400);
    assert_eq!(admin("POST", "/v1/pause", r#"{"node":"web-2"}"#).1["notices"][0]["by"], "on-call");
    assert_eq!(admin("POST", &format!("{run}/approve"), "").0, 409);
    admin("POST", "/v1/resume", r#"{"node":"web-2"}"#);
    let (status, approved) = admin("POST", &format!("{run}/approve"), r#"{"reason":"fine"}"#);
    assert_eq!((status, &approved["interventions"][0]["by"]), (200, &json!("on-call")));
    wait_until("it has run", || admin("GET", &run, "").1["status"] == "succeeded");
    assert_eq!(
        [admin("POST", &format!("{run}/cancel"), "").0, admin("POST", "/v1/runs/none/cancel", "").0],
        [409, 404]
    );
}

#[test]
fn without_tokens_it_is_closed_to_other_hosts_and_to_web_pages() {
    let site = Site::new(FLEET);
    let engine = Engine::ready(&site, "");
    for path in ["/v1/events", "/v1/alertmanager", "/v1/pause"] {
        for headers in [
            &[("origin", "http://localhost")][..],
            &[("origin", "null")],
            &[("origin", "http://page.example"), ("host", "page.example")],
        ] {
            assert_eq!(engine.post_with(path, headers, WORK).0, 403);
        }
    }
    assert!(site.records("history").iter().all(|it| it["kind"] == "notice" && it["cause"] == "refused"));
    assert_eq!(engine.post_with("/v1/events", &[("origin", &engine.url())], WORK).0, 202);
    let serve = "cuelight serve service.yaml -p other --listen 0.0.0.0:0";
    assert_has(&site.run(serve).refused(), "needs a token");
    let said = site.run(&format!("CUELIGHT_TOKENS=app:a-very-secret-token:ingest {serve}")).refused();
    assert!(said.contains("CUELIGHT_TOKENS: line 1: a role is") && !said.contains("secret"), "{said}");
}

#[test]
fn slow_and_idle_connections_starve_nobody_and_are_closed() {
    let site = Site::new(FLEET);
    let engine = Engine::ready(&site, "");
    let beginnings =
        ["", "POST /v1/ev", "POST /v1/events HTTP/1.1\r\nhost: localhost\r\ncontent-length: 99\r\n\r\n{"];
    let connect = |index: usize| {
        let mut stream = TcpStream::connect(engine.url().trim_start_matches("http://")).unwrap();
        stream.write_all(beginnings[index % 3].as_bytes()).unwrap();
        stream
    };
    let mut idlers: Vec<TcpStream> = (0..601).map(connect).collect();
    assert_eq!([engine.post("/v1/events", WORK).0, engine.get("/readyz").0], [202, 200]);
    // The first made room for others, and the last runs out of time.
    for index in [0, 600] {
        idlers[index].set_read_timeout(Some(PATIENCE)).unwrap();
        assert_eq!(idlers[index].read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn a_full_engine_says_when_to_try_again_and_still_takes_orders() {
    let site = Site::new(FLEET);
    site.write("work.sh", "sleep 100");
    let engine = Engine::ready(&site, "");
    assert_eq!(engine.post("/v1/events", &"{\"event\":\"work\"}\n".repeat(3_400)).0, 202);
    let response = RUNTIME.block_on(client().post(engine.url() + "/v1/events").body(WORK).send()).unwrap();
    assert_eq!((response.status().as_u16(), response.headers()["retry-after"].to_str().unwrap()), (503, "1"));
    assert_eq!(engine.post("/v1/pause", "").0, 200);
}
