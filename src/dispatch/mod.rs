//! Runs one step, and reports how it went. It schedules nothing and changes no state.

mod capture;
mod group;
mod launch;
mod parcel;
mod playbook;
mod process;
mod remote;
mod request;
mod ssh;
mod webhook;

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;

use anyhow::Context;
use foldhash::HashSet;
use tokio::sync::{OnceCell, watch};

pub use playbook::check_playbook;

use crate::bus::Bus;
use crate::cluster::Lease;
use crate::record::{CUT_OFF, Executor, Status, StepOrder, StepResult};
use crate::store::Ownership;

pub struct Dispatcher {
    owner: Ownership,
    bus: Option<Bus>,
    lease: Option<Lease>,
    ssh: ssh::Ssh,
    http: OnceCell<reqwest::Client>,
    /// Turns true when the engine will wait no longer.
    abort: watch::Receiver<bool>,
    /// The runs whose step a person has cancelled.
    cancelled: watch::Sender<HashSet<u64>>,
}

impl Dispatcher {
    pub fn new(
        owner: Ownership,
        bus: Option<Bus>,
        lease: Option<Lease>,
        abort: watch::Receiver<bool>,
    ) -> io::Result<Self> {
        // An owner that was killed leaves the files of its operations behind.
        let _ = std::fs::remove_dir_all(owner.instance.scratch());
        DirBuilder::new().recursive(true).mode(0o700).create(owner.instance.scratch())?;
        Ok(Self {
            owner,
            bus,
            lease,
            ssh: ssh::Ssh::default(),
            http: OnceCell::new(),
            abort,
            cancelled: watch::Sender::default(),
        })
    }

    pub fn set_cancelled(&self, run: u64, is_cancelled: bool) {
        self.cancelled
            .send_if_modified(|runs| if is_cancelled { runs.insert(run) } else { runs.remove(&run) });
    }

    pub async fn run(&self, order: &StepOrder) -> StepResult {
        let outcome = match (&order.executor, &self.bus) {
            _ if *self.abort.borrow() => Ok(StepResult::ended(Status::Interrupted, CUT_OFF)),
            (Executor::Process { file, folder }, _) => match order.remote() {
                Some(host) => Box::pin(self.run_remote(order, file, host)).await,
                None => Box::pin(self.run_process(order, file, folder)).await,
            },
            (Executor::Playbook { file }, _) => Box::pin(self.run_playbook(order, file)).await,
            (Executor::Webhook { url }, _) => Box::pin(self.run_webhook(order, url)).await,
            (Executor::Nats { subject }, Some(bus)) => self.run_request(order, subject, bus).await,
            (Executor::Nats { .. }, None) => Err(anyhow::anyhow!("a `nats:` operation needs --nats")),
            (Executor::Unsupported { reason }, _) => Err(anyhow::anyhow!("{reason}")),
        };
        let mut result =
            outcome.unwrap_or_else(|error| StepResult::ended(Status::Failed, format!("{error:#}")));
        result.reason.iter_mut().chain([&mut result.output]).for_each(|text| order.secrets.mask_in(text));
        result
    }

    fn folder_for_step(&self) -> anyhow::Result<tempfile::TempDir> {
        tempfile::tempdir_in(self.owner.instance.scratch()).context("cannot create the operation's files")
    }

    /// The last thing before a start: it waits while another engine might be the owner. It fails
    /// with the step's result when the engine gives up first.
    async fn wait_for_lease(&self) -> Result<(), StepResult> {
        let Some(lease) = &self.lease else { return Ok(()) };
        let mut abort = self.abort.clone();
        tokio::select! {
            () = lease.held() => Ok(()),
            _ = abort.wait_for(|is_aborted| *is_aborted) => Err(StepResult::ended(Status::Interrupted, CUT_OFF)),
        }
    }

    /// Waits until the step must be given up, and says why.
    async fn cut_off(&self, order: &StepOrder) -> StepResult {
        let (mut abort, mut cancelled) = (self.abort.clone(), self.cancelled.subscribe());
        tokio::select! {
            () = tokio::time::sleep(order.timeout) => {
                StepResult::ended(Status::TimedOut, format!("timed out after {} s", order.timeout.as_secs_f64()))
            }
            _ = abort.wait_for(|is_aborted| *is_aborted) => StepResult::ended(Status::Interrupted, CUT_OFF),
            _ = cancelled.wait_for(|runs| runs.contains(&order.run)) => StepResult::ended(Status::Interrupted, "cancelled"),
        }
    }
}
