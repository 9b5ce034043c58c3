//! Accepts connections, so that slow and idle ones cannot starve the rest.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::Request;
use foldhash::HashMap;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, getrlimit};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{Instant, sleep};

use super::Services;

const MAX_CONNECTIONS: u64 = 512;
const MAX_BYTES_IN_ALL: usize = 256 << 20;
/// For a request's head, which is also how long a connection may idle.
const HEAD_TIME: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Connection {
    /// Since when it has been up to the client. `None` while the engine works on a request.
    idle_since: Arc<Mutex<Option<Instant>>>,
    pub limits: Arc<Limits>,
}

/// What all connections share.
pub struct Limits {
    connections: usize,
    /// Fewer than connections, so that there is always one to close for a newcomer.
    pub requests: Arc<Semaphore>,
    /// The requests among those that may wait for their runs.
    pub waiters: Arc<Semaphore>,
    pub bytes: Arc<Semaphore>,
}

impl Limits {
    /// Operations and the store need open files too, so clients get at most half of them.
    fn of_this_process() -> Self {
        let connections = getrlimit(Resource::Nofile)
            .current
            .map_or(MAX_CONNECTIONS, |files| (files / 2).clamp(8, MAX_CONNECTIONS))
            as usize;
        let of = |permits| Arc::new(Semaphore::new(permits));
        Self {
            connections,
            requests: of(connections * 3 / 4),
            waiters: of(connections * 5 / 8),
            bytes: of(MAX_BYTES_IN_ALL),
        }
    }
}

impl Connection {
    fn idle_since(&self) -> Option<Instant> {
        self.idle_since.lock().ok().and_then(|it| *it)
    }

    pub fn set_idle(&self, is_idle: bool) {
        let _ = self.idle_since.lock().map(|mut it| *it = is_idle.then(Instant::now));
    }
}

/// Once `stopped` ends, so does this, when the requests in progress have their answers.
pub async fn serve(listener: TcpListener, services: Services, stopped: impl Future) {
    let (mut stopped, stopping) = (pin!(stopped), watch::Sender::new(()));
    let limits = Arc::new(Limits::of_this_process());
    let (mut tasks, mut open) = (JoinSet::new(), HashMap::<Id, (Connection, AbortHandle)>::default());
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(ended) = tasks.join_next_with_id() => {
                open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                continue;
            }
            _ = &mut stopped => break,
        };
        if accepted.is_err() || open.len() >= limits.connections {
            let idlest =
                open.iter().filter_map(|(id, it)| Some((it.0.idle_since()?, *id))).min_by_key(|it| it.0);
            idlest.and_then(|(_, id)| open.remove(&id)).into_iter().for_each(|(_, task)| task.abort());
        }
        let Ok((stream, _)) = accepted else {
            sleep(Duration::from_millis(10)).await;
            continue;
        };
        let connection =
            Connection { idle_since: Arc::new(Some(Instant::now()).into()), limits: limits.clone() };
        let (services, own, mut stopping) = (services.clone(), connection.clone(), stopping.subscribe());
        let answer = service_fn(move |mut request: Request<hyper::body::Incoming>| {
            request.extensions_mut().insert(own.clone());
            let services = services.clone();
            async move { Ok::<_, Infallible>(services.answer(request).await) }
        });
        let exchange = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIME)
            .serve_connection(TokioIo::new(stream), answer);
        let task = tasks.spawn(async move {
            let mut exchange = pin!(exchange);
            tokio::select! {
                _ = &mut exchange => return,
                _ = stopping.changed() => exchange.as_mut().graceful_shutdown(),
            }
            let _ = exchange.await;
        });
        open.insert(task.id(), (connection, task));
        // A request that came with its connection is read before further ones can push that out.
        tokio::task::yield_now().await;
    }
    drop((listener, stopping));
    while tasks.join_next().await.is_some() {}
}
