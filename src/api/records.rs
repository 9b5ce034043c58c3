//! The routes that read the history.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::Deserialize;

use super::{Api, Refusal, Shared};
use crate::record::{Entry, Outcome, Run, Status};
use crate::store::Reader;
use crate::value::{Text, brief};

const MOST_RECORDS: usize = 10_000;
const USUAL_RECORDS: usize = 1_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    node: Option<Text>,
    policy: Option<Text>,
    outcome: Option<Outcome>,
    status: Option<Status>,
    /// A `seq`, for the page before.
    before: Option<u64>,
    limit: Option<usize>,
}

type Filtered = Result<Query<Filter>, QueryRejection>;

pub async fn decisions(State(api): Shared, filter: Filtered) -> Result<Json<Vec<Entry>>, Refusal> {
    newest(&api, filter?.0, |entry, filter| {
        matches!(entry, Entry::Decision(it) if filter.admits(&it.node, Some(&it.policy), it.run.as_ref().map(|run| run.status))
            && filter.outcome.is_none_or(|outcome| outcome == it.outcome))
    })
    .await
}

pub async fn runs(State(api): Shared, filter: Filtered) -> Result<Json<Vec<Entry>>, Refusal> {
    let Query(filter) = filter?;
    if filter.outcome.is_some() {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, "a run has a `status`, and no `outcome`"));
    }
    newest(&api, filter, |entry, filter| matches!(entry, Entry::Run(it) if filter.admits(&it.node, it.policy.as_ref(), Some(it.status)))).await
}

pub async fn run(State(api): Shared, Path(id): Path<String>) -> Result<Json<Run>, Refusal> {
    let missing = Refusal(StatusCode::NOT_FOUND, format!("there is no run `{}`", brief(&id)));
    read(&api, move |reader| reader.run(&id)).await?.map(Json).ok_or(missing)
}

impl Filter {
    fn admits(&self, node: &Text, policy: Option<&Text>, status: Option<Status>) -> bool {
        self.node.as_ref().is_none_or(|it| it == node)
            && (self.policy.is_none() || self.policy.as_ref() == policy)
            && (self.status.is_none() || self.status == status)
    }
}

/// The last records that fit, oldest first.
async fn newest(
    api: &Api,
    filter: Filter,
    fits: fn(&Entry, &Filter) -> bool,
) -> Result<Json<Vec<Entry>>, Refusal> {
    let limit = filter.limit.unwrap_or(USUAL_RECORDS);
    if !(1..=MOST_RECORDS).contains(&limit) {
        return Err(Refusal(StatusCode::BAD_REQUEST, format!("`limit` is from 1 to {MOST_RECORDS}")));
    }
    read(api, move |reader| {
        let mut found = Vec::new();
        reader.history_before(filter.before.unwrap_or(u64::MAX), |entry| {
            found.extend(fits(&entry, &filter).then_some(entry));
            found.len() < limit
        })?;
        found.reverse();
        Ok(Json(found))
    })
    .await
}

/// Readers take turns, so that they use neither all the cores nor all the files that may be open.
async fn read<T: Send + 'static>(
    api: &Api,
    job: impl FnOnce(Reader) -> anyhow::Result<T> + Send + 'static,
) -> Result<T, Refusal> {
    static TURNS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(2);
    let (instance, turn) = (api.instance.clone(), TURNS.acquire().await);
    let outcome = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        Reader::open(&instance)?.map(job).transpose()
    });
    match outcome.await.unwrap_or_else(|cause| Err(cause.into())) {
        Ok(found) => found.ok_or_else(|| Refusal::unavailable("nothing is stored yet")),
        Err(cause) => Err(Refusal(StatusCode::INTERNAL_SERVER_ERROR, format!("{cause:#}"))),
    }
}
