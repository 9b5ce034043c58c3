//! Counts the requests that are turned away. The history notes the events among them, and the audit those that tried to change something.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;

use super::access::{Caller, is_reading};
use super::{Api, Route, Shared};
use crate::format::{self, AuditRecord, Command, Reply, Requester};
use crate::value::brief;

/// However many are refused, they cost one commit in this time.
const BETWEEN_NOTES: Duration = Duration::from_millis(200);
const MOST_REASONS: usize = 32;
const MOST_CHARACTERS: usize = 200;

/// What a refusal's response carries for this module.
#[derive(Clone)]
pub struct Reason {
    pub text: String,
    /// The engine has refused it, and made the audit record itself.
    pub is_audited: bool,
}

#[derive(Default)]
pub struct Refusals(Mutex<Unnoted>);

#[derive(Default)]
struct Unnoted {
    counts: BTreeMap<String, u64>,
    audit: BTreeMap<(Requester, String, Option<String>), AuditRecord>,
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

    fn add_record(&mut self, mut record: AuditRecord) {
        let key_of = |it: &AuditRecord| (it.requester.clone(), it.action.clone(), it.refusal.clone());
        if self.audit.len() >= MOST_REASONS && !self.audit.contains_key(&key_of(&record)) {
            record.requester = Requester { by: "others".into(), via: "the API".into() };
            record.action = "further requests".to_owned();
            record.refusal = Some("too many came at once to name each".to_owned());
        }
        self.audit.entry(key_of(&record)).and_modify(|it| it.count += record.count).or_insert(record);
    }
}

pub async fn count(State(api): Shared, request: Request, next: Next) -> Response {
    // A post to a route that does not exist is most likely a misdirected event.
    let place = match (request.extensions().get::<MatchedPath>(), Route::of(&request)) {
        _ if !matches!(*request.method(), Method::POST | Method::PUT) => None,
        (None, _) => Some("a route that does not exist".to_owned()),
        (Some(path), route) => route.takes_events().then(|| path.as_str().to_owned()),
    };
    let attempt = (!is_reading(&request))
        .then(|| (request.method().clone(), request.uri().clone(), Route::of(&request)));
    let response = next.run(request).await;
    let status = response.status();
    if status.as_u16() >= 400 {
        api.engine.metrics.refused_requests.with_label_values(&[status.as_str()]).inc();
    }
    if let (Some((method, uri, route)), Some(Reason { text, is_audited: false })) =
        (attempt, response.extensions().get())
    {
        let mut unnoted = api.refusals.unnoted();
        if let Some(place) = place {
            unnoted.add(format!("a post to {place} got {}: {}", status.as_u16(), brief(text)), 1);
        }
        let is_for_audit =
            !route.takes_events() || matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        if let Some(caller) = response.extensions().get::<Caller>().filter(|_| is_for_audit) {
            let record = AuditRecord::new(
                jiff::Timestamp::now(),
                caller.requester(),
                format!("{} {}", brief(method.as_str()), brief(uri.path())),
            );
            unnoted.add_record(AuditRecord {
                refusal: Some(text.chars().take(MOST_CHARACTERS).collect()),
                ..record
            });
        }
        if !std::mem::replace(&mut unnoted.is_being_noted, true) {
            tokio::spawn(note(api.clone()));
        }
    }
    response
}

async fn note(api: Arc<Api>) {
    loop {
        let (counts, audit): (Vec<_>, Vec<_>) = {
            let mut unnoted = api.refusals.unnoted();
            unnoted.is_being_noted = !unnoted.counts.is_empty() || !unnoted.audit.is_empty();
            (
                std::mem::take(&mut unnoted.counts).into_iter().collect(),
                std::mem::take(&mut unnoted.audit).into_values().collect(),
            )
        };
        if counts.is_empty() && audit.is_empty() {
            return;
        }
        let command = Command::NoteRefusals { counts: counts.clone(), audit: audit.clone() };
        if let Some(Reply::Busy | Reply::Stopping) =
            api.engine.request(format::Request::of_engine(command)).await.last().await
        {
            let mut unnoted = api.refusals.unnoted();
            for (reason, count) in counts {
                unnoted.add(reason, count);
            }
            for record in audit {
                unnoted.add_record(record);
            }
        }
        tokio::time::sleep(BETWEEN_NOTES).await;
    }
}
