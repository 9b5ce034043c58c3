//! Keeps two live instances from consuming one service, and so from acting twice.

use std::time::Duration;

use futures_util::StreamExt;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::{Bus, NatsError, RequestOutcome, Subjects};

/// Spent only when something that never answers listens on the subject, such as a stream.
const TIMEOUT: Duration = Duration::from_secs(1);

/// Answers for the service until it is dropped.
pub struct Claim(JoinHandle<()>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claimant {
    Single,
    /// The engines of a cluster settle it among themselves.
    Cluster,
}

impl Claim {
    /// Listens before it asks, so of two engines that start together at least one sees the other.
    pub async fn make(bus: &Bus, subjects: &Subjects, claimant: Claimant) -> Result<Self, NatsError> {
        let subject = subjects.under("owner");
        let client = bus.client.clone();
        let mut questions = client.subscribe(subject.clone()).await.map_err(NatsError::passing)?;
        let answer = if claimant == Claimant::Single { "taken" } else { "cluster" };
        let claim = Self(tokio::spawn(async move {
            while let Some(question) = questions.next().await {
                if let Some(reply) = question.reply {
                    let _ = client.publish(reply, answer.into()).await;
                }
            }
        }));
        let mut request = bus.request(subject, None, "".into()).await.map_err(NatsError::passing)?;
        match timeout(TIMEOUT, request.answer()).await {
            Ok(RequestOutcome::Reply(reply)) if reply.payload == "taken" => Err(NatsError::Lasting(format!(
                "another live instance consumes the service `{}`; stop it, or choose another --service",
                subjects.service
            ))),
            Ok(RequestOutcome::Reply(reply))
                if reply.payload == "cluster" && claimant == Claimant::Single =>
            {
                Err(NatsError::Lasting(format!(
                    "a cluster serves the service `{}`; join it with --cluster, or choose another --service",
                    subjects.service
                )))
            }
            _ => Ok(claim),
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.abort();
    }
}
