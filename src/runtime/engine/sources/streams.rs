//! Reads one stream for the source policies that listen in it. As with the engine's inputs, the stored position is the only cursor.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;

use crate::compile::{PayloadSource, Program};
use crate::format::{Message, Mode, Position, Source, Topic, Word};
use crate::runtime::engine::{Chunk, Control, CutOff, Delivery, Handle, Surroundings, next_chunk};
use crate::runtime::nats::{
    Bus, Consumer, Delivered, NatsError, Received, Storage, StreamChoice, Subjects, headers,
};
use crate::value::{Text, covers};

const TIME_BETWEEN_LOOKS: Duration = Duration::from_secs(2);

/// The last message of each stream that was handed to the engine, which may not have committed it yet.
#[derive(Clone, Default)]
pub struct Positions(Arc<Mutex<BTreeMap<Text, Position>>>);

struct Reader<'a> {
    handle: &'a Handle,
    bus: &'a Bus,
    subjects: Subjects,
    stream: StreamChoice,
    /// The name of its position, which the stream's as the engine's inputs must not share.
    cursor: Text,
    sources: &'a [&'a PayloadSource],
    positions: Positions,
}

/// `stream` is empty for the engine's own.
pub async fn run(
    surroundings: Surroundings,
    program: Arc<Program>,
    stream: Text,
    positions: Positions,
    cut_off: CutOff,
) {
    let handle = &surroundings.handle;
    let sources: Vec<&PayloadSource> =
        program.matcher.sources.iter().filter(|it| it.subject.is_some() && it.stream == stream).collect();
    let (Some(bus), Some((subjects, inputs))) = (&surroundings.bus, &surroundings.service) else {
        report(handle, &sources, Some("a `subject` needs --nats".to_owned())).await;
        return std::future::pending().await;
    };
    let name =
        if stream.is_empty() { format!("cuelight-{}+sources", subjects.service) } else { stream.to_string() };
    let reader = Reader {
        handle,
        bus,
        subjects: subjects.of_sources(sources.iter().filter_map(|it| it.subject.as_deref())),
        cursor: format!("{name} for sources").into(),
        stream: StreamChoice { name, is_users: !stream.is_empty(), ..inputs.clone() },
        sources: &sources,
        positions,
    };
    tokio::select! {
        never = reader.keep_room(), if !reader.stream.is_users => match never {},
        never = reader.follow(cut_off) => match never {},
    }
}

async fn report(handle: &Handle, sources: &[&PayloadSource], trouble: Option<String>) {
    for source in sources {
        handle.report(&source.name, trouble.clone()).await;
    }
}

impl Reader<'_> {
    async fn follow(&self, cut_off: CutOff) -> Infallible {
        let mut cut_off = Some(cut_off);
        loop {
            let connection = self.bus.connected().await;
            let fault = tokio::select! {
                Err(fault) = self.attach_and_follow(&mut cut_off) => fault,
                () = self.bus.broken_since(connection) => NatsError::passing("the connection to NATS was lost"),
            };
            cut_off.get_or_insert_with(|| self.handle.health.cut_off());
            report(self.handle, self.sources, Some(fault.to_string())).await;
            let pause = if matches!(fault, NatsError::Lasting(_)) { 2_000 } else { 300 };
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
    }

    async fn stored_position(&self) -> Result<Option<Position>, NatsError> {
        let cursor = self.cursor.clone();
        self.handle.inspect(move |_, store| store.position(&cursor)).await.map_err(NatsError::passing)
    }

    async fn attach_and_follow(&self, cut_off: &mut Option<CutOff>) -> Result<Infallible, NatsError> {
        let handed =
            self.positions.0.lock().unwrap_or_else(PoisonError::into_inner).get(&self.cursor).cloned();
        let position = if handed.is_some() { handed } else { self.stored_position().await? };
        let is_first = position.is_none();
        // All that the engine's own stream holds was meant for it.
        let stream = StreamChoice {
            from_start: self.stream.from_start || !self.stream.is_users,
            ..self.stream.clone()
        };
        let (mut consumer, mut resumption) =
            Consumer::of_inputs(self.bus, &self.subjects, &stream, position).await?;
        if let Some(surprise) = resumption.surprise.take() {
            self.handle.control(Control::StreamChanged(surprise));
        }
        if is_first {
            // A restart would otherwise skip to the stream's end again.
            self.hand_over(Chunk {
                messages: Bytes::new(),
                end: resumption.position,
                acknowledge: None,
                behind: 0,
                is_of_sources: true,
            })
            .await;
            while self.stored_position().await?.is_none() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
        report(self.handle, self.sources, None).await;
        *cut_off = None;
        loop {
            let mut chunk =
                next_chunk(&mut consumer, (&self.stream, &mut resumption.next), self.handle, |it, into| {
                    self.encode(it, into)
                })
                .await?;
            let acknowledge = chunk.acknowledge.take();
            self.hand_over(chunk).await;
            // This only frees the server's memory of them.
            if let Some(subject) = acknowledge {
                self.bus.client.publish(subject, Bytes::new()).await.map_err(NatsError::passing)?;
            }
        }
    }

    async fn hand_over(&self, chunk: Chunk) {
        let end = Position { stream: self.cursor.clone(), ..chunk.end };
        if !self
            .handle
            .deliver(Delivery::Stream(Chunk { end: end.clone(), is_of_sources: true, ..chunk }))
            .await
        {
            return std::future::pending().await;
        }
        self.positions.0.lock().unwrap_or_else(PoisonError::into_inner).insert(self.cursor.clone(), end);
    }

    fn encode(&self, delivered: &Delivered, into: &mut Vec<u8>) -> postcard::Result<()> {
        let subject = delivered.message.subject.as_str();
        let all = delivered.message.headers.as_ref();
        let pairs = || {
            all.into_iter()
                .flat_map(|it| it.iter())
                .filter_map(|(name, values)| Some((name.as_ref(), values.first()?.as_str())))
        };
        let is_heard =
            self.sources.iter().any(|it| it.subject.as_ref().is_some_and(|it| covers(it, subject)));
        if !is_heard || pairs().any(|(name, _): (&str, _)| headers::OF_THE_SERVER.contains(&name)) {
            return Ok(());
        }
        let message = Message {
            topic: Topic::Published {
                stream: if self.stream.is_users { &self.stream.name } else { "" },
                subject,
            },
            id: pairs().find(|it| it.0.eq_ignore_ascii_case(headers::ID) && !it.1.is_empty()).map(|it| it.1),
            cloud_headers: all
                .and_then(|_| PayloadSource::headers_among(self.sources, pairs()))
                .map(|it| Word(it.into())),
            sequence: Some(delivered.sequence),
            ..Message::envelopes(Source::Nats, &delivered.message.payload, delivered.stored)
        };
        postcard::to_io(&Received { message, mode: Mode::Store, reply_token: None }, into).map(drop)
    }

    /// Decided payloads must not take the room of new ones.
    async fn keep_room(&self) -> Infallible {
        let mut storage = Storage::new(self.bus, &self.stream.name);
        loop {
            tokio::time::sleep(TIME_BETWEEN_LOOKS).await;
            if let Ok(Some(decided)) = self.stored_position().await {
                // The reader reports a stream that cannot be reached.
                let _ = self.stream.make_room(self.bus, &mut storage, &decided).await;
            }
        }
    }
}
