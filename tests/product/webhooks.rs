//! Operations that post to a receiver which the test serves.

use std::sync::mpsc;

use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::nats::free_port;
use crate::support::site::{FLEET, Site};
use crate::support::{RUNTIME, assert_has, columns};

/// Its address.
fn serve(receiver: Router) -> String {
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let base = format!("http://{}", listener.local_addr().unwrap());
    RUNTIME.spawn(axum::serve(listener, receiver).into_future());
    base
}

fn calling(url: &str) -> Site {
    let primary = format!("{{ type: cuelight.artifacts.Webhook, file: '{url}' }}");
    Site::adopted(&FLEET.replace(
        "work: work.sh",
        &format!("work: {{ implementation: {{ primary: {primary}, timeout: 1 }}, inputs: {{ size: 3 }} }}"),
    ))
}

#[test]
fn a_webhook_gets_the_request_and_its_answer_decides() {
    let (sender, received) = mpsc::channel();
    let receiver = Router::new()
        .route(
            "/fine",
            post(async move |Json(body): Json<Value>| {
                Json(json!({ "cpu": u8::from(sender.send(body).is_ok()) }))
            }),
        )
        .route("/busy", post(async || (StatusCode::SERVICE_UNAVAILABLE, "come back later")))
        .route("/moved", post(async || axum::response::Redirect::to("/fine")))
        .route("/silent", post(std::future::pending::<()>));
    let base = serve(receiver);

    let site = calling(&format!("{base}/fine"));
    site.cuelight("notify -e work --node web-2").ok();
    assert_eq!(site.attribute("web-2 cpu"), "1");
    let closed = format!("http://127.0.0.1:{}/hush", free_port());
    for (url, cause) in [
        (format!("{base}/busy"), "come back later"),
        (format!("{base}/moved"), "HTTP 303"),
        (format!("{base}/silent"), "timed out"),
        (closed, "refused"),
    ] {
        let said = calling(&url).cuelight("notify -e work --node web-1").refused();
        assert!(said.contains(cause) && !said.contains("hush"), "{said}");
    }
    assert_eq!(
        columns(&received.try_iter().collect::<Vec<_>>(), &["node", "operation", "event", "inputs"]),
        [r#"web-2 Care.work work {"size":3}"#]
    );
    assert_has(
        &Site::new(&site.read("service.yaml").replace("http://", "")).problems(),
        "an http or https address",
    );
}

#[test]
fn only_a_reply_that_can_be_read_and_has_no_error_is_a_success() {
    for (reply, failure) in [
        (r#"{"cpu":7,"error":null}"#, None),
        (r#"{"cpu":7,"error":""}"#, None),
        (r#"{"cpu":7,"state":"open"}"#, None),
        ("\u{feff}{\"cpu\":7}", None),
        ("\u{feff}{\"error\":\"no disk\"}", Some("no disk")),
        (r#"{"cpu":7,"error":"no d"#, Some("cannot read the reply")),
    ] {
        let site = calling(&serve(Router::new().route("/", post(async move || reply))));
        let ran = site.cuelight("notify -e work --node web-1");
        match failure {
            Some(cause) => assert_has(&ran.refused(), cause),
            None => {
                assert_eq!([site.attribute("web-1 cpu"), site.attribute("web-1 state")], ["7", "started"])
            }
        }
    }
}

#[test]
fn a_retry_waits_as_long_as_the_receiver_asks() {
    let first = std::sync::Arc::new(std::sync::OnceLock::new());
    let busy_for_two_seconds = async move || {
        let is_busy = first.get_or_init(std::time::Instant::now).elapsed().as_secs() < 2;
        (if is_busy { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::OK }, [("retry-after", "3")])
    };
    let site = calling(&serve(Router::new().route("/", post(busy_for_two_seconds))));
    let guard =
        "    - care: { type: cuelight.policies.Guard, properties: { retries: 1, retry_backoff: 10 ms } }\n";
    site.write("service.yaml", site.read("service.yaml") + guard);
    site.run("cuelight reload service.yaml; cuelight notify -e work --node web-1").ok();
}
