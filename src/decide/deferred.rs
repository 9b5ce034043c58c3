//! Bounds the work of one message: once it has done much, or the queue is full, its further envelopes
//! are stored, and decided as there is room.

use std::collections::VecDeque;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Arrival, Core, RequestId, TraceOptions};
use crate::format::{Cause, DeferredEnvelope, Envelope, StateEntry};

/// So many runs and published decisions end an input at its next envelope, and a batch at its next input.
const MUCH_WORK: usize = 8_192;

/// So do so many looks at a node, which keep a pause waiting even if they change nothing.
const MANY_LOOKS: u64 = 250_000;

#[derive(Default)]
pub struct Deferred(VecDeque<Waiting>);

struct Waiting {
    stored: DeferredEnvelope,
    request_id: Option<RequestId>,
    trace_options: Option<TraceOptions>,
}

impl Deferred {
    pub fn restore(&mut self, mut stored: Vec<DeferredEnvelope>) {
        stored.sort_unstable_by_key(|it| it.number);
        self.0.extend(stored.into_iter().map(|stored| Waiting {
            stored,
            request_id: None,
            trace_options: None,
        }));
    }
}

pub fn store_envelope(number: u64, envelope: &Envelope<'_>, arrival: &Arrival) -> Option<DeferredEnvelope> {
    let envelope = BASE64_STANDARD.encode(postcard::to_stdvec(envelope).ok()?).into();
    let Arrival { source, stored, sequence, .. } = *arrival;
    Some(DeferredEnvelope { number, envelope, source, stored, sequence, by: arrival.by.clone() })
}

impl Core {
    /// Whether outside events may be taken. When not, they wait in their source.
    pub fn has_room(&self) -> bool {
        self.has_room_for_runs() && !self.can_continue()
    }

    pub fn has_deferred(&self) -> bool {
        !self.deferred.0.is_empty()
    }

    /// Whether it is time for [`super::Input::Continue`].
    pub fn can_continue(&self) -> bool {
        self.has_deferred() && self.has_room_for_runs() && (self.may_act || self.settings.is_serving)
    }

    /// Whether the batch should be taken before the next event.
    pub fn has_large_batch(&self) -> bool {
        self.out.publications.len() >= MUCH_WORK || self.looks() >= MANY_LOOKS
    }

    /// For a caller that has no source for events to wait in.
    pub fn decide_all_deferred(&mut self) {
        while self.has_deferred() {
            self.decide_deferred();
        }
    }

    fn has_room_for_runs(&self) -> bool {
        self.scheduler.has_room() || !self.settings.is_serving
    }

    pub(super) fn must_defer(&self) -> bool {
        !self.is_dry && (self.has_done_much() || !self.has_room())
    }

    /// Decisions, and the nodes that selections have gone through, in the batch so far.
    pub(super) fn looks(&self) -> u64 {
        self.out.outcomes.iter().sum::<u64>() + self.out.nodes_searched
    }

    fn has_done_much(&self) -> bool {
        self.work >= MUCH_WORK || self.looks() - self.earlier_looks >= MANY_LOOKS
    }

    pub(super) fn defer(&mut self, envelope: &Envelope<'_>, arrival: &Arrival) {
        let number = self.deferred.0.back().map_or(0, |it| it.stored.number + 1);
        let Some(stored) = store_envelope(number, envelope, arrival) else {
            return self.handle_envelope(envelope, arrival);
        };
        self.note(StateEntry::Deferred(stored.clone()).kept());
        let request_id = self.reports.following(arrival.request_id);
        self.reports.hold(request_id);
        if let Some(report) = self.reports.get(arrival.request_id).filter(|_| request_id.is_none()) {
            report.accepted += 1;
        }
        self.deferred.0.push_back(Waiting { stored, request_id, trace_options: self.trace_options.clone() });
    }

    pub(super) fn decide_stored(&mut self, stored: &DeferredEnvelope, request_id: Option<RequestId>) {
        let DeferredEnvelope { source, sequence, .. } = *stored;
        let arrival = Arrival { source, stored: stored.stored, sequence, request_id, by: stored.by.clone() };
        match postcard::from_bytes(&BASE64_STANDARD.decode(&*stored.envelope).unwrap_or_default()) {
            Ok(envelope) => self.handle_envelope(&envelope, &arrival),
            Err(cause) => {
                self.notice(Cause::Malformed, format!("a stored envelope is damaged: {cause}"), &arrival)
            }
        }
    }

    pub(super) fn decide_deferred(&mut self) {
        while let Some(Waiting { stored, request_id, trace_options }) = self.deferred.0.pop_front() {
            let outer = self.trace_options.clone();
            self.trace_options = trace_options.or(self.trace_options.take());
            self.decide_stored(&stored, request_id);
            self.trace_options = outer;
            self.note(StateEntry::Deferred(stored).dropped());
            if let Some(request_id) = request_id {
                self.release_report(request_id);
            }
            if self.has_done_much() || !self.has_room_for_runs() {
                return;
            }
        }
    }
}
