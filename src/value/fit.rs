//! Fitting a value to a declared type.

use std::fmt;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::{
    Dimension, Directory, Scalar, Shape, Table, Text, TypeId, Types, UNBOUNDED, Value, Version, number,
    parse_timestamp,
};

/// How values are fitted.
#[derive(Clone, Copy)]
pub struct Fitter<'a> {
    pub types: &'a Types,
    /// TOSCA 2.0 takes a value only in the YAML type that is declared: `1.0` is no integer.
    pub is_strict: bool,
    /// Without one, the name of an entity stays text.
    pub directory: Option<&'a dyn Directory>,
}

/// A part of a value that does not fit.
#[derive(Debug)]
pub struct Mismatch {
    pub path: Vec<Text>,
    pub message: String,
}

impl Types {
    pub fn fitter(&self) -> Fitter<'_> {
        Fitter { types: self, is_strict: false, directory: None }
    }
}

impl Fitter<'_> {
    /// The value as one of type `ty`, with defaults filled in and constraints checked.
    pub fn fit(self, value: &Value, ty: TypeId) -> Result<Value, Vec<Mismatch>> {
        let mut fitting = Fitting::new(self, !self.types.skips_constraints);
        let fitted = fitting.fit(value, ty);
        if fitting.mismatches.is_empty() { Ok(fitted) } else { Err(fitting.mismatches) }
    }

    /// Like [`Self::fit`], with the mismatches as one sentence.
    pub fn fit_or_say(self, value: &Value, ty: TypeId) -> Result<Value, String> {
        self.fit(value, ty).map_err(|mismatches| {
            mismatches.iter().take(3).map(Mismatch::to_string).collect::<Vec<_>>().join("; ")
        })
    }

    /// Like [`Self::fit`], but a constraint's own bound need not meet the type's constraints.
    pub fn convert(self, value: &Value, ty: TypeId) -> Option<Value> {
        let mut fitting = Fitting::new(self, false);
        let converted = fitting.fit(value, ty);
        fitting.mismatches.is_empty().then_some(converted)
    }

    /// Fits JSON text. It is not parsed first, so that the version `1.10` keeps its last zero.
    pub fn fit_json(self, json: &str, ty: TypeId) -> Result<Value, String> {
        let value = match self.types.shape(ty) {
            Shape::Version if json.starts_with(|first: char| first.is_ascii_digit()) => Value::text(json),
            _ => Value::from_json(json).map_err(|error| error.to_string())?,
        };
        match (self.types.shape(ty), &value) {
            (Shape::String, Value::Bool(_) | Value::Int(_) | Value::BigInt(_) | Value::Float(_)) => {
                Err(format!("{} is not a string; put it in quotes", value.described()))
            }
            _ => self.fit_or_say(&value, ty),
        }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(out, "at {}: ", super::brief(&self.path.join(".")))?;
        }
        out.write_str(&self.message)
    }
}

/// One walk over a value, which gathers every mismatch.
struct Fitting<'a> {
    fitter: Fitter<'a>,
    checks_constraints: bool,
    path: Vec<Text>,
    mismatches: Vec<Mismatch>,
}

impl<'a> Fitting<'a> {
    fn new(fitter: Fitter<'a>, checks_constraints: bool) -> Self {
        Self { fitter, checks_constraints, path: Vec::new(), mismatches: Vec::new() }
    }

    fn report(&mut self, message: String) {
        self.mismatches.push(Mismatch { path: self.path.clone(), message });
    }

    fn fit(&mut self, value: &Value, ty: TypeId) -> Value {
        let types = self.fitter.types;
        let data_type = self.fitter.types.get(ty);
        // Null as a whole means "not set". Inside a collection it must fit like any value.
        if value.is_null() && self.path.is_empty() {
            return Value::Null;
        }
        let before = self.mismatches.len();
        let Some(fitted) = self.reshape(value, data_type.shape) else {
            self.report(format!("{} is not {}{}", value.described(), types.noun(ty), types.hint(ty)));
            return Value::Null;
        };
        if let Some(spelling) =
            // A share is text, and `2` is one too.
            (self.fitter.is_strict && &*data_type.name != "cuelight.datatypes.Share")
                .then(|| strict_spelling(value, data_type.shape))
                .flatten()
        {
            self.report(format!("TOSCA 2.0 wants {} written {spelling}", types.noun(ty)));
        }
        if self.checks_constraints && self.mismatches.len() == before {
            for constraint in &data_type.constraints {
                if constraint.holds(&fitted) != Some(true) {
                    self.report(format!("{} is not allowed: needs {constraint}", fitted.brief()));
                }
            }
            for objection in data_type.rules.iter().filter_map(|rule| rule.objection(&fitted)) {
                self.report(format!("{} is not allowed: {objection}", fitted.brief()));
            }
        }
        fitted
    }

    fn fit_part(&mut self, key: Text, value: &Value, ty: TypeId) -> Value {
        self.path.push(key);
        let fitted = self.fit(value, ty);
        self.path.pop();
        fitted
    }

    fn reshape(&mut self, value: &Value, shape: Shape) -> Option<Value> {
        Some(match (shape, value) {
            (Shape::Any, _) => value.settled_as_spelled(),
            (Shape::String, Value::Text(text) | Value::Plain(text)) => Value::Text(text.clone()),
            (Shape::Entity(kind, class), Value::Text(_) | Value::Plain(_) | Value::Entity(_)) => {
                match self.fitter.directory.map(|directory| directory.entity(value, kind, class)) {
                    Some(Ok(entity)) => Value::Entity(entity),
                    Some(Err(cause)) => {
                        self.report(cause);
                        Value::Null
                    }
                    None => value.clone(),
                }
            }
            (Shape::List(_), Value::Entity(_)) => {
                return self.reshape(&Value::List([value.clone()].into()), shape);
            }
            (Shape::Scalar(at), _) => self.scalar(value, &self.fitter.types.dimensions[at])?,
            // Only a template may hold a float that compares with nothing, or one that overflows.
            (Shape::Float, Value::Plain(text)) if self.fitter.is_strict && number::parse(text).is_none() => {
                let is_digits = text.ends_with(|last: char| last.is_ascii_digit());
                Value::Float(if text.eq_ignore_ascii_case(".nan") {
                    f64::NAN
                } else {
                    text.parse().ok().filter(|_| is_digits)?
                })
            }
            (_, Value::Text(text) | Value::Plain(text)) => {
                return self.reshape(&read_text(text.trim(), shape)?, shape);
            }
            (Shape::String, Value::Null | Value::List(_) | Value::Map(_)) => return None,
            (Shape::String, _) => Value::text(&value.to_string()),
            (Shape::Integer, Value::Float(number)) => Value::Int(number::whole(*number)?),
            (Shape::Float, Value::Int(_) | Value::BigInt(_)) => Value::Float(value.as_number()?),
            (Shape::Null, Value::Null)
            | (Shape::Boolean, Value::Bool(_))
            | (Shape::Integer, Value::Int(_) | Value::BigInt(_))
            | (Shape::Float, Value::Float(_))
            | (Shape::Version, Value::Version(_))
            | (Shape::Timestamp, Value::Timestamp(_))
            | (Shape::Range, Value::Range(..)) => value.clone(),
            (Shape::Range, Value::List(ends)) => self.range(ends)?,
            (Shape::List(entry), Value::List(items)) => {
                let fit =
                    |(index, item): (usize, &Value)| self.fit_part(index.to_string().into(), item, entry);
                Value::List(items.iter().enumerate().map(fit).collect())
            }
            (Shape::Map(key_type, entry), Value::Map(entries)) => {
                let fit = |(key, item): (&Text, &Value)| {
                    // A key has lost its quotes, so its spelling cannot be judged.
                    let is_strict = std::mem::take(&mut self.fitter.is_strict);
                    self.fit_part(key.clone(), &Value::Text(key.clone()), key_type);
                    self.fitter.is_strict = is_strict;
                    (key.clone(), self.fit_part(key.clone(), item, entry))
                };
                entries.iter().map(fit).collect()
            }
            (Shape::Record(record), Value::Map(entries)) => self.record(record, entries),
            _ => return None,
        })
    }

    fn scalar(&mut self, value: &Value, dimension: &Dimension) -> Option<Value> {
        let scalar = match value {
            Value::Scalar(given) if given.dimension == *dimension => given.clone(),
            Value::Scalar(given) => {
                Arc::new(given.base_in(dimension).and(Scalar::parse(&given.written, dimension))?)
            }
            _ => Arc::new(Scalar::parse(value.as_text()?, dimension)?),
        };
        if let Dimension::Declared(units) = dimension {
            let (amount, unit) = scalar.parts();
            if self.fitter.is_strict && !units.factors.contains_key(unit) {
                return None;
            } else if self.checks_constraints {
                self.fit(&Value::Plain(amount.into()), units.amount);
            }
        }
        Some(Value::Scalar(scalar))
    }

    fn range(&self, ends: &[Value]) -> Option<Value> {
        let whole = |end: &Value| match self.fitter.convert(end, TypeId::INTEGER) {
            Some(Value::Int(number)) => Some(number),
            _ => None,
        };
        let [low, high] = ends else { return None };
        let high = if high.as_text() == Some(UNBOUNDED) { i64::MAX } else { whole(high)? };
        whole(low).filter(|low| *low <= high).map(|low| Value::Range(low, high))
    }

    fn record(&mut self, record: usize, given: &Table<Value>) -> Value {
        let members = &self.fitter.types.records[record];
        for key in given.keys().filter(|key| !members.contains_key(*key)) {
            let known: Vec<&str> = members.keys().map(|name| &**name).collect();
            self.path.push(key.clone());
            self.report(format!("unknown key; the keys are: {}", known.join(", ")));
            self.path.pop();
        }
        let mut fitted = Table::default();
        for (name, member) in members {
            let value = match given.get(name) {
                Some(value) if member.required || !value.is_null() => {
                    Some(self.fit_part(name.clone(), value, member.ty))
                }
                _ => member.default.clone(),
            };
            match value {
                Some(value) => drop(fitted.insert(name.clone(), value)),
                None if member.required => self.report(format!("the key `{name}` is required")),
                None => {}
            }
        }
        Value::Map(Arc::new(fitted))
    }
}

/// Reads text for a shape other than a string. The result is never text again.
fn read_text(text: &str, shape: Shape) -> Option<Value> {
    match shape {
        Shape::Any | Shape::Null | Shape::String | Shape::Scalar(_) | Shape::Entity(..) => None,
        Shape::Boolean => number::parse_boolean(text).map(Value::Bool),
        Shape::Integer | Shape::Float => number::parse_reported(text),
        Shape::Version => Version::parse(text).map(|it| Value::Version(Arc::new(it))),
        Shape::Timestamp => parse_timestamp(text).map(Value::Timestamp),
        Shape::Range | Shape::List(_) | Shape::Map(..) | Shape::Record(_) => {
            Value::from_json(text).ok().filter(|it| matches!(it, Value::List(_) | Value::Map(_)))
        }
    }
}

/// How TOSCA 2.0 wants the value written, when it is written otherwise.
fn strict_spelling(value: &Value, shape: Shape) -> Option<&'static str> {
    static RFC_3339: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?i)^[0-9]{4}-[0-9]{2}-[0-9]{2}(T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[-+][0-9]{2}:[0-9]{2})?)?$").ok()
    });
    let text = value.as_text()?;
    let is_plain = matches!(value, Value::Plain(_));
    match (shape, value.settled()) {
        (Shape::Boolean, _) if !is_plain || !matches!(text, "true" | "false") => Some("`true` or `false`"),
        (Shape::Integer, Value::Float(_) | Value::Text(_)) => Some("with no quotes and no fraction"),
        (Shape::Float, _) if !is_plain => Some("with no quotes"),
        (Shape::String, Value::Int(_) | Value::BigInt(_) | Value::Float(_) | Value::Bool(_)) => {
            Some("in quotes")
        }
        (Shape::Timestamp, _) if !RFC_3339.as_ref()?.is_match(text) => Some("as 2030-01-31T12:00:00Z"),
        (Shape::List(_) | Shape::Map(..) | Shape::Record(_), _) => Some("as YAML, not as text"),
        _ => None,
    }
}
