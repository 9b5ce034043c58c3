//! Sends envelopes to an engine's HTTP API.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::{Client, StatusCode, redirect};
use url::Url;

use super::route::Failure;
use crate::format::{Mode, Report};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct HttpRoute {
    url: Url,
    client: Client,
    token: Option<String>,
}

impl HttpRoute {
    /// `url` is the engine's address, with or without `http://` and `/v1/events`.
    pub fn new(url: &str, token: Option<String>) -> Result<Self> {
        let base = url.trim_end_matches('/').trim_end_matches("/v1/events");
        let scheme = if base.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{base}/v1/events")).context("invalid URL")?;
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            "the engine's API speaks HTTP; use an http:// or https:// URL"
        );
        // The engine closes a connection that idles, and a post that meets that has no sure outcome.
        let builder =
            Client::builder().no_proxy().redirect(redirect::Policy::none()).pool_max_idle_per_host(0);
        let builder = if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
        Ok(Self { client: builder.connect_timeout(CONNECT_TIMEOUT).build()?, url, token })
    }

    pub(super) async fn send(&self, envelopes: String, mode: Mode) -> Result<Report, Failure> {
        let mut url = self.url.clone();
        let shown = self.url.origin().ascii_serialization();
        url.set_query(match mode {
            Mode::Store => None,
            Mode::Wait => Some("wait=true"),
            Mode::DryRun => Some("dry_run=true"),
        });
        let request = self.client.post(url).header("content-type", "application/json").body(envelopes);
        let response =
            self.token.iter().fold(request, |it, token| it.bearer_auth(token)).send().await.map_err(
                |error| {
                    let error = anyhow::Error::from(error.without_url());
                    Failure::Passing(anyhow!("cannot reach the engine at {shown}: {}", error.root_cause()))
                },
            )?;
        let status = response.status();
        let body: serde_json::Value = response.json().await.unwrap_or_default();
        if body.get("accepted").is_some() {
            return serde_json::from_value(body).map_err(|it| Failure::Lasting(it.into()));
        }
        let error = anyhow!("{shown} answered {status}: {}", body["error"].as_str().unwrap_or("no report"));
        Err(match status {
            StatusCode::PAYLOAD_TOO_LARGE => Failure::TooLarge(error),
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => Failure::Passing(error),
            _ if status.is_server_error() || status.is_success() => Failure::Passing(error),
            _ => Failure::Lasting(error),
        })
    }
}
