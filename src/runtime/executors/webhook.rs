//! An operation as an HTTP POST.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use reqwest::{Client, Response, header, redirect};

use super::Dispatcher;
use super::outputs::MAX_OUTPUTS_SIZE;
use super::request::{Body, result_of};
use crate::format::{Status, StepOrder, StepResult};

impl Dispatcher {
    pub(super) async fn run_webhook(&self, order: &StepOrder, url: &str) -> Result<StepResult> {
        // A redirect would turn the POST into a GET, and a connection kept for later may be dead by then.
        let build = async || {
            Client::builder()
                .redirect(redirect::Policy::none())
                .retry(reqwest::retry::never())
                .pool_max_idle_per_host(0)
                .build()
        };
        let request = self.http.get_or_try_init(build).await?.post(url).json(&Body::of(order));
        if let Err(result) = self.wait_for_lease().await {
            return Ok(result);
        }
        let exchange = async { answer(request.send().await?, order).await };
        Ok(tokio::select! {
            answer = exchange => answer.unwrap_or_else(|error| {
                // The address may hold a secret.
                let (status, error) = (if error.is_connect() { Status::Failed } else { Status::Interrupted }, error.without_url());
                StepResult::ended(status, format!("{:#}", anyhow::Error::from(error)))
            }),
            result = self.cut_off(order) => result,
        })
    }
}

async fn answer(mut response: Response, order: &StepOrder) -> reqwest::Result<StepResult> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        if body.len() > MAX_OUTPUTS_SIZE {
            return Ok(StepResult::ended(Status::Failed, "the answer is over the limit of 1 MiB"));
        }
    }
    let refusal = Some(response.status()).filter(|it| !it.is_success()).map(|it| format!("HTTP {it}"));
    let retry_after =
        response.headers().get(header::RETRY_AFTER).and_then(|it| milliseconds_until(it.to_str().ok()?));
    Ok(StepResult { retry_after, ..result_of(&body, refusal, &order.secrets) })
}

/// `Retry-After` is a number of seconds, or a date.
fn milliseconds_until(text: &str) -> Option<i64> {
    let by_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.trim().parse().ok().map(Duration::from_secs).or_else(by_date)?.as_millis().try_into().ok()
}
