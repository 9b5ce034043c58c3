//! The routes that list the nodes, and keep a fleet by hand.

use axum::body::{Body, Bytes};
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::access::Caller;
use super::control::{order, parse, sign};
use super::{Refusal, Shared, records, report_in};
use crate::format::{Command, NewNode, RefusalKind, Reply, Report};
use crate::runtime::engine::NodeView;
use crate::value::{Table, Text, Value, brief};

/// So many nodes are put into JSON at a time.
const PIECE: usize = 256;

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Addition {
    /// A node template that a discovery policy targets.
    #[schema(required)]
    template: Option<Text>,
    #[serde(default)]
    #[schema(value_type = Object)]
    attributes: Table<Box<serde_json::value::RawValue>>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Page {
    /// The most nodes to give. All by default.
    limit: Option<usize>,
    /// The last name of the page before.
    after: Option<String>,
    /// Words that must each be part of a node's name, type, state or labels.
    search: Option<String>,
}

/// The nodes with their attributes
#[utoipa::path(get, path = "/v1/nodes", operation_id = "listNodes", tag = "read", params(Page),
    responses((status = 200, description = "In template order", body = Vec<NodeView>)))]
pub async fn list(
    State(api): Shared,
    page: Result<Query<Page>, QueryRejection>,
) -> Result<impl IntoResponse, Refusal> {
    let view = api.engine.view.clone();
    let mut is_first = true;
    let Page { limit, after, search } = page?.0;
    let words: Vec<String> = search.unwrap_or_default().split_whitespace().map(str::to_lowercase).collect();
    let find = move || {
        let fits = |name: &Text| words.is_empty() || view.node(name).is_some_and(|it| it.fits(&words));
        Ok(view
            .names(after.as_deref())
            .map(|it| it.filter(fits).take(limit.unwrap_or(usize::MAX)).collect::<Vec<_>>()))
    };
    let names = records::in_turn(&api, find)
        .await?
        .ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "`after` names no node"))?;
    let pieces = stream::iter(names).chunks(PIECE).map(move |names| {
        let mut json = Vec::new();
        for node in names.iter().filter_map(|name| api.engine.view.node(name)) {
            json.extend((!std::mem::take(&mut is_first)).then_some(b','));
            serde_json::to_writer(&mut json, &node)?;
        }
        Ok::<_, serde_json::Error>(json)
    });
    let [open, close] = [b"[", b"]"].map(|it| stream::iter([Ok(it.to_vec())]));
    Ok(([(header::CONTENT_TYPE, "application/json")], Body::from_stream(open.chain(pieces).chain(close))))
}

/// One node
#[utoipa::path(get, path = "/v1/nodes/{name}", operation_id = "getNode", tag = "read",
    params(("name" = String, Path)), responses((status = 200, description = "As last committed", body = NodeView)))]
pub async fn get(State(api): Shared, Path(name): Path<String>) -> Result<Json<NodeView>, Refusal> {
    api.engine
        .view
        .node(&name)
        .map(Json)
        .ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, format!("unknown node `{}`", brief(&name))))
}

/// Add a node to a fleet, or give attributes to one that is there
#[utoipa::path(put, path = "/v1/nodes/{name}", operation_id = "putNode", tag = "nodes",
    params(("name" = String, Path)), request_body = Addition, responses((status = 200, description = "It is stored", body = Report)))]
pub async fn put(
    State(api): Shared,
    caller: Extension<Caller>,
    Path(name): Path<Text>,
    body: Bytes,
) -> Result<Json<Report>, Refusal> {
    let Addition { template, attributes } = parse(&body)?;
    let template =
        template.ok_or_else(|| Refusal::new(StatusCode::BAD_REQUEST, "the body needs a `template`"))?;
    let attributes =
        attributes.into_iter().map(|(name, json)| (name, Value::from_event_data(json.get()))).collect();
    let command = Command::AddNodes {
        nodes: vec![NewNode { name, template, attributes, ..NewNode::default() }],
        actor: sign(&caller, None),
    };
    answer(order(&api, &caller, command).await)
}

/// Remove a node that was added
#[utoipa::path(delete, path = "/v1/nodes/{name}", operation_id = "deleteNode", tag = "nodes",
    params(("name" = String, Path)), responses((status = 200, description = "It is stored", body = Report)))]
pub async fn delete(
    State(api): Shared,
    caller: Extension<Caller>,
    Path(name): Path<Text>,
) -> Result<Json<Report>, Refusal> {
    answer(order(&api, &caller, Command::RemoveNodes { names: vec![name], actor: sign(&caller, None) }).await)
}

fn answer(reply: Option<Reply>) -> Result<Json<Report>, Refusal> {
    let status = match &reply {
        Some(Reply::Refused(refused)) if refused.kind == RefusalKind::NotFound => Some(StatusCode::NOT_FOUND),
        Some(Reply::Refused(refused)) if refused.kind == RefusalKind::Invalid => {
            Some(StatusCode::UNPROCESSABLE_ENTITY)
        }
        _ => None,
    };
    report_in(reply)
        .map(Json)
        .map_err(|refusal| Refusal { status: status.unwrap_or(refusal.status), ..refusal })
}
