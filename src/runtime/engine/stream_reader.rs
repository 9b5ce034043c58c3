//! Feeds the stream to the engine, and attaches to it again after every fault.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::Notify;
use tracing::warn;

use super::delivery::{BACKLOG, Chunk, Delivery};
use super::handle::{Control, Handle};
use crate::format::Position;
use crate::runtime::nats::{
    Bus, Claim, Claimant, Consumer, Delivered, NatsError, Storage, StreamChoice, Subjects, receive,
};

const CHUNK_BYTES: usize = 60 << 10;

/// The storage is looked at after so much has been read, and otherwise this often.
const BYTES_BETWEEN_LOOKS: usize = 128 << 10;
const TIME_BETWEEN_LOOKS: Duration = Duration::from_secs(5);

/// Returns only when the first attempt to attach shows that none can succeed.
pub async fn consume(
    bus: &Bus,
    subjects: &Subjects,
    stream: &StreamChoice,
    position: Option<Position>,
    handle: &Handle,
) -> anyhow::Error {
    let has_grown = Notify::new();
    tokio::select! {
        never = keep_room(bus, stream, position.clone(), handle, &has_grown), if !stream.is_users => match never {},
        error = follow(bus, subjects, stream, position, handle, &has_grown) => error,
    }
}

/// Decided events must not take the room of new ones, or of a cluster's log.
async fn keep_room(
    bus: &Bus,
    stream: &StreamChoice,
    stored: Option<Position>,
    handle: &Handle,
    has_grown: &Notify,
) -> Infallible {
    let mut storage = Storage::new(bus, &stream.name);
    let mut last_fault = None;
    loop {
        let _ = tokio::time::timeout(TIME_BETWEEN_LOOKS, has_grown.notified()).await;
        tokio::time::sleep(Duration::from_millis(50)).await;
        let decided = handle.committed.borrow().1.clone().or_else(|| stored.clone());
        let Some(decided) = decided.filter(|_| handle.is_ready()) else { continue };
        let fault = stream.make_room(bus, &mut storage, &decided).await.err().map(|it| it.to_string());
        if let Some(fault) = fault.as_ref().filter(|_| fault != last_fault) {
            warn!("cannot make room in the stream `{}`: {fault}", stream.name);
        }
        last_fault = fault;
    }
}

async fn follow(
    bus: &Bus,
    subjects: &Subjects,
    stream: &StreamChoice,
    position: Option<Position>,
    handle: &Handle,
    has_grown: &Notify,
) -> anyhow::Error {
    let mut source = Source {
        has_grown,
        bus,
        subjects,
        stream,
        handle,
        position,
        next: None,
        has_attached: false,
        last_fault: String::new(),
    };
    loop {
        let connection = bus.connected().await;
        let fault = tokio::select! {
            Err(fault) = source.attach_and_follow() => Some(fault),
            () = bus.broken_since(connection) => None,
        };
        handle.set_ready(false);
        match fault {
            Some(fault @ NatsError::Lasting(_)) if !source.has_attached => return fault.into(),
            Some(fault) => {
                if source.last_fault != fault.to_string() {
                    warn!("the stream `{}`: {fault}; attaching again", stream.name);
                    source.last_fault = fault.to_string();
                }
                // Uneven, so that two engines which claim one service do not keep colliding.
                tokio::time::sleep(Duration::from_millis(fastrand::u64(100..500))).await;
            }
            None => {}
        }
    }
}

struct Source<'a> {
    bus: &'a Bus,
    subjects: &'a Subjects,
    stream: &'a StreamChoice,
    handle: &'a Handle,
    has_grown: &'a Notify,
    /// The last message handed to the engine, which either commits it or dies.
    position: Option<Position>,
    /// Set unless the consumer leaves out messages that are not this service's.
    next: Option<u64>,
    has_attached: bool,
    last_fault: String,
}

impl Source<'_> {
    async fn attach_and_follow(&mut self) -> Result<Infallible, NatsError> {
        // An engine of a cluster has made its claim as a standby.
        let _claim = match self.stream.replicas {
            None => Some(Claim::make(self.bus, self.subjects, Claimant::Single).await?),
            Some(_) => None,
        };
        let (mut consumer, resumption) =
            Consumer::of_inputs(self.bus, self.subjects, self.stream, self.position.clone()).await?;
        let first_position = self.position.is_none().then(|| resumption.position.clone());
        self.position = Some(resumption.position);
        self.next = resumption.next;
        if let Some(surprise) = resumption.surprise {
            self.handle.control(Control::StreamChanged(surprise));
        }
        self.handle.announce_readiness(first_position, Some(resumption.newest)).await;
        self.has_attached = true;
        let mut bytes = 0;
        loop {
            let encode = |delivered: &Delivered, into: &mut Vec<u8>| {
                receive(delivered, self.subjects).map_or(Ok(()), |it| postcard::to_io(&it, into).map(drop))
            };
            let chunk = next_chunk(&mut consumer, (self.stream, &mut self.next), self.handle, encode).await?;
            bytes += chunk.messages.len();
            if bytes >= BYTES_BETWEEN_LOOKS {
                bytes = 0;
                self.has_grown.notify_one();
            }
            let end = chunk.end.clone();
            if !self.handle.deliver(Delivery::Stream(chunk)).await {
                return std::future::pending().await;
            }
            self.position = Some(end);
            self.last_fault.clear();
        }
    }
}

/// One message and those that have arrived behind it. After a fault all are read again. `next` is the number that must come.
pub async fn next_chunk(
    consumer: &mut Consumer,
    (stream, next): (&StreamChoice, &mut Option<u64>),
    handle: &Handle,
    encode: impl Fn(&Delivered, &mut Vec<u8>) -> postcard::Result<()>,
) -> Result<Chunk, NatsError> {
    let mut last = consumer.next().await?;
    let mut messages = Vec::with_capacity(if last.behind >= BACKLOG { CHUNK_BYTES + (2 << 10) } else { 0 });
    loop {
        let expected = next.as_mut().map(|next| std::mem::replace(next, last.sequence + 1));
        if let Some(first) = expected.filter(|it| *it < last.sequence) {
            handle.control(Control::StreamChanged(stream.loss_of(first..last.sequence)));
        }
        encode(&last, &mut messages).map_err(NatsError::passing)?;
        match (messages.len() < CHUNK_BYTES).then(|| consumer.next_if_ready()).flatten() {
            Some(next) => last = next?,
            None => break,
        }
    }
    let end = Position { stream: stream.name.as_str().into(), sequence: last.sequence, time: last.stored };
    Ok(Chunk {
        messages: messages.into(),
        end,
        acknowledge: last.message.reply,
        behind: last.behind,
        is_of_sources: false,
    })
}
