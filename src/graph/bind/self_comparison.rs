//! Finds a value that is compared with itself. Inside a selection `SELF` is the candidate, so
//! `nodes(site = SELF:site)` would hold every node.

use super::{Binder, Context};
use crate::tosca::expr::{Formula, Kind, Query, Reference, Test};
use crate::value::Text;

/// A read of the current node, or of a value of it.
#[derive(PartialEq)]
struct OwnRead {
    path: Vec<Text>,
    is_spelled_self: bool,
}

impl Binder<'_> {
    /// True when the test is refused.
    pub(super) fn compares_with_itself(&mut self, test: &Test<Reference>, context: &Context) -> bool {
        let subject = &test.subject;
        let operand = &test.operand;
        let reads_another = self.candidate.is_none()
            && context.watched.as_ref().is_some_and(|it| Some(it.0) != context.this || it.1.is_some());
        let is_same = match (own_read(subject), own_read(operand)) {
            (Some(left), Some(right)) => left == right || (left.path == right.path && !reads_another),
            _ => {
                !operand.is_constant()
                    && !matches!(operand.kind, Kind::Unset)
                    && subject.to_string() == operand.to_string()
            }
        };
        if self.candidate.is_none() {
            if is_same {
                self.problems.warning(operand.span, format!("this compares `{}` with itself", test.label));
            }
            return false;
        } else if is_same {
            self.refuse_self(operand);
        }
        is_same || self.mixes_up_self(&[subject, operand])
    }

    /// Whether one value of the candidate is read both as `SELF`'s and without that, as if it were two.
    pub(super) fn mixes_up_self(&mut self, formulas: &[&Formula]) -> bool {
        let mut reads = Vec::new();
        for formula in formulas {
            gather(formula, &mut reads);
        }
        let has_twin =
            |read: &OwnRead| reads.iter().any(|(it, _)| !it.is_spelled_self && it.path == read.path);
        let found = reads.iter().find(|(read, _)| read.is_spelled_self && has_twin(read));
        found.inspect(|(_, formula)| self.refuse_self(formula)).is_some()
    }

    fn refuse_self(&mut self, formula: &Formula) {
        self.has_self_comparison = true;
        let is_filter = self.candidate.as_ref().is_some_and(|it| it.relationship.is_some());
        let path = own_read(formula).map(|it| it.path.join(".")).filter(|it| !it.is_empty());
        let (other, whose) = if is_filter {
            ("SOURCE", "has the requirement")
        } else {
            ("trigger_target()", "is being decided")
        };
        let advice = path.map_or(other.to_owned(), |path| format!("{other}:{path}"));
        self.problems.ambiguous(
            formula.span,
            format!("this compares a value with itself, as `SELF` and `.` are each candidate inside a selection; for the node that {whose}, write `{advice}`"),
        );
    }
}

fn own_read(formula: &Formula) -> Option<OwnRead> {
    let (start, words) = match (&formula.kind, formula.as_query()) {
        (Kind::Read(Reference::Named(path), _), _) => {
            return Some(OwnRead { path: path.clone(), is_spelled_self: false });
        }
        (_, Some((Query::Follow | Query::Property | Query::Attribute, [start, words @ ..]))) => {
            (start, words)
        }
        _ => (formula, &[][..]),
    };
    let path = words.iter().map(|it| it.as_text().cloned()).collect::<Option<_>>()?;
    let start = start.as_query().map(|it| it.0).filter(|it| matches!(it, Query::This | Query::Holder))?;
    Some(OwnRead { path, is_spelled_self: start == Query::Holder })
}

/// A selection inside has a candidate of its own.
fn gather<'a>(formula: &'a Formula, reads: &mut Vec<(OwnRead, &'a Formula)>) {
    match (own_read(formula), formula.as_query()) {
        (Some(read), _) => reads.push((read, formula)),
        (_, Some((Query::Nodes | Query::Groups | Query::Outgoing | Query::Incoming, _))) => {}
        _ => formula.parts().for_each(|part| gather(part, reads)),
    }
}
