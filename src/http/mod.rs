//! The HTTP API.

mod access;
mod body;
mod connections;
mod control;
mod description;
mod events;
mod hooks;
mod inspection;
mod limits;
mod local_user;
mod nodes;
mod policies;
mod records;
mod refusals;
mod renewed;
mod route;
mod services;
mod signature;
mod tls;
mod tokens;

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router, middleware};
use ipnet::IpNet;
use serde_json::json;
use tokio_rustls::TlsAcceptor;
use url::Url;

pub use connections::serve;
pub use renewed::Renewed;
pub use services::Services;
pub use tls::acceptor;
pub use tokens::Tokens;

use route::Route;

use crate::compile::Program;
use crate::console;
use crate::format::{Reply, Report};
use crate::runtime::engine::Handle;
use crate::value::Text;

/// What holds for every service of the engine.
pub struct Rules {
    /// With none, a caller's rights are those of its user on this machine.
    pub tokens: Option<Renewed<Tokens>>,
    pub tls: Option<Renewed<TlsAcceptor>>,
    pub public_url: Option<Url>,
    /// It names a person, when it comes from one of the proxies.
    pub identity_header: Option<HeaderName>,
    pub trusted_proxies: Vec<IpNet>,
    /// The label of an alert that names its node.
    pub node_label: Text,
    pub grafana_secret: Option<String>,
}

struct Api {
    engine: Handle,
    rules: Arc<Rules>,
    refusals: refusals::Refusals,
    limits: limits::Limits,
}

type Shared = State<Arc<Api>>;

struct Refusal {
    status: StatusCode,
    reason: refusals::Reason,
}

/// An answer that is JSON already.
struct JsonText(Vec<u8>);

fn router(api: Arc<Api>) -> Router {
    Router::new()
        .route("/v1/events", post(events::envelopes))
        .route("/v1/hooks/{name}", post(hooks::post))
        .route("/v1/alertmanager", post(events::alertmanager))
        .route("/v1/grafana", post(events::grafana).put(events::grafana))
        .route("/v1/nodes", get(nodes::list))
        .route("/v1/nodes/{name}", get(nodes::get).put(nodes::put).delete(nodes::delete))
        .route("/v1/nodes/{name}/chart", get(inspection::chart))
        .route("/v1/topology", get(inspection::topology))
        .route("/v1/policies", get(policies::list))
        .route("/v1/status", get(inspection::status))
        .route("/v1/session", get(inspection::session))
        .route("/v1/why", get(inspection::why))
        .route("/v1/feed", get(inspection::feed))
        .route("/v1/history", get(records::history))
        .route("/v1/decisions", get(records::decisions))
        .route("/v1/runs", get(records::runs))
        .route("/v1/runs/{id}", get(records::run))
        .route("/v1/runs/{id}/approve", post(control::approve))
        .route("/v1/runs/{id}/reject", post(control::reject))
        .route("/v1/runs/{id}/retry", post(control::retry))
        .route("/v1/runs/{id}/cancel", post(control::cancel))
        .route("/v1/pause", post(control::pause))
        .route("/v1/resume", post(control::resume))
        .route("/healthz", get(inspection::health))
        .route("/readyz", get(inspection::readiness))
        .route("/openapi.json", get(description::describe))
        .route("/metrics", get(inspection::metrics))
        .merge(console::pages())
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "there is no such route"))
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
        })
        .layer(DefaultBodyLimit::disable())
        .layer(middleware::from_fn_with_state(api.clone(), body::receive))
        .layer(middleware::from_fn_with_state(api.clone(), access::check))
        .layer(middleware::from_fn_with_state(api.clone(), refusals::count))
        .with_state(api)
}

fn report_in(last: Option<Reply>) -> Result<Report, Refusal> {
    match last {
        Some(Reply::Done(report)) => Ok(report),
        Some(Reply::Refused(refused)) => Err(Refusal {
            status: StatusCode::CONFLICT,
            reason: refusals::Reason { text: refused.reason, is_audited: true },
        }),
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
        Self { status, reason: refusals::Reason { text: reason.to_string(), is_audited: false } }
    }

    /// Alertmanager tries again after a 5xx, and never after a 429.
    fn unavailable(reason: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, reason)
    }
}

impl From<QueryRejection> for Refusal {
    fn from(fault: QueryRejection) -> Self {
        Self::new(fault.status(), fault.body_text())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            _ => None,
        };
        let body = Json(json!({ "error": self.reason.text }));
        (self.status, advice, Extension(self.reason), body).into_response()
    }
}

impl IntoResponse for JsonText {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "application/json")], self.0).into_response()
    }
}
