//! Take what is waiting, decide it, commit once, and only then act.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_nats::Subject;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{error, info};

use super::clock::Clock;
use super::effects::{Effects, Recipient};
use super::handle::{Chunk, Client, Control, Delivery, Lanes, size_of};
use super::{Intent, opening};
use crate::decide::{Arrival, Core, Settings, Ticket};
use crate::ingest;
use crate::matcher::Program;
use crate::record::{Bundle, Cause, Command, Commit, Input, Message, Mode, Position, Reply};
use crate::store::{Instance, Store};

/// A batch ends when nothing more waits, or at this many bytes of events.
const BATCH_BYTES: usize = 2 << 20;
/// How long the tables may lag behind the journal.
const CATCH_UP_AFTER: Duration = Duration::from_secs(1);

pub struct MainLoop {
    core: Core,
    clock: Clock,
    store: Store,
    instance: Instance,
    settings: Settings,
    lanes: Lanes,
    effects: Effects,
    aborted: watch::Receiver<bool>,
    phase: Phase,
    /// What is left of a chunk when the queue of runs filled up.
    unfinished: Option<(Chunk, OwnedSemaphorePermit)>,
    taken: Taken,
    catch_up_at: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    Draining,
    Stopping,
}

/// What the batch in progress has taken from its sources.
#[derive(Default)]
struct Taken {
    inputs: Vec<Input>,
    bytes: usize,
    position: Option<Position>,
    acknowledge: Option<Subject>,
    replies: Vec<(Ticket, Reply)>,
}

impl MainLoop {
    #[expect(clippy::too_many_arguments, reason = "it joins every part")]
    pub fn new(
        core: Core,
        clock: Clock,
        store: Store,
        instance: Instance,
        settings: Settings,
        lanes: Lanes,
        effects: Effects,
        aborted: watch::Receiver<bool>,
    ) -> Self {
        let (phase, taken) = (Phase::Running, Taken::default());
        Self {
            core,
            clock,
            store,
            instance,
            settings,
            lanes,
            effects,
            aborted,
            phase,
            unfinished: None,
            taken,
            catch_up_at: None,
        }
    }

    pub async fn run(mut self) -> Result<()> {
        self.core.advance_to(self.clock.now());
        self.commit().await?;
        while !self.is_done() {
            self.take_batch().await?;
            self.commit().await?;
        }
        self.refuse_events();
        self.lanes.control.close();
        while let Ok(control) = self.lanes.control.try_recv() {
            if let Control::Command(_, _, client) = control {
                let _ = client.send(Reply::Stopping);
            }
        }
        self.core.close_reports();
        self.commit().await?;
        self.store.catch_up()
    }

    fn is_done(&self) -> bool {
        match self.phase {
            Phase::Running => false,
            Phase::Draining => self.core.is_idle() && self.lanes.events.is_empty(),
            Phase::Stopping => self.core.running() == 0,
        }
    }

    fn takes_events(&self) -> bool {
        self.phase != Phase::Stopping && self.core.has_room() && self.taken.bytes < BATCH_BYTES
    }

    async fn take_batch(&mut self) -> Result<()> {
        let (mut control, mut delivery) = (None, None);
        while !(self.unfinished.is_some() && self.takes_events()) {
            if self.catch_up_at.take_if(|due| *due <= Instant::now()).is_some() {
                // The journal still has it all, and the next commit brings another try.
                self.store
                    .catch_up()
                    .unwrap_or_else(|cause| error!("cannot update the store's tables: {cause:#}"));
            }
            let deadline = self.core.deadline().map(|time| self.clock.instant_of(time));
            let takes_events = self.takes_events();
            tokio::select! {
                biased;
                next = self.lanes.control.recv() => control = next,
                next = self.lanes.events.recv(), if takes_events => delivery = next,
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
                () = sleep_until(self.catch_up_at.unwrap_or_else(Instant::now)), if self.catch_up_at.is_some() => continue,
            }
            break;
        }
        // One time for the batch, later than the arrival of everything in it.
        let waiting = self.lanes.events.len();
        self.core.advance_to(self.clock.now());
        if let Some(first) = delivery.or_else(|| self.resume_chunk()) {
            self.take_delivery(first);
        }
        let more = self.lanes.control.len();
        for control in control
            .into_iter()
            .chain((0..more).map_while(|_| self.lanes.control.try_recv().ok()))
            .collect::<Vec<_>>()
        {
            self.take_control(control).await?;
        }
        for _ in 0..waiting {
            let may_take = self.takes_events() && self.unfinished.is_none();
            let Some(next) = may_take.then(|| self.lanes.events.try_recv().ok()).flatten() else { break };
            self.take_delivery(next);
        }
        Ok(())
    }

    fn resume_chunk(&mut self) -> Option<(Delivery, OwnedSemaphorePermit)> {
        let takes_events = self.takes_events();
        self.unfinished.take_if(|_| takes_events).map(|(chunk, room)| (Delivery::Stream(chunk), room))
    }

    fn take_delivery(&mut self, (delivery, room): (Delivery, OwnedSemaphorePermit)) {
        let mut chunk = match delivery {
            Delivery::Direct(message, mode, client) => {
                return self.take_message(message, mode, Some(Recipient::Client(client)));
            }
            Delivery::Stream(chunk) => chunk,
        };
        while let Some(next) = chunk.messages.pop_front() {
            let (sequence, time) = (next.message.sequence.unwrap_or_default(), next.message.stored);
            self.take_message(next.message, next.mode, next.reply_token.map(Recipient::Nats));
            if !self.core.has_room() && !chunk.messages.is_empty() {
                self.taken.position = Some(Position { stream: chunk.end.stream.clone(), sequence, time });
                self.unfinished = Some((chunk, room));
                return;
            }
        }
        (self.taken.position, self.taken.acknowledge) = (Some(chunk.end), chunk.acknowledge);
    }

    fn take_message(&mut self, message: Message, mode: Mode, recipient: Option<Recipient>) {
        let ticket = recipient.map(|recipient| self.effects.ticket_for(recipient));
        self.taken.bytes += size_of(&message);
        if mode == Mode::DryRun {
            let mut trial = self.core.for_dry_run();
            feed(&mut trial, &message, mode, ticket);
            self.taken.replies.extend(trial.take().replies);
        } else {
            feed(&mut self.core, &message, mode, ticket);
            self.taken.inputs.push(Input::Message(message));
        }
    }

    async fn take_control(&mut self, control: Control) -> Result<()> {
        match control {
            Control::Command(_, _, client) if self.phase == Phase::Stopping => {
                drop(client.send(Reply::Stopping))
            }
            Control::Command(command, template, client) => {
                self.take_command(&command, template, client).await?
            }
            Control::Result(run, result) => {
                self.taken.inputs.push(Input::Result(serde_json::to_string(&(run, &result))?));
                self.core.handle_result(run, result);
            }
            Control::Attached { first_position, surprise, stored } => {
                self.taken.position = self.taken.position.take().or(first_position);
                surprise.into_iter().for_each(|reason| self.core.handle_notice(Cause::StreamChanged, reason));
                let ticket = self.effects.ticket_for(Recipient::Client(stored));
                self.taken.replies.push((ticket, Reply::Done(Default::default())));
            }
            Control::StopWhenIdle if self.phase == Phase::Running => self.phase = Phase::Draining,
            Control::StopWhenIdle => {}
            Control::Stop => {
                self.phase = Phase::Stopping;
                self.core.start_no_more_runs();
                self.refuse_events();
            }
        }
        Ok(())
    }

    async fn take_command(
        &mut self,
        command: &Command,
        template: Option<Bundle>,
        client: Client,
    ) -> Result<()> {
        if let Some(bundle) = template.filter(|bundle| *bundle != self.core.program().bundle) {
            self.commit().await?;
            if let Err(cause) = self.change_template(bundle) {
                let _ = client.send(Reply::Refused(format!("{cause:#}")));
                return Ok(());
            }
        }
        self.taken.inputs.push(Input::Command(serde_json::to_string(command)?));
        let ticket = self.effects.ticket_for(Recipient::Client(client));
        self.core.handle_command(command, ticket);
        Ok(())
    }

    fn change_template(&mut self, bundle: Bundle) -> Result<()> {
        ensure!(
            !self.core.has_open_runs(),
            "the template has changed and runs are in progress; try again when they have ended"
        );
        let program = Arc::new(Program::from_bundle(bundle)?);
        (self.core, self.clock) =
            opening::open(&self.store, &self.instance, Some(program), Intent::Deploy, self.settings)?;
        Ok(())
    }

    /// Messages of the stream stay there for the next owner.
    fn refuse_events(&mut self) {
        self.lanes.events.close();
        self.unfinished = None;
        while let Ok((delivery, _)) = self.lanes.events.try_recv() {
            if let Delivery::Direct(_, _, client) = delivery {
                let _ = client.send(Reply::Stopping);
            }
        }
    }

    async fn commit(&mut self) -> Result<()> {
        let (mut batch, taken) = (self.core.take(), std::mem::take(&mut self.taken));
        (batch.commit.inputs, batch.commit.changes.position) = (taken.inputs, taken.position);
        batch.replies.extend(taken.replies);
        self.store_until_it_holds(&batch.commit).await?;
        self.effects.apply(&mut batch, taken.acknowledge, self.core.view());
        self.store.absorb(batch.commit.changes);
        self.catch_up_at.get_or_insert_with(|| Instant::now() + CATCH_UP_AFTER);
        Ok(())
    }

    /// Memory is ahead of the disk until this succeeds, so nothing else happens meanwhile.
    async fn store_until_it_holds(&mut self, commit: &Commit) -> Result<()> {
        let mut has_failed = false;
        while let Err(cause) = self.store.commit(commit) {
            // A command has a person waiting, who can try again.
            if *self.aborted.borrow() || !self.settings.resumes_backlog {
                return Err(cause.context("cannot write to the store"));
            } else if !std::mem::replace(&mut has_failed, true) {
                error!(
                    "cannot write to the store: {cause:#}; nothing is acknowledged or started until it works"
                );
            }
            sleep(Duration::from_millis(500)).await;
        }
        if has_failed {
            info!("the store takes writes again");
        }
        Ok(())
    }
}

fn feed(core: &mut Core, message: &Message, mode: Mode, ticket: Option<Ticket>) {
    let arrival =
        Arrival { source: Some(message.source), stored: message.stored, sequence: message.sequence, ticket };
    ticket.into_iter().for_each(|ticket| core.open_report(ticket, mode));
    ingest::decode(message, &mut |decoded| match decoded {
        Ok(envelope) => core.handle_envelope(&envelope, &arrival),
        Err(reason) => core.handle_malformed(reason, &arrival),
    });
    ticket.into_iter().for_each(|ticket| core.release_report(ticket));
}
