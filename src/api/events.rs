//! The routes that take events.

use axum::body::Bytes;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};

use super::access::Caller;
use super::{Api, Refusal, Shared, report_among, signature};
use crate::engine::Posting;
use crate::ingest::attributes_among;
use crate::record::{Cause, Mode, Report, Source};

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
    let pairs = headers
        .iter()
        .filter_map(|(name, value)| Some((name.as_str(), str::from_utf8(value.as_bytes()).ok()?)));
    let cloud_headers = attributes_among(pairs);
    take(&api, Posting { by: caller.name(), cloud_headers, ..Posting::new(Source::Http, body) }, &wishes?.0)
        .await
}

pub async fn alertmanager(
    State(api): Shared,
    Extension(caller): Extension<Caller>,
    wishes: Wished,
    body: Bytes,
) -> Answer {
    let node_label = Some(api.rules.node_label.clone());
    take(&api, Posting { by: caller.name(), node_label, ..Posting::new(Source::Http, body) }, &wishes?.0)
        .await
}

pub async fn grafana(
    api: Shared,
    caller: Extension<Caller>,
    headers: HeaderMap,
    wishes: Wished,
    body: Bytes,
) -> Answer {
    if let Some(secret) = &api.rules.grafana_secret {
        signature::check(secret, &headers, &body)
            .map_err(|cause| Refusal(StatusCode::UNAUTHORIZED, cause))?;
    }
    alertmanager(api, caller, wishes, body).await
}

async fn take(api: &Api, posting: Posting, wishes: &Wishes) -> Answer {
    let mode = match wishes {
        Wishes { dry_run: true, .. } => Mode::DryRun,
        Wishes { wait: true, .. } => Mode::Wait,
        _ => Mode::Store,
    };
    if !api.engine.is_open_for_events() {
        return Err(Refusal::unavailable("the engine is deploying; nothing was stored"));
    }
    let report = report_among(api.engine.offer(posting, mode).await).await?;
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
