//! Gathers what follows from a request, for the client that waits for it.

use foldhash::HashMap;

use super::Core;
use crate::format::{Mode, Progress, Refused, Reply, Report, Run};

/// The caller's name for one request.
pub type RequestId = u64;

#[derive(Default)]
pub struct Reports(HashMap<RequestId, Open>);

struct Open {
    report: Report,
    mode: Mode,
    /// The request itself, and each of its runs and raised events that has not ended.
    holds: usize,
    runs: usize,
}

impl Reports {
    pub fn get(&mut self, request_id: Option<RequestId>) -> Option<&mut Report> {
        self.0.get_mut(&request_id?).map(|open| &mut open.report)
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
        self.reports.0.insert(request_id, Open { report: Report::default(), mode, holds: 1, runs: 0 });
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
        request_ids.into_iter().for_each(|request_id| self.close_report(request_id));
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
