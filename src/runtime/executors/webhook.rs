//! An operation as an HTTP POST, and the activity `http`.

use anyhow::Result;
use reqwest::header::HeaderValue;
use reqwest::{Method, Response};

use super::Dispatcher;
use super::outputs::MAX_OUTPUTS_SIZE;
use super::request::{Body, result_of, value_of};
use crate::format::{OutgoingRequest, Status, StepOrder, StepResult};
use crate::runtime::web;
use crate::value::{Text, Value};

impl Dispatcher {
    /// It follows no redirect, which would turn the POST into a GET.
    pub(super) async fn run_webhook(&self, order: &StepOrder, url: &str) -> Result<StepResult> {
        let request = web::client()?.post(url).json(&Body::of(order));
        let judge = |response: &Response, body: &[u8]| {
            result_of(
                body,
                Some(response.status()).filter(|it| !it.is_success()).map(|it| format!("HTTP {it}")),
                &order.secrets,
            )
        };
        Ok(self.exchange(order, async { request.send().await }, judge).await)
    }

    pub(super) async fn run_http(
        &self,
        order: &StepOrder,
        outgoing: &OutgoingRequest,
        method: &str,
    ) -> Result<StepResult> {
        let client = web::client()?;
        let mut request =
            client.request(Method::from_bytes(method.as_bytes())?, web::url(&outgoing.address)?);
        for (name, value) in &outgoing.headers {
            let value = HeaderValue::from_bytes(value.as_bytes())
                .map_err(|_| anyhow::anyhow!("the header {name} has a line break"))?;
            request = request.header(&**name, value);
        }
        // Some servers refuse a POST that does not say its length.
        let has_body = !outgoing.body.is_empty() || !matches!(method, "GET" | "HEAD");
        let request = if has_body {
            request.header("Content-Length", outgoing.body.len()).body(outgoing.body.clone())
        } else {
            request
        };
        let request = request.build().map_err(web::cause)?;
        let judge = |response: &Response, body: &[u8]| {
            let headers = response.headers().iter().map(|(name, it)| {
                (Text::from(name.as_str()), Value::text(&String::from_utf8_lossy(it.as_bytes())))
            });
            outgoing.result_of(Some(response.status().as_u16()), headers.collect(), value_of(body))
        };
        Ok(self.exchange(order, web::send(client, request), judge).await)
    }

    /// A request that may have arrived is interrupted, and so not sent again unless a guard asks for that.
    async fn exchange(
        &self,
        order: &StepOrder,
        send: impl Future<Output = reqwest::Result<Response>>,
        judge: impl Fn(&Response, &[u8]) -> StepResult,
    ) -> StepResult {
        if let Err(result) = self.wait_for_lease().await {
            return result;
        }
        let exchange = async {
            let mut response = send.await?;
            let Some(body) = web::body(&mut response, MAX_OUTPUTS_SIZE).await? else {
                return Ok(StepResult::ended(Status::Failed, "the answer is over the limit of 1 MiB"));
            };
            let retry_after = web::retry_after(&response).and_then(|it| it.as_millis().try_into().ok());
            reqwest::Result::Ok(StepResult { retry_after, ..judge(&response, &body) })
        };
        tokio::select! {
            answer = exchange => answer.unwrap_or_else(|error| {
                let status = if error.is_connect() { Status::Failed } else { Status::Interrupted };
                StepResult::ended(status, format!("{:#}", web::cause(error)))
            }),
            result = self.cut_off(order) => result,
        }
    }
}
