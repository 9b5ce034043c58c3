//! The route that takes any JSON for a source policy.

use axum::Extension;
use axum::body::Bytes;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, Request, State};
use axum::http::{HeaderMap, StatusCode};
use serde::Deserialize;
use utoipa::IntoParams;

use super::access::Caller;
use super::body::Deadline;
use super::events::{EventParams, EventsResponse, Receipts, take};
use super::{Api, Refusal, Route, Shared, signature};
use crate::compile::PayloadSource;
use crate::format::Source;
use crate::runtime::engine::DirectMessage;
use crate::value::{Text, brief};

#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct HookParams {
    /// Answer when the runs have ended.
    wait: bool,
    /// Show what the payload maps to and decide that, and store and run nothing.
    dry_run: bool,
    /// In a dry run, what `subject()` reads.
    subject: Option<String>,
}

/// Whether the request is for a source whose signature stands in for a token.
pub fn is_signed(api: &Api, request: &Request) -> bool {
    let name = request.uri().path().strip_prefix("/v1/hooks/").filter(|_| Route::of(request) == Route::Hook);
    let name = name.map(|it| percent_encoding::percent_decode_str(it).decode_utf8_lossy());
    name.zip(api.engine.view.program())
        .is_some_and(|(name, it)| it.matcher.source_named(&name).is_some_and(|it| it.signature.is_some()))
}

/// Take a payload for a source policy
///
/// Where the policy has a `signature`, that is needed in the place of a token.
#[utoipa::path(post, path = "/v1/hooks/{name}", operation_id = "sendPayload", tag = "ingest", params(("name" = String, Path), HookParams),
    request_body = Object, responses(Receipts))]
pub async fn post(
    State(api): Shared,
    Extension(caller): Extension<Caller>,
    Path(name): Path<Text>,
    headers: HeaderMap,
    params: Result<Query<HookParams>, QueryRejection>,
    body: Bytes,
) -> EventsResponse {
    let program = api.program()?;
    let HookParams { wait, dry_run, subject } = params?.0;
    let source = program.matcher.source_named(&name);
    let source = source.ok_or_else(|| {
        Refusal::new(StatusCode::NOT_FOUND, format!("the template has no source `{}`", brief(&name)))
    })?;
    match &source.signature {
        Some(own) => signature::check_hook(own, &headers, &body)
            .map_err(|cause| Refusal::new(StatusCode::UNAUTHORIZED, cause))?,
        // A reload may have taken the signature away since the request came.
        None if !caller.has(super::tokens::Role::Ingest) => {
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, "this source needs a token"));
        }
        None => {}
    }
    let pairs = headers
        .iter()
        .filter_map(|(name, value)| Some((name.as_str(), str::from_utf8(value.as_bytes()).ok()?)));
    let message = DirectMessage {
        by: caller.name.or_else(|| source.signature.as_ref().map(|_| name.clone())),
        cloud_headers: PayloadSource::headers_among(&[source], pairs),
        hook: Some((name, subject.filter(|_| dry_run).unwrap_or_default().into())),
        ..DirectMessage::new(Source::Http, body)
    };
    take(&api, message, &EventParams { wait, dry_run }, Deadline(None)).await
}
