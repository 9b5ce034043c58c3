//! Gathers what follows from a request, for the client that waits for it.

use foldhash::HashMap;

use super::Core;
use crate::format::{Mode, Progress, Reply, Report, Run};

/// The caller's name for one request.
pub type Ticket = u64;

#[derive(Default)]
pub struct Reports(HashMap<Ticket, Open>);

struct Open {
    report: Report,
    mode: Mode,
    /// The request itself, and each of its runs and raised events that has not ended.
    holds: usize,
    runs: usize,
}

impl Reports {
    pub fn get(&mut self, ticket: Option<Ticket>) -> Option<&mut Report> {
        self.0.get_mut(&ticket?).map(|open| &mut open.report)
    }

    /// The ticket, if its client wants decisions and runs.
    pub fn following(&self, ticket: Option<Ticket>) -> Option<Ticket> {
        ticket.filter(|ticket| self.0.get(ticket).is_some_and(|open| open.mode != Mode::Store))
    }

    pub fn hold(&mut self, ticket: Option<Ticket>) {
        if let Some(open) = ticket.and_then(|ticket| self.0.get_mut(&ticket)) {
            open.holds += 1;
        }
    }

    pub fn count_run(&mut self, ticket: Option<Ticket>) {
        if let Some(open) = ticket.and_then(|ticket| self.0.get_mut(&ticket)) {
            (open.holds, open.runs) = (open.holds + 1, open.runs + 1);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Core {
    /// Begins a report. Release it once the request's envelopes are handled.
    pub fn open_report(&mut self, ticket: Ticket, mode: Mode) {
        self.reports.0.insert(ticket, Open { report: Report::default(), mode, holds: 1, runs: 0 });
    }

    pub fn release_report(&mut self, ticket: Ticket) {
        let Some(open) = self.reports.0.get_mut(&ticket) else { return };
        open.holds -= 1;
        if open.holds == 0 {
            self.close_report(ticket);
        }
    }

    /// Answers every waiting client with the runs as they stand, because the engine is stopping.
    pub fn close_reports(&mut self) {
        for job in self.scheduler.jobs.values() {
            if let Some(report) = self.reports.get(job.ticket) {
                report.runs.push(job.run.clone());
            }
        }
        let tickets: Vec<Ticket> = self.reports.0.keys().copied().collect();
        tickets.into_iter().for_each(|ticket| self.close_report(ticket));
    }

    pub(super) fn refuse_report(&mut self, ticket: Ticket, reason: String) {
        self.reports.0.remove(&ticket);
        self.out.replies.push((ticket, Reply::Refused(reason)));
    }

    pub(super) fn progress(&mut self, ticket: Option<Ticket>, line: impl FnOnce() -> String) {
        if let Some((ticket, open)) = ticket.and_then(|ticket| self.reports.0.get_key_value(&ticket)) {
            let progress = Progress { line: line(), ended: open.report.runs.len(), runs: open.runs };
            self.out.replies.push((*ticket, Reply::Progress(progress)));
        }
    }

    fn close_report(&mut self, ticket: Ticket) {
        let Some(Open { mut report, .. }) = self.reports.0.remove(&ticket) else { return };
        if self.is_dry {
            report.explanations = std::mem::take(&mut self.out.observed.explanations);
        }
        report.runs.sort_by_key(|run| run.seq);
        let by_id: HashMap<&str, &Run> = report.runs.iter().map(|run| (&*run.id, run)).collect();
        for summary in report.decisions.iter_mut().filter_map(|decision| decision.run.as_mut()) {
            summary.status = by_id.get(&*summary.id).map_or(summary.status, |run| run.status);
        }
        self.out.replies.push((ticket, Reply::Done(report)));
    }
}
