//! The owner of an instance: one loop that joins sources, the core, the store and operations.

mod backpressure;
mod batch;
mod channels;
mod clock;
mod committer;
mod delivery;
mod effects;
mod feed;
mod given;
mod handle;
mod health;
mod live_view;
mod main_loop;
mod memory;
mod metrics;
mod outbox;
mod publisher;
mod recipients;
mod replies;
mod socket;
mod sources;
mod stall_detector;
mod starter;
mod startup;
mod stream_reader;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

pub use clock::Clock;
pub use delivery::{Chunk, Delivery, DirectMessage};
pub use given::{fingerprint, unless_superseded};
pub use handle::{Control, Frontage, Handle, Lanes};
pub(super) use health::CutOff;
pub use health::OFFER_TIMEOUT;
pub use live_view::NodeView;
pub use memory::RELEASE_THREADS_MEMORY;
pub use replies::{Client, Replies};
pub use socket::{GREETING, Socket};
pub use sources::{survey_fleet, try_query};
pub use startup::{Intent, no_instance};
pub(super) use stream_reader::next_chunk;

use outbox::Outbox;

use super::executors::Dispatcher;
use super::nats::{Bus, StreamChoice, Subjects};
use super::replication::Writer;
use crate::compile::Program;
use crate::decide::{ReadyState, STACK_BYTES, Settings};
use crate::format::{AuditRecord, Intake, Position, Requester};
use crate::store::{Ownership, Retention, Store};

/// How long the last replies and publications get to leave.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Options {
    pub settings: Settings,
    pub intent: Intent,
    /// With `None`, the stored template is used.
    pub program: Option<Arc<Program>>,
    /// With `None`, the stored one holds.
    pub retention: Option<Retention>,
    /// For `nats:` operations.
    pub bus: Option<Bus>,
    /// With a bus, the service whose inputs are consumed and whose decisions are published.
    pub service: Option<(Subjects, StreamChoice)>,
    pub leadership: Option<Leadership>,
    /// Who has started an engine that serves.
    pub requester: Option<Requester>,
}

/// One time as a service's owner in a cluster.
pub struct Leadership {
    pub log: Writer,
    /// What clients of this process reach, whichever engine is the owner.
    pub front: Handle,
    pub intake: Intake,
    /// The store that it has kept as a standby, and the state that it has held ready.
    pub store: Store,
    pub ready_state: Option<ReadyState>,
}

pub struct Engine {
    pub handle: Handle,
    ended: oneshot::Receiver<Result<()>>,
    abort: watch::Sender<bool>,
    socket: Option<Socket>,
    publisher: Option<JoinHandle<()>>,
    source: Option<(Bus, Subjects, StreamChoice, Option<Position>)>,
    surroundings: Surroundings,
}

/// What the tasks beside an engine's loop work with.
#[derive(Clone)]
pub(super) struct Surroundings {
    pub handle: Handle,
    pub bus: Option<Bus>,
    /// The service's subjects, and the stream of its inputs.
    pub service: Option<(Subjects, StreamChoice)>,
    pub lease: Option<super::replication::Lease>,
}

impl Engine {
    /// Must be called inside the runtime, which then carries the I/O of sources and clients.
    pub fn start(owner: Ownership, options: Options) -> Result<Self> {
        let Options { mut settings, intent, program, retention, bus, service, leadership, requester } =
            options;
        let (mut store, ready_state, log, front) = match leadership {
            Some(Leadership { log, front, intake, store, ready_state }) => {
                (store, ready_state, Some(log), Some((front, intake)))
            }
            None => (Store::open(&owner, settings.duplicate_window)?, None, None, None),
        };
        if !settings.is_serving {
            settings.duplicate_window = store.duplicate_window();
        }
        // A standby's view has followed every commit.
        let is_shown = ready_state.is_some();
        let stored = match ready_state {
            Some(ready_state) => store.load_beside(ready_state)?,
            None => store.load()?,
        };
        let mut opened =
            startup::open(&mut store, stored, &owner.instance, program, intent, settings, log.as_ref())?;
        let action = format!("serve version {} of the template", opened.core.header().template);
        opened.batch.audit.extend(requester.map(|it| AuditRecord::new(opened.clock.now().wall, it, action)));
        if let Some(retention) = retention {
            store.set_retention(retention)?;
        }
        let ((handle, lanes), socket) = match front {
            Some((front, intake)) => {
                opened.batch.intake = Some(intake);
                (front.inner(), None)
            }
            None => {
                let (handle, lanes) = Handle::new(owner.instance.clone())?;
                ((handle.clone(), lanes), Some(Socket::listen(handle)?))
            }
        };
        let is_serving = intent != Intent::Command && intent != Intent::Deploy;
        if is_serving && !is_shown {
            handle.view.rebuild(opened.core.template(), opened.core.view());
        }
        if is_serving {
            handle.metrics.owner.set(1);
            handle.metrics.workers.set(settings.workers as i64);
        }
        let lease = log.as_ref().map(|it| it.lease.clone());
        let surroundings =
            Surroundings { handle: handle.clone(), bus: bus.clone(), service: service.clone(), lease };
        tokio::spawn(tracing::Instrument::in_current_span(channels::deliver(
            surroundings.clone(),
            is_serving,
        )));
        let (abort, aborted) = watch::channel(false);
        let mut publisher = None;
        let mut source = None;
        // What a command ends between two engines is published by the next.
        let mut outbox = store.outbox_cursor()?.filter(|_| !is_serving).map(Outbox::new);
        if let (Some(bus), Some((subjects, stream))) = (bus.clone(), service) {
            let outbox = outbox.insert(Outbox::new(store.outbox_cursor()?.unwrap_or_default()));
            publisher = Some(outbox.publish_on(
                bus.clone(),
                subjects.clone(),
                stream.name.clone(),
                owner.instance.clone(),
            ));
            let position = store.position(&stream.name)?;
            source = Some((bus, subjects, stream, position));
        }
        let dispatcher =
            Arc::new(Dispatcher::new(owner, bus, log.as_ref().map(|it| it.lease.clone()), aborted.clone())?);
        // Starting a process blocks for a moment, which must not hold up the sources.
        let operations = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("operations")
            .enable_all()
            .build()?;
        let effects = effects::Effects::new(handle.clone(), dispatcher, operations.handle(), is_serving);
        let committer = committer::Committer::new(store, log, outbox, effects, aborted);
        let main_loop = main_loop::MainLoop::new(opened, committer, handle.clone(), lanes);
        let (report_end, ended) = oneshot::channel();
        let runtime = tokio::runtime::Handle::current();
        let cut_off = abort.clone();
        let span = tracing::Span::current();
        let health = handle.health.clone();
        // The store blocks while it syncs, so the loop has a thread of its own.
        std::thread::Builder::new().name("engine".into()).stack_size(STACK_BYTES).spawn(move || {
            let ended = span.in_scope(|| runtime.block_on(main_loop.run()));
            // In a cluster it goes on as a standby.
            health.set_blocked(false);
            health.set_undeployed(false);
            // After a failure some may still run. Each listens for this until it has ended.
            cut_off.send_replace(true);
            runtime.block_on(cut_off.closed());
            operations.shutdown_background();
            let _ = report_end.send(ended);
        })?;
        Ok(Self { handle, ended, abort, socket, publisher, source, surroundings })
    }

    /// Takes events from the sources. It returns with the reason why it cannot, or when the loop has ended.
    pub async fn serve(&mut self) -> Option<anyhow::Error> {
        self.handle.open_for_events();
        let consume = async {
            match self.source.take() {
                Some((bus, subjects, stream, position)) => {
                    stream_reader::consume(&bus, &subjects, &stream, position, &self.handle).await
                }
                None => {
                    self.handle.announce_readiness(None, None).await;
                    std::future::pending().await
                }
            }
        };
        tokio::select! {
            biased;
            error = sources::keep_running(&self.surroundings) => Some(error),
            error = consume => Some(error),
            () = self.handle.closed() => None,
        }
    }

    /// Makes the engine end once nothing runs and no client waits.
    pub fn stop_when_idle(&self) {
        self.handle.control(Control::StopWhenIdle);
    }

    /// Takes no more events and starts no more runs. The engine ends with those in progress.
    pub fn stop(&self) {
        self.handle.set_ready(false);
        self.handle.control(Control::Stop);
    }

    /// Waits for the engine to end. When `deadline` comes first, operations are cut off.
    pub async fn finish(mut self, deadline: impl Future<Output = ()>) -> Result<()> {
        let ended = tokio::select! {
            ended = &mut self.ended => ended,
            () = deadline => {
                self.stop();
                self.abort.send_replace(true);
                (&mut self.ended).await
            }
        };
        let farewell = async {
            if let Some(socket) = self.socket {
                socket.close().await;
            }
            if let Some(publisher) = self.publisher {
                let _ = publisher.await;
            }
        };
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, farewell).await;
        ended.context("the engine's loop ended unexpectedly")?
    }
}
