//! Keeps history small: a repeat of the same inaction or notice only updates its record.

use foldhash::HashMap;

use super::triggers::EvalContext;
use crate::compile::{Program, TriggerId};
use crate::decide::{Arrival, Core};
use crate::format::{Cause, Decision, Entry, Notice, Outcome, Row, Source, Tally};
use crate::graph::Access;
use crate::tosca::expr::{Finding, explain};
use crate::tosca::template::NodeId;
use crate::value::Text;

/// How many different notices are remembered, to count their repeats.
const MOST_NOTICES: usize = 1024;

#[derive(Default)]
pub struct DecisionLog {
    repeated_decisions: HashMap<(TriggerId, NodeId), RepeatedDecision>,
    changed: Vec<(TriggerId, NodeId)>,
    /// By reason, each with whether it changed in this batch.
    notices: HashMap<String, (Notice, bool)>,
    has_changed_notices: bool,
}

pub enum Reason {
    Findings(Vec<Finding<Access>>),
    Words(Text),
}

/// A trigger's unbroken series of one outcome on one node and by one template, with the last event and reason.
struct RepeatedDecision {
    outcome: Outcome,
    tally: Tally,
    event: Text,
    event_id: Option<Text>,
    by: Option<Text>,
    template: u64,
    reason: Reason,
    is_changed: bool,
}

impl RepeatedDecision {
    fn decision(&self, program: &Program, (trigger, node): (TriggerId, NodeId)) -> Decision {
        let (graph, trigger) = (&program.graph, &program.matcher.triggers[trigger]);
        Decision {
            event: self.event.clone(),
            policy: graph.name_of(trigger.policy).clone(),
            trigger: trigger.name.clone(),
            node: graph.name_of(node).clone(),
            outcome: self.outcome,
            reason: match &self.reason {
                Reason::Findings(findings) => explain(findings),
                Reason::Words(words) => words.to_string(),
            },
            run: None,
            event_id: self.event_id.clone(),
            by: self.by.clone(),
            template: self.template,
            tally: self.tally,
        }
    }
}

impl DecisionLog {
    pub fn restore(&mut self, key: (TriggerId, NodeId), decision: Decision) {
        let Decision { outcome, tally, event, event_id, by, template, reason, .. } = decision;
        self.repeated_decisions.insert(
            key,
            RepeatedDecision {
                outcome,
                tally,
                event,
                event_id,
                by,
                template,
                reason: Reason::Words(reason.into()),
                is_changed: false,
            },
        );
    }
}

impl Core {
    pub(in crate::decide) fn new_tally(&mut self) -> Tally {
        let time = self.header.now.wall;
        Tally { seq: self.next_seq(), time, first_time: time, count: 1 }
    }

    pub(in crate::decide) fn keep(&mut self, entry: Entry, is_open: bool) {
        self.out.commit.changes.history.push(Row { entry, is_open, data: None });
    }

    /// Returns the reason that this one replaces, whose buffer can be used again.
    pub(in crate::decide) fn record_inaction(
        &mut self,
        eval_context: &EvalContext<'_>,
        node: NodeId,
        outcome: Outcome,
        reason: Reason,
    ) -> Option<Reason> {
        let key = (eval_context.trigger, node);
        let previous = self
            .decision_log
            .repeated_decisions
            .get(&key)
            .filter(|it| it.outcome == outcome && it.template == self.header.template)
            .map(|it| (it.tally, it.is_changed));
        let tally = match previous {
            Some((tally, _)) => Tally { time: self.header.now.wall, count: tally.count + 1, ..tally },
            None => {
                self.end_repeated_decision(key);
                self.new_tally()
            }
        };
        if !previous.is_some_and(|(_, is_changed)| is_changed) {
            self.decision_log.changed.push(key);
        }
        let repeated_decision = RepeatedDecision {
            outcome,
            tally,
            event: eval_context.event.clone(),
            event_id: eval_context.event_id.clone(),
            by: eval_context.by.clone(),
            template: self.header.template,
            reason,
            is_changed: true,
        };
        if previous.is_none()
            || !matches!(outcome, Outcome::ConditionFalse | Outcome::ConditionUnknown | Outcome::Pending)
        {
            self.out.publications.push(Entry::Decision(repeated_decision.decision(&self.program, key)));
            self.work += 1;
        }
        self.reports
            .add_decision(eval_context.chain.request_id, || repeated_decision.decision(&self.program, key));
        if self.trace_options.is_some() {
            self.observe(repeated_decision.decision(&self.program, key));
        }
        self.out.outcomes[outcome as usize] += 1;
        self.decision_log.repeated_decisions.insert(key, repeated_decision).map(|old| old.reason)
    }

    pub(in crate::decide) fn end_repeated_decision(&mut self, key: (TriggerId, NodeId)) {
        if let Some(repeated_decision) = self.decision_log.repeated_decisions.remove(&key) {
            self.keep(Entry::Decision(repeated_decision.decision(&self.program, key)), false);
        }
    }

    pub(in crate::decide) fn notice(&mut self, cause: Cause, reason: String, arrival: &Arrival) {
        // What people do is told in order, however often they do it.
        if matches!(cause, Cause::Paused | Cause::Resumed | Cause::Halted | Cause::NodesChanged) {
            self.flush_notices();
            self.decision_log.notices.remove(&reason);
        }
        let tally = match self.decision_log.notices.get(&reason) {
            Some((Notice { tally, .. }, _)) => {
                Tally { time: self.header.now.wall, count: tally.count + 1, ..*tally }
            }
            None => self.new_tally(),
        };
        let notice = Notice {
            cause,
            reason,
            source: arrival.source,
            sequence: arrival.sequence,
            by: arrival.by.clone(),
            tally,
        };
        self.reports.add_notice(arrival.request_id, &notice);
        self.raise_notice(&notice);
        self.out.observed.notices.extend(self.trace_options.as_ref().map(|_| notice.clone()));
        self.out.causes[cause as usize] += 1;
        if tally.count == 1 && self.decision_log.notices.len() == MOST_NOTICES {
            self.forget_notices();
        }
        self.decision_log.has_changed_notices = true;
        self.decision_log.notices.insert(notice.reason.clone(), (notice, true));
    }

    pub(in crate::decide) fn note_refusals(&mut self, reason: &str, count: u64) {
        let arrival = Arrival { source: Some(Source::Http), ..Arrival::internal(self.header.now.wall, None) };
        self.notice(Cause::Refused, reason.to_owned(), &arrival);
        let repeats = count.saturating_sub(1);
        self.out.causes[Cause::Refused as usize] += repeats;
        if let Some((notice, _)) = self.decision_log.notices.get_mut(reason) {
            notice.tally.count += repeats;
        }
    }

    pub(in crate::decide) fn flush_decision_log(&mut self) {
        for key in self.decision_log.changed.drain(..) {
            if let Some(repeated_decision) =
                self.decision_log.repeated_decisions.get_mut(&key).filter(|it| it.is_changed)
            {
                repeated_decision.is_changed = false;
                let entry = Entry::Decision(repeated_decision.decision(&self.program, key));
                self.out.commit.changes.history.push(Row { entry, is_open: true, data: None });
            }
        }
        self.flush_notices();
    }

    pub(in crate::decide) fn forget_notices(&mut self) {
        self.flush_notices();
        self.decision_log.notices.clear();
    }

    fn flush_notices(&mut self) {
        if !std::mem::take(&mut self.decision_log.has_changed_notices) {
            return;
        }
        for (notice, is_changed) in self.decision_log.notices.values_mut() {
            if std::mem::take(is_changed) {
                let entry = Entry::Notice(notice.clone());
                self.out.commit.changes.history.push(Row { entry, is_open: false, data: None });
            }
        }
    }
}
