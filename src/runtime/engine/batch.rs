//! One batch of inputs, as it is gathered: each is logged, decoded and handed to the core.

use async_nats::Subject;

use super::backpressure::Backpressure;
use super::delivery::Chunk;
use super::recipients::{Recipient, Recipients};
use crate::decide::{self, Batch, Core, RequestId};
use crate::format::{
    AuditRecord, Command, Input, Intake, Message, Mode, Now, Packed, Position, Reply, RuntimeState,
};

use crate::runtime::nats::Received;

/// A batch ends when nothing more waits, or at twice the bytes of the one before, within these
/// bounds. So the first event of a backlog does not wait for thousands behind it.
const LEAST_BYTES: usize = 64 << 10;
const MOST_BYTES: usize = 4 << 20;
/// The ids of real requests begin at 1.
pub const NO_CLIENT: RequestId = 0;
/// The log is packed in pieces, which stay in the processor's cache.
const PIECE_BYTES: usize = 60 << 10;

#[derive(Default)]
pub struct BatchBuilder {
    pieces: Vec<Packed>,
    piece: Vec<u8>,
    bytes: usize,
    earlier_bytes: usize,
    pub position: Option<Position>,
    source_positions: Vec<Position>,
    pub intake: Option<Intake>,
    pub audit: Vec<AuditRecord>,
    pub checkpoint: Option<(RuntimeState, Now)>,
    acknowledge: Option<Subject>,
    /// The last chunk came from a backlog, so the next is worth a short wait.
    pub expects_more: bool,
    pub replies: Vec<(RequestId, Reply)>,
}

impl BatchBuilder {
    pub fn is_full(&self) -> bool {
        self.bytes >= (2 * self.earlier_bytes).clamp(LEAST_BYTES, MOST_BYTES)
    }

    pub fn log(&mut self, input: &Input<'_>) {
        // Writing plain data to memory cannot fail.
        let _ = postcard::to_io(input, &mut self.piece);
        if self.piece.len() >= PIECE_BYTES {
            self.end_piece();
        }
    }

    fn end_piece(&mut self) {
        self.pieces.extend((!self.piece.is_empty()).then(|| Packed::of(&self.piece)));
        self.piece.clear();
        self.piece.shrink_to(2 * PIECE_BYTES);
    }

    /// Returns what is left of the chunk when the core has no room for it.
    pub fn take_chunk(
        &mut self,
        mut chunk: Chunk,
        core: &mut Core,
        recipients: &mut Recipients,
        backpressure: &Backpressure,
    ) -> Option<Chunk> {
        let mut unread = &*chunk.messages;
        while let Ok((next, rest)) = postcard::take_from_bytes::<Received<'_>>(unread) {
            unread = rest;
            let sequence = next.message.sequence.unwrap_or_default();
            let time = next.message.stored;
            let request_id =
                next.reply_token.map(|token| recipients.request_id_for(Recipient::Nats(token.into())));
            self.take_message(next.message, next.mode, request_id, core);
            if !backpressure.has_room(core) && !unread.is_empty() {
                chunk.messages = chunk.messages.slice_ref(unread);
                self.move_to(
                    Position { stream: chunk.end.stream.clone(), sequence, time },
                    chunk.is_of_sources,
                );
                return Some(chunk);
            }
        }
        self.expects_more = chunk.is_in_backlog();
        self.acknowledge = chunk.acknowledge.or(self.acknowledge.take());
        self.move_to(chunk.end, chunk.is_of_sources);
        None
    }

    fn move_to(&mut self, position: Position, is_of_sources: bool) {
        if is_of_sources {
            self.source_positions.retain(|it| it.stream != position.stream);
            self.source_positions.push(position);
        } else {
            self.position = Some(position);
        }
    }

    pub fn take_message(
        &mut self,
        message: Message<'_>,
        mode: Mode,
        request_id: Option<RequestId>,
        core: &mut Core,
    ) {
        self.bytes += message.body.len() + 64;
        let input = decide::Input::Message(&message, request_id.map(|it| (it, mode)));
        if mode == Mode::DryRun {
            let mut trial = core.for_dry_run();
            trial.apply(input);
            self.replies.extend(trial.take().replies);
        } else {
            core.apply(input);
            self.log(&Input::Message(message));
        }
    }

    pub fn take_command(
        &mut self,
        command: &Command,
        request_id: RequestId,
        core: &mut Core,
    ) -> anyhow::Result<()> {
        self.log(&Input::Command(&serde_json::to_string(command)?));
        core.apply(decide::Input::Command(command, request_id));
        Ok(())
    }

    /// The batch, and the message to acknowledge once it is stored. The next one begins.
    pub fn complete(&mut self, core: &mut Core) -> (Batch, Option<Subject>) {
        self.end_piece();
        let next =
            Self { piece: std::mem::take(&mut self.piece), earlier_bytes: self.bytes, ..Self::default() };
        let gathered = std::mem::replace(self, next);
        let mut batch = core.take();
        let commit = &mut batch.commit;
        commit.inputs = gathered.pieces;
        commit.checkpoint = gathered.checkpoint;
        commit.changes.position = gathered.position;
        commit.changes.intake = gathered.intake;
        commit.changes.audit = gathered.audit;
        commit.changes.source_positions = gathered.source_positions;
        for AuditRecord { action, reason, refusal, .. } in &mut commit.changes.audit {
            reason
                .iter_mut()
                .chain(refusal)
                .chain([action])
                .for_each(|it| core.template().graph.service.secrets.mask_in(it));
        }
        batch.replies.extend(gathered.replies);
        (batch, gathered.acknowledge)
    }
}
