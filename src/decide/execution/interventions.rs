//! What a person does to one run.

use super::jobs::{Job, JobKind};
use super::restoration::{fires_on_approval, is_held_as_restored};
use super::retries::reopen;
use crate::decide::{CommandError, Core, RequestId};
use crate::format::{Actor, Decision, EndedRun, Entry, Intervention, Outcome, Run, Status, Verb};
use crate::value::brief;

impl Core {
    pub fn open_run(&self, id: &str) -> Option<&Run> {
        let job = self.scheduler.get(Run::seq_in(id)?)?;
        job.run.id.eq_ignore_ascii_case(id.trim()).then_some(&job.run)
    }

    /// `ended` is the run, if it is not open. The report has the run: once it has ended, if the client `waits`.
    pub(in crate::decide) fn intervene(
        &mut self,
        (action, actor): (Verb, &Actor),
        (id, ended): (&str, Option<&EndedRun>),
        (request_id, waits): (RequestId, bool),
    ) -> Result<(), CommandError> {
        let mut job = match (self.open_run(id).map(|it| it.seq), ended) {
            (Some(seq), _) => self.take_for(action, seq)?,
            (None, Some(ended)) if action == Verb::Retry => self.reopened(ended)?,
            (None, Some(ended)) => return Err(CommandError::RunHasEnded(ended.run.status)),
            (None, None) => return Err(CommandError::NoRun(brief(id))),
        };
        let step = (job.is_at_approval_step() && action != Verb::Cancel).then_some(job.step);
        job.run.interventions.push(Intervention { step, ..self.intervention(action, actor) });
        let seq = job.run.seq;
        let is_followed = waits && job.request_id.is_none();
        if is_followed {
            job.request_id = Some(request_id);
            self.reports.count_run(job.request_id);
        }
        match action {
            _ if step.is_some() => self.answer_approval_step(job, action, actor),
            Verb::Approve => self.approve(job),
            Verb::Retry => {
                self.register(&job);
                self.pass_gate(job);
            }
            Verb::Reject | Verb::Cancel => self.cancel(job),
        }
        self.settle();
        let ended = self.out.publications.iter().rev().filter_map(Entry::as_run);
        let run = self.scheduler.get(seq).map(|it| &it.run).into_iter().chain(ended).find(|it| it.seq == seq);
        if let (Some(run), Some(report), false) = (run, self.reports.get(Some(request_id)), is_followed) {
            report.runs.push(run.clone());
        }
        Ok(())
    }

    pub(super) fn intervention(&self, action: Verb, actor: &Actor) -> Intervention {
        Intervention {
            action,
            by: actor.by.clone(),
            reason: actor.reason.clone(),
            time: self.header.now.wall,
            step: None,
        }
    }

    /// Ends the job by its last intervention, with the steps of the workflows that run for it alone.
    pub(super) fn cancel(&mut self, job: Box<Job>) {
        let intervention = job.run.interventions.last().cloned();
        let mut open = vec![job];
        while let Some(job) = open.pop() {
            let reason = job.cancellation();
            let children = self.withdraw_caller(&job, reason.as_deref().unwrap_or_default());
            if !job.is_outside && children.is_none() {
                self.conclude(job, Status::Cancelled, reason);
                continue;
            }
            self.out.cancels.extend(job.is_outside.then_some(job.run.seq));
            self.scheduler.put(job);
            for mut child in children.into_iter().flatten().filter_map(|seq| self.scheduler.take(seq)) {
                child.run.interventions.extend(intervention.clone());
                open.push(child);
            }
        }
    }

    fn take_for(&mut self, action: Verb, seq: u64) -> Result<Box<Job>, CommandError> {
        let no_run = || CommandError::NoRun(seq.to_string());
        let job = self.scheduler.get(seq).ok_or_else(no_run)?;
        let refusal = match (action, job.run.approval) {
            (Verb::Retry, _) => Some(CommandError::RunIsOpen),
            (Verb::Approve | Verb::Reject, None) => Some(CommandError::NoApproval),
            // It has fired already, so only a pause can stand in its way.
            (Verb::Approve, Some(_)) if job.is_at_approval_step() => {
                let pause = self.pause_over(self.policy_of(&job.frame), job.guards_at_gate(), job.node);
                pause.filter(|_| job.run.event.is_some()).map(CommandError::Guarded)
            }
            (Verb::Approve, Some(approval)) if !approval.is_restored => {
                self.objection(self.policy_of(&job.frame), job.governed()).map(CommandError::Guarded)
            }
            _ => None,
        };
        refusal.map_or_else(|| self.scheduler.take(seq).ok_or_else(no_run), Err)
    }

    pub(super) fn count_firing(&mut self, job: &Job) {
        self.guards.count_firing(job.governed(), self.header.now.engine, &mut self.header.last_seq);
    }

    pub(super) fn approve(&mut self, mut job: Box<Job>) {
        if let Some(reason) = job.run.started.is_none().then(|| self.recheck(&job)).flatten() {
            return self.close(job, Status::Cancelled, Some(reason));
        }
        match is_held_as_restored(&job.run) {
            true => self.release_workflows(&job),
            false => self.count_firing(&job),
        }
        job.run.approval = None;
        job.turn = self.turn;
        self.mark_as_fired(&mut job);
        // One that waits for other runs comes to the gate after them.
        match job.waits {
            Some(_) => self.pass_gate(job),
            None => self.scheduler.put(job),
        }
    }

    pub(super) fn mark_as_fired(&mut self, job: &mut Job) {
        if fires_on_approval(job)
            && let JobKind::Action { decision, .. } = &mut job.kind
        {
            decision.outcome = Outcome::Fired;
            self.out.outcomes[Outcome::Fired as usize] += 1;
            let decision = Decision { run: Some(job.run.summary()), ..*decision.clone() };
            self.observe(decision.clone());
            self.out.publications.push(Entry::Decision(decision));
        }
    }

    /// One that never began is not retried, as that would get round its approval and its recheck.
    fn reopened(&mut self, ended: &EndedRun) -> Result<Box<Job>, CommandError> {
        let EndedRun { mut run, decision, data } = ended.clone();
        let decision = decision.ok_or(CommandError::NotOfTrigger)?;
        if run.status == Status::Succeeded || run.started.is_none() {
            return Err(CommandError::NothingToRetry);
        } else if !self.header.is_active {
            return Err(CommandError::NotDeployed);
        }
        // It must not reach a node that has come under the name of its own, or one that is leaving.
        let node = self.program.graph.node_named(&run.node).ok_or(CommandError::ActionChanged)?;
        if self.program.graph.addition_of(node).is_some_and(|it| it.number > run.seq) {
            return Err(CommandError::ActionChanged);
        }
        run.template = self.header.template;
        run.run_group = None;
        run.join_barrier = None;
        run.alert = None;
        let mut job = self.action_job(run, decision, data).map_err(|_| CommandError::ActionChanged)?;
        if let Some(reason) = self.guards.pools(job.governed()).find_map(|it| self.guards.halt_reason(&it)) {
            return Err(CommandError::Halted(reason));
        } else if job.trigger().and_then(|it| self.serial_runs.first_from(it, node, 0)).is_some() {
            return Err(CommandError::OtherRunIsOpen);
        }
        reopen(&mut job, self.header.now.wall);
        job.run.code = job.trigger().map(|it| self.program.code_of(it, job.node));

        Ok(job)
    }
}
