//! Asking a person: at the gate for a guard, and at an `approve` step.

use jiff::Timestamp;

use super::endings::StepFailure;
use super::jobs::Job;
use crate::decide::Core;
use crate::format::{Actor, Approval, FailureKind, Purpose, Status, Verb};
use crate::tosca::expr::{Interpolation, Piece};
use crate::tosca::template::ChannelPost;
use crate::value::{Text, Value, brief};

const EXPIRED: &str = "the approval expired";

impl Core {
    pub(in crate::decide) fn approval_within(&self, timeout: i64) -> Approval {
        let now = self.header.now;
        let expires =
            Timestamp::from_millisecond(now.wall.as_millisecond() + timeout).unwrap_or(Timestamp::MAX);
        Approval { expires, expires_engine_time: now.engine + timeout, is_restored: false }
    }

    pub(super) fn ask_for_approval(
        &mut self,
        job: &mut Job,
        within: i64,
        to: Option<&Text>,
        text: Option<&Interpolation>,
    ) -> Result<(), String> {
        if let Some(to) = to.cloned() {
            let usual = format!(
                "{} waits for an approval",
                job.run.trigger.as_ref().or(job.run.workflow.as_ref()).map_or("A run", |it| it)
            );
            let text = text.cloned().unwrap_or_else(|| Interpolation(vec![Piece::Literal(usual.into())]));
            self.post(job, &ChannelPost { to, text: Some(text), severity: None, json: None }, Purpose::Ask)?;
        }
        let text = text.map(|it| self.render_text(job, it, str::to_owned)).transpose()?;
        job.run.steps[job.step].output = text.unwrap_or_default();
        job.run.approval = Some(self.approval_within(within));
        self.announce_approval("requested", job);
        Ok(())
    }

    /// `what` is `requested` or `expired`.
    pub(in crate::decide) fn announce_approval(&mut self, what: &str, job: &Job) {
        let Some(approval) = job.run.approval else { return };
        let text = job
            .run
            .started
            .and(job.run.steps.get(job.step))
            .map(|it| it.output.clone())
            .filter(|it| !it.is_empty());
        let more = || {
            vec![
                ("text", text.map_or(Value::Null, Value::Text)),
                ("expires", Value::Timestamp(approval.expires)),
            ]
        };
        self.raise_about_run(&format!("approval.{what}"), job, more);
    }

    pub(super) fn expire_approval_at_gate(&mut self, seq: u64) {
        if let Some(job) = self.scheduler.take(seq) {
            self.announce_approval("expired", &job);
            self.close(job, Status::Cancelled, Some(EXPIRED.to_owned()));
        }
    }

    pub(super) fn expire_approval_step(&mut self, job: Box<Job>) {
        self.announce_approval("expired", &job);
        self.end_wait(job, Err(refusal(EXPIRED.to_owned())));
    }

    pub(super) fn answer_approval_step(&mut self, job: Box<Job>, action: Verb, Actor { by, reason }: &Actor) {
        let reason = reason.as_deref().map(|it| format!(": {}", brief(it))).unwrap_or_default();
        let outcome =
            if action == Verb::Approve { Ok(()) } else { Err(refusal(format!("rejected by {by}{reason}"))) };
        self.end_wait(job, outcome);
    }

    /// Nobody need answer for an alert that is over, and no storm need pass. That also goes for the workflows that run for it alone.
    pub(in crate::decide) fn stand_down_for_resolved_alert(&mut self, seq: u64) {
        const REASON: &str = "the alert was resolved";
        let mut open = vec![seq];
        let mut asks = false;
        while let Some(job) = open.pop().and_then(|it| self.scheduler.get(it)) {
            asks |= job.is_at_approval_step() && job.run.ending.is_none();
            if job.is_before_later_rung() {
                self.waiting_runs.note(crate::decide::guards::Due::Run(job.run.seq));
            }
            open.extend(
                job.callee
                    .filter(|_| job.run.ending.is_none())
                    .into_iter()
                    .flat_map(|it| self.workflows.runs_for_one_caller(it)),
            );
        }
        match asks.then(|| self.scheduler.take(seq)).flatten() {
            Some(job) if job.callee.is_none() => {
                self.conclude(job, Status::Cancelled, Some(REASON.to_owned()))
            }
            Some(mut job) => {
                let actor = Actor { by: "cuelight".into(), reason: Some(Text::from(REASON)) };
                job.run.interventions.push(self.intervention(Verb::Cancel, &actor));
                self.cancel(job);
            }
            None => {}
        }
    }
}

fn refusal(why: String) -> StepFailure {
    StepFailure { status: Status::Failed, kind: FailureKind::Refused, why }
}
