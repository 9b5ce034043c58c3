//! The constraint operators, shared by type definitions and trigger conditions.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use super::compare::all_of;
use super::containment::{self, is_among};
use super::pattern::Pattern;
use super::{Shape, TypeId, Types, UNBOUNDED, Value, number};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equal,
    GreaterThan,
    GreaterOrEqual,
    LessThan,
    LessOrEqual,
    InRange,
    ValidValues,
    Length,
    MinLength,
    MaxLength,
    Pattern,
    Schema,
    Matches,
    HasPrefix,
    HasSuffix,
    Contains,
    HasEntry,
    HasAllEntries,
    HasAnyEntry,
    HasKey,
    HasAllKeys,
    HasAnyKey,
    /// What `valid_values` means on a declared list: each of its entries is among them.
    ValidEntries,
}

/// An operator with its operand, typed and compiled.
#[derive(Clone)]
pub struct Constraint {
    pub operator: Operator,
    pub operand: Value,
    compiled: Option<Arc<Compiled>>,
}

enum Compiled {
    Pattern(Pattern),
    Schema(boon::Schemas, boon::SchemaIndex),
}

impl Operator {
    /// Each operator, with its TOSCA name and the way that a reason shows it.
    const SPELLINGS: [(Self, &str, &str); 23] = [
        (Self::Equal, "equal", "="),
        (Self::GreaterThan, "greater_than", ">"),
        (Self::GreaterOrEqual, "greater_or_equal", ">="),
        (Self::LessThan, "less_than", "<"),
        (Self::LessOrEqual, "less_or_equal", "<="),
        (Self::InRange, "in_range", "in range"),
        (Self::ValidValues, "valid_values", "one of"),
        (Self::Length, "length", "length"),
        (Self::MinLength, "min_length", "length >="),
        (Self::MaxLength, "max_length", "length <="),
        (Self::Pattern, "pattern", "pattern"),
        (Self::Schema, "schema", "schema"),
        (Self::Matches, "matches", "matching"),
        (Self::HasPrefix, "has_prefix", "prefix"),
        (Self::HasSuffix, "has_suffix", "suffix"),
        (Self::Contains, "contains", "containing"),
        (Self::HasEntry, "has_entry", "entry"),
        (Self::HasAllEntries, "has_all_entries", "entries"),
        (Self::HasAnyEntry, "has_any_entry", "an entry of"),
        (Self::HasKey, "has_key", "key"),
        (Self::HasAllKeys, "has_all_keys", "keys"),
        (Self::HasAnyKey, "has_any_key", "a key of"),
        (Self::ValidEntries, "valid_values", "one of"),
    ];

    pub fn named(name: &str) -> Option<Self> {
        let name = if name == "equals" { "equal" } else { name };
        Self::SPELLINGS.iter().find(|spelling| spelling.1 == name).map(|spelling| spelling.0)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        Self::SPELLINGS.iter().map(|spelling| spelling.1)
    }

    pub fn name(self) -> &'static str {
        Self::SPELLINGS[self as usize].1
    }

    pub fn symbol(self) -> &'static str {
        Self::SPELLINGS[self as usize].2
    }

    pub fn applies_to(self, shape: Shape) -> bool {
        use Operator::*;
        use Shape::{Any, List, Map, Range, Record, String, Version};
        match self {
            Equal | ValidValues | ValidEntries | Schema => true,
            GreaterThan | GreaterOrEqual | LessThan | LessOrEqual => shape.is_ordered(),
            InRange => shape.is_ordered() || shape == Range,
            Length | MinLength | MaxLength => matches!(shape, Any | String | List(_) | Map(..)),
            Pattern | Matches => matches!(shape, Any | String | Version | Shape::Entity(..)),
            HasPrefix | HasSuffix | Contains => matches!(shape, Any | String | List(_) | Shape::Entity(..)),
            HasEntry | HasAllEntries | HasAnyEntry => matches!(shape, Any | List(_) | Map(..)),
            HasKey | HasAllKeys | HasAnyKey => matches!(shape, Any | Map(..) | Record(_)),
        }
    }

    /// The operator that this one means on a value of that shape.
    pub fn on(self, shape: Shape) -> Self {
        if self == Self::ValidValues && matches!(shape, Shape::List(_)) { Self::ValidEntries } else { self }
    }

    /// Whether its two sides are values of one type.
    pub fn compares(self) -> bool {
        use Operator::*;
        matches!(self, Equal | GreaterThan | GreaterOrEqual | LessThan | LessOrEqual)
    }
}

impl Constraint {
    /// The memory that its pattern takes.
    pub fn size(&self) -> usize {
        if let Some(Compiled::Pattern(pattern)) = self.compiled.as_deref() { pattern.size() } else { 0 }
    }

    /// A constraint whose operand is taken as it is.
    pub fn new(operator: Operator, operand: Value) -> Result<Self, String> {
        let compiled = match operator {
            Operator::Pattern | Operator::Matches => Some(Arc::new(compile_pattern(&operand, operator)?)),
            Operator::Schema => Some(Arc::new(compile_schema(&operand)?)),
            _ => None,
        };
        Ok(Self { operator, operand, compiled })
    }

    /// A constraint on values of type `subject`. The error completes "it is a float, so …".
    pub fn typed(
        operator: Operator,
        operand: &Value,
        subject: TypeId,
        types: &Types,
    ) -> Result<Self, String> {
        use Operator::*;
        let shape = types.shape(subject);
        let entry = if let Shape::List(entry) | Shape::Map(_, entry) = shape { entry } else { TypeId::ANY };
        if !operator.applies_to(shape) {
            return Err(format!("`{}` does not apply to it", operator.name()));
        }
        let each = |items: &[Value], ty: TypeId| -> Result<Value, String> {
            let typed = items.iter().map(|item| match item.as_text() {
                Some(UNBOUNDED) if operator == InRange => Ok(Value::text(UNBOUNDED)),
                _ => comparable(operator, item, ty, types),
            });
            typed.collect::<Result<_, _>>().map(Value::List)
        };
        let operand = match (operator, operand, shape) {
            (InRange, Value::List(ends), Shape::Range) if ends.len() == 2 => each(ends, TypeId::INTEGER)?,
            (InRange, Value::List(ends), _) if ends.len() == 2 => each(ends, subject)?,
            (InRange, Value::Range(..), _) => operand.clone(),
            (InRange, ..) => return Err("`in_range` needs two bounds, such as [ 1, 10 ]".into()),
            (ValidValues, Value::List(items), Shape::List(entry)) if !holds_lists(items) => {
                each(items, entry)?
            }
            (ValidValues, Value::List(items), _) => each(items, subject)?,
            (ValidValues, ..) => return Err("`valid_values` needs a list of values".into()),
            (Length | MinLength | MaxLength, ..) => match types.fitter().convert(operand, TypeId::INTEGER) {
                Some(Value::Int(length)) if length >= 0 => Value::Int(length),
                _ => return Err(format!("its length cannot be {}", operand.described())),
            },
            (HasAllEntries | HasAnyEntry | HasPrefix | HasSuffix | Contains, Value::List(items), _)
                if shape != Shape::String =>
            {
                each(items, entry)?
            }
            (HasAllKeys | HasAnyKey, Value::List(items), _) => each(items, TypeId::STRING)?,
            (HasAllEntries | HasAnyEntry | HasAllKeys | HasAnyKey, ..) => {
                return Err(format!("`{}` needs a list of values", operator.name()));
            }
            (HasEntry, ..) | (HasPrefix | HasSuffix | Contains, _, Shape::List(_)) => {
                comparable(operator, operand, entry, types)?
            }
            (HasKey | HasPrefix | HasSuffix | Contains, ..) => {
                comparable(operator, operand, TypeId::STRING, types)?
            }
            (Pattern | Matches | Schema, ..) => operand.clone(),
            _ => comparable(operator, operand, subject, types)?,
        };
        if let (InRange, Value::List(ends)) = (operator, &operand)
            && ends[1].as_text() != Some(UNBOUNDED)
            && ends[0].order(&ends[1]) == Some(Ordering::Greater)
        {
            return Err(format!("it is never in {}: the lower bound comes first", operand.brief()));
        }
        Self::new(operator.on(shape), operand)
    }

    /// `None` when the value is of a kind that the operator cannot judge.
    pub fn holds(&self, value: &Value) -> Option<bool> {
        let operand = &self.operand;
        match self.operator {
            Operator::Equal => value.equality(operand),
            Operator::GreaterThan => value.order(operand).map(Ordering::is_gt),
            Operator::GreaterOrEqual => value.order(operand).map(Ordering::is_ge),
            Operator::LessThan => value.order(operand).map(Ordering::is_lt),
            Operator::LessOrEqual => value.order(operand).map(Ordering::is_le),
            Operator::InRange => match operand {
                Value::List(ends) if ends.len() == 2 => is_between(value, &ends[0], &ends[1]),
                Value::Range(low, high) => is_between(value, &Value::Int(*low), &Value::Int(*high)),
                _ => None,
            },
            Operator::ValidValues | Operator::ValidEntries => {
                let Value::List(allowed) = operand else { return None };
                match (self.operator, value) {
                    (Operator::ValidEntries, Value::List(items)) if !holds_lists(allowed) => {
                        all_of(items.iter().map(|it| is_among(it, allowed.iter())))
                    }
                    _ => is_among(value, allowed.iter()),
                }
            }
            Operator::Length => order_of_length(value, operand).map(Ordering::is_eq),
            Operator::MinLength => order_of_length(value, operand).map(Ordering::is_ge),
            Operator::MaxLength => order_of_length(value, operand).map(Ordering::is_le),
            Operator::Pattern | Operator::Matches | Operator::Schema => {
                self.compiled.as_ref()?.accepts(value)
            }
            _ => containment::holds(self.operator, value, operand),
        }
    }
}

impl fmt::Debug for Constraint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.operator.symbol(), self.operand.brief())
    }
}

impl Compiled {
    fn accepts(&self, value: &Value) -> Option<bool> {
        match (self, value) {
            (Self::Pattern(pattern), Value::Version(version)) => pattern.is_match(&version.written),
            (Self::Pattern(pattern), _) => pattern.is_match(containment::words(value)?),
            (Self::Schema(schemas, index), _) => Some(schemas.validate(&as_document(value)?, *index).is_ok()),
        }
    }
}

/// The constant as a value that compares with those of type `ty`.
fn comparable(operator: Operator, constant: &Value, ty: TypeId, types: &Types) -> Result<Value, String> {
    let typed = match (types.shape(ty), constant.as_text()) {
        _ if constant.is_null() => None,
        (Shape::Any, _)
            if !matches!(
                operator,
                Operator::GreaterThan
                    | Operator::GreaterOrEqual
                    | Operator::LessThan
                    | Operator::LessOrEqual
                    | Operator::InRange
            ) =>
        {
            // Unquoted, `1 GB` is a size. Anything else is equal only as YAML reads it.
            let spelled = Some(constant.by_spelling())
                .filter(|it| matches!((constant, it), (Value::Plain(_), Value::Scalar(_))));
            spelled.or_else(|| Some(constant.settled()))
        }
        (Shape::Any, _) => Some(constant.by_spelling()),
        // An integer compares with 0.5, and `50%` is the number 50.
        (Shape::Integer | Shape::Float, Some(text)) => number::parse(text.trim_end_matches('%').trim()),
        (Shape::Integer, None) if matches!(constant, Value::Float(_)) => Some(constant.clone()),
        _ => types.fitter().convert(constant, ty),
    };
    typed.ok_or_else(|| format!("it cannot be compared with {}{}", constant.described(), types.hint(ty)))
}

fn holds_lists(items: &[Value]) -> bool {
    items.iter().any(|item| matches!(item, Value::List(_)))
}

fn is_between(value: &Value, low: &Value, high: &Value) -> Option<bool> {
    let (least, greatest) = match value {
        Value::Range(least, greatest) => (&Value::Int(*least), &Value::Int(*greatest)),
        _ => (value, value),
    };
    let is_open = |end: &Value| end.as_text() == Some(UNBOUNDED);
    let is_above = is_open(low) || least.order(low)?.is_ge();
    let is_below = is_open(high) || greatest.order(high)?.is_le();
    Some(is_above && is_below)
}

pub fn length(value: &Value) -> Option<Value> {
    let count = match value {
        Value::List(items) => items.len(),
        Value::Map(entries) => entries.len(),
        other => other.as_text()?.chars().count(),
    };
    i64::try_from(count).ok().map(Value::Int)
}

/// `pattern` must match the whole text, and `matches` any part of it.
fn compile_pattern(operand: &Value, operator: Operator) -> Result<Compiled, String> {
    let source = operand
        .as_text()
        .ok_or_else(|| format!("`{}` needs a regular expression as text", operator.name()))?;
    Pattern::new(source, operator == Operator::Pattern)
        .map(Compiled::Pattern)
        .map_err(|cause| format!("its pattern must be a regular expression: {cause}"))
}

fn compile_schema(operand: &Value) -> Result<Compiled, String> {
    const PLACE: &str = "urn:cuelight:schema";
    let document = as_document(operand).filter(serde_json::Value::is_object);
    let document = document.ok_or("`schema` needs a JSON Schema, written in place")?;
    let mut schemas = boon::Schemas::new();
    let mut compiler = boon::Compiler::new();
    // With no loader, a `$ref` reaches no file and no host.
    compiler.use_loader(Box::new(boon::SchemeUrlLoader::new()));
    let invalid = |error| format!("its schema must be a valid JSON Schema: {error}");
    compiler.add_resource(PLACE, document).map_err(invalid)?;
    let index = compiler.compile(PLACE, &mut schemas).map_err(invalid)?;
    Ok(Compiled::Schema(schemas, index))
}

/// Text that holds JSON stands for that JSON, as in `tosca.datatypes.json`.
fn as_document(value: &Value) -> Option<serde_json::Value> {
    let inner = value.as_text().and_then(|text| serde_json::from_str(text).ok());
    inner.or_else(|| serde_json::to_value(value).ok())
}

/// A size beside a number is its bytes, which are no count of entries.
fn order_of_length(value: &Value, count: &Value) -> Option<Ordering> {
    length(value)?.order(count).filter(|_| !matches!(count, Value::Scalar(_)))
}
