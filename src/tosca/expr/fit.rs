//! Checks an expression against the type that its place declares.

use super::{EvalError, Expr, Function, Kind};
use crate::tosca::diagnostics::Problems;
use crate::value::{Fitter, Mismatch, Text, TypeId, Value};

impl<R> Expr<R> {
    /// A constant becomes one typed value. Otherwise the parts that are constant are checked.
    pub fn fitted(self, ty: TypeId, fitter: Fitter<'_>, problems: &mut Problems) -> Self {
        let span = self.span;
        let fitted = match self.evaluate_alone() {
            Ok(value) => fitter.fit(&value, ty),
            Err(EvalError::Unset | EvalError::Pending(_)) => return self,
            Err(EvalError::Invalid(span, message)) => {
                problems.error(span, &*message);
                return Self { span, kind: Kind::Unset };
            }
        };
        match fitted {
            Ok(value) if self.is_constant() => Self::value(span, value),
            Ok(_) => self,
            Err(mismatches) => {
                self.report(&mismatches, problems);
                if self.is_constant() { Self { span, kind: Kind::Unset } } else { self }
            }
        }
    }

    /// Reports each mismatch where its part stands, unless that part is only known later.
    fn report(&self, mismatches: &[Mismatch], problems: &mut Problems) {
        for mismatch in mismatches {
            let (part, rest) = self.part(&mismatch.path);
            if !part.is_constant() && !matches!(part.kind, Kind::Call(Function::List | Function::Map, _)) {
                continue;
            }
            let message = if rest.is_empty() { mismatch.message.clone() } else { mismatch.to_string() };
            problems.error(part.span, message);
        }
    }

    /// The innermost expression along a path, with what is left of the path.
    fn part<'a>(&self, path: &'a [Text]) -> (&Self, &'a [Text]) {
        let Some((key, rest)) = path.split_first() else { return (self, path) };
        let inner = match &self.kind {
            Kind::Call(Function::List, items) => key.parse().ok().and_then(|at: usize| items.get(at)),
            Kind::Call(Function::Map, parts) => parts
                .chunks_exact(2)
                .find(|pair| pair[0].as_value().and_then(Value::as_text) == Some(key))
                .map(|pair| &pair[1]),
            _ => None,
        };
        inner.map_or((self, path), |inner| inner.part(rest))
    }
}
