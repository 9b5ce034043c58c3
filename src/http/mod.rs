//! The HTTP API. `openapi.yaml` describes it.

mod access;
mod body;
mod connections;
mod control;
mod events;
mod inspection;
mod nodes;
mod records;
mod refusals;
mod route;
mod services;
mod signature;
mod tokens;

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router, middleware};
use serde_json::json;

pub use connections::serve;
pub use services::Services;
pub use tokens::Tokens;

use route::Route;

use crate::compile::Program;
use crate::console;
use crate::format::{Reply, Report};
use crate::runtime::engine::Handle;
use crate::value::Text;

/// What holds for every service of the engine.
pub struct Rules {
    /// With none, whoever reaches the port may do anything.
    pub tokens: Option<Tokens>,
    /// The label of an alert that names its node.
    pub node_label: Text,
    pub grafana_secret: Option<String>,
}

struct Api {
    engine: Handle,
    rules: Arc<Rules>,
    refusals: refusals::Refusals,
}

type Shared = State<Arc<Api>>;

struct Refusal(StatusCode, String);

fn router(api: Api) -> Router {
    let api = Arc::new(api);
    Router::new()
        .route("/v1/events", post(events::envelopes))
        .route("/v1/alertmanager", post(events::alertmanager))
        .route("/v1/grafana", post(events::grafana).put(events::grafana))
        .route("/v1/nodes", get(async |State(api): Shared| Json(api.engine.view.nodes())))
        .route("/v1/nodes/{name}", get(inspection::node).put(nodes::put).delete(nodes::delete))
        .route("/v1/nodes/{name}/chart", get(inspection::chart))
        .route("/v1/topology", get(inspection::topology))
        .route("/v1/status", get(inspection::status))
        .route("/v1/session", get(inspection::session))
        .route("/v1/why", get(inspection::why))
        .route("/v1/feed", get(inspection::feed))
        .route("/v1/history", get(records::history))
        .route("/v1/decisions", get(records::decisions))
        .route("/v1/runs", get(records::runs))
        .route("/v1/runs/{id}", get(records::run))
        .route("/v1/runs/{id}/{action}", post(control::intervene))
        .route("/v1/pause", post(control::pause))
        .route("/v1/resume", post(control::resume))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/openapi.json", get(description))
        .route("/metrics", get(inspection::metrics))
        .merge(console::pages())
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "there is no such route"))
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
        })
        .layer(DefaultBodyLimit::disable())
        .layer(middleware::from_fn(body::receive))
        .layer(middleware::from_fn_with_state(api.clone(), access::check))
        .layer(middleware::from_fn_with_state(api.clone(), refusals::count))
        .with_state(api)
}

async fn readiness(State(api): Shared) -> Result<&'static str, Refusal> {
    api.engine.obstacle().map_or(Ok("ready\n"), |obstacle| Err(Refusal::unavailable(obstacle)))
}

async fn description() -> Result<Json<serde_json::Value>, Refusal> {
    let parsed = serde_yaml::from_str(include_str!("openapi.yaml"));
    parsed.map(Json).map_err(|cause| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, cause))
}

fn report_in(last: Option<Reply>) -> Result<Report, Refusal> {
    match last {
        Some(Reply::Done(report)) => Ok(report),
        Some(Reply::Refused(refused)) => Err(Refusal(StatusCode::CONFLICT, refused.reason)),
        Some(Reply::Stopping) => Err(Refusal::unavailable("the engine is stopping; nothing was stored")),
        Some(Reply::Busy) => {
            Err(Refusal::unavailable("the engine is full, or the service has no owner; nothing was stored"))
        }
        None | Some(Reply::Progress(_)) => {
            Err(Refusal::unavailable("the engine stopped before it answered, so this may have been stored"))
        }
    }
}

impl Api {
    fn program(&self) -> Result<Arc<Program>, Refusal> {
        self.engine.view.program().ok_or_else(|| Refusal::unavailable("nothing is stored yet"))
    }
}

impl Refusal {
    fn new(status: StatusCode, reason: impl ToString) -> Self {
        Self(status, reason.to_string())
    }

    /// Alertmanager tries again after a 5xx, and never after a 429.
    fn unavailable(reason: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, reason)
    }
}

impl From<QueryRejection> for Refusal {
    fn from(fault: QueryRejection) -> Self {
        Self(fault.status(), fault.body_text())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let advice = match self.0 {
            StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            _ => None,
        };
        (self.0, advice, Extension(refusals::Reason(self.1.clone())), Json(json!({ "error": self.1 })))
            .into_response()
    }
}
