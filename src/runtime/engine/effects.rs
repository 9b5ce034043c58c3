//! What follows a commit: replies, logs, and starting steps.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;
use tracing::{info, warn};

use super::recipients::Recipient;
use super::{Handle, starter};
use crate::decide::Batch;
use crate::format::{Entry, Outcome, Reply, Status, StepOrder};
use crate::runtime::executors::Dispatcher;

/// The history has everything, so the log may skip lines in a flood.
const LOG_LINES_A_SECOND: usize = 50;

pub struct Effects {
    pub handle: Handle,
    dispatcher: Arc<Dispatcher>,
    starter: UnboundedSender<Vec<StepOrder>>,
    /// A command prints its own results.
    pub is_serving: bool,
    log_second: (Instant, usize),
}

impl Effects {
    pub fn new(
        handle: Handle,
        dispatcher: Arc<Dispatcher>,
        operations: &tokio::runtime::Handle,
        is_serving: bool,
    ) -> Self {
        Self {
            starter: starter::spawn(dispatcher.clone(), handle.clone(), operations),
            handle,
            dispatcher,

            is_serving,
            log_second: (Instant::now(), 0),
        }
    }

    /// Returns the replies that go over NATS, by their tokens.
    pub fn apply(&mut self, batch: &mut Batch, replies: Vec<(Recipient, Reply)>) -> Vec<(String, Reply)> {
        if self.is_serving {
            self.handle.health.set_undeployed(!batch.commit.changes.header.is_active);
            self.log(batch);
        }
        self.handle.refreshes.send_if_modified(|count| {
            *count += u64::from(batch.wants_refresh);
            batch.wants_refresh
        });
        self.handle.postings.send_if_modified(|count| {
            *count += batch.messages.len() as u64;
            !batch.messages.is_empty()
        });
        let mut over_nats = Vec::new();
        for (recipient, reply) in replies {
            match recipient {
                Recipient::Client(client) => drop(client.send(reply)),
                Recipient::Nats(token) => over_nats.push((token, reply)),
            }
        }
        for order in &batch.steps {
            self.dispatcher.set_cancelled(order.run, false);
        }
        for run in &batch.cancels {
            self.dispatcher.set_cancelled(*run, true);
        }
        if !batch.steps.is_empty() {
            let _ = self.starter.send(std::mem::take(&mut batch.steps));
        }
        over_nats
    }

    fn log(&mut self, batch: &Batch) {
        let notices = batch
            .commit
            .changes
            .history
            .iter()
            .map(|row| &row.entry)
            .filter(|it| matches!(it, Entry::Notice(_)));
        for entry in batch.publications.iter().chain(notices) {
            match entry {
                Entry::Decision(it) if is_worth_a_line(it.outcome) && self.may_log() => {
                    let event = &*it.event;
                    let policy = &*it.policy;
                    let trigger = &*it.trigger;
                    let node = &*it.node;
                    let run = it.run.as_ref().map(|run| &*run.id);
                    info!(event, policy, trigger, node, outcome = %it.outcome, run, template = it.template, reason = it.reason, "decision");
                }
                Entry::Run(it) if self.may_log() => {
                    let run = &*it.id;
                    let node = &*it.node;
                    let reason = it.reason.as_deref();
                    match it.status {
                        Status::Succeeded => info!(run, node, status = %it.status, "run ended"),
                        _ => warn!(run, node, status = %it.status, reason, "run ended"),
                    }
                }
                Entry::Notice(it) if it.cause.is_worth_a_warning() && self.may_log() => {
                    warn!(cause = %it.cause, reason = it.reason, "notice")
                }
                _ => {}
            }
        }
    }

    fn may_log(&mut self) -> bool {
        if self.log_second.0.elapsed() >= Duration::from_secs(1) {
            self.log_second = (Instant::now(), 0);
        }
        self.log_second.1 += 1;
        if self.log_second.1 == LOG_LINES_A_SECOND {
            warn!("more is happening than the log shows; `cuelight history` has it all");
        }
        self.log_second.1 < LOG_LINES_A_SECOND
    }
}

fn is_worth_a_line(outcome: Outcome) -> bool {
    matches!(outcome, Outcome::Fired | Outcome::Guarded | Outcome::Shadow | Outcome::AwaitingApproval)
}
