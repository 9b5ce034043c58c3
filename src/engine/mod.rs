//! The owner of an instance: one loop that joins sources, the core, the store and operations.

mod batch;
mod clock;
mod effects;
mod feed;
mod handle;
mod live_view;
mod main_loop;
mod metrics;
mod opening;
mod socket;
mod source;
mod vigil;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

pub use handle::{Handle, Posting};
pub use live_view::NodeView;
pub use opening::{Intent, no_instance};
pub use socket::GREETING;

use crate::bus::{Bus, Outbox, StreamChoice, Subjects};
use crate::decide::Settings;
use crate::dispatch::Dispatcher;
use crate::matcher::Program;
use crate::record::Position;
use crate::store::{Ownership, Retention, Store};
use handle::Control;

/// How long the last replies and publications get to leave.
const FAREWELL: Duration = Duration::from_secs(1);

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
}

pub struct Engine {
    pub handle: Handle,
    ended: oneshot::Receiver<Result<()>>,
    abort: watch::Sender<bool>,
    socket: socket::Server,
    publisher: Option<JoinHandle<()>>,
    source: Option<(Bus, Subjects, StreamChoice, Option<Position>)>,
}

impl Engine {
    /// Must be called inside the runtime, which then carries the I/O of sources and clients.
    pub fn start(owner: Ownership, options: Options) -> Result<Self> {
        let Options { settings, intent, program, retention, bus, service } = options;
        let mut store = Store::open(&owner, settings.duplicate_window)?;
        retention.into_iter().try_for_each(|it| store.set_retention(it))?;
        let opened = opening::open(&mut store, &owner.instance, program, intent, settings)?;
        let (handle, lanes) = Handle::new(opened.0.program().clone(), metrics::Metrics::new()?);
        let (abort, aborted) = watch::channel(false);
        let socket = socket::Server::listen(&owner.instance, handle.clone())
            .context("cannot open the instance's socket")?;
        let (mut outbox, mut publisher, mut source) = (None, None, None);
        if let (Some(bus), Some((subjects, stream))) = (bus.clone(), service) {
            (outbox, publisher) = Some(Outbox::open(bus.clone(), subjects.clone())).unzip();
            let position = store.position(&stream.name)?;
            source = Some((bus, subjects, stream, position));
        }
        let dispatcher = Arc::new(Dispatcher::new(owner, bus, aborted.clone())?);
        // Starting a process blocks for a moment, which must not hold up the sources.
        let operations = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("operations")
            .enable_all()
            .build()?;
        let effects = effects::Effects::new(
            handle.clone(),
            (dispatcher, operations.handle().clone()),
            outbox,
            intent != Intent::Command && intent != Intent::Deploy,
        );
        let main_loop = main_loop::MainLoop::new(opened, store, lanes, effects, aborted);
        let (report_end, ended) = oneshot::channel();
        let runtime = tokio::runtime::Handle::current();
        // The store blocks while it syncs, so the loop has a thread of its own.
        std::thread::Builder::new().name("engine".into()).stack_size(8 << 20).spawn(move || {
            let ended = runtime.block_on(main_loop.run());
            operations.shutdown_background();
            let _ = report_end.send(ended);
        })?;
        Ok(Self { handle, ended, abort, socket, publisher, source })
    }

    /// Takes events from the sources. It returns only with the reason why it cannot go on.
    pub async fn serve(&mut self) -> anyhow::Error {
        self.handle.open_for_events();
        let consume = async {
            match self.source.take() {
                Some((bus, subjects, stream, position)) => {
                    source::consume(&bus, &subjects, &stream, position, &self.handle).await
                }
                None => {
                    self.handle.set_ready(true);
                    std::future::pending().await
                }
            }
        };
        tokio::select! {
            error = consume => error,
            () = self.handle.closed() => anyhow!("the engine stopped"),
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
            self.socket.close().await;
            if let Some(publisher) = self.publisher {
                let _ = publisher.await;
            }
        };
        let _ = tokio::time::timeout(FAREWELL, farewell).await;
        ended.context("the engine's loop ended unexpectedly")?
    }
}
