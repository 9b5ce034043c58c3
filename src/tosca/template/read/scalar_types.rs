//! Data types that derive from `scalar`, with their units and prefixes.

use std::sync::Arc;

use super::Reader;
use super::catalog::Kind;
use crate::tosca::template::ClassId;
use crate::tosca::yaml::Node;
use crate::value::{DataType, Dimension, Shape, Table, Text, TypeId, Units, Value};

pub const KEYS: [&str; 4] = ["data_type", "units", "canonical_unit", "prefixes"];
const MAX_UNITS: usize = 4096;

impl Reader<'_> {
    pub(super) fn is_abstract_scalar(&self, name: &Node) -> bool {
        name.text().is_some_and(|it| {
            &**it == "scalar" && self.service.type_names.find(Kind::Data, it, name.span.file).is_none()
        })
    }

    pub(super) fn scalar_type(&mut self, id: ClassId, parent: Option<DataType>, depth: usize) -> DataType {
        let declaration = self.catalog.declarations[id].clone();
        let body = &declaration.body;
        let name = declaration.name.clone();
        if let Some(properties) = body.get("properties") {
            self.problems.error(properties.span, "a scalar type cannot have properties");
        }
        let inherited = match parent.as_ref().map(|it| it.shape) {
            Some(Shape::Scalar(at)) => Some(self.service.types.dimensions[at].clone()),
            _ => None,
        };
        let (family, amount) = match (&inherited, &parent) {
            (Some(Dimension::Declared(units)), _) => (units.family, Some(units.amount)),
            (_, Some(parent)) => return DataType { name, ..parent.clone() },
            _ => (id.index(), None),
        };
        let amount = self.amount_type(body, amount, depth);
        // A derived type adds to the units and prefixes of its ancestors.
        let bodies: Vec<Node> =
            self.lineage(id).iter().rev().map(|it| self.catalog.declarations[*it].body.clone()).collect();
        let [units, prefixes] = ["units", "prefixes"].map(|key| self.multipliers(&bodies, key, amount));
        let unprefixed = Table::from_iter([(Text::default(), 1.0)]);
        let prefixes = if prefixes.is_empty() { &unprefixed } else { &prefixes };
        let combined = units.iter().flat_map(|(unit, a)| {
            prefixes.iter().map(move |(prefix, b)| (format!("{prefix}{unit}").into(), a * b))
        });
        let factors: Table<f64> = combined.take(MAX_UNITS + 1).collect();
        let canonical = bodies.iter().rev().find_map(|it| it.get("canonical_unit"));
        if let Err(fault) = check_units(&units, prefixes, &factors, canonical.and_then(|it| self.text(it))) {
            self.problems.error(declaration.span, format!("the scalar type `{name}` {fault}"));
        }
        let types = &mut self.service.types;
        let units = Units {
            name: name.clone(),
            family,
            factors,
            amount,
            is_whole: types.shape(amount) == Shape::Integer,
        };
        types.dimensions.push(Dimension::Declared(Arc::new(units)));
        let shape = Shape::Scalar(types.dimensions.len() - 1);
        parent.map_or_else(
            || DataType::new(name.clone(), shape),
            |parent| DataType { name: name.clone(), shape, ..parent },
        )
    }

    fn amount_type(&mut self, body: &Node, inherited: Option<TypeId>, depth: usize) -> TypeId {
        let kept = inherited.unwrap_or(TypeId::FLOAT);
        let Some(name) = body.get("data_type") else { return kept };
        let named = self.type_named(name, depth + 1);
        if inherited.is_some_and(|it| it != named) {
            self.problems.error(name.span, "a derived scalar type keeps the `data_type` of its parent");
        } else if matches!(self.service.types.shape(named), Shape::Integer | Shape::Float) {
            return named;
        } else if named != TypeId::ANY {
            self.problems.error(name.span, "a scalar's `data_type` is integer or float, or derives from one");
        }
        kept
    }

    fn multipliers(&mut self, bodies: &[Node], key: &str, amount: TypeId) -> Table<f64> {
        let mut multipliers = Table::default();
        for section in bodies.iter().filter_map(|body| body.get(key)) {
            let Some(pairs) = section.pairs() else {
                self.expected("a map", section);
                continue;
            };
            for (name, written) in pairs {
                let factor = match self.constant(written, amount) {
                    Some(Value::Int(whole)) => whole as f64,
                    Some(Value::Float(number)) => number,
                    _ => continue,
                };
                if !(factor > 0.0 && factor.is_finite()) {
                    self.problems.error(written.span, "a multiplier is above zero");
                }
                multipliers.extend(self.text(name).map(|name| (name.clone(), factor)));
            }
        }
        multipliers
    }
}

fn check_units(
    units: &Table<f64>,
    prefixes: &Table<f64>,
    factors: &Table<f64>,
    canonical: Option<&Text>,
) -> Result<(), String> {
    let ones = |multipliers: &Table<f64>| multipliers.values().filter(|it| **it == 1.0).count();
    Err(match canonical {
        _ if factors.len() > MAX_UNITS => format!("is over the limit of {MAX_UNITS} units"),
        _ if ones(units) == 0 => "needs `units`, one of them with the multiplier 1".to_owned(),
        _ if ones(prefixes) == 0 => "needs a prefix with the multiplier 1, such as `\"\": 1`".to_owned(),
        Some(unit) if factors.get(unit) != Some(&1.0) => {
            format!("has no unit `{unit}` with the multiplier 1 to be canonical")
        }
        None if ones(units) * ones(prefixes) > 1 => {
            "needs a `canonical_unit`, as several have the multiplier 1".to_owned()
        }
        _ => return Ok(()),
    })
}
