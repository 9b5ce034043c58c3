//! The routes that keep a fleet by hand.

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Deserialize;

use super::access::Caller;
use super::control::{parse, sign};
use super::{Api, Refusal, Shared, report_in};
use crate::format::{Command, NewNode, RefusalKind, Reply, Report, Request};
use crate::value::{Table, Text, Value};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    template: Option<Text>,
    #[serde(default)]
    attributes: Table<Box<serde_json::value::RawValue>>,
}

pub async fn put(
    State(api): Shared,
    Extension(caller): Extension<Caller>,
    Path(name): Path<Text>,
    body: Bytes,
) -> Result<Json<Report>, Refusal> {
    let Body { template, attributes } = parse(&body)?;
    let template =
        template.ok_or_else(|| Refusal::new(StatusCode::BAD_REQUEST, "the body needs a `template`"))?;
    let attributes =
        attributes.into_iter().map(|(name, json)| (name, Value::from_event_data(json.get()))).collect();
    order(
        &api,
        Command::AddNodes { nodes: vec![NewNode { name, template, attributes }], actor: sign(caller, None) },
    )
    .await
}

pub async fn delete(
    State(api): Shared,
    Extension(caller): Extension<Caller>,
    Path(name): Path<Text>,
) -> Result<Json<Report>, Refusal> {
    order(&api, Command::RemoveNodes { names: vec![name], actor: sign(caller, None) }).await
}

async fn order(api: &Api, command: Command) -> Result<Json<Report>, Refusal> {
    match api.engine.request(Request::Command { command, template: None }).await.conclusion().await {
        Some(Reply::Refused(refused)) => {
            let status = match refused.kind {
                RefusalKind::NotFound => StatusCode::NOT_FOUND,
                RefusalKind::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
                RefusalKind::Conflict => StatusCode::CONFLICT,
            };
            Err(Refusal(status, refused.reason))
        }
        other => report_in(other).map(Json),
    }
}
