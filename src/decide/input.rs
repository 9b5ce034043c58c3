//! The one way into the core.

use super::reports::MOST_REPORTED;
use super::{Arrival, Core, RequestId, payloads};
use crate::format::{
    Cause, Command, DeploymentRecord, DeploymentStage, Envelope, Message, Mode, Now, Source, SourceHealth,
    StepResult,
};

/// So many malformed envelopes of one message are named. More most likely mean a wrong file.
const MOST_MALFORMED: usize = 100;

pub enum Input<'a> {
    /// The time of the inputs that follow. What timers and silences lead to goes into the request's report.
    Time(Now, Option<RequestId>),
    Message(&'a Message<'a>, Option<(RequestId, Mode)>),
    /// One that is decoded already. It never waits for room.
    Envelope(&'a Envelope<'a>, &'a Arrival),
    Command(&'a Command, RequestId),
    /// A run's `seq`, and the end of its step.
    Result(u64, StepResult),
    SourceHealth(SourceHealth),
    /// The state as it stands has been stored, for a replay to begin from.
    Checkpoint,
    StreamChanged(&'a str),
    /// Runs in progress go on to their end. Queued ones stay for the next owner.
    Stop,
    GoOn,
    /// Decides more of the envelopes that wait for room: at least one.
    Continue,
}

impl Core {
    pub fn apply(&mut self, input: Input<'_>) {
        self.apply_observed(input, &mut |_, _, _| {});
    }

    /// `before` is told of each envelope of a message, and of its place there.
    pub fn apply_observed(
        &mut self,
        input: Input<'_>,
        before: &mut impl FnMut(&mut Self, usize, Option<&Envelope<'_>>),
    ) {
        (self.work, self.has_suggested, self.earlier_looks) = (0, false, self.looks());
        match input {
            Input::Time(now, request_id) => self.pass_time(now, request_id),
            Input::Message(message, request) => self.handle_message(message, request, before),
            Input::Envelope(envelope, arrival) => {
                self.may_act = true;
                match envelope.origin {
                    None => self.handle_envelope(envelope, arrival),
                    Some(_) => {
                        payloads::map_envelope(&self.template.clone(), envelope, &mut |mapped| match mapped {
                            Ok(envelope) => self.handle_envelope(&envelope, arrival),
                            Err(reason) => self.notice(Cause::Malformed, reason, arrival),
                        })
                    }
                }
            }
            Input::Command(command, request_id) => self.handle_command(command, request_id),
            Input::Result(run, result) => {
                self.may_act = true;
                self.handle_result(run, result);
                self.settle();
            }
            Input::SourceHealth(source_health) => self.handle_source_health(source_health),
            Input::Checkpoint => self.forget_notices(),
            Input::StreamChanged(reason) => self.handle_notice(Cause::StreamChanged, reason.to_owned()),
            Input::Stop => self.scheduler.set_stopping(true),
            Input::GoOn => {
                self.scheduler.set_stopping(false);
                self.settle();
            }
            Input::Continue => self.decide_deferred(),
        }
        // A notice may have raised an event.
        if !self.raised.is_empty() {
            self.settle();
        }
    }

    fn pass_time(&mut self, now: Now, request_id: Option<RequestId>) {
        if self.step_waits.is_any_verifying() && !self.can_hear() {
            self.header.deaf_time += (now.engine - self.header.now.engine).max(0);
        }
        self.header.now = now;
        if !std::mem::replace(&mut self.has_begun, true) {
            let temporal = &mut self.attribute_store.temporal;
            temporal.windows.begin(now.wall.as_millisecond(), &mut self.out.commit.changes.state_entries);
            temporal.holds.test_all();
            self.test_holds(now.wall);
        }
        self.alerts.expire(now.engine);
        self.expire_active_alerts();
        self.expire_early_alerts();
        self.expire_step_waits();
        self.expire_at_gate(now.engine);
        self.expire_pauses(now.engine);
        self.seen.expire(now.engine - self.settings.duplicate_window);
        self.causation_depths.expire(now.engine);
        self.scheduler.release_holds(now.engine);
        if self.is_on_watch() {
            self.tick(request_id);
            self.judge_silences(request_id);
            self.judge_spans(request_id);
            self.remove_silent_nodes();
        }
        self.settle();
    }

    fn handle_message(
        &mut self,
        message: &Message<'_>,
        request: Option<(RequestId, Mode)>,
        before: &mut impl FnMut(&mut Self, usize, Option<&Envelope<'_>>),
    ) {
        self.may_act = true;
        // An engine waits for this itself. A replay under other rules may come here with some left.
        self.decide_all_deferred();
        if let Some((request_id, mode)) = request {
            self.open_report(request_id, mode);
        }
        let request_id = request.map(|it| it.0);
        let by = message.by.map(Into::into);
        let mut index = 0;
        if let (Some(request_id), Source::Http | Source::Nats) = (request_id, message.source) {
            self.reports.bound(request_id);
        }
        let mut malformed = 0;
        let mut untried = 0;
        let arrival = Arrival {
            source: Some(message.source),
            stored: message.stored,
            sequence: message.sequence,
            request_id,
            by,
        };
        let left_out = payloads::decode(&self.template.clone(), message, &mut |decoded| {
            if self.is_dry
                && let Some((envelope, report)) =
                    decoded.as_ref().ok().filter(|it| it.is_mapped).zip(self.reports.get(request_id))
            {
                report.mapped.push(payloads::shown(envelope));
            }
            before(self, index, decoded.as_ref().ok());
            malformed += usize::from(decoded.is_err());
            match decoded {
                Err(_) if malformed > MOST_MALFORMED => {}
                Ok(_) if self.is_dry && self.looks() >= MOST_REPORTED as u64 => untried += 1,
                Ok(envelope) if index > 0 && self.must_defer() => self.defer(&envelope, &arrival),
                Ok(envelope) => self.handle_envelope(&envelope, &arrival),
                Err(reason) => self.notice(Cause::Malformed, reason, &arrival),
            }
            index += 1;
        });
        if malformed > MOST_MALFORMED {
            let reason =
                format!("{} more envelopes of the message are malformed", malformed - MOST_MALFORMED);
            self.notice(Cause::Malformed, reason, &arrival);
        }
        if untried > 0 {
            let reason = format!(
                "a dry run ends at the limit of {MOST_REPORTED} decisions, so {untried} envelopes were not tried"
            );
            self.notice(Cause::Overloaded, reason, &arrival);
        }
        if left_out > 0 {
            let reason = format!("the sender left {left_out} alerts out of a group; raise its `max_alerts`");
            self.notice(Cause::Truncated, reason, &arrival);
        }
        if let Some(request_id) = request_id {
            self.release_report(request_id);
        }
    }

    fn handle_command(&mut self, command: &Command, request_id: RequestId) {
        self.may_act |= !keeps_books(command);
        // An operation may itself set an attribute, so that must not wait for runs on its node.
        self.open_report(
            request_id,
            if matches!(command, Command::SetAttribute { .. } | Command::UpdateFleet { .. }) {
                Mode::Store
            } else {
                Mode::Wait
            },
        );
        let undeploying = DeploymentRecord::of_service(DeploymentStage::Undeploying);
        let outcome = match command {
            Command::Deploy { adopt: true, .. } => self.check_no_lifecycle().map(|()| self.adopt_all()),
            Command::Deploy { resume, .. } => self.deploy(*resume, request_id),
            Command::Undeploy { destroy_adopted, only, caused_by } => {
                let record = DeploymentRecord {
                    destroy_adopted: *destroy_adopted,
                    outdated: only.clone(),
                    ..undeploying
                };
                self.undeploy(record, caused_by.as_deref(), Some(request_id))
            }
            Command::Update { outdated, destroy_adopted, resume, template, caused_by } => {
                let outdated = Some(outdated.clone());
                let template = Some(template.clone());
                let record = DeploymentRecord {
                    destroy_adopted: *destroy_adopted,
                    resume: *resume,
                    outdated,
                    template,
                    ..undeploying
                };
                self.update(record, caused_by.as_deref(), request_id)
            }
            Command::FinishUpdate { refusal } => {
                self.finish_update(refusal.as_deref());
                Ok(())
            }
            Command::Forget => self.forget_all(),
            // The owner has made this core for the new template.
            Command::Reload => Ok(()),
            Command::Workflow { name, inputs } => self.run_workflow(name, inputs, request_id),
            Command::SetAttribute { node, name, value, caused_by } => {
                self.set_attribute(node, name, value, caused_by.as_deref())
            }
            Command::Intervene { action, run, actor, waits, ended } => {
                self.intervene((*action, actor), (run, ended.as_deref()), (request_id, *waits))
            }
            Command::Pause { scope, until, actor } => self.pause(scope, *until, actor, request_id),
            Command::Resume { scope, actor } => self.resume(scope, actor, request_id),
            Command::AddNodes { nodes, actor } => self.add_nodes(nodes, actor, request_id),
            Command::RemoveNodes { names, actor } => self.remove_nodes(names, actor, request_id),
            Command::UpdateFleet { policy, found, omitted, skipped } => {
                self.update_fleet(policy, found, omitted, skipped)
            }
            Command::Scale { template, count, .. } => self.scale_to(template, *count, request_id),
            Command::SettleMessages { channel, numbers, refusal } => {
                self.settle_messages(channel, numbers, refusal.as_deref());
                Ok(())
            }
            Command::NoteTrouble { policy, trouble } => {
                self.note_trouble(policy, trouble.as_ref());
                Ok(())
            }
            Command::InterveneInRestored { action, actor } => {
                self.intervene_in_restored(*action, actor, request_id)
            }
            Command::Restore { backed_up } => {
                self.restore_backup(*backed_up);
                Ok(())
            }
            Command::EndOfBacklog { time } => {
                self.end_backlog(*time);
                Ok(())
            }
            Command::NoteRefusals { counts, .. } => {
                for (reason, count) in counts {
                    self.note_refusals(reason, *count);
                }
                Ok(())
            }
            Command::KeepNode { run, milliseconds } => {
                self.keep_node(*run, *milliseconds);
                Ok(())
            }
            Command::SetAlertTimeout { timeout } => {
                self.header.alert_timeout = *timeout;
                Ok(())
            }
            Command::ProcessesEnded { engine } => {
                self.forget_processes(*engine);
                Ok(())
            }
        };
        if let Err(error) = outcome {
            self.refuse_report(request_id, error.into());
        }
        self.settle();
        self.release_report(request_id);
    }
}

/// When such a command owns the instance, it starts no step, whatever an earlier owner has left.
fn keeps_books(command: &Command) -> bool {
    use crate::format::Verb::{Cancel, Reject};
    matches!(
        command,
        Command::Pause { .. }
            | Command::Reload
            | Command::NoteTrouble { .. }
            | Command::SettleMessages { .. }
            | Command::Forget
            | Command::Restore { .. }
            | Command::InterveneInRestored { action: Reject, .. }
            | Command::Deploy { adopt: true, .. }
            | Command::Intervene { action: Cancel | Reject, .. }
    )
}
