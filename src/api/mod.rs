//! The HTTP API.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::json;

use crate::engine::{Handle, NodeView};
use crate::record::{Cause, Mode, Reply, Report, Source};

const MAX_BODY_SIZE: usize = 8 << 20;
/// How long a request waits for room in a full engine.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wishes {
    #[serde(default)]
    wait: bool,
    #[serde(default)]
    dry_run: bool,
}

pub fn router(engine: Handle) -> Router {
    Router::new()
        .route("/v1/events", post(events))
        .route("/v1/nodes", get(nodes))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .fallback(async || refusal(StatusCode::NOT_FOUND, "there is no such route"))
        .layer(DefaultBodyLimit::max(MAX_BODY_SIZE))
        .with_state(engine)
}

async fn events(
    State(engine): State<Handle>,
    headers: HeaderMap,
    wishes: Result<Query<Wishes>, QueryRejection>,
    body: Result<Bytes, BytesRejection>,
) -> Response {
    // Only browsers send this header, and any page that is open could otherwise post to loopback.
    if headers.contains_key(header::ORIGIN) {
        return refusal(StatusCode::FORBIDDEN, "web pages cannot send events");
    }
    let (wishes, body) = match (wishes, body) {
        (Ok(Query(wishes)), Ok(body)) => (wishes, body),
        (Err(fault), _) => return refusal(fault.status(), &fault.body_text()),
        (_, Err(fault)) if fault.status() == StatusCode::PAYLOAD_TOO_LARGE => {
            return refusal(
                fault.status(),
                &format!("the body is over the limit of {} MiB", MAX_BODY_SIZE >> 20),
            );
        }
        (_, Err(fault)) => return refusal(fault.status(), &fault.body_text()),
    };
    let mode = match wishes {
        Wishes { dry_run: true, .. } => Mode::DryRun,
        Wishes { wait: true, .. } => Mode::Wait,
        _ => Mode::Store,
    };
    if !engine.is_open_for_events() {
        return unavailable("the engine is deploying; nothing was stored");
    }
    let Ok(mut replies) = tokio::time::timeout(PATIENCE, engine.submit(body, Source::Http, mode)).await
    else {
        return unavailable("the engine is full; nothing was stored");
    };
    loop {
        return match replies.recv().await {
            Some(Reply::Progress(_)) => continue,
            Some(Reply::Done(report)) => answer(&report, mode),
            Some(Reply::Stopping) => unavailable("the engine is stopping; nothing was stored"),
            Some(Reply::Refused(reason)) => refusal(StatusCode::UNPROCESSABLE_ENTITY, &reason),
            None => unavailable("the engine stopped before it could store the events"),
        };
    }
}

/// With any envelope taken the answer is a success, or a client's retry would repeat that one.
fn answer(report: &Report, mode: Mode) -> Response {
    let status = match report.notices.first() {
        Some(first) if report.accepted == 0 && first.cause == Cause::Malformed => StatusCode::BAD_REQUEST,
        Some(_) if report.accepted == 0 => StatusCode::UNPROCESSABLE_ENTITY,
        _ if mode == Mode::Store => StatusCode::ACCEPTED,
        _ => StatusCode::OK,
    };
    (status, Json(report)).into_response()
}

async fn nodes(State(engine): State<Handle>) -> Json<Vec<NodeView>> {
    Json(engine.nodes())
}

async fn readiness(State(engine): State<Handle>) -> Response {
    if engine.is_ready() { "ready\n".into_response() } else { unavailable("not connected to every source") }
}

fn refusal(status: StatusCode, reason: &str) -> Response {
    (status, Json(json!({ "error": reason }))).into_response()
}

fn unavailable(reason: &str) -> Response {
    ([(header::RETRY_AFTER, "1")], refusal(StatusCode::SERVICE_UNAVAILABLE, reason)).into_response()
}
