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
use crate::runtime::engine::{OFFER_PATIENCE, Posting};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wishes {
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

type Wished = Result<Query<Wishes>, QueryRejection>;
type Answer = Result<(StatusCode, Json<Receipt>), Refusal>;

pub async fn envelopes(
    State(api): Shared,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    wishes: Wished,
    body: Bytes,
) -> Answer {
    // A subject that cannot be read must still be one, or the event would reach every target.
    let texts: Vec<_> = headers
        .iter()
        .map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())))
        .collect();
    let cloud_headers = attributes_among(texts.iter().map(|(name, value)| (*name, &**value)));
    take(
        &api,
        Posting { by: caller.name(), cloud_headers, ..Posting::new(Source::Http, body) },
        &wishes?.0,
        Deadline(None),
    )
    .await
}

pub async fn alertmanager(
    State(api): Shared,
    Extension(caller): Extension<Caller>,
    Extension(deadline): Extension<Deadline>,
    wishes: Wished,
    body: Bytes,
) -> Answer {
    let node_label = Some(api.rules.node_label.clone());
    take(
        &api,
        Posting { by: caller.name(), node_label, ..Posting::new(Source::Http, body) },
        &wishes?.0,
        deadline,
    )
    .await
}

pub async fn grafana(
    api: Shared,
    caller: Extension<Caller>,
    deadline: Extension<Deadline>,
    headers: HeaderMap,
    wishes: Wished,
    body: Bytes,
) -> Answer {
    if let Some(secret) = &api.rules.grafana_secret {
        signature::check(secret, &headers, &body)
            .map_err(|cause| Refusal(StatusCode::UNAUTHORIZED, cause))?;
    }
    alertmanager(api, caller, deadline, wishes, body).await
}

async fn take(api: &Api, posting: Posting, wishes: &Wishes, Deadline(deadline): Deadline) -> Answer {
    let mode = match wishes {
        Wishes { dry_run: true, .. } => Mode::DryRun,
        Wishes { wait: true, .. } => Mode::Wait,
        _ => Mode::Store,
    };
    let report = loop {
        let patience = deadline.map_or(OFFER_PATIENCE, |it| it.saturating_duration_since(Instant::now()));
        let reply = match api.engine.is_open_for_events() {
            true => api.engine.offer(posting.clone(), mode, patience).await.conclusion().await,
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
