//! The routes that read the history.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::Serialize;

use super::{Api, JsonText, Refusal, Shared};
use crate::analysis::replay::Filter;
use crate::format::{Decision, Entry, Kind, Run};
use crate::store::Reader;
use crate::value::brief;

const MOST_RECORDS: usize = 10_000;
const USUAL_RECORDS: usize = 1_000;

type Filtered = Result<Query<Filter>, QueryRejection>;

/// The latest decisions
#[utoipa::path(get, path = "/v1/decisions", operation_id = "listDecisions", tag = "read",
    params(Filter), responses((status = 200, description = "Oldest first", body = Vec<Decision>)))]
pub async fn decisions(State(api): Shared, filter: Filtered) -> Result<JsonText, Refusal> {
    newest(&api, Filter { kind: Some(Kind::Decision), ..filter?.0 }).await
}

/// The latest runs
#[utoipa::path(get, path = "/v1/runs", operation_id = "listRuns", tag = "read",
    params(Filter), responses((status = 200, description = "Oldest first", body = Vec<Run>)))]
pub async fn runs(State(api): Shared, filter: Filtered) -> Result<JsonText, Refusal> {
    newest(&api, Filter { kind: Some(Kind::Run), ..filter?.0 }).await
}

/// The latest decisions, runs and notices, each with its `kind`
#[utoipa::path(get, path = "/v1/history", operation_id = "listRecords", tag = "read",
    params(Filter), responses((status = 200, description = "Oldest first", body = Vec<Entry>)))]
pub async fn history(State(api): Shared, filter: Filtered) -> Result<JsonText, Refusal> {
    newest(&api, filter?.0).await
}

/// One run
#[utoipa::path(get, path = "/v1/runs/{id}", operation_id = "getRun", tag = "read",
    params(("id" = String, Path)), responses((status = 200, description = "The run as it is now", body = Run)))]
pub async fn run(State(api): Shared, Path(id): Path<String>) -> Result<Json<Run>, Refusal> {
    let missing = no_run(&id);
    read(&api, move |reader| reader.run(&id)).await?.map(Json).ok_or(missing)
}

/// For an order, which must not wait behind readers.
pub async fn find_run(api: &Api, id: String) -> Result<Run, Refusal> {
    let instance = api.engine.instance.clone();
    let missing = no_run(&id);
    blocking(move || Reader::open(&instance)?.map_or(Ok(None), |it| it.run(&id))).await?.ok_or(missing)
}

fn no_run(id: &str) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, format!("there is no run `{}`", brief(id)))
}

async fn newest(api: &Api, filter: Filter) -> Result<JsonText, Refusal> {
    let limit = filter.limit.unwrap_or(USUAL_RECORDS);
    if !(1..=MOST_RECORDS).contains(&limit) {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, format!("`limit` is from 1 to {MOST_RECORDS}")));
    }
    read_json(api, move |reader| filter.newest_page(&reader, limit)).await
}

/// A large answer is put into JSON off the thread that serves all connections.
pub async fn read_json<T: Serialize>(
    api: &Api,
    job: impl FnOnce(Reader) -> anyhow::Result<T> + Send + 'static,
) -> Result<JsonText, Refusal> {
    read(api, |reader| Ok(JsonText(serde_json::to_vec(&job(reader)?)?))).await
}

pub async fn read<T: Send + 'static>(
    api: &Api,
    job: impl FnOnce(Reader) -> anyhow::Result<T> + Send + 'static,
) -> Result<T, Refusal> {
    let instance = api.engine.instance.clone();
    in_turn(api, move || Reader::open(&instance)?.map(job).transpose())
        .await?
        .ok_or_else(|| Refusal::unavailable("nothing is stored yet"))
}

pub async fn in_turn<T: Send + 'static>(
    api: &Api,
    job: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> Result<T, Refusal> {
    let turn = api.limits.readers.clone().acquire_owned().await;
    blocking(move || {
        let _turn = turn;
        job()
    })
    .await
}

async fn blocking<T: Send + 'static>(
    job: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> Result<T, Refusal> {
    let outcome = tokio::task::spawn_blocking(job).await.unwrap_or_else(|cause| Err(cause.into()));
    outcome.map_err(|cause| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{cause:#}")))
}
