//! Where a trigger's run waits before it joins its node's queue: for an approval, for the end of a
//! pause, or for a slot. So a run that is held back keeps no other from its node.

use std::collections::{BTreeSet, VecDeque};

use crate::compile::GuardId;
use crate::decide::Core;
use crate::decide::execution::jobs::Job;
use crate::format::Status;
use crate::tosca::template::NodeId;
use crate::value::Text;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    /// Until this engine time.
    Approval(i64),
    Pause,
    Slot(GuardId),
}

/// Runs go by their `seq`.
#[derive(Default)]
pub struct Gate {
    waiting: BTreeSet<(Wait, u64)>,
    wanting_slots: BTreeSet<(NodeId, u64)>,
    /// The open runs of each alert.
    pub of_alerts: BTreeSet<(Text, u64)>,
    /// The slots that operations which may still be running keep, by the end of that.
    pub(super) lingering: BTreeSet<(i64, GuardId, NodeId)>,
    due: VecDeque<Due>,
}

enum Due {
    Freed(GuardId),
    Halted(GuardId),
    Run(u64),
}

impl Gate {
    fn waiting_for(&self, wait: Wait) -> impl Iterator<Item = u64> {
        self.waiting.range((wait, 0)..=(wait, u64::MAX)).map(|it| it.1)
    }

    fn next_expiry(&self) -> Option<(i64, u64)> {
        if let Some((Wait::Approval(until), seq)) = self.waiting.first() {
            Some((*until, *seq))
        } else {
            None
        }
    }

    pub fn deadline(&self) -> Option<i64> {
        self.next_expiry().map(|it| it.0).into_iter().chain(self.lingering.first().map(|it| it.0)).min()
    }

    pub(super) fn note_freed(&mut self, guard: GuardId) {
        self.due.push_back(Due::Freed(guard));
    }

    pub(super) fn note_halted(&mut self, guard: GuardId) {
        self.due.push_back(Due::Halted(guard));
    }

    pub(super) fn try_paused_again(&mut self) {
        let paused: Vec<u64> = self.waiting_for(Wait::Pause).collect();
        self.due.extend(paused.into_iter().map(Due::Run));
    }

    fn try_node_again(&mut self, node: NodeId) {
        self.due.extend(self.wanting_slots.range((node, 0)..=(node, u64::MAX)).map(|it| Due::Run(it.1)));
    }
}

impl Core {
    /// Takes in a trigger's run that is new, or that starts again.
    pub(in crate::decide) fn submit_action(&mut self, job: Box<Job>) {
        self.reports.count_run(job.request_id);
        let seq = job.run.seq;
        if self.enter_gate(job) {
            self.admit(seq);
        }
    }

    /// True when it has passed, and may join its node's queue.
    pub(in crate::decide) fn enter_gate(&mut self, job: Box<Job>) -> bool {
        self.register(&job);
        self.try_gate(job)
    }

    /// It has its slots, whatever the guards allow now.
    pub(in crate::decide) fn enter_running(&mut self, mut job: Box<Job>) {
        self.register(&job);
        self.take_slots(&mut job);
        self.scheduler.put(job);
    }

    fn register(&mut self, job: &Job) {
        self.enter_join_barrier(&job.run);
        self.gate.of_alerts.extend(job.run.alert.clone().map(|alert| (alert, job.run.seq)));
    }

    pub(super) fn try_gate(&mut self, mut job: Box<Job>) -> bool {
        self.stop_waiting(&mut job);
        if let Some((wait, reason)) = self.obstacle(&job) {
            self.hold_back(job, wait, reason);
            return false;
        }
        self.take_slots(&mut job);
        self.scheduler.put(job);
        true
    }

    fn take_slots(&mut self, job: &mut Job) {
        if !std::mem::replace(&mut job.has_slots, true) {
            for guard in self.guards_with_slots(job) {
                *self.guards[guard].runs.entry(job.node).or_default() += 1;
                self.guards[guard].count_slots(job.node);
            }
            self.gate.try_node_again(job.node);
        }
    }

    fn guards_with_slots(&self, job: &Job) -> Vec<GuardId> {
        job.guards.iter().copied().filter(|it| self.program.matcher.guards[*it].limits_slots()).collect()
    }

    fn obstacle(&self, job: &Job) -> Option<(Wait, String)> {
        if let Some(approval) = job.run.approval {
            let reason = format!("awaits approval until {:.0}", approval.expires);
            return Some((Wait::Approval(approval.expires_engine_time), reason));
        }
        let mut guards = job.guards.iter().filter(|_| !job.has_slots);
        let paused =
            self.pause_over(job.trigger()?, &job.guards, job.node).map(|reason| (Wait::Pause, reason));
        paused.or_else(|| guards.find_map(|it| Some((Wait::Slot(*it), self.lack_of_slot(*it, job.node)?))))
    }

    fn lack_of_slot(&self, id: GuardId, node: NodeId) -> Option<String> {
        let (guard, state) = (&self.program.matcher.guards[id], &self.guards[id]);
        let limits = [
            ("max_unavailable", guard.max_unavailable, &state.unavailable),
            ("max_concurrent", guard.max_concurrent, &state.busy),
        ];
        limits.into_iter().find_map(|(name, share, taken)| {
            let slots = guard.slots(share?, &self.view());
            (taken.len() >= slots && !taken.contains(&node))
                .then(|| format!("{}: waits under {name} of {slots}", guard.name))
        })
    }

    fn hold_back(&mut self, mut job: Box<Job>, wait: Wait, reason: String) {
        let (seq, join_barrier, is_awaited) = (job.run.seq, job.run.join_barrier, job.request_id.is_some());
        if job.run.started.is_none() {
            self.give_up_slots(&mut job);
        }
        (job.waits, job.run.reason) = (Some(wait), Some(reason));
        self.gate.waiting.insert((wait, seq));
        self.gate.wanting_slots.extend(matches!(wait, Wait::Slot(_)).then_some((job.node, seq)));
        self.scheduler.put(job);
        match wait {
            Wait::Slot(guard) if !self.guards[guard].busy.is_empty() => {
                // The runs that have the slots may be an earlier owner's, which nobody has woken.
                let sleeping =
                    self.guards[guard].busy.iter().filter(|_| is_awaited && !self.settings.is_serving);
                let sleeping: BTreeSet<NodeId> = sleeping.copied().collect();
                sleeping.into_iter().for_each(|node| self.scheduler.wake(node, self.header.now.engine));
            }
            _ => self.leave_client(seq),
        }
        self.hold_in_join_barrier(join_barrier, seq, true);
    }

    /// A client does not wait for what only a person can set going.
    fn leave_client(&mut self, seq: u64) {
        let Some(job) = self.scheduler.jobs.get_mut(&seq) else { return };
        let Some(request_id) = job.request_id.take() else { return };
        if let Some(report) = self.reports.get(Some(request_id)) {
            report.runs.push(job.run.clone());
        }
        self.release_report(request_id);
    }

    pub(in crate::decide) fn stop_waiting(&mut self, job: &mut Job) {
        if let Some(wait) = job.waits.take() {
            self.gate.waiting.remove(&(wait, job.run.seq));
            self.gate.wanting_slots.remove(&(job.node, job.run.seq));
            self.hold_in_join_barrier(job.run.join_barrier, job.run.seq, false);
            job.run.reason = None;
        }
    }

    pub(super) fn give_up_slots(&mut self, job: &mut Job) {
        if !std::mem::take(&mut job.has_slots) {
            return;
        }
        for guard in self.guards_with_slots(job) {
            let state = &mut self.guards[guard];
            match state.runs.get_mut(&job.node) {
                Some(runs) if *runs > 1 => *runs -= 1,
                _ => _ = state.runs.remove(&job.node),
            }
            state.count_slots(job.node);
            self.gate.note_freed(guard);
        }
    }

    /// False when there was nothing to do.
    pub(in crate::decide) fn advance_gate(&mut self) -> bool {
        match self.gate.due.pop_front() {
            Some(Due::Run(seq)) => self.try_again(seq),
            Some(Due::Freed(guard)) => self.fill_slots(guard),
            Some(Due::Halted(guard)) => {
                let governed = self.scheduler.jobs.values().filter(|job| job.guards.contains(&guard));
                let (runs, reason): (Vec<u64>, _) =
                    (governed.map(|job| job.run.seq).collect(), self.halt_reason(guard));
                reason.into_iter().for_each(|reason| self.cancel_queued(&runs, &reason));
            }
            None => return false,
        }
        true
    }

    fn try_again(&mut self, seq: u64) {
        if self.scheduler.jobs.get(&seq).is_some_and(|job| job.waits.is_some())
            && self.scheduler.take(seq).is_some_and(|job| self.try_gate(job))
        {
            self.admit(seq);
        }
    }

    fn fill_slots(&mut self, guard: GuardId) {
        let wait = Wait::Slot(guard);
        loop {
            let Some(job) = self.gate.waiting_for(wait).next().and_then(|seq| self.scheduler.jobs.get(&seq))
            else {
                return;
            };
            if self.lack_of_slot(guard, job.node).is_some() {
                break;
            }
            self.try_again(job.run.seq);
        }
        // A node that is down has its slot already, so its runs need not wait their turn.
        let state = &self.guards[guard];
        let down: BTreeSet<NodeId> = state.unavailable.difference(&state.busy).copied().collect();
        let of_down =
            down.into_iter().flat_map(|node| self.gate.wanting_slots.range((node, 0)..=(node, u64::MAX)));
        of_down.map(|it| it.1).collect::<Vec<_>>().into_iter().for_each(|seq| self.try_again(seq));
        if self.guards[guard].busy.is_empty() {
            self.gate
                .waiting_for(wait)
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|seq| self.leave_client(seq));
        }
    }

    pub(in crate::decide) fn cancel_queued(&mut self, runs: &[u64], reason: &str) {
        for seq in runs {
            if self.scheduler.jobs.get(seq).is_some_and(|job| job.run.status == Status::Queued)
                && let Some(job) = self.scheduler.take(*seq)
            {
                self.close(job, Status::Cancelled, Some(reason.to_owned()));
            }
        }
    }

    pub(in crate::decide) fn expire_at_gate(&mut self, now: i64) {
        while let Some((_, seq)) = self.gate.next_expiry().filter(|(until, _)| *until <= now) {
            self.gate.waiting.pop_first();
            self.cancel_queued(&[seq], "the approval expired");
        }
        while let Some(&(_, guard, node)) = self.gate.lingering.first().filter(|it| it.0 <= now) {
            self.gate.lingering.pop_first();
            self.mark(guard, node, |marks| marks.busy_until = marks.busy_until.filter(|until| *until > now));
            self.gate.note_freed(guard);
        }
    }
}
