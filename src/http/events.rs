//! The routes that take events.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};

use tokio::time::{Instant, sleep};
use utoipa::{IntoParams, IntoResponses, ToSchema};

use super::access::Caller;
use super::body::Deadline;
use super::description::{AlertGroup, CloudEvent, Envelope};
use super::{Api, Refusal, Shared, report_in, signature};
use crate::format::{Cause, Mode, Reply, Report, Source};
use crate::ingest::attributes_among;
use crate::runtime::engine::{DirectMessage, OFFER_TIMEOUT};

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventParams {
    /// Answer when the runs have ended.
    pub(super) wait: bool,
    /// Decide, and store and run nothing.
    pub(super) dry_run: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Receipt {
    #[serde(flatten)]
    report: Report,
    /// Why nothing was taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(IntoResponses)]
#[expect(dead_code, reason = "it only describes the answers")]
pub(super) enum Receipts {
    /// Decided
    #[response(status = 200)]
    Decided(Receipt),
    /// At least one was stored; `notices` names any that were not
    #[response(status = 202)]
    Stored(Receipt),
    /// All were malformed
    #[response(status = 400)]
    Malformed(Receipt),
    /// All were refused
    #[response(status = 422)]
    Refused(Receipt),
}

type ParsedParams = Result<Query<EventParams>, QueryRejection>;
pub type EventsResponse = Result<(StatusCode, Json<Receipt>), Refusal>;

/// Take envelopes or CloudEvents
///
/// With `ce-` headers, the body is the data of a CloudEvent in binary mode.
#[utoipa::path(post, path = "/v1/events", operation_id = "sendEvents", tag = "ingest", params(EventParams), responses(Receipts),
    request_body(content((Envelope = "application/json"), (String = "application/jsonl"),
        (CloudEvent = "application/cloudevents+json"), (Vec<CloudEvent> = "application/cloudevents-batch+json"))))]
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
        DirectMessage { by: caller.name, cloud_headers, ..DirectMessage::new(Source::Http, body) },
        &params?.0,
        Deadline(None),
    )
    .await
}

/// Take a group of alerts from Alertmanager
#[utoipa::path(post, path = "/v1/alertmanager", operation_id = "sendAlerts", tag = "ingest", params(EventParams),
    request_body = AlertGroup, responses(Receipts))]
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
        DirectMessage { by: caller.name, node_label, ..DirectMessage::new(Source::Http, body) },
        &params?.0,
        deadline,
    )
    .await
}

/// Take a group of alerts from Grafana
#[utoipa::path(method(post, put), path = "/v1/grafana", operation_id = "sendGrafanaAlerts", tag = "ingest", request_body = AlertGroup, responses(Receipts),
    params(EventParams, ("X-Grafana-Alerting-Signature" = Option<String>, Header, description = "Needed when a secret is set"),
        ("X-Grafana-Alerting-Timestamp" = Option<i64>, Header, description = "Seconds since 1970")))]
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
            .map_err(|cause| Refusal::new(StatusCode::UNAUTHORIZED, cause))?;
    }
    alertmanager(api, caller, deadline, params, body).await
}

pub(super) async fn take(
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
