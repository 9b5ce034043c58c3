//! Runs one step, and reports how it went. It schedules nothing and changes no state.

mod ansible;
mod capture;
mod check;
mod environment;
mod group;
mod launch;
mod logins;
mod outputs;
mod process;
mod remote;
mod request;
mod ssh;
mod staging;
mod webhook;

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;

use std::time::Duration;

use anyhow::Context;
use foldhash::HashSet;
use rustix::io::Errno;
use tokio::sync::watch;

pub use ansible::{Connection, Inventory};
pub use ansible::{MISSING as ANSIBLE_MISSING, complaint};
pub use check::check_operations;
pub use logins::check_logins;

use super::nats::Bus;
use super::replication::Lease;
use crate::format::{CUT_OFF, Executor, Status, StepOrder, StepResult};
use crate::store::Ownership;

/// A step has not begun, because this machine lacks room on its disk, file descriptors or processes.
pub struct Shortage(pub String);

pub struct Dispatcher {
    owner: Ownership,
    bus: Option<Bus>,
    lease: Option<Lease>,
    ssh: ssh::Ssh,
    idle_groups: group::IdleGroups,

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
            idle_groups: Default::default(),
            abort,
            cancelled: watch::Sender::default(),
        })
    }

    pub fn set_cancelled(&self, run: u64, is_cancelled: bool) {
        self.cancelled
            .send_if_modified(|runs| if is_cancelled { runs.insert(run) } else { runs.remove(&run) });
    }

    /// `keep_node` hears for how many milliseconds the step's work would go on without the engine.
    pub async fn run(
        &self,
        order: &StepOrder,
        keep_node: &(dyn Fn(Option<i64>) + Sync),
    ) -> Result<StepResult, Shortage> {
        let outcome = match (&order.executor, &self.bus) {
            _ if *self.abort.borrow() => Ok(StepResult::ended(Status::Interrupted, CUT_OFF)),
            (Executor::Process { file }, _) => Box::pin(self.run_script(order, file)).await,
            (Executor::Playbook { file }, _) => Box::pin(self.run_playbook(order, file, keep_node)).await,
            (Executor::Webhook { url }, _) => Box::pin(self.run_webhook(order, url)).await,
            (Executor::Nats { subject }, Some(bus)) => self.run_request(order, subject, bus).await,
            (Executor::Nats { .. }, None) => Err(anyhow::anyhow!("a `nats:` operation needs --nats")),
            (Executor::Request(request), bus) => match (&request.method, bus) {
                (Some(method), _) => Box::pin(self.run_http(order, request, method)).await,
                (None, Some(bus)) => Box::pin(self.run_own_request(order, request, bus)).await,
                (None, None) => Err(anyhow::anyhow!("a `request` needs --nats")),
            },
            (Executor::Unsupported { reason }, _) => Err(anyhow::anyhow!("{reason}")),
        };
        let mut result = match outcome {
            Ok(result) => result,
            Err(error) if is_shortage(&error) => return Err(Shortage(format!("{error:#}"))),
            Err(error) => StepResult::ended(Status::Failed, format!("{error:#}")),
        };
        if let Some((name, _)) =
            result.outputs.iter().find(|(_, it)| order.unstored_secrets.masked(it) != **it)
        {
            let reason = format!(
                "it ran, but its output `{name}` holds a secret from the environment, which is never stored"
            );
            result = StepResult {
                output: result.output,
                exit_code: result.exit_code,
                ..StepResult::ended(Status::Failed, reason)
            };
        }
        for text in result.reason.iter_mut().chain([&mut result.output]) {
            order.secrets.mask_in(text);
            environment::INHERITED_SECRETS.mask_in(text);
        }
        Ok(result)
    }

    /// Waits a moment after a [`Shortage`]. It fails with the step's result when that is given up.
    pub async fn wait_for_room(&self, order: &StepOrder) -> Result<(), StepResult> {
        tokio::time::timeout(Duration::from_millis(500), self.given_up(order)).await.map_or(Ok(()), Err)
    }

    async fn run_script(&self, order: &StepOrder, file: &std::path::Path) -> anyhow::Result<StepResult> {
        match (&order.host, order.remote()) {
            (Some(host), _) if !host.login.inventories.is_empty() => {
                self.run_on_inventory_host(order, file, host).await
            }
            (_, Some(host)) => self.run_remote(order, file, host, &ssh::Route::to(host)).await,
            (_, None) => self.run_process(order, file).await,
        }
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
        let timed_out = |_| {
            StepResult::ended(Status::TimedOut, format!("timed out after {} s", order.timeout.as_secs_f64()))
        };
        tokio::time::timeout(order.timeout, self.given_up(order)).await.unwrap_or_else(timed_out)
    }

    /// The same with no timeout.
    async fn given_up(&self, order: &StepOrder) -> StepResult {
        let mut abort = self.abort.clone();
        let mut cancelled = self.cancelled.subscribe();
        tokio::select! {
            _ = abort.wait_for(|is_aborted| *is_aborted) => StepResult::ended(Status::Interrupted, CUT_OFF),
            _ = cancelled.wait_for(|runs| runs.contains(&order.run)) => StepResult::ended(Status::Interrupted, "cancelled"),
        }
    }
}

/// An executor returns an error only while its step has not begun.
fn is_shortage(error: &anyhow::Error) -> bool {
    use io::ErrorKind::{OutOfMemory, QuotaExceeded, StorageFull, WouldBlock};
    error.chain().filter_map(|it| it.downcast_ref::<io::Error>()).any(|it| {
        matches!(it.kind(), StorageFull | QuotaExceeded | OutOfMemory | WouldBlock)
            || matches!(Errno::from_io_error(it), Some(Errno::MFILE | Errno::NFILE))
    })
}
