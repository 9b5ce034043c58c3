//! Keeps history small: a repeat of the same inaction or notice only updates its record.

use foldhash::HashMap;

use super::triggers::EvalContext;
use crate::compile::{Program, TriggerId};
use crate::decide::{Arrival, Core};
use crate::format::{Cause, Decision, Entry, Notice, Outcome, Row, Source, Tally};
use crate::graph::Access;
use crate::tosca::expr::{Finding, explain};
use crate::tosca::template::NodeId;
use crate::value::{DenseMap, Text};

/// How many different notices are remembered, to count their repeats.
const MOST_NOTICES: usize = 1024;

#[derive(Default)]
pub struct DecisionLog {
    repeated_decisions: DenseMap<(TriggerId, NodeId), RepeatedDecision>,
    changed: Vec<(TriggerId, NodeId)>,
    /// By reason, each with whether it changed in this batch.
    notices: HashMap<String, (Notice, bool)>,
    has_changed_notices: bool,
}

/// Findings are put into words only when their record is stored or shown.
enum Reason {
    Findings(Vec<Finding<Access>>),
    Words(Text),
}

/// A reason as it is given. Findings are moved out of their buffer, which the caller uses again.
pub enum GivenReason<'a> {
    Findings(&'a mut Vec<Finding<Access>>),
    Words(Text),
}

impl Reason {
    /// Keeps the room that it has, and takes no more than it needs: a fleet has one for each node.
    fn replace_with(&mut self, given: GivenReason<'_>) {
        match (self, given) {
            (Self::Findings(kept), GivenReason::Findings(findings)) => {
                kept.clear();
                kept.reserve_exact(findings.len());
                kept.append(findings);
            }
            (own, GivenReason::Findings(findings)) => {
                *own = Self::Findings(Vec::new());
                own.replace_with(GivenReason::Findings(findings));
            }
            (own, GivenReason::Words(words)) => *own = Self::Words(words),
        }
    }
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
        let graph = &program.graph;
        let trigger = &program.matcher.triggers[trigger];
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

    pub(in crate::decide) fn record_inaction(
        &mut self,
        eval_context: &EvalContext<'_>,
        node: NodeId,
        outcome: Outcome,
        reason: GivenReason<'_>,
    ) {
        let key = (eval_context.trigger, node);
        let index = match self.decision_log.repeated_decisions.get_full(&key) {
            Some((index, _, known)) if known.outcome == outcome && known.template == self.header.template => {
                index
            }
            _ => self.begin_repeated_decision(key, outcome, &eval_context.event),
        };
        let repeated_decision = &mut self.decision_log.repeated_decisions[index];
        repeated_decision.tally.count += 1;
        repeated_decision.tally.time = self.header.now.wall;
        repeated_decision.reason.replace_with(reason);
        repeated_decision.event_id.clone_from(&eval_context.event_id);
        repeated_decision.by.clone_from(&eval_context.by);
        if repeated_decision.event != eval_context.event {
            repeated_decision.event = eval_context.event.clone();
        }
        if !std::mem::replace(&mut repeated_decision.is_changed, true) {
            self.decision_log.changed.push(key);
        }
        let decision = || repeated_decision.decision(&self.program, key);
        if repeated_decision.tally.count == 1
            || !matches!(outcome, Outcome::ConditionFalse | Outcome::ConditionUnknown | Outcome::Pending)
        {
            self.out.publications.push(Entry::Decision(decision()));
            self.work += 1;
        }
        self.reports.add_decision(eval_context.chain.request_id, decision);
        self.out.outcomes[outcome as usize] += 1;
        if self.trace_options.is_some() {
            let decision = decision();
            self.observe(decision);
        }
    }

    /// It has counted nothing yet. Returns its place.
    fn begin_repeated_decision(&mut self, key: (TriggerId, NodeId), outcome: Outcome, event: &Text) -> usize {
        self.end_repeated_decision(key);
        let repeated_decision = RepeatedDecision {
            outcome,
            tally: Tally { count: 0, ..self.new_tally() },
            event: event.clone(),
            event_id: None,
            by: None,
            template: self.header.template,
            reason: Reason::Findings(Vec::new()),
            is_changed: false,
        };
        self.decision_log.repeated_decisions.insert_full(key, repeated_decision).0
    }

    pub(in crate::decide) fn end_repeated_decision(&mut self, key: (TriggerId, NodeId)) {
        if let Some(repeated_decision) = self.decision_log.repeated_decisions.swap_remove(&key) {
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
        self.out.commit.changes.history.reserve(self.decision_log.changed.len());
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
