//! The routes that read the history.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;

use super::{Api, Refusal, Shared};
use crate::analysis::replay::Filter;
use crate::format::{Entry, Kind, Run};
use crate::store::Reader;
use crate::value::brief;

const MOST_RECORDS: usize = 10_000;
const USUAL_RECORDS: usize = 1_000;

type Filtered = Result<Query<Filter>, QueryRejection>;

pub async fn decisions(State(api): Shared, filter: Filtered) -> Result<Json<Vec<Entry>>, Refusal> {
    newest(&api, Filter { kind: Some(Kind::Decision), ..filter?.0 }).await
}

pub async fn runs(State(api): Shared, filter: Filtered) -> Result<Json<Vec<Entry>>, Refusal> {
    newest(&api, Filter { kind: Some(Kind::Run), ..filter?.0 }).await
}

pub async fn history(State(api): Shared, filter: Filtered) -> Result<Json<Vec<Entry>>, Refusal> {
    newest(&api, filter?.0).await
}

pub async fn run(State(api): Shared, Path(id): Path<String>) -> Result<Json<Run>, Refusal> {
    let missing = Refusal(StatusCode::NOT_FOUND, format!("there is no run `{}`", brief(&id)));
    read(&api, move |reader| reader.run(&id)).await?.map(Json).ok_or(missing)
}

async fn newest(api: &Api, filter: Filter) -> Result<Json<Vec<Entry>>, Refusal> {
    let limit = filter.limit.unwrap_or(USUAL_RECORDS);
    if !(1..=MOST_RECORDS).contains(&limit) {
        return Err(Refusal(StatusCode::BAD_REQUEST, format!("`limit` is from 1 to {MOST_RECORDS}")));
    }
    read(api, move |reader| filter.newest(&reader, limit)).await.map(Json)
}

/// Readers take turns, so that they use neither all the cores nor all the files that may be open.
pub async fn read<T: Send + 'static>(
    api: &Api,
    job: impl FnOnce(Reader) -> anyhow::Result<T> + Send + 'static,
) -> Result<T, Refusal> {
    static TURNS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(2);
    let (instance, turn) = (api.engine.instance.clone(), TURNS.acquire().await);
    let outcome = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        Reader::open(&instance)?.map(job).transpose()
    });
    match outcome.await.unwrap_or_else(|cause| Err(cause.into())) {
        Ok(found) => found.ok_or_else(|| Refusal::unavailable("nothing is stored yet")),
        Err(cause) => Err(Refusal(StatusCode::INTERNAL_SERVER_ERROR, format!("{cause:#}"))),
    }
}
