//! An operation as an HTTP POST.

use anyhow::Result;
use reqwest::{Client, Response, redirect};

use super::Dispatcher;
use super::process::MAX_OUTPUTS_SIZE;
use super::request::{Body, result_of};
use crate::record::{Status, StepOrder, StepResult};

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
        let exchange = async { answer(request.send().await?).await };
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

async fn answer(mut response: Response) -> reqwest::Result<StepResult> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        if body.len() > MAX_OUTPUTS_SIZE {
            return Ok(StepResult::ended(Status::Failed, "the answer is over the limit of 1 MiB"));
        }
    }
    Ok(result_of(&body, Some(response.status()).filter(|it| !it.is_success()).map(|it| format!("HTTP {it}"))))
}
