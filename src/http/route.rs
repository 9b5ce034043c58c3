//! The kinds of routes, which differ in their limits.

use std::time::Duration;

use axum::extract::{MatchedPath, Request};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Events,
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
            Some("/v1/alertmanager") => Self::Alertmanager,
            Some("/v1/grafana") => Self::Grafana,
            Some(
                "/healthz" | "/readyz" | "/metrics" | "/v1/pause" | "/v1/resume" | "/v1/runs/{id}/{action}",
            ) => Self::Urgent,
            Some(_) => Self::Other,
            None => Self::Unknown,
        }
    }

    pub fn takes_events(self) -> bool {
        self == Self::Events || self.takes_alerts()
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
