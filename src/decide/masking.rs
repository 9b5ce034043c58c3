//! Takes the values of sensitive inputs out of all that a batch says. An operation's output is
//! masked where it is captured.

use super::Batch;
use crate::format::{Clause, Entry, Explanation, Reply, Run};
use crate::value::Secrets;

pub fn mask(batch: &mut Batch, secrets: &Secrets) {
    if secrets.is_empty() {
        return;
    }
    for entry in
        batch.commit.changes.history.iter_mut().map(|row| &mut row.entry).chain(&mut batch.publications)
    {
        match entry {
            Entry::Decision(decision) => secrets.mask_in(&mut decision.reason),
            Entry::Notice(notice) => secrets.mask_in(&mut notice.reason),
            Entry::Run(run) => mask_run(run, secrets),
        }
    }
    for explanation in &mut batch.observed.explanations {
        mask_explanation(explanation, secrets);
    }
    for notice in &mut batch.observed.notices {
        secrets.mask_in(&mut notice.reason);
    }
    for (_, _, value) in &mut batch.observed.values {
        *value = secrets.masked(value);
    }
    for (_, reply) in &mut batch.replies {
        mask_reply(reply, secrets);
    }
}

pub fn mask_reply(reply: &mut Reply, secrets: &Secrets) {
    match reply {
        _ if secrets.is_empty() => {}
        Reply::Progress(progress) => secrets.mask_in(&mut progress.line),
        Reply::Refused(refused) => secrets.mask_in(&mut refused.reason),
        Reply::Done(report) => {
            for decision in &mut report.decisions {
                secrets.mask_in(&mut decision.reason);
            }
            for notice in &mut report.notices {
                secrets.mask_in(&mut notice.reason);
            }
            for explanation in &mut report.explanations {
                mask_explanation(explanation, secrets);
            }
            for it in &mut report.mapped {
                *it = secrets.masked(it);
            }
            for run in &mut report.runs {
                mask_run(run, secrets);
            }
        }
        Reply::Stopping | Reply::Busy => {}
    }
}

fn mask_run(run: &mut Run, secrets: &Secrets) {
    let earlier = run.attempts.iter_mut().filter_map(|it| it.reason.as_mut());
    let of_action = run.ending.iter_mut().filter_map(|it| it.reason.as_mut());
    earlier.chain(of_action).chain(&mut run.reason).for_each(|reason| secrets.mask_in(reason));
    for reason in run.steps.iter_mut().filter_map(|it| it.reason.as_mut()) {
        *reason = secrets.mask(reason).into();
    }
}

fn mask_explanation(explanation: &mut Explanation, secrets: &Secrets) {
    secrets.mask_in(&mut explanation.decision.reason);
    let mut clauses: Vec<&mut Clause> = explanation.condition.iter_mut().collect();
    while let Some(Clause { text, value, parts, .. }) = clauses.pop() {
        value.iter_mut().chain([text]).for_each(|it| secrets.mask_in(it));
        clauses.extend(parts);
    }
}
