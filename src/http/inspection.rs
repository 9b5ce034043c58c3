//! The routes that show what the engine is doing, and why.

use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::Caller;
use super::records::read;
use super::tokens::Role;
use super::{Refusal, Shared};
use crate::analysis::diagram::Diagram;
use crate::analysis::replay::{self, Question, WhyAnswer};
use crate::format::Entry;
use crate::runtime::engine::NodeView;
use crate::value::brief;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cursor {
    after: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Length {
    minutes: Option<u16>,
}

type Asked<T> = Result<Query<T>, QueryRejection>;

pub async fn session(Extension(caller): Extension<Caller>) -> Json<Value> {
    let roles = [Role::Ingest, Role::Read, Role::Admin]
        .into_iter()
        .filter(|it| caller.0.as_ref().is_none_or(|holder| holder.has(*it)));
    Json(json!({ "name": caller.name(), "roles": roles.map(Role::name).collect::<Vec<_>>() }))
}

/// What is going on now, and what keeps triggers from acting.
pub async fn status(State(api): Shared) -> Result<Json<Value>, Refusal> {
    const MOST_RUNS: usize = 1_000;
    let is_ready = api.engine.is_ready();
    read(&api, move |reader| {
        let (state, restraints) = (reader.state()?, reader.restraints()?);
        let mut runs: Vec<_> = state.history.into_iter().filter_map(|row| if let Entry::Run(run) = row.entry { Some(run) } else { None }).collect();
        let count = runs.len();
        runs.sort_by_key(|run| (run.approval.is_none(), run.started.is_none()));
        runs.truncate(MOST_RUNS);
        Ok(Json(json!({ "ready": is_ready, "template": state.header.template, "open_runs": count, "runs": runs, "restraints": restraints })))
    })
    .await
}

pub async fn topology(State(api): Shared) -> Result<Json<Diagram>, Refusal> {
    let program = api.program()?;
    read(&api, move |reader| Ok(Json(Diagram::of(&*reader.with_added_nodes(program)?)))).await
}

pub async fn node(State(api): Shared, Path(name): Path<String>) -> Result<Json<NodeView>, Refusal> {
    api.engine
        .view
        .node(&name)
        .map(Json)
        .ok_or_else(|| Refusal(StatusCode::NOT_FOUND, format!("unknown node `{}`", brief(&name))))
}

pub async fn chart(
    api: Shared,
    Path(name): Path<String>,
    length: Asked<Length>,
) -> Result<impl IntoResponse, Refusal> {
    let (minutes, program, now) = (length?.minutes.unwrap_or(60), api.program()?, Timestamp::now());
    let _ = node(api.clone(), Path(name.clone())).await?;
    let since = now - Duration::from_secs(60 * u64::from(minutes));
    read(&api, move |reader| replay::chart(&reader, &*reader.with_added_nodes(program)?, &name, since, now))
        .await
        .map(Json)
}

pub async fn why(State(api): Shared, question: Asked<Question>) -> Result<Json<WhyAnswer>, Refusal> {
    let (Query(question), program) = (question?, api.program()?);
    let answer =
        read(&api, move |reader| Ok(replay::why(&reader, &*reader.with_added_nodes(program)?, &question)))
            .await?;
    answer.map(Json).map_err(|cause| Refusal(StatusCode::UNPROCESSABLE_ENTITY, format!("{cause:#}")))
}

pub async fn feed(State(api): Shared, cursor: Asked<Cursor>) -> Result<Json<Value>, Refusal> {
    let (entries, cursor, has_gap) = api.engine.feed.after(cursor?.after);
    Ok(Json(json!({ "entries": entries, "cursor": cursor, "has_gap": has_gap })))
}

pub async fn metrics(State(api): Shared) -> Result<impl IntoResponse, Refusal> {
    api.engine.metrics.ready.set(api.engine.obstacle().is_none().into());
    let text =
        api.engine.metrics.text().map_err(|cause| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, cause))?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}
