//! Three-valued verdicts, with the clauses that decided them.

use std::fmt::Write;
use std::sync::Arc;

use super::{EvalError, Expr, Kind, Scope, Test};
use crate::format::Verdict;
use crate::value::{Constraint, Operator, Text, Value};

/// Ordered so that *and* is the least of its parts and *or* the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    False,
    Unknown,
    True,
}

/// One test with the values that it saw. It is put into words only when shown.
pub struct Finding<R> {
    test: Arc<Test<R>>,
    subject: Result<Value, EvalError>,
    /// The operand, when it is not constant. Few are, and a fleet keeps a finding for each node.
    operand: Option<Box<Result<Value, EvalError>>>,
    holds: Option<bool>,
    is_negated: bool,
    /// The node that was read, when it is not the decision's own.
    pub node: Option<Text>,
}

impl Truth {
    /// Folds one part of an *and* or *or* into the verdict so far. Only the findings of parts
    /// that agree with the verdict are kept: `first` is where those of all the parts begin, and
    /// `own` where this part's do.
    pub fn absorb<F>(
        &mut self,
        part: Truth,
        decisive: Truth,
        findings: &mut Vec<F>,
        first: usize,
        own: usize,
    ) {
        let combined = if decisive == Truth::False { part.min(*self) } else { part.max(*self) };
        if part != combined {
            findings.truncate(own);
        } else if combined != *self {
            findings.drain(first..own);
        }
        *self = combined;
    }

    fn negated(self) -> Self {
        match self {
            Self::False => Self::True,
            Self::Unknown => Self::Unknown,
            Self::True => Self::False,
        }
    }
}

impl<R> Expr<R> {
    /// The verdict. The tests that it rests on are added to `findings`.
    pub fn judge(&self, scope: &impl Scope<R>, findings: &mut Vec<Finding<R>>) -> Truth {
        match &self.kind {
            Kind::All(parts) => judge_until(Truth::False, parts, scope, findings),
            Kind::Any(parts) => judge_until(Truth::True, parts, scope, findings),
            Kind::Not(inner) => {
                let first = findings.len();
                let truth = inner.judge(scope, findings);
                for finding in &mut findings[first..] {
                    finding.is_negated ^= true;
                }
                truth.negated()
            }
            Kind::Test(test) => {
                let finding = Finding::of(test, scope);
                let truth =
                    finding.holds.map_or(Truth::Unknown, |it| if it { Truth::True } else { Truth::False });
                findings.push(finding);
                truth
            }
            _ => Truth::Unknown,
        }
    }
}

fn judge_until<R>(
    decisive: Truth,
    parts: &[Expr<R>],
    scope: &impl Scope<R>,
    findings: &mut Vec<Finding<R>>,
) -> Truth {
    let first = findings.len();
    let mut verdict = decisive.negated();
    for part in parts {
        let own = findings.len();
        let truth = part.judge(scope, findings);
        verdict.absorb(truth, decisive, findings, first, own);
        if verdict == decisive {
            break;
        }
    }
    verdict
}

impl<R> Finding<R> {
    pub(super) fn of(test: &Arc<Test<R>>, scope: &impl Scope<R>) -> Self {
        let subject = test.subject.evaluate(scope);
        // A list of bounds with one missing is as unknown as a missing bound.
        let operand = test.prepared.is_none().then(|| match test.operand.evaluate(scope) {
            Ok(value) if value.holds_null() => Err(EvalError::Unset),
            other => other,
        });
        let holds = match (&subject, &test.prepared, &operand) {
            (Ok(value), Some(constraint), _) => constraint.holds(value),
            (Ok(value), None, Some(Ok(operand))) => {
                Constraint::new(test.operator, operand.clone()).ok().and_then(|it| it.holds(value))
            }
            _ => None,
        };
        Self {
            test: test.clone(),
            subject,
            operand: operand.map(Box::new),
            holds,
            is_negated: false,
            node: None,
        }
    }

    /// The test as text, its verdict, and what it saw.
    pub(super) fn describe(&self) -> (String, Verdict, String) {
        let shown = |value: &Result<Value, EvalError>| match value {
            Ok(value) => value.brief(),
            Err(EvalError::Unset) => "not set".to_owned(),
            Err(EvalError::Invalid(_, cause) | EvalError::Pending(cause)) => cause.to_string(),
        };
        let Test { label, is_statement, operator, prepared, .. } = &*self.test;
        let operand = prepared.as_ref().map(|it| it.operand.brief()).or(self.operand.as_deref().map(shown));
        let text = if *is_statement {
            label.to_string()
        } else {
            format!("{label} {} {}", operator.symbol(), operand.unwrap_or_default())
        };
        let verdict = match self.holds {
            Some(true) => Verdict::True,
            Some(false) => Verdict::False,
            None if self.is_pending() => Verdict::Pending,
            None => Verdict::Unknown,
        };
        (text, verdict, shown(&self.subject))
    }

    pub fn is_pending(&self) -> bool {
        matches!(
            (&self.subject, self.operand.as_deref()),
            (Err(EvalError::Pending(_)), _) | (_, Some(Err(EvalError::Pending(_))))
        )
    }

    /// What went wrong, when the test has no verdict although nothing is missing.
    pub(super) fn fault(&self) -> Option<EvalError> {
        match (&self.subject, self.operand.as_deref()) {
            (Err(gap), _) | (_, Some(Err(gap))) if !matches!(gap, EvalError::Unset) => Some(gap.clone()),
            (Ok(_), None | Some(Ok(_))) if self.holds.is_none() => {
                Some(EvalError::Invalid(self.test.subject.span, explain(std::slice::from_ref(self)).into()))
            }
            _ => None,
        }
    }

    fn write(&self, out: &mut String) -> std::fmt::Result {
        let label = &self.test.label;
        if let Some(node) = &self.node {
            write!(out, "{node}: ")?;
        }
        let value = match &self.subject {
            Ok(value) if self.test.is_statement => return write!(out, "{label} is {value}"),
            Ok(value) => value.brief(),
            Err(EvalError::Unset) => return write!(out, "{label} is not set"),
            Err(EvalError::Invalid(_, cause)) => return write!(out, "{label} has no value: {cause}"),
            Err(EvalError::Pending(cause)) => return write!(out, "{label}: {cause}"),
        };
        let operand = match (&self.test.prepared, self.operand.as_deref()) {
            (Some(Constraint { operand, .. }), _) | (_, Some(Ok(operand))) => operand.brief(),
            (_, Some(Err(EvalError::Invalid(_, cause) | EvalError::Pending(cause)))) => {
                return write!(out, "{label} = {value}, but what it is compared with has no value: {cause}");
            }
            _ => return write!(out, "{label} = {value}, but what it is compared with is not set"),
        };
        let (not, symbol) = match (self.is_negated, self.test.operator) {
            (false, operator) => ("", operator.symbol()),
            (true, Operator::Equal) => ("", "!="),
            (true, operator) => ("not ", operator.symbol()),
        };
        match self.holds.map(|holds| holds != self.is_negated) {
            Some(true) if symbol == "=" => write!(out, "{label} = {value}"),
            Some(true) => write!(out, "{label} = {value} ({not}{symbol} {operand})"),
            Some(false) => write!(out, "{label} = {value}, needs {not}{symbol} {operand}"),
            None => write!(out, "{label} = {value} cannot be tested for {symbol} {operand}"),
        }
    }
}

/// The findings in words, such as `cpu = 41, needs > 90`.
pub fn explain<R>(findings: &[Finding<R>]) -> String {
    const MOST_SHOWN: usize = 8;
    let mut words = String::with_capacity(32 * findings.len().min(MOST_SHOWN));
    for finding in findings.iter().take(MOST_SHOWN) {
        if !words.is_empty() {
            words.push_str("; ");
        }
        // Writing to a string cannot fail.
        let _ = finding.write(&mut words);
    }
    if findings.len() > MOST_SHOWN {
        words.push_str("; and more");
    }
    words
}
