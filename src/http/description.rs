//! The API as OpenAPI. Each route describes itself, and its tag is the role that it needs.

#![expect(dead_code, reason = "bodies are decoded without these types, to borrow from them")]

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder, Server, ServerBuilder, ServerVariableBuilder};
use utoipa::{OpenApi, ToSchema};

use super::{Shared, control, events, inspection, nodes, records};

#[derive(OpenApi)]
#[openapi(
    info(title = "Cuelight", version = "1", description = "A 2xx answer to a post means that it is on disk. Each route needs the role that its tag names, or admin. Later releases may add fields."),
    security(("token" = [])),
    components(schemas(Error, events::Receipt, crate::format::Kind)),
    paths(
        events::envelopes, events::alertmanager, events::grafana, super::hooks::post, super::policies::list, nodes::list, nodes::get, nodes::put, nodes::delete,
        records::decisions, records::runs, records::run, records::history,
        control::approve, control::reject, control::retry, control::cancel, control::pause, control::resume,
        inspection::feed, inspection::why, inspection::chart, inspection::topology, inspection::status, inspection::session,
        inspection::metrics, inspection::health, inspection::readiness, describe,
    ),
)]
struct Description;

const REFUSALS: [(&str, &str); 2] = [
    (
        "4XX",
        "400 malformed, 401 no valid token or signature, 403 another role or origin, 404 no such route or run, 408 too slow, 409 not possible now, 413 too large, 415 an unknown compression",
    ),
    ("503", "The engine is full, deploying or stopping. Send it again after `Retry-After`."),
];

#[derive(ToSchema)]
struct Error {
    error: String,
}

/// It has `event`, `attributes` or both.
#[derive(ToSchema)]
pub struct Envelope {
    event: Option<String>,
    nodes: Option<Vec<String>>,
    select: Option<String>,
    data: Option<serde_json::Value>,
    attributes: Option<BTreeMap<String, BTreeMap<String, serde_json::Value>>>,
    /// A string or a number.
    id: Option<serde_json::Value>,
    time: Option<Timestamp>,
    or_trigger: Option<bool>,
    caused_by: Option<String>,
    /// Only `notify --spool` sets it.
    spool: Option<String>,
}

#[derive(ToSchema)]
pub struct CloudEvent {
    specversion: String,
    r#type: String,
    source: String,
    id: String,
    subject: Option<String>,
    time: Option<Timestamp>,
    data: Option<serde_json::Value>,
    data_base64: Option<String>,
}

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct AlertGroup {
    alerts: Vec<Alert>,
    truncated_alerts: Option<u64>,
}

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
struct Alert {
    /// `firing` or `resolved`.
    status: String,
    /// With `alertname`.
    labels: BTreeMap<String, String>,
    starts_at: Timestamp,
    fingerprint: Option<String>,
}

/// This description
#[utoipa::path(get, path = "/openapi.json", tag = "open", security(()), responses((status = 200, description = "As JSON")))]
pub async fn describe(State(api): Shared) -> Json<utoipa::openapi::OpenApi> {
    let mut description = Description::openapi();
    let base = api.rules.public_url.as_ref().map_or("", |it| it.as_str().trim_end_matches('/'));
    let name = ServerVariableBuilder::new().default_value("default").description(Some("The service's name"));
    let of_service =
        ServerBuilder::new().url(format!("{base}/services/{{service}}")).parameter("service", name);
    description.servers = Some(vec![
        Server::new(if base.is_empty() { "/" } else { base }),
        of_service.description(Some("Any service of this engine")).build(),
    ]);
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", token);
    for (path, item) in &mut description.paths.paths {
        // No two operations may have one id.
        item.put
            .iter_mut()
            .filter(|_| path == "/v1/grafana")
            .for_each(|it| it.operation_id = Some("putGrafanaAlerts".to_owned()));
        for operation in
            [&mut item.get, &mut item.post, &mut item.put, &mut item.delete].into_iter().flatten()
        {
            operation.responses.responses.extend(REFUSALS.map(|(status, words)| {
                let body = Content::new(Some(Ref::from_schema_name("Error")));
                (
                    status.to_owned(),
                    ResponseBuilder::new().description(words).content("application/json", body).into(),
                )
            }));
        }
    }
    Json(description)
}
