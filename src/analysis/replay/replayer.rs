//! A core that goes through the log of inputs from a checkpoint, restarts and reloads included.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::compile::Program;
use crate::decide::{self, Batch, Core, RequestId, STACK_BYTES, Stored};
use crate::format::{Changes, Envelope, Input, Message, Mode, RuntimeState, Source, Startup, StepResult};

use crate::store::{Checkpoint, Pending, Reader};

const INPUTS_BETWEEN_FLUSHES: u64 = 8_192;

/// A piece of the log, and an input's place in it.
pub type Place = (i64, usize);

pub struct Replayer<'a> {
    reader: &'a Reader,
    /// Stands in for every recorded template.
    variant: Option<Arc<Program>>,
    compiled: Option<(u64, Arc<Program>)>,
    from: Checkpoint,
    /// What the store would hold, apart from the nodes and attributes that are still as the checkpoint has them.
    tables: Pending,
    /// Until the first input says whether the core of the checkpoint lived on.
    start: Option<(crate::decide::StoredIds, RuntimeState)>,
    core: Option<Core>,
    is_serving: bool,
    /// When not, each message is decided whole, so that two templates can be compared message by message.
    pub waits_for_room: bool,
    inputs: RequestId,
    /// The time of the input in hand.
    pub time: Timestamp,
}

/// The last checkpoint before this time, or else the first.
pub fn checkpoint_before(reader: &Reader, time: Option<Timestamp>) -> Result<Checkpoint> {
    let all = reader.checkpoints()?;
    // A checkpoint has the time of the inputs just before it, cut to a millisecond.
    let is_before =
        |it: &&Checkpoint| time.is_some_and(|time| it.time.as_millisecond() < time.as_millisecond());
    all.iter().rfind(is_before).or(all.first()).copied().context("no inputs are recorded")
}

pub fn inputs_in(piece: &[u8]) -> impl Iterator<Item = Result<Input<'_>>> {
    let mut rest = piece;
    std::iter::from_fn(move || {
        let taken = postcard::take_from_bytes(Some(rest).filter(|it| !it.is_empty())?)
            .context("a recorded input cannot be read");
        rest = taken.as_ref().map_or(&[], |it: &(Input<'_>, _)| it.1);
        Some(taken.map(|it| it.0))
    })
}

/// Passes each input after the checkpoint to `visit`, until the time passes `until`.
pub fn for_each_input(
    reader: &Reader,
    from: Checkpoint,
    until: Option<Timestamp>,
    mut visit: impl FnMut(Place, &Input<'_>) -> Result<ControlFlow<()>>,
) -> Result<()> {
    reader.inputs(from.last_input, false, |id, piece| {
        for (index, input) in inputs_in(piece).enumerate() {
            let input = input?;
            if matches!((&input, until), (Input::Time(now), Some(until)) if now.wall > until)
                || visit((id, index), &input)?.is_break()
            {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    })
}

impl<'a> Replayer<'a> {
    pub fn new(reader: &'a Reader, from: Checkpoint, variant: Option<Arc<Program>>) -> Result<Self> {
        let (Stored { state, seen_ids, .. }, runtime_state) = reader.state_at(from)?;
        let mut tables = Pending::default();
        let is_serving = runtime_state.settings.is_serving;
        tables.add(state)?;
        let start = Some((seen_ids, runtime_state));
        Ok(Self {
            reader,
            variant,
            from,
            compiled: None,
            tables,
            start,
            core: None,
            is_serving,
            waits_for_room: true,
            inputs: 0,
            time: from.time,
        })
    }

    /// Makes the core that the input is for.
    pub fn prepare(&mut self, input: &Input<'_>) -> Result<&mut Core> {
        match input {
            Input::Startup(startup) => self.open(startup)?,
            _ if self.core.is_none() => self.resume()?,
            _ => {}
        }
        match input {
            Input::Reload { template, adopts } if self.variant.is_none() => {
                let state = self.state()?;
                let program = self.program(*template)?;
                self.core = self.core.take().map(|mut core| core.succeeded_by(program, state, *adopts));
            }
            Input::Time(now) => self.time = now.wall,
            _ => {}
        }
        self.core.as_mut().context("the replay has not begun")
    }

    fn open(&mut self, startup: &Startup) -> Result<()> {
        let seen_ids = self.start.take().unwrap_or_default().0;
        let program = self.program(startup.template)?;
        let state = self.state()?;
        let mut core = Core::open(program.clone(), self.stored(state, seen_ids, &program), startup);
        if let Some(earlier) = &mut self.core {
            core.take_replay_state_from(earlier);
        }
        self.core = Some(core);
        self.is_serving = startup.settings.is_serving;
        self.time = startup.now.wall;
        Ok(())
    }

    /// The core that made the checkpoint went on after it.
    fn resume(&mut self) -> Result<()> {
        let (seen_ids, runtime_state) = self.start.take().unwrap_or_default();
        let state = self.state()?;
        let program = self.program(state.header.template)?;
        let now = state.header.now;
        let adopts = self.variant.is_some();
        self.core = Some(Core::rebuild(
            program.clone(),
            self.stored(state, seen_ids, &program),
            now,
            adopts,
            &runtime_state,
            true,
        ));
        Ok(())
    }

    /// Follows [`Self::prepare`]. `before` is told of each envelope.
    pub fn play(
        &mut self,
        input: &Input<'_>,
        before: &mut impl FnMut(&mut Core, usize, Option<&Envelope<'_>>),
    ) -> Result<Batch> {
        let core = self.core.as_mut().context("the replay has not begun")?;
        self.inputs += 1;
        let command;
        let decoded = match input {
            Input::Time(now) => Some(decide::Input::Time(*now, None)),
            Input::Message(message) => Some(with_request(message, (!self.is_serving).then_some(self.inputs))),
            Input::Command(json) => {
                command = serde_json::from_str(json)?;
                Some(decide::Input::Command(&command, self.inputs))
            }
            Input::Result(json) => {
                let (run, result): (u64, StepResult) = serde_json::from_str(json)?;
                Some(decide::Input::Result(run, result))
            }
            Input::SourceHealth(source_health) => Some(decide::Input::SourceHealth(*source_health)),
            Input::Checkpoint => Some(decide::Input::Checkpoint),
            Input::StreamChanged(reason) => Some(decide::Input::StreamChanged(reason)),
            Input::Stop => Some(decide::Input::Stop),
            Input::GoOn => Some(decide::Input::GoOn),
            Input::Continue => Some(decide::Input::Continue),
            Input::Startup(_) | Input::Reload { .. } => None,
        };
        if let Some(decoded) = decoded {
            core.apply_observed(decoded, before);
        }
        if !self.waits_for_room {
            core.decide_all_deferred();
        }
        self.effects()
    }

    pub fn core(&self) -> Option<&Core> {
        self.core.as_ref()
    }

    pub fn has_deferred(&self) -> bool {
        self.core.as_ref().is_some_and(Core::has_deferred)
    }

    /// [`Self::play`] for both, side by side.
    pub fn play_beside(&mut self, other: &mut Self, message: &Message<'_>) -> Result<(Batch, Batch)> {
        std::thread::scope(|scope| {
            for Self { core, inputs, is_serving, .. } in [&mut *self, &mut *other] {
                *inputs += 1;
                let core = core.as_mut().context("the replay has not begun")?;
                let request_id = (!*is_serving).then_some(*inputs);
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
                    core.apply(with_request(message, request_id));
                    core.decide_all_deferred();
                })?;
            }
            anyhow::Ok(())
        })?;
        Ok((self.effects()?, other.effects()?))
    }

    fn effects(&mut self) -> Result<Batch> {
        let core = self.core.as_mut().context("the replay has not begun")?;
        let effects = core.take_effects();
        if self.inputs.is_multiple_of(INPUTS_BETWEEN_FLUSHES) {
            self.flush()?;
        }
        Ok(effects)
    }

    fn flush(&mut self) -> Result<()> {
        if let Some(core) = &mut self.core {
            self.tables.add(core.take().commit.changes)?;
        }
        self.tables.prune();
        Ok(())
    }

    fn stored(&self, state: Changes, seen_ids: decide::StoredIds, program: &Program) -> Stored {
        let mut stored = Stored { seen_ids, ..Stored::of(state) };
        stored.compile_versions(program, |version| {
            Some(Program::from_bundle(self.reader.template(version).ok()?).ok()?.into())
        });
        stored
    }

    fn state(&mut self) -> Result<Changes> {
        self.flush()?;
        let (nodes, attributes) = self.reader.nodes_at(self.from)?;
        self.tables.clone().into_state_over(nodes, attributes)
    }

    fn program(&mut self, version: u64) -> Result<Arc<Program>> {
        if let Some(program) =
            self.variant.as_ref().or(self.compiled.as_ref().filter(|it| it.0 == version).map(|it| &it.1))
        {
            return Ok(program.clone());
        }
        let program = Arc::new(Program::from_bundle(self.reader.template(version)?)?);
        Ok(self.compiled.insert((version, program)).1.clone())
    }
}

/// A command that waited had a request id, which wakes runs that would otherwise stay queued.
fn with_request<'a>(message: &'a Message<'a>, request_id: Option<RequestId>) -> decide::Input<'a> {
    decide::Input::Message(
        message,
        request_id.filter(|_| message.source == Source::Notify).map(|it| (it, Mode::Wait)),
    )
}
