//! Accepts connections, so that slow and idle ones cannot starve the rest.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use axum::extract::Request;
use foldhash::HashMap;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::Services;
use super::local_user::user_at;
use crate::store::naming_shortage;

/// For a handshake and for a request's head, which is also how long a connection may idle.
const HEAD_TIME: Duration = Duration::from_secs(10);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Connection {
    pub client: SocketAddr,
    server: SocketAddr,
    local_user: Arc<OnceLock<Result<u32, String>>>,
    /// Since when it has been up to the client. `None` while the engine works on a request.
    idle_since: Arc<Mutex<Option<Instant>>>,
}

impl Connection {
    fn idle_since(&self) -> Option<Instant> {
        self.idle_since.lock().ok().and_then(|it| *it)
    }

    pub fn set_idle(&self, is_idle: bool) {
        let _ = self.idle_since.lock().map(|mut it| *it = is_idle.then(Instant::now));
    }

    pub fn local_user(&self) -> &Result<u32, String> {
        self.local_user.get_or_init(|| {
            user_at(self.client, self.server).map_err(|cause| naming_shortage(cause).to_string())
        })
    }
}

/// Once `stopped` ends, so does this, when the requests in progress have their answers.
pub async fn serve(listener: TcpListener, services: Services, stopped: impl Future) {
    let mut stopped = pin!(stopped);
    let stopping = watch::Sender::new(());
    let mut warned = None::<Instant>;
    let mut tasks = JoinSet::new();
    let mut open = HashMap::<Id, (Connection, AbortHandle)>::default();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted.and_then(|(stream, client)| Ok((stream.local_addr()?, stream, client))),
            Some(ended) = tasks.join_next_with_id() => {
                open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                continue;
            }
            _ = &mut stopped => break,
        };
        if accepted.is_err() || open.len() >= services.most_connections() {
            let idlest =
                open.iter().filter_map(|(id, it)| Some((it.0.idle_since()?, *id))).min_by_key(|it| it.0);
            if let Some((_, task)) = idlest.and_then(|(_, id)| open.remove(&id)) {
                task.abort();
            }
        }
        let (server, stream, client) = match accepted {
            Ok(accepted) => accepted,
            Err(cause) => {
                if warned.is_none_or(|it| it.elapsed() > BETWEEN_WARNINGS) {
                    warn!("cannot take a connection: {:#}", naming_shortage(cause.into()));
                    warned = Some(Instant::now());
                }
                sleep(Duration::from_millis(10)).await;
                continue;
            }
        };
        let connection = Connection {
            client,
            server,
            local_user: Arc::default(),
            idle_since: Arc::new(Some(Instant::now()).into()),
        };
        let task = tasks.spawn(attend(stream, connection.clone(), services.clone(), stopping.subscribe()));
        open.insert(task.id(), (connection, task));
        // A request that came with its connection is read before further ones can push that out.
        tokio::task::yield_now().await;
    }
    drop((listener, stopping));
    while tasks.join_next().await.is_some() {}
}

async fn attend(
    stream: TcpStream,
    connection: Connection,
    services: Services,
    stopping: watch::Receiver<()>,
) {
    // A streamed answer has small last pieces, which must not wait for an acknowledgement.
    let _ = stream.set_nodelay(true);
    let Some(tls) = &services.rules.tls else {
        return exchange(stream, connection, services, stopping).await;
    };
    if let Ok(Ok(stream)) = timeout(HEAD_TIME, tls.current().accept(stream)).await {
        exchange(stream, connection, services, stopping).await;
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    connection: Connection,
    services: Services,
    mut stopping: watch::Receiver<()>,
) {
    let answer = service_fn(move |mut request: Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(connection.clone());
        let services = services.clone();
        async move { Ok::<_, Infallible>(services.answer(request).await) }
    });
    let mut exchange = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIME)
            .serve_connection(TokioIo::new(stream), answer)
    );
    tokio::select! {
        _ = &mut exchange => return,
        _ = stopping.changed() => exchange.as_mut().graceful_shutdown(),
    }
    let _ = exchange.await;
}
