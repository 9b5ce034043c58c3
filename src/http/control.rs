//! The routes by which people steer runs and triggers.

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

use super::access::Caller;
use super::{Api, Refusal, Shared, records, report_in};
use crate::format::{Actor, Command, Reply, Report, Request, Run, Scope, Verb};
use crate::text::text_of;
use crate::value::Text;

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Remark {
    reason: Option<Text>,
}

/// An unknown field is refused: `nodes` for `node` would otherwise mean everything.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Scoped {
    node: Option<Text>,
    policy: Option<Text>,
    /// Only for a pause.
    until: Option<Timestamp>,
    reason: Option<Text>,
}

type Answer = Result<Json<Option<Run>>, Refusal>;

/// Let a run that awaits approval start, if its condition still holds
#[utoipa::path(post, path = "/v1/runs/{id}/approve", operation_id = "approveRun", tag = "approve",
    params(("id" = String, Path)), request_body = Option<Remark>, responses((status = 200, description = "The run as it is now", body = Run)))]
pub async fn approve(api: Shared, caller: Extension<Caller>, id: Path<String>, body: Bytes) -> Answer {
    intervene(Verb::Approve, api, &caller, id, &body).await
}

/// Cancel a run that awaits approval
#[utoipa::path(post, path = "/v1/runs/{id}/reject", operation_id = "rejectRun", tag = "approve",
    params(("id" = String, Path)), request_body = Option<Remark>, responses((status = 200, description = "The run as it is now", body = Run)))]
pub async fn reject(api: Shared, caller: Extension<Caller>, id: Path<String>, body: Bytes) -> Answer {
    intervene(Verb::Reject, api, &caller, id, &body).await
}

/// Run again the steps that did not succeed
#[utoipa::path(post, path = "/v1/runs/{id}/retry", operation_id = "retryRun", tag = "admin",
    params(("id" = String, Path)), request_body = Option<Remark>, responses((status = 200, description = "The run as it is now", body = Run)))]
pub async fn retry(api: Shared, caller: Extension<Caller>, id: Path<String>, body: Bytes) -> Answer {
    intervene(Verb::Retry, api, &caller, id, &body).await
}

/// End a queued or running run
#[utoipa::path(post, path = "/v1/runs/{id}/cancel", operation_id = "cancelRun", tag = "admin",
    params(("id" = String, Path)), request_body = Option<Remark>, responses((status = 200, description = "The run as it is now", body = Run)))]
pub async fn cancel(api: Shared, caller: Extension<Caller>, id: Path<String>, body: Bytes) -> Answer {
    intervene(Verb::Cancel, api, &caller, id, &body).await
}

async fn intervene(
    action: Verb,
    State(api): Shared,
    caller: &Caller,
    Path(id): Path<String>,
    body: &[u8],
) -> Answer {
    let Remark { reason } = parse(body)?;
    let run = records::find_run(&api, id).await?.id;
    let command = Command::Intervene { action, run, actor: sign(caller, reason), waits: false, ended: None };
    Ok(Json(report_in(order(&api, caller, command).await)?.runs.pop()))
}

/// Pause a node, a policy, or with neither everything
#[utoipa::path(post, path = "/v1/pause", tag = "admin",
    request_body = Option<Scoped>, responses((status = 200, description = "Its notice says what was done", body = Report)))]
pub async fn pause(
    State(api): Shared,
    caller: Extension<Caller>,
    body: Bytes,
) -> Result<Json<Report>, Refusal> {
    let Scoped { node, policy, until, reason } = parse(&body)?;
    let command = Command::Pause { scope: Scope { node, policy }, until, actor: sign(&caller, reason) };
    report_in(order(&api, &caller, command).await).map(Json)
}

/// End such a pause; or with none to end, have its guards forget their failures
#[utoipa::path(post, path = "/v1/resume", tag = "admin",
    request_body = Option<Scoped>, responses((status = 200, description = "Its notice says what was done, and what still holds", body = Report)))]
pub async fn resume(
    State(api): Shared,
    caller: Extension<Caller>,
    body: Bytes,
) -> Result<Json<Report>, Refusal> {
    let Scoped { node, policy, until: None, reason } = parse(&body)? else {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, "only a pause has an `until`"));
    };
    let command = Command::Resume { scope: Scope { node, policy }, actor: sign(&caller, reason) };
    report_in(order(&api, &caller, command).await).map(Json)
}

pub fn sign(caller: &Caller, reason: Option<Text>) -> Actor {
    Actor { by: caller.requester().by, reason }
}

pub fn parse<T: Default + DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    let text = text_of(body).map_err(|cause| Refusal::new(StatusCode::BAD_REQUEST, cause))?;
    if text.trim().is_empty() {
        return Ok(T::default());
    }
    serde_json::from_str(&text).map_err(|cause| Refusal::new(StatusCode::BAD_REQUEST, cause))
}

pub async fn order(api: &Api, caller: &Caller, command: Command) -> Option<Reply> {
    let request = Request::Command { command, template: None, requester: Some(caller.requester()) };
    api.engine.request(request).await.conclusion().await
}
