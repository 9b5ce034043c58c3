//! The routes by which people steer runs and triggers.

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::access::Caller;
use super::{Api, Refusal, Shared, records, report_in};
use crate::format::{Actor, Command, Report, Request, Run, Scope};
use crate::text::text_of;
use crate::value::Text;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Remark {
    reason: Option<Text>,
}

/// An unknown field is refused: `nodes` for `node` would otherwise mean everything.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Scoped {
    node: Option<Text>,
    policy: Option<Text>,
    until: Option<Timestamp>,
    reason: Option<Text>,
}

pub async fn intervene(
    api: Shared,
    Extension(caller): Extension<Caller>,
    Path((id, action)): Path<(String, String)>,
    body: Bytes,
) -> Result<Json<Option<Run>>, Refusal> {
    let unknown = |_| Refusal::new(StatusCode::NOT_FOUND, "a run takes approve, reject, retry and cancel");
    let action = action.parse().map_err(unknown)?;
    let (Remark { reason }, Json(run)) = (parse(&body)?, records::run(api.clone(), Path(id)).await?);
    let command =
        Command::Intervene { action, run: run.id, actor: sign(caller, reason), waits: false, ended: None };
    Ok(Json(order(&api, command).await?.runs.pop()))
}

pub async fn pause(
    State(api): Shared,
    Extension(caller): Extension<Caller>,
    body: Bytes,
) -> Result<Json<Report>, Refusal> {
    let Scoped { node, policy, until, reason } = parse(&body)?;
    order(&api, Command::Pause { scope: Scope { node, policy }, until, actor: sign(caller, reason) })
        .await
        .map(Json)
}

pub async fn resume(
    State(api): Shared,
    Extension(caller): Extension<Caller>,
    body: Bytes,
) -> Result<Json<Report>, Refusal> {
    let Scoped { node, policy, until: None, reason } = parse(&body)? else {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, "only a pause has an `until`"));
    };
    order(&api, Command::Resume { scope: Scope { node, policy }, actor: sign(caller, reason) })
        .await
        .map(Json)
}

pub fn sign(caller: Caller, reason: Option<Text>) -> Actor {
    Actor { by: caller.name().unwrap_or_else(|| "anonymous".into()), reason }
}

pub fn parse<T: Default + DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    let text = text_of(body).map_err(|cause| Refusal::new(StatusCode::BAD_REQUEST, cause))?;
    if text.trim().is_empty() {
        return Ok(T::default());
    }
    serde_json::from_str(&text).map_err(|cause| Refusal::new(StatusCode::BAD_REQUEST, cause))
}

async fn order(api: &Api, command: Command) -> Result<Report, Refusal> {
    report_in(api.engine.request(Request::Command { command, template: None }).await.conclusion().await)
}
