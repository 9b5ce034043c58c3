//! The sidecar's three ways to the engine.

use std::time::Duration;

use anyhow::{Error, anyhow};

use super::{HttpRoute, NatsRoute, OwnerRequest, ask};
use crate::format::{Mode, Report, Request};
use crate::store::Instance;

pub enum Route {
    Http(HttpRoute),
    Nats(Box<NatsRoute>),
    Instance { instance: Instance, workers: usize },
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The same may well succeed later.
    #[error("{0:#}")]
    Passing(Error),
    /// A person must mend something first.
    #[error("{0:#}")]
    Lasting(Error),
    #[error("{0:#}")]
    TooLarge(Error),
}

impl Route {
    pub async fn send(&mut self, envelopes: String, mode: Mode, limit: Duration) -> Result<Report, Failure> {
        let late = |_| {
            let seconds = limit.as_secs_f64();
            Failure::Passing(anyhow!(
                "no answer within {seconds} s; the event may be stored, and may still be acted on"
            ))
        };
        match self {
            Self::Http(route) => {
                tokio::time::timeout(limit, route.send(envelopes, mode)).await.map_err(late)?
            }
            Self::Nats(route) => {
                tokio::time::timeout(limit, route.send(envelopes, mode)).await.map_err(late)?
            }
            Self::Instance { instance, workers } => {
                let request = Request::Notify { envelopes, mode };
                ask(OwnerRequest { instance, request, program: None, workers: *workers, nats: None })
                    .await
                    .map_err(Failure::Passing)
            }
        }
    }
}
