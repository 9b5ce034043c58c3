//! The two lanes into the engine. Outside events wait for room. Results and commands never do,
//! or a full queue could not drain.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_nats::Subject;
use bytes::Bytes;
use jiff::Timestamp;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::feed::Feed;
use super::live_view::LiveView;
use super::metrics::Metrics;
use crate::matcher::Program;
use crate::record::{
    Bundle, Command, Message, Mode, Position, Reply, Request, Source, StepResult, Topic, Word,
};
use crate::value::Text;

/// How many bytes of events may wait for the loop.
const WAITING_BYTES: usize = 1 << 20;

/// This many unread messages make a backlog.
pub const BACKLOG: u64 = 1_000;

#[derive(Clone)]
pub struct Handle {
    control: UnboundedSender<Control>,
    events: UnboundedSender<(Delivery, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
    is_open: Arc<AtomicBool>,
    is_ready: Arc<AtomicBool>,
    pub view: Arc<LiveView>,
    pub feed: Arc<Feed>,
    pub metrics: Arc<Metrics>,
}

pub struct Lanes {
    pub control: UnboundedReceiver<Control>,
    pub events: UnboundedReceiver<(Delivery, OwnedSemaphorePermit)>,
}

pub type Client = UnboundedSender<Reply>;

pub enum Control {
    Command(Command, Option<Bundle>, Client),
    Reload(Arc<Program>, Client),
    Result(u64, StepResult),
    /// The stream is attached at this position, and perhaps not as it was left.
    Attached {
        first_position: Option<Position>,
        surprise: Option<String>,
        stored: Client,
    },
    ReadinessChanged,
    Stop,
    StopWhenIdle,
}

pub enum Delivery {
    Direct { posting: Posting, stored: Timestamp, mode: Mode, client: Client },
    Stream(Chunk),
}

/// A message that comes by no stream.
pub struct Posting {
    pub source: Source,
    pub body: Bytes,
    /// Set for a group of alerts: the label that names the node.
    pub node_label: Option<Text>,
    pub cloud_headers: Option<String>,
    pub by: Option<Text>,
    pub claim: Claim,
}

/// Settles whether the engine takes a posting, or its sender gives up on it first.
#[derive(Clone, Default)]
pub struct Claim(Arc<AtomicBool>);

impl Claim {
    /// True for the first to ask.
    pub fn win(&self) -> bool {
        !self.0.swap(true, Ordering::Relaxed)
    }
}

impl Posting {
    pub fn new(source: Source, body: Bytes) -> Self {
        Self { source, body, node_label: None, cloud_headers: None, by: None, claim: Claim::default() }
    }

    pub(super) fn message(&self, stored: Timestamp) -> Message<'_> {
        Message {
            topic: self.node_label.as_deref().map_or(Topic::Envelopes, Topic::Alerts),
            cloud_headers: self.cloud_headers.as_deref().map(|it| Word(it.into())),
            by: self.by.as_deref(),
            ..Message::envelopes(self.source, &self.body, stored)
        }
    }
}

/// Consecutive messages of the stream.
pub struct Chunk {
    /// Each [`crate::ingest::Received`] in turn, in postcard's encoding. So one allocation passes
    /// between the threads, not several for each message.
    pub messages: Bytes,
    /// The last one, which may be a message that is no input.
    pub end: Position,
    pub acknowledge: Option<Subject>,
    /// How many more the stream holds.
    pub behind: u64,
}

impl Chunk {
    pub fn is_in_backlog(&self) -> bool {
        self.behind >= BACKLOG
    }
}

impl Delivery {
    /// About what it takes in memory.
    fn size(&self) -> usize {
        let (Self::Direct { posting: Posting { body: bytes, .. }, .. }
        | Self::Stream(Chunk { messages: bytes, .. })) = self;
        bytes.len() + 256
    }
}

impl Handle {
    pub(super) fn new(program: Arc<Program>, metrics: Metrics) -> (Self, Lanes) {
        let ((control, control_lane), (events, event_lane)) = (unbounded_channel(), unbounded_channel());
        let room = Arc::new(Semaphore::new(WAITING_BYTES));
        let handle = Self {
            control,
            events,
            room,
            is_open: Arc::default(),
            is_ready: Arc::default(),
            view: Arc::new(LiveView::new(program)),
            feed: Arc::default(),
            metrics: Arc::new(metrics),
        };
        (handle, Lanes { control: control_lane, events: event_lane })
    }

    /// The replies end with one that is not progress.
    pub async fn request(&self, request: Request) -> UnboundedReceiver<Reply> {
        match request {
            Request::Notify { envelopes, mode } => {
                self.submit(Posting::new(Source::Notify, envelopes.into()), mode).await
            }
            // The old template goes on deciding while the new one is compiled.
            Request::Command { command: Command::Reload, template: Some(bundle) } => {
                let compiled = tokio::task::spawn_blocking(|| Program::from_bundle(bundle)).await;
                match compiled.unwrap_or_else(|cause| Err(cause.into())) {
                    Ok(program) => self.reload(Arc::new(program)),
                    Err(cause) => {
                        let (client, replies) = unbounded_channel();
                        let _ = client.send(Reply::Refused(cause.to_string()));
                        replies
                    }
                }
            }
            Request::Command { command, template } => {
                self.order(|client| Control::Command(command, template, client))
            }
        }
    }

    pub fn reload(&self, program: Arc<Program>) -> UnboundedReceiver<Reply> {
        self.order(|client| Control::Reload(program, client))
    }

    fn order(&self, control: impl FnOnce(Client) -> Control) -> UnboundedReceiver<Reply> {
        let (client, replies) = unbounded_channel();
        if self.control.send(control(client.clone())).is_err() {
            let _ = client.send(Reply::Stopping);
        }
        replies
    }

    /// Waits for room. Nothing has been taken until it returns, so it is safe to give up on.
    pub async fn submit(&self, posting: Posting, mode: Mode) -> UnboundedReceiver<Reply> {
        let (client, replies) = unbounded_channel();
        let delivery = Delivery::Direct { posting, stored: Timestamp::now(), mode, client: client.clone() };
        if !self.deliver(delivery).await {
            let _ = client.send(Reply::Stopping);
        }
        replies
    }

    /// False when the engine takes no more events.
    pub(super) async fn deliver(&self, delivery: Delivery) -> bool {
        let room = self.room.clone().acquire_many_owned(delivery.size().min(WAITING_BYTES) as u32).await;
        room.is_ok_and(|room| self.events.send((delivery, room)).is_ok())
    }

    pub(super) fn control(&self, control: Control) {
        let _ = self.control.send(control);
    }

    pub(super) async fn closed(&self) {
        self.control.closed().await;
    }

    /// False during the deployment that precedes serving.
    pub fn is_open_for_events(&self) -> bool {
        self.is_open.load(Ordering::Relaxed)
    }

    pub(super) fn open_for_events(&self) {
        self.is_open.store(true, Ordering::Relaxed);
    }

    /// The engine takes events and is connected to every source.
    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Ordering::Relaxed)
    }

    pub(super) fn set_ready(&self, is_ready: bool) {
        if self.is_ready.swap(is_ready, Ordering::Relaxed) == is_ready {
            return;
        }
        self.metrics.ready.set(is_ready.into());
        self.control(Control::ReadinessChanged);
        if is_ready {
            tracing::info!("ready");
        }
    }
}
