//! Counts the requests that are turned away, and has the history note the events among them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;

use super::{Api, Route, Shared};
use crate::format::{self, Command, Reply};
use crate::value::brief;

/// However many are refused, they cost one commit in this time.
const BETWEEN_NOTES: Duration = Duration::from_millis(200);
const MOST_REASONS: usize = 32;

/// What a refusal's response carries for this module.
#[derive(Clone)]
pub struct Reason(pub String);

#[derive(Default)]
pub struct Refusals(Mutex<Unnoted>);

#[derive(Default)]
struct Unnoted {
    counts: BTreeMap<String, u64>,
    is_being_noted: bool,
}

impl Refusals {
    fn unnoted(&self) -> MutexGuard<'_, Unnoted> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Unnoted {
    fn add(&mut self, mut reason: String, count: u64) {
        if self.counts.len() >= MOST_REASONS && !self.counts.contains_key(&reason) {
            reason = "a post was refused for yet another reason".to_owned();
        }
        *self.counts.entry(reason).or_default() += count;
    }
}

pub async fn count(State(api): Shared, request: Request, next: Next) -> Response {
    // A post to a route that does not exist is most likely a misdirected event.
    let place = match (request.extensions().get::<MatchedPath>(), Route::of(&request)) {
        _ if !matches!(*request.method(), Method::POST | Method::PUT) => None,
        (None, _) => Some("a route that does not exist".to_owned()),
        (Some(path), route) => route.takes_events().then(|| path.as_str().to_owned()),
    };
    let response = next.run(request).await;
    let status = response.status();
    if status.as_u16() >= 400 {
        api.engine.metrics.refused_requests.with_label_values(&[status.as_str()]).inc();
    }
    if let (Some(place), Some(Reason(reason))) = (place, response.extensions().get()) {
        let mut unnoted = api.refusals.unnoted();
        unnoted.add(format!("a post to {place} got {}: {}", status.as_u16(), brief(reason)), 1);
        if !std::mem::replace(&mut unnoted.is_being_noted, true) {
            tokio::spawn(note(api.clone()));
        }
    }
    response
}

async fn note(api: Arc<Api>) {
    loop {
        let counts: Vec<(String, u64)> = {
            let mut unnoted = api.refusals.unnoted();
            unnoted.is_being_noted = !unnoted.counts.is_empty();
            std::mem::take(&mut unnoted.counts).into_iter().collect()
        };
        if counts.is_empty() {
            return;
        }
        let command = Command::NoteRefusals { counts: counts.clone() };
        if let Some(Reply::Busy | Reply::Stopping) =
            api.engine.request(format::Request::Command { command, template: None }).await.last().await
        {
            counts.into_iter().for_each(|(reason, count)| api.refusals.unnoted().add(reason, count));
        }
        tokio::time::sleep(BETWEEN_NOTES).await;
    }
}
