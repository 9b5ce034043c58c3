//! Sends envelopes through JetStream, where they are safe even while the engine is down.

use anyhow::{Context, Result, anyhow};
use async_nats::HeaderMap;
use async_nats::jetstream::{self, context::PublishErrorKind};
use futures_util::StreamExt;

use super::conclusion;
use crate::bus::{Bus, Patience, Subjects, headers};
use crate::record::{Mode, Report};

pub async fn send_over_nats(url: &str, subjects: &Subjects, envelopes: String, mode: Mode) -> Result<Report> {
    let client = Bus::connect(url, Patience::FailFast).await?.client;
    let (mut header_map, mut parts) = (HeaderMap::new(), None);
    if mode != Mode::Store {
        let token = format!("{:032x}", fastrand::u128(..));
        parts = Some(client.subscribe(subjects.reply(&token)).await?);
        header_map.insert(headers::REPLY, token);
    }
    if mode == Mode::DryRun {
        header_map.insert(headers::DRY_RUN, "true");
    }
    let subject = subjects.under("ingest");
    let context = jetstream::new(client);
    // The first await sends it. Only the second says that it is stored.
    let stored =
        async { context.publish_with_headers(subject.clone(), header_map, envelopes.into()).await?.await };
    stored.await.map_err(|error| match error.kind() {
        PublishErrorKind::StreamNotFound => {
            anyhow!("no stream captures {subject}; start `cuelight serve --nats` once, or check --service")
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
