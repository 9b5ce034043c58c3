//! Keeps history small: a repeat of the same inaction or notice only updates its record.

use foldhash::HashMap;

use super::triggers::Occasion;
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
pub struct Ledger {
    streaks: HashMap<(TriggerId, NodeId), Streak>,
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
struct Streak {
    outcome: Outcome,
    tally: Tally,
    event: Text,
    event_id: Option<Text>,
    by: Option<Text>,
    template: u64,
    reason: Reason,
    is_changed: bool,
}

impl Streak {
    fn decision(&self, program: &Program, (trigger, node): (TriggerId, NodeId)) -> Decision {
        let (service, trigger) = (&program.graph.service, &program.matcher.triggers[trigger]);
        Decision {
            event: self.event.clone(),
            policy: service.name_of(trigger.policy).clone(),
            trigger: trigger.name.clone(),
            node: service.name_of(node).clone(),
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

impl Ledger {
    pub fn restore(&mut self, key: (TriggerId, NodeId), decision: Decision) {
        let Decision { outcome, tally, event, event_id, by, template, reason, .. } = decision;
        self.streaks.insert(
            key,
            Streak {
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
        occasion: &Occasion<'_>,
        node: NodeId,
        outcome: Outcome,
        reason: Reason,
    ) -> Option<Reason> {
        let key = (occasion.trigger, node);
        let previous = self
            .ledger
            .streaks
            .get(&key)
            .filter(|it| it.outcome == outcome && it.template == self.header.template)
            .map(|it| (it.tally, it.is_changed));
        let tally = match previous {
            Some((tally, _)) => Tally { time: self.header.now.wall, count: tally.count + 1, ..tally },
            None => {
                self.end_streak(key);
                self.new_tally()
            }
        };
        if !previous.is_some_and(|(_, is_changed)| is_changed) {
            self.ledger.changed.push(key);
        }
        let streak = Streak {
            outcome,
            tally,
            event: occasion.event.clone(),
            event_id: occasion.event_id.clone(),
            by: occasion.by.clone(),
            template: self.header.template,
            reason,
            is_changed: true,
        };
        if previous.is_none()
            || !matches!(outcome, Outcome::ConditionFalse | Outcome::ConditionUnknown | Outcome::Pending)
        {
            self.out.news.push(Entry::Decision(streak.decision(&self.program, key)));
        }
        if let Some(report) = self.reports.get(occasion.chain.ticket) {
            report.decisions.push(streak.decision(&self.program, key));
        }
        if self.inquiry.is_some() {
            self.observe(streak.decision(&self.program, key));
        }
        self.out.outcomes[outcome as usize] += 1;
        self.ledger.streaks.insert(key, streak).map(|old| old.reason)
    }

    pub(in crate::decide) fn end_streak(&mut self, key: (TriggerId, NodeId)) {
        if let Some(streak) = self.ledger.streaks.remove(&key) {
            self.keep(Entry::Decision(streak.decision(&self.program, key)), false);
        }
    }

    pub(in crate::decide) fn notice(&mut self, cause: Cause, reason: String, arrival: &Arrival) {
        // What people do is told in order, however often they do it.
        if matches!(cause, Cause::Paused | Cause::Resumed | Cause::Halted) {
            self.flush_notices();
            self.ledger.notices.remove(&reason);
        }
        let tally = match self.ledger.notices.get(&reason) {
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
        if let Some(report) = self.reports.get(arrival.ticket) {
            report.notices.push(notice.clone());
        }
        self.out.observed.notices.extend(self.inquiry.as_ref().map(|_| notice.clone()));
        self.out.causes[cause as usize] += 1;
        if tally.count == 1 && self.ledger.notices.len() == MOST_NOTICES {
            self.forget_notices();
        }
        self.ledger.has_changed_notices = true;
        self.ledger.notices.insert(notice.reason.clone(), (notice, true));
    }

    pub(in crate::decide) fn note_refusals(&mut self, reason: &str, count: u64) {
        let arrival = Arrival { source: Some(Source::Http), ..Arrival::internal(self.header.now.wall, None) };
        self.notice(Cause::Refused, reason.to_owned(), &arrival);
        let repeats = count.saturating_sub(1);
        self.out.causes[Cause::Refused as usize] += repeats;
        if let Some((notice, _)) = self.ledger.notices.get_mut(reason) {
            notice.tally.count += repeats;
        }
    }

    pub(in crate::decide) fn flush_ledger(&mut self) {
        for key in self.ledger.changed.drain(..) {
            if let Some(streak) = self.ledger.streaks.get_mut(&key).filter(|it| it.is_changed) {
                streak.is_changed = false;
                let entry = Entry::Decision(streak.decision(&self.program, key));
                self.out.commit.changes.history.push(Row { entry, is_open: true, data: None });
            }
        }
        self.flush_notices();
    }

    pub(in crate::decide) fn forget_notices(&mut self) {
        self.flush_notices();
        self.ledger.notices.clear();
    }

    fn flush_notices(&mut self) {
        if !std::mem::take(&mut self.ledger.has_changed_notices) {
            return;
        }
        for (notice, is_changed) in self.ledger.notices.values_mut() {
            if std::mem::take(is_changed) {
                let entry = Entry::Notice(notice.clone());
                self.out.commit.changes.history.push(Row { entry, is_open: false, data: None });
            }
        }
    }
}
