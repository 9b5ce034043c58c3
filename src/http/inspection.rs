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
use strum::VariantArray;
use utoipa::IntoParams;

use super::access::Caller;
use super::records::{read, read_json};
use super::tokens::Role;
use super::{JsonText, Refusal, Shared, nodes};
use crate::analysis::diagram::Diagram;
use crate::analysis::replay::{self, Question, WhyAnswer};
use crate::format::StateEntry;

/// Of open runs, and of restraints.
const MOST_IN_STATUS: usize = 1_000;
/// Of targets and watched nodes, for all triggers together.
const MOST_NAMED_IN_TOPOLOGY: usize = 200_000;
/// A replay begins by loading every node, and a console asks for its chart every ten seconds.
const MOST_NODES_FOR_REPLAYED_CHART: usize = 20_000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Cursor {
    /// The `cursor` of the last answer.
    after: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Length {
    #[param(default = 60, maximum = 65535)]
    minutes: Option<u16>,
}

type Asked<T> = Result<Query<T>, QueryRejection>;

/// Who the caller is
#[utoipa::path(get, path = "/v1/session", operation_id = "getSession", tag = "read",
    responses((status = 200, description = "The caller's `name` and `roles`", body = Object)))]
pub async fn session(Extension(caller): Extension<Caller>) -> Json<Value> {
    let roles = Role::VARIANTS.iter().filter(|it| caller.has(**it));
    Json(json!({ "name": caller.name, "roles": roles.map(Role::to_string).collect::<Vec<_>>() }))
}

/// What is going on now, and what keeps triggers from acting
#[utoipa::path(get, path = "/v1/status", operation_id = "getStatus", tag = "read", responses((status = 200, body = Object,
    description = "`ready`, `template`, the owner's `connections`, `node_counts` by type and state, the counts `open_runs` and `restraint_count`, and up to 1,000 each of those `runs` and `restraints`")))]
pub async fn status(State(api): Shared) -> Result<JsonText, Refusal> {
    let is_ready = api.engine.is_ready();
    let connections = api.engine.health.connections.borrow().clone();
    let counts = api.engine.view.counts().into_iter();
    let node_counts: Vec<Value> = counts
        .map(|(class, state, count)| json!({ "type": class, "state": state, "count": count }))
        .collect();
    read_json(&api, move |reader| {
        let (count, runs) = reader.open_runs(MOST_IN_STATUS)?;
        let mut restraints = reader.restraints()?;
        let restraint_count = restraints.len();
        restraints.sort_by_key(|it| matches!(it, StateEntry::Guarded { .. }));
        restraints.truncate(MOST_IN_STATUS);
        Ok(json!({
            "ready": is_ready, "template": reader.header()?.template, "open_runs": count, "runs": runs,
            "restraint_count": restraint_count, "restraints": restraints,
            "connections": connections, "node_counts": node_counts,
        }))
    })
    .await
}

/// As `cuelight graph --format json`
#[utoipa::path(get, path = "/v1/topology", operation_id = "getTopology", tag = "read", responses((status = 200, body = Object,
    description = "`nodes`, `relationships` and `triggers`. In a large fleet a trigger names only its first `targets`, and `target_count` counts all.")))]
pub async fn topology(State(api): Shared) -> Result<JsonText, Refusal> {
    let program = api.program()?;
    let most_named = (MOST_NAMED_IN_TOPOLOGY / program.matcher.triggers.len().max(1)).max(1);
    read_json(&api, move |reader| Ok(Diagram::naming_up_to(&*reader.with_added_nodes(program)?, most_named)))
        .await
}

/// A node's recent values, with thresholds and firings
#[utoipa::path(get, path = "/v1/nodes/{name}/chart", operation_id = "chartNode", tag = "read", params(("name" = String, Path), Length),
    responses((status = 200, description = "`since`, `until`, `series` by attribute, and `firings`", body = Object)))]
pub async fn chart(
    api: Shared,
    Path(name): Path<String>,
    length: Asked<Length>,
) -> Result<JsonText, Refusal> {
    let minutes = length?.minutes.unwrap_or(60);
    let program = api.program()?;
    let now = Timestamp::now();
    let _ = nodes::get(api.clone(), Path(name.clone())).await?;
    let since = now - Duration::from_secs(60 * u64::from(minutes));
    let is_large = api.engine.view.counts().iter().map(|(.., count)| count).sum::<usize>()
        > MOST_NODES_FOR_REPLAYED_CHART;
    read_json(&api, move |reader| {
        if is_large {
            replay::chart_of_updates(
                &reader,
                &*reader.with_nodes_named(program, &[&name])?,
                &name,
                since,
                now,
            )
        } else {
            replay::chart(&reader, &*reader.with_added_nodes(program)?, &name, since, now)
        }
    })
    .await
}

/// As `cuelight why`
#[utoipa::path(get, path = "/v1/why", operation_id = "explain", tag = "read", params(Question),
    responses((status = 200, description = "`explanations`, `runs`, `notices` and `remarks`", body = Object)))]
pub async fn why(State(api): Shared, question: Asked<Question>) -> Result<Json<WhyAnswer>, Refusal> {
    let Query(question) = question?;
    let program = api.program()?;
    let explain = move |reader| {
        let names: Vec<&str> = question.node.iter().chain(&question.event).map(|it| &**it).collect();
        Ok(replay::why(&reader, &*replay::with_nodes_for(&reader, program, &names)?, &question))
    };
    let answer = read(&api, explain).await?;
    answer.map(Json).map_err(|cause| Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, format!("{cause:#}")))
}

/// The records that have changed since a cursor
#[utoipa::path(get, path = "/v1/feed", operation_id = "followRecords", tag = "read", params(Cursor),
    responses((status = 200, description = "`entries`, the next `cursor`, and `has_gap` if some were missed", body = Object)))]
pub async fn feed(State(api): Shared, cursor: Asked<Cursor>) -> Result<Json<Value>, Refusal> {
    let (entries, cursor, has_gap) = api.engine.feed.after(cursor?.after);
    Ok(Json(json!({ "entries": entries, "cursor": cursor, "has_gap": has_gap })))
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", operation_id = "getMetrics", tag = "read",
    responses((status = 200, description = "In its text format", body = String)))]
pub async fn metrics(State(api): Shared) -> Result<impl IntoResponse, Refusal> {
    api.engine.metrics.ready.set(api.engine.obstacle().is_none().into());
    let text =
        api.engine.metrics.text().map_err(|cause| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, cause))?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}

/// The process lives
#[utoipa::path(get, path = "/healthz", tag = "open", security(()), responses((status = 200, description = "It does")))]
pub async fn health() -> &'static str {
    "ok\n"
}

/// It is connected to every source, and can store, decide and act
#[utoipa::path(get, path = "/readyz", tag = "open", security(()), responses((status = 200, description = "It is")))]
pub async fn readiness(State(api): Shared) -> Result<&'static str, Refusal> {
    api.engine.obstacle().map_or(Ok("ready\n"), |obstacle| Err(Refusal::unavailable(obstacle)))
}
