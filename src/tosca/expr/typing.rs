//! The type of each function's result, and the arguments that it can never take.

use std::sync::Arc;

use super::signatures::{Callee, Signature};
use super::{Expr, Function, Kind, Test};
use crate::tosca::diagnostics::Problems;
use crate::value::{Arithmetic, Constraint, Operator, Shape, TypeId, Types};

impl Function {
    pub fn name(self) -> &'static str {
        Signature::of(Callee::Function(self)).map_or("", |it| it.name)
    }

    pub fn result_type(self, arguments: &[TypeId], types: &Types) -> Result<TypeId, String> {
        use Shape::*;
        let refusal = |ty: &TypeId| format!("`{}` does not apply to {}", self.name(), types.noun(*ty));
        let takes = |count: usize, fits: fn(Shape) -> bool, result: TypeId| {
            let mut shapes = arguments.iter().take(count).filter(|ty| types.shape(**ty) != Any);
            shapes.find(|ty| !fits(types.shape(**ty))).map_or(Ok(result), |ty| Err(refusal(ty)))
        };
        let is_list = |ty: &TypeId| matches!(types.shape(*ty), List(_));
        match (self, arguments) {
            (Self::List, _) => Ok(TypeId::LIST),
            (Self::Map, _) => Ok(TypeId::MAP),
            (Self::Index | Self::FromJson, _) => Ok(TypeId::ANY),
            (Self::Default, choices) | (Self::If, [_, choices @ ..]) => Ok(choices
                .first()
                .copied()
                .filter(|first| choices.iter().all(|it| it == first))
                .unwrap_or(TypeId::ANY)),
            (Self::Concat, [first, ..]) if arguments.iter().all(is_list) => Ok(*first),
            (Self::Concat, _) if arguments.iter().all(|ty| is_list(ty) || *ty == TypeId::ANY) => {
                Ok(TypeId::ANY)
            }
            (Self::Concat | Self::Token, _) => Ok(TypeId::STRING),
            (Self::Join, _) => takes(1, |it| matches!(it, List(_)), TypeId::STRING),
            (Self::Length, _) => {
                takes(1, |it| matches!(it, String | List(_) | Map(..) | Record(_)), TypeId::INTEGER)
            }
            (Self::Count, _) => takes(1, |it| matches!(it, List(_) | Entity(..)), TypeId::INTEGER),
            (Self::Union | Self::Intersection, _) => {
                takes(usize::MAX, |it| matches!(it, List(_) | Entity(..)), TypeId::LIST)
            }
            (Self::Round | Self::Floor | Self::Ceil, _) => {
                takes(1, |it| matches!(it, Integer | Float), TypeId::INTEGER)
            }
            (Self::Xor | Self::IsSet, _) => Ok(TypeId::BOOLEAN),
            (_, [only]) if self.aggregates() && is_list(only) => self.result_type(
                &[types.part(*only, "0").filter(|it| !is_list(it)).unwrap_or(TypeId::ANY); 2],
                types,
            ),
            (Self::Min | Self::Max, [first, ..]) => {
                match arguments.iter().find(|ty| !types.are_comparable(*first, **ty)) {
                    Some(other) => {
                        Err(format!("{} and {} have no order", types.noun(*first), types.noun(*other)))
                    }
                    None => takes(
                        usize::MAX,
                        Shape::is_ordered,
                        if arguments.contains(&TypeId::FLOAT) { TypeId::FLOAT } else { *first },
                    ),
                }
            }
            (Self::Average, _) => {
                let sum = Self::Arithmetic(Arithmetic::Add).result_type(arguments, types)?;
                arithmetic_type(Arithmetic::Divide, sum, TypeId::INTEGER, types)
            }
            (Self::Arithmetic(operation), [first, rest @ ..]) => {
                takes(usize::MAX, |it| matches!(it, Integer | Float | Scalar(_) | Timestamp), TypeId::ANY)?;
                rest.iter().try_fold(*first, |left, right| arithmetic_type(operation, left, *right, types))
            }
            (_, []) => Ok(TypeId::ANY),
        }
    }
}

fn arithmetic_type(
    operation: Arithmetic,
    left: TypeId,
    right: TypeId,
    types: &Types,
) -> Result<TypeId, String> {
    use Arithmetic::*;
    use Shape::*;
    Ok(match (operation, types.shape(left), types.shape(right)) {
        (Add | Subtract, Scalar(_), Any) => left,
        (_, Any, _) | (_, _, Any) => TypeId::ANY,
        (Add | Subtract | Multiply | Remainder, Integer, Integer) => TypeId::INTEGER,
        (_, Integer | Float, Integer | Float) => TypeId::FLOAT,
        (Divide, Scalar(_), Scalar(_)) if types.are_comparable(left, right) => TypeId::FLOAT,
        (Add | Subtract | Remainder, Scalar(_), Scalar(_)) if types.are_comparable(left, right) => left,
        (Multiply | Divide | Remainder, Scalar(_), Integer | Float)
        | (Add | Subtract, Timestamp, Scalar(_)) => left,
        (Multiply, Integer | Float, Scalar(_)) => right,
        (Subtract, Timestamp, Timestamp) => TypeId::TIME,
        _ => {
            let left = types.noun(left);
            let right = types.noun(right);
            return Err(format!("`{}` does not apply to {left} and {right}", operation.symbol()));
        }
    })
}

impl<R> Test<R> {
    /// The same test on these sides, each with its type, checked and prepared.
    pub fn typed<S>(
        &self,
        subject: (Expr<S>, TypeId),
        operand: (Expr<S>, TypeId),
        types: &Types,
        problems: &mut Problems,
    ) -> Kind<S> {
        let (subject, ty) = subject;
        let (operand, operand_type) = operand;
        let operator = self.operator;
        let wanted = match (operator, types.shape(operand_type)) {
            (Operator::ValidValues, Shape::List(entry)) if !matches!(types.shape(ty), Shape::List(_)) => {
                entry
            }
            _ if operator.compares() => operand_type,
            _ => TypeId::ANY,
        };
        let prepared = match operand.evaluate_alone() {
            Err(super::EvalError::Invalid(..)) => Ok(None),
            _ if problems.is_over_budget() => Ok(None),
            constant if operand.is_constant() => {
                Constraint::typed(operator, &constant.unwrap_or(crate::value::Value::Null), ty, types)
                    .map(Some)
            }
            _ if !operator.applies_to(types.shape(ty)) => {
                Err(format!("`{}` does not apply to it", operator.name()))
            }
            _ if !subject.is_constant() && !types.are_comparable(ty, wanted) => {
                Err(format!("it cannot be compared with {}", types.noun(wanted)))
            }
            _ => {
                let mirrored = subject.as_value().filter(|_| operator.compares());
                if let Some(Err(cause)) = mirrored.map(|it| Constraint::typed(operator, it, wanted, types)) {
                    problems
                        .error(subject.span, format!("the other side is {}, so {cause}", types.noun(wanted)));
                }
                Ok(None)
            }
        };
        let prepared = prepared.unwrap_or_else(|cause| {
            let noun = if ty == TypeId::ANY { "untyped".to_owned() } else { types.noun(ty) };
            problems.error(operand.span, format!("`{}` is {noun}, so {cause}", self.label));
            None
        });
        problems.spend(prepared.as_ref().map_or(0, Constraint::size), operand.span);
        let is_ratio = matches!(subject.kind, Kind::Call(Function::Arithmetic(Arithmetic::Divide), _));
        if let Some(percentage) = operand.as_text().filter(|text| is_ratio && text.ends_with('%')) {
            let number = percentage.trim_end_matches('%');
            problems.warning(
                operand.span,
                format!("`{percentage}` is the number {number}; multiply the ratio by 100"),
            );
        }
        let label = self.label.clone();
        let is_statement = self.is_statement;
        let operator = operator.on(types.shape(ty));
        Kind::Test(Arc::new(Test { label, is_statement, subject, operator, operand, prepared }))
    }
}
