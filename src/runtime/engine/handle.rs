//! The two lanes into the engine. Outside events wait for room. Results and commands never do,
//! or a full queue could not drain.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, timeout_at};

use super::delivery::{Claim, Delivery, DirectMessage};
use super::feed::Feed;
use super::health::Health;
use super::live_view::LiveView;
use super::metrics::Metrics;
use super::replies::{Client, Replies};
use crate::compile::Program;
use crate::decide::Core;
use crate::format::{
    Bundle, Command, Mode, Now, Position, Reply, Request, Requester, Run, Source, Status, StepResult,
};
use crate::store::{Instance, Store};
use crate::value::Text;

/// How many bytes of events may wait for the loop.
const WAITING_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Handle {
    control: UnboundedSender<Control>,
    events: UnboundedSender<(Delivery, OwnedSemaphorePermit)>,
    inspections: UnboundedSender<Inspection>,
    room: Arc<Semaphore>,
    is_open: Arc<AtomicBool>,
    is_ready: Arc<AtomicBool>,
    is_stuck: Arc<AtomicBool>,
    /// Another handle stands in front of this one, and speaks for it.
    is_inner: bool,
    pub(super) committed: watch::Sender<(u64, Option<Position>)>,
    pub instance: Instance,
    pub view: Arc<LiveView>,
    pub feed: Arc<Feed>,
    pub metrics: Arc<Metrics>,
    pub health: Arc<Health>,
    pub frontage: Arc<OnceLock<Frontage>>,
    /// They count the times that a source should be asked again, and that a channel has got a message.
    pub(super) refreshes: watch::Sender<u64>,
    pub(super) postings: watch::Sender<u64>,
}

/// What the HTTP API knows, and other parts need.
pub struct Frontage {
    /// The address of this service's console, with a slash at its end.
    pub console: String,
    /// The label of an alert or a series that names its node.
    pub node_label: Text,
}

type Inspection = Box<dyn FnOnce(&mut Core, &Store, Now) + Send>;

pub struct Lanes {
    pub inspections: UnboundedReceiver<Inspection>,
    pub control: UnboundedReceiver<Control>,
    pub events: UnboundedReceiver<(Delivery, OwnedSemaphorePermit)>,
}

pub enum Control {
    Command(Box<Command>, Option<Bundle>, Option<Requester>, Client),
    /// With the template compiled, or why it cannot run here.
    Reload(anyhow::Result<Arc<Program>>, Option<Requester>, Client),
    Result(u64, StepResult),
    /// Every source is attached, and a stream perhaps for the first time.
    Attached {
        first_position: Option<Position>,
        /// When the stream stored its last message.
        newest: Option<Timestamp>,
        stored: Client,
    },
    StreamChanged(String),
    ReadinessChanged,
    Stop,
    StopWhenIdle,
    /// Stops only if nothing runs within this time.
    HandOver(Duration),
}

impl Handle {
    pub fn new(instance: Instance) -> anyhow::Result<(Self, Lanes)> {
        Ok(Self::with(instance, Arc::default(), Arc::default(), Arc::new(Metrics::new()?)))
    }

    /// For one time as the owner in a cluster: lanes of its own, and the same to show.
    pub(super) fn inner(&self) -> (Self, Lanes) {
        let (handle, lanes) =
            Self::with(self.instance.clone(), self.view.clone(), self.feed.clone(), self.metrics.clone());
        (
            Self { is_inner: true, health: self.health.clone(), frontage: self.frontage.clone(), ..handle },
            lanes,
        )
    }

    fn with(
        instance: Instance,
        view: Arc<LiveView>,
        feed: Arc<Feed>,
        metrics: Arc<Metrics>,
    ) -> (Self, Lanes) {
        let (control, control_lane) = unbounded_channel();
        let (events, event_lane) = unbounded_channel();
        let room = Arc::new(Semaphore::new(WAITING_BYTES));
        let [is_open, is_ready, is_stuck] = <[Arc<AtomicBool>; 3]>::default();
        let (inspections, inspection_lane) = unbounded_channel();
        let handle = Self {
            inspections,
            frontage: Arc::default(),
            refreshes: watch::Sender::default(),
            postings: watch::Sender::default(),
            control,
            events,
            room,
            is_open,
            is_ready,
            is_stuck,
            is_inner: false,
            committed: watch::Sender::default(),
            instance,
            view,
            feed,
            health: Arc::default(),
            metrics,
        };
        (handle, Lanes { control: control_lane, events: event_lane, inspections: inspection_lane })
    }

    pub async fn request(&self, request: Request) -> Replies {
        match request {
            Request::Notify { envelopes, mode } => {
                self.submit(DirectMessage::new(Source::Notify, envelopes.into()), mode).await
            }
            // The old template goes on deciding while the new one is compiled.
            Request::Command { command: Command::Reload, template: Some(bundle), requester } => {
                let artifact_caches = self.instance.artifact_caches();
                let compiled =
                    tokio::task::spawn_blocking(move || Program::for_running(bundle, &artifact_caches)).await;
                let program = compiled.unwrap_or_else(|cause| Err(cause.into())).map(Arc::new);
                self.order(|client| Control::Reload(program, requester, client))
            }
            Request::Command { command, template, requester } => {
                self.order(|client| Control::Command(Box::new(command), template, requester, client))
            }
        }
    }

    /// The deployment that precedes serving.
    pub async fn deploy(&self, requester: Requester) -> anyhow::Result<()> {
        let command = Command::Deploy { adopt: false, resume: false };
        match self
            .request(Request::Command { command, template: None, requester: Some(requester) })
            .await
            .last()
            .await
        {
            Some(Reply::Done(report)) => match report.runs.iter().find(|it| it.status != Status::Succeeded) {
                Some(Run { node, reason, steps, .. }) => {
                    let output: String = steps
                        .iter()
                        .filter(|it| it.status != Status::Succeeded)
                        .map(|it| &*it.output)
                        .collect();
                    anyhow::bail!(
                        "the deployment failed on {node}: {}\n{output}",
                        reason.as_deref().unwrap_or_default()
                    )
                }
                None => Ok(()),
            },
            Some(Reply::Refused(reason)) => anyhow::bail!("{reason}"),
            _ => anyhow::bail!("the deployment failed"),
        }
    }

    /// Makes the engine end, if it comes to rest in this time. It goes on deciding meanwhile.
    pub fn hand_over(&self, max_wait: Duration) {
        self.control(Control::HandOver(max_wait));
    }

    /// A command of the engine's own, whose answer does not matter.
    pub(super) fn tell(&self, command: Command) {
        self.order(|client| Control::Command(Box::new(command), None, None, client));
    }

    /// The same for one who waits until it is stored. False when it was refused, or the engine has ended.
    pub(super) async fn carry_out(&self, command: Command) -> bool {
        matches!(self.request(Request::of_engine(command)).await.conclusion().await, Some(Reply::Done(_)))
    }

    /// Reads the state between two batches, when all of it is committed. It must change no more than a cache.
    /// Once the engine has ended, it never returns.
    pub(super) async fn inspect<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Core, &Store) -> T + Send + 'static,
    ) -> T {
        self.inspect_now(move |core, store, _| read(core, store)).await
    }

    /// Also gives the time, since an idle core has only that of its last input.
    pub(super) async fn inspect_now<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Core, &Store, Now) -> T + Send + 'static,
    ) -> T {
        let (sender, answer) = tokio::sync::oneshot::channel();
        let _ = self
            .inspections
            .send(Box::new(move |core, store, now| drop(sender.send(read(core, store, now)))));
        match answer.await {
            Ok(answer) => answer,
            Err(_) => std::future::pending().await,
        }
    }

    /// Records that a policy fails, or works again, unless that is known.
    pub(super) async fn report(&self, policy: &Text, trouble: Option<String>) {
        let policy = policy.clone();
        let trouble = trouble.map(Text::from);
        let news = self.inspect(move |core, _| {
            core.is_news(&policy, trouble.as_deref()).then_some(Command::NoteTrouble { policy, trouble })
        });
        if let Some(command) = news.await {
            self.carry_out(command).await;
        }
    }

    fn order(&self, control: impl FnOnce(Client) -> Control) -> Replies {
        let (client, replies) = Replies::open();
        self.control.send(control(client)).map_or_else(|_| Replies::of(Reply::Stopping), |()| replies)
    }

    /// The same as a request, but the reply is `Busy` unless the engine takes it in this time.
    pub async fn offer(&self, direct_message: DirectMessage, mode: Mode, max_wait: Duration) -> Replies {
        let claim = Claim::default();
        let deadline = Instant::now() + max_wait;
        match timeout_at(
            deadline,
            self.submit(DirectMessage { claim: claim.clone(), ..direct_message }, mode),
        )
        .await
        {
            Ok(replies) => replies.until(claim, deadline),
            Err(_) => Replies::of(Reply::Busy),
        }
    }

    /// Waits for room. Nothing has been taken until it returns, so it is safe to give up on.
    async fn submit(&self, direct_message: DirectMessage, mode: Mode) -> Replies {
        let (client, replies) = Replies::open();
        let delivery = Delivery::Direct { direct_message, stored: Timestamp::now(), mode, client };
        if self.deliver(delivery).await { replies } else { Replies::of(Reply::Stopping) }
    }

    /// False when the engine takes no more events.
    pub(super) async fn deliver(&self, delivery: Delivery) -> bool {
        let room = self.room.clone().acquire_many_owned(delivery.size().min(WAITING_BYTES) as u32).await;
        room.is_ok_and(|room| self.events.send((delivery, room)).is_ok())
    }

    pub(super) fn control(&self, control: Control) {
        let _ = self.control.send(control);
    }

    pub async fn closed(&self) {
        self.control.closed().await;
    }

    /// The last commit's entry in a cluster's log, and the position in the stream of inputs.
    pub fn commits(&self) -> watch::Receiver<(u64, Option<Position>)> {
        self.committed.subscribe()
    }

    /// False during the deployment that precedes serving.
    pub fn is_open_for_events(&self) -> bool {
        self.is_open.load(Ordering::Relaxed)
    }

    pub fn open_for_events(&self) {
        self.is_open.store(true, Ordering::Relaxed);
    }

    /// The engine takes events, can store them, and is connected to every source.
    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Ordering::Relaxed) && !self.is_stuck.load(Ordering::Relaxed)
    }

    /// Why an event that came now would not be acted on, if that is so.
    pub fn obstacle(&self) -> Option<&'static str> {
        if !self.is_ready() {
            Some("not connected to every source, or cannot store")
        } else if self.instance.is_disk_full() {
            Some("the instance's disk is full")
        } else {
            self.health.obstacle()
        }
    }

    /// The template and a stream's first position are stored before "ready", or a restart would
    /// begin afresh, and skip to the stream's end again.
    pub(super) async fn announce_readiness(
        &self,
        first_position: Option<Position>,
        newest: Option<Timestamp>,
    ) {
        self.order(|stored| Control::Attached { first_position, newest, stored }).recv().await;
        if !self.is_ready() {
            self.health.wait_for_sources().await;
        }
        self.set_ready(true);
    }

    pub fn set_ready(&self, is_ready: bool) {
        self.change_readiness(&self.is_ready, is_ready);
    }

    pub(super) fn set_stuck(&self, is_stuck: bool) {
        self.change_readiness(&self.is_stuck, is_stuck);
    }

    fn change_readiness(&self, flag: &AtomicBool, value: bool) {
        if flag.swap(value, Ordering::Relaxed) == value {
            return;
        }
        self.control(Control::ReadinessChanged);
        if !self.is_inner && self.is_ready() {
            tracing::info!("ready");
        }
    }
}
