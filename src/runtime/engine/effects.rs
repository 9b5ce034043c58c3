//! What follows a commit: replies, logs, and starting steps.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::sync::mpsc::UnboundedSender;
use tracing::{info, warn};

use super::{Client, Handle, starter};
use crate::decide::{Batch, Core, RequestId};
use crate::format::{Entry, Outcome, Reply, Status, StepOrder};
use crate::runtime::executors::Dispatcher;

/// The history has everything, so the log may skip lines in a flood.
const LOG_LINES_A_SECOND: usize = 50;

/// Where a report goes.
pub enum Recipient {
    Client(Client),
    Nats(String),
}

pub struct Effects {
    pub handle: Handle,
    dispatcher: Arc<Dispatcher>,
    starter: UnboundedSender<Vec<StepOrder>>,

    recipients: HashMap<RequestId, Recipient>,
    last_request_id: RequestId,
    /// A command prints its own results, and has no API to keep a view for.
    is_serving: bool,
    log_second: (Instant, usize),
}

impl Effects {
    pub fn new(
        handle: Handle,
        (dispatcher, operations): (Arc<Dispatcher>, tokio::runtime::Handle),

        is_serving: bool,
    ) -> Self {
        Self {
            starter: starter::spawn(dispatcher.clone(), handle.clone(), &operations),
            handle,
            dispatcher,
            recipients: HashMap::default(),
            last_request_id: 0,
            is_serving,
            log_second: (Instant::now(), 0),
        }
    }

    pub fn request_id_for(&mut self, recipient: Recipient) -> RequestId {
        self.last_request_id += 1;
        self.recipients.insert(self.last_request_id, recipient);
        self.last_request_id
    }

    /// Returns the replies that go over NATS, by their tokens.
    pub fn apply(&mut self, batch: &mut Batch, core: &Core) -> Vec<(String, Reply)> {
        if self.is_serving {
            self.handle.health.set_undeployed(!core.header().is_active);
            self.update_view(batch, core);

            self.log(batch);
            self.show_connections(core);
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
        for (request_id, reply) in batch.replies.drain(..) {
            if let Reply::Progress(_) = reply {
                if let Some(Recipient::Client(client)) = self.recipients.get(&request_id) {
                    let _ = client.send(reply);
                }
                continue;
            }
            match self.recipients.remove(&request_id) {
                Some(Recipient::Client(client)) => drop(client.send(reply)),
                Some(Recipient::Nats(token)) => over_nats.push((token, reply)),
                None => {}
            }
        }

        batch.steps.iter().for_each(|order| self.dispatcher.set_cancelled(order.run, false));
        batch.cancels.iter().for_each(|run| self.dispatcher.set_cancelled(*run, true));
        if !batch.steps.is_empty() {
            let _ = self.starter.send(std::mem::take(&mut batch.steps));
        }
        over_nats
    }

    fn show_connections(&self, core: &Core) {
        let (connections, shown) = (core.connections(), &self.handle.health.connections);
        if connections != *shown.borrow() {
            self.handle.metrics.show_connections(&connections, &shown.borrow());
            shown.send_replace(connections);
        }
    }

    fn update_view(&mut self, batch: &Batch, core: &Core) {
        let (changes, view) = (&batch.commit.changes, core.view());
        match changes.template {
            Some(_) => self.handle.view.rebuild(core.template(), view),
            None => self.handle.view.update(view, changes),
        }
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
                    let (event, policy, trigger, node) = (&*it.event, &*it.policy, &*it.trigger, &*it.node);
                    let run = it.run.as_ref().map(|run| &*run.id);
                    info!(event, policy, trigger, node, outcome = %it.outcome, run, template = it.template, reason = it.reason, "decision");
                }
                Entry::Run(it) if self.may_log() => {
                    let (run, node, reason) = (&*it.id, &*it.node, it.reason.as_deref());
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
