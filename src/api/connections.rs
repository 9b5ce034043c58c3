//! Accepts connections, so that slow and idle ones cannot starve the rest.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use foldhash::HashMap;
use http_body_util::BodyExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{Instant, sleep, timeout};

use super::{Refusal, Services};

/// Half of the usual limit on open files, which operations and the store need too.
const MAX_CONNECTIONS: usize = 512;
/// Fewer than connections, so that there is always one to close for a newcomer.
const MAX_REQUESTS: usize = 384;
const MAX_BODY_SIZE: usize = 8 << 20;
const MAX_BYTES_IN_ALL: usize = 256 << 20;
/// For a request's head, which is also how long a connection may idle, and for its body.
const HEAD_TIME: Duration = Duration::from_secs(10);
const BODY_TIME: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Connection {
    /// Since when it has been up to the client. `None` while the engine works on a request.
    idle_since: Arc<Mutex<Option<Instant>>>,
    requests: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
}

impl Connection {
    fn idle_since(&self) -> Option<Instant> {
        self.idle_since.lock().ok().and_then(|it| *it)
    }

    fn set_idle(&self, is_idle: bool) {
        let _ = self.idle_since.lock().map(|mut it| *it = is_idle.then(Instant::now));
    }
}

/// Once `stopped` ends, so does this, when the requests in progress have their answers.
pub async fn serve(listener: TcpListener, services: Services, stopped: impl Future) {
    let (mut stopped, stopping) = (pin!(stopped), watch::Sender::new(()));
    let (requests, bytes) =
        (Arc::new(Semaphore::new(MAX_REQUESTS)), Arc::new(Semaphore::new(MAX_BYTES_IN_ALL)));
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
        if accepted.is_err() || open.len() >= MAX_CONNECTIONS {
            let idlest =
                open.iter().filter_map(|(id, it)| Some((it.0.idle_since()?, *id))).min_by_key(|it| it.0);
            idlest.and_then(|(_, id)| open.remove(&id)).into_iter().for_each(|(_, task)| task.abort());
        }
        let Ok((stream, _)) = accepted else {
            sleep(Duration::from_millis(10)).await;
            continue;
        };
        let connection = Connection {
            idle_since: Arc::new(Some(Instant::now()).into()),
            requests: requests.clone(),
            bytes: bytes.clone(),
        };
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

/// Reads the whole body, and only then counts the request as work.
pub async fn receive(
    Extension(connection): Extension<Connection>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    // Alertmanager gives up on a 408.
    let is_of_alerts = matches!(head.uri.path(), "/v1/alertmanager" | "/v1/grafana");
    let status = if is_of_alerts { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::REQUEST_TIMEOUT };
    let too_slow = |_| Refusal(status, format!("the body took over {} s", BODY_TIME.as_secs()));
    let (body, _room) = timeout(BODY_TIME, whole(body, &connection)).await.map_err(too_slow)??;
    // A probe must be answered however busy the engine is.
    let is_probe = matches!(head.uri.path(), "/healthz" | "/readyz");
    let turn = (!is_probe).then(|| connection.requests.try_acquire()).transpose();
    let _turn =
        turn.map_err(|_| Refusal::unavailable("too many requests are in progress; nothing was stored"))?;
    connection.set_idle(false);
    let response = next.run(Request::from_parts(head, body.into())).await;
    connection.set_idle(true);
    Ok(response)
}

async fn whole(
    mut body: Body,
    connection: &Connection,
) -> Result<(Vec<u8>, Option<OwnedSemaphorePermit>), Refusal> {
    let (mut bytes, mut room) = (Vec::new(), None::<OwnedSemaphorePermit>);
    while let Some(frame) = body.frame().await {
        let frame = frame
            .map_err(|cause| Refusal(StatusCode::BAD_REQUEST, format!("cannot read the body: {cause}")))?;
        let part = frame.into_data().unwrap_or_default();
        if bytes.len() + part.len() > MAX_BODY_SIZE {
            return Err(Refusal(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is over the limit of {} MiB", MAX_BODY_SIZE >> 20),
            ));
        }
        let more = connection.bytes.clone().try_acquire_many_owned(part.len() as u32);
        let more =
            more.map_err(|_| Refusal::unavailable("too much data is on its way in; nothing was stored"))?;
        match &mut room {
            Some(room) => room.merge(more),
            None => room = Some(more),
        }
        bytes.extend(part);
    }
    Ok((bytes, room))
}
