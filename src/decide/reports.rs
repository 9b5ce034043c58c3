//! Gathers what follows from a request, for the client that waits for it.

use foldhash::HashMap;

use super::Core;
use crate::format::{Decision, Mode, Notice, Progress, Refused, Reply, Report, Run, Status};

/// What a report that goes over the network may hold. A small post can reach every node many times.
pub const MOST_REPORTED: usize = 100_000;
const MOST_NOTICES: usize = 1_000;

/// The caller's name for one request.
pub type RequestId = u64;

#[derive(Default)]
pub struct Reports(HashMap<RequestId, Open>);

struct Open {
    report: Report,
    mode: Mode,
    is_bounded: bool,
    /// The request itself, and each of its runs and raised events that has not ended.
    holds: usize,
    runs: usize,
}

impl Reports {
    pub fn get(&mut self, request_id: Option<RequestId>) -> Option<&mut Report> {
        self.0.get_mut(&request_id?).map(|open| &mut open.report)
    }

    pub fn bound(&mut self, request_id: RequestId) {
        self.0.entry(request_id).and_modify(|open| open.is_bounded = true);
    }

    pub fn add_decision(&mut self, request_id: Option<RequestId>, decision: impl FnOnce() -> Decision) {
        if let Some(report) = self.with_room(request_id, |it| it.decisions.len() < MOST_REPORTED) {
            report.decisions.push(decision());
        }
    }

    pub fn add_notice(&mut self, request_id: Option<RequestId>, notice: &Notice) {
        // A fault must still show behind a thousand duplicates.
        let most = MOST_NOTICES * (1 + usize::from(notice.cause.is_fault()));
        if let Some(report) = self.with_room(request_id, |it| it.notices.len() < most) {
            report.notices.push(notice.clone());
        }
    }

    pub fn add_run(&mut self, request_id: Option<RequestId>, run: &Run) {
        let most = MOST_REPORTED + if run.status == Status::Succeeded { 0 } else { MOST_NOTICES };
        if let Some(report) = self.with_room(request_id, |it| it.runs.len() < most) {
            report.runs.push(run.clone());
        }
    }

    fn with_room(
        &mut self,
        request_id: Option<RequestId>,
        has_room: impl Fn(&Report) -> bool,
    ) -> Option<&mut Report> {
        let open = self.0.get_mut(&request_id?)?;
        if open.is_bounded && !has_room(&open.report) {
            *open.report.left_out.get_or_insert(0) += 1;
            return None;
        }
        Some(&mut open.report)
    }

    /// The request, if its client wants decisions and runs.
    pub fn following(&self, request_id: Option<RequestId>) -> Option<RequestId> {
        request_id.filter(|request_id| self.0.get(request_id).is_some_and(|open| open.mode != Mode::Store))
    }

    pub fn hold(&mut self, request_id: Option<RequestId>) {
        if let Some(open) = request_id.and_then(|request_id| self.0.get_mut(&request_id)) {
            open.holds += 1;
        }
    }

    pub fn count_run(&mut self, request_id: Option<RequestId>) {
        if let Some(open) = request_id.and_then(|request_id| self.0.get_mut(&request_id)) {
            (open.holds, open.runs) = (open.holds + 1, open.runs + 1);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Core {
    /// Begins a report. Release it once the request's envelopes are handled.
    pub fn open_report(&mut self, request_id: RequestId, mode: Mode) {
        self.reports.0.insert(
            request_id,
            Open { report: Report::default(), mode, is_bounded: false, holds: 1, runs: 0 },
        );
    }

    pub fn release_report(&mut self, request_id: RequestId) {
        let Some(open) = self.reports.0.get_mut(&request_id) else { return };
        open.holds -= 1;
        if open.holds == 0 {
            self.close_report(request_id);
        }
    }

    /// Answers every waiting client with the runs as they stand, because the engine is stopping.
    pub fn close_reports(&mut self) {
        self.dismiss_update_client();
        for job in self.scheduler.jobs() {
            if let Some(report) = self.reports.get(job.request_id) {
                report.runs.push(job.run.clone());
            }
        }
        let request_ids: Vec<RequestId> = self.reports.0.keys().copied().collect();
        for request_id in request_ids {
            self.close_report(request_id);
        }
    }

    /// Lets no client wait for the runs after this number, for a caller whose clock stands still meanwhile.
    pub fn dismiss_clients_after(&mut self, seq: u64) {
        let awaited = self.scheduler.jobs_after(seq).filter(|it| it.request_id.is_some());
        for seq in awaited.map(|it| it.run.seq).collect::<Vec<_>>() {
            self.leave_client(seq);
        }
    }

    /// Why the command was refused, until the batch is taken.
    pub fn refusal_of(&self, request_id: RequestId) -> Option<&str> {
        self.out.replies.iter().rev().find_map(|reply| match reply {
            (own, Reply::Refused(refused)) if *own == request_id => Some(refused.reason.as_str()),
            _ => None,
        })
    }

    pub(super) fn refuse_report(&mut self, request_id: RequestId, refused: Refused) {
        self.reports.0.remove(&request_id);
        self.out.replies.push((request_id, Reply::Refused(refused)));
    }

    pub(super) fn progress(&mut self, request_id: Option<RequestId>, line: impl FnOnce() -> String) {
        if let Some((request_id, open)) =
            request_id.and_then(|request_id| self.reports.0.get_key_value(&request_id))
        {
            let progress = Progress { line: line(), ended: open.report.runs.len(), runs: open.runs };
            self.out.replies.push((*request_id, Reply::Progress(progress)));
        }
    }

    fn close_report(&mut self, request_id: RequestId) {
        let Some(Open { mut report, .. }) = self.reports.0.remove(&request_id) else { return };
        if self.is_dry {
            report.explanations = std::mem::take(&mut self.out.observed.explanations);
        }
        report.runs.sort_by_key(|run| run.seq);
        let by_id: HashMap<&str, &Run> = report.runs.iter().map(|run| (&*run.id, run)).collect();
        for summary in report.decisions.iter_mut().filter_map(|decision| decision.run.as_mut()) {
            summary.status = by_id.get(&*summary.id).map_or(summary.status, |run| run.status);
        }
        self.out.replies.push((request_id, Reply::Done(report)));
    }
}
