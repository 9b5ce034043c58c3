//! The value of an expression.

use super::{Expr, Function, Kind, Truth};
use crate::tosca::diagnostics::Span;
use crate::value::{Text, Value};

/// What an expression can see.
pub trait Scope<R> {
    fn read(&self, reference: &R, arguments: &[Expr<R>], span: Span) -> Result<Value, EvalError>;

    /// The event's data under a path.
    fn event(&self, _path: &[Text]) -> Option<Value> {
        None
    }
}

/// Why an expression has no value.
#[derive(Clone, Debug)]
pub enum EvalError {
    Unset,
    Invalid(Span, Text),
    /// It looks further back than is known so far.
    Pending(Text),
}

struct Nothing;

impl<R> Scope<R> for Nothing {
    fn read(&self, _: &R, _: &[Expr<R>], _: Span) -> Result<Value, EvalError> {
        Err(EvalError::Unset)
    }
}

impl<R> Expr<R> {
    pub fn evaluate(&self, scope: &impl Scope<R>) -> Result<Value, EvalError> {
        match &self.kind {
            Kind::Value(Value::Null) | Kind::Unset => Err(EvalError::Unset),
            Kind::Value(value) => Ok(value.clone()),
            Kind::Read(reference, arguments) => scope.read(reference, arguments, self.span),
            Kind::Event(path) => scope.event(path).ok_or(EvalError::Unset),
            Kind::Call(function, arguments) if function.takes_missing_values() => {
                choose(*function, arguments, scope)
            }
            Kind::Call(function, arguments) => {
                // A collection keeps an unset member as null. Any other function has no result.
                let keeps_gaps = matches!(function, Function::List | Function::Map);
                let values = arguments.iter().map(|argument| match argument.evaluate(scope) {
                    Err(EvalError::Unset) if keeps_gaps => Ok(Value::Null),
                    other => other,
                });
                match function.apply(values.collect::<Result<_, _>>()?) {
                    Ok(Value::Null) => Err(EvalError::Unset),
                    Ok(value) => Ok(value),
                    Err(message) => Err(EvalError::Invalid(self.span, message.into())),
                }
            }
            Kind::All(_) | Kind::Any(_) | Kind::Not(_) | Kind::Test(_) => {
                let mut findings = Vec::new();
                match self.judge(scope, &mut findings) {
                    Truth::Unknown => {
                        Err(findings.iter().find_map(|it| it.fault()).unwrap_or(EvalError::Unset))
                    }
                    truth => Ok(Value::Bool(truth == Truth::True)),
                }
            }
        }
    }

    /// The value, with everything that it reads taken as unset.
    pub fn evaluate_alone(&self) -> Result<Value, EvalError> {
        self.evaluate(&Nothing)
    }
}

/// The functions that look at an argument only when they need it. A value that is stale or faulty is not missing.
fn choose<R>(function: Function, arguments: &[Expr<R>], scope: &impl Scope<R>) -> Result<Value, EvalError> {
    let Some((first, others)) = arguments.split_first() else { return Err(EvalError::Unset) };
    match (function, first.evaluate(scope), others) {
        (Function::IsSet, Ok(_), _) => Ok(Value::Bool(true)),
        (Function::IsSet, Err(EvalError::Unset), _) => Ok(Value::Bool(false)),
        (Function::Default, Err(EvalError::Unset), [_, ..]) => choose(function, others, scope),
        (Function::If, Ok(verdict), [then, otherwise]) => {
            if verdict == Value::Bool(true) { then } else { otherwise }.evaluate(scope)
        }
        (_, first, _) => first,
    }
}
