//! Sends envelopes to an engine's HTTP API.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use url::Url;

use crate::record::{Mode, Report};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// `url` is the engine's address, with or without `http://` and `/v1/events`.
pub async fn send_over_http(url: &str, envelopes: String, mode: Mode) -> Result<Report> {
    let base = url.trim_end_matches('/').trim_end_matches("/v1/events");
    let scheme = if base.contains("://") { "" } else { "http://" };
    let query = match mode {
        Mode::Store => "",
        Mode::Wait => "?wait=true",
        Mode::DryRun => "?dry_run=true",
    };
    let url = Url::parse(&format!("{scheme}{base}/v1/events{query}")).context("invalid URL")?;
    ensure!(url.scheme() == "http", "the engine's API speaks plain HTTP; use an http:// URL");
    let shown = url.origin().ascii_serialization();
    let client =
        reqwest::Client::builder().no_proxy().tls_certs_only([]).connect_timeout(CONNECT_TIMEOUT).build()?;
    let request = client.post(url).header("content-type", "application/json").body(envelopes);
    let response = request.send().await.map_err(|error| {
        let error = anyhow::Error::from(error.without_url());
        anyhow!("cannot reach the engine at {shown}: {}", error.root_cause())
    })?;
    let status = response.status();
    let body: serde_json::Value = response.json().await.unwrap_or_default();
    let cause = body["error"].as_str().unwrap_or("no report");
    ensure!(body.get("accepted").is_some(), "{shown} answered {status}: {cause}");
    Ok(serde_json::from_value(body)?)
}
