//! Arithmetic on numbers, scalars and timestamps. Nothing wraps around or becomes infinite.

use std::sync::Arc;

use jiff::SignedDuration;

use super::{Dimension, Scalar, Value, number};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Arithmetic {
    pub fn symbol(self) -> char {
        ['+', '-', '*', '/', '%'][self as usize]
    }

    pub fn apply(self, left: &Value, right: &Value) -> Result<Value, String> {
        use Value::*;
        let (left, right) = (&quantity(left, right), &quantity(right, left));
        let divisor = if let Scalar(it) = right { Some(it.base) } else { right.as_number() };
        if matches!(self, Self::Divide | Self::Remainder) && divisor == Some(0.0) {
            return Err("division by zero".to_owned());
        }
        let mismatch = || {
            format!("`{}` does not apply to {} and {}", self.symbol(), left.described(), right.described())
        };
        let is_additive = matches!(self, Self::Add | Self::Subtract);
        let scaled = |like: &super::Scalar, base: f64| like.with_base(base).map(|it| Scalar(Arc::new(it)));
        let result = match (left, right, left.as_number(), right.as_number()) {
            (Int(a), Int(b), ..) if self != Self::Divide => self.on_integers(*a, *b).map(Int),
            // As floats they would lose their last digits.
            (Int(_) | BigInt(_), Int(_) | BigInt(_), ..) if self != Self::Divide => None,
            (.., Some(a), Some(b)) => Some(self.on_floats(a, b)).filter(|it| it.is_finite()).map(Float),
            (Scalar(a), Scalar(b), ..) if self != Self::Multiply => {
                let base = self.on_floats(a.base, b.base_in(&a.dimension).ok_or_else(mismatch)?);
                if self == Self::Divide { base.is_finite().then_some(Float(base)) } else { scaled(a, base) }
            }
            // Zero needs no unit, and is the sum of nothing.
            (Scalar(a), _, _, Some(b)) if !is_additive || b == 0.0 => scaled(a, self.on_floats(a.base, b)),
            (_, Scalar(b), Some(a), _) if self == Self::Multiply || (is_additive && a == 0.0) => {
                scaled(b, self.on_floats(a, b.base))
            }
            (Timestamp(a), Timestamp(b), ..) if self == Self::Subtract => {
                let seconds = format!("{} s", a.duration_since(*b).as_secs_f64());
                super::Scalar::parse(&seconds, &Dimension::Time).map(|it| Scalar(Arc::new(it)))
            }
            (Timestamp(a), Scalar(b), ..) if is_additive => {
                let seconds = self.on_floats(0.0, b.base_in(&Dimension::Time).ok_or_else(mismatch)?);
                SignedDuration::try_from_secs_f64(seconds)
                    .and_then(|it| a.checked_add(it))
                    .ok()
                    .map(Timestamp)
            }
            _ => return Err(mismatch()),
        };
        result.ok_or_else(|| format!("{} {} {} is too large", left.brief(), self.symbol(), right.brief()))
    }

    fn on_integers(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide => a.checked_div(b),
            Self::Remainder => a.checked_rem(b),
        }
    }

    fn on_floats(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Remainder => a % b,
        }
    }
}

/// Text is read in the units of the other operand, or else by its spelling.
fn quantity(value: &Value, other: &Value) -> Value {
    let alike = match (value.as_text(), other) {
        (Some(text), Value::Scalar(like)) => Scalar::parse(text, &like.dimension),
        _ => None,
    };
    alike.map_or_else(|| value.by_spelling(), |it| Value::Scalar(Arc::new(it)))
}

impl Value {
    /// The integer that `round` picks for this number.
    pub fn rounded(&self, round: fn(f64) -> f64) -> Result<Value, String> {
        match self.by_spelling() {
            whole @ (Self::Int(_) | Self::BigInt(_)) => Ok(whole),
            Self::Float(number) => {
                number::whole(round(number)).map(Self::Int).ok_or_else(|| format!("{number} is too large"))
            }
            other => Err(format!("{} is not a number", other.described())),
        }
    }
}
