//! The kinds of routes, which differ in their limits and in who may use them.

use std::time::Duration;

use axum::extract::{MatchedPath, Request};
use axum::http::Method;

use super::tokens::Role;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Events,
    Hook,
    Alertmanager,
    Grafana,
    /// Probes, metrics, and what stops the engine from acting.
    Urgent,
    Other,
    Unknown,
}

impl Route {
    pub fn of(request: &Request) -> Self {
        match request.extensions().get::<MatchedPath>().map(MatchedPath::as_str) {
            Some("/v1/events") => Self::Events,
            Some("/v1/hooks/{name}") => Self::Hook,
            Some("/v1/alertmanager") => Self::Alertmanager,
            Some("/v1/grafana") => Self::Grafana,
            Some("/healthz" | "/readyz" | "/metrics" | "/v1/pause" | "/v1/resume") => Self::Urgent,
            Some(path) if path.starts_with("/v1/runs/{id}/") => Self::Urgent,
            Some(_) => Self::Other,
            None => Self::Unknown,
        }
    }

    /// `None` for a route that does not exist: a slip in the address must not look like a reason to hand out `admin`.
    pub fn role_for(request: &Request) -> Option<Role> {
        Some(match request.extensions().get::<MatchedPath>()?.as_str() {
            _ if Self::of(request).takes_events() => Role::Ingest,
            _ if matches!(*request.method(), Method::GET | Method::HEAD) => Role::Read,
            "/v1/runs/{id}/approve" | "/v1/runs/{id}/reject" => Role::Approve,
            "/v1/nodes/{name}" => Role::Nodes,
            _ => Role::Admin,
        })
    }

    pub fn takes_events(self) -> bool {
        matches!(self, Self::Events | Self::Hook) || self.takes_alerts()
    }

    pub fn takes_alerts(self) -> bool {
        matches!(self, Self::Alertmanager | Self::Grafana)
    }

    /// Alertmanager never sends a group again after a 413, and an outage of a large fleet makes a large one.
    pub fn max_body_size(self) -> usize {
        match self {
            Self::Alertmanager | Self::Grafana => 64 << 20,
            Self::Events => 8 << 20,
            _ => 1 << 20,
        }
    }

    /// Grafana does not send again after a 503, and gives up by itself after 30 s.
    pub fn max_wait(self) -> Option<Duration> {
        (self == Self::Grafana).then_some(Duration::from_secs(28))
    }
}
