//! Data types, and the schemas that properties declare in place.

use std::sync::Arc;

use super::Reader;
use super::catalog::Kind;
use crate::tosca::diagnostics::Severity;
use crate::tosca::expr::Validation;
use crate::tosca::template::{ClassId, Field};
use crate::tosca::yaml::Node;
use crate::value::{Constraint, DataType, EntityKind, Member, Operator, Shape, Table, TypeId};

const MAX_NESTED_TYPES: usize = 128;
pub const VALIDATION: &str = "constraints/validation";
const KEYS: [&str; 8] = [
    "derived_from",
    "version",
    "metadata",
    "description",
    VALIDATION,
    "properties",
    "key_schema",
    "entry_schema",
];

impl Reader<'_> {
    /// Shapes come first, then members, then defaults, because types may refer to each other.
    pub(super) fn data_types(&mut self) {
        let lineages = self.lineages(Kind::Data);
        let mut records = Vec::new();
        for lineage in &lineages {
            let ty = self.data_type(lineage[0], 0);
            if let Shape::Record(record) = self.service.types.shape(ty) {
                records.push((record, lineage));
            }
        }
        for reads_defaults in [false, true] {
            for (record, lineage) in &records {
                let mut fields = Table::default();
                for id in lineage.iter().rev() {
                    let body = self.catalog.declarations[*id].body.clone();
                    self.refine_fields(&mut fields, body.get("properties"), "", reads_defaults);
                }
                self.service.types.records[*record] =
                    fields.into_iter().map(|(name, it)| (name, member(&it))).collect();
            }
        }
    }

    fn data_type(&mut self, id: ClassId, depth: usize) -> TypeId {
        let declaration = self.catalog.declarations[id].clone();
        match self.catalog.data_types.get(&id) {
            Some(Some(known)) => return *known,
            None if depth < MAX_NESTED_TYPES => drop(self.catalog.data_types.insert(id, None)),
            _ => {
                let message =
                    format!("this type is made of itself, or of over {MAX_NESTED_TYPES} nested types");
                self.problems.error(declaration.span, message);
                return TypeId::ANY;
            }
        }
        let body = &declaration.body;
        let lineage = self.lineage(id);
        let has_parent = lineage.get(1).is_some_and(|it| *it != self.service.type_names.root(Kind::Data));
        let named = body.get("derived_from");
        let is_scalar = named.is_some_and(|it| self.is_abstract_scalar(it));
        let parent = named.filter(|it| has_parent || self.primitive_named(it).is_some());
        let parent = parent.map(|name| self.type_named(name, depth + 1));
        let is_scalar = is_scalar
            || parent.is_some_and(|it| {
                self.is_modern(body.span) && matches!(self.service.types.shape(it), Shape::Scalar(_))
            });
        self.check_keys(
            body,
            &[KEYS.as_slice(), if is_scalar { &super::scalar_types::KEYS } else { &[] }].concat(),
        );
        let base = match parent.map(|ty| self.service.types.get(ty).clone()) {
            inherited if is_scalar => self.scalar_type(id, inherited, depth),
            Some(DataType { shape: Shape::Record(_), .. }) | None => {
                self.service.types.records.push(Table::default());
                let shape = Shape::Record(self.service.types.records.len() - 1);
                let rules = parent.map(|it| self.service.types.get(it).rules.clone()).unwrap_or_default();
                DataType { rules, ..DataType::new(declaration.name, shape) }
            }
            Some(simple) => {
                if let Some(parent) = body.get("properties").and(body.get("derived_from")) {
                    let message =
                        format!("a type that derives from `{}` cannot have properties", simple.name);
                    self.problems.error(parent.span, message);
                }
                DataType { name: declaration.name, ..simple }
            }
        };
        let base = self.service.types.add(DataType { parent, ..base });
        let ty = self.narrow(base, body, depth);
        self.catalog.data_types.insert(id, Some(ty));
        ty
    }

    /// A type that a template declares hides one of TOSCA 1.x, such as `scalar-unit.size`.
    pub(super) fn primitive_named(&self, name: &Node) -> Option<TypeId> {
        let text = if name.is_null() { "null" } else { name.text()? };
        let is_hidden = || self.service.type_names.find(Kind::Data, text, name.span.file).is_some();
        TypeId::primitive(text).filter(|_| {
            !(text.contains('.') || matches!(text, "range" | "any" | "bytes" | "nil")) || !is_hidden()
        })
    }

    pub(super) fn type_named(&mut self, name: &Node, depth: usize) -> TypeId {
        let find = |kind| self.service.type_names.find(kind, name.text()?, name.span.file);
        if let Some(primitive) = self.primitive_named(name) {
            primitive
        } else if self.is_abstract_scalar(name) {
            self.problems.error(name.span, "`scalar` has no units; use a type that derives from it");
            TypeId::ANY
        } else if let (None, Some(class)) = (find(Kind::Data), find(Kind::Node)) {
            let name = self.catalog.declarations[class].name.clone();
            let ty = DataType::new(name, Shape::Entity(EntityKind::Node, Some(class)));
            self.service.types.add(DataType { parent: Some(TypeId::of_entity(EntityKind::Node)), ..ty })
        } else {
            self.class_named(name, Kind::Data).map_or(TypeId::ANY, |id| self.data_type(id, depth))
        }
    }

    /// The type that a definition gives with `type`, schemas and constraints.
    pub(super) fn declared_type(&mut self, definition: &Node, inherited: Option<TypeId>) -> TypeId {
        let named = definition.get("type").map(|name| self.type_named(name, 0));
        let types = &self.service.types;
        // Repeating the inherited type's name does not lift its constraints.
        let kept =
            inherited.filter(|old| named.is_none_or(|new| types.get(new).name == types.get(*old).name));
        if let (None, Some(new), Some(old), Some(name)) = (kept, named, inherited, definition.get("type"))
            && self.is_modern(name.span)
            && !(new == TypeId::ANY || types.derives(new, old) || types.referent(old).is_some())
        {
            let message =
                format!("this is {}, and {} does not derive from that", types.noun(old), types.get(new).name);
            self.problems.error(name.span, message);
        }
        self.narrow(kept.or(named).unwrap_or(TypeId::ANY), definition, 0)
    }

    pub(super) fn schema(&mut self, node: &Node, depth: usize) -> TypeId {
        if node.pairs().is_none() {
            return self.type_named(node, depth);
        }
        self.check_keys(
            node,
            &["type", "description", "/metadata", VALIDATION, "key_schema", "entry_schema"],
        );
        let base = node.get("type").map_or(TypeId::ANY, |name| self.type_named(name, depth));
        self.narrow(base, node, depth)
    }

    fn narrow(&mut self, base: TypeId, definition: &Node, depth: usize) -> TypeId {
        let [key, entry, constraints] =
            ["key_schema", "entry_schema", VALIDATION].map(|it| self.get(definition, it));
        if key.or(entry).or(constraints).is_none() {
            return base;
        }
        let mut narrowed = self.derived_from(base);
        let [key_type, entry_type] = [key, entry].map(|it| it.map(|it| self.schema(it, depth + 1)));
        narrowed.shape = match (narrowed.shape, key.or(entry)) {
            (Shape::List(old), _) if key.is_none() => Shape::List(entry_type.unwrap_or(old)),
            (Shape::Map(old_key, old), _) => {
                Shape::Map(key_type.unwrap_or(old_key), entry_type.unwrap_or(old))
            }
            (shape, Some(schema)) if shape != Shape::Any => {
                // The value is checked by its own type all the same.
                let is_stray = !self.is_modern(schema.span) && !matches!(shape, Shape::Record(_));
                let severity = if is_stray { Severity::Warning } else { Severity::Error };
                self.problems.report(
                    severity,
                    schema.span,
                    format!("{} has no such schema", self.service.types.noun(base)),
                );
                shape
            }
            (shape, _) => shape,
        };
        let unconstrained = self.service.types.add(narrowed.clone());
        match constraints.filter(|it| !it.is_null()) {
            Some(clause) if self.is_modern(clause.span) => self.validated(unconstrained, clause),
            Some(constraints) => self.constrained(unconstrained, constraints),
            None => unconstrained,
        }
    }

    fn derived_from(&self, base: TypeId) -> DataType {
        DataType { parent: Some(base), ..self.service.types.get(base).clone() }
    }

    fn validated(&mut self, base: TypeId, clause: &Node) -> TypeId {
        let formula = self.syntax(clause).clause(clause);
        let mut narrowed = self.derived_from(base);
        let rule = Validation::new(&formula, base, &self.service.types, self.problems);
        let reads_more = rule.is_none();
        narrowed.rules.extend(rule.map(|rule| Arc::new(rule) as _));
        let ty = self.service.types.add(narrowed);
        if reads_more {
            self.service.validations.insert(ty, Arc::new(formula));
        }
        ty
    }

    fn constrained(&mut self, base: TypeId, constraints: &Node) -> TypeId {
        let mut narrowed = self.derived_from(base);
        for (operator, operand) in self.syntax(constraints).constraints(constraints) {
            let types = &self.service.types;
            let constraint = match operand.evaluate_alone() {
                _ if self.problems.is_over_budget() => break,
                Ok(value) if operand.is_constant() => Constraint::typed(operator, &value, base, types),
                _ => Err("its constraint needs a constant".to_owned()),
            };
            match constraint {
                Ok(constraint) => {
                    self.problems.spend(constraint.size(), operand.span);
                    narrowed.constraints.push(constraint);
                }
                // XML schemas and links to schemas are valid TOSCA.
                Err(cause) if operator == Operator::Schema => {
                    self.problems.warning(operand.span, format!("not checked: {cause}"))
                }
                Err(cause) => {
                    self.problems.error(operand.span, format!("this is {}, so {cause}", types.noun(base)))
                }
            }
        }
        self.service.types.add(narrowed)
    }
}

fn member(field: &Field) -> Member {
    let default = field.default.as_ref().and_then(|it| it.as_value()).filter(|it| !it.is_null());
    Member { ty: field.ty, required: field.required && field.default.is_none(), default: default.cloned() }
}
