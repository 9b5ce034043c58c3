//! Sends envelopes through JetStream, where they are safe even while the engine is down.

use anyhow::{Context, Result, anyhow};
use async_nats::HeaderMap;
use async_nats::jetstream::context::PublishErrorKind;
use futures_util::StreamExt;

use super::conclusion;
use super::route::Failure;
use crate::format::{Mode, Report};
use crate::runtime::nats::{Access, Bus, ConnectMode, Subjects, headers};

/// For the headers, which count towards a server's `max_payload`.
const HEADROOM: usize = 128;

pub struct NatsRoute {
    access: Access,
    subjects: Subjects,
    /// Kept only while it works, so that nothing old is sent when it comes back.
    bus: Option<Bus>,
}

impl NatsRoute {
    pub fn new(access: Access, subjects: Subjects) -> Self {
        Self { access, subjects, bus: None }
    }

    pub(super) async fn send(&mut self, envelopes: String, mode: Mode) -> Result<Report, Failure> {
        let bus = match self.bus.take() {
            Some(bus) => bus,
            None => Bus::connect(&self.access, ConnectMode::FailFast).await.map_err(Failure::Passing)?,
        };
        let size = envelopes.len();
        let limit = bus.client.max_payload();
        if size + HEADROOM > limit {
            return Err(Failure::TooLarge(anyhow!(
                "{size} bytes is over the server's max_payload of {limit}"
            )));
        }
        let report = self.publish(&bus, envelopes, mode).await.map_err(Failure::Passing)?;
        self.bus = Some(bus);
        Ok(report)
    }

    async fn publish(&self, bus: &Bus, envelopes: String, mode: Mode) -> Result<Report> {
        let subjects = &self.subjects;
        let mut header_map = HeaderMap::new();
        let mut parts = None;
        if mode != Mode::Store {
            let token = format!("{:032x}", fastrand::u128(..));
            parts = Some(bus.client.subscribe(subjects.reply(&token)).await?);
            header_map.insert(headers::REPLY, token);
        }
        if mode == Mode::DryRun {
            header_map.insert(headers::DRY_RUN, "true");
        }
        let subject = subjects.under("ingest");
        let context = bus.jetstream(false);
        // The first await sends it. Only the second says that it is stored.
        let stored = async {
            context.publish_with_headers(subject.clone(), header_map, envelopes.into()).await?.await
        };
        stored.await.map_err(|error| match error.kind() {
            PublishErrorKind::StreamNotFound => {
                anyhow!(
                    "no stream captures {subject}; start `cuelight serve --nats` once, or check --service"
                )
            }
            _ => anyhow!("JetStream did not confirm the event: {error}"),
        })?;
        let Some(mut parts) = parts else { return Ok(Report { accepted: 1, ..Report::default() }) };
        let mut reply = Vec::new();
        while let Some(part) = parts.next().await.filter(|part| !part.payload.is_empty()) {
            reply.extend(part.payload);
        }
        conclusion(serde_json::from_slice(&reply).ok())?.context("the engine is stopping")
    }
}
