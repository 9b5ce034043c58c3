//! Hands each input to the core, and records it in the batch.

use super::{MainLoop, Phase};
use crate::decide::{self};
use crate::format::{Command, Input, Reply, SourceHealth};
use crate::runtime::engine::batch::NO_CLIENT;
use crate::runtime::engine::recipients::Recipient;
use crate::runtime::engine::{Control, Delivery};
use anyhow::Result;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

impl MainLoop {
    /// Worse health of the sources holds for the time that has passed, and a better one only from now.
    pub(super) fn read_clock(&mut self) {
        let now = self.clock.now();
        let (worst, present) = self.stall_detector.look(self.core.has_room());
        self.see(worst.min(self.core.source_health()));
        self.batch.log(&Input::Time(now));
        self.core.apply(decide::Input::Time(now, None));
        self.see(present);
    }

    fn see(&mut self, source_health: SourceHealth) {
        if self.core.needs_source_health() && self.core.source_health() != source_health {
            self.batch.log(&Input::SourceHealth(source_health));
            self.core.apply(decide::Input::SourceHealth(source_health));
        }
    }

    pub(super) fn take_delivery(&mut self, (delivery, room): (Delivery, OwnedSemaphorePermit)) {
        // An event is never decided at a time before its arrival.
        self.read_clock();
        match delivery {
            Delivery::Direct { direct_message, .. } if !direct_message.claim.win() => {}
            Delivery::Direct { direct_message, stored, mode, client } => {
                let message = direct_message.message(stored);
                let request_id = self.recipients.request_id_for(Recipient::Client(client));
                self.batch.take_message(message, mode, Some(request_id), &mut self.core);
            }
            Delivery::Stream(chunk) => {
                if !chunk.is_of_sources {
                    self.stall_detector.set_backlog(chunk.is_in_backlog());
                    self.handle
                        .metrics
                        .set_lag(chunk.behind, self.core.header().now.wall.duration_since(chunk.end.time));
                } else if chunk.is_in_backlog() {
                    self.stall_detector.note_other_backlog();
                }
                let rest =
                    self.batch.take_chunk(chunk, &mut self.core, &mut self.recipients, &self.backpressure);
                self.next_delivery = rest.map(|chunk| (Delivery::Stream(chunk), room));
            }
        }
    }

    pub(super) async fn take_control(&mut self, control: Control) -> Result<()> {
        match control {
            // Otherwise the next owner would post them again.
            Control::Command(command, _, _, client) if matches!(*command, Command::SettleMessages { .. }) => {
                self.conclude(&command, Ok(()), None, client)?
            }
            Control::Command(.., client) | Control::Reload(.., client) if self.phase == Phase::Stopping => {
                drop(client.send(Reply::Stopping))
            }
            Control::Command(command, template, requester, client) => {
                self.take_command(*command, template, requester, client).await?
            }
            Control::Reload(Ok(program), requester, client) => {
                self.ask_for_reload(program, requester, client)?
            }
            Control::Reload(Err(cause), requester, client) => {
                self.conclude(&Command::Reload, Err(cause), requester, client)?
            }
            Control::Result(run, result) => {
                self.batch.log(&Input::Result(&serde_json::to_string(&(run, &result))?));
                self.core.apply(decide::Input::Result(run, result));
                self.backpressure.count_result();
            }
            Control::StreamChanged(reason) => {
                self.batch.log(&Input::StreamChanged(&reason));
                self.core.apply(decide::Input::StreamChanged(&reason));
            }
            Control::Attached { first_position, newest, stored } => {
                let is_awaited = self.core.header().restoration.is_some_and(|it| it.end_of_backlog.is_none());
                if let Some(time) = newest.filter(|_| is_awaited) {
                    self.batch.take_command(&Command::EndOfBacklog { time }, NO_CLIENT, &mut self.core)?;
                }
                self.batch.position = self.batch.position.take().or(first_position);
                let request_id = self.recipients.request_id_for(Recipient::Client(stored));
                self.batch.replies.push((request_id, Reply::Done(Default::default())));
            }
            Control::StopWhenIdle if self.phase == Phase::Running => self.phase = Phase::Draining,
            Control::HandOver(max_wait) if self.phase == Phase::Running && self.can_hand_over() => {
                self.phase = Phase::HandingOver(Instant::now() + max_wait);
                self.batch.log(&Input::Stop);
                self.core.apply(decide::Input::Stop);
            }
            Control::StopWhenIdle | Control::HandOver(_) | Control::ReadinessChanged => {}
            Control::Stop => {
                self.phase = Phase::Stopping;
                self.batch.log(&Input::Stop);
                self.core.apply(decide::Input::Stop);
                self.refuse_events();
            }
        }
        Ok(())
    }
}
