//! Feeds the stream to the engine, and attaches to it again after every fault.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::mpsc::unbounded_channel;
use tracing::warn;

use super::handle::{BACKLOG, Chunk, Control, Delivery, Handle};
use crate::bus::{Bus, Claim, Consumer, Fault, StreamChoice, Subjects};
use crate::ingest::receive;
use crate::record::Position;

const CHUNK_BYTES: usize = 60 << 10;

/// Returns only when the first attempt to attach shows that none can succeed.
pub async fn consume(
    bus: &Bus,
    subjects: &Subjects,
    stream: &StreamChoice,
    position: Option<Position>,
    handle: &Handle,
) -> anyhow::Error {
    let mut source =
        Source { bus, subjects, stream, handle, position, has_attached: false, last_fault: String::new() };
    loop {
        let connection = bus.connected().await;
        let fault = tokio::select! {
            Err(fault) = source.attach_and_follow() => Some(fault),
            () = bus.broken_since(connection) => None,
        };
        handle.set_ready(false);
        match fault {
            Some(fault @ Fault::Lasting(_)) if !source.has_attached => return fault.into(),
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
    /// The last message handed to the engine, which either commits it or dies.
    position: Option<Position>,
    has_attached: bool,
    last_fault: String,
}

impl Source<'_> {
    async fn attach_and_follow(&mut self) -> Result<Infallible, Fault> {
        let _claim = Claim::make(self.bus, self.subjects).await?;
        let mut consumer =
            Consumer::open(self.bus, self.subjects, self.stream, self.position.clone()).await?;
        // A first position is stored before "ready", or a restart would skip to the end again.
        let first_position = self.position.is_none().then(|| consumer.start.clone());
        self.position = Some(consumer.start.clone());
        let (stored, mut confirmation) = unbounded_channel();
        self.handle.control(Control::Attached { first_position, surprise: consumer.surprise.take(), stored });
        confirmation.recv().await;
        self.has_attached = true;
        self.handle.set_ready(true);
        loop {
            let chunk = self.next_chunk(&mut consumer).await?;
            let end = chunk.end.clone();
            if !self.handle.deliver(Delivery::Stream(chunk)).await {
                return std::future::pending().await;
            }
            self.position = Some(end);
            self.last_fault.clear();
        }
    }

    /// One message and those that have arrived behind it. After a fault all are read again.
    async fn next_chunk(&self, consumer: &mut Consumer) -> Result<Chunk, Fault> {
        let mut last = consumer.next().await?;
        let mut messages =
            Vec::with_capacity(if last.behind >= BACKLOG { CHUNK_BYTES + (2 << 10) } else { 0 });
        loop {
            if let Some(received) = receive(&last, self.subjects) {
                postcard::to_io(&received, &mut messages).map_err(Fault::passing)?;
            }
            match (messages.len() < CHUNK_BYTES).then(|| consumer.next_if_ready()).flatten() {
                Some(next) => last = next?,
                None => break,
            }
        }
        let end =
            Position { stream: consumer.start.stream.clone(), sequence: last.sequence, time: last.stored };
        Ok(Chunk { messages: messages.into(), end, acknowledge: last.message.reply, behind: last.behind })
    }
}
