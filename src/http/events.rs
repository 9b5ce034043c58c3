//! The routes that take events.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};

use tokio::time::{Instant, sleep};

use super::access::Caller;
use super::body::Deadline;
use super::{Api, Refusal, Shared, report_in, signature};
use crate::format::{Cause, Mode, Reply, Report, Source};
use crate::ingest::attributes_among;
use crate::runtime::engine::{DirectMessage, OFFER_TIMEOUT};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EventParams {
    wait: bool,
    dry_run: bool,
}

#[derive(Serialize)]
pub struct Receipt {
    #[serde(flatten)]
    report: Report,
    /// Why nothing was taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

type ParsedParams = Result<Query<EventParams>, QueryRejection>;
type EventsResponse = Result<(StatusCode, Json<Receipt>), Refusal>;

pub async fn envelopes(
    State(api): Shared,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    params: ParsedParams,
    body: Bytes,
) -> EventsResponse {
    // A subject that cannot be read must still be one, or the event would reach every target.
    let texts: Vec<_> = headers
        .iter()
        .map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())))
        .collect();
    let cloud_headers = attributes_among(texts.iter().map(|(name, value)| (*name, &**value)));
    take(
        &api,
        DirectMessage { by: caller.name(), cloud_headers, ..DirectMessage::new(Source::Http, body) },
        &params?.0,
        Deadline(None),
    )
    .await
}

pub async fn alertmanager(
    State(api): Shared,
    Extension(caller): Extension<Caller>,
    Extension(deadline): Extension<Deadline>,
    params: ParsedParams,
    body: Bytes,
) -> EventsResponse {
    let node_label = Some(api.rules.node_label.clone());
    take(
        &api,
        DirectMessage { by: caller.name(), node_label, ..DirectMessage::new(Source::Http, body) },
        &params?.0,
        deadline,
    )
    .await
}

pub async fn grafana(
    api: Shared,
    caller: Extension<Caller>,
    deadline: Extension<Deadline>,
    headers: HeaderMap,
    params: ParsedParams,
    body: Bytes,
) -> EventsResponse {
    if let Some(secret) = &api.rules.grafana_secret {
        signature::check(secret, &headers, &body)
            .map_err(|cause| Refusal(StatusCode::UNAUTHORIZED, cause))?;
    }
    alertmanager(api, caller, deadline, params, body).await
}

async fn take(
    api: &Api,
    direct_message: DirectMessage,
    params: &EventParams,
    Deadline(deadline): Deadline,
) -> EventsResponse {
    let mode = match params {
        EventParams { dry_run: true, .. } => Mode::DryRun,
        EventParams { wait: true, .. } => Mode::Wait,
        _ => Mode::Store,
    };
    let report = loop {
        let max_wait = deadline.map_or(OFFER_TIMEOUT, |it| it.saturating_duration_since(Instant::now()));
        let reply = match api.engine.is_open_for_events() {
            true => api.engine.offer(direct_message.clone(), mode, max_wait).await.conclusion().await,
            false => Some(Reply::Busy),
        };
        match reply {
            Some(Reply::Busy) if deadline.is_some_and(|it| Instant::now() < it) => {
                sleep(Duration::from_millis(100)).await
            }
            Some(Reply::Busy) if !api.engine.is_open_for_events() => {
                return Err(Refusal::unavailable("the engine is deploying; nothing was stored"));
            }
            last => break report_in(last)?,
        }
    };
    // With any envelope taken the answer is a success, or a client's retry would repeat that one.
    let fault = report.notices.first().filter(|_| report.accepted == 0);
    let status = match fault {
        Some(notice) if notice.cause == Cause::Malformed => StatusCode::BAD_REQUEST,
        Some(_) => StatusCode::UNPROCESSABLE_ENTITY,
        None if mode == Mode::Store => StatusCode::ACCEPTED,
        None => StatusCode::OK,
    };
    Ok((status, Json(Receipt { error: fault.map(|it| it.reason.clone()), report })))
}
