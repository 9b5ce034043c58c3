//! An operation as a NATS request.

use anyhow::Result;
use async_nats::{HeaderMap, HeaderValue, Message};
use serde::Serialize;

use super::Dispatcher;
use super::capture::Capture;
use super::outputs::MAX_OUTPUTS_SIZE;
use crate::format::{OutgoingRequest, Status, StepOrder, StepResult};
use crate::runtime::nats::{Bus, RequestOutcome};
use crate::text::text_of;
use crate::value::{ExactJson, Secrets, Table, Value, brief};

/// How long nats-server lets a user with `allow_responses: true` answer.
const TIME_TO_RESPOND: std::time::Duration = std::time::Duration::from_secs(120);

/// What a request and a webhook send.
#[derive(Serialize)]
pub struct Body<'a> {
    run_id: &'a str,
    node: &'a str,
    operation: &'a str,
    event: Option<&'a str>,
    inputs: indexmap::IndexMap<&'a str, ExactJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    epoch: Option<u64>,
}

impl<'a> Body<'a> {
    pub fn of(order: &'a StepOrder) -> Self {
        let StepOrder { run_id, node, operation, event, inputs, epoch, .. } = order;
        Self {
            run_id,
            node,
            operation,
            event: event.as_deref(),
            inputs: inputs.iter().map(|(name, value)| (&**name, ExactJson(value))).collect(),
            epoch: Some(*epoch).filter(|it| *it > 0),
        }
    }
}

impl Dispatcher {
    pub(super) async fn run_request(
        &self,
        order: &StepOrder,
        subject: &str,
        bus: &Bus,
    ) -> Result<StepResult> {
        let judge = |reply: &Message| result_of(&reply.payload, service_error(reply), &order.secrets);
        self.ask(order, bus, (subject, None, serde_json::to_vec(&Body::of(order))?), judge).await
    }

    /// The activity `request`.
    pub(super) async fn run_own_request(
        &self,
        order: &StepOrder,
        outgoing: &OutgoingRequest,
        bus: &Bus,
    ) -> Result<StepResult> {
        let mut headers = HeaderMap::new();
        for (name, value) in &outgoing.headers {
            let value = value
                .parse::<HeaderValue>()
                .map_err(|_| anyhow::anyhow!("the header {name} has a line break"))?;
            headers.insert(&**name, value);
        }
        let judge = |reply: &Message| match service_error(reply) {
            Some(error) => StepResult::ended(
                Status::Failed,
                format!("the reply has an error: {}", brief(&order.secrets.mask(&error))),
            ),
            None if reply.payload.len() > MAX_OUTPUTS_SIZE => {
                StepResult::ended(Status::Failed, "the answer is over the limit of 1 MiB")
            }
            None => {
                let headers = reply.headers.iter().flat_map(HeaderMap::iter);
                let headers = headers.filter_map(|(name, values)| {
                    Some((name.to_string().to_lowercase().into(), Value::text(values.first()?.as_str())))
                });
                outgoing.result_of(None, headers.collect(), value_of(&reply.payload))
            }
        };
        self.ask(order, bus, (&outgoing.address, Some(headers), outgoing.body.clone().into()), judge).await
    }

    async fn ask(
        &self,
        order: &StepOrder,
        bus: &Bus,
        (subject, headers, body): (&str, Option<HeaderMap>, Vec<u8>),
        judge: impl Fn(&Message) -> StepResult,
    ) -> Result<StepResult> {
        let mut cut_off = std::pin::pin!(self.cut_off(order));
        // The client would hold a request while disconnected, and might send it after its timeout.
        let connection = tokio::select! {
        biased;
                    connection = bus.connected() => connection,
                    result = &mut cut_off => return Ok(StepResult::ended(Status::Failed, format!("NATS was unreachable, so nothing was sent: {}", result.reason.unwrap_or_default()))),
                };
        if let Err(result) = self.wait_for_lease().await {
            return Ok(result);
        }
        let mut request = bus.request(subject.to_owned(), headers, body.into()).await?;
        Ok(tokio::select! {
            answer = request.answer() => match answer {
                RequestOutcome::Reply(reply) => judge(&reply),
                RequestOutcome::NoResponder => StepResult::ended(Status::Failed, format!("no responder on {subject}")),
            },
            result = cut_off => match result.status {
                Status::TimedOut if bus.is_broken_since(connection) => {
                    StepResult::ended(Status::Interrupted, "the connection to NATS was lost, and no reply came")
                }
                Status::TimedOut if request.was_captured() => {
                    StepResult::ended(Status::TimedOut, format!("a stream stored the request on {subject}, but nothing replied in time"))
                }
                Status::TimedOut if order.timeout > TIME_TO_RESPOND => {
                    let hint = "; if the responder did answer, `allow_responses` let it do so for only 2 minutes";
                    StepResult { reason: result.reason.map(|it| it + hint), ..result }
                }
                _ => result,
            },
        })
    }
}

fn service_error(reply: &Message) -> Option<String> {
    reply.headers.as_ref()?.get("Nats-Service-Error").map(ToString::to_string)
}

/// JSON, or else text. What is neither has no value.
pub fn value_of(body: &[u8]) -> Value {
    text_of(body).map_or(Value::Null, |it| Value::from_event_data(&it))
}

/// `refusal` is an error that came beside the reply's body.
pub fn result_of(reply: &[u8], refusal: Option<String>, secrets: &Secrets) -> StepResult {
    let failed = |error: &str| {
        StepResult::ended(Status::Failed, format!("the reply has an error: {}", brief(&secrets.mask(error))))
    };
    let mut outputs = outputs_in(reply);
    let error = outputs.as_mut().ok().and_then(|it| it.shift_remove("error")).filter(is_error);
    let result = match (error.map(|it| it.to_string()).or(refusal), outputs) {
        (Some(error), _) => failed(&error),
        (None, Err(cause)) => StepResult::ended(Status::Failed, format!("cannot read the reply: {cause}")),
        // Outputs may be secrets, so a reply that holds them is not kept as output.
        (None, Ok(outputs)) if !outputs.is_empty() => {
            return StepResult { outputs, ..StepResult::succeeded() };
        }
        (None, Ok(_)) => StepResult::succeeded(),
    };
    let mut capture = Capture::default();
    capture.push(reply);
    StepResult { output: capture.into_text(), ..result }
}

/// Only a JSON object holds outputs. One that is broken might have held an error.
fn outputs_in(reply: &[u8]) -> Result<Table<Value>> {
    let text = text_of(reply)?;
    match text.trim_start().starts_with('{').then(|| Value::from_json(&text)).transpose()? {
        Some(Value::Map(outputs)) => Ok(std::sync::Arc::unwrap_or_clone(outputs)),
        _ => Ok(Table::default()),
    }
}

/// Many services always send the key, with an empty value when all is well.
fn is_error(error: &Value) -> bool {
    match error {
        Value::Null | Value::Bool(false) | Value::Int(0) => false,
        _ => crate::value::length(error) != Some(Value::Int(0)),
    }
}
