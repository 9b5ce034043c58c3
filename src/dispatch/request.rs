//! An operation as a NATS request.

use anyhow::Result;
use serde::Serialize;

use super::Dispatcher;
use super::capture::Capture;
use crate::bus::{Answer, Bus};
use crate::record::{Status, StepOrder, StepResult};
use crate::value::{Table, Value, brief};

/// What a request and a webhook send.
#[derive(Serialize)]
pub struct Body<'a> {
    run_id: &'a str,
    node: &'a str,
    operation: &'a str,
    event: Option<&'a str>,
    inputs: &'a Table<Value>,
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
            inputs,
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
        let mut request =
            bus.request(subject.to_owned(), serde_json::to_vec(&Body::of(order))?.into()).await?;
        Ok(tokio::select! {
            answer = request.answer() => match answer {
                Answer::Reply(reply) => {
                    let error = reply.headers.as_ref().and_then(|it| it.get("Nats-Service-Error"));
                    result_of(&reply.payload, error.map(|it| brief(it.as_str())))
                }
                Answer::NoResponder => StepResult::ended(Status::Failed, format!("no responder on {subject}")),
            },
            result = cut_off => match result.status {
                Status::TimedOut if bus.is_broken_since(connection) => {
                    StepResult::ended(Status::Interrupted, "the connection to NATS was lost, and no reply came")
                }
                Status::TimedOut if request.was_captured() => {
                    StepResult::ended(Status::TimedOut, format!("a stream stored the request on {subject}, but nothing replied in time"))
                }
                _ => result,
            },
        })
    }
}

/// `refusal` is an error that came beside the reply's body.
pub fn result_of(reply: &[u8], refusal: Option<String>) -> StepResult {
    let outputs: Table<Value> = serde_json::from_slice(reply).unwrap_or_default();
    let result = match outputs.get("error").map(Value::brief).or(refusal) {
        Some(error) => StepResult::ended(Status::Failed, format!("the reply has an error: {error}")),
        // Outputs may be secrets, so a reply that holds them is not kept as output.
        None if !outputs.is_empty() => return StepResult { outputs, ..StepResult::succeeded() },
        None => StepResult::succeeded(),
    };
    let mut capture = Capture::default();
    capture.push(reply);
    StepResult { output: capture.into_text(), ..result }
}
