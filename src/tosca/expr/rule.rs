//! A validation clause that needs nothing but the value.

use super::{EvalError, Expr, Formula, Kind, Query, Reference, Scope, Truth, explain, look_up};
use crate::tosca::diagnostics::{Problems, Span};
use crate::value::{Rule, TypeId, Types, Value};

pub struct Validation(Formula);

struct Subject<'a>(&'a Value);

impl Validation {
    /// `None` for a clause that also reads the graph or an input.
    pub fn new(clause: &Formula, ty: TypeId, types: &Types, problems: &mut Problems) -> Option<Self> {
        let reads_more = |kind: &Kind<Reference>| {
            matches!(kind, Kind::Event(_))
                || matches!(kind, Kind::Read(it, _) if *it != Reference::Query(Query::Subject))
        };
        (!clause.holds(&reads_more)).then(|| Self(typed(clause, ty, types, problems).0))
    }
}

fn typed(formula: &Formula, ty: TypeId, types: &Types, problems: &mut Problems) -> (Formula, TypeId) {
    let mut each = |parts: &[Formula]| -> (Vec<_>, Vec<_>) {
        parts.iter().map(|it| typed(it, ty, types, problems)).unzip()
    };
    let (kind, result) = match &formula.kind {
        Kind::All(parts) => (Kind::All(each(parts).0), TypeId::BOOLEAN),
        Kind::Any(parts) => (Kind::Any(each(parts).0), TypeId::BOOLEAN),
        Kind::Not(inner) => (Kind::Not(Box::new(typed(inner, ty, types, problems).0)), TypeId::BOOLEAN),
        Kind::Test(test) => {
            let [subject, operand] = [&test.subject, &test.operand].map(|it| typed(it, ty, types, problems));
            (test.typed(subject, operand, types, problems), TypeId::BOOLEAN)
        }
        Kind::Call(function, arguments) => {
            let (arguments, their_types) = each(arguments);
            let result = function
                .result_type(&their_types, types)
                .map_err(|cause| problems.error(formula.span, cause));
            (Kind::Call(*function, arguments), result.unwrap_or(TypeId::ANY))
        }
        Kind::Read(_, keys) => {
            let part = keys.iter().try_fold(ty, |ty, key| types.part(ty, key.as_text()?));
            (formula.kind.clone(), part.unwrap_or(TypeId::ANY))
        }
        other => (other.clone(), formula.as_value().map_or(TypeId::ANY, TypeId::of_constant)),
    };
    (Expr { span: formula.span, kind }, result)
}

impl Rule for Validation {
    fn objection(&self, value: &Value) -> Option<String> {
        self.0.objection(&Subject(value))
    }
}

impl<R> Expr<R> {
    /// Why a validation clause refuses. A part that is not set is no reason to.
    pub fn objection(&self, scope: &impl Scope<R>) -> Option<String> {
        let mut findings = Vec::new();
        let refuses = match self.judge(scope, &mut findings) {
            Truth::Unknown => findings.iter().any(|it| it.fault().is_some()),
            truth => truth == Truth::False,
        };
        refuses.then(|| explain(&findings))
    }
}

impl Scope<Reference> for Subject<'_> {
    fn read(&self, _: &Reference, keys: &[Formula], _: Span) -> Result<Value, EvalError> {
        look_up(self.0, keys, self)
    }
}
