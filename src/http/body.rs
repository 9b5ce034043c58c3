//! Reads a request's body, within the limits of its route.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use super::access::text_of;
use super::connections::Connection;
use super::{Refusal, Route, Shared};
use crate::value::brief;

const BODY_TIME: Duration = Duration::from_secs(30);

/// Until when a request may wait for room in the engine, if longer than usual.
#[derive(Clone, Copy)]
pub struct Deadline(pub Option<Instant>);

/// What one request has of the bytes that all may have together.
struct Room {
    all: Option<Arc<Semaphore>>,
    deadline: Option<Instant>,
    taken: Option<OwnedSemaphorePermit>,
    limit: usize,
}

/// Reads the whole body, and only then counts the request as work.
pub async fn receive(
    State(api): Shared,
    Extension(connection): Extension<Connection>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let route = Route::of(&request);
    let (mut head, body) = request.into_parts();
    let deadline = route.max_wait().map(|it| Instant::now() + it);
    // A probe and a pause must get through however busy the engine is.
    let shared = Some(&api.limits).filter(|_| route != Route::Urgent);
    let mut room =
        Room { all: shared.map(|it| it.bytes.clone()), deadline, taken: None, limit: route.max_body_size() };
    // Alertmanager gives up on a 408.
    let status =
        if route.takes_alerts() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::REQUEST_TIMEOUT };
    let too_slow = |_| Refusal::new(status, format!("the body took over {} s", BODY_TIME.as_secs()));
    let mut body = timeout(BODY_TIME, whole(body, &mut room)).await.map_err(too_slow)??;
    if let Some(encoding) = text_of(&head.headers, header::CONTENT_ENCODING.as_str()) {
        body = decompressed(body, &encoding.trim().to_lowercase(), &mut room).await?;
    }
    // Senders that wait for their runs must leave turns for those that do not.
    let waits = head.uri.query().is_some_and(|it| it.split('&').any(|it| it == "wait=true"));
    let mut turns = Vec::new();
    for turn in shared
        .into_iter()
        .flat_map(|it| waits.then_some(&it.waiters).into_iter().chain([&it.requests]))
        .collect::<Vec<_>>()
    {
        turns.push(
            acquire(turn, 1, deadline).await.ok_or_else(|| {
                Refusal::unavailable("too many requests are in progress; nothing was stored")
            })?,
        );
    }
    head.extensions.insert(Deadline(deadline));
    connection.set_idle(false);
    let response = next.run(Request::from_parts(head, body.into())).await;
    connection.set_idle(true);
    Ok(response)
}

async fn acquire(
    from: &Arc<Semaphore>,
    count: usize,
    deadline: Option<Instant>,
) -> Option<OwnedSemaphorePermit> {
    match deadline {
        Some(deadline) => {
            timeout_at(deadline, from.clone().acquire_many_owned(count as u32)).await.ok()?.ok()
        }
        None => from.clone().try_acquire_many_owned(count as u32).ok(),
    }
}

impl Room {
    /// For `more` bytes of a body that then has `size`.
    async fn take(&mut self, more: usize, size: usize) -> Result<(), Refusal> {
        if size > self.limit {
            return Err(Refusal::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is over the limit of {} MiB", self.limit >> 20),
            ));
        }
        let Some(all) = &self.all else { return Ok(()) };
        let more = acquire(all, more, self.deadline)
            .await
            .ok_or_else(|| Refusal::unavailable("too much data is on its way in; nothing was stored"))?;
        match &mut self.taken {
            Some(taken) => taken.merge(more),
            None => self.taken = Some(more),
        }
        Ok(())
    }
}

async fn whole(mut body: Body, room: &mut Room) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|cause| {
            Refusal::new(StatusCode::BAD_REQUEST, format!("cannot read the body: {cause}"))
        })?;
        let part = frame.into_data().unwrap_or_default();
        room.take(part.len(), bytes.len() + part.len()).await?;
        bytes.extend(part);
    }
    Ok(bytes)
}

/// Piece by piece, so that the limits hold for what it grows to, and other requests go on meanwhile.
async fn decompressed(body: Vec<u8>, encoding: &str, room: &mut Room) -> Result<Vec<u8>, Refusal> {
    const PIECE: u64 = 256 << 10;
    if matches!(encoding, "" | "identity" | "utf-8") {
        return Ok(body);
    }
    let mut decoder: Box<dyn Read + Send> = match encoding {
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(body.as_slice())),
        "deflate" => Box::new(ZlibDecoder::new(body.as_slice())),
        other => {
            return Err(Refusal::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                format!("the Content-Encoding `{}` is not read; use gzip or none", brief(other)),
            ));
        }
    };
    let mut bytes = Vec::new();
    let broken = |cause| {
        Refusal::new(
            StatusCode::BAD_REQUEST,
            format!("the body is not compressed with {encoding}, as it says: {cause}"),
        )
    };
    while let more @ 1.. = decoder.by_ref().take(PIECE).read_to_end(&mut bytes).map_err(broken)? {
        room.take(more, bytes.len()).await?;
        tokio::task::yield_now().await;
    }
    Ok(bytes)
}
